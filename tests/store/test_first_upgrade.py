"""A database with schema 0001 and work in progress is upgraded, and the work goes on."""

import json

import pytest
from sqlalchemy import MetaData, create_engine, select

from router import Caller
from router.store import schema
from tests.support.bank import EVERYONE, EXAMPLES, PAY, refused
from tests.support.provider import reply

CALLER = Caller(agent="advisor", user="u17")
TERMS = {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}}}


def pay(bank, amount, key):
    body = {"amount": amount, "currency": "GBP", "to": "Okafor"}
    return bank.router.toolbox(CALLER).call_api("pay/pay", {"body": body}, idempotency_key=key)


def held(bank, amount, key):
    with refused("approval_required") as caught:
        pay(bank, amount, key)
    return caught.value.approval_id


def tables_of(connection):
    metadata = MetaData()
    metadata.reflect(connection)
    return metadata.tables


@pytest.fixture
def first_tables(monkeypatch):
    """The tables that migration 0001 makes."""
    engine = create_engine("sqlite://")
    with engine.begin() as connection, monkeypatch.context() as patch:
        patch.setattr(schema, "HEAD", "0001")
        schema._migrate(connection)
        tables = tables_of(connection)
    engine.dispose()
    return tables


def cut_back(sql, first_tables):
    """Drop what later migrations added, since the released fixture home exists only for SQLite."""
    for name, table in tables_of(sql).items():
        if name not in first_tables:
            table.drop(sql)
            continue
        added = set(table.columns.keys()) - set(first_tables[name].columns.keys())
        for index in table.indexes:
            if added.intersection(index.columns.keys()):
                index.drop(sql)
        for column in added:
            sql.exec_driver_sql(f"ALTER TABLE {name} DROP COLUMN {column}")
    sql.exec_driver_sql("UPDATE alembic_version SET version_num = '0001'")


def rows_of(sql, tables):
    names = tables.keys() - {"alembic_version"}
    return {name: sorted(map(repr, sql.execute(select(tables[name])))) for name in names}


def test_keys_approvals_and_the_log_survive(bank, cli, sql, monkeypatch, first_tables):
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", pay=(PAY, TERMS))
    payee = bank.provider("pay").answers(reply({"id": "p1"}))
    pay(bank, "10.00", "paid")
    waiting, rejected = held(bank, "2500.00", "waiting"), held(bank, "2600.00", "rejected")
    bank.router.approvals.reject(rejected, actor="sam", reason="Not ours")
    bank.restart()
    cut_back(sql, first_tables)
    old_tables = tables_of(sql)
    before = rows_of(sql, old_tables)
    with refused("invalid_settings", "schema 0001", "router db upgrade"):
        bank.open()

    assert json.loads(cli("db", "upgrade", "--json")[1]) == {"before": "0001", "after": schema.HEAD}

    assert rows_of(sql, old_tables) == before
    repeat = pay(bank, "10.00", "paid")
    assert (repeat.repeated, repeat.data, len(payee.requests)) == (True, {"id": "p1"}, 1)
    with refused("denied"):
        pay(bank, "2600.00", "rejected")
    bank.router.approve(waiting, actor="sam")
    assert bank.router.toolbox(CALLER).resume(waiting).status == 200
    assert len(payee.requests) == 2
    bank.router.audit.checkpoint()
    assert bank.router.audit.verify().ok
