"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from router.model.errors import InvalidSettings, StoreUnavailable


class Database:
    """The record. Failures leave as StoreUnavailable, without any bound value in the message."""

    def __init__(self, url: str | URL, *, lock_timeout_s: float = 10) -> None:
        parsed = _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self._lock_timeout_s = lock_timeout_s
        self._engine = _sqlite(parsed, lock_timeout_s) if self.is_sqlite else _postgres(parsed, lock_timeout_s)
        self._closed = False
        # SQLite has one writer at a time, and waits for it by sleeping. Threads queue here instead.
        self._writer = threading.Lock()
        self._guard = None
        if self.is_sqlite and _has_checkpoint_race(sqlite3.sqlite_version_info):
            self._guard = filelock.FileLock(f"{parsed.database}.lock", thread_local=False)

    @staticmethod
    def url_in(home: Path) -> URL:
        return URL.create("sqlite", database=str(home / "router.db"))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection for queries. Each statement sees what was committed before it."""
        with self._translated(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection for queries that must all see the same moment. It keeps no writer waiting."""
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is durable when the block ends. Never hold one across HTTP."""
        with self._translated(), ExitStack() as stack:
            if self.is_sqlite:
                self._take_turn(stack)
            connection = stack.enter_context(self._engine.begin())
            if self.is_sqlite:
                # The driver begins no transaction for reads or DDL, and a deferred one cannot wait its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        """Whether this block is the only one of its name, in any process. The lock dies with its holder."""
        with ExitStack() as stack:
            with self._translated():
                if self.is_sqlite:
                    mine = _try_lock(stack, f"{self._engine.url.database}.{name}")
                else:
                    connection = self._engine.connect()
                    stack.callback(_close_quietly, connection)
                    # The transaction idles for as long as the block works, and ending it would free the lock.
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                    mine = take_lock(connection, zlib.crc32(name.encode()), wait=False)
            yield mine

    def use_write_ahead_log(self) -> None:
        """Let SQLite's readers run beside its writer. The file remembers the mode."""
        if self.is_sqlite:
            with self._translated(), ExitStack() as stack:
                self._take_turn(stack)
                stack.enter_context(self._engine.connect()).exec_driver_sql("PRAGMA journal_mode=WAL")

    def empty_write_ahead_log(self) -> None:
        """Drop SQLite's old copies of deleted rows, unless a long reader still needs them."""
        if self.is_sqlite:
            with self._translated(), ExitStack() as stack:
                self._take_turn(stack)
                run = stack.enter_context(self._engine.connect()).exec_driver_sql
                # Writers wait for as long as this does.
                run("PRAGMA busy_timeout=200")
                stack.callback(run, f"PRAGMA busy_timeout={int(self._lock_timeout_s * 1000)}")
                run("PRAGMA wal_checkpoint(TRUNCATE)").all()

    def close(self) -> None:
        self._closed = True
        self._engine.dispose()

    def _take_turn(self, stack: ExitStack) -> None:
        if not self._writer.acquire(timeout=self._lock_timeout_s):
            raise TimeoutError
        stack.callback(self._writer.release)
        if self._guard is not None:
            try:
                self._guard.acquire(timeout=self._lock_timeout_s, poll_interval=0.001)
            except OSError as error:
                raise StoreUnavailable(f"The database cannot be locked for writing: {error}") from None
            stack.callback(self._guard.release)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        if self._closed:
            raise StoreUnavailable("The router is closed.", hint="Use it inside its `with` block.")
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise StoreUnavailable(f"The database failed: {cause}") from None
        except (SQLAlchemyError, TimeoutError) as error:
            raise StoreUnavailable(f"The database did not answer ({type(error).__name__}).") from None


def insert_if_absent(connection: Connection, table: Table) -> Insert:
    """An INSERT that leaves an existing row as it is."""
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


def _has_checkpoint_race(version: tuple[int, ...]) -> bool:
    """In these releases a write beside another connection's checkpoint can corrupt a WAL database.

    A checkpoint runs inside a commit, so a lock held around each transaction keeps the two apart.
    """
    fixed = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < fixed.get((version[0], version[1]), (3, 51, 3))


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
    options = {"timeout": lock_timeout_s, "isolation_level": None, "check_same_thread": False}
    engine = create_engine(url, hide_parameters=True, connect_args=options, pool_size=8, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # FULL: in WAL mode anything less can lose a committed audit record when the power fails.
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")

    return engine


def _postgres(url: URL, lock_timeout_s: float) -> Engine:
    options = {"connect_timeout": 10, "options": f"-c lock_timeout={int(lock_timeout_s * 1000)}"}
    try:
        return create_engine(
            url,
            hide_parameters=True,
            connect_args={name: value for name, value in options.items() if name not in url.query},
            pool_size=8,
            max_overflow=24,
            pool_pre_ping=True,
        )
    except ImportError:
        raise InvalidSettings(
            "PostgreSQL needs its driver, which is not installed.", hint='Run pip install "psycopg[binary]".'
        ) from None
