"""Calls whose end the log does not know, and recording how they ended."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, select, update

from router.audit import rows
from router.audit.journal import Journal
from router.audit.queries import RecordQuery
from router.audit.records import Event, Record
from router.audit.sealer import LOCK
from router.model.clock import to_micros
from router.model.errors import InvalidArguments, NotFound
from router.store.audit_tables import audit_records as table
from router.store.database import Database, take_lock
from router.store.tables import counted_amounts, idempotency

_COPIED = ("call_id", "run_id", "trace_id", "agent", "user", "revision", "api", "version", "operation")


def _sibling(kind: str, *, same_attempt: bool = False, later_success: bool = False) -> ColumnElement[bool]:
    other = table.alias()
    # Compared as expressions, so that the database can only use the index of call ids.
    found = exists().where(other.c.call_id == table.c.call_id, other.c.kind.concat("") == kind)
    if same_attempt:
        found = found.where(other.c.attempt == table.c.attempt)
    if later_success:
        found = found.where(other.c.outcome.concat("") == "ok", other.c.attempt > table.c.attempt)
    return found


_OPEN = [~_sibling("reconcile"), ~_sibling("outcome", later_success=True)]
_UNANSWERED = ~_sibling("outcome", same_attempt=True)


def calls_under(key: Any) -> list[str]:
    """Return the ids of the calls that sent a request under an idempotency key's row, oldest first."""
    return [key.call_id, *(key.repeats or "").split()]


def unsettled_record(connection: Connection, call_id: str, *, sent_before: datetime | None = None) -> Record | None:
    """Return the record that leaves a call's end unknown. Without `sent_before`, a running call counts too."""
    lost = and_(table.c.kind == "intent", _UNANSWERED)
    if sent_before:
        lost &= table.c.at < to_micros(sent_before)
    unknown = and_(table.c.kind == "outcome", table.c.outcome == "unknown")
    body = connection.scalar(select(table.c.body).where(table.c.call_id == call_id, lost | unknown, *_OPEN))
    return None if body is None else rows.parse_record(body)


def write_outcome(connection: Connection, call_ids: Sequence[str]) -> Literal["applied", "not_applied", "unknown"]:
    """Say what the log knows of the tries of one write."""
    outcomes = set(connection.scalars(select(table.c.outcome).where(table.c.call_id.in_(call_ids))))
    if not outcomes.isdisjoint({"ok", "applied"}):
        return "applied"
    # A key that release 0.1.0 left unsettled names only its first call, so a reconciliation proves nothing.
    is_doubtful = "unknown" in outcomes or any(unsettled_record(connection, call_id) for call_id in call_ids)
    return "unknown" if is_doubtful or "not_applied" in outcomes or not outcomes else "not_applied"


def settle_amount(connection: Connection, first_call_id: str, *, applied: bool) -> None:
    """Let a payment that was applied lapse from its totals in time, or take one that was not out of them at once."""
    its = counted_amounts.c.call_id == first_call_id, ~counted_amounts.c.settled
    change = update(counted_amounts).values(settled=True) if applied else delete(counted_amounts)
    connection.execute(change.where(*its))


@dataclass(frozen=True)
class Reconciler:
    """Lists the calls whose end is unknown, and records what a person found out about them."""

    journal: Journal
    database: Database
    now: datetime
    deadline_s: float

    @property
    def _overdue(self) -> datetime:
        """A call that sent a request before this has ended, one way or another."""
        return self.now - timedelta(seconds=self.deadline_s)

    def unsettled(self, since: datetime | None) -> Iterator[Record]:
        database, keys = self.database, self.journal.keys
        lost = RecordQuery(
            database, keys, {"kind": "intent"}, since=since, until=self._overdue, where=[_UNANSWERED, *_OPEN]
        )
        unknown = RecordQuery(database, keys, {"kind": "outcome", "outcome": "unknown"}, since=since, where=_OPEN)
        seen = set()
        for row in heapq.merge(lost.rows(), unknown.rows(), key=lambda row: (row.at, row.seq)):
            record = rows.parse_record(row.body)
            # The tries of one write are one entry.
            if (first := record.details.get("first", record.call_id)) not in seen:
                seen.add(first)
                yield record

    def reconcile(self, call_id: str, *, applied: bool, reason: str, actor: str | None) -> str:
        if not any(RecordQuery(self.database, self.journal.keys, {"call_id": str(call_id)}).rows(limit=1)):
            raise NotFound(f"No call has the id {call_id!r}.", hint="`router audit unsettled` gives their ids.")
        event = Event(kind="reconcile", actor=actor, outcome="applied" if applied else "not_applied")

        def settle(connection: Connection) -> str:
            take_lock(connection, LOCK)
            record = unsettled_record(connection, call_id, sent_before=self._overdue)
            if record is None:
                message = f"The call {call_id} is settled, or may still be running."
                raise InvalidArguments(message, hint="Choose one that `router audit unsettled` lists.")
            for other in self._settle_key(connection, record, applied):
                self.journal.append(connection, _about(other, event, reason))
            settle_amount(connection, record.details.get("first", call_id), applied=applied)
            return self.journal.append(connection, _about(record, event, reason))

        return self.journal.commit(settle)

    def _settle_key(self, connection: Connection, record: Record, applied: bool) -> list[Record]:
        """Spend or free the call's idempotency key. Return the open records of the other tries under it."""
        keys = idempotency.c
        first = record.details.get("first", record.call_id)
        its = (keys.state == "sent", (keys.call_id == first) | (keys.holder == record.call_id))
        row = connection.execute(select(idempotency).where(*its).with_for_update()).first()
        if row is None:
            return []
        if self._in_use(row, record):
            message = f"The call {row.holder}, with the same idempotency key, may still be running."
            raise InvalidArguments(message, hint="Wait a minute for it to end, then list the unsettled calls again.")
        if applied:
            done = {"state": "done", "request": None, "result": None, "held_until": 0}
            connection.execute(update(idempotency).where(keys.key == row.key).values(done))
        else:
            connection.execute(delete(idempotency).where(keys.key == row.key))
        others = [call_id for call_id in dict.fromkeys([*calls_under(row), row.holder]) if call_id != record.call_id]
        return [other for call_id in others if (other := unsettled_record(connection, call_id))]

    def _in_use(self, row: Any, record: Record) -> bool:
        has_ended = row.holder == record.call_id and record.at < self._overdue
        return row.held_until > to_micros(self.now) and not has_ended


def _about(record: Record, event: Event, reason: str) -> Event:
    return replace(event, details={"reason": reason}, **{name: getattr(record, name) for name in _COPIED})
