"""The policies in examples/policies do what their comments say."""

from pathlib import Path

import pytest
import yaml

from router import Caller
from tests.support.bank import EXAMPLES, PAY, QUOTE

COREBANK = Path(__file__).parents[2] / "specs" / "corebank"
AMOUNT = {"facts": {"amount": {"money": "body.Amount", "currency": "body.Currency"}}}


def load(bank, example, **apis):
    bank.prod(EXAMPLES / "everyone.cedar", EXAMPLES / f"{example}.cedar", **apis)


def verdict(bank, name, arguments=None, **who):
    return bank.router.policy.check(Caller(agent="a", **who), name, arguments).verdict


@pytest.fixture
def corebank():
    manifest = yaml.safe_load((COREBANK / "manifest.yaml").read_text())
    del manifest["name"], manifest["spec"]
    return yaml.safe_load((COREBANK / "openapi.yaml").read_text()), manifest


def test_they_load_together_without_a_warning(bank, corebank):
    bank.add("corebank", corebank[0], **corebank[1])

    bank.add("mail", QUOTE, untrusted=True)

    report = bank.router.policy.load(EXAMPLES)

    assert (len(report.rules), report.warnings) == (12, ())


def test_paid_apis_are_for_one_team(bank):
    costs = {"paid": {"cost_per_request": "0.000001 USD"}, "free": {"cost_per_request": "0 USD"}, "unsaid": {}}
    load(bank, "paid-apis", **{name: (QUOTE, cost) for name, cost in costs.items()})

    assert [verdict(bank, f"{name}/quote") for name in costs] == ["hidden", "allowed", "allowed"]
    assert verdict(bank, "paid/quote", attributes={"team": "sales"}) == "hidden"
    assert verdict(bank, "paid/quote", attributes={"team": ["sales", "research"]}) == "allowed"


def test_a_read_only_agent_meets_no_write(bank):
    load(bank, "read-only", api=QUOTE | PAY)

    assert [verdict(bank, name, roles={"read-only"}) for name in ("api/quote", "api/pay")] == ["allowed", "hidden"]
    assert verdict(bank, "api/pay") == "allowed"


def test_an_advisor_is_confined_to_its_customer(bank, corebank):
    load(bank, "own-customer", corebank=corebank, public=(QUOTE, {"data_classification": "public"}), unsaid=QUOTE)
    advisor = {"roles": {"advisor"}, "attributes": {"customer": "c42"}}
    cases = [
        ("corebank/listHoldings", {"customerId": "c42"}, "allowed"),
        ("corebank/listHoldings", {"customerId": "c43"}, "denied"),
        ("corebank/listHoldings", {"path.customerId": "c43"}, "denied"),
        ("corebank/listAllAccounts", {}, "denied"),
        ("corebank/searchCustomers", {"name": "Okafor"}, "denied"),
        ("corebank/getBalance", {"accountId": "a1003"}, "denied"),
        ("public/quote", {}, "allowed"),
        ("unsaid/quote", {}, "denied"),
    ]

    assert [(name, given, verdict(bank, name, given, **advisor)) for name, given, _ in cases] == cases
    assert verdict(bank, "corebank/listHoldings", {"customerId": "c42"}, roles={"advisor"}) == "denied"
    assert verdict(bank, "corebank/listAllAccounts") == "allowed"


def test_only_small_sterling_payments_go_unattended(bank):
    load(bank, "payments", uk=(PAY, AMOUNT), other=QUOTE | PAY)

    def paying(amount, currency="GBP"):
        return verdict(bank, "uk/pay", {"body": {"Amount": amount, "Currency": currency}})

    assert {paying(one) for one in ("0.00001", "999.99999", "1000", "1000.00000", 1000)} == {"allowed"}
    over = ("1000.00001", "9999999999999.99999", "10000", "0", "0.00000", "-0.00001", "-5000")
    assert {paying(one) for one in over} | {paying("1", "KWD")} == {"needs_approval"}
    assert (verdict(bank, "other/pay"), verdict(bank, "other/quote")) == ("needs_approval", "allowed")
