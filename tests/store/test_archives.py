"""Moving old audit records to files."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from router import Caller
from router.audit import Event, verify_bundle
from router.audit.archive import mover
from tests.events.world import approval_ids, ask, serve
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, refused
from tests.support.provider import hang_up, reply
from tests.support.server import serving, signed_in

pytestmark = pytest.mark.slow

ANN, IBAN = "cust-ann-71", "GB29NWBK60161331926819"
LARGE = """@id("large") forbid (principal, action == Action::"call_unattended", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("100.0")) };"""


def write(bank, count=3, user="ann"):
    """Write records an hour apart, each under a checkpoint of its own, and return the checkpoints."""
    checkpoints = []
    for _ in range(count):
        bank.router.audit.write(Event(kind="ask", user=user), {"question": f"Pay {IBAN}", "customers": [f"c-{user}"]})
        checkpoints.append(bank.router.audit.checkpoint())
        bank.clock.advance(hours=1)
    return checkpoints


def archive(bank, **options):
    """Archive all that has been written so far, two days later."""
    bank.router.audit.seal()
    until = bank.clock.now() + timedelta(seconds=1)
    bank.clock.advance(days=2)
    return bank.router.audit.archives.add(until, **options)


def count(sql, table):
    return sql.scalar(text(f"SELECT count(*) FROM {table}"))


def payments(bank):
    facts = {"amount": {"money": "body.amount", "currency": "'GBP'"}}
    provider = bank.add("pay", PAY, operations={"pay": {"customer": {"reply": "owner"}, "facts": facts}})
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + LARGE))
    provider.answers(reply({"owner": ANN}))
    return provider


def ask_to_pay(bank):
    bank.tools.find("make a payment")
    with refused("approval_required") as caught:
        bank.tools.call_api("pay/pay", {"body": {"amount": "500", "to": IBAN}}, idempotency_key="k")
    return caught.value.details["approval_id"]


def test_a_period_leaves_the_database_and_the_chain_stays_whole(bank, sql, monkeypatch):
    monkeypatch.setattr(mover, "FILE_RECORDS", 2)
    audit, checkpoints = bank.router.audit, write(bank, 5)
    written = bank.records()
    bank.clock.advance(days=2)

    assert (audit.archives.add(written[4].at, dry_run=True).records, audit.archives.list()) == (4, [])
    done = audit.archives.add(written[4].at)

    assert (done.records, done.stopped, list(done.files)) == (4, None, audit.archives.list())
    assert [record.kind for record in bank.records()] == ["ask", "archive", "archive"]
    paths = [audit.archives.folder / one.file for one in done.files]
    assert [verify_bundle(path, audit.public_key()).records for path in paths] == [2, 2]
    lines = [json.loads(line) for path in paths for line in path.read_text().splitlines()[1:-1]]
    assert [line["record"]["id"] for line in lines] == [record.id for record in written[:4]]
    assert not any(IBAN in path.read_text() for path in paths)
    live, whole = audit.verify(), audit.verify(archives=True)
    assert [(one.ok, one.sealed, one.skipped, one.archived) for one in (live, whole)] == [
        (True, 3, 4, 4),
        (True, 7, 0, 4),
    ]
    assert all(audit.verify(checkpoint).ok for checkpoint in checkpoints)
    assert audit.archives.add(written[4].at).records == 0
    audit.bundle(written[4].at, None, bank.folder / "rest.jsonl")
    assert verify_bundle(bank.folder / "rest.jsonl", audit.public_key()).records == 3
    assert archive(bank).records == 3
    assert audit.verify(checkpoints[0], archives=True).ok
    assert count(sql, "audit_terms") == 0


@pytest.mark.parametrize(
    ("step", "survives"),
    [("_read_back", 0), ("_list", 0), ("_purge_batch", 0), ("_purge_batch", 1), ("_purge_batch", 2)],
)
def test_a_crash_at_any_step_is_finished_by_the_next_run(bank, sql, monkeypatch, step, survives):
    audit, real, calls = bank.router.audit, getattr(mover.Mover, step), []
    write(bank)
    first = bank.records()[0].id

    def crashing(*arguments):
        calls.append(result := real(*arguments))
        if len(calls) > survives:
            raise RuntimeError("The power failed.")
        return result

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(mover, "_BATCH", 1)
        patch.setattr(mover.Mover, step, crashing)
        archive(bank)

    assert audit.verify(archives=True).ok
    assert len(bank.router.compliance.explain(first).chapters) == 1
    assert audit.erase(user="ann", dry_run=True).records == 3
    assert audit.archives.add(bank.clock.now() - timedelta(days=1)).records == 3
    assert [record.kind for record in bank.records()] == ["archive"]
    assert (len(list(audit.archives.folder.iterdir())), count(sql, "audit_stubs")) == (1, 3)
    assert audit.verify(archives=True).ok


@pytest.mark.parametrize("by", [{"user": "ann"}, {"customer": "c-ann"}, {"value": IBAN}, None])
def test_archived_values_are_held_erased_and_expired(bank, sql, by):
    audit = bank.router.audit
    write(bank, 2)
    write(bank, 1, user="bob")
    hold = audit.holds.add(customer="c-bob", reason="case 88", actor="counsel")
    for _ in range(2):
        archive(bank)
    sql.execute(text("DELETE FROM audit_holds"))
    bank.clock.advance(days=8 * 365)

    done = audit.erase(**by, reason="request 9") if by else audit.expire()

    assert (done.records, count(sql, "audit_values"), audit.holds.list()) == (2, 1, [hold])
    audit.holds.release(hold.id, reason="closed")
    assert (audit.expire().records, count(sql, "audit_values")) == (1, 0)
    archive(bank)
    assert audit.holds.list() == [] and audit.verify(archives=True).ok


@pytest.mark.parametrize("is_split", [False, True])
def test_an_archived_payment_is_explained_disclosed_and_erased_whole(bank, is_split):
    payments(bank)
    audit, compliance, approval = bank.router.audit, bank.router.compliance, ask_to_pay(bank)
    bank.router.approvals.approve(approval, actor="officer")
    audit.seal()
    bank.clock.advance(minutes=1)
    until = bank.clock.now() + timedelta(seconds=0 if is_split else 1)
    call = bank.tools.resume(approval).audit_id

    def answers():
        stories = [compliance.explain(name, reveal=True, reason="audit") for name in (call, approval)]
        disclosed = [(one.id, one.values) for one in compliance.subject_access(ANN, reason="request").records]
        return stories, [one for one in disclosed if one[1]], audit.erase(customer=ANN, dry_run=True)

    before = answers()
    bank.clock.advance(days=2)
    audit.archives.add(until)

    assert (bank.records(kind="refusal"), bool(bank.records(call_id=call))) == ([], is_split)
    assert answers() == before and IBAN in str(before[0]) and before[0][0].chapters[0].kind == "find"
    assert audit.erase(customer=ANN, reason="request 9") == before[2]
    assert IBAN not in str(compliance.explain(call, reveal=True, reason="audit"))
    assert audit.verify(archives=True).ok


def test_an_unsettled_write_and_the_last_day_stay(bank):
    bank.add("pay", PAY).answers(hang_up)
    bank.router.audit.seal()
    with refused("outcome_unknown") as caught:
        bank.tools.call_api("pay/pay", {"body": {}})
    call, audit = caught.value.audit_id, bank.router.audit

    assert call in archive(bank).stopped
    assert [record.call_id for record in audit.unsettled()] == [call]
    audit.reconcile(call, applied=True, reason="on the statement")
    assert "last day" in audit.archives.add(bank.clock.now() + timedelta(days=1)).stopped
    assert archive(bank).stopped is None and bank.records(call_id=call) == []
    assert [one.kind for one in bank.router.compliance.explain(call).chapters] == ["intent", "outcome", "reconcile"]


def test_an_open_approval_stays_and_can_be_used(bank):
    provider = payments(bank)
    bank.configure('[approvals]\nexpire_after = "30 days"')
    approval = ask_to_pay(bank)

    assert "approval" in archive(bank).stopped
    bank.router.approvals.approve(approval, actor="officer")
    assert (bank.tools.resume(approval).status, len(provider.requests)) == (200, 1)


def test_replicas_write_and_erase_between_batches_and_a_second_run_is_refused(bank, sql, monkeypatch):
    write(bank)
    other, erased = bank.open().audit, []

    def meanwhile(_):
        with refused("conflict"):
            other.archives.add(bank.clock.now())
        other.write(Event(kind="find", user="bob"), {"intent": "x"})
        erased.append(other.erase(customer="c-ann", reason="request 9").records)

    monkeypatch.setattr(mover, "_BATCH", 1)
    monkeypatch.setattr(mover, "time", SimpleNamespace(sleep=meanwhile))

    assert (archive(bank).records, erased, count(sql, "audit_values")) == (3, [3, 0], 2)
    assert other.verify(archives=True).ok


def test_events_stay_until_each_configured_destination_has_them(bank):
    hook = serve(bank, events="approval_required")
    hook.answers(reply(status=503))
    bank.router.audit.seal()
    asked = ask(bank)

    assert "destination hook" in archive(bank).stopped
    hook.answers(reply())
    bank.restart()
    hook.requests.clear()
    bank.clock.advance(days=1)
    assert bank.router.events.deliver()[0].state == "current"
    assert archive(bank).stopped is None and bank.records(kind="refusal") == []
    later = ask(bank)
    bank.restart()
    assert approval_ids(hook)[-1] == later != asked
    with refused("audit_unavailable", "archived"):
        list(bank.router.audit.feed(0))


def test_a_run_remembers_its_archived_reads(bank):
    bank.add("core", QUOTE, data_classification="restricted")
    bank.add("outside", QUOTE, data_classification="public")
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + (EXAMPLES / "restricted-data.cedar").read_text()))
    caller = Caller(agent="advisor", user="u1")
    bank.router.toolbox(caller, run_id="one").call_api("core/quote", {"symbol": "A"})
    archive(bank)
    bank.router.audit.erase(value="A", reason="request 9")

    assert bank.records(kind="intent") == []
    with refused("denied", "restricted-data-stays-inside"):
        bank.open().toolbox(caller, run_id="one").call_api("outside/quote", {"symbol": "A"})
    assert bank.router.toolbox(caller, run_id="two").call_api("outside/quote", {"symbol": "A"}).status == 200


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        ("DELETE FROM audit_archives", "removed"),
        ("UPDATE audit_archives SET size = 4", "removed"),
        ("DELETE FROM audit_checkpoints WHERE size = 3", "rewritten"),
        ("DELETE FROM audit_values", "changed"),
        ("DELETE FROM audit_stubs", "changed"),
        ("UPDATE audit_stubs SET user_id = 'bob'", "changed"),
    ],
)
def test_damage_to_what_stays_is_a_fault(bank, sql, damage, kind):
    write(bank)
    archive(bank)
    sql.execute(text(damage))

    assert bank.router.audit.verify(archives=True).fault.kind == kind


def test_a_damaged_or_missing_file_is_named_and_stops_nothing_else(bank):
    audit, checkpoints = bank.router.audit, write(bank)
    first = bank.records()[0].id
    path = audit.archives.folder / archive(bank).files[0].file
    whole = path.read_bytes()

    for damaged in (whole.replace(b'"ann"', b'"bob"'), whole.replace(b'"at"', b'"ta"'), whole[:-200], b"", b"\xff"):
        path.write_bytes(damaged)
        assert path.name in audit.verify(archives=True).fault.message
        assert not audit.verify(checkpoints[0]).ok
        with refused("audit_unavailable", path.name):
            bank.router.compliance.explain(first)
    path.unlink()
    with refused("not_found", path.name, "audit.archive_folder"):
        bank.router.compliance.explain(first)
    assert audit.verify(checkpoints[-1]).ok
    assert audit.erase(user="ann", reason="request 9").records == 3


def test_nothing_is_lost_to_a_fault_or_a_folder_that_cannot_be_written(bank, sql):
    write(bank)
    blocker = bank.write("home/archive", "A file, where the folder should be.")
    with refused("invalid_settings", "audit.archive_folder"):
        archive(bank)
    blocker.unlink()
    sql.execute(text("UPDATE audit_records SET user_id = 'bob' WHERE seq = 2"))
    with refused("audit_unavailable", "fault"):
        archive(bank)

    assert (count(sql, "audit_records"), bank.router.audit.archives.list()) == (3, [])


def test_a_query_of_an_archived_period_says_so(bank, cli):
    bank.clock.advance(days=-20 * 365)
    write(bank)
    until = bank.clock.now().isoformat()

    assert "Archived 3 records" in cli("audit", "archive", "--until", until)[1]

    assert len(json.loads(cli("audit", "archives", "--json")[1])) == 1
    for command in (["list", "--kind", "ask"], ["report", "callers"]):
        assert "are archived" in cli("audit", *command)[2]
        assert "archived" not in cli("audit", *command, "--since", until)[2]
        status, _, error = cli("audit", *command, "--until", until)
        assert status and "period is archived" in error
    query = "SELECT ?record { ?record a audit:Record }"
    assert "are archived" in cli("sparql", "--audit-since", "2000-01-01", query)[2]
    assert "--archives" in cli("audit", "verify")[2]
    assert "4 sealed records" in cli("audit", "verify", "--archives")[1]
    with refused("invalid_arguments", "incomplete"):
        bank.router.audit.bundle(None, None, bank.folder / "all.jsonl")


def test_rest_and_the_console_say_so_too(bank):
    write(bank)
    archive(bank)
    with serving(bank.router) as served, signed_in(served, "auditor") as console:
        headers = served.headers("auditor")
        page = served.http.get("/v1/audit/records", params={"kind": "ask"}, headers=headers).json()
        verified = served.http.post("/v1/audit/verify", json={"archives": True}, headers=headers).json()

        assert page["items"] == [] and "are archived" in page["archived"]
        assert (verified["ok"], verified["archived"], verified["skipped"]) == (True, 3, 0)
        assert "are archived" in console.get("/console/audit").text


def test_verification_starts_from_a_checkpoint(bank, sql):
    audit, checkpoints = bank.router.audit, write(bank, 4)

    def verified(number):
        return audit.verify(checkpoints[number - 1], from_checkpoint=True)

    sql.execute(text("UPDATE audit_records SET user_id = 'bob' WHERE seq = 2"))
    assert (verified(2).ok, verified(2).sealed, verified(2).skipped) == (True, 2, 2)
    assert verified(1).fault.position == 2
    sql.execute(text("DELETE FROM audit_links WHERE position = 4"))
    assert (verified(2).fault.kind, verified(4).fault.kind) == ("cut", "cut")
    with refused("invalid_arguments", "give one"):
        audit.verify(from_checkpoint=True)
