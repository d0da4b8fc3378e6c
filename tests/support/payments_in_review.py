"""A bank in prod whose payments need two seniors, for the tests of the review and audit pages."""

from router import Caller
from tests.support.bank import EVERYONE, PAY, refused

ATTENDED = '@id("ask-first") forbid (principal, action == Action::"call_unattended", resource);'
TWO = '@id("two") @approvers("2") permit (principal, action == Action::"approve", resource);'
FACTS = {"amount": {"money": "body.amount", "currency": "body.currency"}, "payee": {"string": "body.to"}}


def serve_payments(bank, *rules):
    bank.prod(EVERYONE, *rules, payments=(PAY, {"facts": FACTS, "idempotency_header": "Idempotency-Key"}))
    return bank.provider("payments")


def pay(bank, amount, to, *, ends="approval_required", **options):
    tools = bank.router.toolbox(Caller(agent="payer", user="customer"), run_id="run-1")
    with refused(ends) as stopped:
        tools.call_api("payments/pay", {"body": {"amount": amount, "currency": "GBP", "to": to}}, **options)
    return stopped.value
