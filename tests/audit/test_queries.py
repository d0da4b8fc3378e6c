"""Finding records."""

from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import Engine, event

from router.audit import Event, queries
from tests.support.bank import refused

FILTERS = {
    "call_id": "c",
    "run_id": "r",
    "trace_id": "t",
    "agent": "a",
    "user": "u",
    "api": "pay",
    "version": 2,
    "operation": "pay/send",
    "outcome": "denied",
    "kind": "refusal",
}


def found(bank, **filters):
    return [one.id for one in bank.records(**filters)]


def test_each_filter_chooses_its_records(bank):
    wanted = bank.router.audit.write(Event(**FILTERS))
    bank.router.audit.write(Event(kind="find"))

    for _ in ("before sealing", "after"):
        for name, value in (FILTERS | {"record_id": wanted}).items():
            assert found(bank, **{name: value}) == [wanted]
        bank.router.audit.seal()
    assert found(bank, **FILTERS | {"agent": "other"}) == found(bank, version=2**70) == found(bank, user="\ud800") == []


@pytest.mark.parametrize("filters", [{}, {"kind": ("find", "ask")}, {"call_id": "c"}, {"value": 7}])
def test_pages_and_periods_neither_skip_nor_repeat(bank, monkeypatch, filters):
    monkeypatch.setattr(queries, "_PAGE", 2)
    start, ids = bank.clock.now(), []
    for number in range(9):
        ids.append(bank.router.audit.write(Event(kind=("find", "ask")[number % 2], call_id="c"), {"n": 7}))
        bank.clock.advance(hours=number % 3 == 2)
        if number == 4:
            bank.router.audit.seal()
    period = filters | {"since": start + timedelta(hours=1), "until": start + timedelta(hours=2)}

    assert found(bank, **filters) == ids
    assert found(bank, **filters, last=3) == ids[6:]
    assert found(bank, **filters, after=ids[1], limit=3) == ids[2:5]
    assert found(bank, **filters, before=ids[7], newest_first=True) == ids[6::-1]
    assert found(bank, **period) == found(bank, **period, after=ids[0], before=ids[8]) == ids[3:6]
    assert found(bank, **period, after=ids[3], newest_first=True) == [ids[5], ids[4]]


def test_a_record_that_is_sealed_during_a_query_is_found_once(bank):
    audit, asked = bank.router.audit, []
    wanted = audit.write(Event(**FILTERS))

    def seal_before_the_second(connection, cursor, statement, *_):
        if "audit_records.agent =" in statement:
            asked.append(statement)
            if len(asked) == 2:
                audit.seal()

    event.listen(Engine, "before_cursor_execute", seal_before_the_second)
    try:
        assert (found(bank, agent="a"), len(asked)) == ([wanted], 2)
    finally:
        event.remove(Engine, "before_cursor_execute", seal_before_the_second)


def test_a_value_is_found_however_it_was_written(bank):
    values = [
        {"amount": "100.00"},
        {"body": [{"amount": Decimal("1E+2")}]},
        {"intent": "Pay JANE Doe £1,000.50 from 00123."},
        {"intent": "Doe or Jane", "amount": 1000},
        {"many": [f"w{number}" for number in range(999)]},
    ]
    ids = [bank.router.audit.write(Event(kind="find"), one) for one in values]

    assert found(bank, value=100) == found(bank, value="100.0") == ids[:2]
    assert found(bank, value="jane doe") == found(bank, value=1000.5) == found(bank, value="00123") == [ids[2]]
    assert found(bank, value="Jane") == ids[2:4]
    assert found(bank, value="w0") == found(bank, value="w998") == [ids[4]]
    assert found(bank, value=123) == found(bank, value="amount") == []


def test_no_query_scans_or_sorts_more_than_the_unsealed_tail(bank, sql):
    audit, now, plans = bank.router.audit, bank.clock.now(), []
    record = audit.write(Event(**FILTERS), {"n": "two words"})

    def explain(connection, cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and "FROM audit_checkpoints" not in statement:
            steps = [step[3] for step in cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)]
            if "ix_audit_records_unsealed" in steps[0] and "TEMP B-TREE" in steps[-1]:
                steps.pop()
            plans.extend(steps)

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        for name, value in (FILTERS | {"record_id": record, "value": "two words", "since": now}).items():
            for more in ({}, {"since": now, "until": now + timedelta(1)}, {"before": record, "newest_first": True}):
                found(bank, **more | {name: value})
        audit.unsettled()
        audit.holds.list()
        assert [one for one in plans if "TEMP B-TREE" in one or ("SCAN audit" in one and "unsealed" not in one)] == [
            "SCAN audit_holds"
        ]
        plans.clear()
        found(bank, call_id="c", kind="refusal", api="pay", since=now)
        assert plans == ["SEARCH audit_records USING INDEX ix_audit_records_call_id (call_id=?)"]
    finally:
        event.remove(Engine, "before_cursor_execute", explain)


def test_bad_filters_are_refused(bank):
    for filters in ({"since": datetime.fromisoformat("2031-01-01")}, {"value": "?!"}, {"version": "2"}):
        with refused("invalid_arguments"):
            bank.router.audit.records(**filters)
    with refused("not_found"):
        bank.router.audit.records(after="nothing")
