"""`sync`: read every source again, and publish, propose or hold what changed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from router.audit import Event, new_id
from router.catalog import proposals, writing
from router.ingest import ontologies, reports, tracking
from router.ingest.loading import Loaded, Loader, Progress, Unit, is_folder
from router.ingest.onboarding import Ingester
from router.ingest.publishing import Wanted
from router.ingest.reader import shown
from router.ingest.sources import Source, listing_mark
from router.ingest.tracking import APPLIED, Tracked
from router.model.changes import Synced, SyncReport, SyncStatus
from router.model.errors import InvalidSpec
from router.model.settings import DEV

Chosen = Callable[[Tracked], bool]
Read = Callable[[], Source | None]
_FEWEST_JUDGED = 2


class Sync:
    """One run. The caller holds the lock that keeps others out."""

    def __init__(self, ingester: Ingester, actor: str | None) -> None:
        self._ingester = ingester
        self._actor = actor
        self._revision = revision = ingester.catalog.current()
        # Before the first approval there is no revision to take an ontology from.
        self._ontology = None if revision.number else ontologies.for_onboarding(ingester.home, revision)
        self._loader = Loader(ingester.new_reader(), (self._ontology or revision).vocabulary, ingester.settings)
        with ingester.database.read() as connection:
            self._known = tracking.load(connection)
            self._declined = proposals.declined(connection)
            self._retired = writing.ever_served(connection) - revision.members.keys()
        self._checked: list[Tracked] = []
        self._fresh: list[Tracked] = []
        self._gone: list[str] = []
        self._publishing: dict[str, int | None] = {}

    def run(self, chosen: Chosen, progress: Progress | None) -> SyncReport | None:
        """None if no source is chosen."""
        ingester, started_at, started = self._ingester, self._ingester.clock.now(), time.monotonic()
        if not any(map(chosen, self._known.values())):
            return None
        for one in self._known.values():
            if one.api and (one.folder is None or Path(one.location).exists()):
                self._loader.claim(one.api, one.location)
        units = list(self._units(chosen))
        results: list[Synced] = []
        for done, unit in enumerate(units, 1):
            results += filter(None, [self._sync(unit)])
            if progress:
                progress(done, len(units))
        if self._publishing:
            ingester.publisher.publish(Wanted(versions=self._publishing, note="sync"), actor=self._actor)
        # Only now, so that an interrupted run reads its sources again.
        ingester.track(self._checked)
        report = SyncReport(
            id=new_id(),
            started_at=started_at,
            seconds=round(time.monotonic() - started, 3),
            actor=self._actor,
            revision=ingester.catalog.current().number,
            ok=not any(one.status in ("failed", "held") for one in results),
            sources=tuple(results),
        )
        with ingester.database.write() as connection:
            tracking.forget(connection, self._gone)
            reports.save(connection, report)
            details = {"report": report.id, **reports.counts(report)}
            outcome = "ok" if report.ok else "failed"
            event = Event(kind="sync", actor=self._actor, revision=report.revision, outcome=outcome, details=details)
            ingester.publisher.audit.append(connection, event)
        return report

    def _units(self, chosen: Chosen) -> Iterator[Unit]:
        for root in self._known.values():
            if root.folder == root.location:
                yield from self._in_folder(root, chosen)
            elif root.folder is None and chosen(root):
                yield root, self._reading(root)

    def _reading(self, tracked: Tracked) -> Read:
        sources = self._loader.sources
        if not tracked.location.startswith(APPLIED):
            return partial(sources.load, tracked.location, tracked.name)
        # The served manifest, and not one that still waits for review.
        serving = self._revision.version(tracked.api or "")
        return partial(sources.load_again, serving.manifest, serving.source) if serving else lambda: None

    def _in_folder(self, root: Tracked, chosen: Chosen) -> Iterator[Unit]:
        """Finding out which file is a manifest takes a parse, so that waits until something has changed."""
        own = {one.location: one for one in self._known.values() if one.folder == root.location and one is not root}
        mark = listing_mark(root.location) if is_folder(root.location) else ""
        if chosen(root):
            self._checked.append(replace(root, mark=mark))
        elif not any(map(chosen, own.values())):
            return
        found: dict[str, Read] = {}

        def listed() -> dict[str, Read]:
            if not found and mark:
                found.update((one.location, read) for one, read in self._loader.units(root.location))
            return found

        def read(location: str) -> Source | None:
            if location not in listed():
                hint = f"Restore it, or run `router review retire {own[location].api}`."
                raise InvalidSpec(f"{shown(location)} is gone from its folder.", hint=hint)
            return found[location]()

        if chosen(root) and mark != root.mark:
            fresh = [location for location in listed() if location not in self._known]
            yield from ((Tracked(location=one, folder=root.location), partial(read, one)) for one in fresh)
        for location, one in own.items():
            moved = mark != root.mark and location not in listed()
            if moved and (one.api is None or one.api in self._retired):
                self._gone.append(location)
            elif chosen(one):
                yield replace(one, inputs={}) if moved else one, partial(read, location)

    def _sync(self, unit: Unit) -> Synced | None:
        tracked = before = unit[0]
        if tracked.api in self._retired:
            self._checked.append(tracked)
            return None
        if tracked.api and any(one.api == tracked.api for one in self._fresh):
            # A new file of the folder has taken its place.
            return None
        if not self._is_unchanged(tracked):
            loaded = _whole(self._loader.load(unit), before)
            if error := loaded.error:
                self._checked.append(before)
                status: SyncStatus = "held" if error.details.get("web_page") else "failed"
                return _result(before, status, message=f"{error.message} {error.hint}")
            tracked = self._ingester.store(loaded, self._actor)
            tracked = replace(tracked, api=tracked.api or (before.api if before.folder is None else None))
            self._fresh += [tracked] if tracked.location not in self._known else []
        self._checked.append(tracked)
        return (
            self._decide(tracked) if tracked.api and tracked.version_id and tracked.api not in self._retired else None
        )

    def _is_unchanged(self, tracked: Tracked) -> bool:
        try:
            same = bool(tracked.inputs) and tracked.mark == self._loader.sources.defaults_mark(tracked.location)
        except InvalidSpec:
            return False
        return same and self._loader.reader.unchanged(tracked.inputs)

    def _decide(self, tracked: Tracked) -> Synced:
        ingester, api, version_id = self._ingester, tracked.api or "", tracked.version_id or 0
        serving_id, versions = self._revision.members.get(api), ingester.catalog.versions
        result = partial(_result, tracked, version=versions.get(version_id).number)
        if serving_id == version_id:
            return result("unchanged")
        if version_id in self._declined:
            return result("declined", message="This version was rejected or rolled back. Onboard it to try again.")
        had, has = (len(versions.listings(versions.get(one))) if one else 0 for one in (serving_id, version_id))
        held = had >= _FEWEST_JUDGED and has * 2 < had
        if not held and self._may_pass(api, serving_id, version_id):
            self._publishing[api] = version_id
            return result("published")
        documents = ingester.put(self._ontology) if self._ontology else {}
        wanted = Wanted(versions={api: version_id}, documents=documents, note=f"sync {shown(tracked.location)}")
        proposal = ingester.publisher.propose(wanted, actor=self._actor).proposal
        if held:
            return result("held", proposal=proposal, message=f"It has {has} of its {had} operations left.")
        return result("pending", proposal=proposal)

    def _may_pass(self, api: str, serving_id: int | None, version_id: int) -> bool:
        """By the manifest that was approved, and not by the one that arrives."""
        comparer = self._ingester.publisher.comparer
        if self._ingester.settings.environment == DEV:
            return True
        if not serving_id or not self._ingester.catalog.versions.get(serving_id).manifest.publish_safe_changes:
            return False
        return comparer.api_item(api, comparer.side(serving_id), comparer.side(version_id)).level == "safe"


def _whole(loaded: Loaded, before: Tracked) -> Loaded:
    """A part that cannot be read is only a warning at onboarding. Here it would replace a whole version."""
    for location, now in loaded.tracked.inputs.items():
        if loaded.draft and now is None and before.inputs.get(location) is not None:
            message = f"{shown(location)}, which the spec refers to, cannot be read."
            return Loaded(before, error=InvalidSpec(message, hint="Check the path or URL."))
    return loaded


def _result(tracked: Tracked, status: SyncStatus, **more: Any) -> Synced:
    return Synced(source=shown(tracked.location), api=tracked.api, status=status, **more)
