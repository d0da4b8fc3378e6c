import json

import pytest

from router.facade.rehearsal import TryForm, rehearse
from tests.events.world import TERMS
from tests.support.bank import EVERYONE, Bank, operation, parameter, secured
from tests.support.server import serving, signed_in

RULES = """
@id("large") forbid (principal, action == Action::"call_unattended", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("1000.0")) };
@id("no-mallory") forbid (principal, action == Action::"call", resource)
when { context.facts has payee && context.facts.payee == "Mallory" };
@id("interns-only-look") forbid (principal in Role::"intern", action == Action::"call", resource);
@id("after-accounts") forbid (principal in Role::"wary", action == Action::"call", resource)
when { context.run.apis.contains("accounts") };
"""
FIELDS = {"amount": {"type": "number"}, "currency": {"type": "string"}, "to": {"type": "string"}}
BODY = {"required": True, "content": {"application/json": {"schema": {"properties": FIELDS, "required": [*FIELDS]}}}}
PAY = secured(
    {"/payments": {"post": operation("pay", summary="Make a payment", requestBody=BODY)}},
    {"type": "apiKey", "in": "header", "name": "X-Key"},
)
LINK = {"balance": {"operationId": "balance", "parameters": {"id": "$response.body#/id"}}}
ACCOUNTS = {
    "/account": {"get": operation("account", responses={"200": {"description": "OK", "links": LINK}})},
    "/accounts/{id}/balance": {"get": operation("balance", parameter("id", "path"))},
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("verdicts"))
    key = {"credential": f"file:{bank.write('key', 'the-real-secret')}"}
    total = '[[limits]]\nper = "agent"\namounts = ["500 GBP/day"]\n'
    bank.prod(EVERYONE, RULES, settings=total, pay=(PAY, TERMS | key), accounts=ACCOUNTS)
    yield bank
    bank.close()


def payment(amount, to="Okafor"):
    return {"want": "pay/pay", "have": json.dumps({"body": {"amount": amount, "currency": "GBP", "to": to}})}


def tried(bank, **fields):
    return rehearse(bank.router, TryForm(agent="advisor", **fields), actor="admin")


@pytest.mark.parametrize(
    ("fields", "verdict", "why"),
    [
        (payment(10), "allowed", "everyone"),
        (payment(2500), "needs_approval", "large"),
        (payment(600), "needs_approval", "500 GBP/day per agent"),
        (payment(10, "Mallory"), "denied", "no-mallory"),
        (payment(10, {"a": 1}), "would_fail", "to"),
    ],
)
def test_a_step_has_the_verdict_that_its_call_would_get(shared, fields, verdict, why):
    forecast = tried(shared, **fields).steps["pay/pay"]
    assert forecast.verdict == verdict
    assert why in forecast.rules or why in forecast.reason
    assert not shared.provider("pay").requests
    assert not shared.router.approvals.list()
    assert not any(one.used for one in shared.router.limits.used())


def test_a_later_step_is_judged_after_what_the_earlier_ones_read(shared):
    assert "/accounts/FROM-account/balance" in tried(shared, want="accounts/balance").steps["accounts/balance"].request
    steps = tried(shared, want="accounts/balance", roles="wary").steps
    assert [(one.verdict, one.rules) for one in steps.values()] == [
        ("allowed", ("everyone",)),
        ("denied", ("after-accounts",)),
    ]


def test_a_candidate_is_never_called_allowed_while_rules_wait_for_its_arguments(shared):
    forecast = tried(shared, intent="make a payment").candidates["pay/pay"]
    assert (forecast.verdict, set(forecast.rules)) == ("depends", {"large", "no-mallory"})
    forecast = tried(shared, intent="make a payment", roles="intern").candidates["pay/pay"]
    assert (forecast.verdict, forecast.rules) == ("denied", ("interns-only-look",))


@pytest.mark.slow
def test_the_page_shows_the_rule_and_the_masked_request_and_no_warning_for_a_question(shared):
    with serving(shared.router) as served, signed_in(served, "admin") as admin:
        page = admin.submit("/console/try", agent="advisor", **payment(2500, "<b>")).text
        for shown in ("would wait for approval", "<code>large</code>", "X-Key: ", "&lt;b&gt;"):
            assert shown in page
        assert "the-real-secret" not in page
        page = admin.submit("/console/try", agent="advisor", intent="how do I make a payment?").text
        assert ("No plan" in page, "depends on the arguments" in page) == (False, True)
