"""The router's transactions keep their own settings, whatever the URL or the database says."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import bindparam, column, literal_column, make_url, select, table

from router.store.database import Database
from router.store.statements import Statement
from tests.support.bank import QUOTE, refused


def test_a_write_gives_up_on_a_lock_after_the_timeout(database_url):
    with closing(Database(database_url)) as holder, closing(Database(database_url, lock_timeout_s=0.1)) as waiter:
        holder.commit(lambda connection: connection.exec_driver_sql("CREATE TABLE t (n INTEGER UNIQUE)").close())
        with holder.write() as connection:
            connection.exec_driver_sql("INSERT INTO t VALUES (1)")
            with refused("store_unavailable"), waiter.write() as second:
                second.exec_driver_sql("INSERT INTO t VALUES (1)")


def test_a_write_that_fails_leaves_nothing(database_url):
    with closing(Database(database_url)) as database:
        database.commit(lambda connection: connection.exec_driver_sql("CREATE TABLE t (n INTEGER)").close())
        with pytest.raises(KeyError), database.write() as connection:
            connection.exec_driver_sql("INSERT INTO t VALUES (1)")
            raise KeyError
        with database.read() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM t").scalar() == 0


if os.environ.get("ROUTER_TEST_POSTGRES"):

    def test_concurrent_calls_are_all_recorded_under_a_default_of_repeatable_read(bank, sql):
        name = sql.engine.url.database
        sql.exec_driver_sql(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
        provider, tools = bank.add("quotes", QUOTE, rate_limits="1000/minute"), bank.tools

        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda n: tools.call_api("quotes/quote", {"symbol": str(n)}), range(120)))

        assert len(bank.records(kind="outcome", outcome="ok")) == len(provider.requests) == 120
        assert bank.router.audit.verify().ok

    def test_a_single_query_gives_up_on_a_lock_and_leaves_its_connection_usable(database_url):
        query = Statement(select(column("n")).select_from(table("t")).where(column("n") == bindparam("n")))
        awkward = "it's 100%; \\ --"
        with closing(Database(database_url)) as holder, closing(Database(database_url, lock_timeout_s=0.1)) as waiter:
            with holder.write() as connection:
                connection.exec_driver_sql("CREATE TABLE t (n TEXT)")
                connection.exec_driver_sql("INSERT INTO t VALUES (%s)", (awkward,))
            with holder.write() as connection, refused("store_unavailable", "lock timeout"):
                connection.exec_driver_sql("LOCK TABLE t")
                waiter.fetch(query, {"n": awkward})
            assert waiter.fetch(query, {"n": awkward}) == [(awkward,)]

    def test_no_setting_or_prepared_statement_is_left_for_a_poolers_next_client(database_url, sql):
        with closing(Database(database_url)) as database:
            for _ in range(10):
                with database.write() as connection:
                    prepared = connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar()

        assert (prepared, sql.exec_driver_sql("SHOW lock_timeout").scalar()) == (0, "0")


# PgBouncer refuses `options` from any client.
if os.environ.get("ROUTER_TEST_POSTGRES") and not os.environ.get("ROUTER_TEST_PGBOUNCER"):

    @pytest.mark.parametrize("use", ["fetch", "commit"])
    def test_connections_that_the_server_closed_are_replaced_unnoticed(database_url, sql, use):
        one = Statement(select(literal_column("1")))
        with closing(Database(database_url)) as database:
            with database.read(), database.read(), database.read():
                pass
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            ended = sql.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
            assert len(ended.all()) >= 3
            for _ in range(4):
                assert (database.fetch(one) if use == "fetch" else database.commit(one.rows)) == [(1,)]

    @pytest.mark.parametrize("statements_after", [0, 1], ids=["before the commit", "between statements"])
    def test_a_write_whose_connection_is_lost_fails_whole_and_is_not_run_again(database_url, sql, statements_after):
        runs = []

        def work(connection):
            runs.append(connection.exec_driver_sql("INSERT INTO t VALUES (1) RETURNING pg_backend_pid()").scalar())
            assert sql.exec_driver_sql(f"SELECT pg_terminate_backend({runs[-1]}, 5000)").scalar()
            for _ in range(statements_after):
                connection.exec_driver_sql("INSERT INTO t VALUES (2)")

        with closing(Database(database_url)) as database:
            database.commit(lambda connection: connection.exec_driver_sql("CREATE TABLE t (n INTEGER)").close())
            with refused("store_unavailable", "The database failed"):
                database.commit(work)
            with database.read() as connection:
                assert connection.exec_driver_sql("SELECT count(*) FROM t").scalar() == 0
        assert len(runs) == 1

    @pytest.mark.parametrize(("options", "timeout"), [("", "3s"), (" -c lock_timeout=7s", "7s")])
    def test_options_in_the_url_apply_and_change_the_lock_timeout_only_by_naming_it(database_url, options, timeout):
        url = make_url(database_url).update_query_dict({"options": f"-c statement_timeout=9s{options}"})

        with closing(Database(url, lock_timeout_s=3)) as database, database.write() as connection:
            assert connection.exec_driver_sql("SHOW statement_timeout").scalar() == "9s"
            assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == timeout
