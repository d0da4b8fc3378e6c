"""Expiry, erasure and legal holds."""

import json

import pytest

from router.audit import Erasure, Event, retention, rows
from tests.support.bank import PAY, refused
from tests.support.provider import reply


def pay(bank, user, iban):
    tools = bank.toolbox(user=user)
    return tools.call_api("payments/pay", {"body": {"iban": iban}}, idempotency_key=iban)


@pytest.fixture
def audit(bank):
    bank.configure('[audit]\nretention = "30 days"')
    bank.add("payments", PAY)
    pay(bank, "ann", "GB11")
    pay(bank, "bob", "GB22")
    return bank.router.audit


def users_with_values(bank):
    records = bank.records(kind="intent")
    revealed = bank.router.audit.reveal([one.id for one in records], reason="test")
    return [one.user for one in records if one.id in revealed]


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize("which", [{"user": "ann"}, {"value": "gb11"}])
def test_erasure_leaves_no_copy_and_a_log_that_verifies(bank, audit, sql, which, sealed):
    ((ciphertext,), _) = sql("SELECT ciphertext FROM audit_values JOIN audit_records ON id = record_id ORDER BY seq")
    kept = audit.checkpoint() if sealed else None

    assert audit.erase(**which, reason="request 9", actor="dpo") == Erasure(records=1, stored_calls=1)

    assert (users_with_values(bank), bank.records(value="GB11")) == (["bob"], [])
    assert sql("SELECT DISTINCT user_id FROM audit_terms JOIN audit_records USING (seq)") == [("bob",)]
    assert not any(ciphertext in file.read_bytes() for file in bank.home.glob("router.db*"))
    (record,) = bank.records(kind="erasure")
    assert (record.actor, record.details["records"], "gb11" in str(record).lower()) == ("dpo", 1, False)
    assert audit.verify(kept).ok
    with refused("invalid_arguments", "result is not kept"):
        pay(bank, "ann", "GB11")
    assert pay(bank, "bob", "GB22").repeated


@pytest.mark.parametrize("said", [{"payee": {"name": "Jane Doe"}}, b"\xff paid to Jane Doe"])
def test_a_value_that_only_kept_replies_hold_is_erased_unless_held(bank, audit, monkeypatch, said):
    monkeypatch.setattr(retention, "_BATCH", 2)
    monkeypatch.setattr(rows, "VALUES_AT_ONCE", 2)
    kind = "application/octet-stream" if isinstance(said, bytes) else "application/json"
    bank.provider("payments").answers(reply(said, headers={"Content-Type": kind}))
    for number, user in enumerate(["ann", "ann", "ann", "bob"]):
        pay(bank, user, f"GB9{number}")
    audit.holds.add(user="bob", reason="case 4")

    assert audit.erase(value="jane doe", reason="request 9") == Erasure(stored_calls=3)

    with refused("invalid_arguments", "result is not kept"):
        pay(bank, "ann", "GB90")
    assert pay(bank, "ann", "GB11").repeated
    assert pay(bank, "bob", "GB93").data == said


def test_expiry_takes_only_what_is_old_and_not_held(bank, audit, sql):
    bank.clock.advance(days=20)
    pay(bank, "cat", "GB33")
    bank.clock.advance(days=11)
    hold = audit.holds.add(user="bob", reason="case 4")

    assert audit.expire() == Erasure(records=1, stored_calls=1, held=1)
    assert audit.erase(value="GB22", reason="request 9") == Erasure(held=1)
    assert users_with_values(bank) == ["bob", "cat"]
    assert sql("SELECT user_id FROM idempotency WHERE result IS NOT NULL ORDER BY 1") == [("bob",), ("cat",)]

    audit.holds.release(hold.id, reason="closed")
    audit.expire()
    assert users_with_values(bank) == ["cat"]
    assert [one.outcome for one in bank.records(kind="hold")] == ["placed", "released"]
    assert audit.verify().ok


def test_erasure_goes_through_every_batch(bank, monkeypatch):
    monkeypatch.setattr(retention, "_BATCH", 2)
    for _ in range(4):
        bank.router.audit.write(Event(kind="find", user="ann"), {"intent": "x"})

    assert bank.router.audit.erase(user="ann", reason="request 9").records == 4


@pytest.mark.parametrize("user", [None, "ann"])
def test_a_hold_refuses_erasure_on_the_record(bank, audit, user):
    audit.holds.add(user=user, reason="case 4")

    with refused("denied", "case 4"):
        audit.erase(user="ann", reason="request 9")

    assert users_with_values(bank) == ["ann", "bob"]
    assert [one.outcome for one in bank.records(kind="erasure")] == ["denied"]


def test_an_erased_request_cannot_be_shown_or_resumed(bank):
    waits = 'permit (principal, action in [Action::"discover", Action::"call"], resource);'
    bank.prod(waits, payments=(PAY, {}))
    with refused("approval_required") as stopped:
        pay(bank, "ann", "GB11")
    approval, audit = stopped.value.approval_id, bank.router.audit
    bank.router.approve(approval, actor="supervisor")
    for act in (audit.expire, lambda: audit.erase(user="ann", reason="r"), lambda: audit.holds.add(reason="r")):
        with refused("denied", "--actor"):
            act()

    audit.erase(value="GB11", reason="request 9", actor="dpo")

    assert bank.router.approvals.show(approval, actor="supervisor").request is None
    with refused("denied"):
        bank.toolbox(user="ann").resume(approval)
    assert bank.provider("payments").requests == []


@pytest.mark.parametrize("which", [{}, {"user": ""}, {"value": ""}, {"user": "ann", "value": 1}, {"value": "Jane"}])
def test_an_unclear_erasure_or_one_that_records_its_value_is_refused(bank, which):
    with refused("invalid_arguments"):
        bank.router.audit.erase(**which, reason="Jane asked")


def test_commands_hold_expire_and_erase(bank, audit, cli):
    hold = json.loads(cli("audit", "holds", "add", "--reason", "case 4", "--json")[1])["id"]
    assert hold in cli("audit", "holds", "list")[1]
    assert cli("audit", "expire")[0] == 1
    assert cli("audit", "holds", "release", hold, "--reason", "closed")[0] == 0
    assert "of 0 records" in cli("audit", "expire")[1]
    assert cli("audit", "erase", "--reason", "request 9")[0] == 2
    assert "of 1 records" in cli("audit", "erase", "--user", "ann", "--reason", "request 9")[1]
