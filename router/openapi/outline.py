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
_ASIDE = re.compile(r"_?(links?|meta(data)?|pagination|warnings|validationerrors)", re.I)
_TELLING = re.compile(r"amount|value|currency(_?code)?|(merchant_?)?name", re.I)
_WANTED = re.compile(r"amount|balance|total|price|name|status|date|currency|description|reference|id$", re.I)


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
    """The lower, the sooner its members are shown."""
    shown: list["_Field"] = field(default_factory=list)

    def value(self) -> str:
        inner = self.choices or ("…" if self.lists else "")
        if self.members:
            parts = [f"{child.name}: {text}" if (text := child.value()) else child.name for child in self.shown]
            inner = "{" + ", ".join(parts + ["…"] * (len(self.shown) < len(self.members))) + "}"
        return "[" * self.lists + inner + "]" * self.lists


def outline(shapes: Shapes, schema: Any, room: int) -> str:
    """Write such as `{Data: {Balance: [{Amount: {Amount, Currency}, Type}]}, Links: {…}}`; nothing for a scalar."""
    root = _read(shapes, "", schema, depth=0, distance=0)
    waiting = [root]
    for _ in range(_MOST_OPENED):
        if not waiting:
            break
        nearest = min(waiting, key=lambda one: one.distance)
        waiting.remove(nearest)
        glimpse, nearest.shown = nearest.shown, _children(shapes, nearest)
        for child in nearest.shown:
            child.shown = _glimpse(shapes, child)
        if (excess := len(root.value()) - room) > 0:
            _narrow(nearest, excess)
            # A stump of one or two fields would only mislead.
            if len(nearest.shown) <= 2 or len(root.value()) > room:
                nearest.shown = glimpse
        waiting += [one for one in nearest.shown if one.members and one.depth < _DEEPEST and not _is_aside(one)]
    return shorten(root.value(), room)


def _is_aside(one: _Field) -> bool:
    return bool(_ASIDE.fullmatch(one.name))


def _children(shapes: Shapes, parent: _Field) -> list[_Field]:
    return [
        _read(shapes, name, child, depth=parent.depth + 1, distance=parent.distance + 1 + _obscurity(parent, name))
        for name, child in parent.members.items()
        if not shapes.of(child).flag("writeOnly")
    ]


def _glimpse(shapes: Shapes, one: _Field) -> list[_Field]:
    """The fields that come with an object's own name: an amount's parts, or a party's name."""
    names = [name for name in one.members if _TELLING.fullmatch(name)]
    inner = (_read(shapes, name, one.members[name], depth=one.depth + 1, distance=one.distance + 1) for name in names)
    return [child for child in inner if not child.members]


def _obscurity(parent: _Field, name: str) -> int:
    """Rank a field: required or all but alone, then named like what questions ask for, then the rest."""
    if name in parent.required or len(parent.members) <= 3:
        return 0
    return 1 if _WANTED.search(name) else 2


def _narrow(parent: _Field, excess: int) -> None:
    """Drop the most obscure fields until the outline fits."""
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
