import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from router import Caller
from router.audit import Event
from tests.support.bank import EVERYONE, PAY, QUOTE, refused
from tests.support.payments_in_review import ATTENDED, pay, serve_payments
from tests.support.server import serving, sign_in, signed_in

AUDIT = "/console/audit"


def overwrite(bank, record, change):
    with closing(sqlite3.connect(next(bank.home.glob("*.db")))) as database, database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {name}")
        [body] = database.execute("SELECT body FROM audit_records WHERE id = ?", [record.id]).fetchone()
        database.execute("UPDATE audit_records SET body = ? WHERE id = ?", [change(body), record.id])


@pytest.mark.slow
def test_a_run_tells_each_verdict_and_a_resumed_payment_counts_once(bank):
    serve_payments(bank, ATTENDED)
    good, bad = pay(bank, "1.00", "Acme").approval_id, pay(bank, "2.00", "Globex").approval_id
    bank.router.approvals.approve(good, actor="bob")
    bank.router.approvals.reject(bad, actor="cat", reason="Wrong payee")
    bank.router.toolbox(Caller(agent="payer", user="customer"), run_id="run-1").resume(good)

    with serving(bank.router) as served, signed_in(served, "auditor") as auditor:
        page = auditor.get(f"{AUDIT}/run?id=run-1").text
        by_cat = auditor.get(AUDIT, params={"by": "CAT"}).text

    assert page.index("bob approved it") < page.index("cat rejected it: Wrong payee") < page.index("Request 1 is for")
    assert ">rejected<" in by_cat and ">approved<" not in by_cat
    activity = bank.router.compliance.activity()
    assert (sum(activity.calls.values()), sum(activity.denials.values())) == (2, 1)


def test_a_run_says_when_nobody_decided_in_time(bank):
    serve_payments(bank, ATTENDED)
    pay(bank, "1.00", "Acme")
    waiting = bank.router.compliance.run("run-1").chapters[-1].sentences
    bank.clock.advance(days=2)

    *same, lapse = bank.router.compliance.run("run-1").chapters[-1].sentences

    assert tuple(same) == waiting and "expired unused" in lapse


def test_an_apis_changes_are_found_with_its_calls_in_any_order(bank):
    bank.prod(EVERYONE, quotes=QUOTE, other=PAY)
    compliance, start = bank.router.compliance, bank.records()[-1].id
    ids = [
        bank.router.onboard(bank.source(api, QUOTE | PAY, allow_http=True), actor="ann").proposal
        for api in ("quotes", "other")
    ]
    for proposal in ids:
        bank.router.review.approve(proposal, actor="bob")
        # As release 0.1.0 wrote it, without the APIs.
        bank.router.audit.write(Event(kind="review", actor="old", outcome="rejected", details={"proposal": proposal}))
    bank.toolbox().call_api("quotes/pay", {"body": {}})

    found = list(compliance.records(api="quotes", last=6))

    assert [record.kind for record in found] == ["propose", "publish", "review", "review", "intent", "outcome"]
    assert list(compliance.page(api="quotes", before=found[3].id).records[:3]) == found[2::-1]
    assert list(compliance.records(api="quotes", by="bob", kind="review", last=1)) == [found[2]]
    assert [one.kind for one in bank.router.audit.records(api="quotes", after=start)] == ["intent", "outcome"]


def test_every_kind_of_record_reads_as_sentences(bank):
    serve_payments(bank, ATTENDED)
    router = bank.router
    router.approvals.show(pay(bank, "1.00", "Acme").approval_id, actor="bob")
    proposal = router.onboard(bank.source("quotes", QUOTE, allow_http=True), actor="ann").proposal
    router.review.approve(proposal, actor="bob", reason="Fine")
    key, _ = router.keys.create("desk", roles=["auditor"], actor="ops")
    router.suspensions.add("api", "quotes", reason="Incident", actor="ops")
    router.audit.erase(user="customer", reason="Asked", actor="ops")
    router.audit.rotate_key(actor="ops")

    text = " ".join(" ".join(router.compliance.explain(one.id).chapters[-1].sentences) for one in bank.records())

    assert "{" not in text
    assert f"bob approved the change {proposal} to quotes: Fine." in text
    assert "bob read the arguments of the call" in text and "ann proposed quotes version 1." in text
    assert f"the key {key.id} of desk. Its access: auditor." in text
    acted = [record for record in bank.records() if record.actor == "ops"]
    assert list(router.compliance.records(by="ops")) == acted


