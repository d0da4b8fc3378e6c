"""Schemas of every dialect accept what their authors meant, and are described within a budget."""

import pytest

from router.model.errors import InvalidArguments
from router.openapi import Spec, build_request, describe_operation, parse_document

SCHEMAS = """
Base: {type: object, properties: {id: {type: string, readOnly: true}, n: {type: integer}}}
Closed: {properties: {a: {}}, additionalProperties: false}
Tree: {type: object, properties: {kids: {type: array, items: {type: object, allOf: [{$ref: '@Tree'}]}}}}
Pet: {oneOf: [{$ref: '@Cat'}, {$ref: '@Dog'}], discriminator: {propertyName: kind, mapping: {cat: '@Cat'}}}
Cat: {allOf: [{$ref: '@Pet'}, {required: [lives], properties: {lives: {type: integer}}}]}
Dog: {allOf: [{$ref: '@Pet'}, {properties: {breed: {type: string}}}]}
Loop: {$ref: '@Loop'}
"""


def read(text):
    return parse_document(text.replace("@", "#/components/schemas/").encode(), "schema")


def operation(schema, version="3.0.3", schemas=None, **more):
    content = {"content": {"application/json": {"schema": read(schema)}}}
    node = {"requestBody": content | {"required": True}, "responses": {"200": content}, **more}
    components = {"schemas": schemas or read(SCHEMAS)}
    return Spec({"openapi": version, "paths": {"/a": {"post": node}}, "components": components}).operations()[0]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ("{multipleOf: 0.01}", 19.99, 0.001),
        ("{minimum: 0, exclusiveMinimum: true}", 0.5, 0),
        ("{exclusiveMaximum: 1}", 0.5, 1),
        ("{type: string, nullable: true, enum: [a]}", None, "b"),
        ("{properties: {a: {$ref: '@Base', nullable: true}}}", {"a": None}, {"a": 1}),
        ("{allOf: [{$ref: '@Base'}, {nullable: true}]}", None, 1),
        ("{type: [string, 'null']}", None, 1),
        ("{allOf: [{$ref: '@Base'}, {required: [id, n]}]}", {"n": 1}, {}),
        ("{allOf: [{$ref: '@Closed'}, {properties: {b: {}}}]}", {"a": 1, "b": 1}, {"c": 1}),
        ("{$ref: '@Tree'}", {"kids": [{"kids": [{}]}]}, {"kids": [{"kids": [{"kids": 1}]}]}),
        ("{$ref: '@Pet'}", {"kind": "cat", "lives": 9}, {"kind": "cat"}),
        ("{oneOf: [{$ref: '@Base'}, {$ref: '@Tree'}]}", {}, 1),
        ("{oneOf: [{required: [a]}, {required: [b]}]}", {"a": 1}, {"a": 1, "b": 1}),
        ("{type: string, format: date}", "soon", 1),
        (r"{pattern: '^\p{L}+$'}", "Zürich", "1"),
        (r"{pattern: '^[\w-.]+\Z'}", "a-.", "!"),
        ("{pattern: '/^a$/'}", "a", "b"),
        ("{type: string, pattern: '(', not: {pattern: '('}}", "a", 1),
        ("{type: string, enum: [1, true]}", "1", "2"),
        ("{type: array, enum: [a, b]}", ["a"], ["c"]),
        ("{type: String, required: true, maxLength: '2', minimum: low}", "ab", "abc"),
        ("{items: [{type: string}]}", ["a", 1], [1]),
        ("{type: object, properties: {a: {$ref: '@Loop'}, b: {$ref: '@Gone'}}}", {"a": 1, "b": 1}, 1),
    ],
)
def test_validation(schema, good, bad):
    call = operation(schema)
    build_request(call, {"body": good})
    with pytest.raises(InvalidArguments, match="body"):
        build_request(call, {"body": bad})


def test_keywords_beside_a_reference_apply_from_3_1():
    schema = "{$ref: '@Base', required: [n]}"
    build_request(operation(schema), {"body": {}})
    with pytest.raises(InvalidArguments, match=r"body\.n: it is required"):
        build_request(operation(schema, "3.1.0"), {"body": {}})


def test_an_error_names_the_field_and_does_not_quote_the_value():
    schema = "{anyOf: [{type: string}, {items: {properties: {iban: {maxLength: 4}}}}]}"
    with pytest.raises(InvalidArguments, match=r"body\[0\]\.iban") as caught:
        build_request(operation(schema), {"body": [{"iban": "CH9300762011"}]})
    assert "CH93" not in str(caught.value.to_dict())


def test_a_description_gives_types_bounds_and_what_is_required():
    parameters = read("""
    - {name: size, in: query, description: <b>Page</b> size, schema: {type: integer, minimum: 1, default: 5}}
    - {name: side, in: query, required: true, schema: {enum: [buy, sell]}}
    - {name: X-Tenant, in: header}""")
    call = operation("{$ref: '@Base'}", summary="Trade", parameters=parameters)
    assert describe_operation(call, hidden=["x-tenant"]).splitlines() == [
        "Trade",
        "Arguments (? = optional):",
        '  side: "buy"|"sell"',
        "  size?: integer(>=1, default 5)  // Page size",
        "body: {n?: integer}",
        "reply (200): {id?: string, n?: integer}",
    ]


@pytest.mark.parametrize("budget", [50, 600, 5000])
def test_a_vast_schema_shrinks_to_the_budget_with_required_fields_first(budget):
    fields = [{f"f{n}": {"$ref": f"#/components/schemas/S{level + 1}"} for n in range(40)} for level in range(30)]
    schemas = {f"S{level}": {"required": ["f39"], "properties": each} for level, each in enumerate(fields)}
    text = describe_operation(operation("{$ref: '@S0'}", schemas=schemas), budget=budget)
    assert len(text) <= budget
    assert budget < 100 or ("body: {f39: " in text and 'path="body.f0"' in text)


def test_a_part_can_be_asked_for_by_path():
    call = operation("{type: array, items: {properties: {a.b: {$ref: '@Base'}, pet: {$ref: '@Pet'}}}}")
    assert describe_operation(call, path="reply.items.a.b.id") == "reply.items.a.b.id: string"
    assert "lives" in describe_operation(call, path="body[].pet.Cat")
    assert "pet" not in describe_operation(call, path="body", hidden=["body.pet"])
    with pytest.raises(InvalidArguments, match=r"no part 'pet'.* It has a\.b"):
        describe_operation(call, path="body.pet", hidden=["body.pet"])
