import html
import json
import re
import sqlite3
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest

from router import Caller
from router.audit import Event
from tests.support.bank import PAY, Bank, refused
from tests.support.provider import hang_up, reply
from tests.support.server import serving, signed_in

AUDIT = "/console/audit"
RULES = """@id("all") permit (principal, action, resource);
@id("no-interns") forbid (principal == Agent::"intern", action == Action::"call", resource);"""


@contextmanager
def auditing(bank):
    with serving(bank.router) as served, signed_in(served, "auditor", name="officer") as client:
        client.bank, client.served = bank, served
        yield client


@pytest.fixture(scope="module")
def auditor(tmp_path_factory):
    """Over a log with a fallback, a lost reply, a denial, and 60 searches."""
    with closing(Bank(tmp_path_factory.mktemp("audit"))) as bank:
        bank.add_quotes("cheap", cost_per_request="0.01 USD").answers(reply({}, 429, {"Retry-After": "600"}))
        bank.add_quotes("dear", cost_per_request="0.25 USD").answers(reply({"c": 1.5, "t": 1930000000}))
        bank.add("payments", PAY, cost_per_request="2 GBP").answers(hang_up)
        bank.router.policy.load(bank.write("rules.cedar", RULES))
        for number in range(60):
            event = Event(kind="find", agent="busy", user=f"user-{number}", details={"candidates": []})
            bank.router.audit.write(event, {"query": "Globex"})
        bank.clock.advance(days=1)
        tools = bank.router.toolbox(Caller(agent="advisor", user="u17"), run_id="run/1")
        quote = tools.call_api("PriceTick", {"ticker": "ZZTOP"}).audit_id
        with refused("outcome_unknown") as lost:
            tools.call_api("payments/pay", {"body": {"payee": "Acme"}})
        with refused("denied"):
            bank.toolbox("intern").call_api("payments/pay", {"body": {}})
        with auditing(bank) as client:
            client.quote, client.lost = quote, lost.value.audit_id
            yield client


def users(page):
    return [int(number) for number in re.findall(r"<td>user-(\d+)</td>", page.text)]


def test_records_are_filtered_and_paged_newest_first(auditor):
    first = auditor.submit(AUDIT, agent="busy", value="")
    older = auditor.get(html.unescape(re.search(r'rel="next" href="([^"]+)"', first.text)[1]))

    assert first.url.query == b"agent=busy"
    assert users(first) + users(older) == list(range(59, -1, -1))
    assert "Older" not in older.text
    assert "No record matches" in auditor.get(AUDIT, params={"agent": "busy", "since": "2031-03-05"}).text


def test_a_value_stays_out_of_addresses(auditor):
    first = auditor.submit(AUDIT, value="Globex")
    older = auditor.submit(AUDIT, value="Globex", before=re.search(r'name="before" value="([^"]+)"', first.text)[1])

    assert (len(users(first)), len(users(older)), first.url.query) == (50, 10, b"")
    assert not re.search(r'(href|action)="[^"]*Globex', first.text)
    assert "Globex" not in auditor.get(AUDIT, params={"value": "Globex"}).text


@pytest.mark.parametrize("fields", [{"since": "yesterday"}, {"value": "!!"}, {"before": "nothing"}])
def test_a_bad_filter_is_shown_in_place(auditor, fields):
    page = auditor.submit(AUDIT, agent="kept", **fields)

    assert page.is_client_error
    assert 'role="alert"' in page.text
    assert 'value="kept"' in page.text


@pytest.mark.parametrize("period", [{"since": "0001-01-01"}, {"until": "0001-01-02"}, {"since": "9999-12-31"}])
def test_any_period_can_be_charted(auditor, period):
    assert 3 <= auditor.get(AUDIT, params=period).text.count("<rect") <= 4 * 64


def test_charts_total_calls_denials_and_each_currency(auditor):
    def totals(**filters):
        page = auditor.get(AUDIT, params=filters).text
        return dict(re.findall(r'<figcaption><span class="muted">(.*?)</span><strong>(.*?)<', page))

    assert totals() == {"Calls": "3", "Spend in GBP": "2 GBP", "Spend in USD": "0.26 USD", "Denials": "1"}
    assert totals(user="u17", api="dear") == {"Calls": "1", "Spend in USD": "0.25 USD", "Denials": "0"}


def test_charts_read_only_so_much_and_say_so(auditor):
    compliance = auditor.bank.router.compliance
    whole, part = compliance.activity(agent="advisor"), compliance.activity(agent="advisor", limit=2)

    assert (whole.cut_at, part.cut_at) == (None, auditor.bank.clock.now())
    assert {currency: sum(one.values()) for currency, one in part.spend.items()} == {"GBP": Decimal(2)}


