"""Translates a schema of any OpenAPI version to JSON Schema 2020-12.

Only keywords that are understood and well formed are carried over. Where a schema is flawed the result
accepts more, never less: the provider still validates the call, but a caller cannot get past a wrong refusal.
"""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_number, as_text
from router.openapi.refs import MISSING, name_of, ref_of
from router.openapi.shapes import Shapes, is_nullable, types_of

_LITERAL = re.compile(r"/(\^.*|.*\$|\[.*[\]+*}])/([gimsu]*)", re.DOTALL)
_ESCAPE_OR_DASH = re.compile(r"(\\[wdsWDS])-(?!\])|\\.", re.DOTALL)
_ANCHORS = {r"\A": "^", r"\Z": "$", r"\z": "$"}


@lru_cache(maxsize=4096)
def usable_pattern(pattern: str) -> str | None:
    """Return a regular expression, repaired if its meaning is evident, or None if it does not compile."""
    # A block scalar leaves a line end that no value was meant to have.
    pattern = pattern.rstrip("\n")
    if literal := _LITERAL.fullmatch(pattern):
        pattern = ("(?i)" if "i" in literal[2] else "") + literal[1]
    repaired = _ESCAPE_OR_DASH.sub(lambda m: rf"{m[1]}\-" if m[1] else _ANCHORS.get(m[0], m[0]), pattern)
    return next((candidate for candidate in (pattern, repaired) if _compiles(candidate)), None)


def compile_schema(schema: Any, **options: Any) -> Any:
    """Compile a validator that asserts no formats and can fetch nothing. Raises ValueError for a bad schema."""
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator(schema, validate_formats=False, retriever=_refuse, **options)


def _refuse(uri: str) -> Any:
    raise LookupError("schemas are never fetched")


def _compiles(pattern: str) -> bool:
    try:
        compile_schema({"pattern": pattern})
    except ValueError:
        return False
    return True


_MAX_DEPTH = 48
_MAX_NODES = 20_000
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_PROSE = frozenset({"description", "title", "summary", "example", "examples", "readOnly", "writeOnly", "deprecated"})
_NEED_EVERY_MEMBER = frozenset({"minItems", "minProperties", "contains"})
_IN_PLACE = frozenset({"$ref", "allOf", "oneOf", "anyOf", "required", "additionalProperties"})


@dataclass(frozen=True, slots=True)
class _Scope:
    """What is known so far of the schemas that all apply to one value, such as the parts of an `allOf`."""

    depth: int = 0
    refs: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    one_way: frozenset[str] = frozenset()
    """Properties that travel only in the other direction, and so are not required."""
    outer: frozenset[str] = frozenset()
    """References being inlined for the values that hold this one."""


def to_json_schema(schema: Any, shapes: Shapes, dialect: str, *, reply: bool = False, partial: bool = False) -> Node:
    """Build a self-contained schema for a request or a reply. With `partial`, the value may be only a sample."""
    return _Translator(shapes, siblings_apply=dialect >= "3.1", reply=reply, partial=partial).run(schema)


