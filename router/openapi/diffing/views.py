"""Normalises schemas, so that two spellings of the same rules compare equal.

A `Shape` lets the outermost of two parts win, which would hide a change to the other. Here all parts count.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from router.openapi.diffing.equivalence import is_ignored, literal
from router.openapi.json_schema import typed_choice
from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_number, as_text
from router.openapi.refs import BUNDLED, UNRESOLVED, Resolver, name_of, ref_of
from router.openapi.shapes import is_nullable, types_of

Bound = tuple[int | Decimal, bool]
"""A limit, negated if it is an upper one, and whether it is exclusive: the greater bound is always the tighter."""

_LOWER = ("minimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "maxLength", "maxItems", "maxProperties")
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_FLAGS = frozenset({"readOnly", "writeOnly", "deprecated", "uniqueItems"})
_TEXTS = frozenset({"title", "summary", "description"})
_RULES = frozenset({"format", "pattern", "multipleOf"})
_IGNORED_KEYWORDS = frozenset({"definitions", "$defs", "$schema", "$id", "$anchor", "$dynamicAnchor", "nullable"})
_FINGERPRINT_DEPTH = 8
_ABOUT_A_VALUE = _TEXTS | {"deprecated"}
_CONSTANT_KEYS = _ABOUT_A_VALUE | {"const", "enum", "type"}
_VALUE_NOTES = "x-router-value-notes"


@dataclass(eq=False)
class SchemaView:
    """What a schema allows, in normal form. Its children are lists of schemas as written, all of which apply."""

    name: str = ""
    types: frozenset[str] | None = None
    """Without null, and with integer wherever number is. None allows any."""
    nullable: bool = False
    choices: frozenset[str] | None = None
    value_notes: dict[str, str] = field(default_factory=dict)
    """What is said of each listed value, where the values are written as alternatives."""
    bounds: dict[str, Bound] = field(default_factory=dict)
    rules: dict[str, set[str]] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    texts: dict[str, list[str]] = field(default_factory=dict)
    properties: dict[str, list[Any]] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    items: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    closed: bool = False
    groups: list[tuple[str, list[Any]]] = field(default_factory=list)
    """Each `oneOf` and `anyOf` that leaves a choice, null aside."""
    subtypes: dict[str, Any] = field(default_factory=dict)
    """By the value of the discriminator."""
    others: dict[str, list[Any]] = field(default_factory=dict)
    """The keywords that no rule covers."""
    parts: list[Node] = field(default_factory=list)
    """The schemas that it was made from, outermost first."""

    def may_be(self, kind: str) -> bool:
        return self.types is None or kind in self.types


class SchemaViews:
    """The views of one document. Schemas made of the same parts share one, so that cycles close."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        # Each is kept with its schemas, so that Python cannot reuse their ids.
        self._written: dict[tuple[int | str, ...], tuple[SchemaView, Any]] = {}
        self._by_parts: dict[tuple[bool, frozenset[int]], tuple[SchemaView, Any]] = {}
        self._fingerprints: dict[tuple[SchemaView, int], int] = {}
        self._options: dict[tuple[int, str], tuple[list[Any], Any]] = {}

    def of(self, schemas: Sequence[Any]) -> SchemaView:
        key = tuple(
            (ref_of(schema) if isinstance(schema, dict) and len(schema) == 1 else "") or id(schema)
            for schema in schemas
        )
        if key not in self._written:
            parts, name, nullable = self._parts(schemas)
            identity = nullable, frozenset(map(id, parts))
            if identity not in self._by_parts:
                self._by_parts[identity] = self._build(parts, SchemaView(name, nullable=nullable)), parts
            self._written[key] = self._by_parts[identity][0], schemas
        return self._written[key][0]

    def defined_at(self, view: SchemaView, field_name: str | None = None) -> str | None:
        """Return where a schema, or the part that lists one of its fields, is written, such as `Account.owner`.

        It is None if that is in no named schema, or in several places through a YAML alias.
        """
        listing = (part for part in view.parts if field_name in as_mapping(part.get("properties")))
        part = next(listing, None) or next(iter(view.parts), None)
        return self._definitions.get(id(part))

    def fingerprint(self, view: SchemaView, depth: int = _FINGERPRINT_DEPTH) -> int:
        """Hash a view to some depth. Equal hashes only suggest which views to compare."""
        if (view, depth) not in self._fingerprints:
            children = [*view.properties.items(), ("[]", view.items), ("*", view.values)]
            children += [(kind, [part]) for kind, options in view.groups for part in options]
            below = {(name, self.fingerprint(self.of(part), depth - 1)) for name, part in children if part and depth}
            words = {(key, text) for part in (view.rules, view.texts) for key in part for text in part[key]}
            others = {(key, literal(value)) for key, values in view.others.items() for value in values}
            sets: tuple[Iterable[Any], ...] = (below, words, others, view.required, view.flags, view.bounds.items())
            own = view.types, view.nullable, view.choices, view.closed
            self._fingerprints[view, depth] = hash((*own, *map(frozenset, sets)))
        return self._fingerprints[view, depth]

    def _parts(self, schemas: Sequence[Any]) -> tuple[list[Any], str, bool]:
        """All that applies, outermost first; the first name met; and whether null is offered as an alternative."""
        parts: list[Any] = []
        name, nullable, seen = "", False, set()
        pending = list(reversed(schemas))
        while pending:
            part = pending.pop()
            if part is None or part is True or id(part) in seen:
                continue
            seen.add(id(part))
            if not isinstance(part, dict):
                parts.append(part)
                continue
            for _, options, has_null in self._groups(part):
                nullable |= has_null
                pending += options if len(options) == 1 else ()
            pending += reversed(as_list(part.get("allOf")))
            ref = ref_of(part)
            resolves = ref is not None and self._resolver.fault(ref) is None
            if ref is not None and resolves:
                name = name or name_of(ref)
                pending.append(self._resolver.target(ref))
            if len(part) > resolves:
                parts.append(part)
        return parts, name, nullable

    def _groups(self, part: Node) -> Iterator[tuple[str, list[Any], bool]]:
        for kind in ("oneOf", "anyOf"):
            if written := as_list(part.get(kind)):
                options = [option for option in written if types_of(self._resolver.mapping(option)) != ["null"]]
                if (id(part), kind) not in self._options:
                    self._options[id(part), kind] = self._with_one_enum(kind, options or written), part
                yield kind, self._options[id(part), kind][0], len(options) < len(written)

    def _with_one_enum(self, kind: str, options: list[Any]) -> list[Any]:
        """Replace the alternatives that only list values by the one enum that they amount to."""
        nodes = [self._resolver.mapping(option) for option in options]
        constants = [node for node in nodes if _constants(node)]
        if len(constants) < 2:
            return options
        values = [(value, node) for node in constants for value in _constants(node)]
        fits = Counter(text for node in constants for text in set(map(literal, _constants(node))))
        # `oneOf` refuses a value that two of its alternatives list.
        allowed = [value for value, _ in values if kind == "anyOf" or fits[literal(value)] == 1]
        notes = _ValueNotes({literal(value): _note_on_value(node) for value, node in values})
        rest = [option for option, node in zip(options, nodes, strict=True) if not _constants(node)]
        return [{"enum": allowed, _VALUE_NOTES: notes} if allowed else False, *rest]

    def _build(self, parts: list[Any], view: SchemaView) -> SchemaView:
        nodes = [part for part in parts if isinstance(part, dict)]
        view.parts = nodes
        for part in parts:
            if part is False:
                view.types = frozenset()
            elif not isinstance(part, dict):
                view.others.setdefault("schema", []).append(part)
        for node in nodes:
            for key, value in node.items():
                if not (key in _IGNORED_KEYWORDS or is_ignored(key) or self._take(view, node, key, value)):
                    view.others.setdefault(key, []).append(value)
            if isinstance(notes := node.get(_VALUE_NOTES), _ValueNotes):
                view.value_notes |= {value: note for value, note in notes.items() if note}
            view.groups += [(kind, options) for kind, options, _ in self._groups(node) if len(options) > 1]
        _settle_values(view, nodes)
        return view

    def _take(self, view: SchemaView, node: Node, key: str, value: Any) -> bool:
        """Record one keyword. False if it is unknown or malformed."""
        if key in _TEXTS:
            value = self._resolver.follow(value)
            if text := " ".join(as_text(value).split()):
                view.texts.setdefault(key, []).append(text)
            return not isinstance(value, dict | list)
        if key in _FLAGS:
            view.flags.update([key] if as_flag(value) else ())
        elif key in _RULES:
            view.rules.setdefault(key, set()).add(value if isinstance(value, str) else literal(value))
        elif key in _LOWER or key in _UPPER or key in _EXCLUSIVE:
            return _take_bound(view, node, key, value)
        elif key == "type":
            if value == "file":
                view.rules.setdefault("format", set()).add("binary")
            return bool(types_of(node))
        elif key == "$ref":
            return isinstance(value, str) and self._resolver.fault(value) is None
        elif key == "discriminator":
            self._take_discriminator(view, node, value)
        else:
            return self._take_structure(view, key, value)
        return True

    def _take_structure(self, view: SchemaView, key: str, value: Any) -> bool:
        if key == "properties" and isinstance(value := self._resolver.follow(value), dict):
            for name, child in value.items():
                view.properties.setdefault(name, []).append(child)
        elif key == "required" and isinstance(value, list):
            view.required.update(map(as_text, value))
        elif key == "items" and isinstance(value, dict | bool):
            view.items.append(value)
        elif key == "additionalProperties" and isinstance(value, dict | bool):
            view.closed |= value is False
            view.values += [value] if value and value is not True else []
        else:
            return key in ("allOf", "oneOf", "anyOf", "const", UNRESOLVED) or (
                key == "enum" and isinstance(value, list)
            )
        return True

    def _take_discriminator(self, view: SchemaView, node: Node, value: Any) -> None:
        written = value if isinstance(value, dict) else {"propertyName": value}
        view.others.setdefault("discriminator", []).append({k: v for k, v in written.items() if k != "mapping"})
        options = [option for _, options, _ in self._groups(node) for option in options]
        implied = {
            name_of(ref): option for option in options if (ref := ref_of(option))
        } or self._subtypes_by_parent.get(id(node), {})
        mapping = {tag: as_text(target) for tag, target in as_mapping(written.get("mapping")).items()}
        mapped = {name_of(target) for target in mapping.values()}
        view.subtypes |= {name: option for name, option in implied.items() if name not in mapped}
        view.subtypes |= {tag: self._named.get(target, {"$ref": target}) for tag, target in mapping.items()}

    @cached_property
    def _named(self) -> Node:
        mapping, document = self._resolver.mapping, self._resolver.document
        return mapping(document.get("definitions")) | mapping(mapping(document.get("components")).get("schemas"))

    @cached_property
    def _definitions(self) -> dict[int, str | None]:
        bundled = as_mapping(self._resolver.document.get(BUNDLED))
        pending = [(name_of(f"#/{BUNDLED}/{entry}"), schema) for entry, schema in bundled.items()]
        pending += self._named.items()
        definitions: dict[int, str | None] = {}
        for path, node in pending:
            if id(node) in definitions:
                definitions[id(node)] = None
            elif isinstance(node, dict):
                definitions[id(node)] = path
                pending += [(f"{path}.{name}", child) for name, child in as_mapping(node.get("properties")).items()]
                pending += [(f"{path}[]", node.get("items")), (f"{path}.*", node.get("additionalProperties"))]
                pending += [(path, part) for key in ("allOf", "oneOf", "anyOf") for part in as_list(node.get(key))]
                pending += as_mapping(node.get("$defs")).items()
        return definitions

    @cached_property
    def _subtypes_by_parent(self) -> dict[int, Node]:
        """By the id of a schema, those that extend it: a discriminator selects them though nothing refers to them."""
        subtypes: dict[int, Node] = {}
        for name, schema in self._named.items():
            for part in self._parts([schema])[0] if "allOf" in as_mapping(schema) else ():
                if part is not schema and "discriminator" in as_mapping(part):
                    subtypes.setdefault(id(part), {})[name] = schema
        return subtypes


