import json
from datetime import timedelta
from decimal import Decimal

from router.audit import Event
from tests.support.bank import refused

SYMBOL = {"symbol": "AAPL"}


def test_spend_is_exact_by_currency_and_a_request_that_never_left_is_free(bank, desk, cli):
    desk.quotes("quotes", "0.1 USD")
    for _ in range(3):
        bank.tools.call_api("quotes/quote", SYMBOL)
    desk.quotes("quotes", "0.000001 EUR")
    bank.tools.call_api("quotes/quote", SYMBOL)
    desk.quotes("down", "5 USD").close()
    with refused("upstream_failed"):
        bank.tools.call_api("down/quote", SYMBOL)
    desk.pay("1.00")

    assert {one.details["sent"] for one in bank.records(api="down", kind="outcome")} == {False}
    assert [(one.agent, one.api, one.amount, one.currency, one.requests) for one in desk.compliance.spend()] == [
        ("advisor", "quotes", Decimal("0.000001"), "EUR", 1),
        ("advisor", "quotes", Decimal("0.3"), "USD", 3),
        ("treasury", "payments", None, None, 1),
    ]
    assert '"advisor","quotes","0.000001","EUR"' in cli("audit", "report", "spend", "--format", "csv")[1]


def test_spend_follows_an_outcome_past_the_period_and_counts_a_missing_one(bank):
    def write(kind, call, **details):
        bank.router.audit.write(Event(kind=kind, call_id=call, attempt=1, agent="a", api="x", details=details))

    write("intent", "unsent", cost="1 USD")
    write("intent", "crashed", cost="2 USD")
    end = bank.clock.now() + timedelta(seconds=1)
    bank.clock.advance(seconds=2)
    write("outcome", "unsent", sent=False)

    assert [(one.amount, one.unconfirmed) for one in bank.router.compliance.spend(until=end)] == [(2, 1)]


def test_callers_of_an_api(bank, desk, cli):
    desk.quotes("quotes", "0.1 USD")
    bank.tools.call_api("quotes/quote", SYMBOL)
    desk.pay("1.00")
    bank.clock.advance(hours=1)
    desk.pay("2.00")
    desk.stopped("approval_required", "5000.00", bank.toolbox("payroll"))

    (row,) = json.loads(cli("audit", "report", "callers", "--api", "payments", "--json")[1])

    assert (row["agent"], row["user"], row["requests"], row["succeeded"]) == ("treasury", "u17", 2, 2)
    assert (row["first"], row["last"]) == ("2031-03-04T12:00:00Z", "2031-03-04T13:00:00Z")


def test_denials_by_policy_by_a_person_and_by_the_router(bank, desk, cli):
    bank.router.approvals.reject(desk.stopped("approval_required", "5000").approval_id, actor="boss", reason="no")
    desk.quotes("cheap", "0.1 USD"), desk.quotes("dear", "0.2 USD")
    desk.forbid(
        '@id("unseen") forbid (principal == Agent::"intern", action, resource);',
        '@id("not-cheap") forbid (principal, action == Action::"call", resource in Api::"cheap");',
    )
    desk.stopped("unknown_operation", "1", bank.toolbox("intern"))
    bank.tools.call_api("PriceTick", {"ticker": "AAPL"})
    bank.router.suspensions.add("api", "payments", reason="incident")
    desk.stopped("denied", "1")

    assert [(one.operation, one.by, one.rules) for one in desk.compliance.denials()] == [
        ("payments/pay", "person", ()),
        ("payments/pay", "policy", ("unseen",)),
        ("cheap/quote", "policy", ("not-cheap",)),
        ("payments/pay", "router", ()),
    ]
    assert len(cli("audit", "report", "denials", "--api", "cheap")[1].splitlines()) == 2


def test_calls_to_deprecated_and_superseded_versions(bank, desk):
    desk.quotes("quotes", "0.1 USD")
    bank.tools.call_api("quotes@1/quote", SYMBOL)
    desk.quotes("quotes", "0.2 USD")
    bank.tools.call_api("quotes@1/quote", SYMBOL)
    desk.quotes("quotes", "0.2 USD", deprecated=True, sunset="2032-01-01")
    bank.tools.call_api("quotes/quote", SYMBOL)

    assert [(one.version, one.why, one.requests, str(one.sunset)) for one in desk.compliance.deprecated()] == [
        (1, "superseded", 1, "None"),
        (3, "deprecated", 1, "2032-01-01"),
    ]


def test_who_may_reach_restricted_data(bank, desk, cli):
    for agent, team in (("london", "uk"), ("paris", "fr"), ("gone", "uk")):
        desk.pay("1", bank.toolbox(agent, user=f"of-{agent}", roles={"teller"}, attributes={"team": team}))
    bank.router.audit.erase(user="of-gone", reason="asked")
    desk.load(
        """@id("tellers") permit (principal in Role::"teller", action, resource)
           when { principal.hasTag("team") && principal.getTag("team").contains("uk") };""",
        'permit (principal, action, resource) when { ["auditor"].contains(principal.name) };',
        '@id("see") permit (principal, action == Action::"discover", resource);',
        """@id("small") permit (principal, action, resource) when { principal in Role::"clerk" && context has facts
           && context.facts has amount && context.facts.amount.currency == "GBP" };""",
        desk.over("1000.0"),
    )

    found = {(one.source, one.agent, *one.roles): (one.answer, *one.depends_on) for one in desk.compliance.reach()}

    assert found == {
        ("log", "london", "teller"): ("needs_approval", "facts.amount"),
        ("log", "gone", "teller"): ("depends", "attributes"),
        ("policy", "auditor"): ("needs_approval", "facts.amount"),
        ("policy", None, "teller"): ("depends", "attributes"),
        ("policy", None, "clerk"): ("depends", "facts.amount"),
    }
    assert "london" in cli("audit", "report", "reach")[1]
    with refused("not_found", "restricted"):
        desk.compliance.reach("restrcted")
