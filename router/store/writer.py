"""SQLite's one writer. Threads that wait for it share a commit, and so one wait for the disk."""

import copy
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from filelock import lock_descriptor, unlock_descriptor
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import SQLAlchemyError

from router.model.errors import StoreUnavailable
from router.store.statements import driver

T = TypeVar("T")
_POLL_S = 0.0005


class _Job:
    __slots__ = ("done", "error", "result", "wake", "work")

    def __init__(self, work: Callable[[Connection], Any]) -> None:
        self.work = work
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = False
        self.wake = threading.Lock()
        self.wake.acquire()


class Writer:
    def __init__(self, engine: Engine, timeout_s: float) -> None:
        self._engine = engine
        self._timeout_s = timeout_s
        # SQLite waits for another writer by sleeping. Threads queue here instead.
        self._turn = threading.Lock()
        self._queueing = threading.Lock()
        self._queue: list[_Job] = []
        self._leader: _Job | None = None
        self._connection: Connection | None = None
        self._closed = False
        self._guard = (
            _Guard(f"{engine.url.database}.lock") if has_checkpoint_race(sqlite3.sqlite_version_info) else None
        )

    @contextmanager
    def turn(self) -> Iterator[Connection]:
        """The writing connection, outside any transaction. Raises TimeoutError."""
        connection = self._take_turn()
        try:
            yield connection
        finally:
            self._end_turn()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        connection = self._take_turn()
        try:
            raw = driver(connection)
            try:
                # The driver begins no transaction for reads or DDL, and a deferred one cannot wait its turn.
                raw.execute("BEGIN IMMEDIATE")
                yield connection
                raw.execute("COMMIT")
            except BaseException:
                with suppress(sqlite3.ProgrammingError):
                    raw.rollback()
                raise
            finally:
                connection.rollback()
        finally:
            self._end_turn()

    def commit(self, work: Callable[[Connection], T]) -> T:
        """`work` may run on another thread. Its own error undoes it alone; one of the database fails the group."""
        job = _Job(work)
        try:
            with self._queueing:
                self._queue.append(job)
                self._leader = self._leader or job
            if self._leader is not job:
                self._wait(job)
            if not job.done:
                self._lead()
        finally:
            self._leave(job)
        if job.error is not None:
            raise job.error
        return job.result  # type: ignore[no-any-return]

    def close(self) -> None:
        with self._turn:
            self._closed = True
            if self._connection:
                self._connection.close()
            if self._guard:
                self._guard.close()
            self._connection = None

    def _take_turn(self) -> Connection:
        ends = time.monotonic() + self._timeout_s
        if not self._turn.acquire(timeout=self._timeout_s):
            raise TimeoutError
        try:
            if self._closed:
                raise StoreUnavailable("The router was closed meanwhile.", hint="Use it inside its `with` block.")
            if self._guard:
                self._guard.acquire(ends)
            if self._connection is None or self._connection.invalidated:
                self._connection = self._engine.connect()
            return self._connection
        except BaseException:
            self._end_turn()
            raise

    def _end_turn(self) -> None:
        if self._guard:
            self._guard.release()
        self._turn.release()

    def _wait(self, job: _Job) -> None:
        if job.wake.acquire(timeout=self._timeout_s):
            return
        with self._queueing:
            if job in self._queue and self._leader is not job:
                self._queue.remove(job)
                raise TimeoutError
        # It leads, or is being run and may yet be committed.
        job.wake.acquire()

    def _lead(self) -> None:
        jobs: list[_Job] = []
        try:
            with self.transaction() as connection:
                jobs = self._take()
                if len(jobs) == 1:
                    jobs[0].result = jobs[0].work(connection)
                for job in jobs if len(jobs) > 1 else ():
                    _run_apart(job, connection)
        except BaseException as error:
            jobs = jobs or self._take()
            for job in jobs[1:]:
                job.error = _own_copy(error)
            raise
        finally:
            for job in jobs:
                job.done = True
            for job in jobs[1:]:
                job.wake.release()

    def _take(self) -> list[_Job]:
        """The leader's own job comes first."""
        with self._queueing:
            jobs, self._queue = self._queue, []
        return jobs

    def _leave(self, job: _Job) -> None:
        """However its thread leaves, even by an interrupt as it wakes, the lead must go on to the next."""
        with self._queueing:
            if job in self._queue:
                self._queue.remove(job)
            if self._leader is job:
                self._leader = self._queue[0] if self._queue else None
                if self._leader:
                    self._leader.wake.release()


def _own_copy(error: BaseException) -> Exception:
    """Raising an error changes it, and so do its handlers, so no two threads may share one."""
    if isinstance(error, StoreUnavailable):
        return StoreUnavailable(error.message, hint=error.hint)
    cause = getattr(error, "orig", error)
    if isinstance(cause, sqlite3.Error):
        return copy.copy(cause)
    if isinstance(error, TimeoutError):
        return TimeoutError()
    return StoreUnavailable(f"A shared commit failed ({type(error).__name__}).")


def _run_apart(job: _Job, connection: Connection) -> None:
    raw = driver(connection)
    raw.execute("SAVEPOINT job")
    try:
        job.result = job.work(connection)
    except (sqlite3.Error, SQLAlchemyError):
        raise
    except Exception as error:
        job.error = error
        raw.execute("ROLLBACK TO job")
    if not raw.in_transaction:
        # SQLite undoes everything on some errors. If the job caught one, the next would begin anew and commit.
        raise sqlite3.OperationalError("the transaction was rolled back")


def has_checkpoint_race(version: tuple[int, ...]) -> bool:
    """In these releases a write beside another connection's checkpoint can corrupt a WAL database.

    A checkpoint runs inside a commit, so a lock held around each transaction keeps the two apart.
    """
    fixed = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < fixed.get((version[0], version[1]), (3, 51, 3))


class _Guard:
    """A lock between processes. The file stays open, since opening it for each commit would cost more than the lock."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, ends: float) -> None:
        while True:
            try:
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)
                if lock_descriptor(self._descriptor, blocking=False):
                    return
            except OSError as error:
                raise StoreUnavailable(f"The database cannot be locked for writing: {error.strerror}.") from None
            if time.monotonic() >= ends:
                raise TimeoutError
            time.sleep(_POLL_S)

    def release(self) -> None:
        if self._descriptor is not None:
            unlock_descriptor(self._descriptor)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None
