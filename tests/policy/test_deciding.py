"""Loading rules, and what they decide."""

import json

import pytest

from router import Caller
from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, refused
from tests.support.provider import reply

CALL = 'forbid (principal, action == Action::"call", resource)'
FACTS = {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}, "n": {"integer": "body.n"}}}


def pay(bank, **body):
    return bank.tools.call_api("pay/pay", {"body": {"amount": "1", "currency": "GBP", "n": 1} | body})


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("\n\npermit (principal, action resource);", "rules.cedar:3"),
        ("permit (principal, action, resource)", "rules.cedar:1"),
        ('permit (principal, action == Action::"cal", resource);', "cal"),
        (f'{CALL} when {{ resource.owner == "x" }};', "owner"),
        (f"{CALL} when {{ resource has clasification }};", "classification"),
        ("permit (principal == ?principal, action, resource);", "template"),
        (EVERYONE * 2, "both named"),
        (f"{CALL} when {{ {'(' * 500}true{')' * 500} }};", "nests"),
    ],
    ids=range(8),
)
def test_a_bad_rule_is_refused_and_changes_nothing(bank, text, mention):
    with refused("invalid_policy", mention):
        bank.router.policy.load(bank.write("rules.cedar", text))

    assert bank.router.policy.files() == {}


def test_rules_are_a_revision_that_every_router_follows(bank):
    bank.add("quotes", QUOTE)
    other = bank.open().toolbox(Caller(agent="a"))
    other.call_api("quotes/quote", {"symbol": "A"})
    text = f'{EVERYONE} @id("no") {CALL}; forbid (principal, action, resource in Api::"quots");'

    report = bank.router.policy.load(bank.write("rules.cedar", text))

    assert "Did you mean 'quotes'" in report.warnings[0]
    with refused("denied", "forbidden by no") as caught:
        other.call_api("quotes/quote", {"symbol": "A"})
    assert bank.records(call_id=caught.value.audit_id)[0].revision == report.revision == 2


def test_a_file_of_comments_permits_nothing(bank):
    bank.add("quotes", QUOTE)
    bank.router.policy.load(bank.write("rules.cedar", "// nothing yet"))

    with refused("unknown_operation"):
        bank.tools.call_api("quotes/quote", {"symbol": "A"})


@pytest.mark.parametrize("action", ["call", "call_unattended"])
def test_a_rule_that_fails_denies(bank, action):
    overflows = "when { context.facts has n && context.facts.n * 9223372036854775807 < 0 };"
    rule = f'@id("sum") forbid (principal, action == Action::"{action}", resource) {overflows}'
    bank.prod(EVERYONE, rule, pay=(PAY, FACTS))

    with refused("denied", "could not be evaluated: sum"):
        pay(bank, n=2)

    assert bank.provider("pay").requests == []
    assert pay(bank, n=1).status == 200


def test_a_fact_that_is_missing_or_out_of_range_denies(bank):
    bank.prod(EVERYONE, pay=(PAY, FACTS))
    amounts = ["922337203685478", "-1" + "0" * 20, 10**99, "9" * 5000, "NaN", "1,000", None, True]

    for body in [*({"amount": one} for one in amounts), {"n": 2**63}, {"n": "9" * 5000}, {"currency": None}]:
        with refused("denied") as caught:
            pay(bank, **body)
        assert [one.outcome for one in bank.records(call_id=caught.value.audit_id)] == ["denied"]

    assert bank.provider("pay").requests == []


def test_a_fallback_is_checked_like_the_first(bank):
    def costing(cents):
        return QUOTE, {"operations": {"quote": {"provides": PRICE_TICK}}, "cost_per_request": f"0.0{cents} USD"}

    rule = f'@id("no-b") {CALL} when {{ resource.api == "b" }};'
    bank.prod(EVERYONE, rule, a=costing(1), b=costing(2), c=costing(3))
    bank.provider("a").answers(reply(status=429))
    bank.provider("c").answers(reply({"c": 5}))

    result = bank.tools.call_api("PriceTick", {"ticker": "A"})

    assert [one.outcome for one in result.attempts] == ["throttled", "denied", "ok"]
    assert bank.provider("b").requests == []
    assert bank.records(kind="intent")[-1].details["decisions"]["b/quote"]["rules"] == ["no-b"]


def test_rules_read_the_caller_the_operation_and_the_environment(bank):
    rule = """permit (principal == Agent::"advisor", action, resource in Domain::"MarketData") when {
        principal in Role::"r" && principal has user && principal.user == "u" && context.environment == "prod" &&
        principal.hasTag("level") && principal.getTag("level").containsAll(["1.5", "true", "7"]) &&
        resource has license && resource.license == "l" && resource has owner && resource.owner == "o" };"""
    bank.prod(rule, quotes=(QUOTE, {"domain": "MarketData", "license": "l", "owner": "o"}))
    who = {"agent": "advisor", "user": "u", "roles": {"r"}, "attributes": {"level": [1.5, True, 7]}}
    changes = [{}, {"agent": "x"}, {"user": None}, {"roles": set()}, {"attributes": {}}]

    verdicts = [bank.router.policy.check(Caller(**who | change), "quotes/quote").verdict for change in changes]

    assert verdicts == ["allowed", *["hidden"] * 4]


def test_an_attribute_that_cannot_be_recorded_is_refused(bank):
    with refused("invalid_arguments", "attributes"):
        bank.toolbox(attributes={"session": object()})


def test_the_commands_load_show_and_check(bank, cli):
    bank.add("quotes", QUOTE)
    draft = bank.write("draft/rules.cedar", f'{EVERYONE} @id("Bots") {CALL} when {{ principal in Role::"bot" }};')
    check = ["policy", "check", "quotes/quote", "--role", "bot"]
    assert cli(*check)[:2] == (0, "allowed: call is permitted by starter\n")
    assert cli(*check, "--draft", draft)[:2] == (1, "denied: call is forbidden by Bots\n")

    assert "2 rule(s)" in cli("policy", "load", draft.parent)[1]

    assert json.loads(cli(*check, "--json")[1])["rules"] == ["Bots"]
    assert '@id("Bots")' in cli("policy", "show")[1]
    assert "invalid_policy" in cli("policy", "load", bank.folder / "absent")[2]


def test_unnamed_rules_on_one_line_are_told_apart(bank):
    bank.add("quotes", QUOTE)
    bank.router.policy.load(bank.write("rules.cedar", f"permit (principal, action, resource); {CALL};"))

    with refused("denied", "forbidden by rules.cedar:1#2"):
        bank.tools.call_api("quotes/quote", {"symbol": "A"})
