"""Figures of the whole deployment that are read from the database, for `/metrics` and for `router events status`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from sqlalchemy import Connection, func, select

from router.audit import feed
from router.catalog import Revision
from router.config.destinations import Destination
from router.config.settings import CallerLimit, Settings
from router.controls import ledger
from router.controls.limits import matches, window_s_of
from router.events import cursors
from router.events.notices import has_failed
from router.ingest.load import tracking
from router.ingest.publish.sync import latest_reports
from router.model.changes import SyncReport
from router.model.clock import SECOND, from_micros, to_micros
from router.model.events import DestinationStatus
from router.store.audit_tables import UNSEALED, audit_links, audit_records
from router.store.tables import approvals, proposals

_MOST_REPORTS = 500
_STORED_WITHIN = timedelta(seconds=30)
"""A source that was read later than this after a report ended has been onboarded again since."""


@dataclass(frozen=True, kw_only=True)
class Vitals:
    sync_age_s: float | None
    """None if there is no source to sync."""
    failing_sources: int
    waiting_approvals: int
    oldest_approval_s: float
    waiting_changes: int
    budgets: Mapping[str, float]
    """For each budget, the share that is used by whoever has used most."""
    sealing_lag_s: float


def read(connection: Connection, settings: Settings, revision: Revision, now: datetime) -> Vitals:
    micros = to_micros(now)
    live = approvals.c.state == "pending", approvals.c.expires_at > micros
    waiting, oldest = connection.execute(select(func.count(), func.min(approvals.c.created_at)).where(*live)).one()
    unsealed = connection.scalar(select(audit_records.c.at).where(UNSEALED).order_by(audit_records.c.seq).limit(1))
    sources = [source for source in tracking.load(connection).values() if source.folder != source.location]
    read_at = {source.api or _file_name(source.location): from_micros(source.checked_at) for source in sources}
    synced_at = next(map(_end_of, _reports(connection)), min(read_at.values())) if read_at else None
    return Vitals(
        sync_age_s=None if synced_at is None else _age_s(to_micros(synced_at), micros),
        failing_sources=_failing_sources(connection, read_at),
        waiting_approvals=waiting,
        oldest_approval_s=_age_s(oldest, micros),
        waiting_changes=connection.scalar(select(func.count()).where(proposals.c.state == "pending")) or 0,
        budgets=_budgets(connection, (*settings.limits, *revision.limits), micros),
        sealing_lag_s=_age_s(unsealed, micros),
    )


def status_of(connection: Connection, destination: Destination, revision: Revision, now: datetime) -> DestinationStatus:
    cursor = cursors.read(connection, destination.name)
    behind = max(feed.chain_size(connection) - cursor.position, 0)
    later = select(audit_records.c.at).join(audit_links, audit_links.c.seq == audit_records.c.seq)
    oldest = connection.scalar(
        later.where(audit_links.c.position > cursor.position).order_by(audit_links.c.position).limit(1)
    )
    owners = (version.manifest.owner for version in revision.versions()) if destination.owners else ()
    return DestinationStatus(
        name=destination.name,
        state="failing" if cursor.failures else "behind" if behind else "current",
        position=cursor.position,
        behind=behind,
        lag_s=_age_s(oldest, to_micros(now)),
        delivered_at=from_micros(cursor.delivered_at) if cursor.delivered_at else None,
        failures=cursor.failures,
        error=cursor.error,
        retry_at=from_micros(cursor.retry_at) if cursor.retry_at else None,
        unmatched=(*_unmatched(destination.apis, revision.members), *_unmatched(destination.owners, owners)),
    )


def _unmatched(written: Iterable[str], names: Iterable[str | None]) -> list[str]:
    known = [name for name in names if name]
    return [one for one in written if not any(matches(one, name) for name in known)]


def _failing_sources(connection: Connection, read_at: Mapping[str, datetime]) -> int:
    """Count the sources whose last reading failed. Each has its own schedule, so one report may not name them all."""
    unseen, failing = dict(read_at), 0
    for report in _reports(connection):
        stored_by = _end_of(report) + _STORED_WITHIN
        unseen = {name: at for name, at in unseen.items() if at <= stored_by}
        for source in report.sources:
            if unseen.pop(source.api or _file_name(source.source), None) and has_failed(source):
                failing += 1
        if not unseen:
            break
    return failing


def _reports(connection: Connection) -> Iterator[SyncReport]:
    """Yield the reports, newest first. Each may list thousands of sources, and the first is often enough."""
    for offset in range(_MOST_REPORTS):
        if not (found := latest_reports(connection, limit=1, offset=offset)):
            return
        yield found[0]


def _budgets(connection: Connection, rules: Iterable[CallerLimit], now: int) -> dict[str, float]:
    shares: dict[str, float] = {}
    for rule in rules:
        for budget in rule.budgets:
            window_s = window_s_of(budget)
            ending = f"\t{rule.api or ''}\t{budget.money.currency}\t{window_s}"
            used = ledger.used_by_each(connection, f"{rule.per} ", ending, now, window_s)
            most = max((amount for who, amount in used.items() if matches(rule.name, who)), default=0)
            label = f"{budget} per {rule.per}" + (f" {rule.name}" if rule.name else "")
            label += f" on {rule.api}" if rule.api else ""
            shares[label] = most / budget.money.micros if budget.money.micros else 1
    return shares


def _end_of(report: SyncReport) -> datetime:
    return report.started_at + timedelta(seconds=report.seconds)


def _file_name(location: str) -> str:
    """A report shows a path relative to the folder that the sync ran in."""
    return PurePosixPath(location).name


def _age_s(since: int | None, now: int) -> float:
    return 0 if since is None else round(max(now - since, 0) / SECOND, 3)
