"""JMESPath over exact numbers. As shipped, the library truncates a Decimal or refuses it."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import jmespath
from jmespath import functions, visitor
from jmespath.exceptions import JMESPathError

from router.model import exactjson

_MAX_LENGTH = 2000


class _Functions(functions.Functions):
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        self._inputs = inputs

    def _get_allowed_pytypes(self, types: list[str]) -> tuple[list[str], list[list[str]]]:
        allowed, subtypes = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        return _with_decimal(allowed), [_with_decimal(one) for one in subtypes]

    def _convert_to_jmespath_type(self, pyobject: str) -> str:
        return "number" if pyobject == "Decimal" else functions.TYPES_MAP.get(pyobject, "unknown")

    @functions.signature({"types": ["string"]})
    def _func_input(self, name: str) -> Any:
        return self._inputs.get(name)

    @functions.signature({"types": ["string"]})
    def _func_upper(self, text: str) -> str:
        return text.upper()

    @functions.signature({"types": []})
    def _func_to_number(self, value: Any) -> int | Decimal | None:
        if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
            return None
        try:
            number = Decimal(value)
        except ArithmeticError:
            return None
        if not number.is_finite():
            return None
        return int(number) if number.as_tuple().exponent == 0 else number

    @functions.signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else exactjson.dumps(value).decode()

    @functions.signature({"types": ["array-number"]})
    def _func_avg(self, values: list[Any]) -> Decimal | None:
        return Decimal(sum(values)) / len(values) if values else None

    @functions.signature({"types": []})
    def _func_type(self, value: Any) -> str:
        return self._convert_to_jmespath_type(type(value).__name__)


def _with_decimal(names: Any) -> list[str]:
    return [*names, "Decimal"] if "float" in names else list(names)


@lru_cache(maxsize=2048)
def _parse(expression: str) -> Any:
    if len(expression) > _MAX_LENGTH:
        raise ValueError(f"a JMESPath expression has at most {_MAX_LENGTH} characters")
    try:
        return _checked(jmespath.compile(expression).parsed)
    except (JMESPathError, RecursionError) as error:
        cause = str(error).splitlines()[0].rstrip(":,")
        raise ValueError(f"`{expression}` is not valid JMESPath ({cause})") from None


def _checked(node: Any) -> Any:
    """A copy of the syntax tree with exact literals. Unknown functions fail here, not at the first call."""
    if not isinstance(node, dict):
        return node
    if node["type"] == "literal":
        return {**node, "value": exactjson.plain(node["value"])}
    if node["type"] == "function_expression":
        known = _Functions.FUNCTION_TABLE.get(node["value"])
        if known is None:
            raise ValueError(f"JMESPath has no function `{node['value']}`")
        wanted, given = known["signature"], len(node["children"])
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise ValueError(f"the JMESPath function `{node['value']}` takes {len(wanted)} argument(s)")
    return {**node, "children": [_checked(child) for child in node["children"]]}


def check(expression: str) -> str:
    """Return the expression if it compiles, or raise ValueError."""
    _parse(expression)
    return expression


def inputs_used(expression: str) -> set[str]:
    """The names that the expression passes to `input()`."""

    def walk(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            if node["type"] == "function_expression" and node["value"] == "input":
                yield str(node["children"][0].get("value"))
            for child in node["children"]:
                yield from walk(child)

    return set(walk(_parse(expression)))


def first_field(expression: str) -> str | None:
    """The key that a plain path such as `body.amount` starts from."""
    node = _parse(expression)
    while node["type"] in ("subexpression", "index_expression"):
        node = node["children"][0]
    return node["value"] if node["type"] == "field" else None


def _interpreter(inputs: Mapping[str, Any]) -> Any:
    return visitor.TreeInterpreter(visitor.Options(custom_functions=_Functions(inputs)))


_WITHOUT_INPUTS = _interpreter({})


def search(expression: str, data: Any, inputs: Mapping[str, Any] | None = None) -> Any:
    """Evaluate; `input('name')` reads from `inputs`. Raises ValueError if the data does not fit."""
    try:
        return (_interpreter(inputs) if inputs else _WITHOUT_INPUTS).visit(_parse(expression), data)
    except JMESPathError as error:
        # The library's message quotes the data, which may be personal.
        name = getattr(error, "function_name", None)
        cause = f"{name}() got a value of the wrong type" if name else "it cannot be evaluated"
        raise ValueError(f"`{expression}` does not fit the data: {cause}") from None
    except (TypeError, ArithmeticError):
        raise ValueError(f"`{expression}` does not fit the data: it mixes types") from None


def is_true(value: Any) -> bool:
    """JMESPath's truth, in which zero is true."""
    return not (value is None or value is False or value in ("", [], {}))


def with_value(values: Any, steps: list[str], value: Any) -> Any:
    """A copy of nested objects with one value set, making the objects on the way."""
    if not steps:
        return value
    values = values if isinstance(values, Mapping) else {}
    return {**values, steps[0]: with_value(values.get(steps[0]), steps[1:], value)}
