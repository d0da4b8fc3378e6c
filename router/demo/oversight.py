"""The tour's governed step: a call that policy denies, and a payment that waits for a person."""

from dataclasses import dataclass
from pathlib import Path

from router.facade.router import Router
from router.facade.toolbox import Toolbox
from router.model.errors import ApprovalRequired, Denied

_RULES = """\
@id("everyone")
permit (principal, action, resource);

@id("no-restricted-data")
forbid (principal, action == Action::"call", resource)
when { resource has classification && resource.classification == "restricted" };

@id("over-1000-GBP")
forbid (principal, action == Action::"call_unattended", resource)
when { resource.effect == "write" }
unless {
    context.facts has amount &&
    context.facts.amount.currency == "GBP" &&
    context.facts.amount.value.greaterThan(decimal("0.0")) &&
    context.facts.amount.value.lessThanOrEqual(decimal("1000.0"))
};
"""
_BULK, _PAY, _SUPERVISOR = "corebank/listAllAccounts", "corebank/createPayment", "supervisor"
_PAYMENT = {
    "customerId": "c42",
    "accountId": "a1001",
    "creditorIban": "GB00DEMO00000000001003",
    "amount": "2500.00",
    "currency": "GBP",
}


@dataclass(frozen=True, kw_only=True)
class Ruling:
    operation: str
    outcome: str
    detail: str


def ask_to_pay(tools: Toolbox, amount: str) -> None:
    tools.call_api(_PAY, {"body": _PAYMENT | {"amount": amount}})


def govern(router: Router, tools: Toolbox, home: Path) -> tuple[Ruling, ...]:
    """Load the rules, which stay in the home to be read and changed, and meet them."""
    file = home / "demo.cedar"
    file.write_text(_RULES, encoding="utf-8")
    router.policy.load(file)
    rulings = []
    try:
        tools.call_api(_BULK)
    except Denied as error:
        rulings.append(Ruling(operation=_BULK, outcome=error.code, detail=f"by the rule {', '.join(error.rules)}"))
    try:
        ask_to_pay(tools, _PAYMENT["amount"])
    except ApprovalRequired as error:
        asked = f"{_PAYMENT['amount']} {_PAYMENT['currency']} waits for a person; nothing was sent"
        rulings.append(Ruling(operation=_PAY, outcome=error.code, detail=asked))
        router.approve(error.approval_id, actor=_SUPERVISOR)
        paid = tools.resume(error.approval_id).data
        detail = f"approved by {_SUPERVISOR} and resumed: {paid['paymentId']} is {paid['status']}"
        rulings.append(Ruling(operation=_PAY, outcome="ok", detail=detail))
    return tuple(rulings)
