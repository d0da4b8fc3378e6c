"""Wherever Ctrl-C strikes, nothing stays locked."""

import gc
import os
import threading
from concurrent.futures import Future
from contextlib import closing

import pytest

from router.runtime import forks
from router.store.database import Database
from tests.support.bank import PAY
from tests.support.interrupting import interruptions

# An interrupt can come before anything owns a new socket or generator, and the collector then says so.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
# Each interrupt costs PostgreSQL a new connection, so fewer places are tried there.
SPACING = 3 if os.environ.get("ROUTER_TEST_POSTGRES") else 1


@pytest.fixture(autouse=True)
def _collect_what_was_dropped():
    """Otherwise the collector would say so during a later test, which does not expect it."""
    yield
    gc.collect()


def in_another_thread(work):
    future = Future()

    def run():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(20)


def add_to_both(connection):
    connection.exec_driver_sql("UPDATE t SET a = a + 1")
    connection.exec_driver_sql("SELECT a FROM t UNION ALL SELECT b FROM t").first()
    connection.exec_driver_sql("UPDATE t SET b = b + 1")


def commit(database):
    database.commit(add_to_both)


def write(database):
    with database.write() as connection:
        add_to_both(connection)


def read(database):
    with database.snapshot() as connection:
        return connection.exec_driver_sql("SELECT a, b FROM t").one()


@pytest.mark.parametrize("step", [13 * SPACING, pytest.param(SPACING, marks=pytest.mark.slow)])
@pytest.mark.parametrize("work", [commit, write, read])
def test_an_interrupted_transaction_is_whole_or_undone_and_keeps_no_lock(database_url, work, step):
    with closing(Database(database_url, lock_timeout_s=5)) as database, closing(Database(database_url)) as other:
        database.use_write_ahead_log()
        with database.write() as connection:
            connection.exec_driver_sql("CREATE TABLE t (a INTEGER, b INTEGER)")
            connection.exec_driver_sql("INSERT INTO t VALUES (0, 0)")
        interrupted = 0

        for _ in interruptions(lambda: work(database), step=step):
            interrupted += 1
            commit(other)
            in_another_thread(lambda: (commit(database), read(database)))
            a, b = read(database)
            assert a == b >= 2 * interrupted
            assert threading.get_ident() not in forks._busy_threads()

        assert interrupted > 50 / step


@pytest.mark.slow
def test_payments_go_on_after_one_is_interrupted_and_none_lacks_a_record(bank):
    provider, tools = bank.add("bank", PAY), bank.tools

    def pay():
        return tools.call_api("bank/pay", {"body": {}}, timeout_s=10)

    pay()
    replies = [in_another_thread(pay).data for _ in interruptions(pay, step=5 * SPACING)]

    assert len(replies) > 50
    assert len(bank.records(kind="intent")) >= len(provider.requests)
    assert bank.router.audit.verify().ok
    in_another_thread(bank.restart)
