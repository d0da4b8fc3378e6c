"""Finds the fields that a JMESPath expression reads, and where a schema has them. No data is needed."""

from collections.abc import Iterator, Sequence
from typing import Any

import jmespath

from router.openapi.shapes import Shapes

Keys = tuple[str, ...]
"""The keys that lead to a value. Lists on the way are passed through, and `*` is any key."""

_CHAINS = ("subexpression", "index_expression", "pipe", "projection", "flatten")
_KEEP_THEIR_ARGUMENT = ("max_by", "min_by", "not_null", "reverse", "sort", "sort_by", "to_array")
_DEEPEST_LIST = 5


def reads(expression: str, start: Keys | None = ()) -> tuple[list[Keys], Keys | None]:
    """Return the fields that an expression reads, outer ones first, and where its result lies, or None if computed."""
    found: list[Keys] = []
    result = _walk(jmespath.compile(expression).parsed, start, found)
    return list(dict.fromkeys(found)), result


def _walk(node: Any, at: Keys | None, found: list[Keys]) -> Keys | None:
    kind, children = node["type"], node["children"]
    if at is None or kind == "literal":
        return None
    if kind in ("current", "identity", "index", "slice"):
        return at
    if kind == "field":
        found.append((*at, node["value"]))
        return found[-1]
    if kind in _CHAINS:
        for child in children:
            at = _walk(child, at, found)
        return at
    if kind == "filter_projection":
        items = _walk(children[0], at, found)
        _walk(children[2], items, found)
        return _walk(children[1], items, found)
    if kind == "value_projection":
        return _walk(children[1], _any_key(_walk(children[0], at, found)), found)
    results = [_walk(child, at, found) for child in children if child["type"] != "expref"]
    first = next(iter(results), None)
    for child in children:
        if child["type"] == "expref":
            _walk(child["children"][0], first, found)
    if node.get("value") == "values" and kind == "function_expression":
        return _any_key(first)
    keeps = kind == "or_expression" or (kind == "function_expression" and node["value"] in _KEEP_THEIR_ARGUMENT)
    return first if keeps else None


def _any_key(at: Keys | None) -> Keys | None:
    return None if at is None else (*at, "*")


def forms(shapes: Shapes, schema: Any, keys: Sequence[str], label: str) -> dict[str, set[str]]:
    """Return each way in which a schema has these keys, such as `reply.items[].id`, with the kinds of value there."""
    found: dict[str, set[str]] = {}
    for place, node in _reached(shapes, schema, keys, label):
        found.setdefault(place, set()).update(kinds_of(shapes, node))
    return found


def members_at(shapes: Shapes, schema: Any, keys: Sequence[str]) -> set[str]:
    """Return the names of the members that a schema declares where these keys lead."""
    holders = (
        inner for _, node in _reached(shapes, schema, keys, "") for _, inner in _with_list_items(shapes, node, "")
    )
    return {name for holder in holders for name in shapes.members(holder)}


def _reached(shapes: Shapes, schema: Any, keys: Sequence[str], label: str) -> list[tuple[str, Any]]:
    level = [(label, schema)] if schema is not None else []
    for key in keys:
        reached = (
            (f"{place}.{key}", child)
            for outer, holder in level
            for place, node in _with_list_items(shapes, holder, outer)
            for child in _children(shapes, node, key)
        )
        level = list({(place, id(child)): (place, child) for place, child in reached}.values())
    return level


def kinds_of(shapes: Shapes, schema: Any) -> set[str]:
    """Return the kinds of value that a schema allows. Numbers and text are one kind, since a mapping converts them."""
    kinds = set()
    for shape in shapes.variants(schema):
        if "array" in shape.types or "items" in shape.keywords:
            kinds.add("a list")
        if "object" in shape.types or shape.properties:
            kinds.add("an object")
        if set(shape.types) - {"array", "object", "null"}:
            kinds.add("a single value")
    return kinds


def _with_list_items(shapes: Shapes, schema: Any, place: str) -> Iterator[tuple[str, Any]]:
    """Yield a schema and, if it is a list, the schema of its items at each depth, with their paths."""
    for depth in range(_DEEPEST_LIST):
        yield place + "[]" * depth, schema
        if (schema := shapes.items_of(schema)) is None:
            return


def _children(shapes: Shapes, schema: Any, key: str) -> Iterator[Any]:
    for shape in shapes.variants(schema):
        others = shape.keywords.get("additionalProperties")
        if key == "*":
            yield from shape.properties.values()
        if key in shape.properties:
            yield shape.properties[key]
        elif isinstance(others, dict) and others:
            yield others
