"""Making and opening the database."""

from concurrent.futures import ThreadPoolExecutor

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from router.runtime.resources import shipped
from router.store import audit_tables, event_tables, schema
from tests.support.bank import QUOTE, refused


def test_migrations_make_exactly_the_declared_tables(bank, sql):
    bank.open()

    assert event_tables.metadata is audit_tables.metadata
    assert compare_metadata(MigrationContext.configure(sql), audit_tables.metadata) == []
    assert ScriptDirectory(str(shipped("migrations"))).get_current_head() == schema.HEAD


def test_database_refuses_another_environment(bank, monkeypatch):
    bank.open()
    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")

    with refused("invalid_settings", "'dev'", "'prod'"):
        bank.open()


def test_database_url_needs_an_explicit_environment(bank, monkeypatch):
    monkeypatch.delenv("ROUTER_ENVIRONMENT")

    with refused("invalid_settings", "ROUTER_ENVIRONMENT"):
        bank.open()


def test_database_of_a_later_release_is_refused(bank, sql):
    bank.open()
    sql.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with refused("invalid_settings", "9999"):
        bank.open()


def test_routers_that_start_together_share_one_database_and_lose_nothing(bank):
    sources = [bank.source(f"api{number}", QUOTE) for number in range(4)]

    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda source: bank.open().onboard(source), sources))

    assert sorted(report.revision for report in reports) == [1, 2, 3, 4]
    assert sum(1 + len(one.alternatives) for one in bank.tools.find("latest price").candidates) == 4
    assert len(list((bank.home / "keys").iterdir())) == 1


def test_calls_from_many_threads_are_all_recorded(bank):
    bank.add("quotes", QUOTE)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: bank.tools.call_api("quotes/quote", {"symbol": str(n)}), range(300)))

    records = bank.records(api="quotes")
    assert sorted(record.call_id for record in records) == sorted([result.audit_id for result in results] * 2)
    assert bank.records(api="quotes", last=3) == records[-3:]
