"""`router doctor` and the server on limits, budgets, pools and rules that match nothing."""

import json

import pytest

from tests.support.bank import PAY, QUOTE
from tests.support.server import serving

COSTLY = {"operations": {"pay": {"cost_per_request": "0.10 EUR"}}}


def limit(**keys):
    return "[[limits]]\nper = 'agent'\n" + "".join(f"{key} = '{value}'\n" for key, value in keys.items())


@pytest.mark.parametrize(
    ("settings", "manifest", "status", "words"),
    [
        (limit(api="Paymnets", rate_limits="1/day"), {}, "warning", "Did you mean 'payments'?"),
        (limit(api="payments/pay", rate_limits="1/day"), {}, "warning", "Did you mean 'payments'?"),
        (limit(api="", rate_limits="1/day"), {}, "warning", "no such API"),
        (limit(api="Payments", rate_limits="1/day"), {}, "ok", "1 limit(s)"),
        (limit(api="payments ", rate_limits="1/day"), {}, "ok", "1 limit(s)"),
        (limit(api="quotes", budgets="5 EUR/day"), COSTLY, "warning", "has a cost"),
        (limit(budgets="5 EUR/day"), COSTLY, "ok", "1 limit(s)"),
        (limit(budgets="5 USD/day"), COSTLY, "failed", "costs in EUR"),
        ("exchange_rates = {USD = 1, EUR = 1.1}\n" + limit(budgets="5 USD/day"), COSTLY, "ok", "1 limit(s)"),
        ("agent.max_cost = '1 USD'", {}, "warning", "agent.max_cost"),
        ("pools.core = '1/day'", {}, "warning", "no manifest names it"),
        ("pools.core = '1/day'", {"operations": {"pay": {"pool": "core"}}}, "ok", "1 pool(s)"),
        ("pools.Core = '1/day'", {"pool": "core"}, "failed", "Did you mean 'Core'?"),
    ],
)
def test_doctor_compares_the_limits_with_the_catalog(bank, cli, settings, manifest, status, words):
    bank.add("payments", PAY, **manifest)
    bank.add("quotes", QUOTE)
    bank.configure(settings)

    exit_status, output, _ = cli("doctor", "--json")

    first = next(finding for finding in json.loads(output)["findings"] if finding["check"] == "limits")
    assert (first["status"], exit_status) == (status, int(status == "failed"))
    assert words in first["message"]


@pytest.mark.parametrize(("license", "status", "words"), [("paid", "ok", "in force"), ("free", "warning", "'paid'")])
def test_doctor_compares_the_rules_in_force_with_the_catalog(bank, cli, license, status, words):
    rule = 'forbid (principal, action, resource) when { resource has license && resource.license == "paid" };'
    bank.add("quotes", QUOTE, license=license)
    bank.router.policy.load(bank.write("rules.cedar", rule))

    findings = json.loads(cli("doctor", "--json")[1])["findings"]

    (finding,) = (finding for finding in findings if finding["check"] == "policy")
    assert finding["status"] == status and words in finding["message"]


def test_the_server_logs_a_limit_that_matches_nothing_as_it_starts(bank, caplog):
    bank.add("payments", PAY)
    bank.configure(limit(api="paymnets", rate_limits="1/day"))

    with serving(bank.router):
        assert "Did you mean 'payments'?" in caplog.text
