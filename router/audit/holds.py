"""Legal holds, which stop personal values from expiring or being erased."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from router.audit import rows
from router.audit.customers import CustomerHash, CustomerId, checked_id
from router.audit.journal import Journal
from router.audit.records import Event, new_id
from router.audit.sealer import LOCK
from router.audit.search_terms import refuse_in_reason
from router.config.settings import require_actor
from router.keyring import KeySet
from router.model.clock import Clock, from_micros, to_micros
from router.model.errors import InvalidArguments, NotFound
from router.model.identity import is_name, require_reason
from router.store.audit_tables import audit_holds as table
from router.store.audit_tables import audit_records
from router.store.database import Database, take_lock


@dataclass(frozen=True, kw_only=True)
class Hold:
    id: str
    user: str | None
    """None for a hold on a customer, or on everything."""
    actor: str | None
    reason: str
    since: datetime
    customer: str | None = None
    """The keyed hash of the customer's id, which is not kept."""

    @property
    def is_on_everything(self) -> bool:
        return self.user is None and self.customer is None


class Holds:
    """Places, lists and releases legal holds. Each change is recorded in the log."""

    def __init__(self, journal: Journal, database: Database, clock: Clock, environment: str) -> None:
        self._journal, self._database, self._clock, self._environment = journal, database, clock, environment

    def add(
        self, *, user: str | None = None, customer: CustomerId | None = None, reason: str, actor: str | None = None
    ) -> Hold:
        """Hold the values of one user or one customer, or with neither everything."""
        actor, reason = require_actor(self._environment, actor), require_reason(reason)
        if user is not None and not is_name(user):
            raise InvalidArguments(
                "`user` must be printable text, not empty.", hint="Name a user, or none to hold everything."
            )
        if customer is not None:
            if user is not None:
                raise InvalidArguments("A hold is on a user or on a customer.", hint="Place one hold for each.")
            refuse_in_reason(checked_id(customer), reason)
        hold = Hold(
            id=new_id(), user=user, customer=self._hash(customer), actor=actor, reason=reason, since=self._clock.now()
        )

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

    def list(self, *, customer: CustomerId | None = None) -> Sequence[Hold]:
        """Return the holds in force, or only those that were placed on this customer."""
        wanted = self._hash(customer)
        with self._database.read() as connection:
            in_force = active_holds(connection, self._journal.keys.current())
        return [hold for hold in in_force if wanted in (None, hold.customer)]

    def _hash(self, customer: CustomerId | None) -> str | None:
        return None if customer is None else CustomerHash.of(self._journal.keys.current(), customer).hex


def active_holds(connection: Connection, key_set: KeySet) -> list[Hold]:
    """Return the holds in force. Their table is outside the chain, so only a release in the log ends one.

    Only the log says which customer a hold is on. Without that record, its row holds everything.
    """
    found = {
        row.id: Hold(id=row.id, user=row.user_id, actor=row.actor, reason=row.reason, since=from_micros(row.created_at))
        for row in connection.execute(select(table))
    }
    written = connection.execute(rows.sealed_or_not(select(audit_records).where(audit_records.c.kind == "hold")))
    records = [rows.parse_record(row.body) for row in written if rows.is_genuine(key_set, row)]
    released = {record.details["hold"] for record in records if record.outcome == "released"}
    for record in records:
        if (name := record.details["hold"]) not in released:
            logged = Hold(
                id=name,
                user=record.user,
                customer=record.details.get("customer"),
                actor=record.actor,
                reason=record.details["reason"],
                since=datetime.fromisoformat(record.details["since"]) if "since" in record.details else record.at,
            )
            if name not in found or (found[name].user, None) != (logged.user, logged.customer):
                found[name] = logged
    return sorted(found.values(), key=lambda hold: (hold.since, hold.id))


def carried(hold: Hold) -> Event:
    """Return the event that keeps a hold in force once its earlier record is archived."""
    event = _event(hold, "carried", hold.actor, hold.reason)
    return replace(event, details={**event.details, "since": hold.since.isoformat()})


def _event(hold: Hold, outcome: str, actor: str | None, reason: str) -> Event:
    details = {"hold": hold.id, "reason": reason} | ({"customer": hold.customer} if hold.customer else {})
    return Event(kind="hold", user=hold.user, actor=actor, outcome=outcome, details=details)
