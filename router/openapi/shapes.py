"""Flattens a schema's references and composition into one `Shape`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_text
from router.openapi.refs import BUNDLED, Resolver, name_of, ref_of

MAX_FIELDS = 60
_MAX_FIELD_DEPTH = 5
_HOLDERS_IN_ORDER = ("items", "additionalProperties", "allOf", "oneOf", "anyOf")
_HOLDERS = frozenset(_HOLDERS_IN_ORDER)
_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")},
    "file": "string",
    "int": "integer",
    "long": "integer",
    "bool": "boolean",
    "float": "number",
    "double": "number",
    "decimal": "number",
}


def types_of(schema: Node) -> list[str]:
    """Return the JSON types that a schema names, or none if it names an unknown one."""
    written = ["null" if name is None else as_text(name).lower() for name in as_list(schema.get("type"))]
    if not all(name in _TYPES for name in written):
        return []
    return list(dict.fromkeys(_TYPES[name] for name in written))


def is_nullable(schema: Node) -> bool:
    return as_flag(schema.get("nullable")) or as_flag(schema.get("x-nullable"))


@dataclass(eq=False)
class Shape:
    """One schema with its `$ref` and `allOf` parts merged. Its children stay as written."""

    name: str = ""
    keywords: Node = field(default_factory=dict)
    """Where parts disagree, the outermost wins."""
    properties: Node = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    alternatives: list[Any] = field(default_factory=list)

    @cached_property
    def types(self) -> list[str]:
        return types_of(self.keywords)

    @property
    def is_binary(self) -> bool:
        words = self.keywords
        if words.get("format") == "binary" or words.get("type") == "file":
            return True
        return "contentMediaType" in words and "contentEncoding" not in words and "type" not in words

    @property
    def choices(self) -> list[Any]:
        """The allowed values, if they are listed."""
        return [self.keywords["const"]] if "const" in self.keywords else as_list(self.keywords.get("enum"))

    def flag(self, keyword: str) -> bool:
        return as_flag(self.keywords.get(keyword))


class Shapes:
    """The shapes of one document's schemas, each worked out once."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        # Keyed by reference, or by id with the schema kept alive so that Python cannot reuse the id.
        self._shapes: dict[str | int, tuple[Shape, Any]] = {}
        self._fields: dict[str, tuple[str, ...]] = {}
        self._names: dict[str, tuple[str, ...]] = {}

    def of(self, schema: Any) -> Shape:
        if not isinstance(schema, dict) or not schema:
            return Shape()
        key = (len(schema) == 1 and ref_of(schema)) or id(schema)
        if key not in self._shapes:
            self._shapes[key] = self._merge(schema), schema
        return self._shapes[key][0]

    def members(self, schema: Any) -> Node:
        """Return the properties that a value may have, in any of its alternatives."""
        found: Node = {}
        for shape in self.variants(schema):
            found |= {name: child for name, child in shape.properties.items() if name not in found}
        return found

    def variants(self, schema: Any) -> list[Shape]:
        """List the shape of a schema, then those of its alternatives and of theirs."""
        shapes = [self.of(schema)]
        seen = {id(shapes[0])}
        for shape in shapes:
            for variant in map(self.of, shape.alternatives):
                if id(variant) not in seen:
                    seen.add(id(variant))
                    shapes.append(variant)
        return shapes

    def items_of(self, schema: Any) -> Any:
        """Return the schema of a list's items, or None if neither the schema nor an alternative is a list."""
        return next((shape.keywords["items"] for shape in self.variants(schema) if "items" in shape.keywords), None)

    def subtypes(self, shape: Shape) -> dict[str, Node]:
        """Return the schemas that extend a parent with a discriminator, by the value that selects each."""
        discriminator = shape.keywords.get("discriminator")
        if not discriminator or shape.alternatives:
            return {}
        # A subtype inherits the keyword, which does not make it a parent.
        if (named := self._named.get(shape.name)) and "discriminator" not in self._own_keywords(named):
            return {}
        found = {
            tag: self._named.get(target, {"$ref": target})
            for tag, target in as_mapping(as_mapping(discriminator).get("mapping")).items()
            if isinstance(target, str)
        }
        mapped = {self.of(schema).name for schema in found.values()}
        family = [shape.name]
        for parent in family:
            family += [name for name in self._children.get(parent, ()) if name not in family]
        for name in family[1:]:
            if name not in mapped:
                own = self.resolver.mapping(self._named[name])
                found[as_text(own.get("x-ms-discriminator-value") or own.get("x-discriminator-value")) or name] = (
                    self._named[name]
                )
        return {tag: schema for tag, schema in found.items() if self.of(schema).properties}

    def _own_keywords(self, named: Node) -> set[str]:
        node = self.resolver.mapping(named)
        return {key for part in (node, *_listed(node.get("allOf"))) for key in as_mapping(part)}

    @cached_property
    def _named(self) -> dict[str, Node]:
        """A reference to each of the document's named schemas."""
        homes = (f"#/{BUNDLED}", "#/definitions", "#/components/schemas")
        refs = (f"{home}/{name}" for home in homes for name in as_mapping(self.resolver.target(home)))
        return {name_of(ref): {"$ref": ref} for ref in refs}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for name, named in self._named.items():
            for ref in filter(None, map(ref_of, _listed(self.resolver.mapping(named).get("allOf")))):
                children.setdefault(name_of(ref), []).append(name)
        return children

    def field_names(self, schema: Any) -> tuple[str, ...]:
        """List property names, breadth first, through composition and arrays."""
        return _once_per_ref(self._fields, self._collect_fields, schema)

    def schema_names(self, schema: Any) -> tuple[str, ...]:
        """Name the schemas that a value is, lists, or wraps in an envelope."""
        return _once_per_ref(self._names, self._collect_names, schema)

    def _collect_names(self, schema: Any) -> tuple[str, ...]:
        names: dict[str, None] = {}
        seen: set[str] = set()
        level = [schema]
        for _ in range(2):
            parts = self._parts(level, seen, names)
            level = [child for part in parts for child in as_mapping(part.get("properties")).values()]
            if names and len(level) > 5:
                break
        return tuple(names)[:12]

    def _collect_fields(self, schema: Any) -> tuple[str, ...]:
        found: Node = {}
        seen: set[str] = set()
        level = [schema]
        for _ in range(_MAX_FIELD_DEPTH):
            parts, level = self._parts(level, seen, None), []
            for part in parts:
                if isinstance(properties := part.get("properties"), dict):
                    properties = self.resolver.mapping(properties)
                    found.update(properties)
                    if len(found) >= MAX_FIELDS:
                        return tuple(found)[:MAX_FIELDS]
                    level += properties.values()
            if not level:
                break
        return tuple(found)

    def _parts(self, schemas: list[Any], seen: set[str], names: dict[str, None] | None) -> list[Node]:
        """The schemas with all that they are made of or hold a list of, each reference once."""
        parts = []
        for node in schemas:
            if not isinstance(node, dict) or node.get("type") == "string":
                continue
            parts.append(node)
            if isinstance(ref := node.get("$ref"), str) and ref not in seen:
                seen.add(ref)
                schemas.append(self.resolver.target(ref))
                if names is not None and self.resolver.fault(ref) is None:
                    names[name_of(ref)] = None
            for keyword in () if _HOLDERS.isdisjoint(node) else _HOLDERS_IN_ORDER:
                if keyword in node:
                    schemas += as_list(node[keyword])
        return parts

    def _merge(self, schema: Node) -> Shape:
        shape, parts, seen = Shape(), [schema], set()
        while parts:
            part = as_mapping(parts.pop())
            shape.keywords = part | shape.keywords
            for name, child in self.resolver.mapping(part.get("properties")).items():
                known = shape.properties.get(name)
                shape.properties[name] = child if known is None else {"allOf": [known, child]}
            shape.required.update(map(as_text, _listed(part.get("required"))))
            shape.alternatives += _listed(part.get("oneOf")) + _listed(part.get("anyOf"))
            parts += reversed(_listed(part.get("allOf")))
            if (ref := ref_of(part)) is not None and ref not in seen:
                seen.add(ref)
                shape.name = shape.name or name_of(ref)
                parts.append(self.resolver.target(ref))
        return shape


def _once_per_ref(
    known: dict[str, tuple[str, ...]], collect: Callable[[Any], tuple[str, ...]], schema: Any
) -> tuple[str, ...]:
    ref = ref_of(schema)
    if ref is None or len(schema) > 1:
        return collect(schema) if schema else ()
    if ref not in known:
        known[ref] = collect(schema)
    return known[ref]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
