"""The table of a workflow's runs, on each database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from router import Caller
from tests.support.bank import refused
from tests.workflows.test_runs import MANIFEST, PATHS, PAY, Payments, paying, waits


@pytest.mark.slow
def test_replicas_that_race_for_due_runs_pay_once_and_skip_one_that_was_cancelled(bank):
    payments = Payments(bank)
    bank.add("bank", PATHS, **MANIFEST)
    tools = payments.onboard(paying())
    payments.status = "Pending"
    kept, dropped = (waits(tools, "workflow_waiting", idempotency_key=key) for key in ("a", "b"))
    tools.cancel(dropped.workflow_run)
    payments.status = "Authorised"
    bank.clock.advance(seconds=61)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda router: router.workflows.run_due(), [bank.router, bank.open()]))

    again = bank.open().toolbox(Caller(agent="advisor", user="u1")).call_api(*PAY, idempotency_key="a")
    assert (again.repeated, again.audit_id, len(payments.sent())) == (True, kept.workflow_run, 1)
    assert [run.state for run in tools.workflow_runs()] == ["cancelled", "succeeded"]
    bank.router.audit.erase(user="u1", reason="Asked")
    with refused("not_found", "bank/pay was applied"):
        tools.call_api(*PAY, idempotency_key="a")