@pytest.mark.parametrize(
    ("change", "outcome"),
    [(lambda body: body.replace(b"rejected", b"approved"), "failed_verification"), (lambda _: b"\0", "unreadable")],
)
@pytest.mark.slow
def test_a_damaged_record_is_marked_everywhere_and_stops_no_export(bank, change, outcome):
    serve_payments(bank, ATTENDED)
    stopped = pay(bank, "1.00", "Acme")
    bank.router.approvals.reject(stopped.approval_id, actor="cat", reason="No")
    [record] = bank.records(kind="approval")
    bank.router.audit.seal()
    overwrite(bank, record, change)

    with serving(bank.router) as served, signed_in(served, "auditor") as auditor:
        for path in ("?by=cat", f"/call/{record.id}", f"/call/{record.call_id}", "/run?id=run-1"):
            page = auditor.get(AUDIT + path).text
            assert ">failed verification<" in page and "cat approved" not in page and ">approved<" not in page
        exported = [json.loads(line) for line in auditor.submit(f"{AUDIT}/export", format="jsonl").text.splitlines()]
        assert outcome in auditor.submit(f"{AUDIT}/export", format="turtle").text

    assert [(row["id"], row["outcome"]) for row in exported if row["kind"] == "damaged"] == [(record.id, outcome)]
    assert exported[-1]["kind"] == "session"
    with refused("audit_unavailable"):
        bank.router.compliance.replay(record.call_id, actor="ops")


@pytest.mark.slow
def test_signing_in_and_out_is_recorded_and_the_csv_suits_excel(bank):
    with serving(bank.router) as served, signed_in(served, "auditor", name="Zoë") as client:
        exported = client.submit(f"{AUDIT}/export", format="csv", by="Zoë").content
        assert "Zoë signed in to the console with a key" in client.get(AUDIT).text
        assert 'role="alert"' in client.submit(f"{AUDIT}/export", format="csv", since="never").text
        client.submit("/console/sign-out")
        sign_in(client, "wrong")
        sign_in(client, served.token("agent", name="robot"))

    assert exported.startswith(b"\xef\xbb\xbf")
    assert [row["actor"] for row in csv.DictReader(io.StringIO(exported.decode("utf-8-sig")))] == ["Zoë"]
    sessions = [(record.actor, record.outcome) for record in bank.records(kind="session")]
    assert sessions == [("Zoë", "signed_in"), ("Zoë", "signed_out"), ("robot", "denied")]


@pytest.mark.slow
def test_an_archived_period_says_so_and_its_calls_still_open(bank):
    bank.add("payments", PAY)
    tools = bank.router.toolbox(Caller(agent="payer"), run_id="run-1")
    old = tools.call_api("payments/pay", {"body": {}}).audit_id
    bank.router.audit.seal()
    until = bank.clock.now() + timedelta(seconds=1)
    bank.clock.advance(days=2)
    bank.router.audit.archives.add(until)
    tools.call_api("payments/pay", {"body": {}})

    with serving(bank.router) as served, signed_in(served, "auditor") as auditor:
        for path in (AUDIT, f"{AUDIT}/run?id=run-1", f"{AUDIT}?until={until.date() + timedelta(days=1)}"):
            assert "archived" in auditor.get(path).text.partition("Open a call by its id")[0]
        assert "are archived" not in auditor.get(AUDIT, params={"since": str(bank.clock.now().date())}).text
        assert "payer called payments/pay" in auditor.get(f"{AUDIT}/open", params={"id": f" {old} "}).text
