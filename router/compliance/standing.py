"""The state of the log, as far as it is known without reading all of it."""

from dataclasses import dataclass
from datetime import datetime
from weakref import WeakKeyDictionary

from sqlalchemy import func, select

from router.audit import AuditLog, Record, Verification
from router.audit.verification import Fault
from router.model.clock import Clock, from_micros
from router.model.errors import AuditUnavailable
from router.store.audit_tables import SEALED, UNSEALED, audit_checkpoints, audit_records
from router.store.database import Database

_NEWEST_REQUESTS = 20_000
# Kept in memory only: whoever could alter the log could also forge a verdict stored beside it.
_VERIFIED: WeakKeyDictionary[AuditLog, tuple[datetime, Verification]] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class Standing:
    """The state of the audit log: how much is sealed, the last verification, and the unsettled calls."""

    sealed: int
    """As the newest checkpoint claims. Only a verification checks it."""
    sealed_at: datetime | None
    unsealed: int
    verification: Verification | None
    verified_at: datetime | None
    unsettled: tuple[Record, ...] | None
    """None if one of them cannot be read, which must not hide the verification that names it."""
    unsettled_since: datetime | None
    """On a long log only the newest requests are looked at, from this time on."""


def verify(audit: AuditLog, clock: Clock) -> Verification:
    """Verify the whole log, and remember the result for `read`."""
    began, verification = clock.now(), audit.verify()
    _VERIFIED[audit] = began, verification
    return verification


def last_fault(audit: AuditLog) -> Fault | None:
    _, verification = _VERIFIED.get(audit, (None, None))
    return verification.fault if verification else None


def _unsettled(audit: AuditLog, since: datetime | None) -> tuple[Record, ...] | None:
    try:
        return tuple(audit.unsettled(since=since))
    except AuditUnavailable:
        return None


def read(audit: AuditLog, database: Database) -> Standing:
    checkpoints, records = audit_checkpoints.c, audit_records.c
    newest = select(checkpoints.size, checkpoints.at).order_by(checkpoints.size.desc()).limit(1)
    tail = select(func.count()).select_from(audit_records).where(UNSEALED)
    requests = select(records.at).where(SEALED, records.kind == "intent").order_by(records.at.desc())
    with database.read() as connection:
        head, unsealed = connection.execute(newest).first(), connection.scalar(tail)
        edge = connection.scalar(requests.offset(_NEWEST_REQUESTS).limit(1))
    since = None if edge is None else from_micros(edge)
    verified_at, verification = _VERIFIED.get(audit, (None, None))
    return Standing(
        sealed=head[0] if head else 0,
        sealed_at=from_micros(head[1]) if head else None,
        unsealed=unsealed or 0,
        verification=verification,
        verified_at=verified_at,
        unsettled=_unsettled(audit, since),
        unsettled_since=since,
    )
