"""Running a sync, now or on a schedule."""

import logging
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from router.config import cron
from router.facade.services import Services
from router.ingest.load.tracking import TrackedSource
from router.ingest.publish import sync as reports
from router.ingest.publish.sync import SourceFilter, SyncRun
from router.model.changes import SyncReport
from router.model.clock import from_micros
from router.model.errors import Conflict, NotFound, RouterError
from router.model.results import Progress

_log = logging.getLogger("router.sync")


def sync(services: Services, apis: Sequence[str], actor: str | None, progress: Progress | None) -> SyncReport:
    for api in apis:
        services.catalog.current().require(api)
    if report := _run(services, lambda one: not apis or one.api in apis, actor, progress):
        return report
    hint = "`router onboard SOURCE` adds one. After `router apply`, only specs that are URLs are synced."
    raise NotFound("There is no source to sync.", hint=hint)


def sync_due(services: Services, actor: str | None) -> SyncReport | None:
    """Sync what has had a turn since it was last read. That catches up a missed run, and no run is made twice."""
    now, revision = services.clock.now(), services.catalog.current()
    # From the manifests that are served, so that one which waits or was rejected sets no schedule.
    schedules = revision.derived("schedules", lambda: {one.api: one.manifest.schedule for one in revision.versions()})

    def is_due(source: TrackedSource) -> bool:
        expression = schedules.get(source.api or "") or services.settings.ingest.schedule
        return cron.next_after(expression, from_micros(source.checked_at)) <= now

    try:
        return _run(services, is_due, actor, None)
    except Conflict:
        return None


def schedule(
    services: Services, stop: threading.Event, actor: str | None, on_report: Callable[[SyncReport], None]
) -> None:
    """Look for what is due now and at each minute's start, until `stop` is set and a run in progress has ended."""
    from apscheduler.schedulers.background import BackgroundScheduler

    def guarded() -> None:
        try:
            if report := sync_due(services, actor):
                on_report(report)
        except RouterError as error:
            _log.error("The sync did not run. %s %s", error.message, error.hint)

    def expire() -> None:
        try:
            services.audit.expire(actor=actor)
        except RouterError as error:
            _log.warning("No personal values were expired. %s", error.message)

    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    scheduler.add_job(guarded, "cron", second=1, next_run_time=datetime.now(UTC))
    scheduler.add_job(expire, "cron", hour=3, minute=17)
    scheduler.start()
    _log.info("Syncing at `%s` (UTC), or as a manifest's `schedule` says.", services.settings.ingest.schedule)
    try:
        stop.wait()
    finally:
        scheduler.shutdown()


def _run(services: Services, chosen: SourceFilter, actor: str | None, progress: Progress | None) -> SyncReport | None:
    with services.database.exclusive("sync") as mine:
        if not mine:
            raise Conflict("Another sync is running.", hint="Let it finish; `router sync --history` has its report.")
        before = services.catalog.current().number
        if (report := SyncRun(services.ingester, actor).run(chosen, progress)) is None:
            return None
    changed = [one for one in report.sources if one.status != "unchanged"]
    facts = {"id": report.id, "ok": report.ok, "revision": report.revision, "counts": reports.status_counts(report)}
    services.webhook.send("sync", facts | {"sources": changed})
    if report.revision != before:
        services.refresh_search()
    return report
