"""A home made by any release opens whole. Its providers and sources are gone, so nothing here calls or syncs."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from router import Caller, Router
from router.audit import verify_bundle
from router.cli import main
from tests.release.make_home import unpack
from tests.support.bank import FakeClock

CALLER = Caller(agent="advisor", user="u17")
RELEASES = ["0.1.0", "0.2.0"]


@pytest.fixture(scope="module", params=RELEASES)
def home(request, tmp_path_factory):
    return unpack(request.param, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def expected(home):
    return json.loads((home / "expected.json").read_text())


@pytest.fixture(scope="module")
def router(home):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr("sys.argv", ["router", "--home", str(home), "db", "upgrade"])
        main()
    assert not ended.value.code
    with Router.open(home, variables=False) as opened:
        yield opened


def test_operations_are_listed_found_and_described(router, expected):
    tools = router.toolbox(CALLER)

    assert sorted(one.id for one in router.operations()) == expected["operations"]
    assert "PriceTick" in tools.find("latest stock price").candidates[0].operation.provides
    assert all(str(tools.describe(name)).startswith(name) for name in expected["operations"])
    assert "creditorIban" in str(tools.describe("corebank/createPayment"))


def test_graph_answers_for_now_and_for_the_past(router):
    query = "SELECT ?owner { api:finnhub r:owner ?owner }"
    answers = [router.sparql_serialized(query, ["csv"], at=at).content for at in (None, 3)]

    assert [answer.split()[1] for answer in answers] == [b"markets", b"market-data"]


def test_policy_decides_as_it_did(router):
    assert router.policy.check(CALLER, "finnhub/quote", {"symbol": "AAPL"}).rules == ("everyone",)
    assert "no-restricted-data" in router.policy.check(CALLER, "corebank/listAllAccounts").rules


def test_approval_notes_syncs_and_proposal_are_kept(router):
    (approval,) = [one for one in router.approvals.list(None) if one.agent == CALLER.agent]
    (proposal,) = router.review.list()

    assert (approval.state, approval.decided_by) == ("used", "supervisor")
    assert "2500.00" in str(router.approvals.show(approval.id, actor="auditor").request)
    assert [note.text for note in router.notes.list()] == ["What the ticker tape says."]
    assert [report.actor for report in router.sync_reports()] == ["scheduler"] * 2
    assert "payments" in str(router.review.show(proposal.id).items)
    assert len(router.review.versions("finnhub")) == 2


def test_personal_values_are_revealed(router, expected):
    ids = [record.id for record in router.audit.records(call_id=expected["calls"]["payment"])]

    assert "GB00DEMO00000000001003" in str(router.audit.reveal(ids, reason="A test", actor="auditor"))


def test_payments_are_totalled_and_found_by_their_account(router, expected):
    (moved,) = [one for one in router.compliance.payments("all", actor="auditor") if one.currency == "GBP"]
    (paid,) = router.compliance.records(value="GB00DEMO00000000001003", outcome="ok", api="corebank")

    assert moved.applied == 2500
    assert paid.call_id == expected["calls"]["payment"]


@pytest.mark.parametrize("call", ["quote", "fallback", "payment"])
def test_calls_replay(router, expected, call):
    assert router.compliance.replay(expected["calls"][call], actor="auditor").verdict == "same"


def test_a_page_of_evidence_verifies(router, expected, tmp_path):
    page = router.compliance.evidence(expected["calls"]["payment"], reveal=True, reason="A test", actor="auditor")
    (tmp_path / "page.html").write_bytes(page)

    assert b"GB00DEMO00000000001003" in page and b"supervisor approved it" in page and b"forbid" in page
    assert verify_bundle(tmp_path / "page.html", expected["public_key"]).ok


def test_log_is_whole_and_goes_on(router, expected):
    router.toolbox(CALLER).find("balance")
    router.audit.checkpoint()
    verification = router.audit.verify()

    assert [record.id for record in router.audit.records()][: len(expected["records"])] == expected["records"]
    assert verification.ok and verification.sealed > len(expected["records"])
    assert router.audit.public_key() == expected["public_key"]


@pytest.mark.slow
def test_a_copy_rotates_and_does_without_its_first_key(home, router, expected, tmp_path):
    router.audit.bundle(next(iter(router.audit.records())).at, None, tmp_path / "before.jsonl")
    checkpoint, copy = router.audit.checkpoint(), shutil.copytree(home, tmp_path / "copy")
    with Router.open(copy, variables=False) as rotating:
        rotating.audit.rotate_key(actor="ops")
        assert verify_bundle(tmp_path / "before.jsonl", rotating.audit.public_key()).ok
        rotation = rotating.audit.rotate_key(retire=True, actor="ops")
    Path(rotation.former_root_key).unlink()

    assert rotation.reencrypted and not rotation.unreadable
    with Router.open(copy, variables=False) as rotated:
        assert rotated.audit.verify(checkpoint).ok
        assert verify_bundle(tmp_path / "before.jsonl", expected["public_key"]).ok
        test_approval_notes_syncs_and_proposal_are_kept(rotated)
        test_personal_values_are_revealed(rotated, expected)
        test_payments_are_totalled_and_found_by_their_account(rotated, expected)
        test_calls_replay(rotated, expected, "payment")


@pytest.mark.slow
@pytest.mark.parametrize("retires", ["never", "before", "after"])
def test_a_copy_archives_and_still_explains_and_erases(home, router, expected, tmp_path, retires):
    clock, payment, account = FakeClock(), expected["calls"]["payment"], "GB00DEMO00000000001003"
    checkpoint, story = router.audit.checkpoint(), router.compliance.explain(payment)
    clock.moment = checkpoint.at + timedelta(days=400)
    with Router.open(shutil.copytree(home, tmp_path / "copy"), variables=False, clock=clock) as copy:
        audit = copy.audit
        if retires == "before":
            Path(audit.rotate_key(retire=True, actor="ops").former_root_key).unlink()
        done = audit.archives.add(clock.now() - timedelta(days=2), actor="ops")
        if retires == "after":
            Path(audit.rotate_key(retire=True, actor="ops").former_root_key).unlink()

        assert (done.records, done.stopped) == (checkpoint.size - expected.get("archived", 0), None)
        assert not {record.id for record in audit.records()} & set(expected["records"])
        key = expected["public_key"] if retires == "after" else audit.public_key()
        assert verify_bundle(audit.archives.folder / done.files[0].file, key).ok
        assert copy.compliance.explain(payment) == story
        assert copy.compliance.replay(payment, actor="auditor").verdict == "same"
        assert account in str(copy.compliance.explain(payment, reveal=True, reason="A test", actor="auditor"))
        assert audit.erase(value=account, reason="A request", actor="dpo").records
        assert account not in str(copy.compliance.explain(payment, reveal=True, reason="A test", actor="auditor"))
        assert audit.verify(checkpoint, archives=True).ok
