"""Notes on a reply that departs from its schema."""

from decimal import Decimal

import pytest

from router.openapi import Spec

JSON = "application/json"
NODE = {"$ref": "#/components/schemas/Node"}


def answering(schema, status="200"):
    responses = {status: {"content": {JSON: {"schema": NODE}}}, "202": {"description": "Later"}}
    document = {"openapi": "3.0.3", "paths": {"/a": {"get": {"responses": responses}}}}
    return Spec(document | {"components": {"schemas": {"Node": schema}}}).operation("GET", "/a")


def drift(schema, data):
    return answering(schema).drift(200, JSON, data)


def test_a_reply_needs_what_is_read_only_and_not_what_is_write_only():
    schema = {"required": ["id", "pin"], "properties": {"id": {"readOnly": True}, "pin": {"writeOnly": True}}}

    assert drift(schema, {}) == ["drift: reply.id is missing."]


def test_numbers_are_judged_exactly():
    schema = {"multipleOf": Decimal("0.01")}

    assert drift(schema, Decimal("0.07")) == []
    assert drift(schema, Decimal("0.070000000000000000001")) == ["drift: reply breaks the rule `multipleOf`."]


@pytest.mark.parametrize(
    ("status", "media_type", "noted"),
    [(200, f"{JSON}; charset=utf-8", True), (201, None, True), (202, JSON, False), (200, "text/csv", False)],
)
def test_only_the_json_schema_of_that_status_applies(status, media_type, noted):
    assert bool(answering({"type": "object"}, "2XX").drift(status, media_type, [])) == noted


@pytest.mark.parametrize("key", ["ada@example.com", "12345678", "007"])
@pytest.mark.parametrize(
    ("schema", "note"),
    [
        ({"additionalProperties": {"properties": {"kind": {"enum": ["a"]}}}}, "reply.*.kind is none of the listed"),
        ({"additionalProperties": False, "properties": {"a": {}}}, "reply has a field that is not declared"),
        ({"propertyNames": {"maxLength": 1}}, "reply breaks the rule"),
    ],
)
def test_no_value_or_unnamed_key_is_quoted(schema, note, key):
    [found] = drift(schema, {key: {"kind": "private"}})

    assert found.startswith(f"drift: {note}")
    assert key not in found and "private" not in found


def test_there_are_three_notes_at_most_and_none_twice():
    assert len(drift({"items": {"required": list("abcde")}}, [{}] * 9)) == 3
    assert drift({"items": {"type": "string"}}, [1] * 9) == ["drift: reply[] is not of type string."]


def test_a_huge_reply_is_checked_by_its_start_and_not_blamed_for_the_cut():
    rows = {"items": {"type": "integer"}, "minItems": 50_000}
    schema = {"required": ["rows", "total"], "properties": {"rows": rows, "total": {"type": "integer"}}}
    data = {"rows": [1] * 50_000 + ["unseen"], "total": "many"}

    assert drift(schema, data) == ["drift: reply.total is not of type integer."]


def test_recursive_alternatives_give_one_note():
    branches = [{"type": "object", "properties": {"a": NODE}, "maxProperties": most} for most in (1, 2, 3)]
    deep = "leaf"
    for _ in range(12):
        deep = {"a": deep}

    assert drift({"anyOf": branches}, deep) == ["drift: reply has none of the allowed forms."]


def test_what_is_too_costly_to_check_gets_no_note():
    deep = "leaf"
    for _ in range(500):
        deep = [deep]

    assert drift({"type": "array", "items": NODE}, deep) == []
    assert drift({"multipleOf": 7}, Decimal("1e999999999")) == []
