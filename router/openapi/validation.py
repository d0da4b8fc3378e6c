"""Validates arguments and replies against their schemas, and says what is wrong without quoting a value."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

from router.exact import exactjson
from router.model.errors import InvalidArguments
from router.openapi.context import SpecContext
from router.openapi.json_schema import to_json_schema
from router.openapi.lenient import shorten
from router.openapi.schema_checker import SchemaChecker, TooCostly, rule_of

_MAX_PROBLEMS = 5
_MAX_ERRORS_WEIGHED = 50


class ArgumentValidator:
    """The compiled schema of one argument."""

    def __init__(self, schema: Any, context: SpecContext) -> None:
        translated = to_json_schema(schema, context.shapes, context.dialect)
        try:
            self._compiled = SchemaChecker(translated)
        except ValueError:
            # The operation stays callable, and the provider judges the value.
            types = context.shapes.of(schema).types
            self._compiled = SchemaChecker({"type": [*types, "null"]} if types else {})

    def problems(self, argument: str, value: Any) -> list[tuple[str, str]]:
        """List each place in the value that is wrong, with what is wrong there."""
        try:
            errors = most_specific(self._compiled.errors(value, _MAX_PROBLEMS))
        except TooCostly:
            return [(argument, "it is too costly to match against the spec's patterns, so send less text at once")]
        return [(_argument_path(argument, error), _argument_problem(error)) for error in errors]


def invalid_arguments(problems: list[tuple[str, str]]) -> InvalidArguments:
    """Build one error for several problems, so that a caller can correct them all at once."""
    listed = "; ".join(f"{where}: {what}" for where, what in list(dict.fromkeys(problems))[:_MAX_PROBLEMS])
    return InvalidArguments(f"Invalid argument {listed}.", argument=problems[0][0])


def invalid_argument(argument: str, what: str) -> InvalidArguments:
    return invalid_arguments([(shorten(argument, 200), what)])


def most_specific(errors: Iterable[Any]) -> list[Any]:
    """Replace "fits none of the alternatives" by the errors of the alternative that came nearest."""
    found = []
    for error in islice(errors, _MAX_ERRORS_WEIGHED):
        branches = error.kind.context if error.kind.name in ("anyOf", "oneOf") else None
        if branches and all(branches):
            options = [most_specific(branch) for branch in branches]
            found += min(options, key=lambda option: _distance(option, len(error.instance_path)))
        else:
            found.append(error)
    return found


def _distance(errors: list[Any], depth: int) -> tuple[bool, bool, int]:
    wrong_type = any(error.kind.name == "type" and len(error.instance_path) == depth for error in errors)
    wrong_tag = any(error.kind.name == "not" for error in errors)
    return wrong_type, wrong_tag, sum(2 if rule_of(error) == "enum" else 1 for error in errors)


def _argument_path(argument: str, error: Any) -> str:
    steps = [*error.instance_path, error.kind.property] if error.kind.name == "required" else error.instance_path
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{shorten(step, 60)}" for step in steps)
    return shorten(argument + path, 300)


def _argument_problem(error: Any) -> str:
    if error.kind.name == "required":
        return "it is required"
    if error.kind.name == "enum":
        return f"it must be one of {shorten(exactjson.text(error.kind.options), 300)}"
    if error.kind.name == "falseSchema":
        return "it is not allowed here"
    if rule_of(error) == "anyOf" and error.kind.name == "not":
        return "it has none of the allowed forms"
    return shorten(str(error.message), 300)


_MAX_NOTES = 3
_VALUES_CHECKED = 2000
_MAX_VALUES = 10_000
_MAX_DEPTH = 24
_MAX_ERRORS = 50
_DRIFT_MESSAGES = {
    "required": "is missing",
    "enum": "is none of the listed values",
    "additionalProperties": "has a field that is not declared",
    "falseSchema": "is not allowed",
    **dict.fromkeys(("anyOf", "oneOf", "not"), "has none of the allowed forms"),
}


class ReplyValidator:
    """The compiled schema of one reply."""

    def __init__(self, schema: Any, context: SpecContext) -> None:
        self._schema = schema
        self._context = context
        self._names: frozenset[str] = frozenset()
        self._whole = self._compile(partial=False)

    @cached_property
    def _partial(self) -> SchemaChecker:
        return self._compile(partial=True)

    def notes(self, data: Any) -> list[str]:
        """Describe how the data departs from the schema. Raises ValueError if it is too costly to check."""
        sampler = _Sampler(self._names)
        sample = sampler.take(data, 0)
        validator = self._partial if sampler.cut else self._whole
        errors = most_specific(validator.errors(sample, _MAX_ERRORS))
        notes = dict.fromkeys(f"drift: {self._where(error, sample)} {_drift_problem(error)}." for error in errors)
        return list(islice(notes, _MAX_NOTES))

    def _compile(self, *, partial: bool) -> SchemaChecker:
        context = self._context
        translated = to_json_schema(self._schema, context.shapes, context.dialect, reply=True, partial=partial)
        self._names |= frozenset(_names_in(translated))
        try:
            return SchemaChecker(translated)
        except ValueError:
            return SchemaChecker({})

    def _where(self, error: Any, value: Any) -> str:
        path = "reply"
        # The library gives a key made of digits as a number, and such a key may be an account's.
        for step in error.instance_path:
            if isinstance(value, list):
                path, value = f"{path}[]", value[int(step)]
            else:
                key = str(step)
                path, value = f"{path}.{key if key in self._names else '*'}", (value or {}).get(key)
        if error.kind.name == "required":
            path += f".{error.kind.property}"
        return shorten(path, 120)


class _Sampler:
    """Copies the start of a reply. After `_VALUES_CHECKED` values it keeps one item of a list, and declared keys."""

    def __init__(self, names: frozenset[str]) -> None:
        self._names = names
        self._taken = 0
        self.cut = False

    def take(self, value: Any, depth: int) -> Any:
        self._taken += 1
        too_long = isinstance(value, int | Decimal) and exactjson.has_too_many_digits(value)
        if too_long or depth > _MAX_DEPTH or self._taken > _MAX_VALUES:
            raise ValueError("the reply is too costly to check")
        if isinstance(value, list):
            return self._items(value, depth + 1)
        return self._fields(value, depth + 1) if isinstance(value, dict) else value

    def _items(self, items: list[Any], depth: int) -> list[Any]:
        kept: list[Any] = []
        for item in items:
            if kept and self._taken >= _VALUES_CHECKED:
                self.cut = True
                break
            kept.append(self.take(item, depth))
        return kept

    def _fields(self, fields: dict[str, Any], depth: int) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for key, item in fields.items():
            if self._taken >= _VALUES_CHECKED:
                self.cut = True
                named = fields if len(fields) < len(self._names) else sorted(self._names)
                rest = [name for name in named if name in self._names and name in fields and name not in kept]
                return kept | {name: self.take(fields[name], depth) for name in rest}
            kept[key] = self.take(item, depth)
        return kept


def _names_in(schema: Any) -> Iterator[str]:
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict):
            for keyword, rule in node.items():
                if keyword in ("properties", "required"):
                    yield from rule
                elif keyword == "dependentRequired":
                    yield from (name for names in rule.values() for name in names)
                if keyword in ("properties", "patternProperties", "dependentSchemas"):
                    waiting += rule.values()
                elif keyword not in ("enum", "dependentRequired"):
                    waiting.append(rule)


def _drift_problem(error: Any) -> str:
    if error.kind.name == "type":
        return f"is not of type {' or '.join(sorted(error.kind.types))}"
    return _DRIFT_MESSAGES.get(rule_of(error), f"breaks the rule `{rule_of(error)}`")
