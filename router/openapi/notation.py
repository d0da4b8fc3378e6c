"""Renders a schema in a terse form like TypeScript's, in as much detail as there is room for."""

import html
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from router.exact import exactjson
from router.openapi.json_schema import typed_choice
from router.openapi.lenient import as_list, as_mapping, as_text, shorten
from router.openapi.shapes import Shape, Shapes, is_nullable

Path = tuple[str, ...]

_ALL = 10_000
_FEW = 6
_ESSENTIAL = ("format", "default", "deprecated")
_TAGS = re.compile(r"</?(?:p|br|a|b|i|em|strong|code|pre|ul|ol|li|div|span|h\d|t[rdh]|table)\b[^<>]*>", re.I)
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")


@dataclass(frozen=True, slots=True)
class DetailLevel:
    """How much of a schema is shown."""

    required_depth: int
    optional_depth: int
    width: int = _ALL
    """How many optional fields of one object, or alternatives of one choice."""
    choices: int = 12
    note_length: int = 0
    note_depth: int = _ALL
    limits: bool = True
    """Whether lengths, bounds and patterns are shown. Formats and defaults always are."""
    names: bool = False
    """Whether the optional fields that are left out are named, and not just counted."""


_DETAILS = (
    DetailLevel(12, 12, choices=400, note_length=200),
    DetailLevel(12, 12, choices=40, note_length=70),
    DetailLevel(12, 12, choices=30, note_length=70, note_depth=1),
    DetailLevel(12, 12, choices=30),
    # That a field exists matters more than how long it may be, so limits go before fields do.
    *(DetailLevel(12, depth, limits=limits, names=True) for depth in (6, 5, 4) for limits in (True, False)),
    *(DetailLevel(12, depth, choices=6, limits=False, names=True) for depth in (4, 3, 2, 1)),
    DetailLevel(12, 2),
    DetailLevel(12, 1, note_length=50, note_depth=1),
    DetailLevel(12, 1),
    *(DetailLevel(depth, 1, width=40, choices=6) for depth in (12, 4, 3, 2)),
    DetailLevel(1, 1, choices=4),
    *(DetailLevel(1, 1, width=width, choices=4) for width in (120, 80, 50, 30, 15, 6, 0)),
)


def prose(text: Any, length: int) -> str:
    """Return a spec's text on one line, without its markup."""
    text = _LINK.sub(r"\1", _TAGS.sub(" ", as_text(text)[: length * 4 + 200]))
    return shorten(" ".join(html.unescape(text).replace("**", "").split()), length)


class _TooLong(Exception):
    """Ends an attempt early: a schema written out in full can be exponentially long."""