def test_a_lost_reply_waits_for_reconciliation(auditor):
    for path in (f"{AUDIT}?agent=nobody", f"{AUDIT}/unsettled"):
        assert re.findall(r'audit/call/([^"]+)', auditor.get(path).text) == [auditor.lost]


def test_an_export_holds_every_match_and_no_personal_value(auditor):
    files = {one: auditor.submit(f"{AUDIT}/export", format=one, value="Globex") for one in ("csv", "jsonl", "turtle")}

    assert [json.loads(line)["agent"] for line in files["jsonl"].text.splitlines()] == ["busy"] * 60
    assert len(files["csv"].text.splitlines()) == 61
    assert "audit.ttl" in files["turtle"].headers["content-disposition"]
    assert all("busy" in file.text and "Globex" not in file.text for file in files.values())


@pytest.mark.parametrize("which", ["call", "run"])
def test_a_timeline_shows_the_fallback_and_reveals_only_for_a_reason(auditor, which):
    path = f"{AUDIT}/call/{auditor.quote}" if which == "call" else f"{AUDIT}/run?id=run%2F1"
    form = f"{path}/reveal" if which == "call" else path
    page, blank = auditor.get(path), auditor.submit(form, reason=" ")

    assert "fallback from cheap/quote" in page.text
    assert "needs a reason" in blank.text
    assert "ZZTOP" not in page.text + blank.text
    assert "ZZTOP" in auditor.submit(form, reason=f"case {which}").text
    recorded = auditor.bank.records(kind="reveal")[-1]
    assert (recorded.actor, recorded.details["reason"]) == ("officer", f"case {which}")


def test_replay_shows_no_personal_value(auditor):
    page = auditor.submit(f"{AUDIT}/call/{auditor.quote}/replay").text

    assert "give the same decisions" in page
    assert "ZZTOP" not in page


def test_every_listed_record_has_a_page_and_nothing_else_has(auditor):
    for record in {one.kind: one for one in auditor.bank.records()}.values():
        assert auditor.get(f"{AUDIT}/call/{record.id}").status_code == 200
    assert {auditor.get(f"{AUDIT}/{path}").status_code for path in ("call/nothing", "run?id=nothing")} == {404}


def test_only_an_auditor_with_the_form_gets_in(auditor):
    assert auditor.post(f"{AUDIT}/call/{auditor.quote}/reveal", data={"reason": "case"}).status_code == 403
    with signed_in(auditor.served, "admin") as admin:
        assert admin.get(AUDIT).status_code == admin.submit(f"{AUDIT}/export", format="csv").status_code == 403


@pytest.mark.slow
def test_verification_is_remembered_and_names_a_fault(bank):
    with auditing(bank) as client:
        assert "None since this server started" in client.get(AUDIT).text
        bank.router.audit.checkpoint()
        first = bank.records()[0]
        assert ">verified<" in client.submit(f"{AUDIT}/verify").text
        with closing(sqlite3.connect(next(bank.home.glob("*.db")))) as database, database:
            for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
                database.execute(f"DROP TRIGGER {name}")
            database.execute(
                "UPDATE audit_records SET body = x'00', kind = 'outcome', outcome = 'unknown' WHERE seq = 1"
            )

        assert f"Record {first.id}, number 1, was changed" in client.submit(f"{AUDIT}/verify").text


@pytest.mark.parametrize("ending", ["applied", "not_applied"])
@pytest.mark.slow
def test_an_admin_records_how_an_unsettled_call_ended(bank, ending):
    bank.add("payments", PAY).answers(hang_up)
    with refused("outcome_unknown") as lost:
        bank.tools.call_api("payments/pay", {"body": {"payee": "Acme"}})
    form = f"{AUDIT}/unsettled/{lost.value.audit_id}"
    with auditing(bank) as auditor, signed_in(auditor.served, "admin", name="ops") as admin:
        assert f'{form}"' not in auditor.get(f"{AUDIT}/unsettled").text
        assert f'href="{AUDIT}/unsettled"' in admin.get("/console/review").text
        page = admin.get(f"{AUDIT}/unsettled").text
        assert form in page and "Acme" not in page and f"{AUDIT}/call" not in page
        assert "needs a reason" in admin.submit(form, ending=ending, reason=" ").text
        assert admin.submit(form, reason="Asked them").status_code == 400

        assert "No call is waiting" in admin.submit(form, ending=ending, reason="Asked them").text
        assert "is settled" in admin.submit(form, ending=ending, reason="Again").text
    [record] = bank.records(kind="reconcile")
    assert (record.outcome, record.actor, record.details["reason"]) == (ending, "ops", "Asked them")
