"""Running a sync, now or on a schedule."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from router.audit import AuditLog
from router.config import cron
from router.ingest.load.tracking import TrackedSource
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.sync import SourceFilter, SyncRun
from router.model.changes import SyncReport
from router.model.clock import from_micros
from router.model.errors import Conflict, NotFound, RouterError
from router.model.results import Progress

_WORKFLOWS_EVERY_S = 5
_log = logging.getLogger("router.sync")


@dataclass(frozen=True, kw_only=True)
class SyncScheduler:
    """Starts syncs, one at a time across all processes."""

    ingester: Ingester
    audit: AuditLog
    refresh_search: Callable[[], None]
    run_workflows: Callable[[Callable[[], bool]], object]
    """Continues the runs of workflows that are due, until the function that it is given says to stop."""

    def sync(self, apis: Sequence[str], actor: str | None, progress: Progress | None) -> SyncReport:
        """Sync the sources of these APIs now, or every source if none is named."""
        for api in apis:
            self.ingester.catalog.current().require(api)
        if report := self._run(lambda source: not apis or source.api in apis, actor, progress):
            return report
        hint = "`router onboard SOURCE` adds one. After `router apply`, only specs that are URLs are synced."
        raise NotFound("There is no source to sync.", hint=hint)

    def sync_due(self, actor: str | None) -> SyncReport | None:
        """Sync the sources that came due since they were last read, so a missed run is made up, but only once."""
        now, revision = self.ingester.clock.now(), self.ingester.catalog.current()
        # From the manifests that are served, so that one which waits or was rejected sets no schedule.
        schedules = revision.derived(
            "schedules", lambda: {version.api: version.manifest.schedule for version in revision.versions()}
        )

        def is_due(source: TrackedSource) -> bool:
            expression = schedules.get(source.api or "") or self.ingester.settings.ingest.schedule
            return cron.next_after(expression, from_micros(source.checked_at)) <= now

        try:
            return self._run(is_due, actor, None)
        except Conflict:
            return None

    def schedule(self, stop: threading.Event, actor: str | None, on_report: Callable[[SyncReport], None]) -> None:
        """Sync what is due now and each minute, until `stop` is set and any run in progress has ended."""
        from apscheduler.schedulers.background import BackgroundScheduler

        def sync_and_report() -> None:
            try:
                if report := self.sync_due(actor):
                    on_report(report)
            except RouterError as error:
                _log.error("The sync did not run. %s %s", error.message, error.hint)

        def expire() -> None:
            try:
                self.audit.expire(actor=actor)
            except RouterError as error:
                _log.warning("No personal values were expired. %s", error.message)

        def run_workflows() -> None:
            while not stop.is_set():
                try:
                    self.run_workflows(stop.is_set)
                except RouterError as error:
                    _log.error(
                        "The workflow runs that are due could not be continued. %s %s", error.message, error.hint
                    )
                except Exception:
                    _log.exception("Continuing a workflow run failed.")
                stop.wait(_WORKFLOWS_EVERY_S)

        scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        scheduler.add_job(sync_and_report, "cron", second=1, next_run_time=datetime.now(UTC))
        scheduler.add_job(expire, "cron", hour=3, minute=17)
        scheduler.start()
        # Not a job: the scheduler removes a job that runs once, and that fails if it is shutting down just then.
        workflows = threading.Thread(target=run_workflows, name="router-workflows")
        workflows.start()
        _log.info("Syncing at `%s` (UTC), or as a manifest's `schedule` says.", self.ingester.settings.ingest.schedule)
        try:
            stop.wait()
        finally:
            stop.set()
            scheduler.shutdown()
            workflows.join()

    def _run(self, chosen: SourceFilter, actor: str | None, progress: Progress | None) -> SyncReport | None:
        with self.ingester.database.exclusive("sync") as locked:
            if not locked:
                raise Conflict(
                    "Another sync is running.", hint="Let it finish; `router sync --history` has its report."
                )
            before = self.ingester.catalog.current().number
            if (report := SyncRun(self.ingester, actor).run(chosen, progress)) is None:
                return None
        if report.revision != before:
            self.refresh_search()
        return report
