"""The diff sees a change behind each way in which JSON Schema refers to a schema."""

import pytest

from tests.openapi.test_diff import api, having, ref

BASE = "https://bank.test/schemas"


def by_urn(kind):
    return api(having(value={"$ref": "urn:bank:minor"}), schemas={"Minor": {"$id": "urn:bank:minor", "type": kind}})


def by_relative_id(kind):
    order = having(value={"$ref": "minor"}) | {"$id": f"{BASE}/order"}
    return api(ref("Order"), schemas={"Order": order, "Minor": {"$id": f"{BASE}/minor", "type": kind}})


def by_pointer_under_an_id(kind):
    order = having(value={"$ref": "#/$defs/minor"}) | {"$id": f"{BASE}/order", "$defs": {"minor": {"type": kind}}}
    return api(ref("Order"), schemas={"Order": order})


def by_dynamic_anchor(kind):
    minor = {"$dynamicAnchor": "minor", "type": kind}
    return api(having(value={"$dynamicRef": "#minor"}), schemas={"Minor": minor})


def by_a_bound_generic(kind):
    box = having(value={"$dynamicRef": "#held"}) | {"$id": f"{BASE}/box", "$defs": {"any": {"$dynamicAnchor": "held"}}}
    bound = {"$id": f"{BASE}/minors", "$ref": "box", "$defs": {"minor": {"$dynamicAnchor": "held", "type": kind}}}
    return api(ref("Minors"), schemas={"Box": box, "Minors": bound})


@pytest.mark.parametrize(
    "version", [by_urn, by_relative_id, by_pointer_under_an_id, by_dynamic_anchor, by_a_bound_generic]
)
def test_a_change_behind_a_reference_shows_and_writing_it_out_does_not(bank, version):
    def changes(new):
        found = bank.router.diff(bank.write("old.json", version("integer")), bank.write("new.json", new))
        return [(change.level, change.message) for change in found.changes]

    assert changes(version("string")) == [("breaking", "`reply.value` changed type from integer to string.")]
    assert changes(api(having(value={"type": "integer"}))) == []
