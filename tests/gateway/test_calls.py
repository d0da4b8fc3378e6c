"""One operation, called by its id."""

import gzip
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from tests.support.bank import PAY, QUOTE, operation, parameter, refused, spec
from tests.support.provider import drip, hang, hang_up, reply


def test_intent_is_committed_before_the_provider_hears_of_the_call(bank):
    seen = []

    def answer(handler):
        seen.extend(record.kind for record in bank.open().audit.records(api="quotes"))
        reply({"c": Decimal("1.10")})(handler)

    bank.add("quotes", QUOTE).answers(answer)

    result = bank.toolbox(user="u17").call_api("quotes/quote", {"symbol": "AAPL"})

    assert seen == ["intent"]
    assert str(result.data["c"]) == "1.10"
    intent, outcome = bank.records(call_id=result.audit_id)
    assert (intent.agent, intent.user, intent.operation, intent.version) == ("advisor", "u17", "quotes/quote", 1)
    assert (outcome.kind, outcome.outcome, outcome.status) == ("outcome", "ok", 200)


def test_nothing_is_sent_while_the_database_is_locked(bank):
    bank.configure("lock_timeout_s = 0.05")
    provider = bank.add("quotes", QUOTE)

    with closing(sqlite3.connect(bank.home / "router.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with refused("audit_unavailable", "locked"):
            bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})

    assert provider.requests == []


def test_nothing_is_sent_without_the_audit_key(bank):
    provider = bank.add("quotes", QUOTE)
    bank.restart()
    next((bank.home / "keys").iterdir()).unlink()

    with refused("audit_unavailable", "Restore"):
        bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})

    assert provider.requests == []


def test_arguments_are_not_stored_in_clear(bank):
    bank.add("quotes", QUOTE)
    bank.tools.call_api("quotes/quote", {"symbol": "GB33BUKB20201555555555"})
    with refused("invalid_arguments"):
        bank.tools.call_api("quotes/quote", {"symbol": ["GB33BUKB20201555555555"]})
    bank.restart()

    assert not [file for file in bank.home.rglob("*") if file.is_file() and b"GB33BUKB" in file.read_bytes()]


@pytest.mark.parametrize("answer", [hang_up, hang, reply(status=502), reply("{broken")])
def test_write_without_a_clear_answer_is_sent_once_and_reported_as_unknown(bank, answer):
    provider = bank.add("payments", PAY).answers(answer)

    with refused("outcome_unknown") as caught:
        bank.tools.call_api("payments/pay", {"body": {}}, timeout_s=0.5)

    assert len(provider.requests) == 1
    assert bank.records(call_id=caught.value.audit_id)[-1].outcome == "unknown"


def test_write_that_never_left_is_a_plain_failure(bank):
    bank.add("payments", PAY).close()

    with refused("upstream_failed", "could not connect"):
        bank.tools.call_api("payments/pay", {"body": {}})


@pytest.mark.parametrize("answer", [drip(), drip(b"HTTP/1.1 200 OK\r\nX-Slow: ")], ids=["body", "headers"])
@pytest.mark.slow
def test_deadline_is_total(bank, answer):
    bank.add("quotes", QUOTE).answers(answer)

    with refused("upstream_failed", "deadline"):
        bank.tools.call_api("quotes/quote", {"symbol": "AAPL"}, timeout_s=0.5)


def test_reply_is_capped_after_decompression(bank):
    bank.configure("[gateway]\nmax_reply_bytes = 1000")
    small, large = (reply(gzip.compress(b'"%s"' % (b"a" * n)), headers={"Content-Encoding": "gzip"}) for n in (9, 5000))
    bank.add("quotes", QUOTE).answers(small, large)

    assert bank.tools.call_api("quotes/quote", {"symbol": "A"}).data == "a" * 9
    with refused("upstream_failed", "larger than"):
        bank.tools.call_api("quotes/quote", {"symbol": "A"})


def test_providers_error_reaches_the_caller(bank):
    bank.add("quotes", QUOTE).answers(reply({"error": "no such exchange"}, 400))

    with refused("upstream_failed", "no such exchange") as caught:
        bank.tools.call_api("quotes/quote", {"symbol": "A"})

    assert (caught.value.kind, caught.value.status) == ("invalid", 400)


