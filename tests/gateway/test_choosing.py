"""Which provider of a capability is tried first, and what the attempts say of it."""

import pytest

from tests.support.bank import refused
from tests.support.provider import reply

PRICE = reply({"c": 1})


def call(bank, **options):
    return bank.tools.call_api("PriceTick", {"ticker": "AAPL"}, **options)


@pytest.fixture
def market(bank):
    config = {
        "cost_per_request": "0.001 USD",
        "typical_latency_ms": 9000,
        "data_delay": "15 minutes",
        "license": "free",
    }
    bank.add_quotes("thrifty", **config).answers(PRICE)
    config = {"cost_per_request": "0.01 USD", "typical_latency_ms": 5000, "data_delay": "0", "license": "Enterprise"}
    bank.add_quotes("swift", **config).answers(PRICE)
    bank.add_quotes("anon").answers(PRICE)


def test_preference_orders_the_providers_and_the_attempt_says_why(bank, market):
    cheapest, fastest = call(bank), call(bank, prefer="fastest")

    assert (cheapest.operation, fastest.operation) == ("thrifty/quote", "swift/quote")
    assert "choice 1 of 3, cheapest first: 0.001 USD, 9000 ms" in cheapest.attempts[0].why
    intent = bank.records(call_id=fastest.audit_id)[0].details
    assert (intent["why"], intent["options"]) == (fastest.attempts[0].why, {"prefer": "fastest"})
    assert len(intent["offers"]) == 3


@pytest.mark.parametrize(
    ("limit", "chosen", "reason"),
    [
        ({"max_cost": "0.005 USD", "prefer": "fastest"}, "thrifty", "its cost, 0.01 USD, is not within 0.005 USD"),
        ({"max_latency_ms": 6000}, "swift", "its latency, 9000 ms, is not within 6000 ms"),
        ({"max_data_delay": "0 seconds"}, "swift", "delay, 900 seconds, is not within 0 seconds"),
        ({"licenses": ["enterprise"]}, "swift", "its licence, free, is not among"),
    ],
)
def test_limits_pass_over_providers_that_exceed_them_or_declare_nothing(bank, market, limit, chosen, reason):
    result = call(bank, **limit)

    assert result.operation == f"{chosen}/quote"
    assert [one.sent for one in result.attempts] == [False, False, True]
    assert reason in " ".join(one.reason for one in result.attempts)


def test_limits_hold_in_a_fallback_and_for_a_named_operation(bank, market):
    bank.provider("thrifty").answers(reply(status=404))

    with refused("upstream_failed"):
        call(bank, max_cost="0.005 USD")
    with refused("denied", "its cost", "Relax"):
        bank.tools.call_api("swift/quote", {"symbol": "A"}, max_cost="0.005 USD")

    assert bank.provider("swift").requests == bank.provider("anon").requests == []


def test_costs_are_compared_across_currencies(bank):
    bank.configure("[exchange_rates]\nusd = 1\nJPY = 0.007")
    bank.add_quotes("dollars", cost_per_request="0.01 USD").answers(PRICE)
    bank.add_quotes("yen", cost_per_request="1 JPY").answers(PRICE)

    assert call(bank).operation == call(bank, max_cost="0.007 USD").operation == "yen/quote"
    with refused("denied"):
        call(bank, max_cost="5 EUR")


def test_observed_latency_takes_over_from_the_declared_and_outlives_a_restart(bank, market):
    chosen = []
    for _ in range(2):
        for _ in range(4):
            bank.tools.call_api("thrifty/quote", {"symbol": "A"})
        bank.restart()
        chosen.append(bank.tools.dry_run("PriceTick", {"ticker": "A"}, prefer="fastest").operation)

    assert chosen == ["swift/quote", "thrifty/quote"]


@pytest.mark.parametrize(("status", "then"), [(500, "swift"), (429, "swift"), (401, "swift"), (404, "thrifty")])
def test_observed_errors_cost_reliability_for_an_hour(bank, market, status, then):
    bank.provider("thrifty").answers(reply(status=status), PRICE)
    call(bank, prefer="most_reliable")

    assert call(bank, prefer="most_reliable").operation == f"{then}/quote"
    bank.restart()
    assert call(bank, prefer="most_reliable").operation == f"{then}/quote"
    bank.clock.advance(minutes=61)
    assert call(bank, prefer="most_reliable").operation == "thrifty/quote"


def test_provider_near_its_limit_is_kept_in_reserve(bank):
    bank.add_quotes("thrifty", cost_per_request="0 USD", rate_limits="10/day").answers(PRICE)
    dear = bank.add_quotes("dear", cost_per_request="1 USD").answers(PRICE, reply(status=404))

    results = [call(bank) for _ in range(11)]

    assert [one.operation for one in results] == ["thrifty/quote"] * 9 + ["dear/quote", "thrifty/quote"]
    assert "thrifty/quote is near its limit" in results[9].attempts[0].why
    assert len(dear.requests) == 2


def test_provider_that_announces_little_quota_is_avoided_until_its_reset(bank):
    low = {"RateLimit-Limit": "100", "RateLimit-Remaining": "3", "RateLimit-Reset": "60"}
    bank.add_quotes("thrifty", cost_per_request="0 USD").answers(reply({"c": 1}, headers=low))
    bank.add_quotes("dear", cost_per_request="1 USD").answers(PRICE)

    assert [call(bank).operation for _ in range(2)] == ["thrifty/quote", "dear/quote"]
    bank.clock.advance(seconds=61)
    assert call(bank).operation == "thrifty/quote"


@pytest.mark.parametrize(
    "option",
    [
        {"prefer": "best"},
        {"max_cost": 3},
        {"max_latency_ms": float("inf")},
        {"timeout_s": float("nan")},
        {"max_pages": 0},
        {"select": "a["},
        {"idempotency_key": ""},
        {"retries": 3},
    ],
    ids=str,
)
def test_wrong_option_is_refused_by_name(bank, option):
    with refused("invalid_arguments") as caught:
        call(bank, **option)

    assert next(iter(option)) in caught.value.message
