"""Outlines a reply by the names of its fields: enough to write code that reads it, in a few hundred characters."""

import re
from dataclasses import dataclass, field
from typing import Any

from router.exact import exactjson
from router.openapi.lenient import shorten
from router.openapi.shapes import Shapes

_DEEPEST = 7
_MOST_OPENED = 40
_FEW_CHOICES = 5
_CHOICES_CHARS = 48
_METADATA = re.compile(r"_?(links?|meta(data)?|pagination|warnings|validationerrors)", re.I)
_PREVIEWED = re.compile(r"amount|value|currency(_?code)?|(merchant_?)?name", re.I)
_OFTEN_ASKED_FOR = re.compile(r"amount|balance|total|price|name|status|date|currency|description|reference|id$", re.I)


@dataclass(eq=False)
class _Field:
    name: str
    members: dict[str, Any]
    required: set[str]
    lists: int
    """How many arrays enclose the value."""
    choices: str
    depth: int
    distance: int
    """Its depth plus the ranks on its path. The field with the lowest is opened first."""
    shown: list["_Field"] = field(default_factory=list)

    def value(self) -> str:
        inner = self.choices or ("…" if self.lists else "")
        if self.members:
            parts = [f"{child.name}: {text}" if (text := child.value()) else child.name for child in self.shown]
            inner = "{" + ", ".join(parts + ["…"] * (len(self.shown) < len(self.members))) + "}"
        return "[" * self.lists + inner + "]" * self.lists


def outline(shapes: Shapes, schema: Any, room: int) -> str:
    """Write an outline such as `{Data: {Balance: [{Amount: {Amount, Currency}}]}, Links: {…}}`. A scalar has none."""
    root = _read(shapes, "", schema, depth=0, distance=0)
    waiting = [root]
    for _ in range(_MOST_OPENED):
        if not waiting:
            break
        nearest = min(waiting, key=lambda one: one.distance)
        waiting.remove(nearest)
        preview, nearest.shown = nearest.shown, _children(shapes, nearest)
        for child in nearest.shown:
            child.shown = _preview(shapes, child)
        if (excess := len(root.value()) - room) > 0:
            _drop_fields(nearest, excess)
            # An object cut down to one or two fields would mislead.
            if len(nearest.shown) <= 2 or len(root.value()) > room:
                nearest.shown = preview
        waiting += [one for one in nearest.shown if one.members and one.depth < _DEEPEST and not _is_metadata(one)]
    return shorten(root.value(), room)


def _is_metadata(one: _Field) -> bool:
    return bool(_METADATA.fullmatch(one.name))


def _children(shapes: Shapes, parent: _Field) -> list[_Field]:
    return [
        _read(shapes, name, child, depth=parent.depth + 1, distance=parent.distance + 1 + _rank(parent, name))
        for name, child in parent.members.items()
        if not shapes.of(child).flag("writeOnly")
    ]


def _preview(shapes: Shapes, one: _Field) -> list[_Field]:
    """Return the fields that are shown even before an object is opened: an amount's parts, or a party's name."""
    names = [name for name in one.members if _PREVIEWED.fullmatch(name)]
    inner = (_read(shapes, name, one.members[name], depth=one.depth + 1, distance=one.distance + 1) for name in names)
    return [child for child in inner if not child.members]


def _rank(parent: _Field, name: str) -> int:
    """Rank a field: 0 if it is required or one of few, 1 if questions often ask for its name, and otherwise 2."""
    if name in parent.required or len(parent.members) <= 3:
        return 0
    return 1 if _OFTEN_ASKED_FOR.search(name) else 2


def _drop_fields(parent: _Field, excess: int) -> None:
    """Drop the fields of the lowest priority until the outline fits."""
    excess += len(", …")
    for child in sorted(parent.shown, key=lambda one: one.distance)[::-1]:
        if excess <= 0:
            break
        value = child.value()
        excess -= len(child.name) + 2 + (len(value) + 2 if value else 0)
        parent.shown.remove(child)


def _read(shapes: Shapes, name: str, schema: Any, *, depth: int, distance: int) -> _Field:
    lists = 0
    while lists < 3 and "items" in shapes.of(schema).keywords:
        schema, lists = shapes.of(schema).keywords["items"], lists + 1
    shape = shapes.of(schema)
    members = shapes.members(schema)
    if not members and isinstance(values := shape.keywords.get("additionalProperties"), dict) and values:
        members = {"[key]": values}
    choices = "|".join(map(exactjson.text, shape.choices)) if len(shape.choices) <= _FEW_CHOICES else ""
    return _Field(name, members, shape.required, lists, choices * (len(choices) <= _CHOICES_CHARS), depth, distance)
