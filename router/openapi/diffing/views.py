"""Normalises schemas, so that two spellings of the same rules compare equal.

A `Shape` lets the outermost of two parts win, which would hide a change to the other. Here all parts count.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from router.exact import exactjson
from router.openapi.json_schema import typed_choice
from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_number, as_text
from router.openapi.refs import NAME_MAPS, UNRESOLVED, Resolver, name_of, ref_of
from router.openapi.shapes import is_nullable, types_of

_EXAMPLES = frozenset({"example", "examples", "$comment"})
_LITERALS = frozenset({"default", "const"})
_UNORDERED = frozenset({"required", "enum", "type", "tags"})
_NAME_MAPS = NAME_MAPS | {"dependentRequired", "dependencies", "mapping", "scopes"}


def is_ignored(key: str) -> bool:
    return key in _EXAMPLES or key[:2] in ("x-", "X-")


def literal(value: Any) -> str:
    """Write JSON that is the same however the keys are ordered or a number is spelt."""
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < 100:
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return exactjson.dumps(value, sort_keys=True).decode()


class Equivalence:
    """Decides whether two nodes that no rule covers say the same, following their references."""

    def __init__(self, old: Resolver, new: Resolver) -> None:
        self._old, self._new = old, new
        self._proven: set[tuple[int, int, bool]] = set()
        self._kept: list[Any] = []
        """What was proven, so that its ids cannot pass to other objects."""

    def holds(self, key: str, old: Any, new: Any) -> bool:
        """Whether two values of one keyword agree, examples and extensions aside."""
        pending = [(key, old, new)]
        assumed: dict[tuple[int, int, bool], Any] = {}
        while pending:
            key, old, new = pending.pop()
            if key not in _LITERALS and (isinstance(old, dict) or isinstance(new, dict)):
                mark = id(old), id(new), key in _NAME_MAPS
                if mark in assumed or mark in self._proven:
                    continue
                assumed[mark] = old, new
            parts = (
                _left_to_compare(key, old, new)
                if key in _LITERALS
                else _left_to_compare(key, *self._followed(old, new))
            )
            if parts is None:
                return False
            pending += parts
        self._proven.update(assumed)
        self._kept += assumed.values()
        return True

    def _followed(self, old: Any, new: Any) -> tuple[Any, Any]:
        return _follow(self._old, old), _follow(self._new, new)


def _follow(resolver: Resolver, node: Any) -> Any:
    """Follow a reference. A broken one stands for itself."""
    target = resolver.follow(node) if ref_of(node) else None
    return node if target is None else target


def _left_to_compare(key: str, old: Any, new: Any) -> list[tuple[str, Any, Any]] | None:
    """What is left to compare, or None if the two already differ."""
    if key not in _LITERALS and isinstance(old, dict) and isinstance(new, dict):
        named = key in _NAME_MAPS
        was, now = (old, new) if named else (_meaningful(old), _meaningful(new))
        return [("" if named else name, was[name], now[name]) for name in was] if was.keys() == now.keys() else None
    if key not in _LITERALS and isinstance(old, list) and isinstance(new, list):
        if key in _UNORDERED:
            old, new = (sorted(items, key=_order) for items in (old, new))
        inner = "const" if key == "enum" else ""
        return [(inner, *pair) for pair in zip(old, new, strict=True)] if len(old) == len(new) else None
    return [] if literal(old) == literal(new) else None


def _order(value: Any) -> str:
    return literal(value.get("name", value) if isinstance(value, dict) else value)


def _meaningful(node: Node) -> Node:
    return {key: value for key, value in node.items() if not is_ignored(key)}


Bound = tuple[int | Decimal, bool]
"""A limit, negated if it is an upper one, and whether it is exclusive: the greater bound is always the tighter."""

_LOWER = ("minimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "maxLength", "maxItems", "maxProperties")
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_FLAGS = frozenset({"readOnly", "writeOnly", "deprecated", "uniqueItems"})
_TEXTS = frozenset({"title", "summary", "description"})
_RULES = frozenset({"format", "pattern", "multipleOf"})
_INERT = frozenset({"definitions", "$defs", "$schema", "$id", "$anchor", "nullable"})
_PRINT_DEPTH = 8


@dataclass(eq=False)
class SchemaView:
    """What a schema allows, in normal form. Its children are lists of schemas as written, all of which apply."""

    name: str = ""
    types: frozenset[str] | None = None
    """Without null, and with integer wherever number is. None allows any."""
    nullable: bool = False
    choices: frozenset[str] | None = None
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
    """Whatever is not understood."""

    def may_be(self, kind: str) -> bool:
        return self.types is None or kind in self.types


class SchemaViews:
    """The views of one document. Schemas made of the same parts share one, so that cycles close."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        # Each is kept with its schemas, so that their ids cannot pass to others.
        self._written: dict[tuple[int | str, ...], tuple[SchemaView, Any]] = {}
        self._by_parts: dict[tuple[bool, frozenset[int]], tuple[SchemaView, Any]] = {}
        self._prints: dict[tuple[SchemaView, int], int] = {}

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

    def fingerprint(self, view: SchemaView, depth: int = _PRINT_DEPTH) -> int:
        """Hash a view to some depth. Equal hashes only suggest which views to compare."""
        if (view, depth) not in self._prints:
            children = [*view.properties.items(), ("[]", view.items), ("*", view.values)]
            children += [(kind, [part]) for kind, options in view.groups for part in options]
            below = {(name, self.fingerprint(self.of(part), depth - 1)) for name, part in children if part and depth}
            words = {(key, text) for part in (view.rules, view.texts) for key in part for text in part[key]}
            others = {(key, literal(value)) for key, values in view.others.items() for value in values}
            sets: tuple[Iterable[Any], ...] = (below, words, others, view.required, view.flags, view.bounds.items())
            own = view.types, view.nullable, view.choices, view.closed
            self._prints[view, depth] = hash((*own, *map(frozenset, sets)))
        return self._prints[view, depth]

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
            sound = ref is not None and self._resolver.fault(ref) is None
            if ref is not None and sound:
                name = name or name_of(ref)
                pending.append(self._resolver.target(ref))
            if len(part) > sound:
                parts.append(part)
        return parts, name, nullable

    def _groups(self, part: Node) -> Iterator[tuple[str, list[Any], bool]]:
        for kind in ("oneOf", "anyOf"):
            if written := as_list(part.get(kind)):
                options = [option for option in written if types_of(self._resolver.mapping(option)) != ["null"]]
                yield kind, options or written, len(options) < len(written)

    def _build(self, parts: list[Any], view: SchemaView) -> SchemaView:
        nodes = [part for part in parts if isinstance(part, dict)]
        for part in parts:
            if part is False:
                view.types = frozenset()
            elif not isinstance(part, dict):
                view.others.setdefault("schema", []).append(part)
        for node in nodes:
            for key, value in node.items():
                if not (key in _INERT or is_ignored(key) or self._take(view, node, key, value)):
                    view.others.setdefault(key, []).append(value)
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
        implied = {name_of(ref): option for option in options if (ref := ref_of(option))} or self._heirs.get(
            id(node), {}
        )
        mapping = {tag: as_text(target) for tag, target in as_mapping(written.get("mapping")).items()}
        mapped = {name_of(target) for target in mapping.values()}
        view.subtypes |= {name: option for name, option in implied.items() if name not in mapped}
        view.subtypes |= {tag: self._named.get(target, {"$ref": target}) for tag, target in mapping.items()}

    @cached_property
    def _named(self) -> Node:
        mapping, document = self._resolver.mapping, self._resolver.document
        return mapping(document.get("definitions")) | mapping(mapping(document.get("components")).get("schemas"))

    @cached_property
    def _heirs(self) -> dict[int, Node]:
        """By the id of a schema, those that extend it: a discriminator selects them though nothing refers to them."""
        heirs: dict[int, Node] = {}
        for name, schema in self._named.items():
            for part in self._parts([schema])[0] if "allOf" in as_mapping(schema) else ():
                if part is not schema and "discriminator" in as_mapping(part):
                    heirs.setdefault(id(part), {})[name] = schema
        return heirs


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
    if view.types is None and bool(view.properties) != bool(view.items):
        # Authors leave out a type that the other keywords make plain.
        view.types = frozenset({"object" if view.properties else "array"})