class SchemaRenderer:
    """Writes the schemas of a request, or of a reply, leaving out the fields at `hidden` paths."""

    def __init__(self, shapes: Shapes, *, request: bool, hidden: Collection[Path] = ()) -> None:
        self._shapes = shapes
        self._excluding_flag = "readOnly" if request else "writeOnly"
        self._hidden = hidden
        self._detail = _DETAILS[0]
        self._room = 0
        self._open: list[Shape] = []
        self._notes: dict[tuple[Shape, int], str] = {}
        self._leaves: dict[tuple[Shape, int, bool], str] = {}

    def fit(self, schema: Any, room: int, path: Path = ()) -> str:
        """Render the fullest form that is no longer than `room`. What is left out is marked with an ellipsis."""
        for detail in _DETAILS:
            if (text := self.attempt(schema, detail, room, path)) is not None:
                return text
        return shorten(self.attempt(schema, _DETAILS[-1], room * 20, path) or "…", room)

    def attempt(self, schema: Any, detail: DetailLevel, room: int, path: Path = ()) -> str | None:
        """Render a schema at one level of detail, or return None if that is longer than `room`."""
        self._detail, self._room, self._open = detail, room, []
        try:
            text = self._write(schema, path, 1, True)
        except _TooLong:
            return None
        return text if len(text) <= room else None

    def shows(self, path: Path, schema: Any) -> bool:
        return path not in self._hidden and not self._shapes.of(schema).flag(self._excluding_flag)

    def _spend(self, text: str) -> str:
        self._room -= len(text) or 1
        if self._room < 0:
            raise _TooLong
        return text

    def _write(self, schema: Any, path: Path, depth: int, needed: bool) -> str:
        shape = self._shapes.of(schema)
        if shape in self._open or len(self._open) > 40:
            return self._spend(f"{shape.name or 'object'} (recursive)")
        self._open.append(shape)
        own = self._own(shape, path, depth, needed)
        choice = self._alternatives(shape, path, depth, needed) or self._subtypes(shape, path, depth, needed)
        self._open.pop()
        text = f"{own} & ({choice})" if own and choice else own or choice or self._spend("any")
        return f"{text}|null" if is_nullable(shape.keywords) or ("null" in shape.types and shape.types[1:]) else text

    def _own(self, shape: Shape, path: Path, depth: int, needed: bool) -> str:
        types, words = shape.types, shape.keywords
        if "array" in types or (not types and "items" in words):
            item = self._write(words.get("items"), path, depth, needed)
            if item == "string" and shape.choices:
                item = self._spend(self._choices(shape))
            simple = re.fullmatch(r"\w+|\{.*\}", item, re.DOTALL)
            return (f"{item}[]" if simple else f"({item})[]") + self._spend(self._limits(shape))
        if shape.properties:
            return self._object(shape, path, depth, needed)
        if isinstance(others := words.get("additionalProperties"), dict) and others:
            return f"{{[key]: {self._write(others, (*path, '*'), depth + 1, needed)}}}"
        if shape.alternatives:
            return ""
        key = shape, self._detail.choices if shape.choices else 0, self._detail.limits
        if key not in self._leaves:
            self._leaves[key] = self._leaf(shape)
        return self._spend(self._leaves[key])

    def _leaf(self, shape: Shape) -> str:
        if shape.choices:
            return self._choices(shape) + _limits(Shape(keywords=_default_only(shape)))
        if shape.required and not shape.types:
            return f"needs {', '.join(sorted(shape.required))}"
        names = "|".join(name for name in shape.types if name != "null" or len(shape.types) == 1)
        return ("bytes" if shape.is_binary else names or "any") + self._limits(shape) + _suggested_values(shape)

    def _limits(self, shape: Shape) -> str:
        if self._detail.limits or shape.is_binary:
            return _limits(shape)
        return _limits(Shape(keywords={key: shape.keywords[key] for key in _ESSENTIAL if key in shape.keywords}))

    def _choices(self, shape: Shape) -> str:
        shown = shape.choices[: self._detail.choices]
        text = "|".join(shorten(exactjson.text(typed_choice(choice, shape.types)), 80) for choice in shown)
        return text + (f"|…{len(shape.choices) - len(shown)} more" if len(shown) < len(shape.choices) else "")

    def _alternatives(self, shape: Shape, path: Path, depth: int, needed: bool) -> str:
        # A child that extends its parent inherits the parent's list of children.
        if any(outer.alternatives == shape.alternatives for outer in self._open[-2:-1] if shape.name):
            return ""
        shown = shape.alternatives[: max(self._detail.width, 2)]
        by_name = len(shape.alternatives) > _FEW and depth >= self._detail.optional_depth
        texts = dict.fromkeys(self._alternative(option, by_name, path, depth, needed) for option in shown)
        rest = len(shape.alternatives) - len(shown)
        return " | ".join([*texts, f"…{rest} more"] if rest else texts)

    def _subtypes(self, shape: Shape, path: Path, depth: int, needed: bool) -> str:
        """Render what each subtype adds to its parent, after the value that selects it."""
        detail = self._detail
        if depth > (detail.required_depth if needed else detail.optional_depth):
            return ""
        subtypes = list(self._shapes.subtypes(shape).items())
        written = shape.keywords.get("discriminator")
        field = as_text(as_mapping(written).get("propertyName") or written) if subtypes else ""
        by_name = len(subtypes) > _FEW and depth >= detail.optional_depth
        texts = []
        for tag, schema in subtypes[: max(detail.width, 2)]:
            child = self._shapes.of(schema)
            added = {
                name: member
                for name, member in child.properties.items()
                if name not in shape.properties or name in child.required - shape.required
            }
            label = self._spend(f"{field}={exactjson.text(tag)}: {child.name}")
            own = Shape(properties=added, required=child.required)
            texts.append(label + (self._spend("{…}") if by_name else self._object(own, path, depth, needed)))
        rest = len(subtypes) - len(texts)
        return " | ".join([*texts, f"…{rest} more"] if rest else texts)

    def _alternative(self, schema: Any, by_name: bool, path: Path, depth: int, needed: bool) -> str:
        """Render one alternative. An object keeps its name, by which it can be asked for."""
        shape = self._shapes.of(schema)
        if not (shape.name and shape.properties) or shape in self._open:
            return self._write(schema, path, depth, needed)
        return self._spend(shape.name) + (self._spend("{…}") if by_name else self._write(schema, path, depth, needed))

    def _object(self, shape: Shape, path: Path, depth: int, needed: bool) -> str:
        detail = self._detail
        # An optional object just past the limit still shows what it requires, so that it can be sent.
        if depth > (detail.required_depth if needed else detail.optional_depth + detail.names):
            return self._spend("{…}")
        names = [name for name, child in shape.properties.items() if self.shows((*path, name), child)]
        shown = [name for name in names if name in shape.required]
        if depth <= detail.optional_depth or not shown:
            width = detail.width if depth <= detail.optional_depth else 0
            shown += [name for name in names if name not in shape.required][:width]
        fields = [self._field(shape, name, path, depth, needed) for name in shown]
        if len(shown) < len(names) and detail.names:
            fields.append(self._spend(f"…optional: {' '.join(name for name in names if name not in shown)}"))
        elif len(shown) < len(names):
            fields.append(self._spend(f"…{len(names) - len(shown)} optional"))
        self._room -= 2 * len(fields)
        return "{" + ", ".join(fields) + "}"

    def _field(self, shape: Shape, name: str, path: Path, depth: int, needed: bool) -> str:
        child, required = shape.properties[name], name in shape.required
        text = self._spend(f"{name}: " if required else f"{name}?: ")
        text += self._write(child, (*path, name), depth + 1, needed and required)
        if self._detail.note_length and depth <= self._detail.note_depth:
            text += self._note(self._shapes.of(child))
        return text

    def _note(self, shape: Shape) -> str:
        key = shape, self._detail.note_length
        if key not in self._notes:
            self._notes[key] = prose(shape.keywords.get("description"), self._detail.note_length)
        return self._notes[key] and self._spend(f" /* {self._notes[key]} */")


