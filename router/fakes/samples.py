"""Makes an operation's reply from its spec: an example where one fits the schema, or else a value built from it."""

import copy
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from re import _parser as regex_parser  # type: ignore[attr-defined]
from typing import Any

from router.openapi import OperationSpec
from router.openapi.examples import reply_examples
from router.openapi.lenient import as_list
from router.openapi.shapes import Shape

_FORMATS = {
    "byte": "c2FtcGxl",
    "date": "2026-01-02",
    "date-time": "2026-01-02T03:04:05Z",
    "email": "someone@example.com",
    "ipv4": "127.0.0.1",
    "uri": "https://example.com/a",
    "url": "https://example.com/a",
    "uuid": "5f0c1a52-7f3e-4c1b-9d55-0a6f2f6b1c11",
}
_OPTIONAL_DEPTHS = (8, 5, 3, 0)
"""How deep optional properties are filled in. Each is tried in turn, until the value is small enough and fits."""
_MOST_VALUES = 1500
_DEEPEST = 30
_LONGEST = 1000


class _TooLarge(Exception):
    """The schema asks for more values than a sample should have."""


def sample_reply(operation: OperationSpec) -> Any:
    """Return a body for the operation's success reply, or None if it declares none."""
    bodies = []
    for body in _candidates(operation):
        if fits(operation, body):
            return copy.deepcopy(body)
        bodies.append(body)
    return copy.deepcopy(bodies[0]) if bodies else None


def fits(operation: OperationSpec, body: Any) -> bool:
    return not operation.drift(success_status(operation), "application/json", body)


def success_status(operation: OperationSpec) -> int:
    return int(operation.reply.status) if operation.reply and operation.reply.status.isdecimal() else 200


def _candidates(operation: OperationSpec) -> Iterator[Any]:
    if (reply := operation.reply) is None:
        return
    yield from filter(None, reply_examples(operation))
    if reply.written_schema is not None:
        for trusts_examples in (True, False):
            for depth in _OPTIONAL_DEPTHS:
                try:
                    yield _Builder(operation, depth, trusts_examples).value(reply.written_schema, ())
                except _TooLarge:
                    continue


class _Builder:
    """Builds one value. Published examples often break their own schemas, so it can be told to ignore them."""

    def __init__(self, operation: OperationSpec, optional_depth: int, trusts_examples: bool) -> None:
        self._shapes = operation.context.shapes
        self._optional_depth = optional_depth
        self._trusts_examples = trusts_examples
        self._values = 0

    def value(self, schema: Any, above: tuple[Shape, ...]) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES or len(above) > _DEEPEST:
            raise _TooLarge
        above = (*above, self._shapes.of(schema))
        shape = self._first_alternative(above[-1])
        words = shape.keywords
        examples = [words.get("example"), *as_list(words.get("examples")), words.get("default")]
        for given in [*(examples if self._trusts_examples else ()), *shape.choices]:
            if given is not None:
                return given
        implied = "array" if "items" in words else "object" if shape.properties or not words else "string"
        match next((kind for kind in shape.types if kind != "null"), implied):
            case "object":
                return self._object(shape, above)
            case "array":
                is_circular = self._shapes.of(words.get("items")) in above
                count = max(_bound(words, "minItems", 0), not is_circular)
                return [self.value(words.get("items"), above) for _ in range(count)]
            case "integer":
                return int(_number(words, Decimal(1)))
            case "number":
                return _number(words, Decimal("12.5"))
            case "boolean":
                return False
            case _:
                return sample_text(words)

    def _first_alternative(self, shape: Shape) -> Shape:
        for _ in range(_DEEPEST):
            if not shape.alternatives:
                break
            chosen = self._shapes.of(shape.alternatives[0])
            shape = Shape(
                keywords=chosen.keywords | shape.keywords,
                properties=shape.properties | chosen.properties,
                required=shape.required | chosen.required,
                alternatives=chosen.alternatives,
            )
        return shape

    def _object(self, shape: Shape, above: tuple[Shape, ...]) -> dict[str, Any]:
        values = {}
        for name, schema in (shape.properties | dict.fromkeys(sorted(shape.required - set(shape.properties)))).items():
            child = self._shapes.of(schema)
            is_wanted = len(above) <= self._optional_depth and child not in above and not child.flag("writeOnly")
            if is_wanted or name in shape.required:
                values[name] = self.value(schema, above)
        return values


def _bound(schema: Mapping[str, Any], keyword: str, default: int) -> int:
    written = schema.get(keyword)
    return min(written, _LONGEST) if isinstance(written, int) else default


def _number(schema: Mapping[str, Any], value: Decimal) -> Decimal:
    bounds = {name: Decimal(str(bound)) for name, bound in schema.items() if type(bound) in (int, float, Decimal)}
    low = bounds.get("exclusiveMinimum", bounds.get("minimum"))
    high = bounds.get("exclusiveMaximum", bounds.get("maximum"))
    value = bounds.get("multipleOf", value)
    if low is not None and value <= low:
        value = low + 1
    if high is not None and value >= high:
        value = high - 1 if low is None else (low + high) / 2
    return value


def sample_text(schema: Mapping[str, Any]) -> str:
    """Return a string with the schema's format, or else its length and, where one is found, its pattern."""
    if str(schema.get("format")) in _FORMATS:
        return _FORMATS[schema["format"]]
    least, most = _bound(schema, "minLength", 1), _bound(schema, "maxLength", _LONGEST)
    plain = "sample".ljust(least, "x")[:most]
    if not isinstance(pattern := schema.get("pattern"), str):
        return plain
    try:
        tree = regex_parser.parse(pattern)
        texts = (_matching(tree, repeats) for repeats in range(1, 70))
        return next((text for text in texts if least <= len(text) <= most and re.search(pattern, text)), plain)
    except re.error:
        return plain


def _matching(tree: Any, repeats: int) -> str:
    """Return a text for a parsed regular expression: the first of each alternative, ignoring lookarounds."""
    text = ""
    for token, value in tree:
        match token.name:
            case "LITERAL":
                text += chr(value)
            case "ANY" | "NOT_LITERAL" | "CATEGORY":
                text += " " if getattr(value, "name", "") == "CATEGORY_SPACE" else "1"
            case "RANGE":
                text += chr(value[1])
            case "IN":
                text += "a" if value[0][0].name == "NEGATE" else _matching(value[:1], repeats)
            case "BRANCH":
                text += _matching(value[1][0], repeats)
            case "SUBPATTERN":
                text += _matching(value[3], repeats)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _matching(value[2], repeats) * min(max(value[0], repeats), value[1], _LONGEST)
    return text[: _LONGEST + 1]
