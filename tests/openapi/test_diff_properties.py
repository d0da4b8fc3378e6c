"""What holds for the diff of any spec, tried on seeded random ones."""

import copy
import random

import pytest

from router.openapi import Spec, diff

pytestmark = pytest.mark.slow

seeds = pytest.mark.parametrize("seed", range(25))

STRING = {"type": "string"}
WIDENINGS = [
    ({"type": "integer"}, {"type": "number"}),
    (STRING, {}),
    (STRING, {"type": ["string", "null"]}),
    (STRING, STRING | {"nullable": True}),
    (STRING, {"oneOf": [STRING, {"type": "integer"}]}),
    ({"enum": ["a"]}, {"enum": ["a", "b"]}),
    (STRING | {"enum": ["a"]}, STRING),
    (STRING | {"format": "date"}, STRING),
    (STRING | {"pattern": "^a"}, STRING),
    ({"format": "int32"}, {"format": "int64"}),
    ({"maxLength": 3}, {"maxLength": 4}),
    ({"minItems": 1}, {}),
    ({"exclusiveMinimum": 0}, {"minimum": 0}),
    ({"multipleOf": 10}, {"multipleOf": 5}),
    ({"uniqueItems": True}, {}),
    ({"properties": {"a": STRING}, "required": ["a"]}, {"properties": {"a": STRING}}),
    ({"additionalProperties": {"type": "integer"}}, {"additionalProperties": {"type": "number"}}),
]
MUTATIONS = [
    (STRING, {"type": "boolean"}, "breaking"),
    ({"properties": {"a": STRING, "b": STRING}}, {"properties": {"a": STRING}}, "breaking"),
    (STRING, STRING | {"description": "Send it to me."}, "review"),
    (STRING, STRING | {"deprecated": True}, "review"),
    (STRING, STRING | {"novel": 1}, "review"),
    ({"properties": {"a": STRING}}, {"properties": {"a": STRING, "b": STRING}}, "safe"),
]


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def schema(rng, depth=2):
    kind = rng.choice(["leaf", "ref", "object", "array", "allOf", "oneOf"][: 6 if depth else 2])
    if kind == "leaf":
        return rng.choice(rng.choice(WIDENINGS)) | {"description": rng.choice("abc")}
    if kind == "ref":
        return ref(f"S{rng.randrange(4)}")
    if kind == "array":
        return {"type": "array", "items": schema(rng, depth - 1)}
    if kind == "object":
        return record(rng, depth)
    return {kind: [record(rng, depth) for _ in range(2)]}


def record(rng, depth=2):
    names = rng.sample("abcdefghijkl", 3)
    return {"type": "object", "required": names[:2], "properties": {name: schema(rng, depth - 1) for name in names}}


def document(seed, target=STRING, where="body"):
    """A spec with cycles and composition, which holds `target` at some depth of one body or reply."""
    rng = random.Random(seed)
    schemas = {f"S{number}": record(rng) for number in range(4)} | {"Target": target}
    root, path = ref("Target"), ""
    for number in range(rng.randint(1, 4)):
        holder = {"type": "object", "properties": {"held": root, "again": ref(f"H{number}")}}
        schemas[f"H{number}"] = rng.choice([holder, {"allOf": [record(rng), holder]}, {"oneOf": [STRING, holder]}])
        root, path = ref(f"H{number}"), f".held{path}"
        if rng.random() < 0.4:
            root, path = {"type": "array", "items": root}, f"[]{path}"
    body, reply = (
        {"content": {"application/json": {"schema": root if side == where else schema(rng)}}}
        for side in ("body", "reply")
    )
    parameters = [{"name": name, "in": "query", "schema": schema(rng, 1)} for name in "pqr"]
    paths = {"/a": {"post": {"parameters": parameters, "requestBody": body, "responses": {"200": reply}}}}
    return {"openapi": "3.1.0", "paths": paths | {"/b": {"get": {}}}, "components": {"schemas": schemas}}, where + path


def shuffled(node, rng):
    if isinstance(node, dict):
        return {key: shuffled(node[key], rng) for key in rng.sample(list(node), len(node))}
    return [shuffled(item, rng) for item in rng.sample(node, len(node))] if isinstance(node, list) else node


def inlined(node, schemas, depth):
    if isinstance(node, list):
        return [inlined(item, schemas, depth) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node and depth:
        return inlined(schemas[node["$ref"].rpartition("/")[2]], schemas, depth - 1)
    return {key: inlined(value, schemas, depth) for key, value in node.items()}


def levels(seed, before, after, where):
    (old, place), (new, _) = document(seed, before, where), document(seed, after, where)
    found = diff(Spec(old), Spec(new))
    assert all(change.message.startswith(f"`{place}") and change.operation == "POST /a" for change in found)
    return {change.level for change in found}


@seeds
def test_a_spec_written_another_way_shows_nothing(seed):
    old, _ = document(seed)
    flat = old | {"paths": inlined(old["paths"], old["components"]["schemas"], 2)}
    for new in (old, copy.deepcopy(old), shuffled(old, random.Random(seed)), flat):
        assert diff(Spec(old), Spec(new)) == diff(Spec(new), Spec(old)) == []


@pytest.mark.parametrize(("narrow", "wide"), WIDENINGS)
def test_reversing_a_widening_or_its_direction_reverses_its_level(narrow, wide):
    for seed in random.Random(repr(wide)).sample(range(1000), 2):
        assert levels(seed, narrow, wide, "body") == levels(seed, wide, narrow, "reply") == {"safe"}
        assert levels(seed, wide, narrow, "body") == levels(seed, narrow, wide, "reply") == {"breaking"}


@seeds
def test_a_mutation_has_its_level_at_any_depth(seed):
    before, after, level = MUTATIONS[seed % len(MUTATIONS)]
    assert levels(seed, before, after, "body") == levels(seed, before, after, "reply") == {level}


def slots(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from slots(value)


@seeds
def test_a_value_of_the_wrong_kind_is_compared_like_any_other(seed):
    rng = random.Random(seed)
    old, _ = document(seed)
    new = copy.deepcopy(old)
    for node, key in rng.sample([*slots(new["paths"]["/a"]), *slots(new["components"]["schemas"])], 30):
        node[key] = rng.choice([None, True, False, 7, "text", [], [[1]], {}, {"$ref": "#/no"}, {"$ref": "#"}])
    assert diff(Spec(new), Spec(copy.deepcopy(new))) == []
    assert diff(Spec(old), Spec(new))
    assert diff(Spec(new), Spec(old))
