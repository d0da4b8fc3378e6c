"""A SIEM reads every record with no gap, and Prometheus reads the deployment's state."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.events.world import ask, serve
from tests.support.bank import QUOTE, refused
from tests.support.provider import reply
from tests.support.server import serving


def quote(bank):
    bank.tools.call_api("quotes/quote", {"symbol": "PRIVATE"})


def test_a_reader_misses_no_record_though_a_clock_was_behind(bank, cli):
    bank.add("quotes", QUOTE)
    quote(bank)
    first = list(bank.router.audit.feed())
    bank.clock.advance(hours=-1)
    quote(bank)

    later = [json.loads(cli("audit", "list", "--after", one, "--json")[1]) for one in (first[-1].id, len(first))]

    assert [one.position for one in first] + [one["position"] for one in later[0]] == [1, 2, 3, 4, 5]
    assert later[0] == later[1] and "PRIVATE" not in str(later)
    assert len(json.loads(cli("audit", "list", "--after", 0, "--kind", "intent", "--json")[1])) == 2
    assert cli("audit", "list", "--follow", "--last", 3)[0] == 2
    for cursor, code in (
        (6, "not_found"),
        ("nobody", "not_found"),
        (-1, "invalid_arguments"),
        ("", "invalid_arguments"),
    ):
        with refused(code):
            bank.router.audit.feed(cursor)


@pytest.mark.slow
def test_over_rest_it_pages_and_refuses_to_leave_out_a_removed_record(bank):
    bank.add("quotes", QUOTE)
    quote(bank)
    with serving(bank.router) as served:
        auditor = served.headers("auditor")

        def page(**query):
            return served.http.get("/v1/audit/feed", params=query, headers=auditor)

        cursor, seen = "0", []
        while (found := page(after=cursor, limit=2).json())["items"]:
            cursor, seen = found["next_cursor"], seen + [one["id"] for one in found["items"]]
        assert (seen, found["next_cursor"]) == ([one.id for one in bank.records()], str(len(seen)))
        with closing(sqlite3.connect(bank.home / "router.db")) as connection, connection:
            connection.execute("DELETE FROM audit_records WHERE seq = 2")
        assert page().json()["next_cursor"] == "1"
        assert page(after=1).json()["code"] == "audit_unavailable"
        assert page(after=2).json()["items"][0]["position"] == 3
        assert served.http.get("/v1/audit/feed", headers=served.headers("agent")).status_code == 403


@pytest.mark.slow
def test_follow_prints_each_record_as_it_comes(bank):
    bank.add("quotes", QUOTE)
    command = [sys.executable, "-m", "router", "--home", bank.home, "audit", "list", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline()]
            quote(bank)
            lines += [process.stdout.readline() for _ in range(2)]
        finally:
            process.kill()

    assert [json.loads(line)["kind"] for line in lines] == ["publish", "intent", "outcome"]


def scrape(served, headers):
    families = text_string_to_metric_families(served.http.get("/metrics", headers=headers).text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


@pytest.mark.slow
def test_the_metrics_show_what_waits_and_the_alert_rules_name_only_those(bank):
    serve(bank, 'limits = [{per = "agent", budgets = "1 USD/day"}]').answers(reply(status=503))
    bank.prod(quotes=(QUOTE, {"cost_per_request": "0.25 USD"}))
    quote(bank)
    ask(bank)
    bank.write("apis/quotes/spec.json", "{")
    bank.router.sync(actor="ops")
    bank.clock.advance(minutes=5)
    bank.router.sync("pay", actor="ops")
    bank.clock.advance(minutes=5)
    bank.router.events.deliver()

    with serving(bank.router) as served:
        staff = served.headers("auditor")
        served.http.post(
            "/v1/call", json={"name": "quotes/quote", "arguments": {"symbol": "A"}}, headers=served.headers("agent")
        )
        found = scrape(served, staff)
        assert served.http.get("/v1/events/destinations", headers=staff).json()["items"][0]["state"] == "failing"
        bank.prod(quotes=(QUOTE, {"cost_per_request": "0.25 USD"}))
        bank.router.sync(actor="ops")
        assert scrape(served, staff)["router_sources_failing",] == 0

    assert found["router_sync_age_seconds",] == pytest.approx(300, abs=30)
    assert (found["router_sources_failing",], found["router_approvals_waiting",]) == (1, 1)
    assert (found["router_approval_wait_seconds",], found["router_delivery_lag_seconds", "hook"]) == (600, 600)
    assert [value for key, value in found.items() if key[0] == "router_budget_used_ratio"] == [0.25]
    rules = (Path(__file__).parents[2] / "deploy/alerts.yaml").read_text()
    assert set(re.findall(r"router_\w+", rules)) <= {key[0] for key in found}
