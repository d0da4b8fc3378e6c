"""Alerts for what writes no record of its own: a sunset that is near, or a write whose process died."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial

from sqlalchemy import func, select, update

from router.audit import AuditLog, Event
from router.catalog import Catalog, Revision
from router.config.settings import Settings
from router.controls import alerts
from router.model.clock import Clock, from_micros, to_micros
from router.store.database import Database
from router.store.event_tables import event_cursors

_DAYS_AHEAD = (-1, 7, 30)
"""A sunset is announced once in each span that ends at one of these numbers of days before it."""
_DAYS_AFTER = 30
_OVERLAP_S = 300
"""Each search for lost writes goes this far back into the last, since replicas' clocks and commits differ."""


@dataclass(frozen=True, kw_only=True)
class AlertScanner:
    """Writes alerts. Any number of replicas may do so at once, and each alert is still written once."""

    settings: Settings
    database: Database
    audit: AuditLog
    catalog: Catalog
    clock: Clock

    def scan(self) -> None:
        now, revision = self.clock.now(), self.catalog.current()
        self._find_lost_writes(now)
        for api, operation, ends in revision.derived("sunsets", lambda: list(_sunsets(revision))):
            days = (ends - now.date()).days
            if -_DAYS_AFTER <= days <= _DAYS_AHEAD[-1]:
                span = next(limit for limit in _DAYS_AHEAD if days <= limit)
                details = {"date": ends.isoformat(), "days_left": days, "announced_by": "manifest"}
                event = alerts.alert("sunset", details, api=api, operation=operation)
                self._alert_once(event, f"{operation or api} {ends} {span}", now)

    def _find_lost_writes(self, now: datetime) -> None:
        ours = event_cursors.c.name.in_([destination.name for destination in self.settings.all_destinations])
        with self.database.read() as connection:
            watched_at = connection.scalar(select(func.min(event_cursors.c.watched_at)).where(ours))
        overlap = timedelta(seconds=self.settings.gateway.timeout_s + _OVERLAP_S)
        for record in self.audit.unsettled(since=from_micros(watched_at or to_micros(now)) - overlap):
            if record.kind == "intent" and record.details.get("effect") == "write":
                columns = {name: getattr(record, name) for name in ("agent", "user", "api", "operation")}
                event = alerts.alert("write_unsettled", {"call_id": record.call_id, "cause": "no_outcome"}, **columns)
                self._alert_once(event, str(record.call_id), now)
        noted = update(event_cursors).where(ours).values(watched_at=to_micros(now))
        self.database.commit(lambda connection: connection.execute(noted))

    def _alert_once(self, event: Event, about: str, now: datetime) -> None:
        for_s = 2 * _DAYS_AFTER * alerts.DAY_S
        self.audit.commit(
            partial(alerts.raise_once, audit=self.audit, event=event, about=about, for_s=for_s, now=to_micros(now))
        )


def _sunsets(revision: Revision) -> Iterator[tuple[str, str | None, date]]:
    """Yield each API's sunset, and that of each operation which has another."""
    for version in revision.versions():
        whole = version.manifest.sunset
        if whole:
            yield version.api, None, whole
        if any(config.sunset for config in version.manifest.operations.values()):
            for listing in revision.listings(version):
                if listing.config.sunset and listing.config.sunset != whole:
                    yield version.api, listing.operation.id, listing.config.sunset
