"""Writes, their keys, and outcomes that are not known."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.support.bank import EVERYONE, PAY, refused
from tests.support.provider import hang, hang_up, reply

KEYED = {"idempotency_header": "Idempotency-Key", "bind": {"body.reference": "{uuid}"}}
PAID = reply('{"id": "payment-4711", "amount": 25.00}', 201)


def pay(tools, key=None, amount=25, **options):
    return tools.call_api("payments/pay", {"body": {"amount": amount}}, idempotency_key=key, **options)


def distinct(provider):
    return {(one.headers["Idempotency-Key"], one.body) for one in provider.requests}


def test_write_is_retried_unchanged_where_the_provider_honours_a_key(bank):
    provider = bank.add("payments", PAY, **KEYED).answers(hang_up, reply(status=409), PAID)

    assert [one.outcome for one in pay(bank.tools).attempts] == ["unknown", "invalid", "ok"]
    assert len(distinct(provider)) == 1
    pay(bank.tools)
    assert len({key for key, _ in distinct(provider)}) == 2


def test_first_409_that_the_manifest_reads_as_unavailable_is_retried(bank):
    busy = [{"status": [409], "kind": "unavailable"}]
    provider = bank.add("payments", PAY, failures=busy, **KEYED).answers(reply(status=409), PAID)

    assert [one.outcome for one in pay(bank.tools).attempts] == ["unknown", "ok"]
    assert len(distinct(provider)) == 1


@pytest.mark.parametrize("then", [hang_up, reply(status=400), reply(status=429)])
def test_only_a_success_settles_an_unknown_write(bank, then):
    bank.add("payments", PAY, **KEYED).answers(reply(status=500), then)

    with refused("outcome_unknown"):
        pay(bank.tools)


def test_keyed_write_never_falls_back(bank):
    bank.add_quotes("a", effect="write", idempotency_header="Idempotency-Key").answers(hang_up)
    second = bank.add_quotes("b", effect="write", idempotency_header="Idempotency-Key")

    for _ in range(2):
        with refused("outcome_unknown"):
            bank.tools.call_api("PriceTick", {"ticker": "A"}, idempotency_key="k", prefer="most_reliable")

    assert (len(bank.provider("a").requests), second.requests) == (6, [])


def test_repeat_returns_the_first_result_after_a_restart(bank):
    provider = bank.add("payments", PAY, rate_limits="1/day").answers(PAID)
    first = pay(bank.tools, "k")
    bank.restart()

    again = pay(bank.tools, "k")

    assert (again, str(again.data["amount"])) == (replace(first, repeated=True), "25.00")
    assert pay(bank.tools, "k", select="id").data == "payment-4711"
    assert len(provider.requests) == 1
    assert {one.details["first"] for one in bank.records(kind="repeat")} == {first.audit_id}
    assert not [file for file in bank.home.rglob("*") if file.is_file() and b"payment-4711" in file.read_bytes()]


def test_repeat_keeps_a_capabilitys_types_and_attempts(bank):
    bank.add_quotes("a", rate_limits="0/day")
    bank.add_quotes("b", deprecated=True).answers(reply({"c": 7, "t": 1700000000}))

    first, again = (bank.tools.call_api("PriceTick", {"ticker": "A"}, idempotency_key="k") for _ in range(2))

    assert repr(again) == repr(replace(first, repeated=True))


def test_key_belongs_to_one_caller_and_one_request(bank):
    provider = bank.add("payments", PAY, **KEYED)
    pay(bank.toolbox(user="u1"), "k")

    assert not pay(bank.toolbox(user="u2"), "k").repeated
    with refused("invalid_arguments", "new key"):
        pay(bank.toolbox(user="u1"), "k", amount=26)
    assert len({key for key, _ in distinct(provider)}) == len(provider.requests) == 2


def test_clear_refusal_frees_the_key(bank):
    bank.add("payments", PAY).answers(reply(status=400), PAID)
    with refused("upstream_failed"):
        pay(bank.tools, "k")

    assert pay(bank.tools, "k").status == 201


def test_unknown_write_is_not_sent_again_without_the_providers_promise(bank):
    provider = bank.add("payments", PAY).answers(hang_up, PAID)
    with refused("outcome_unknown") as first:
        pay(bank.tools, "k")
    bank.add("payments", PAY, **KEYED)

    with refused("outcome_unknown", first.value.audit_id):
        pay(bank.tools, "k")

    assert len(provider.requests) == 1


@pytest.mark.parametrize(("manifest", "minutes"), [({}, 5), ({"idempotency_window": "6 hours"}, 360)])
def test_unknown_write_is_resumed_only_while_the_provider_remembers_its_key(bank, manifest, minutes):
    bank.configure("[gateway]\nretries = 0")
    provider = bank.add("payments", PAY, **KEYED, **manifest).answers(hang_up, hang_up, PAID)
    for key in ("soon", "late"):
        with refused("outcome_unknown"):
            pay(bank.tools, key)

    bank.clock.advance(minutes=minutes - 1)
    assert pay(bank.tools, "soon").status == 201
    bank.clock.advance(minutes=1)
    with refused("outcome_unknown", "remembers a key for only"):
        pay(bank.tools, "late")
    assert (len(provider.requests), len(distinct(provider))) == (3, 2)


def test_window_counts_from_the_first_try(bank):
    bank.configure("[gateway]\nretries = 0")
    provider = bank.add("payments", PAY, **KEYED).answers(hang_up)

    for _ in range(3):
        with refused("outcome_unknown"):
            pay(bank.tools, "k")
        bank.clock.advance(minutes=3)

    assert len(provider.requests) == 2


def test_success_is_kept_though_the_clock_stepped_while_it_was_sent(bank):
    def step_then_answer(handler):
        bank.clock.advance(hours=1)
        with refused("outcome_unknown"):
            pay(bank.tools, "k")
        PAID(handler)

    provider = bank.add("payments", PAY).answers(step_then_answer)
    pay(bank.tools, "k")

    assert (pay(bank.tools, "k").repeated, len(provider.requests)) == (True, 1)


def test_stored_result_is_withheld_once_policy_denies_the_call(bank):
    bank.prod(EVERYONE, payments=PAY)
    pay(bank.tools, "k")
    bank.prod(EVERYONE, '@id("closed") forbid (principal, action == Action::"call", resource);')

    with refused("denied", "was made", "closed"):
        pay(bank.tools, "k")


def test_declined_card_is_no_refused_credential(bank):
    bank.add("payments", PAY).answers(reply({"error": "card_declined"}, 402))

    with refused("upstream_failed", "declined", "Nothing was paid") as caught:
        pay(bank.tools)

    assert caught.value.kind == "invalid"


@pytest.mark.parametrize("manifest", [KEYED, {}], ids=["honoured", "not-honoured"])
@pytest.mark.slow
def test_crash_while_sending_leaves_the_key_unsettled(bank, manifest):
    def crash(handler):
        process.kill()
        hang(handler)

    provider = bank.add("payments", PAY, **manifest).answers(crash, PAID)
    command = ["call", "payments/pay", "--args", '{"body": {"amount": 25}}', "--idempotency-key", "k"]
    with subprocess.Popen([sys.executable, "-m", "router", "--home", bank.home, *command]) as process:
        assert process.wait(60) < 0
    bank.clock.moment, tools = datetime.now(UTC), bank.toolbox("cli")

    with refused("outcome_unknown", "still running"):
        pay(tools, "k", timeout_s=0.05)
    bank.clock.advance(minutes=2)
    if manifest:
        assert (pay(tools, "k").status, len(provider.requests), len(distinct(provider))) == (201, 2, 1)
    else:
        with refused("outcome_unknown", "may have been applied"):
            pay(tools, "k")
        assert len(provider.requests) == 1
