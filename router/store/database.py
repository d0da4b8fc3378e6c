"""Connections and transactions, alike on SQLite and PostgreSQL."""

import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import filelock
from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from router.model.errors import InvalidSettings, StoreUnavailable
from router.runtime import forks
from router.runtime.interrupts import contextmanager, is_interrupt
from router.store.postgres import Postgres
from router.store.sqlite import SqliteConnection, SqliteWriter
from router.store.statements import Statement, Values, driver

T = TypeVar("T")


class Database:
    """The router's database. Every failure is raised as StoreUnavailable, with no bound value in its message."""

    _reader: Connection | None

    def __init__(self, url: str | URL, *, lock_timeout_s: float = 10) -> None:
        self._url = _parse(url)
        self.is_sqlite = self._url.get_backend_name() == "sqlite"
        self._lock_timeout_s = lock_timeout_s
        self._closed = False
        self._make_engine()
        forks.register(self, before=Database._before_fork, in_child=Database._after_fork)

    @staticmethod
    def url_in(home: Path) -> URL:
        return URL.create("sqlite", database=str(home / "router.db"))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Lend a connection for queries. Each statement sees what was committed before it."""
        with self._in_use(), self._connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Lend a connection whose queries all see the same moment. It keeps no writer waiting."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open a transaction that is durable when the block ends. Never hold one across an HTTP request."""
        with self._in_use():
            if self._writer:
                with self._writer.transaction() as connection:
                    yield connection
            else:
                with self._connect() as connection:
                    yield connection
                    connection.commit()

    def commit(self, work: Callable[[Connection], T]) -> T:
        """Run short work in a durable transaction. On SQLite, concurrent threads may share one commit."""
        if self._writer:
            with self._in_use():
                return self._writer.commit(work)
        with self.write() as connection:
            return work(connection)

    def fetch(self, statement: Statement, values: Values | None = None) -> Sequence[Any]:
        """Run a precompiled query with the least overhead, for the path of every call."""
        if self._postgres:
            with self._in_use():
                return self._postgres.fetch(statement, values)
        # One connection is enough: a read in WAL mode never waits.
        with self._in_use(), self._fetching:
            self._reader = self._reader or self._engine.connect()
            return statement.rows(self._reader, values)

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        """Try to take a named lock across all processes, and yield whether it was taken. It dies with its holder."""
        with ExitStack() as stack:
            with self._in_use():
                if self.is_sqlite:
                    is_taken = _try_lock(stack, f"{self._engine.url.database}.{name}")
                else:
                    connection = self._new_connection()
                    stack.callback(_close_quietly, connection)
                    # The transaction idles for as long as the block works, and ending it would free the lock.
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                    is_taken = take_lock(connection, zlib.crc32(name.encode()), wait=False)
            yield is_taken

    def use_write_ahead_log(self) -> None:
        """Let SQLite's readers run beside its writer. The file remembers the mode."""
        if self._writer:
            with self._in_use(), self._writer.turn() as connection:
                driver(connection).execute("PRAGMA journal_mode=WAL").fetchall()

    def empty_write_ahead_log(self) -> None:
        """Drop SQLite's old copies of deleted rows, unless a long reader still needs them."""
        if self._writer:
            with self._in_use(), self._writer.turn() as connection, ExitStack() as stack:
                run = driver(connection).execute
                # Writers wait for as long as this does.
                run("PRAGMA busy_timeout=200")
                stack.callback(run, f"PRAGMA busy_timeout={int(self._lock_timeout_s * 1000)}")
                run("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._closed = True
        with forks.postponed(self):
            if self._writer:
                self._writer.close()
            self._close_idle_connections()

    def _make_engine(self) -> None:
        self._postgres = None if self.is_sqlite else Postgres(self._url, self._lock_timeout_s)
        engine = self._postgres.engine if self._postgres else _sqlite(self._url, self._lock_timeout_s)
        self._driver_error: type[Exception] = self._postgres.error if self._postgres else sqlite3.Error
        self._engine = engine
        self._writer = SqliteWriter(engine, self._lock_timeout_s) if self.is_sqlite else None
        self._fetching = threading.Lock()
        self._reader = None
        # The pool does not know the connections that it has lent.
        opened: WeakKeyDictionary[Any, None] = WeakKeyDictionary()
        event.listen(engine, "connect", lambda raw, _: opened.setdefault(raw), insert=True)
        self._opened = opened

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Every use of the database is inside this block, which translates its errors."""
        if self._closed:
            raise StoreUnavailable("The router is closed.", hint="Use it inside its `with` block.")
        try:
            with forks.postponed(self) if self.is_sqlite else nullcontext():
                yield
        except (DBAPIError, self._driver_error) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreUnavailable(f"The database failed: {cause}") from None
        except (SQLAlchemyError, TimeoutError) as error:
            raise StoreUnavailable(f"The database did not answer ({type(error).__name__}).") from None
        except BaseException:
            self._unlock_pool()
            raise

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """A pooled connection. One that was interrupted is closed, since it may be in any state."""
        connection = self._new_connection()
        try:
            yield connection
            connection.close()
        except BaseException as error:
            if is_interrupt(error) and not connection.closed:
                connection.invalidate()
            connection.close()
            raise

    def _new_connection(self) -> Connection:
        return self._postgres.connect() if self._postgres else self._engine.connect()

    def _unlock_pool(self) -> None:
        """SQLAlchemy takes its pool's lock in Python code, so an interrupt can leave this thread holding it."""
        lock = self._engine.pool._pool.mutex  # type: ignore[attr-defined]
        while lock._is_owned():
            lock.release()

    def _close_idle_connections(self) -> None:
        with self._fetching:
            reader, self._reader = self._reader, None
            if reader:
                reader.close()
        self._engine.dispose()

    def _raw_connections(self) -> list[Any]:
        return [raw for reference in self._opened.keyrefs() if (raw := reference()) is not None]

    def _before_fork(self) -> None:
        """Close every SQLite connection. None is in use, and each side of the fork opens its own when it needs one."""
        if self._writer:
            self._writer.disconnect()
            self._close_idle_connections()
            for raw in self._raw_connections():
                raw.close()

    def _after_fork(self) -> None:
        if self._writer:
            self._writer.disown()
        for raw in self._raw_connections():
            if self.is_sqlite and raw.is_open:
                raw.disown()
            elif not self.is_sqlite and not raw.closed:
                _disown_socket(raw.fileno())
        self._make_engine()


def _disown_socket(descriptor: int) -> None:
    """A child's copy of the socket would keep the parent's session, and so its locks, alive after the parent died."""
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), descriptor, inheritable=False)