def _suggested_values(shape: Shape) -> str:
    """Open Banking lists the values of a field such as `SchemeName` in an extension, since a bank may add its own."""
    values = [shorten(as_text(value), 40) for value in as_list(shape.keywords.get("x-namespaced-enum"))]
    return f" such as {'|'.join(values[:_FEW])}{'|…' * (len(values) > _FEW)}" if values else ""


def _default_only(shape: Shape) -> dict[str, Any]:
    keys = ("default", "deprecated") if len(shape.choices) > 1 else ("deprecated",)
    return {key: shape.keywords[key] for key in keys if key in shape.keywords}


def _limits(shape: Shape) -> str:
    words = shape.keywords
    notes = [as_text(words.get("format")) if not shape.is_binary else ""]
    for bound, exclusive, sign in (
        ("minimum", "exclusiveMinimum", ">"),
        ("maximum", "exclusiveMaximum", "<"),
    ):
        if as_text(words.get(exclusive)) not in ("", "true", "false"):
            notes.append(f"{sign}{words[exclusive]}")
        elif bound in words:
            notes.append(f"{sign}{'' if shape.flag(exclusive) else '='}{as_text(words[bound])}")
    for low, high, unit in (("minLength", "maxLength", "chars"), ("minItems", "maxItems", "items")):
        if words.get(low) or high in words:
            notes.append(f"{as_text(words.get(low, 0))}..{as_text(words.get(high))} {unit}")
    if "multipleOf" in words:
        notes.append(f"step {as_text(words['multipleOf'])}")
    if pattern := as_text(words.get("pattern")).strip():
        notes.append(f"/{pattern}/" if len(pattern) <= 80 else "must match a pattern")
    if words.get("default") is not None:
        notes.append(f"default {shorten(exactjson.text(words['default']), 40)}")
    if shape.flag("deprecated"):
        notes.append("deprecated")
    return f"({text})" if (text := ", ".join(filter(None, notes))) else ""
