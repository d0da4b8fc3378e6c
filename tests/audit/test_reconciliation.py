"""Calls whose end is not known."""

import json

import pytest

from router.audit import Event
from tests.support.bank import PAY, refused
from tests.support.provider import hang_up, reply


def pay(bank):
    return bank.tools.call_api("payments/pay", {"body": {"amount": 25}}, idempotency_key="k")


def lose(bank):
    with refused("outcome_unknown") as caught:
        pay(bank)
    return caught.value.audit_id


def unsettled(bank):
    return [one.call_id for one in bank.router.audit.unsettled()]


@pytest.fixture
def lost(bank):
    bank.add("payments", PAY).answers(hang_up, reply())
    return lose(bank)


def test_a_call_that_was_not_applied_frees_its_key(bank, lost):
    assert unsettled(bank) == [lost]

    record = bank.router.audit.reconcile(lost, applied=False, reason="not on the statement", actor="ops")

    assert (record.outcome, record.actor, record.operation) == ("not_applied", "ops", "payments/pay")
    assert (pay(bank).status, unsettled(bank)) == (200, [])


def test_a_call_that_was_applied_spends_its_key_and_is_settled_once(bank, lost, cli):
    assert [one["call_id"] for one in json.loads(cli("audit", "unsettled", "--json")[1])] == [lost]
    assert cli("audit", "reconcile", lost, "--reason", "on the statement")[0] == 2
    assert cli("audit", "reconcile", lost, "--applied", "--reason", "on the statement")[0] == 0

    with refused("invalid_arguments", "was made"):
        pay(bank)
    with refused("invalid_arguments", "settled"):
        bank.router.audit.reconcile(lost, applied=False, reason="again")
    with refused("not_found"):
        bank.router.audit.reconcile("nothing", applied=False, reason="typo")
    assert len(bank.provider("payments").requests) == 1
    assert lost not in cli("audit", "unsettled")[1]


def test_a_later_success_settles_a_call(bank):
    provider = bank.add("payments", PAY, idempotency_header="Idempotency-Key").answers(hang_up)
    first = lose(bank)
    assert unsettled(bank) == [first]
    provider.answers(hang_up, reply())

    pay(bank)

    assert unsettled(bank) == []


def test_the_tries_of_one_payment_are_one_entry_and_are_settled_together(bank, sql):
    bank.configure("[gateway]\nretries = 0")
    bank.add("payments", PAY, idempotency_header="Idempotency-Key").answers(hang_up)
    tries = [lose(bank), lose(bank)]
    [entry] = unsettled(bank)

    bank.router.audit.reconcile(entry, applied=False, reason="not on the statement")

    assert {record.call_id for record in bank.records(kind="reconcile")} == set(tries)
    assert (unsettled(bank), sql("SELECT key FROM idempotency")) == ([], [])


def test_an_intent_without_its_outcome_is_listed_after_the_deadline(bank):
    for kind, attempt in (("intent", 1), ("outcome", 1), ("intent", 2)):
        bank.router.audit.write(Event(kind=kind, call_id="c", attempt=attempt))
    assert unsettled(bank) == []
    with refused("invalid_arguments", "running"):
        bank.router.audit.reconcile("c", applied=False, reason="too early")

    bank.clock.advance(seconds=31)

    assert [one.attempt for one in bank.router.audit.unsettled()] == [2]
