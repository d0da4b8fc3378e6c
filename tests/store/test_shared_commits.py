"""Threads that share a commit. These reach into the writer, since only its queue shows that a thread is waiting."""

import sqlite3
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress

import pytest

from router.model.errors import StoreUnavailable
from router.store.database import Database
from router.store.sqlite import SqliteWriter
from router.store.statements import driver


@pytest.fixture
def database(tmp_path):
    with closing(Database(Database.url_in(tmp_path), lock_timeout_s=2)) as database:
        database.commit(sql("CREATE TABLE t (n UNIQUE)"))
        yield database


def sql(text):
    return lambda connection: driver(connection).execute(text).fetchall()


def start(commit, work):
    future = Future()

    def run():
        try:
            future.set_result(commit(work))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def queue(writer, work):
    before = len(writer._queue)
    future = start(writer.commit, work)
    while len(writer._queue) == before and not future.done():
        time.sleep(0.001)
    return future


def errors_of_group(database, *works):
    with database.write():
        futures = [queue(database._writer, work) for work in works]
    return [future.exception(5) for future in futures]


def test_each_thread_of_a_failed_group_has_an_error_of_its_own(database):
    errors = errors_of_group(database, *[sql("INSERT INTO t VALUES (1)")] * 3)

    assert all(isinstance(error, sqlite3.IntegrityError) for error in errors)
    assert len(set(map(id, errors))) == 3


def test_work_undone_by_another_job_is_not_reported_committed(database):
    def swallow(connection):
        with suppress(sqlite3.Error):
            sql("INSERT OR ROLLBACK INTO t VALUES (1)")(connection)

    errors = errors_of_group(database, sql("INSERT INTO t VALUES (1)"), swallow, sql("INSERT INTO t VALUES (2)"))

    assert all(errors)
    assert database.commit(sql("SELECT n FROM t")) == []


def test_a_thread_interrupted_as_it_gets_the_lead_passes_it_on(database, monkeypatch):
    wait, waiting = SqliteWriter._wait, []

    def interrupted(writer, job):
        wait(writer, job)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SqliteWriter, "_wait", interrupted)
        insert = sql("INSERT INTO t VALUES (1)")
        start(database.commit, lambda _: waiting.append(queue(database._writer, insert))).result(5)
        assert isinstance(waiting[0].exception(5), KeyboardInterrupt)

    assert start(database.commit, sql("SELECT n FROM t")).result(5) == []


def test_a_job_behind_a_stuck_commit_times_out_and_never_runs(tmp_path):
    ran = []
    with closing(Database(Database.url_in(tmp_path), lock_timeout_s=0.05)) as database:
        error = start(database.commit, lambda _: start(database.commit, ran.append).exception(2)).result(5)
        database.commit(sql("SELECT 1"))

    assert isinstance(error, StoreUnavailable)
    assert ran == []


def test_a_job_that_waited_through_closing_opens_no_connection(database):
    writer, ran = database._writer, []
    database.close()

    with pytest.raises(StoreUnavailable, match="closed"):
        writer.commit(ran.append)

    assert (ran, writer._connection) == ([], None)
