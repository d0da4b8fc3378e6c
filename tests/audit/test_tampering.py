"""What someone with the database, and without the keys, cannot do unnoticed."""

import json
import time
from dataclasses import replace
from datetime import timedelta

import pytest

from router.audit import Event, chain, sealer, verify_bundle
from tests.support.bank import Bank, refused

COPY = "INSERT INTO audit_records (id, at, kind, body, mac, sealed) SELECT 'forged', at, kind, {} FROM audit_records"
EDIT = "UPDATE audit_records SET body = CAST(replace(CAST(body AS TEXT), 'advisor', 'someone') AS BLOB)"
THIRD = "record_id = (SELECT id FROM audit_records WHERE seq = 3)"


def swap(table, column):
    moves = ((3, -1), (4, 3), (-1, 4))
    return ";".join(f"UPDATE {table} SET {column} = {to} WHERE {column} = {old}" for old, to in moves)


def write(bank, count=1):
    ids = []
    for _ in range(count):
        ids.append(bank.router.audit.write(Event(kind="find", agent="advisor"), {"intent": "pay Jane"}))
        bank.clock.advance(hours=1)
    return ids


@pytest.fixture
def ids(bank, monkeypatch):
    """Six records, under two checkpoints. Nothing is sealed behind the test's back."""
    monkeypatch.setattr(sealer, "_PERIOD_S", 3600)
    made = []
    for count in (2, 4):
        made += write(bank, count)
        bank.router.audit.seal()
    return made


@pytest.mark.parametrize(
    ("statements", "kind", "words"),
    [
        (f"{EDIT} WHERE seq >= 3", "changed", "body"),
        ("UPDATE audit_records SET body = 7 WHERE seq = 3", "changed", "body"),
        ("UPDATE audit_records SET agent = 'someone' WHERE seq = 3", "changed", "`agent`"),
        ("UPDATE audit_records SET at = 0 WHERE seq = 3", "changed", "`at`"),
        ("UPDATE audit_records SET id = 'other' WHERE seq = 3", "changed", "`id`"),
        ("UPDATE audit_records SET sealed = 0 WHERE seq = 3", "changed", "unsealed"),
        (f"UPDATE audit_values SET ciphertext = zeroblob(60) WHERE {THIRD}", "changed", "personal values"),
        (f"UPDATE audit_values SET key_id = 'other' WHERE {THIRD}", "changed", "personal values"),
        (f"DELETE FROM audit_values WHERE {THIRD}", "changed", "no erasure"),
        (
            f"INSERT INTO audit_erasures SELECT id, id, mac FROM audit_records; DELETE FROM audit_values WHERE {THIRD}",
            "changed",
            "no erasure",
        ),
        ("DELETE FROM audit_terms WHERE seq = 3", "changed", "search terms"),
        ("DELETE FROM audit_records WHERE seq = 3", "removed", "link"),
        (swap("audit_records", "seq"), "reordered", "where it was sealed"),
        (f"{swap('audit_records', 'seq')}; {swap('audit_links', 'seq')}", "reordered", "does not follow"),
    ],
)
def test_the_first_record_tampered_with_is_named(bank, ids, sql, statements, kind, words):
    assert bank.router.audit.verify().ok
    sql(statements)

    found = bank.router.audit.verify()

    assert (found.ok, found.fault.kind, found.fault.record_id, found.fault.position) == (False, kind, ids[2], 3)
    assert words in found.fault.message


@pytest.mark.parametrize(
    ("statements", "kind", "position"),
    [
        ("DELETE FROM audit_records WHERE seq = 3; DELETE FROM audit_links WHERE seq = 3", "removed", 3),
        (swap("audit_links", "position"), "reordered", 3),
        ("DELETE FROM audit_records WHERE seq > 4; DELETE FROM audit_links WHERE seq > 4", "cut", 5),
        ("DELETE FROM audit_checkpoints WHERE size = 6", "rewritten", 3),
        ("UPDATE audit_checkpoints SET at = at + 1", "rewritten", 1),
    ],
)
def test_tampering_with_the_chain_is_placed(bank, ids, sql, statements, kind, position):
    sql(statements)

    fault = bank.router.audit.verify().fault

    assert (fault.kind, fault.position) == (kind, position)


@pytest.mark.parametrize("columns", ["body, mac, 0", "body, mac, 1", "CAST('{}' AS BLOB), mac, 0"])
def test_a_forged_row_is_never_sealed_and_stops_nothing(bank, ids, sql, columns):
    sql(f"{COPY.format(columns)} WHERE seq = 3")
    write(bank)

    assert bank.router.audit.checkpoint().size == 7
    fault = bank.router.audit.verify().fault
    assert (fault.kind, fault.record_id) == ("inserted", "forged")


def test_the_tail_is_counted_and_cannot_be_edited(bank, ids, sql):
    tail = write(bank, 2)
    found = bank.router.audit.verify()
    assert (found.ok, found.sealed, found.unsealed) == (True, 6, 2)

    sql(f"{EDIT} WHERE seq = 8")

    assert bank.router.audit.verify().fault.record_id == tail[1]


