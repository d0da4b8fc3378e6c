"""What release 0.2.0 added to a home opens whole. The clock stands at the time when the home was made.

No provider's key is set, so a call that gets as far as `credential_unavailable` was restored and allowed.
"""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from router import Router
from router.admin import database
from router.errors import CredentialUnavailable
from tests.release.later_state import DRAFT, TELLER
from tests.release.make_home import unpack
from tests.support.bank import FakeClock
from tests.support.server import serving, signed_in


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return unpack("0.2.0", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def expected(home):
    return json.loads((home / "expected.json").read_text())


@pytest.fixture(scope="module")
def router(home, expected):
    database.upgrade(home)
    clock = FakeClock()
    clock.moment = datetime.fromisoformat(expected["made_at"])
    with Router.open(home, variables=False, clock=clock) as opened:
        yield opened


def test_the_home_has_rows_in_the_tables_of_its_release(tmp_path):
    with closing(sqlite3.connect(unpack("0.2.0", tmp_path) / "router.db")) as stored:
        tables = [name for (name,) in stored.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        empty = {name for name in tables if not stored.execute(f"SELECT 1 FROM {name}").fetchone()}

    assert empty == {"aliases", "declined", "vectors"}


def test_inferred_entries_keep_their_evidence_and_other_sources_are_described(router):
    tools = router.toolbox(TELLER)

    assert "Group Ledger" in router.manifest_text("ledger")
    assert router.manifest("ledger")["operations"]["POST /payments"]["facts"]["amount"]["money"] == "body.amount"
    assert "branch" in str(tools.describe("branches/openingHours"))
    assert "currency" in str(tools.describe("rates/getRate"))


def test_the_total_still_counts_its_payment(router):
    assert [(one.limit, one.used) for one in router.limits.used("teller")] == [("2000 EUR/day", 120)]


def test_a_conversation_keeps_its_turns_tokens_and_waiting_write(router, expected):
    chat = router.toolbox(TELLER).conversation(expected["conversation"])

    assert chat.history()[0].answer == "Lena Fischer"
    assert router.toolbox(TELLER, run_id=chat.run_id).unmask(expected["name_token"]) == "Lena Fischer"
    assert chat.pending().confirmation.id == expected["confirmation"]
    assert "5.00" in chat.pending().confirmation.text


def test_a_waiting_approval_and_a_waiting_workflow_go_on(router, expected):
    router.approve(expected["approval"], actor="supervisor")

    for waiting in ("approval", "workflow_run"):
        with pytest.raises(CredentialUnavailable, match="FIXTURE_LEDGER_KEY"):
            router.toolbox(TELLER).resume(expected[waiting])


def test_keys_suspensions_holds_and_destinations_are_kept(router, expected):
    assert router.keys.verify(expected["token"]).caller.user == "u23"
    assert router.keys.verify(expected["revoked_token"]) is None
    assert [one.name for one in router.suspensions.list()] == ["retired-bot"]
    assert [one.reason for one in router.audit.holds.list()] == ["A dispute"]
    assert [one.position > expected["archived"] for one in router.events.status()] == [True]
    assert "ledger/getCustomer" in {one.operation for one in router.audit.records(customer="c77")}


def test_the_archive_verifies_with_the_log(router, expected):
    assert sum(one.records for one in router.audit.archives.list()) == expected["archived"] > 0
    assert router.audit.verify(archives=True).ok


@pytest.mark.slow
def test_a_draft_opens_in_the_console(router, expected):
    with serving(router) as served, signed_in(served, "admin", name="writer") as console:
        assert DRAFT in console.get("/console/onboard/draft", params={"id": expected["draft"]}).text
