"""Rate limits, budgets, and the pauses that providers ask for."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from router import Caller, RouterError
from tests.support.bank import QUOTE, operation, refused
from tests.support.provider import reply

TWO = {**QUOTE, "/news": {"get": operation("news")}}


def quote(tools, api="quotes"):
    return tools.call_api(f"{api}/quote", {"symbol": "A"})


def served(tools, api="quotes", code="rate_limited"):
    """How many calls succeed before one is refused with this code."""
    for count in range(40):
        try:
            quote(tools, api)
        except RouterError as error:
            assert error.code == code, error
            return count
    return None


def test_daily_limit_outlives_restarts_and_new_versions(bank):
    provider = bank.add("quotes", QUOTE, rate_limits="25/day")
    for _ in range(10):
        quote(bank.tools)
    bank.restart()
    bank.add("quotes", TWO, rate_limits="25/day")

    assert served(bank.tools) == 15
    with refused("rate_limited", "25/day for quotes") as caught:
        quote(bank.tools, "quotes@1")
    assert (caught.value.retry_after_s, len(provider.requests)) == (86400, 25)
    assert [(one.kind, one.outcome) for one in bank.records(call_id=caught.value.audit_id)] == [
        ("refusal", "rate_limited")
    ]


def test_window_slides_and_every_window_holds(bank):
    bank.add("quotes", QUOTE, rate_limits=["3/minute", "5/hour"])
    quote(bank.tools)
    counts = []
    for seconds in (50, 11, 60, 3500):
        bank.clock.advance(seconds=seconds)
        counts.append(served(bank.tools))

    assert counts[:3] == [2, 1, 1]
    assert sum(counts) == 4


def test_short_wait_for_a_limit_is_taken(bank):
    bank.add("quotes", QUOTE, rate_limits="1/second")
    quote(bank.tools)

    assert [one.outcome for one in quote(bank.tools).attempts] == ["rate_limited", "ok"]
    assert 1 <= sum(bank.clock.slept) <= 1.1


def test_operations_limit_adds_to_the_apis_and_a_refusal_uses_neither(bank):
    bank.add("quotes", TWO, rate_limits="3/day", operations={"quote": {"rate_limits": "2/day"}})

    assert served(bank.tools) == 2
    with refused("rate_limited", "2/day for quotes/quote"):
        quote(bank.tools, "quotes@1")
    bank.tools.call_api("quotes/news")
    with refused("rate_limited", "3/day for quotes"):
        bank.tools.call_api("quotes/news")


def test_pool_is_shared_by_its_apis(bank):
    bank.configure('[pools]\nedge = "3/day"')
    for name, pool in (("a", "edge"), ("b", "edge"), ("c", "missing")):
        bank.add(name, QUOTE, pool=pool)
    quote(bank.tools, "a")

    assert served(bank.tools, "b") == 2
    with refused("invalid_settings", "missing", "[pools]"):
        quote(bank.tools, "c")


def test_each_caller_has_limits_of_its_own(bank):
    bank.configure(
        'limits = [{per = "user", rate_limits = "3/day"}, {per = "user", api = "quotes", rate_limits = "2/day"},'
        ' {per = "agent", name = "intern", rate_limits = "1/day"}]'
    )
    bank.add("quotes", QUOTE)
    bank.add("other", QUOTE)

    assert [served(bank.toolbox(user=user)) for user in ("u1", "u2")] == [2, 2]
    assert served(bank.toolbox("another", user="u1"), "other") == 1
    assert served(bank.toolbox("intern")) == 1


@pytest.mark.parametrize("per", ["agent", "user", "run"])
def test_budget_is_exact_and_outlives_a_restart(bank, per):
    def tools(name):
        who = {"agent": "a", "user": "u", "run": "r", per: name}
        return bank.router.toolbox(Caller(agent=who["agent"], user=who["user"]), run_id=who["run"])

    bank.configure(f'limits = [{{per = "{per}", budgets = "0.3 USD{"" if per == "run" else "/day"}"}}]')
    bank.add("quotes", QUOTE, cost_per_request="0.1 USD")
    quote(tools("first"))
    bank.restart()

    assert [served(tools(name), code="over_budget") for name in ("first", "second")] == [2, 3]
    bank.clock.advance(days=1)
    assert served(tools("first"), code="over_budget") == (0 if per == "run" else 3)


def test_budget_converts_currencies_and_refuses_what_it_cannot_count(bank):
    bank.configure('limits = [{per = "agent", budgets = "1 USD/day"}]\n[exchange_rates]\nUSD = 1\nEUR = 1.25')
    bank.add("euros", QUOTE, cost_per_request="0.2 EUR")
    bank.add("pounds", QUOTE, cost_per_request="0.01 GBP")

    with refused("over_budget", "exchange_rates"):
        quote(bank.tools, "pounds")
    assert served(bank.tools, "euros", "over_budget") == 4


def test_spent_budget_falls_back_to_a_free_provider(bank):
    bank.configure('limits = [{per = "agent", budgets = "1 USD/day"}]')
    bank.add_quotes("swift", cost_per_request="2 USD", typical_latency_ms=1)
    bank.add_quotes("free", cost_per_request="0 USD").answers(reply({"c": 1}))

    result = bank.tools.call_api("PriceTick", {"ticker": "A"}, prefer="fastest")

    assert [one.outcome for one in result.attempts] == ["over_budget", "ok"]


def test_error_names_the_soonest_provider_to_have_room(bank):
    bank.configure('limits = [{per = "agent", budgets = "1 USD/day"}]')
    bank.add_quotes("dear", cost_per_request="2 USD")
    for name, limit in (("a", "1/minute"), ("b", "1/day")):
        bank.add_quotes(name, rate_limits=limit)
        quote(bank.tools, name)

    with refused("rate_limited", "60 seconds"):
        bank.tools.call_api("PriceTick", {"ticker": "A"})


def test_retries_count_and_a_request_that_never_left_does_not(bank):
    provider = bank.add("quotes", QUOTE, rate_limits="3/day")
    provider.close()
    with refused("upstream_failed", "could not connect"):
        quote(bank.tools)
    del bank.providers["quotes"]
    provider = bank.add("quotes", QUOTE, rate_limits="3/day").answers(reply(status=503), reply())

    assert (served(bank.tools), len(provider.requests)) == (2, 3)


def test_short_retry_after_is_waited_for(bank):
    bank.add("quotes", QUOTE).answers(reply(status=429, headers={"Retry-After": "2"}), reply())

    assert [one.outcome for one in quote(bank.tools).attempts] == ["throttled", "ok"]
    assert 2 <= sum(bank.clock.slept) <= 2.1


@pytest.mark.parametrize(
    ("answer", "first"),
    [
        (reply(status=429, headers={"Retry-After": "120"}), 0),
        (reply(headers={"RateLimit": '"day";r=0;t=120'}), 1),
    ],
    ids=["retry-after", "none-remaining"],
)
def test_providers_pause_holds_for_every_caller_and_process(bank, answer, first):
    provider = bank.add("quotes", QUOTE).answers(answer, reply())

    assert served(bank.tools) == first
    bank.clock.advance(seconds=20)
    with refused("rate_limited", "100 seconds"):
        quote(bank.open().toolbox(Caller(agent="other")))
    assert len(provider.requests) == 1
    bank.clock.advance(seconds=100)
    assert quote(bank.tools).status == 200


def test_late_reply_does_not_shorten_a_pause(bank):
    arrived, paused = threading.Event(), threading.Event()

    def late(handler):
        arrived.set()
        paused.wait(10)
        reply(status=429, headers={"Retry-After": "10"})(handler)

    bank.add("quotes", QUOTE).answers(late, reply(status=429, headers={"Retry-After": "600"}))
    with ThreadPoolExecutor() as pool:
        pool.submit(served, bank.tools)
        arrived.wait(10)
        served(bank.tools)
        paused.set()

    with refused("rate_limited", "600 seconds"):
        quote(bank.tools)


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ('limits = [{per = "user"}]', "rate_limits"),
        ('limits = [{per = "user", budgets = "5 USD"}]', "needs a window"),
        ('limits = [{per = "run", budgets = "five"}]', "5 USD/day"),
        ("[exchange_rates]\nUSD = 0", "USD"),
    ],
)
def test_wrong_limit_is_refused_on_opening(bank, text, mentions):
    bank.configure(text)

    with refused("invalid_settings", mentions):
        bank.open()
