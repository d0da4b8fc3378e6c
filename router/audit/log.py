"""Writing records, and reading them back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, insert, select

from router.audit import rows
from router.audit.keys import Keys
from router.audit.queries import Query, first
from router.audit.records import Event, Record
from router.audit.terms import Scalar
from router.model.clock import Clock
from router.model.errors import AuditUnavailable, Denied, StoreUnavailable
from router.model.settings import DEV
from router.store import tables
from router.store.database import Database

_INSERT_RECORD, _INSERT_VALUES = insert(tables.audit_records), insert(tables.audit_values)
_PAGE = 500
T = TypeVar("T")


class AuditLog:
    """Records are immutable. Personal values are encrypted in a table of their own."""

    def __init__(self, database: Database, keys: Keys, clock: Clock) -> None:
        self._database = database
        self.keys = keys
        self._clock = clock

    def write(self, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Commit one record, durably, or raise AuditUnavailable."""
        return self.commit(lambda connection: self.append(connection, event, personal))

    def commit(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a durable transaction, for whatever must stand or fall with a record."""
        try:
            with self._database.write() as connection:
                return work(connection)
        except StoreUnavailable as error:
            raise AuditUnavailable(f"The audit record could not be written. {error}") from None

    def append(self, connection: Connection, event: Event, personal: Mapping[str, Any] | None = None) -> str:
        """Add a record to the caller's transaction, and return its id."""
        row, values = rows.of_event(self.keys.current(), event, personal, self._clock.now())
        if values:
            connection.execute(_INSERT_VALUES, values)
        connection.execute(_INSERT_RECORD, row)
        return str(row["id"])

    def reveal(self, record_ids: str | Iterable[str], *, reason: str, actor: str | None = None) -> dict[str, Any]:
        """The personal values of these records, by id; one that has none, or whose values are erased, is left out.

        One `reveal` record is committed first, so nothing is read unrecorded. Outside `dev` it must name an actor.
        """
        ids = [record_ids] if isinstance(record_ids, str) else list(dict.fromkeys(record_ids))
        with self._database.read() as connection:
            environment = connection.scalar(select(tables.deployment.c.environment))
        if environment != DEV and not (actor and actor.strip()):
            message = f"In {environment}, whoever reads personal values must be named."
            raise Denied(message, hint="Pass actor=, or --actor in the terminal.")
        self.write(Event(kind="reveal", actor=actor, details={"reason": reason, "records": ids}))
        revealed: dict[str, Any] = {}
        for start in range(0, len(ids), _PAGE):
            with self._database.read() as connection:
                found = rows.values_of(connection, ids[start : start + _PAGE])
            revealed |= {name: rows.opened(self.keys, row) for name, row in found.items()}
        return revealed

    def pseudonym(self, text: str) -> str:
        """A stable name for a personal text, against which no guess can be tested without the key."""
        return self.keys.current().derive(f"pseudonym {text}").hex()

    def records(
        self,
        *,
        record_id: str | None = None,
        call_id: str | None = None,
        run_id: str | None = None,
        trace_id: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        api: str | None = None,
        version: int | None = None,
        operation: str | None = None,
        kind: str | Sequence[str] | None = None,
        outcome: str | Sequence[str] | None = None,
        value: Scalar | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        before: str | None = None,
        newest_first: bool = False,
        limit: int | None = None,
        last: int | None = None,
    ) -> Iterator[Record]:
        """The matching records, oldest first, read a page at a time.

        `since` is included and `until` is not. `after` and `before` are record ids, and mean later and earlier
        whichever the order. `value` is a number, a word or a phrase among the personal values.
        `last` keeps only the newest few, and `limit` the first few in the order asked for.
        """
        equal = {
            "id": record_id,
            "call_id": call_id,
            "run_id": run_id,
            "trace_id": trace_id,
            "agent": agent,
            "user_id": user,
            "api": api,
            "version": version,
            "operation": operation,
            "kind": kind,
            "outcome": outcome,
        }
        query = Query(
            self._database, self.keys, equal, value=value, since=since, until=until, after=after, before=before
        )
        found = query.rows(newest_first=newest_first or last is not None, limit=limit if last is None else last)
        if last is not None and not newest_first:
            found = reversed(list(found))
        return (rows.record_of(row.body) for row in first(found, limit))
