"""Totals on PostgreSQL, where payments do not wait for one writer."""

from concurrent.futures import ThreadPoolExecutor

from router import Caller
from tests.gateway.test_totals import FACTS, has_room_for, limit, moved, pay
from tests.support.bank import EVERYONE, PAY
from tests.support.provider import hang_up, reply


def test_two_replicas_fill_a_reviewed_total_exactly(bank):
    bank.prod(EVERYONE, bank=(PAY, {"facts": FACTS, "rate_limits": "1000/day"}))
    file = bank.write("limits.toml", limit() + limit("payee", "9000 GBP/day"))
    bank.approved(bank.router.limits.load(file, actor="admin"))
    provider = bank.provider("bank")
    provider.answers(hang_up, reply({}, 400), reply({}))
    assert pay(bank.tools, 500) == "outcome_unknown"
    assert pay(bank.tools, 500) != "ok"
    bank.clock.advance(days=2)
    replicas = [router.toolbox(Caller(agent="advisor")) for router in (bank.router, bank.open())]

    with ThreadPoolExecutor(16) as pool:
        codes = list(pool.map(lambda n: pay(replicas[n % 2], 100, to=f"GB{n % 3}"), range(64)))

    assert (codes.count("ok"), codes.count("approval_required"), len(provider.requests)) == (15, 49, 17)
    assert moved(bank, period="all", actor="dpo") == [("GBP", 1500, 15, 500, 1)]
    [unknown] = bank.router.audit.unsettled()
    bank.router.audit.reconcile(unknown.call_id, applied=False, reason="asked the bank", actor="ops")
    assert has_room_for(bank.tools, 500)