class _ValueNotes(dict[str, str]):
    """What is said of each value of a merged enum. Its type tells it from anything that a spec could hold."""


def _constants(node: Node) -> list[Any]:
    """Return the values of a schema that does nothing but list them, and none for any other schema."""
    if ("const" in node) == ("enum" in node) or not all(key in _CONSTANT_KEYS or is_ignored(key) for key in node):
        return []
    values = [node["const"]] if "const" in node else node["enum"]
    return [typed_choice(value, types_of(node)) for value in values] if isinstance(values, list) else []


def _note_on_value(node: Node) -> str:
    return " ".join(word for key in sorted(_ABOUT_A_VALUE) if node.get(key) for word in f"{key} {node[key]}".split())


def _types_of_value(text: str) -> set[str]:
    """Return the types, as a view has them, of a value that `literal` wrote."""
    if kind := {'"': "string", "[": "array", "{": "object", "t": "boolean", "f": "boolean"}.get(text[0]):
        return {kind}
    return {"integer"} if text.lstrip("-").isdigit() else {"integer", "number"}


def _take_bound(view: SchemaView, node: Node, key: str, value: Any) -> bool:
    number = as_number(value)
    if number is None:
        return key in _EXCLUSIVE and as_text(value).lower() in ("true", "false")
    exclusive = key in _EXCLUSIVE or any(as_flag(node.get(flag)) for flag, own in _EXCLUSIVE.items() if own == key)
    key = _EXCLUSIVE.get(key, key)
    if number or key not in _LOWER[1:]:
        bound = (number if key in _LOWER else negated(number)), exclusive
        view.bounds[key] = max(bound, view.bounds.get(key, bound))
    return True


