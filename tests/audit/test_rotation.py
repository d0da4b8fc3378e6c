"""Rotating and retiring keys: what carries on, and what a leaked key can no longer do."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import LargeBinary, select

from router import Caller
from router.audit import Event, chain, people, rows, search_terms, verify_bundle
from router.audit.reencryption import Reencrypter
from router.audit.verification import Verifier
from router.keyring import ring
from router.keyring.columns import ENCRYPTED
from router.store.tables import metadata
from tests.gateway.test_totals import FACTS, limit, pay
from tests.store.test_archives import IBAN, archive, write
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, refused
from tests.support.server import serving, signed_in

NOT_ENCRYPTED = {
    *("documents.content", "versions.manifest", "operations.card", "proposals.moves", "proposals.items"),
    *("proposals.progress", "sources.state", "sync_reports.report", "vectors.vector", "quotas.uses"),
    *("approvals.progress", "workflow_runs.writes", "api_keys.body", "audit_records.body", "audit_records.mac"),
    *("audit_links.hash", "audit_erasures.mac", "audit_stubs.commitment", "audit_stubs.mac"),
}
ROTATED_APART = {"audit_values.ciphertext", "deployment.keyring"}
BODY = {"body": {"amount": 5, "currency": "GBP", "to": "Okafor"}}


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(ring, "LEASE_S", 0)


@pytest.fixture
def audit(bank):
    """The log of a home that has made one keyed payment."""
    bank.add("pay", PAY)
    bank.toolbox(user="u17").call_api("pay/pay", BODY, idempotency_key="k")
    bank.router.audit.seal()
    return bank.router.audit


def change(bank, statement, *values):
    with closing(sqlite3.connect(bank.home / "router.db", isolation_level=None)) as connection:
        connection.execute(statement, values)


def test_every_binary_column_is_reencrypted_or_known_to_be_in_clear():
    columns = [column for table in metadata.tables.values() for column in table.c]
    binary = {str(column) for column in columns if isinstance(column.type, LargeBinary)}

    unknown = binary - NOT_ENCRYPTED - ROTATED_APART - set(map(str, ENCRYPTED))

    assert not unknown, "Add an encrypted column to router/keyring/columns.py, and any other to NOT_ENCRYPTED."


def test_retiring_moves_every_encrypted_column(bank, audit):
    database, keys = audit._database, audit.keys
    old = keys.current().encryption.id
    with database.write() as connection:
        for number, column in enumerate(ENCRYPTED):
            required = [one for one in column.table.c if not one.nullable]
            row = {one.name: one.type.python_type() for one in required} | {column.name: keys.encrypt(f"r{number}", 7)}
            connection.execute(column.table.insert(), row | {column.table.primary_key.c[0].name: f"r{number}"})

    audit.rotate_key(retire=True)

    with database.read() as connection:
        for number, column in enumerate(ENCRYPTED):
            stored = connection.scalar(select(column).where(column.table.primary_key.c[0] == f"r{number}"))
            assert keys.decrypt(f"r{number}", stored) == 7
        for table in metadata.tables.values():
            if table.name not in ("audit_checkpoints", "audit_records"):
                assert old not in str(connection.execute(select(table)).all()), table.name


@pytest.mark.slow
@pytest.mark.parametrize("retire", [False, True])
def test_evidence_values_searches_and_keyed_writes_carry_on(bank, audit, retire):
    checkpoint, pem, old, new = audit.checkpoint(), audit.public_key(), bank.folder / "old", bank.folder / "new"
    audit.bundle(None, None, old)
    token = bank.router.keys.create("advisor", roles=["agent"])[1]
    bank.toolbox(user="u18").call_api("pay/pay", {"body": {"to": "Gone"}})
    audit.erase(user="u18", reason="request")
    hold = audit.holds.add(user="u17", reason="case")
    bank.clock.advance(seconds=5)

    rotation = bank.open().audit.rotate_key(retire=retire, reason="yearly", actor="ops")

    bank.toolbox(user="u17").call_api("pay/pay", BODY, idempotency_key="k")
    bank.toolbox(user="u17").call_api("pay/pay", BODY, idempotency_key="another")
    assert len(bank.provider("pay").requests) == 3
    found = [record.id for record in audit.records(kind="intent", value="Okafor")]
    assert str(audit.reveal(found, reason="case")).count("Okafor") == len(found) == 2
    assert bank.router.keys.verify(token).name == "advisor"
    assert audit.holds.list() == [hold]
    assert audit.verify(checkpoint).ok and audit.checkpoint().key_id != checkpoint.key_id
    audit.bundle(None, bank.clock.now(), new)
    assert verify_bundle(old, pem).ok and verify_bundle(new, audit.public_key()).ok and not verify_bundle(new, pem).ok
    assert verify_bundle(old, audit.public_key()).ok != retire
    assert verify_bundle(old, audit.public_key(retired=True)).ok
    recorded = [(record.outcome, record.actor) for record in audit.records(kind="rotation")]
    assert recorded == [(step, "ops") for step in (["retiring", "reencrypted", "retired"] if retire else ["rotated"])]
    audit.holds.release(hold.id, reason="closed")
    assert audit.erase(value="Okafor", reason="request").stored_calls == 2
    assert bank.records(value="Okafor") == [] and audit.verify().ok
    assert rotation.state == ("retired" if retire else "rotated")


@pytest.mark.slow
def test_approvals_limits_and_totals_carry_on_without_the_old_root_key(bank):
    once = QUOTE, {"rate_limits": "1/day"}
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", bank=(PAY, {"facts": FACTS}), quotes=once)
    bank.approved(bank.router.limits.load(bank.write("limits.toml", limit("payee", "900 GBP/day")), actor="admin"))
    assert pay(bank.tools, 500) == "ok"
    bank.tools.call_api("quotes/quote", {"symbol": "A"})
    with refused("approval_required") as waiting:
        bank.tools.call_api("bank/pay", {"body": {"amount": 5000, "currency": "GBP", "to": "Okafor"}})

    rotation = bank.router.audit.rotate_key(retire=True, actor="ops")
    bank.restart()
    Path(rotation.former_root_key).unlink()

    assert pay(bank.tools, 500) == "approval_required"
    with refused("rate_limited"):
        bank.tools.call_api("quotes/quote", {"symbol": "A"})
    bank.tools.resume(bank.router.approve(waiting.value.approval_id, actor="sam").id)
    assert [int(one.json["amount"]) for one in bank.provider("bank").requests] == [500, 5000]


@pytest.mark.slow
def test_records_are_archived_before_and_after_their_keys_are_retired(bank):
    audit, [kept, *_] = bank.router.audit, write(bank)
    [before] = archive(bank).files
    write(bank, user="bob")
    cut = bank.clock.now()
    bank.clock.advance(days=2)

    assert audit.rotate_key(retire=True).reencrypted == 6
    [after] = audit.archives.add(cut).files

    assert audit.verify(kept, archives=True).ok
    assert verify_bundle(audit.archives.folder / before.file, audit.public_key(retired=True)).ok
    assert verify_bundle(audit.archives.folder / after.file, audit.public_key()).ok
    assert audit.erase(user="ann", reason="request").records == 3
    assert audit.erase(value=IBAN, reason="request").records == 3
    assert audit.verify(archives=True).ok


def test_a_verification_that_a_retirement_overtakes_finds_no_fault(bank, audit, monkeypatch):
    audit.erase(user="u17", reason="request")
    walk = Verifier._in_chain

    def overtaken(verifier, **bounds):
        bank.open().audit.rotate_key(retire=True)
        return walk(verifier, **bounds)

    monkeypatch.setattr(Verifier, "_in_chain", overtaken)

    assert audit.verify().ok


def test_a_customer_stays_found_and_held_and_a_person_stays_known(bank):
    audit = bank.router.audit
    write(bank)
    hold = audit.holds.add(customer="c-ann", reason="case")
    people.link(audit, ["sub-1", "sub-2"], "ann")

    audit.rotate_key(retire=True)

    assert len(bank.records(customer="c-ann")) == 3 and audit.holds.list(customer="c-ann") == [hold]
    assert audit.erase(user="ann", reason="request").held == 3
    with audit._database.read() as connection:
        assert people.are_one_person(connection, audit, ["sub-1"], ["sub-2"])


def test_a_replica_within_its_lease_reads_what_newer_keys_wrote(bank, audit, monkeypatch):
    monkeypatch.setattr(ring, "LEASE_S", 3600)
    audit.keys.latest()
    other = bank.open()
    other.audit.rotate_key()
    other.toolbox(Caller(agent="advisor")).call_api("pay/pay", BODY, idempotency_key="new")

    bank.tools.call_api("pay/pay", BODY, idempotency_key="new")

    assert len(bank.provider("pay").requests) == 2
    assert audit.verify(other.audit.checkpoint()).ok


@pytest.mark.slow
@pytest.mark.parametrize("step", ["_personal_values", "_stored_calls", "_api_keys"])
def test_an_interrupted_retirement_serves_and_is_resumed(bank, audit, cli, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Reencrypter, step, interrupt)
        audit.rotate_key(retire=True)
    bank.tools.call_api("pay/pay", BODY)
    assert len(bank.records(kind="intent", value="Okafor")) == 2 and audit.verify().ok

    status, output, _ = cli("audit", "rotate-key")

    assert status == 0 and "resumed" in output
    states = [key["state"] for key in json.loads(cli("audit", "keys", "--json")[1]) if key["purpose"] == "encryption"]
    assert states == ["current", "retired"]
    assert len(bank.records(kind="intent", value="Okafor")) == 2 and audit.verify().ok


def test_a_retired_key_finds_no_word_and_makes_no_record_or_api_key(bank, audit):
    leaked = audit.keys.current()
    key, token = bank.router.keys.create("advisor", roles=["agent"])
    with audit._database.read() as connection:
        stamped = connection.scalar(select(metadata.tables["api_keys"].c.hash))
    change(bank, "UPDATE api_keys SET hash = ?", leaked.unstamp(stamped))
    assert bank.router.keys.verify(token), "The first release stored no MAC."

    audit.rotate_key(retire=True)

    assert bank.router.keys.verify(token).name == key.name
    for forged in (stamped, leaked.unstamp(stamped)):
        change(bank, "UPDATE api_keys SET hash = ?", forged)
        assert bank.router.keys.verify(token) is None
    row, _ = rows.build_rows(leaked, Event(kind="find"), None, bank.clock.now())
    with audit._database.write() as connection:
        terms = set(connection.scalars(select(metadata.tables["audit_terms"].c.term)))
        connection.execute(metadata.tables["audit_records"].insert(), row)
    assert terms and terms.isdisjoint(search_terms.of_values(leaked, "Okafor"))
    audit.seal()
    assert (audit.verify().fault.kind, audit.verify().fault.record_id) == ("inserted", row["id"])


def test_a_chain_that_only_a_retired_key_signs_is_refused(bank, audit):
    leaked = audit.keys.current()
    audit.rotate_key(retire=True)
    head = audit.checkpoint()
    forged = chain.CheckpointSigner(leaked, head.origin).checkpoint(head.size, bytes.fromhex(head.hash), head.at)

    statement = "UPDATE audit_checkpoints SET key_id = ?, signature = ? WHERE size = ?"
    change(bank, statement, forged.key_id, forged.signature, head.size)

    assert audit.verify().fault.kind == "rewritten"
    with refused("audit_unavailable", "signature is not valid"):
        audit.checkpoint()


@pytest.mark.slow
def test_a_console_session_outlasts_a_rotation_and_ends_with_its_key(bank, audit):
    with serving(bank.router) as served, signed_in(served, "admin") as client:
        audit.rotate_key()
        assert client.get("/console/sync", follow_redirects=False).status_code == 200
        audit.rotate_key(retire=True)
        assert client.get("/console/sync", follow_redirects=False).status_code == 303


def test_a_replica_without_the_new_root_key_sends_nothing_until_it_comes(bank, audit):
    other = bank.open()
    root = Path(other.audit.rotate_key(retire=True).root_key)
    aside = shutil.move(root, bank.folder)

    with refused("audit_unavailable", root.name):
        bank.tools.call_api("pay/pay", BODY)
    shutil.move(aside, root)
    bank.tools.call_api("pay/pay", BODY)

    assert len(bank.provider("pay").requests) == 2


def test_a_damaged_value_is_counted_and_stops_nothing(bank, audit, cli):
    change(bank, "UPDATE idempotency SET result = x'00'")

    status, output, _ = cli("audit", "rotate-key", "--retire")

    assert status == 1 and "1 damaged" in output and "are retired" in output


def test_an_edited_keyring_stops_calls(bank, audit):
    audit.rotate_key()
    change(bank, "UPDATE deployment SET keyring = substr(keyring, 2)")

    with refused("audit_unavailable", "keyring"):
        bank.tools.call_api("pay/pay", BODY)


def test_one_rotation_runs_at_a_time_and_names_its_actor(bank):
    bank.configure('environment = "prod"')
    audit = bank.router.audit
    with refused("denied"):
        audit.rotate_key()
    with refused("invalid_arguments", "retir"):
        audit.rotate_key(copied=True, actor="ops")
    with audit._database.exclusive("rotation"), refused("conflict", "Another rotation"):
        audit.rotate_key(actor="ops")

    assert {key.state for key in audit.list_keys()} == {"current"}
