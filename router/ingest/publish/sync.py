"""`sync`: read every source again, and publish, propose or hold what changed."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import msgspec
from sqlalchemy import Connection, insert, select

from router.audit import Event, new_id
from router.catalog import writing
from router.ingest.load import ontologies, tracking
from router.ingest.load.folders import folder_fingerprint
from router.ingest.load.loader import Loader, LoadResult, LoadTask, is_folder
from router.ingest.load.reader import Inputs, shown
from router.ingest.load.sources import Source
from router.ingest.load.tracking import APPLIED, SUBMITTED, UPLOADED, TrackedSource
from router.ingest.publish import submissions
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.sync_decisions import SyncDecider, sync_result
from router.model.changes import Synced, SyncReport, SyncStatus
from router.model.clock import to_micros
from router.model.errors import AuditUnavailable, InvalidSpec, StoreUnavailable
from router.model.results import Progress
from router.store.tables import sync_reports as table

SourceFilter = Callable[[TrackedSource], bool]
_Parse = Callable[[], Source | None]
_log = logging.getLogger("router.sync")


class SyncRun:
    """One run of `sync`. The caller holds the lock that keeps other runs out."""

    def __init__(self, ingester: Ingester, actor: str | None) -> None:
        self._ingester = ingester
        self._actor = actor
        self._revision = revision = ingester.catalog.current()
        # Before the first approval there is no revision to take an ontology from.
        ontology = None if revision.number else ontologies.for_onboarding(ingester.home, revision)
        self._loader = Loader(
            ingester.new_reader(),
            (ontology or revision).vocabulary,
            ingester.settings,
            ingester.known_apis(),
            repin=True,
        )
        self._confined = submissions.confined_loader(ingester, (ontology or revision).vocabulary, repin=True)
        with ingester.database.read() as connection:
            self._known = tracking.load(connection)
            self._retired = writing.ever_served(connection) - revision.members.keys()
        self._decider = SyncDecider(ingester, revision, self._known, ontology, actor)
        self._checked: list[TrackedSource] = []
        self._given_by_new_files: set[str | None] = set()
        self._gone: list[str] = []

    def run(self, chosen: SourceFilter, progress: Progress | None) -> SyncReport | None:
        """Sync the chosen sources and store the report. Returns None if no source is chosen."""
        ingester, started_at, started = self._ingester, self._ingester.clock.now(), time.monotonic()
        unapproved = self._unapproved(chosen)
        if not unapproved and not any(map(chosen, self._known.values())):
            return None
        for source in self._known.values():
            if source.api:
                self._loader.claim(source.api, source.location)
        tasks = list(self._tasks(chosen))
        results: list[Synced] = []
        for done, task in enumerate(tasks, 1):
            if result := self._sync_or_report(task):
                results.append(result)
            if progress:
                progress(done, len(tasks))
        results = self._decider.publish(results)
        reported = {result.api for result in results}
        results += [result for result in unapproved if result.api not in reported]
        report = SyncReport(
            id=new_id(),
            started_at=started_at,
            seconds=round(time.monotonic() - started, 3),
            actor=self._actor,
            revision=ingester.catalog.current().number,
            ok=not any(result.status in ("failed", "held") for result in results),
            sources=tuple(results),
        )
        self._record(report)
        return report

    def _unapproved(self, chosen: SourceFilter) -> list[Synced]:
        """List the sources that wait for approval, without reading them. None is ever due for a scheduled run."""
        versions, now = self._ingester.catalog.versions, to_micros(self._ingester.clock.now())
        return [
            sync_result(
                source,
                "pending",
                proposal=proposal,
                version=versions.get(source.version_id).number,
                reason="Its source has yet to be approved.",
            )
            for proposal, source in self._decider.proposed_sources.values()
            if source.version_id
            and not source.location.startswith(UPLOADED)
            and chosen(replace(source, checked_at=now))
        ]

    def _record(self, report: SyncReport) -> None:
        """Store the fingerprints and the report. This comes last, so that an interrupted run reads everything again."""
        ingester = self._ingester
        with ingester.database.write() as connection:
            writing.lock(connection)
            stored = tracking.load(connection)
            # What was onboarded or applied during the run is newer than what the run read.
            newer = {key for key in stored.keys() | self._known.keys() if stored.get(key) != self._known.get(key)}
            taken = {stored[key].api for key in newer & stored.keys()} - {None}
            kept = [row for row in self._checked if not {row.location, row.folder} & newer and row.api not in taken]
            tracking.forget(connection, set(self._gone) - newer)
            tracking.save(connection, kept, now=to_micros(ingester.clock.now()))
            connection.execute(insert(table), {"id": report.id, "report": msgspec.json.encode(report)})
            details = {"report": report.id, **Counter[str](source.status for source in report.sources)}
            outcome = "ok" if report.ok else "failed"
            event = Event(kind="sync", actor=self._actor, revision=report.revision, outcome=outcome, details=details)
            ingester.publisher.audit.append(connection, event)

    def _tasks(self, chosen: SourceFilter) -> Iterator[LoadTask]:
        for root in self._known.values():
            if root.folder == root.location:
                yield from self._in_folder(root, chosen)
            elif root.folder is None and chosen(root):
                yield root, self._parser_of(root)

    def _loader_of(self, tracked: TrackedSource) -> Loader:
        serving = self._revision.version(tracked.api or "") if tracked.location.startswith(APPLIED) else None
        location = serving.source if serving else tracked.location
        return self._confined if location.startswith(SUBMITTED) else self._loader

    def _parser_of(self, tracked: TrackedSource) -> _Parse:
        sources = self._loader_of(tracked).sources
        if tracked.location.startswith(SUBMITTED):
            submitted = submissions.SubmittedSource(manifest=tracked.manifest, url=tracked.url, name=tracked.api)
            return partial(submitted.load, sources)
        if not tracked.location.startswith(APPLIED):
            return partial(sources.load, tracked.location, tracked.name, infer=tracked.infer)
        # The served manifest, and not one that still waits for review.
        serving = self._revision.version(tracked.api or "")
        if not serving:
            return lambda: None
        return partial(sources.load_again, serving.manifest, serving.source.removeprefix(SUBMITTED))

    def _in_folder(self, root: TrackedSource, chosen: SourceFilter) -> Iterator[LoadTask]:
        """Yield a folder's tasks. Its files are parsed, to tell manifests from specs, only if something changed."""
        own = {row.location: row for row in self._known.values() if row.folder == root.location and row is not root}
        mark = folder_fingerprint(root.location) if is_folder(root.location) else ""
        if chosen(root):
            self._checked.append(replace(root, mark=mark))
        elif not any(map(chosen, own.values())):
            return

        @cache
        def listed() -> dict[str, _Parse]:
            tasks = self._loader.tasks(root.location, infer=root.infer) if mark else []
            found = {row.location: read for row, read in tasks}
            # Listing reads every file, and they are no inputs of the one that is being loaded.
            self._loader.reader.take_inputs()
            return found

        def read(location: str) -> Source | None:
            if location not in listed():
                hint = f"Restore it, or run `router review retire {own[location].api}`."
                raise InvalidSpec(
                    f"{shown(location)} is gone from its folder, or is now read through a manifest.", hint=hint
                )
            return listed()[location]()

        # A file that failed has no inputs, and may have been removed while it was not due.
        to_check = (row for row in own.values() if mark != root.mark or not row.inputs)
        moved = {row.location for row in to_check if row.location not in listed()}
        for location in moved:
            self._loader.release(own[location].api)
        if (chosen(root) and mark != root.mark) or any(chosen(own[path]) for path in moved):
            fresh = [location for location in listed() if location not in self._known]
            # Workflows come last, since they may call an API that is new too.
            for path in sorted(fresh, key=lambda path: "arazzo" in path.rpartition("/")[2]):
                yield TrackedSource(location=path, folder=root.location, infer=root.infer), partial(read, path)
        # Those that are gone come last, when it is known whether another file has taken their place.
        for location, row in sorted(own.items(), key=lambda item: item[0] in moved):
            if location in moved and (row.api is None or row.api in self._retired):
                self._gone.append(location)
            elif chosen(row):
                yield replace(row, inputs={}) if location in moved else row, partial(read, location)

    def _sync_or_report(self, task: LoadTask) -> Synced | None:
        """Sync one source. An unexpected error is reported for it alone, so that the others are still synced."""
        try:
            return self._sync(task)
        except (StoreUnavailable, AuditUnavailable):
            raise
        except Exception as error:
            _log.debug("%s could not be synced.", shown(task[0].location), exc_info=True)
            self._checked.append(task[0])
            message = f"{shown(task[0].location)} could not be synced ({type(error).__name__})."
            return sync_result(task[0], "failed", message=f"{message} Try `router onboard` on it.")

    def _sync(self, task: LoadTask) -> Synced | None:
        tracked = before = task[0]
        if before.api and before.api in self._given_by_new_files:
            # A new file of the folder has taken its place.
            return None
        if before.api in self._retired:
            self._checked.append(before)
            return None
        if before.replaced_api:
            if self._unchanged(before):
                self._checked.append(before)
                return None
            if self._still_defines(task, before.replaced_api):
                self._checked.append(before)
                message = f"{before.replaced_api} has another source now. Onboard this folder to follow the file again."
                return sync_result(before, "declined", message=message)
            before = replace(before, replaced_api=None, inputs={})
            task = before, task[1]
        if inputs := self._unchanged(before):
            tracked = replace(before, inputs=inputs)
        else:
            loaded = self._loader_of(before).load(task)
            if error := loaded.error or self._missing_content(loaded, before):
                self._checked.append(before)
                may_be_sign_in = error.details.get("web_page") or error.details.get("redirected")
                status: SyncStatus = "held" if may_be_sign_in else "failed"
                return sync_result(before, status, message=f"{error.message} {error.hint}")
            if loaded.source and loaded.source.broken_pin:
                return self._propose_new_pin(loaded, before, loaded.source.broken_pin)
            tracked = self._ingester.store(loaded, self._actor)
            if tracked.api != before.api:
                self._given_by_new_files.add(tracked.api)
        self._checked.append(tracked)
        return self._decider.decide(tracked, before) if tracked.api and tracked.api not in self._retired else None

    def _propose_new_pin(self, loaded: LoadResult, before: TrackedSource, broken: InvalidSpec) -> Synced:
        """Propose a spec that is not the pinned one, with its new pin, so that a person can read what changed."""
        if loaded.tracked.api != before.api or before.api not in self._revision.members:
            self._checked.append(before)
            return sync_result(before, "failed", message=f"{broken.message} {broken.hint}")
        # Without its inputs it is read again each time, so no later run can take it for a spec that kept its pin.
        tracked = replace(self._ingester.store(loaded, self._actor), inputs={})
        self._checked.append(tracked)
        return self._decider.decide(tracked, before, broken_pin=broken.message)

    def _still_defines(self, task: LoadTask, api: str) -> bool:
        """Return whether a file still defines this API. One that cannot be read is assumed to."""
        try:
            source = task[1]()
        except InvalidSpec:
            return True
        return source is not None and source.manifest.name == api

    def _unchanged(self, tracked: TrackedSource) -> Inputs | None:
        """Return a source's inputs with today's ETags, or None if anything that it was made from has changed."""
        if tracked.api and (tracked.is_arazzo or tracked.is_live):
            return None
        # A replaced file gives no version, so what would be inferred from it does not matter.
        if tracked.api and tracked.inferred_with and tracked.inferred_with != self._loader.inference_fingerprint:
            return None
        try:
            same = bool(tracked.inputs) and tracked.mark == self._loader.sources.defaults_fingerprint(tracked.location)
        except InvalidSpec:
            return None
        return self._loader_of(tracked).reader.unchanged(tracked.inputs) if same else None

    def _missing_content(self, loaded: LoadResult, before: TrackedSource) -> InvalidSpec | None:
        """Return an error if a file is no longer a spec or a part went missing, which onboarding would tolerate."""
        if before.version_id is None:
            return None
        if loaded.version is None:
            hint = f"Restore it, or run `router review retire {before.api}`."
            error = InvalidSpec(f"{shown(before.location)} is no longer a spec or manifest.", hint=hint)
            return None if before.location.startswith(APPLIED) else error
        if loaded.version.spec_hash == self._ingester.catalog.versions.get(before.version_id).spec_hash:
            return None
        for location, seen in loaded.tracked.inputs.items():
            if seen is None and before.inputs.get(location, "new") is not None:
                message = f"{shown(location)}, which the spec refers to, cannot be read."
                return InvalidSpec(message, hint="Check the path or URL.")
        return None


def latest_reports(connection: Connection, *, limit: int, offset: int, id: str | None = None) -> list[SyncReport]:
    query = select(table.c.report).order_by(table.c.seq.desc()).limit(limit).offset(offset)
    if id is not None:
        query = query.where(table.c.id == (id if id.isprintable() else ""))
    return [msgspec.json.decode(row, type=SyncReport) for row in connection.scalars(query)]
