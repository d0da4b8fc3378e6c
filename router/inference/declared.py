"""Follows a JMESPath expression through a schema, to tell whether the fields that it reads are declared."""

from functools import lru_cache
from typing import Any, NamedTuple

import jmespath

from router.inference.fields import Field

_CHAINS = ("subexpression", "index_expression", "pipe")


class Place(NamedTuple):
    """Where an expression has got to in a schema."""

    field: Field | None
    """None for a value that the expression made itself."""
    is_list: bool = False

    @classmethod
    def of(cls, field: Field) -> "Place":
        return cls(field, field.is_list)

    @property
    def item(self) -> "Place":
        return Place(self.field)


_COMPUTED = Place(None)


def follow(expression: str, start: Place) -> Place | None:
    """Return where an expression leads, or None if it reads a field that is not declared, or takes a list for none.

    Of the two sides of `||` and the parts of `[a, b]`, one declared is enough.
    """
    return _follow(_parsed(expression), start)


@lru_cache(maxsize=2048)
def _parsed(expression: str) -> Any:
    return jmespath.compile(expression).parsed


def _follow(node: Any, place: Place | None) -> Place | None:
    if place is None:
        return None
    kind, children = node["type"], [child for child in node["children"] if isinstance(child, dict)]
    if kind in ("current", "identity"):
        return place
    if kind == "field":
        return _member(place, node["value"])
    if kind in _CHAINS:
        for child in children:
            place = _follow(child, place)
        return place
    if kind in ("index", "slice"):
        return Place(place.field, kind == "slice") if _may_be_list(place) else None
    if kind in ("flatten", "projection", "filter_projection"):
        return _each(children, place)
    if kind in ("or_expression", "multi_select_list"):
        found = next(filter(None, (_follow(child, place) for child in children)), None)
        return Place(found.field, is_list=True) if found and kind == "multi_select_list" else found
    return _call(node, children, place)


def _member(place: Place, name: str) -> Place | None:
    if place.field is None:
        return _COMPUTED
    member = None if place.is_list else place.field.children.get(name)
    return Place.of(member) if member else None


def _may_be_list(place: Place) -> bool:
    return place.is_list or place.field is None


def _each(children: list[Any], place: Place) -> Place | None:
    """Follow a list, then what is taken from each item, then the condition on it. The last two may be absent."""
    items = _follow(children[0], place)
    if items is None or not _may_be_list(items):
        return None
    found = [_follow(child, items.item) for child in children[1:]] or [items]
    return Place(found[0].field, is_list=True) if found[0] and all(found) else None


def _call(node: Any, children: list[Any], place: Place) -> Place | None:
    """Follow the operands of a function or an operator."""
    operands = [_follow(child, place) for child in children if child["type"] != "expref"]
    if not all(operands):
        return None
    last = operands[-1] if operands and operands[-1] else _COMPUTED
    references = [child["children"][0] for child in children if child["type"] == "expref"]
    if not all(_follow(reference, last.item) for reference in references):
        return None
    if node["type"] == "and_expression":
        return last
    name = node["value"] if node["type"] == "function_expression" else None
    return {"max_by": last.item, "min_by": last.item, "sort_by": last, "reverse": last}.get(name or "", _COMPUTED)
