"""The counts behind limits, on each database."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from router import Caller, RouterError
from router.controls import ledger
from router.controls.limits import Limit
from router.model.errors import RateLimited
from router.store.database import Database
from tests.support.bank import PAY, QUOTE, refused
from tests.support.provider import reply

SECOND = 1_000_000


def test_limits_and_budgets_are_exact_between_routers_and_threads(bank):
    bank.configure('limits = [{per = "user", budgets = "0.7 USD/day"}]\n[pools]\nedge = "25/day"')
    bank.add("paid", QUOTE, pool="edge", cost_per_request="0.1 USD")
    bank.add("free", QUOTE, pool="edge", rate_limits="11/day")
    routers = [bank.open() for _ in range(3)]

    def call(number):
        api, tools = ("paid", "free")[number % 2], routers[number % 3].toolbox(Caller(agent="a", user=f"u{number % 4}"))
        try:
            return tools.call_api(f"{api}/quote", {"symbol": "A"}).operation
        except RouterError as error:
            return error.code

    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(call, range(96)))

    assert set(outcomes) == {"paid/quote", "free/quote", "rate_limited", "over_budget"}
    assert [len(bank.provider(name).requests) for name in ("paid", "free")] == [14, 11]


def test_one_of_many_concurrent_repeats_is_sent(bank):
    provider = bank.add("payments", PAY).answers(reply({"id": 7}))
    toolboxes = [bank.open().toolbox(Caller(agent="a")) for _ in range(2)] * 4

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda one: one.call_api("payments/pay", {"body": {}}, idempotency_key="k"), toolboxes))

    assert len(provider.requests) == 1
    assert sorted(one.repeated for one in results) == [False] + [True] * 7
    assert {(one.audit_id, one.data["id"]) for one in results} == {(results[0].audit_id, 7)}


def test_pause_is_kept_and_lapsed_rows_are_deleted(bank, sql):
    bank.configure('limits = [{per = "user", rate_limits = "5/minute"}]')
    bank.add("quotes", QUOTE).answers(reply(status=429, headers={"Retry-After": "60"}), reply())
    for mentions in ("throttled", "pause"):
        with refused("rate_limited", mentions):
            bank.toolbox(user="gone").call_api("quotes/quote", {"symbol": "A"})
    bank.clock.advance(hours=2)

    bank.toolbox(user="here").call_api("quotes/quote", {"symbol": "A"})

    assert [key.split()[1] for key in sql.exec_driver_sql("SELECT key FROM quotas").scalars()] == ["here"]


@pytest.mark.parametrize("seed", range(5))
def test_no_span_holds_more_than_the_limit_and_a_refusal_is_nearly_exact(bank, database_url, seed):
    """A use may be counted for a sixtieth of the window too long, and never too short."""
    random, uses, refusals, now = Random(seed), [], 0, SECOND
    most, window_s = random.randint(5, 120), random.choice([1, 60, 86400])
    window = window_s * SECOND
    bank.open()
    database = Database(database_url)

    def within(span):
        return sum(amount for at, amount in uses if at > now - span)

    with database.write() as connection:
        for _ in range(400):
            now += int(random.choice([0, random.expovariate(most / window), window * (random.random() < 0.02)]))
            amount = random.randint(1, 3)
            allowance = ledger.Allowance(
                [Limit(key="k", rule=None, owner="", most=most, window_s=window_s, amount=amount)], "p"
            )
            try:
                ledger.reserve(connection, allowance, now)
            except RateLimited as error:
                refusals += 1
                assert within(window + window // 60) + amount > most
                ledger.check(connection, allowance, now + round(error.retry_after_s * SECOND))
                continue
            if random.random() < 0.1:
                ledger.release(connection, allowance, now)
            else:
                uses.append((now, amount))
            assert within(window) <= most
    database.close()

    assert refusals and sum(amount for _, amount in uses) > most


def test_threads_that_share_a_commit_fail_alone(bank):
    """One call's refusal undoes its own reservation, and no other's."""
    provider = bank.add("quotes", QUOTE, rate_limits=["40/day"])

    def outcome(number):
        try:
            return bank.tools.call_api("quotes/quote", {"symbol": f"S{number}"}).status
        except RouterError as error:
            return error.code

    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(outcome, range(100)))

    assert (outcomes.count(200), outcomes.count("rate_limited"), len(provider.requests)) == (40, 60, 40)
    assert [len(bank.records(kind=kind)) for kind in ("intent", "outcome", "refusal")] == [40, 40, 60]
    assert bank.router.audit.verify().ok
