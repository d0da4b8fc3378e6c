"""A bank that takes payments, and receivers of its events."""

import json

from tests.support.bank import EVERYONE, EXAMPLES, PAY, refused

RULES = (EVERYONE, EXAMPLES / "payments.cedar")
TERMS = {
    "owner": "Payments",
    "facts": {"amount": {"money": "body.amount", "currency": "body.currency"}, "payee": {"string": "body.to"}},
}


def destination(bank, name, **more):
    keys = {"name": name, "url": bank.provider(name).origin, **more}
    return "[[destinations]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def serve(bank, settings="", **more):
    """Serve payments in prod, and only then add the destination `hook`. Returns its receiver."""
    bank.prod(*RULES, pay=(PAY, TERMS))
    bank.prod(settings=settings + "\n" + destination(bank, "hook", **more))
    return bank.provider("hook")


def pay(tools, amount, **options):
    return tools.call_api("pay/pay", {"body": {"amount": amount, "currency": "GBP", "to": "Okafor"}}, **options)


def ask(bank, tools=None, **options):
    with refused("approval_required") as caught:
        pay(tools or bank.tools, 2500, **options)
    return caught.value.details["approval_id"]


def approval_ids(receiver):
    return [one.json["approval"]["id"] for one in receiver.requests]


def heard(bank, kind=None, name="hook"):
    """Deliver what waits, and return the events that a receiver has had."""
    assert not any(one.error for one in bank.router.events.deliver())
    return [one.json for one in bank.provider(name).requests if kind is None or one.json["event"] == kind]