def insert_if_absent(connection: Connection, table: Table) -> Insert:
    """Return an INSERT that leaves an existing row as it is."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def take_lock(connection: Connection, key: int, *, wait: bool = True) -> bool:
    """Hold a lock until the writing transaction ends. On SQLite, its one writer holds them all."""
    if connection.dialect.name == "sqlite":
        return True
    if wait:
        connection.execute(select(func.pg_advisory_xact_lock(key)))
        return True
    return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(key))))


def _close_quietly(connection: Connection) -> None:
    """A connection that was lost has given up its locks already."""
    with suppress(DBAPIError):
        connection.rollback()
    connection.close()


def _try_lock(stack: ExitStack, path: str) -> bool:
    try:
        stack.enter_context(filelock.FileLock(path, timeout=0))
    except filelock.Timeout:
        return False
    except OSError as error:
        raise StoreUnavailable(f"{path} cannot be locked: {error.strerror}.") from None
    return True


def _parse(url: str | URL) -> URL:
    hint = "Write postgresql://USER@HOST/NAME or sqlite:///PATH."
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise InvalidSettings("The database URL cannot be read.", hint=hint) from None
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise InvalidSettings("The database must be PostgreSQL or an SQLite file.", hint=hint)
    return parsed


def _sqlite(url: URL, lock_timeout_s: float) -> Engine:
    options = {
        "timeout": lock_timeout_s,
        "isolation_level": None,
        "check_same_thread": False,
        "factory": SqliteConnection,
    }
    engine = create_engine(url, hide_parameters=True, connect_args=options, pool_size=8, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # FULL: in WAL mode anything less can lose a committed audit record when the power fails.
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")

    return engine
