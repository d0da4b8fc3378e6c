"""Running a JSON Schema on a caller's or a provider's value, with a bound on the work that the value can cause.

The library decides whether a value fits in about linear time, except for `uniqueItems`, long lists of numbers and
patterns that backtrack, which are replaced here. Its list of errors can be exponentially long, so it has a budget.
"""

import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from router.exact import exactjson
from router.openapi.json_schema import compile_schema
from router.openapi.lenient import Node, shorten

_EXPLAINING_STEPS = 2000
_BYTES_PER_STEP = 200
_MATCHING_STEPS = 500_000_000
_STEPS_PER_BACKTRACK = 25
_BACKTRACK_LIMITS = (10, 100, 1000, 10_000, 100_000, 1_000_000)
_BACKTRACKS_PER_NAME = 1000
_FEW_NUMBERS = 4
_REPLACED = {"uniqueItems": "uniqueItems", "meteredPattern": "pattern", "hashedEnum": "enum"}
_BACKTRACKS = re.compile(r"\(\?(?!:|i\)|P?<\w)|\\[1-9bBkKG]|[*+?}]\+")
"""Lookaround, back references and the like. Other patterns run in linear time."""

_HOLD_ONE = ("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else")
_HOLD_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs")


class TooCostly(ValueError):
    """The value could not be matched against the schema's patterns within the budget."""


@dataclass
class _CheckBudget:
    """What is left for one run of the library."""

    explaining: int = _EXPLAINING_STEPS
    matching: int = _MATCHING_STEPS


_budget: ContextVar[_CheckBudget] = ContextVar("budget")
"""Threads share a compiled schema, and the library hands its keywords nothing but the value."""


class SchemaChecker:
    """A compiled schema from `to_json_schema`. Raises ValueError for a bad schema."""

    def __init__(self, schema: Node) -> None:
        self._schema = _rewritten(schema, _with_own_keywords)
        self._deciding = _compile(_rewritten(self._schema, _with_opaque_alternatives))

    @cached_property
    def _explaining(self) -> Any:
        metered = _rewritten(self._schema, _with_step)
        return _compile(metered | {"allOf": [_metered(part) for part in metered.get("allOf", [True])]})

    def errors(self, value: Any, most: int) -> list[Any]:
        """Return the first few errors, or only one if listing them would cost too much. Raises TooCostly."""
        _budget.set(budget := _CheckBudget())
        fits = self._deciding.is_valid(value)
        if budget.matching < 0:
            raise TooCostly
        if fits:
            return []
        _budget.set(budget := _CheckBudget())
        errors = list(islice(self._explaining.iter_errors(value), most))
        if errors and budget.explaining >= 0 and budget.matching >= 0:
            return errors
        _budget.set(_CheckBudget())
        if (first := _first_error(self._deciding, value)) is None:
            raise TooCostly
        return [first]


def rule_of(error: Any) -> str:
    """Return the keyword that an error is about, as the spec wrote it."""
    if error.kind.name == "custom":
        return _REPLACED[error.schema_path[-1]]
    if error.kind.name == "not" and isinstance(error.kind.schema, dict) and error.kind.schema.keys() == {"not"}:
        return "anyOf"
    return str(error.kind.name)


def _compile(schema: Node) -> Any:
    from jsonschema_rs import FancyRegexOptions

    keywords = {
        "uniqueItems": _UniqueItems,
        "meteredPattern": _MeteredPattern,
        "hashedEnum": _HashedEnum,
        "step": _Step,
    }
    # This limit reaches only `patternProperties`.
    options = FancyRegexOptions(backtrack_limit=_BACKTRACKS_PER_NAME)
    return compile_schema(schema, mask="the value", keywords=keywords, pattern_options=options)


def _first_error(validator: Any, value: Any) -> Any:
    from jsonschema_rs import ValidationError

    try:
        validator.validate(value)
    except ValidationError as error:
        return error
    return None


