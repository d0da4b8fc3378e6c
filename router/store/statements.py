"""The few statements that every call runs. On SQLite, SQLAlchemy's work for each costs several times the database's."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.postgresql import psycopg

_NAMED = sqlite.dialect(paramstyle="named")
Values = Mapping[str, Any]


class Statement:
    """A precompiled statement, whose values need no conversion. `postgresql` is its form there, if that differs."""

    def __init__(self, statement: Any, *, columns: Sequence[str] | None = None, postgresql: Any = None) -> None:
        self._statement = statement
        self._columns = columns
        self._postgresql = statement if postgresql is None else postgresql

    @cached_property
    def sql(self) -> str:
        return str(self._statement.compile(dialect=_NAMED, column_keys=self._columns))

    @cached_property
    def postgresql_sql(self) -> str:
        dialect = psycopg.dialect()  # type: ignore[no-untyped-call]
        return str(self._postgresql.compile(dialect=dialect, column_keys=self._columns))

    def rows(self, connection: Connection, values: Values | None = None) -> Sequence[Any]:
        if connection.dialect.name == "sqlite":
            return driver(connection).execute(self.sql, values or {}).fetchall()  # type: ignore[no-any-return]
        return connection.execute(self._postgresql, values).all()

    def write(self, connection: Connection, rows: Sequence[Values]) -> None:
        if connection.dialect.name == "sqlite":
            driver(connection).executemany(self.sql, rows)
        else:
            connection.execute(self._postgresql, rows)


def driver(connection: Connection) -> Any:
    return connection.connection.dbapi_connection
