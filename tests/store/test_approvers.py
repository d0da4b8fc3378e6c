"""People who approve at once, through two replicas, are each counted once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from router import RouterError
from tests.support.bank import EVERYONE, PAY, QUOTE, refused

RULES = """
forbid (principal, action == Action::"call_unattended", resource);
@approvers("7") permit (principal, action == Action::"approve", resource);
"""


def test_no_approval_is_lost_or_counted_twice(bank, monkeypatch):
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")
    bank.prod(EVERYONE, RULES, pay=PAY)
    with refused("approval_required") as caught:
        bank.tools.call_api("pay/pay", {"body": {"to": "Okafor"}})
    held, routers = caught.value.approval_id, [bank.router, bank.open()]
    proposal = bank.router.onboard(bank.source("quotes", QUOTE), actor="admin").proposal

    def approve(number):
        router, actor = routers[number % 2], f"person {number // 2}"
        router.approvals.show(held, actor=actor)
        with suppress(RouterError):
            router.approve(held, actor=actor)
        with suppress(RouterError):
            router.review.approve(proposal, actor=actor)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(approve, range(12)))

    [call], [change] = bank.router.approvals.list(), bank.router.review.list()
    assert [(len(request.approved_by), request.still_needed) for request in (call, change)] == [(6, 1), (6, 1)]
    assert all(consent.shown for consent in call.approved_by)
    assert bank.router.approve(held, actor="another").state == "approved"
    assert bank.router.review.approve(proposal, actor="another").proposal is None
