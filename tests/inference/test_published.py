"""Published specs with no mapping at all. Every server is on loopback; no spec's host is called."""

import os
import re
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from router.types import Execution
from tests.support.bank import EVERYONE, EXAMPLES, refused
from tests.support.provider import reply

SPECS = Path(os.environ.get("ROUTER_TEST_SPECS", "")).resolve()

pytestmark = pytest.mark.skipif("ROUTER_TEST_SPECS" not in os.environ, reason="ROUTER_TEST_SPECS names no folder")


@pytest.fixture
def onboard(bank):
    """Onboard a spec with the five keys that a manifest needs, and have its server give these replies by path."""

    def run(name, spec, replies):
        def answer(handler):
            body = replies.get(handler.received.path)
            reply(body, 404 if body is None else 200)(handler)

        provider = bank.provider(name).answers(answer)
        bank.write(f"{name}.token", f"the-token-for-{name}")
        manifest = {"name": name, "spec": str(SPECS / spec), "server": provider.origin}
        bank.router.onboard(bank.write(f"{name}.yaml", manifest | {"credential": f"file:{name}.token", "infer": True}))
        return provider

    return run


def uk_balance(account, amount, side):
    balance = {"AccountId": account, "CreditDebitIndicator": side, "DateTime": "2031-03-04T09:00:00Z"}
    balance["Amount"] = {"Amount": amount, "Currency": "GBP"}
    return {"Data": {"Balance": [balance | {"Type": "ITBD"}]}}


@pytest.fixture
def banks(onboard):
    """A bank of each standard. Both have an account `1`."""
    uk = {
        "/accounts": {"Data": {"Account": [{"AccountId": one, "Currency": "GBP"} for one in ("1", "2")]}},
        "/accounts/1/balances": uk_balance("1", "1230.00", "Credit"),
        "/accounts/2/balances": uk_balance("2", "57.36", "Debit"),
    }
    balance = {"accountId": "1", "currentBalance": "875.45", "availableBalance": "800.00"}
    au = {
        "/banking/accounts": {"data": {"accounts": [{"accountId": "1", "displayName": "Everyday"}]}, "links": {}},
        "/banking/accounts/1/balance": {"data": balance, "links": {}},
    }
    return onboard("uk", "obuk-v4-account-info-openapi.yaml", uk), onboard("au", "cdr-cds_banking.json", au)


def test_the_balances_of_all_accounts_at_two_banks(bank, banks):
    execution = bank.tools.execute(bank.tools.plan(["AccountBalance"]))

    assert execution.complete, execution.problems
    found = execution.results["AccountBalance"]
    assert {(*one.inputs.values(), one.data["balance"], one.data["currency"]) for one in found} == {
        ("1", "uk", Decimal("1230.00"), "GBP"),
        ("2", "uk", Decimal("-57.36"), "GBP"),
        ("1", "au", Decimal("875.45"), "AUD"),
    }
    for name, provider, count in zip(("uk", "au"), banks, (3, 2), strict=True):
        assert [one.headers["Authorization"] for one in provider.requests] == [f"Bearer the-token-for-{name}"] * count

    answer = bank.tools.ask("balances of all my accounts").answer
    assert [one["data"] for one in answer["AccountBalance"]] == [one.data for one in found]
    with refused("invalid_arguments", "au, uk"):
        bank.tools.call_api("AccountBalance", {"account_id": "2"})


def test_a_price_falls_back_from_finnhub_to_polygon(bank, onboard):
    trade = {"T": "ACME", "p": Decimal("103.47"), "s": 100, "t": 1797607807250000000}
    replies = {
        "/v2/last/trade/ACME": {"status": "OK", "results": trade},
        "/v2/snapshot/locale/us/markets/stocks/tickers/ACME": {"status": "OK", "ticker": {"lastTrade": trade}},
    }
    finnhub = onboard("finnhub", "finnhub-openapi.yaml", {"/quote": {"c": Decimal("103.46"), "pc": 100}})
    onboard("polygon", "polygon-rest.json", replies)
    assert bank.tools.call_api("PriceTick", {"ticker": "ACME"}).data["price"] == Decimal("103.46")
    finnhub.answers(reply({}, 503))

    result = bank.tools.call_api("PriceTick", {"ticker": "ACME"})

    assert result.data["price"] == Decimal("103.47")
    assert [one.operation.partition("/")[0] for one in result.attempts] == ["finnhub", "polygon"]


def order(amount):
    initiation = {
        "InstructionIdentification": "ACME412",
        "EndToEndIdentification": "INVOICE.20",
        "InstructedAmount": {"Amount": amount, "Currency": "GBP"},
        "CreditorAccount": {
            "SchemeName": "UK.OBIE.SortCodeAccountNumber",
            "Identification": "08080021325698",
            "Name": "Acme Ltd",
        },
    }
    return {"Data": {"Initiation": initiation}, "Risk": {}}


def test_an_open_banking_payment_above_the_threshold_waits_for_approval(bank, onboard):
    replies = {
        "/domestic-payment-consents": {"Data": {"ConsentId": "c1"}},
        "/domestic-payments": {"Data": {"DomesticPaymentId": "p1", "Status": "RCVD"}},
    }
    provider = onboard("uk", "obuk-v4-payment-initiation-openapi.json", replies)
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + (EXAMPLES / "payments.cedar").read_text()))
    steps = ["uk/CreateDomesticPaymentConsents", "uk/CreateDomesticPayments"]
    # The router has no signing key here, so the caller gives the signature that the spec requires.
    signed = {"x-jws-signature": "header..signature"}

    small = bank.tools.execute(bank.tools.plan(steps, signed | {"body": order("1000.00")}))
    assert small.complete, small.problems
    provider.requests.clear()

    execution = bank.tools.execute(bank.tools.plan(steps, signed | {"body": order("1000.01")}))
    for sent, step in enumerate(steps):
        waiting = execution.problems[0]
        assert (waiting.step, waiting.code, len(provider.requests)) == (step, "approval_required", sent)
        bank.router.approvals.approve(waiting.approval_id, actor="officer")
        execution = bank.tools.execute(Execution.from_json(execution.to_json()))

    assert execution.complete, execution.problems
    assert provider.requests[-1].json["Data"] == order("1000.01")["Data"] | {"ConsentId": "c1"}


def test_the_readme_takes_a_published_spec_to_a_planned_call(bank, monkeypatch, capsys):
    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    shutil.copy(SPECS / "obuk-v4-account-info-openapi.yaml", bank.folder / "account-info-openapi.yaml")
    monkeypatch.chdir(bank.folder)

    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})

    printed = capsys.readouterr().out
    assert "each account_id from AccountList" in printed and "'amount': Decimal(" in printed