def negated(number: int | Decimal) -> int | Decimal:
    """Negate a number exactly. A Decimal's own minus would round it."""
    return number.copy_negate() if isinstance(number, Decimal) else -number


def _settle_values(view: SchemaView, nodes: list[Node]) -> None:
    """Work out a view's types, listed values and nullability, which depend on each other."""
    for types in filter(None, map(types_of, nodes)):
        allowed = frozenset([*types, "integer"] if "number" in types else types)
        view.types = allowed if view.types is None else view.types & allowed
    for node in nodes:
        enum = node["enum"] if isinstance(node.get("enum"), list) else []
        for written in filter(None, ([node["const"]] if "const" in node else [], enum)):
            choices = frozenset(literal(typed_choice(value, list(view.types or ()))) for value in written)
            view.choices = choices if view.choices is None else view.choices & choices
    limits = [value for value in (view.types, view.choices) if value is not None]
    view.nullable |= any(map(is_nullable, nodes)) or (bool(limits) and all("null" in value for value in limits))
    view.types, view.choices = (value and value - {"null"} for value in (view.types, view.choices))
    if view.choices:
        # Listed values settle the type, whether or not it is also stated.
        listed = frozenset(kind for text in view.choices for kind in _types_of_value(text))
        view.types = listed if view.types is None else view.types & listed or view.types
    if view.types is None and bool(view.properties) != bool(view.items):
        # Authors leave out a type that the other keywords make plain.
        view.types = frozenset({"object" if view.properties else "array"})