class _Translator:
    def __init__(self, shapes: Shapes, *, siblings_apply: bool, reply: bool, partial: bool) -> None:
        self._excluding_flag = "writeOnly" if reply else "readOnly"
        self._reply = reply
        self._partial = partial
        self._shapes = shapes
        self._siblings_apply = siblings_apply
        self._numbers: dict[str, int] = {}
        self._referred: list[str] = []
        self._nodes = 0
        self._loosened = 0

    def run(self, schema: Any) -> Node:
        root = self._translate(schema, _Scope())
        # The list grows meanwhile, which keeps long chains of references off the stack.
        definitions = {
            str(number): self._translate({"$ref": ref}, _Scope()) for number, ref in enumerate(self._referred)
        }
        return {"allOf": [root], "$defs": definitions}

    def _child(self, schema: Any, scope: _Scope) -> Any:
        """Translate the schema of a field or item. Only here is `$ref` kept, so each cycle consumes some input."""
        wrapped = _wrapped_refs(schema, self._siblings_apply) if isinstance(schema, dict) else []
        if not wrapped:
            return self._translate(schema, _Scope(scope.depth + 1, outer=scope.outer | scope.refs))
        options = [self._refer(part["$ref"]) if "$ref" in part else {"type": "null"} for part in wrapped]
        if is_nullable(schema):
            options.append({"type": "null"})
        return options[0] if len(options) == 1 else self._any_of(options)

    def _refer(self, ref: str) -> Node:
        if ref not in self._numbers:
            self._numbers[ref] = len(self._referred)
            self._referred.append(ref)
        return {"$ref": f"#/$defs/{self._numbers[ref]}"}

    def _translate(self, schema: Any, scope: _Scope) -> Any:
        if not isinstance(schema, dict):
            return schema is not False
        self._nodes += 1
        if scope.depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            return self._accept_anything()
        result = self._keywords(schema, self._widen(scope, schema))
        if not is_nullable(self._shapes.of(schema).keywords if "allOf" in schema else schema):
            return result
        if result.keys().isdisjoint(("allOf", "anyOf", "enum", "not")):
            return result | {"type": sorted({*result["type"], "null"})} if "type" in result else result
        return {"anyOf": [result, {"type": "null"}]}

    def _keywords(self, schema: Node, scope: _Scope) -> Node:
        ref = ref_of(schema)
        parts = [] if ref is None else [self._inline(ref, scope)]
        if ref is not None and not self._siblings_apply:
            return {"allOf": parts}
        result = self._scalar_rules(schema) | self._object_rules(schema, scope)
        result |= self._array_rules(schema, scope) | self._conditions(schema, scope)
        if self._partial and not _NEED_EVERY_MEMBER.isdisjoint(result):
            self._accept_anything()
            result = {key: rule for key, rule in result.items() if key not in _NEED_EVERY_MEMBER}
        parts += [self._translate(part, scope) for part in as_list(schema.get("allOf"))]
        parts += [self._choice(schema, key, scope) for key in ("oneOf", "anyOf") if as_list(schema.get(key))]
        return result | {"allOf": parts} if parts else result

    def _accept_anything(self) -> bool:
        self._loosened += 1
        return True

    def _inline(self, ref: str, scope: _Scope) -> Any:
        target = self._shapes.resolver.target(ref)
        # A parent that lists its children, each of which extends it, would otherwise never end.
        if target is MISSING or ref in scope.refs or self._shapes.resolver.fault(ref):
            return self._accept_anything()
        if ref in scope.outer:
            return self._refer(ref)
        return self._translate(target, replace(scope, refs=scope.refs | {ref}))

    def _widen(self, scope: _Scope, schema: Node) -> _Scope:
        if _IN_PLACE.isdisjoint(schema):
            return replace(scope, depth=scope.depth + 1)
        properties = self._shapes.of(schema).properties
        one_way = {name for name, child in properties.items() if self._shapes.of(child).flag(self._excluding_flag)}
        names = scope.names.union(properties)
        return replace(scope, depth=scope.depth + 1, names=names, one_way=scope.one_way | one_way)

    def _scalar_rules(self, schema: Node) -> Node:
        types = types_of(schema)
        rules: Node = {"type": types} if types else {}
        if schema.get("format") == "binary" or schema.get("type") == "file":
            return rules
        for keyword in _COUNTS:
            if keyword in schema and (count := as_number(schema[keyword])) is not None and 0 <= count < 2**53:
                rules[keyword] = int(count)
        if isinstance(schema.get("pattern"), str):
            if (pattern := usable_pattern(schema["pattern"])) is None:
                self._accept_anything()
            else:
                rules["pattern"] = pattern
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        if choices and isinstance(choices, list) and not _lists_items(choices, types):
            rules["enum"] = [typed_choice(choice, types) for choice in choices]
        return rules | _number_rules(schema)

    def _object_rules(self, schema: Node, scope: _Scope) -> Node:
        rules: Node = {}
        if properties := self._shapes.resolver.mapping(schema.get("properties")):
            rules["properties"] = {name: self._child(child, scope) for name, child in properties.items()}
        if isinstance(schema.get("required"), list):
            rules["required"] = sorted(set(map(as_text, schema["required"])) - scope.one_way)
        patterns = {usable_pattern(key): child for key, child in as_mapping(schema.get("patternProperties")).items()}
        if None in patterns:
            self._accept_anything()
            return rules
        if patterns:
            rules["patternProperties"] = {key: self._child(child, scope) for key, child in patterns.items()}
        others = schema.get("additionalProperties", schema.get("unevaluatedProperties", True))
        if others is not True:
            rules["additionalProperties"] = self._child(others, scope)
            # Authors close one part of a composition and mean the whole.
            known = scope.names.union(self._shapes.members(schema))
            rules["properties"] = dict.fromkeys(sorted(known), True) | rules.get("properties", {})
        if "propertyNames" in schema:
            rules["propertyNames"] = self._child(schema["propertyNames"], scope)
        needs = as_mapping(schema.get("dependentRequired")).items()
        if needs:
            rules["dependentRequired"] = {key: sorted(set(map(as_text, as_list(names)))) for key, names in needs}
        return rules

    def _array_rules(self, schema: Node, scope: _Scope) -> Node:
        rules: Node = {"uniqueItems": True} if as_flag(schema.get("uniqueItems")) else {}
        items, prefix = schema.get("items"), schema.get("prefixItems")
        if isinstance(items, list):
            items, prefix = schema.get("additionalItems"), items
        if prefix and isinstance(prefix, list):
            rules["prefixItems"] = [self._child(item, scope) for item in prefix]
        if items is not None:
            rules["items"] = self._child(items, scope)
        if "contains" in schema and schema.get("minContains") != 0:
            rules["contains"] = self._child(schema["contains"], scope)
        choices = schema.get("enum")
        if choices and isinstance(choices, list) and _lists_items(choices, types_of(schema)):
            item_types = self._shapes.of(items).types
            listed = {"enum": [typed_choice(choice, item_types) for choice in choices]}
            rules["items"] = {"allOf": [rules.get("items", True), listed]}
        return rules

    def _conditions(self, schema: Node, scope: _Scope) -> Node:
        rules: Node = {}
        for keyword in ("not", "if"):
            if isinstance(schema.get(keyword), dict):
                before = self._loosened
                test = self._translate(schema[keyword], _Scope(scope.depth, scope.refs, outer=scope.outer))
                # A test that had to be loosened is left out, since here it would refuse valid values.
                if self._loosened == before:
                    rules[keyword] = test
        if "if" in rules:
            rules |= {key: self._translate(schema[key], scope) for key in ("then", "else") if key in schema}
        if dependents := as_mapping(schema.get("dependentSchemas")):
            rules["dependentSchemas"] = {
                key: self._translate(dependent, scope) for key, dependent in dependents.items()
            }
        return rules

    def _choice(self, schema: Node, keyword: str, scope: _Scope) -> Node:
        """Translate alternatives. Published `oneOf` branches often overlap, so most are treated as `anyOf`."""
        written = as_list(schema[keyword])
        branches = [self._translate(branch, scope) for branch in written]
        exclusive = all(isinstance(branch, dict) and branch.keys() == {"required"} for branch in branches)
        if keyword == "oneOf" and exclusive and all(branch["required"] for branch in branches):
            return {"oneOf": branches}
        discriminator = as_mapping(schema.get("discriminator"))
        if name := as_text(discriminator.get("propertyName")):
            tags = [_tags(ref_of(branch), as_mapping(discriminator.get("mapping"))) for branch in written]
            every = set().union(*tags)
            for index, own in enumerate(tags):
                if own and every - own:
                    guard = {"properties": {name: {"not": {"enum": sorted(every - own)}}}}
                    branches[index] = {"allOf": [guard, branches[index]]}
        return self._any_of(branches)

    def _any_of(self, branches: list[Any]) -> Node:
        # Explaining why each of several recursive branches fails takes exponential time, and a provider chooses
        # the depth. Under `not`, the validator only decides.
        several = sum(branch not in ({"type": "null"}, {"type": ["null"]}) for branch in branches) > 1
        return {"not": {"not": {"anyOf": branches}}} if self._reply and several else {"anyOf": branches}


