"""Retries, the deadline, the circuit breaker and bulkheads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bank import PAY, QUOTE, refused
from tests.support.provider import hang_up, reply

DOWN, PRICE = reply(status=503), reply({"c": 1})


def quote(bank, api="quotes", **options):
    return bank.tools.call_api(f"{api}/quote", {"symbol": "A"}, **options)


def fail(bank, times, *mentions):
    for _ in range(times):
        with refused("upstream_failed", *mentions):
            quote(bank)


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(DOWN, 3), (hang_up, 3), (reply(status=408), 3), (reply(status=501), 1), (reply(status=400), 1)],
)
def test_read_is_retried_only_where_that_may_help(bank, answer, requests):
    provider = bank.add("quotes", QUOTE).answers(answer)

    fail(bank, 1)

    assert len(provider.requests) == requests
    assert [one.attempt for one in bank.records(kind="intent")] == list(range(1, requests + 1))


def test_pauses_are_jittered_under_a_doubling_bound(bank):
    bank.add("quotes", QUOTE).answers(DOWN)

    fail(bank, 4)

    first, second = bank.clock.slept[::2], bank.clock.slept[1::2]
    assert (len(set(bank.clock.slept)), max(first) <= 0.1, max(second) <= 0.2) == (8, True, True)


def test_no_pause_outlasts_the_deadline(bank):
    provider = bank.add("quotes", QUOTE).answers(reply(status=503, headers={"Retry-After": "3"}))

    with refused("upstream_failed"):
        quote(bank, timeout_s=2)

    assert (len(provider.requests), bank.clock.slept) == (1, [])


def test_write_whose_deadline_passes_before_it_leaves_is_not_unknown(bank):
    provider = bank.add("payments", PAY)
    bank.tools.call_api("payments/pay", {"body": {}})

    for timeout_s in (0, 0.0001):
        with refused("upstream_failed", "deadline"):
            bank.tools.call_api("payments/pay", {"body": {}}, timeout_s=timeout_s)

    assert len(provider.requests) == 1


def test_others_are_tried_before_a_retry(bank):
    bank.add_quotes("a").answers(DOWN, PRICE)
    bank.add_quotes("b").answers(reply(status=404))

    result = bank.tools.call_api("PriceTick", {"ticker": "A"})

    assert [one.operation for one in result.attempts] == ["a/quote", "b/quote", "a/quote"]


def test_broken_provider_does_not_use_up_the_retries_of_a_throttled_one(bank):
    bank.add_quotes("a").answers(DOWN)
    bank.add_quotes("b").answers(reply(status=429, headers={"Retry-After": "2"}), PRICE)

    assert bank.tools.call_api("PriceTick", {"ticker": "A"}).operation == "b/quote"


def test_write_that_never_left_is_retried_and_may_fall_back(bank):
    bank.add_quotes("a", effect="write").close()
    bank.add_quotes("b", effect="write").answers(PRICE)

    with refused("upstream_failed") as caught:
        quote(bank, "a")

    assert [one.sent for one in caught.value.attempts] == [False] * 3
    assert bank.tools.call_api("PriceTick", {"ticker": "A"}).operation == "b/quote"


def test_circuit_opens_rests_longer_after_a_failed_probe_and_closes(bank):
    bank.configure("[gateway]\nretries = 0")
    provider = bank.add("quotes", QUOTE).answers(*[DOWN] * 6, PRICE)
    fail(bank, 5, "503")
    bank.restart()
    fail(bank, 1, "circuit", "30 seconds")
    bank.clock.advance(seconds=30)
    fail(bank, 1, "503")
    fail(bank, 1, "circuit", "60 seconds")
    bank.clock.advance(seconds=60)

    assert [quote(bank).status for _ in range(2)] == [200, 200]
    assert len(provider.requests) == 8


def test_one_probe_goes_at_a_time(bank):
    def probed(handler):
        fail(bank, 1, "circuit")
        PRICE(handler)

    bank.configure("[gateway]\nretries = 0\nbreaker_failures = 1")
    provider = bank.add("quotes", QUOTE).answers(DOWN, probed, PRICE)
    fail(bank, 1)
    bank.clock.advance(seconds=30)

    assert (quote(bank).status, len(provider.requests)) == (200, 2)


def test_open_circuit_is_passed_over(bank):
    bank.configure("[gateway]\nbreaker_failures = 1")
    bank.add_quotes("quotes", cost_per_request="0 USD").answers(DOWN)
    bank.add_quotes("spare").answers(PRICE)
    fail(bank, 1)

    first, second = bank.tools.call_api("PriceTick", {"ticker": "A"}).attempts

    assert (first.sent, "circuit" in first.reason, second.outcome) == (False, True, "ok")
    assert bank.tools.dry_run("PriceTick", {"ticker": "A"}).operation == "spare/quote"


@pytest.mark.parametrize(
    "answers", [[reply(status=404)] * 6, [reply({"c": 0})] * 6, [reply(status=400)] * 6, [reply(status=500)] * 6]
)
def test_unknown_symbol_does_not_open_the_circuit(bank, answers):
    """Even where it is answered with a 500: a call counts once, however often it is retried."""
    provider = bank.add("quotes", QUOTE, failures=[{"when": "c == `0`", "kind": "no_data"}]).answers(*answers, PRICE)
    for _ in range(6):
        if len(provider.requests) < 6:
            fail(bank, 1, "HTTP")

    assert quote(bank).status == 200


@pytest.mark.parametrize("shared", [False, True], ids=["own-origin", "same-origin"])
@pytest.mark.slow
def test_slow_provider_cannot_use_up_the_connections_of_another(bank, shared):
    waiting, released = threading.Semaphore(0), threading.Event()

    def stall(handler):
        waiting.release()
        released.wait(20)
        PRICE(handler)

    slow = bank.add("slow", QUOTE).answers(*[stall] * 32, PRICE)
    bank.add("quotes", QUOTE, **({"server": slow.origin} if shared else {}))
    with ThreadPoolExecutor(32) as pool:
        calls = [pool.submit(quote, bank, "slow") for _ in range(32)]
        try:
            assert all(waiting.acquire(timeout=10) for _ in calls)
            with refused("upstream_failed", "busy"):
                quote(bank, "slow", timeout_s=0.5)
            assert quote(bank, timeout_s=5).status == 200
        finally:
            released.set()

    assert {one.result().status for one in calls} == {200}


def test_not_modified_is_no_success_for_a_write(bank):
    bank.add("pay", PAY).answers(reply(b"", 304))

    with refused("outcome_unknown"):
        bank.tools.call_api("pay/pay", {"body": {}})
