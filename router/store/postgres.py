"""What PostgreSQL needs beyond SQLAlchemy, so that a call waits for the network as seldom as it can.

Left to the libraries, a transaction would start with three round trips: a ping, BEGIN, and the lock timeout.
Here they are one message. Nothing has been written when it fails, so it can be sent again on a new connection.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine, event

from router.model.errors import InvalidSettings
from router.runtime.interrupts import is_interrupt
from router.store.statements import Statement, Values, driver

T = TypeVar("T")


class Postgres:
    """Lends connections that are known to be alive, since each has just been used."""

    def __init__(self, url: URL, lock_timeout_s: float) -> None:
        try:
            import psycopg
        except ImportError:
            raise InvalidSettings(
                "PostgreSQL needs its driver, which is not installed.", hint='Run pip install "psycopg[binary]".'
            ) from None
        self.error = psycopg.Error
        self._cursor = psycopg.ClientCursor
        options: dict[str, Any] = {} if "connect_timeout" in url.query else {"connect_timeout": 10}
        # A prepared statement belongs to one server connection, and PgBouncer may give each transaction another.
        options["prepare_threshold"] = None
        # AUTOCOMMIT only keeps the driver from sending a BEGIN of its own. `_begin` opens every transaction.
        self.engine = create_engine(
            url, hide_parameters=True, connect_args=options, isolation_level="AUTOCOMMIT", pool_size=8, max_overflow=24
        )
        event.listen(self.engine, "begin", self._begin)
        # A statement that waited for a lock must see what its holder committed, whatever the database's default.
        self._opening = "BEGIN ISOLATION LEVEL READ COMMITTED"
        # PgBouncer refuses this as a startup option, and keeps no setting from one transaction to the next.
        if "lock_timeout" not in str(url.query.get("options")):
            self._opening += f"; SET LOCAL lock_timeout = {int(lock_timeout_s * 1000)}"

    def connect(self) -> Connection:
        """Return a connection in a new transaction."""
        return self._first_use(Connection.begin)[0]

    def fetch(self, statement: Statement, values: Values | None) -> Sequence[Any]:
        """Run a query in a transaction of its own, all in one round trip."""

        def ask(connection: Connection) -> Sequence[Any]:
            # Only a cursor that quotes the values itself can send several statements as one message.
            with self._cursor(driver(connection)) as cursor:
                cursor.execute(f"{self._opening}; {statement.postgresql_sql}; COMMIT", values or {})
                while cursor.description is None and cursor.nextset():
                    pass
                return cursor.fetchall()

        connection, rows = self._first_use(ask)
        connection.close()
        return rows

    def _begin(self, connection: Connection) -> None:
        driver(connection).execute(self._opening)

    def _first_use(self, use: Callable[[Connection], T], *, is_retry: bool = False) -> tuple[Connection, T]:
        """Take a connection and use it. If the server had closed it, do so once more with a new one."""
        connection = self.engine.connect()
        try:
            return connection, use(connection)
        except BaseException as error:
            is_lost = isinstance(error, self.error) and driver(connection).closed
            if is_lost:
                # As after a failed ping: those that were opened before it are probably lost too.
                self.engine.pool._invalidate(connection.connection, _checkin=False)
            if is_lost or is_interrupt(error):
                connection.invalidate()
            connection.close()
            if is_retry or not is_lost:
                raise
        return self._first_use(use, is_retry=True)