def _rewritten(schema: Any, change: Callable[[Node], Node]) -> Any:
    """A copy in which `change` was applied to every schema, innermost first."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_ONE:
            copy[keyword] = _rewritten(held, change)
        elif keyword in _HOLD_LIST:
            copy[keyword] = [_rewritten(child, change) for child in held]
        elif keyword in _HOLD_NAMED:
            copy[keyword] = {name: _rewritten(child, change) for name, child in held.items()}
    return change(copy)


def _with_own_keywords(schema: Node) -> Node:
    if _BACKTRACKS.search(schema.get("pattern", "")):
        schema["meteredPattern"] = schema.pop("pattern")
    if sum(type(option) in (int, Decimal) for option in schema.get("enum", ())) > _FEW_NUMBERS:
        schema["hashedEnum"] = schema.pop("enum")
    return schema


def _with_opaque_alternatives(schema: Node) -> Node:
    """Wrap `anyOf` in two `not`, so that the library decides it without listing every branch's errors."""
    if "anyOf" not in schema:
        return schema
    branches = schema.pop("anyOf")
    others = [branch for branch in branches if branch not in ({"type": "null"}, {"type": ["null"]})]
    if len(others) == 1 and len(branches) == 2:
        choice = {"if": {"type": "null"}, "else": others[0]}
    else:
        choice = {"not": {"not": {"anyOf": branches}}}
    return schema | {"allOf": [*schema.get("allOf", []), choice]}


def _metered(schema: Any, required: Sequence[str] = ()) -> Node:
    """Wrap a schema so that it costs steps, and is skipped once they have run out."""
    return {"if": {"step": list(required)}, "then": schema}


def _with_step(schema: Node) -> Node:
    """Meter each place where the number of errors can grow."""
    for keyword in ("items", "additionalProperties", "propertyNames"):
        # For `false` the library makes one error that names the extra fields.
        if keyword in schema and (keyword == "items" or isinstance(schema[keyword], dict)):
            schema[keyword] = _metered(schema[keyword])
    for keyword in ("anyOf", "prefixItems"):
        if keyword in schema:
            schema[keyword] = [_metered(child) for child in schema[keyword]]
    if "patternProperties" in schema:
        schema["patternProperties"] = {name: _metered(child) for name, child in schema["patternProperties"].items()}
    return _metered(schema, schema.get("required", ())) if "$ref" in schema or "required" in schema else schema


class _Step:
    def __init__(self, _schema: Node, required: list[str], _path: Any) -> None:
        self._required = required

    def validate(self, value: Any) -> None:
        budget = _budget.get()
        if budget.explaining >= 0:
            # Each error keeps a copy of the value that it is about, and each missing field is an error.
            missing = sum(name not in value for name in self._required) if isinstance(value, dict) else 0
            budget.explaining -= 1 + (1 + missing) * len(exactjson.dumps(value)) // _BYTES_PER_STEP
        if budget.explaining < 0:
            raise ValueError("the steps have run out")


class _HashedEnum:
    """Checks `enum` by hash. The library compares a decimal with each listed number in turn, as fractions."""

    def __init__(self, _schema: Node, options: list[Any], _path: Any) -> None:
        self._hashes = set(map(exactjson.content_hash, options))
        self._message = f"it must be one of {shorten(exactjson.text(options), 280)}"

    def validate(self, value: Any) -> None:
        if exactjson.plain_hash(value) not in self._hashes:
            raise ValueError(self._message)


class _UniqueItems:
    """Checks `uniqueItems` by hash. The library compares every pair of numbers that round to the same float."""

    def __init__(self, *_: Any) -> None:
        pass

    def validate(self, value: Any) -> None:
        if isinstance(value, list) and len(set(map(exactjson.plain_hash, value))) < len(value):
            raise ValueError("the value has non-unique elements")


class _MeteredPattern:
    """Tries ever higher limits on backtracking, and pays for the worst that each try could cost."""

    def __init__(self, _schema: Node, pattern: str, _path: Any) -> None:
        self._pattern = pattern

    def validate(self, value: Any) -> None:
        if not isinstance(value, str):
            return
        budget = _budget.get()
        for limit in _BACKTRACK_LIMITS:
            # After each backtrack the engine may read the whole text again.
            budget.matching -= limit * (len(value) + _STEPS_PER_BACKTRACK)
            if budget.matching < 0:
                break
            error = _first_error(_matcher(self._pattern, limit), value)
            if error is None:
                return
            if not error.message.startswith("Error executing regex"):
                raise ValueError(f'the value does not match "{shorten(self._pattern, 250)}"')
        budget.matching = -1
        raise TooCostly


@lru_cache(maxsize=4096)
def _matcher(pattern: str, backtrack_limit: int) -> Any:
    from jsonschema_rs import FancyRegexOptions

    options = FancyRegexOptions(backtrack_limit=backtrack_limit)
    return compile_schema({"pattern": pattern}, mask="the value", pattern_options=options)
