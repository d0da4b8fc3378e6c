"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from router.model.errors import InvalidSettings, StoreUnavailable
from router.store.statements import Statement, driver
from router.store.writer import Writer

T = TypeVar("T")


class Database:
    """The record. Failures leave as StoreUnavailable, without any bound value in the message."""

    def __init__(self, url: str | URL, *, lock_timeout_s: float = 10) -> None:
        parsed = _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self._lock_timeout_s = lock_timeout_s
        self._engine = _sqlite(parsed, lock_timeout_s) if self.is_sqlite else _postgres(parsed, lock_timeout_s)
        self._closed = False
        self._writer = Writer(self._engine, lock_timeout_s) if self.is_sqlite else None
        self._fetching = threading.Lock()
        self._reader: Connection | None = None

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
        with self._translated(), self._writer.transaction() if self._writer else self._engine.begin() as connection:
            yield connection

    def commit(self, work: Callable[[Connection], T]) -> T:
        """The same for short work, which may share its commit with that of other threads. PostgreSQL does so itself."""
        with self._translated():
            if self._writer:
                return self._writer.commit(work)
            with self._engine.begin() as connection:
                return work(connection)

    def fetch(self, statement: Statement) -> Sequence[Any]:
        """For a query on the path of every call."""
        with self._translated():
            if not self.is_sqlite:
                with self._engine.connect() as connection:
                    return statement.rows(connection)
            # One connection is enough: a read in WAL mode never waits.
            with self._fetching:
                self._reader = self._reader or self._engine.connect()
                return statement.rows(self._reader)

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
        if self._writer:
            with self._translated(), self._writer.turn() as connection:
                driver(connection).execute("PRAGMA journal_mode=WAL").fetchall()

    def empty_write_ahead_log(self) -> None:
        """Drop SQLite's old copies of deleted rows, unless a long reader still needs them."""
        if self._writer:
            with self._translated(), self._writer.turn() as connection, ExitStack() as stack:
                run = driver(connection).execute
                # Writers wait for as long as this does.
                run("PRAGMA busy_timeout=200")
                stack.callback(run, f"PRAGMA busy_timeout={int(self._lock_timeout_s * 1000)}")
                run("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._closed = True
        if self._writer:
            self._writer.close()
        with self._fetching:
            if self._reader:
                self._reader.close()
        self._engine.dispose()

    def _translated(self) -> "_Translation":
        if self._closed:
            raise StoreUnavailable("The router is closed.", hint="Use it inside its `with` block.")
        return _TRANSLATION


class _Translation:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, DBAPIError | sqlite3.Error):
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreUnavailable(f"The database failed: {cause}") from None
        if isinstance(error, SQLAlchemyError | TimeoutError):
            raise StoreUnavailable(f"The database did not answer ({type(error).__name__}).") from None


_TRANSLATION = _Translation()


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