def test_a_chain_hashed_anew_is_not_signed_by_later_sealing(bank, ids, sql):
    sql("DELETE FROM audit_records WHERE seq = 3; DELETE FROM audit_links")
    head = chain.START
    for position, (seq, record_id, body) in enumerate(sql("SELECT seq, id, body FROM audit_records ORDER BY 1"), 1):
        head = chain.extend(head, seq, chain.digest(body))
        sql(f"INSERT INTO audit_links VALUES ({position}, {seq}, '{record_id}', x'{head.hex()}')")
    sql(f"UPDATE audit_checkpoints SET size = 5, hash = '{head.hex()}' WHERE size = 6")
    write(bank)

    with refused("audit_unavailable", "signature is not valid"):
        bank.router.audit.checkpoint()
    assert bank.router.audit.verify().fault.kind == "rewritten"


def test_only_a_checkpoint_kept_elsewhere_shows_a_clean_cut(bank, ids, sql):
    audit = bank.router.audit
    kept = audit.checkpoint()
    assert audit.verify(kept).ok
    sql("DELETE FROM audit_records WHERE seq > 2; DELETE FROM audit_links WHERE seq > 2")
    sql("DELETE FROM audit_checkpoints WHERE size > 2")

    assert audit.verify().ok
    assert audit.verify(kept).fault.kind == "cut"
    write(bank, 5)
    audit.seal()
    assert audit.verify(kept).fault.kind == "rewritten"
    assert "did not sign" in audit.verify(replace(kept, size=2)).fault.message


@pytest.mark.slow
def test_records_are_sealed_in_the_background_and_at_close(bank):
    write(bank)
    for _ in range(600):
        if bank.router.audit.verify().sealed:
            break
        time.sleep(0.05)
    assert bank.router.audit.verify().sealed == 1

    write(bank)
    bank.restart()

    assert bank.router.audit.verify().sealed == 2


@pytest.fixture
def bundle(bank, ids):
    times = [one.at for one in bank.records()]
    assert bank.router.audit.bundle(times[1], times[4], bank.folder / "bundle.jsonl").records == 3
    return bank.folder / "bundle.jsonl"


def test_a_bundle_shows_its_period_alone(bank, ids, bundle, tmp_path_factory):
    lines = [json.loads(line) for line in bundle.read_text().splitlines()]

    assert [line["record"]["id"] for line in lines if "record" in line] == ids[1:4]
    assert "Jane" not in bundle.read_text()
    assert verify_bundle(bundle, bank.router.audit.public_key()).records == 3
    other = Bank(tmp_path_factory.mktemp("other"))
    assert "not signed with this key" in verify_bundle(bundle, other.router.audit.public_key()).fault
    other.close()


def hidden(line):
    start, _, body = line.partition(b'"record":')
    return start + b'"digest":"%s"}\n' % chain.digest(body[:-2]).hex().encode()


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: [line.replace(b"advisor", b"someone") for line in lines],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [lines[0], lines[2], lines[1], *lines[3:]],
        lambda lines: [lines[0], hidden(lines[1]), *lines[2:]],
        lambda lines: [lines[0].replace(b'"since":"2031', b'"since":"2030'), *lines[1:]],
        lambda lines: lines[:-1],
        lambda lines: [*lines, lines[1]],
        lambda lines: [],
    ],
)
def test_a_changed_bundle_fails(bank, bundle, change):
    bundle.write_bytes(b"".join(change(bundle.read_bytes().splitlines(keepends=True))))

    assert not verify_bundle(bundle, bank.router.audit.public_key()).ok


def test_a_bundle_can_be_empty_and_is_never_of_a_faulty_log(bank, ids, sql):
    audit, file = bank.router.audit, bank.folder / "bundle.jsonl"
    audit.bundle(bank.clock.now() + timedelta(days=1), None, file)
    found = verify_bundle(file, audit.public_key())
    assert (found.ok, found.records) == (True, 0)
    with refused("invalid_arguments", "cannot be written"):
        audit.bundle(None, None, bank.folder / "missing" / "bundle.jsonl")

    sql("UPDATE audit_records SET at = 0 WHERE seq = 6")

    with refused("audit_unavailable", ids[5]):
        audit.bundle(None, None, file)


def test_commands_prove_the_log(bank, ids, cli, sql):
    kept, key = bank.write("kept", cli("audit", "checkpoint")[1]), bank.write("key", cli("audit", "public-key")[1])
    file = bank.folder / "bundle.jsonl"
    assert cli("audit", "verify", "--checkpoint", kept)[0] == 0
    assert "cannot be read" in cli("audit", "verify", "--checkpoint", key)[2]
    assert "4 records" in cli("audit", "bundle", "--since", "2031-03-04T14:00", "-o", file)[1]

    sql(f"{EDIT} WHERE seq = 3")
    status, output, _ = cli("audit", "verify", "--json")
    assert (status, json.loads(output)["fault"]["record_id"]) == (1, ids[2])

    bank.restart()
    bank.home.rename(bank.folder / "gone")
    assert cli("audit", "verify-bundle", file, "--key", key)[0] == 0
    assert cli("audit", "verify-bundle", kept, "--key", key)[0] == 1
    assert not bank.home.exists()
