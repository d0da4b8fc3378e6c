"""`select` and the dry run."""

from decimal import Decimal

from tests.support.bank import PAY, QUOTE, refused
from tests.support.provider import reply


def test_select_takes_part_of_a_reply_with_exact_numbers(bank):
    bank.add("quotes", QUOTE).answers(reply('{"rows": [{"c": 0.1}, {"c": 0.2}]}'))

    assert bank.tools.call_api("quotes/quote", {"symbol": "A"}, select="sum(rows[].c)").data == Decimal("0.3")


def test_select_that_does_not_fit_loses_no_reply(bank):
    bank.add("payments", PAY).answers(reply({"id": "p1"}))

    result = bank.tools.call_api("payments/pay", {"body": {}}, select="sum(id)")

    assert (result.data, "whole reply" in result.notes[0]) == ({"id": "p1"}, True)


def test_dry_run_shows_the_request_masked_and_uses_nothing(bank, monkeypatch):
    monkeypatch.setenv("PAY_KEY", "the-real-key")
    config = {"credential": "env:PAY_KEY", "auth": "bearer", "idempotency_header": "X-Once", "rate_limits": "1/day"}
    provider, arguments = bank.add("payments", PAY, **config), {"body": {"amount": Decimal("1.10")}}

    preview = bank.tools.dry_run("payments/pay", arguments, idempotency_key="k")
    assert provider.requests == bank.records(api="payments") == []
    bank.tools.call_api("payments/pay", arguments, idempotency_key="k")

    (sent,), shown = provider.requests, {name.lower(): value for name, value in preview.headers.items()}
    assert (preview.method, preview.url, preview.body) == (sent.method, provider.origin + sent.target, sent.body)
    assert (shown["x-once"], shown["authorization"]) == (sent.headers["X-Once"], "Bearer [secret]")


def test_dry_run_is_refused_where_the_call_would_be(bank):
    bank.add("quotes", QUOTE, rate_limits="1/day")
    bank.tools.call_api("quotes/quote", {"symbol": "A"})

    with refused("invalid_arguments", "symbol"):
        bank.tools.dry_run("quotes/quote")
    with refused("rate_limited"):
        bank.tools.dry_run("quotes/quote", {"symbol": "A"})
