"""Legal holds, which stop personal values from expiring or being erased."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from router.audit import rows
from router.audit.journal import Journal
from router.audit.keys import AuditKey
from router.audit.records import Event, new_id
from router.audit.sealer import LOCK
from router.config.settings import require_actor
from router.model.clock import Clock, from_micros, to_micros
from router.model.errors import InvalidArguments, NotFound
from router.model.identity import is_name, require_reason
from router.store.database import Database, take_lock
from router.store.tables import audit_holds as table
from router.store.tables import audit_records


@dataclass(frozen=True, kw_only=True)
class Hold:
    id: str
    user: str | None
    """None for a hold on everything."""
    actor: str | None
    reason: str
    since: datetime


class Holds:
    """Places, lists and releases legal holds. Each change is recorded in the log."""

    def __init__(self, journal: Journal, database: Database, clock: Clock, environment: str) -> None:
        self._journal, self._database, self._clock, self._environment = journal, database, clock, environment

    def add(self, *, user: str | None = None, reason: str, actor: str | None = None) -> Hold:
        """Hold one user's values, or with no user everything."""
        actor, reason = require_actor(self._environment, actor), require_reason(reason)
        if user is not None and not is_name(user):
            raise InvalidArguments(
                "`user` must be printable text, not empty.", hint="Name a user, or none to hold everything."
            )
        hold = Hold(id=new_id(), user=user, actor=actor, reason=reason, since=self._clock.now())

        def add(connection: Connection) -> None:
            take_lock(connection, LOCK)
            row = {"id": hold.id, "user_id": user, "actor": actor, "reason": reason}
            connection.execute(insert(table), row | {"created_at": to_micros(hold.since)})
            self._journal.append(connection, _event(hold, "placed", actor, reason))

        self._journal.commit(add)
        return hold

    def release(self, hold_id: str, *, reason: str, actor: str | None = None) -> Hold:
        actor, reason = require_actor(self._environment, actor), require_reason(reason)

        def release(connection: Connection) -> Hold:
            take_lock(connection, LOCK)
            holds = active_holds(connection, self._journal.keys.current())
            hold = next((hold for hold in holds if hold.id == hold_id), None)
            if hold is None:
                raise NotFound(f"No hold {hold_id!r} is in force.", hint="`router audit holds list` gives their ids.")
            connection.execute(delete(table).where(table.c.id == hold.id))
            self._journal.append(connection, _event(hold, "released", actor, reason))
            return hold

        return self._journal.commit(release)

    def list(self) -> Sequence[Hold]:
        with self._database.read() as connection:
            return active_holds(connection, self._journal.keys.current())


def active_holds(connection: Connection, key: AuditKey) -> list[Hold]:
    """Return the holds in force. Their table is outside the chain, so only a release in the log ends one."""
    found = {
        row.id: Hold(id=row.id, user=row.user_id, actor=row.actor, reason=row.reason, since=from_micros(row.created_at))
        for row in connection.execute(select(table))
    }
    written = connection.execute(rows.sealed_or_not(select(audit_records).where(audit_records.c.kind == "hold")))
    records = [rows.parse_record(row.body) for row in written if rows.is_genuine(key, row)]
    released = {record.details["hold"] for record in records if record.outcome == "released"}
    for record in records:
        if (name := record.details["hold"]) not in released:
            logged = Hold(
                id=name, user=record.user, actor=record.actor, reason=record.details["reason"], since=record.at
            )
            if name not in found or found[name].user != record.user:
                found[name] = logged
    return sorted(found.values(), key=lambda hold: (hold.since, hold.id))


def _event(hold: Hold, outcome: str, actor: str | None, reason: str) -> Event:
    return Event(kind="hold", user=hold.user, actor=actor, outcome=outcome, details={"hold": hold.id, "reason": reason})