def typed_choice(choice: Any, types: list[str]) -> Any:
    """Convert a listed value to the schema's own type: `enum: [1, 2]` on a string is a mistake of quoting."""
    if not types or choice is None or isinstance(choice, dict | list):
        return choice
    numeric = "integer" in types or "number" in types
    if not isinstance(choice, str):
        fits = "boolean" in types if isinstance(choice, bool) else numeric
        return as_text(choice) if "string" in types and not fits else choice
    if "string" in types:
        return choice
    if "boolean" in types and choice.lower() in ("true", "false"):
        return as_flag(choice)
    number = as_number(choice) if numeric else None
    return choice if number is None else number


def _wrapped_refs(schema: Node, siblings_apply: bool) -> list[Node]:
    """Return the references that a schema only wraps with prose or null. Inlining those could explode."""
    keys = [key for key in schema if key not in _PROSE and key != "nullable" and not key.startswith("x-")]
    if ref_of(schema) is not None and (keys == ["$ref"] or not siblings_apply):
        return [schema]
    if len(keys) != 1 or keys[0] not in ("allOf", "oneOf", "anyOf"):
        return []
    parts = as_list(schema[keys[0]])
    plain = all(ref_of(part) is not None and len(part) == 1 for part in parts if part != {"type": "null"})
    return parts if plain and (keys[0] != "allOf" or len(parts) == 1) else []


def _lists_items(choices: list[Any], types: list[str]) -> bool:
    """Whether an array's `enum` was meant for its items."""
    return types == ["array"] and not any(isinstance(choice, list) for choice in choices)


def _tags(ref: str | None, mapping: Node) -> set[str]:
    """Return the values of a discriminator that select one branch."""
    if ref is None:
        return set()
    mapped = {tag for tag, target in mapping.items() if target in (ref, name_of(ref))}
    return mapped or {name_of(ref)} - mapping.keys()


def _number_rules(schema: Node) -> dict[str, int | Decimal]:
    rules: dict[str, int | Decimal] = {}
    for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if inclusive in schema and (bound := as_number(schema[inclusive])) is not None:
            rules[exclusive if as_flag(schema.get(exclusive)) else inclusive] = bound
        if exclusive in schema and (bound := as_number(schema[exclusive])) is not None:
            rules[exclusive] = bound
    if "multipleOf" in schema and (step := as_number(schema["multipleOf"])) is not None and step > 0:
        rules["multipleOf"] = step
    return rules
