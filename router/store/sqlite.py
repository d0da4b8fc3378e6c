"""What SQLite needs beyond SQLAlchemy: connections that are safe across a fork, and a single writer."""

import copy
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from weakref import WeakSet

from filelock import lock_descriptor, unlock_descriptor
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import SQLAlchemyError

from router.model.errors import StoreUnavailable
from router.runtime.interrupts import contextmanager
from router.store.statements import driver

T = TypeVar("T")
_POLL_S = 0.0005
_inherited_files: set[str] = set()


class SqliteConnection(sqlite3.Connection):
    """A connection that really closes, and that a forked child leaves alone.

    SQLite keeps one table in each process of the files that it has open and the locks that it holds on them.
    A child inherits that table but not the locks, so even its new connections would believe in locks that they lack,
    and another process could delete the write-ahead log under them. Hence no connection may be open during a fork.
    """

    def __init__(self, database: str, *args: Any, **kwargs: Any) -> None:
        self._file = os.path.realpath(database)
        self._refuse_if_inherited()
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()
        super().__init__(database, *args, **kwargs)
        self.is_open = True

    def cursor(self, *args: Any) -> Any:
        cursor = super().cursor(*args)
        self._cursors.add(cursor)
        return cursor

    def commit(self) -> None:
        self._refuse_if_inherited()
        super().commit()

    def rollback(self) -> None:
        if self.is_open and self._file not in _inherited_files:
            if self.in_transaction:
                # A cursor with rows left would hold on to the old snapshot, from which nothing can be written.
                self._close_cursors()
            super().rollback()

    def close(self) -> None:
        """While any cursor has rows left, SQLite keeps a closed connection's file, locks and transaction."""
        if self.is_open and self._file not in _inherited_files:
            self._close_cursors()
            super().close()
            self.is_open = False

    def disown(self) -> None:
        """Note in a forked child that this connection was open during the fork."""
        _inherited_files.add(self._file)

    def _close_cursors(self) -> None:
        for cursor in list(self._cursors):
            cursor.close()
        self._cursors.clear()

    def _refuse_if_inherited(self) -> None:
        if self._file in _inherited_files:
            raise StoreUnavailable(
                "This process was forked during a use of the SQLite database, so using it here could lose records.",
                hint="Fork when no long read or write is running, or start processes with the `spawn` method.",
            )


class _Job:
    __slots__ = ("done", "error", "result", "wake", "work")

    def __init__(self, work: Callable[[Connection], Any]) -> None:
        self.work = work
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = False
        self.wake = threading.Lock()
        self.wake.acquire()


class SqliteWriter:
    """The one connection that writes. Threads that wait for it share a commit, and so one wait for the disk."""

    def __init__(self, engine: Engine, timeout_s: float) -> None:
        self._engine = engine
        self._timeout_s = timeout_s
        # SQLite waits for another writer by sleeping. Threads queue here instead.
        self._turn: Any = threading.RLock()
        """Never entered twice. It is an RLock because that knows its owner, even if Ctrl-C came as it was acquired."""
        self._queueing = threading.Lock()
        self._queue: list[_Job] = []
        self._leader: _Job | None = None
        self._connection: Connection | None = None
        self._raw: sqlite3.Connection | None = None
        self._closed = False
        self._process_lock = (
            _ProcessLock(f"{engine.url.database}.lock") if has_checkpoint_race(sqlite3.sqlite_version_info) else None
        )

    @contextmanager
    def turn(self) -> Iterator[Connection]:
        """Lend the writing connection outside any transaction, then undo what is uncommitted. Raises TimeoutError."""
        if self._turn._is_owned():
            raise StoreUnavailable("A write to the database was begun inside another.")
        try:
            try:
                yield self._take_turn()
            finally:
                self._end_turn()
        except BaseException:
            # Ctrl-C may have struck during the first attempt.
            self._end_turn(disconnect=self._turn._is_owned())
            raise

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.turn() as connection:
            raw = driver(connection)
            # The driver begins no transaction for reads or DDL, and a deferred one cannot wait its turn.
            raw.execute("BEGIN IMMEDIATE")
            yield connection
            if not raw.in_transaction:
                raise sqlite3.OperationalError("the transaction was rolled back")
            raw.commit()

    def commit(self, work: Callable[[Connection], T]) -> T:
        """Commit `work`, perhaps on another thread. Its own error undoes it alone; the database's fails the group."""
        if threading.current_thread() is threading.main_thread():
            # Only this thread can be interrupted, so no other's record may depend on it.
            with self.transaction() as connection:
                return work(connection)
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

    def disconnect(self) -> None:
        """Close the connection and the lock's file. The next turn opens them again."""
        with self._turn:
            self._drop_connection()
            if self._process_lock:
                self._process_lock.close()

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def disown(self) -> None:
        """In a forked child, let go of the lock's file without unlocking it, since the lock is the parent's."""
        if self._process_lock:
            self._process_lock.close()

    def _take_turn(self) -> Connection:
        ends = time.monotonic() + self._timeout_s
        if not self._turn.acquire(timeout=self._timeout_s):
            raise TimeoutError
        if self._closed:
            raise StoreUnavailable(
                "The router was closed while this write waited.", hint="Use it inside its `with` block."
            )
        if self._process_lock:
            self._process_lock.acquire(ends)
        if self._connection is None:
            self._connection = self._engine.connect()
        self._raw = driver(self._connection)
        return self._connection

    def _end_turn(self, *, disconnect: bool = False) -> None:
        """Does nothing unless this thread has the turn, so it is safe to repeat."""
        if not self._turn._is_owned():
            return
        if disconnect or (self._connection and self._connection.invalidated):
            self._drop_connection()
        elif self._connection:
            self._connection.rollback()
            if self._raw:
                self._raw.rollback()
        if self._process_lock:
            self._process_lock.release()
        self._turn.release()

    def _drop_connection(self) -> None:
        if self._raw:
            self._raw.close()
        connection, self._connection, self._raw = self._connection, None, None
        if connection:
            connection.invalidate()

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
                else:
                    for job in jobs:
                        _run_in_savepoint(job, connection)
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


def _run_in_savepoint(job: _Job, connection: Connection) -> None:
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
    """Say whether, in this SQLite release, a write beside another connection's checkpoint can corrupt the database.

    A checkpoint runs inside a commit, so a lock held around each transaction keeps the two apart.
    """
    fixed = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < fixed.get((version[0], version[1]), (3, 51, 3))


class _ProcessLock:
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
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
