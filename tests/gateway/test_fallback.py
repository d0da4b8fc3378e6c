"""A capability, called by its name."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.support.bank import PRICE_TICK, QUOTE, refused
from tests.support.provider import hang, hang_up, reply

PRICE = reply({"c": "187.50", "t": 1700000000})


@pytest.fixture
def first(bank):
    """Onboarded last and named last, so that only its price can put it first."""
    bank.add_quotes("dear", cost_per_request="0.01 USD").answers(PRICE)
    failures = [{"when": "c == `0`", "kind": "no_data"}, {"text": "Slow Down", "kind": "throttled"}]
    return bank.add_quotes("thrifty", cost_per_request="0.001 USD", failures=failures)


def test_cheapest_provider_answers_in_the_capabilitys_shape(bank, first):
    first.answers(PRICE)

    result = bank.tools.call_api("PriceTick", {"ticker": "AAPL"})

    assert result.operation == "thrifty/quote"
    assert (result.data["price"], result.data["currency"]) == (Decimal("187.50"), None)
    assert result.data["as_of"] == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    assert first.requests[0].query == {"symbol": "AAPL"}
    assert bank.provider("dear").requests == []


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (reply(status=429), "throttled"),
        (reply({"Note": "Please slow down"}), "throttled"),
        (reply('{"c": 0, "t": 1}', headers={"Content-Type": "text/plain"}), "no_data"),
        (reply({"c": Decimal("0.0")}), "no_data"),
        (reply({}), "no_data"),
        (reply({"c": "soon"}), "unavailable"),
        (reply("<html>", headers={"Content-Type": "text/html"}), "no_data"),
        (reply("{broken"), "unavailable"),
        (reply(status=503), "unavailable"),
        (reply(status=401), "unauthorized"),
        (hang_up, "unavailable"),
        (hang, "unavailable"),
    ],
)
def test_failed_read_falls_back(bank, first, answer, outcome):
    first.answers(answer)

    result = bank.tools.call_api("PriceTick", {"ticker": "AAPL"}, timeout_s=2)

    assert [(one.operation, one.outcome) for one in result.attempts] == [
        ("thrifty/quote", outcome),
        ("dear/quote", "ok"),
    ]
    assert [one.kind for one in bank.records(call_id=result.audit_id)] == ["intent", "outcome"] * 2


def test_provider_without_its_key_is_passed_over_and_the_record_says_so(bank, first):
    bank.add_quotes("free", cost_per_request="0 USD", credential="env:NOT_SET_ANYWHERE", auth="bearer")
    first.answers(PRICE)

    result = bank.tools.call_api("PriceTick", {"ticker": "AAPL"})

    (passed,) = bank.records(call_id=result.audit_id)[0].details["passed_over"]
    assert (passed["operation"], passed["outcome"]) == ("free/quote", "credential_unavailable")
    assert bank.provider("free").requests == []


def test_error_tells_what_became_of_each_provider(bank, first):
    first.answers(reply(status=429))
    bank.provider("dear").answers(reply(status=404))

    with refused("upstream_failed", "thrifty/quote: HTTP 429", "dear/quote: HTTP 404"):
        bank.tools.call_api("PriceTick", {"ticker": "AAPL"})


def test_write_never_falls_back(bank):
    bank.add_quotes("a", effect="write").answers(hang_up)
    second = bank.add_quotes("b", effect="write")

    with refused("outcome_unknown"):
        bank.tools.call_api("PriceTick", {"ticker": "AAPL"})

    assert second.requests == []


def test_inferred_or_merely_tagged_operation_is_no_provider(bank):
    bank.add("inferred", QUOTE)
    bank.add("tagged", QUOTE, delivers=["PriceTick"])

    with refused("unknown_operation", "No API provides PriceTick"):
        bank.tools.call_api("PriceTick", {"ticker": "AAPL"})


@pytest.mark.parametrize(
    ("arguments", "mentions"), [({}, "ticker"), ({"tickr": "A"}, "tickr"), ({"ticker": [1]}, "ticker")]
)
def test_inputs_are_checked_before_any_provider(bank, first, arguments, mentions):
    with refused("invalid_arguments", mentions):
        bank.tools.call_api("PriceTick", arguments)

    assert first.requests == []


def test_times_are_read_in_each_usual_form(bank):
    provider = bank.add("quotes", QUOTE, operations={"quote": {"provides": PRICE_TICK}})
    forms = [1700000000, "1700000000", 1700000000000, "2023-11-14T23:13:20+01:00", "20231114T221320"]

    for form in [*forms, "Tue, 14 Nov 2023 18:13:20 -0400"]:
        provider.answers(reply({"c": 1, "t": form}))
        data = bank.tools.call_api("PriceTick", {"ticker": "A"}).data
        assert data["as_of"] == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC), form
