"""SQLite connections that really close, and that a forked child leaves alone.

SQLite keeps one table in each process of the files that it has open and the locks that it holds on them.
A child inherits that table but not the locks, so even its new connections would believe in locks that they lack,
and another process could delete the write-ahead log under them. Hence no connection may be open during a fork.
"""

import os
import sqlite3
from typing import Any
from weakref import WeakSet

from router.model.errors import StoreUnavailable

_inherited_files: set[str] = set()


class SqliteConnection(sqlite3.Connection):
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
