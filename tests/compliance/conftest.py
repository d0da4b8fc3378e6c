import pytest

from tests.support.bank import PAY, PRICE_TICK, QUOTE, refused
from tests.support.provider import reply

PERMIT = '@id("all") permit (principal, action, resource);'
OVER = """@id("large") forbid (principal, action == Action::"call_unattended", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("%s")) };"""
AMOUNT = {"amount": {"money": "body.amount", "currency": "body.currency"}}


class Desk:
    """A bank with a payments API, whose large payments need approval."""

    def __init__(self, bank):
        self.bank = bank
        self.provider = self.payments().answers(reply({"id": "P-1"}, 201))
        self.load(PERMIT, self.over("1000.0"))

    def payments(self, **manifest):
        return self.bank.add("payments", PAY, **{"facts": AMOUNT, "data_classification": "restricted"} | manifest)

    def quotes(self, name, cost, **manifest):
        operations = {"quote": {"provides": PRICE_TICK}}
        provider = self.bank.add(name, QUOTE, operations=operations, cost_per_request=cost, **manifest)
        return provider.answers(reply({"c": 1.5, "t": 1930000000}))

    def over(self, amount):
        return OVER % amount

    def draft(self, *rules):
        return self.bank.write("draft.cedar", "\n".join([PERMIT, *rules]))

    def load(self, *rules):
        self.bank.router.policy.load(self.bank.write("rules.cedar", "\n".join(rules)))

    def forbid(self, *rules):
        self.load(PERMIT, *rules)

    @property
    def compliance(self):
        return self.bank.router.compliance

    def pay(self, amount, tools=None, payee="Acme", **options):
        body = {"amount": amount, "currency": "GBP", "payee": payee}
        return (tools or self.bank.toolbox("treasury", user="u17")).call_api("payments/pay", {"body": body}, **options)

    def stopped(self, code, *arguments, **options):
        with refused(code) as caught:
            self.pay(*arguments, **options)
        return caught.value


@pytest.fixture
def desk(bank):
    return Desk(bank)
