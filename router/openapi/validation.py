"""Checking a value against its schema, and saying what is wrong without quoting it."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from router.exact import exactjson
from router.model.errors import InvalidArguments
from router.openapi.checking import Checker, TooCostly, rule_of
from router.openapi.context import Context
from router.openapi.dialect import to_json_schema
from router.openapi.lenient import shorten

_MAX_PROBLEMS = 5
_MAX_ERRORS_WEIGHED = 50


class Validator:
    """The compiled schema of one argument."""

    def __init__(self, schema: Any, context: Context) -> None:
        translated = to_json_schema(schema, context.shapes, context.dialect)
        try:
            self._compiled = Checker(translated)
        except ValueError:
            # The operation stays callable, and the provider judges the value.
            types = context.shapes.of(schema).types
            self._compiled = Checker({"type": [*types, "null"]} if types else {})

    def problems(self, argument: str, value: Any) -> list[tuple[str, str]]:
        """Each place in the value that is wrong, and how."""
        try:
            errors = most_telling(self._compiled.errors(value, _MAX_PROBLEMS))
        except TooCostly:
            return [(argument, "it is too costly to match against the spec's patterns, so send less text at once")]
        return [(_where(argument, error), _what(error)) for error in errors]


def refusal(problems: list[tuple[str, str]]) -> InvalidArguments:
    """One error for several problems, so that a caller can mend them all in one go."""
    listed = "; ".join(f"{where}: {what}" for where, what in list(dict.fromkeys(problems))[:_MAX_PROBLEMS])
    return InvalidArguments(f"Invalid argument {listed}.", argument=problems[0][0])


def refuse(argument: str, what: str) -> InvalidArguments:
    return refusal([(shorten(argument, 200), what)])


def most_telling(errors: Iterable[Any]) -> list[Any]:
    """Replace "fits none of the alternatives" by the errors of the alternative that came nearest."""
    found = []
    for error in islice(errors, _MAX_ERRORS_WEIGHED):
        branches = error.kind.context if error.kind.name in ("anyOf", "oneOf") else None
        if branches and all(branches):
            options = [most_telling(branch) for branch in branches]
            found += min(options, key=lambda option: _distance(option, len(error.instance_path)))
        else:
            found.append(error)
    return found


def _distance(errors: list[Any], depth: int) -> tuple[bool, bool, int]:
    wrong_type = any(each.kind.name == "type" and len(each.instance_path) == depth for each in errors)
    wrong_tag = any(each.kind.name == "not" for each in errors)
    return wrong_type, wrong_tag, sum(2 if rule_of(each) == "enum" else 1 for each in errors)


def _where(argument: str, error: Any) -> str:
    steps = [*error.instance_path, error.kind.property] if error.kind.name == "required" else error.instance_path
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{shorten(step, 60)}" for step in steps)
    return shorten(argument + path, 300)


def _what(error: Any) -> str:
    if error.kind.name == "required":
        return "it is required"
    if error.kind.name == "enum":
        return f"it must be one of {shorten(exactjson.text(error.kind.options), 300)}"
    if error.kind.name == "falseSchema":
        return "it is not allowed here"
    if rule_of(error) == "anyOf" and error.kind.name == "not":
        return "it has none of the allowed forms"
    return shorten(str(error.message), 300)