def test_refusals_are_recorded_and_name_the_nearest_operation(bank):
    bank.add("quotes", QUOTE)

    with refused("unknown_operation", "quotes/quote") as caught:
        bank.tools.call_api("quotes/qoute", {})

    assert [(one.kind, one.outcome) for one in bank.records(call_id=caught.value.audit_id)] == [
        ("refusal", "unknown_operation")
    ]


@pytest.mark.parametrize("arguments", [["AAPL"], {1: 2}, {"symbol": object()}, {"symbol": "\ud800"}, {"symbl": "A"}])
def test_unusable_arguments_are_refused(bank, arguments):
    provider = bank.add("quotes", QUOTE)

    with refused("invalid_arguments"):
        bank.tools.call_api("quotes/quote", arguments)

    assert provider.requests == []


def test_environment_and_sunset_are_enforced(bank):
    bank.add("prod-only", QUOTE, allowed_environments=["prod"])
    bank.add("ending", QUOTE, sunset="2031-03-04")

    with refused("denied", "dev"):
        bank.tools.call_api("prod-only/quote", {"symbol": "A"})
    assert bank.tools.call_api("ending/quote", {"symbol": "A"}).status == 200
    bank.clock.advance(days=1)
    with refused("denied", "2031-03-04"):
        bank.tools.call_api("ending/quote", {"symbol": "A"})


def test_origin_keeps_the_base_path_and_may_differ_by_environment(bank):
    provider = bank.provider("quotes")
    document = spec(QUOTE, servers=[{"url": "https://quotes.example/api/v2/"}])
    bank.add("quotes", document, origin={"dev": provider.origin, "prod": "https://live.example"})

    bank.tools.call_api("quotes/quote", {"symbol": "A"})

    assert provider.requests[0].path == "/api/v2/quote"


class TestBindings:
    @pytest.fixture
    def provider(self, bank):
        headers = [parameter(name, "header", required=True) for name in ("Tenant-Id", "X-Request-ID", "x-v")]
        paths = {"/payments": {"post": operation("pay", *headers, body=True, **{"x-version": "3"})}}
        bind = {"tenant-id": "{caller.tenant}", "X-Request-ID": "{uuid}", "x-v": "{operation.x-version}"}
        bind |= {"header.X-Channel": "agent {caller.agent|upper}", "body.Risk.Day": "{today-1d}"}
        return bank.add("payments", paths, bind=bind)

    def test_are_filled_by_the_router(self, bank, provider):
        tools = bank.toolbox(attributes={"tenant": "t1", "agent": "impostor"})

        for _ in range(2):
            tools.call_api("payments/pay", {"body": {"minor": 1}})

        first, second = provider.requests
        assert [first.headers[name] for name in ("Tenant-Id", "x-v", "X-Channel")] == ["t1", "3", "agent ADVISOR"]
        assert first.json == {"minor": 1, "Risk": {"Day": "2031-03-03"}}
        assert first.headers["X-Request-ID"] != second.headers["X-Request-ID"]

    @pytest.mark.parametrize(
        "arguments", [{"Tenant-Id": "t2"}, {"header.tenant-id": "t2"}, {"body": {"Risk": {"Day": 1}}}]
    )
    def test_are_hidden_and_cannot_be_given(self, bank, provider, arguments):
        tools = bank.toolbox(attributes={"tenant": "t1"})

        assert "Tenant-Id" not in str(tools.describe("payments/pay"))
        with refused("invalid_arguments"):
            tools.call_api("payments/pay", {"body": {}, **arguments})
        assert provider.requests == []

    def test_caller_without_the_attribute_is_denied(self, bank, provider):
        with refused("denied", "tenant"):
            bank.tools.call_api("payments/pay", {"body": {}})


def test_declared_fact_that_is_missing_denies(bank):
    provider = bank.add("payments", PAY, facts={"amount": {"money": "body.amount", "currency": "body.currency"}})

    with refused("denied", "amount"):
        bank.tools.call_api("payments/pay", {"body": {"amount": "ten", "currency": "GBP"}})
    bank.tools.call_api("payments/pay", {"body": {"amount": "10.00", "currency": "GBP"}})

    assert len(provider.requests) == 1
