"""One chain for several routers, on each database."""

from concurrent.futures import ThreadPoolExecutor

from router.audit import Event, verify_bundle
from tests.support.bank import PAY, refused
from tests.support.provider import hang_up, reply


def test_two_routers_write_seal_erase_and_verify_at_once(bank):
    logs = [bank.open().audit for _ in range(2)]

    def work(number):
        audit = logs[number % 2]
        audit.write(Event(kind="find", user=f"u{number % 5}"), {"n": number})
        if number % 3 == 0:
            audit.seal()
        if number % 25 == 0:
            audit.erase(user="u0", reason="request 9")
        return audit.verify().fault if number % 10 == 0 else None

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(120))) == {None}

    found = logs[0].verify(logs[1].checkpoint())
    assert (found.ok, found.sealed, found.unsealed) == (True, 125, 0)
    assert [one.user for one in bank.records(value=42)] == ["u2"]


def test_a_record_that_commits_late_is_sealed_after_newer_ones(bank, sql):
    """On PostgreSQL, a row's number is drawn before its commit, so numbers appear out of order."""
    audit = bank.router.audit
    sql.exec_driver_sql("BEGIN")
    audit.append(sql, Event(kind="find"))
    if sql.dialect.name == "sqlite":
        sql.exec_driver_sql("COMMIT")
    audit.write(Event(kind="ask"))
    audit.seal()
    if sql.dialect.name != "sqlite":
        sql.exec_driver_sql("COMMIT")

    assert audit.verify(audit.checkpoint()).sealed == 2
    assert audit.verify().ok


def test_a_call_is_reconciled_bundled_and_expired(bank, sql):
    bank.add("payments", PAY).answers(hang_up, reply())
    audit, start, file = bank.router.audit, bank.clock.now(), bank.folder / "bundle.jsonl"
    with refused("outcome_unknown"):
        bank.tools.call_api("payments/pay", {"body": {"to": "Jane Doe"}}, idempotency_key="k")
    (lost,) = audit.unsettled()
    audit.reconcile(lost.call_id, applied=False, reason="not on the statement")
    bank.tools.call_api("payments/pay", {"body": {"to": "Jane Doe"}}, idempotency_key="k")
    assert len(bank.records(value="jane doe", since=start, before=bank.records(last=1)[0].id)) == 2
    bank.clock.advance(days=8 * 365)
    audit.holds.add(user="other", reason="case 4")

    assert (audit.expire().stored_calls, bank.records(value="Jane")) == (1, [])
    for since in (start, None):
        audit.bundle(since, None, file)
        assert verify_bundle(file, audit.public_key()).records == len(bank.records())
    sql.exec_driver_sql("UPDATE audit_records SET outcome = 'ok' WHERE outcome = 'unknown'")
    assert audit.verify().fault.record_id == lost.id
