"""A search, a hold and an erasure by customer, on each database."""

from tests.support.bank import operation, parameter


def test_calls_are_found_held_and_erased_by_customer(bank):
    paths = {"/profile": {"get": operation("profile", parameter("id"), parameter("note"))}}
    bank.add("crm", paths, customer={"arguments": "id"})
    audit = bank.router.audit
    calls = {
        name: bank.tools.call_api("crm/profile", {"id": name, "note": "mortgage"}, idempotency_key=name).audit_id
        for name in ("ann", "bob")
    }
    audit.holds.add(customer="bob", reason="case 1")

    assert [record.call_id for record in audit.records(customer="ann")] == [calls["ann"]] * 2
    assert [record.call_id for record in audit.records(value="mortgage", outcome="ok")] == list(calls.values())
    erased = audit.erase(customer="ann", reason="request 1")
    assert (erased.records, erased.stored_calls) == (1, 1)
    assert audit.erase(value="mortgage", reason="request 2").held == 1
    assert audit.verify().ok
