"""No request leaves without its record."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.bank import PAY, refused


def traffic(bank, mode):
    bank.restart()
    command = [sys.executable, Path(__file__).with_name("traffic.py"), mode, bank.home]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_a_hundred_kills_leave_no_request_without_a_record(bank):
    provider = bank.add("payments", PAY)

    traffic(bank, "kills")

    audit, intents = bank.router.audit, bank.records(kind="intent")
    values = audit.reveal([one.id for one in intents], reason="test").values()
    received = {one.json["reference"] for one in provider.requests if one.body}
    assert len(received) >= 100
    assert received <= {one["arguments"]["body"]["reference"] for one in values}
    cut_short = {one.call_id for one in intents} - {one.call_id for one in bank.records(kind="outcome")}
    assert cut_short
    assert {one.call_id for one in audit.unsettled()} == cut_short
    assert audit.verify().ok
    assert audit.verify(audit.checkpoint()).sealed == len(bank.records())


@pytest.mark.slow
def test_a_full_disk_sends_nothing(bank):
    provider = bank.add("payments", PAY)

    assert traffic(bank, "full") == ["audit_unavailable"] * 3

    assert [one.json["reference"] for one in provider.requests] == ["before", "after"]
    assert bank.router.audit.verify().ok


def test_a_locked_database_sends_nothing(bank):
    bank.configure("lock_timeout_s = 0.05")
    provider = bank.add("payments", PAY)

    with closing(sqlite3.connect(bank.home / "router.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with refused("audit_unavailable"):
            bank.tools.call_api("payments/pay", {"body": {}})

    assert provider.requests == []
    assert bank.tools.call_api("payments/pay", {"body": {}}).status == 200
