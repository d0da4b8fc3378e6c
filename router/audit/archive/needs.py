"""How far the log may be archived. A record that the router still needs stays, and so do all that follow it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, or_, select

from router.audit import feed
from router.audit.records import Record
from router.config.settings import Settings
from router.model.clock import SECOND, to_micros
from router.store.audit_tables import SEALED, audit_checkpoints, audit_links, audit_records
from router.store.event_tables import event_cursors
from router.store.tables import approvals, confirmations, workflow_runs

_RECENT = timedelta(days=1)
_CURSOR_IN_USE = timedelta(days=7)


@dataclass(frozen=True)
class Limit:
    size: int
    """How many of the chain's first records may be archived."""
    why: str | None = None
    """Why it stops before the time that was asked for, if it does."""


def limit(
    connection: Connection, settings: Settings, *, until: datetime, now: datetime, unsettled: Iterable[Record]
) -> Limit:
    """Return the last checkpoint before `until`, and before the first record that is still needed."""
    size = audit_checkpoints.c.size
    found = Limit(feed.chain_size(connection))
    needs = [(_first(connection, SEALED, audit_records.c.at >= to_micros(until)), None)]
    for position, why in (*needs, *_needs(connection, settings, now, unsettled)):
        if position is not None and position <= found.size:
            found = Limit(position - 1, why)
    return Limit(connection.scalar(select(func.max(size)).where(size <= found.size)) or 0, found.why)


def _needs(
    connection: Connection, settings: Settings, now: datetime, unsettled: Iterable[Record]
) -> Iterator[tuple[int | None, str | None]]:
    """Yield each place in the chain that must stay, with the reason."""

    def of_call(call_id: str | None) -> int | None:
        return _first(connection, audit_records.c.call_id == call_id)

    window = max(_RECENT.total_seconds(), settings.policy.run_window.seconds, settings.gateway.timeout_s)
    recent = audit_records.c.at >= max(to_micros(now) - int(window * SECOND), 0)
    yield _first(connection, SEALED, recent), "The last day stays, as does all that is within `policy.run_window`."
    for name, position in _cursors_in_use(connection, settings, now):
        yield position + 1, f"The destination {name} has yet to get those events. See `router events status`."
    for record in unsettled:
        why = f"The call {record.call_id} is unsettled. Settle it with `router audit reconcile`."
        yield from ((of_call(call), why) for call in (record.call_id, record.details.get("first")) if call)
    for table, states, what in (
        (approvals, ("pending", "approved"), "has an approval that is still open"),
        (confirmations, ("pending",), "waits for its user's confirmation"),
        (workflow_runs, ("running", "waiting", "stopped"), "is a workflow's run that has not ended"),
    ):
        live = select(table.c.call_id).where(table.c.state.in_(states), table.c.expires_at > to_micros(now))
        for call_id in connection.scalars(live).all():
            yield of_call(call_id), f"The call {call_id} {what}."


def _cursors_in_use(connection: Connection, settings: Settings, now: datetime) -> Sequence[Any]:
    """The host that archives may lack the replicas' settings, so a cursor that any process has used of late counts."""
    cursor, lately = event_cursors.c, to_micros(now - _CURSOR_IN_USE)
    configured = cursor.name.in_([destination.name for destination in settings.all_destinations])
    used = (time >= lately for time in (cursor.watched_at, cursor.delivered_at, cursor.retry_at))
    return connection.execute(select(cursor.name, cursor.position).where(or_(configured, *used))).all()


def _first(connection: Connection, *tests: ColumnElement[bool] | Any) -> int | None:
    # Without the `+ 0`, a database may walk the whole chain in order, in place of the records' index.
    earliest = select(func.min(audit_links.c.position + 0)).where(*tests)
    found = connection.scalar(earliest.join_from(audit_records, audit_links, audit_links.c.seq == audit_records.c.seq))
    return None if found is None else int(found)
