"""Onboarding: read sources, store their versions, and submit them as one change."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from router.catalog import Catalog, writing
from router.catalog.gc_tuning import reduced_gc
from router.config.access import is_url
from router.config.settings import DEV, Settings
from router.graph import ontology
from router.ingest.load import ontologies
from router.ingest.load.folders import folder_fingerprint
from router.ingest.load.loader import Loader, LoadResult, is_folder
from router.ingest.load.reader import SourceReader, locate, shown
from router.ingest.load.tracking import TrackedSource
from router.ingest.publish.publisher import ChangeRequest, Publisher
from router.model.changes import Submission
from router.model.clock import Clock
from router.model.errors import InvalidSpec
from router.model.results import Onboarded, OnboardReport, Progress, Rejected
from router.policy import mismatches, policy_of
from router.store.database import Database


@dataclass(frozen=True, kw_only=True)
class Ingester:
    home: Path
    settings: Settings
    database: Database
    catalog: Catalog
    publisher: Publisher
    new_reader: Callable[[], SourceReader]
    clock: Clock

    @reduced_gc()
    def onboard(
        self, source: str | os.PathLike[str], *, name: str | None, actor: str | None, progress: Progress | None = None
    ) -> OnboardReport:
        """Versions are stored one by one, so that calls go on; none is served until all are in."""
        location, before = locate(source), self.catalog.current()
        if location.lower().endswith(".ttl") and not is_url(location):
            return self._add_turtle(Path(location), actor)
        wanted = ontologies.for_onboarding(self.home, before)
        loader = Loader(self.new_reader(), wanted.vocabulary, self.settings)
        tracked = [TrackedSource(location=location, folder=location, mark=folder_fingerprint(location))] * is_folder(
            location
        )
        apis, rejected = [], []
        for one in loader.load_all(loader.units(location, name), progress):
            if one.error and not one.tracked.folder:
                raise one.error
            if error := one.error:
                rejected.append(
                    Rejected(
                        source=shown(one.tracked.location), code=error.code, message=error.message, hint=error.hint
                    )
                )
            tracked.append(self.store(one, actor))
            if one.draft:
                apis.append(self.described(one.draft, tracked[-1].version_id))
        if not apis and not rejected:
            hint = "Name a folder with .json, .yaml or .yml specs."
            raise InvalidSpec(f"{shown(location)} holds no spec or manifest.", hint=hint)
        done = Submission(revision=before.number)
        if versions := {one.api: one.version_id for one in tracked if one.api}:
            note = f"onboard {shown(location)}"
            done = self.submit(
                ChangeRequest(versions=versions, documents=self.put(wanted), sources=tracked, note=note), actor
            )
        return OnboardReport(revision=done.revision, proposal=done.proposal, apis=tuple(apis), rejected=tuple(rejected))

    def load_policies(self, files: Mapping[str, str], *, actor: str | None) -> Submission:
        revision = self.catalog.current()
        documents = {} if revision.number else self.put(ontologies.for_onboarding(self.home, revision))
        return self.submit(ChangeRequest(documents=documents | self.put_policies(files), note="load policies"), actor)

    def submit(self, wanted: ChangeRequest, actor: str | None) -> Submission:
        """Only `dev` publishes at once."""
        publisher = self.publisher
        return (publisher.publish if self.settings.environment == DEV else publisher.propose)(wanted, actor=actor)

    def store(self, loaded: LoadResult, actor: str | None) -> TrackedSource:
        if loaded.draft is None:
            return loaded.tracked
        with self.database.write() as connection:
            version_id = writing.store_version(connection, loaded.draft, actor=actor, now=self.clock.now())
        return replace(loaded.tracked, version_id=version_id)

    def described(self, draft: writing.NewVersion, version_id: int | None) -> Onboarded:
        version = self.catalog.versions.get(version_id or 0)
        revision = self.catalog.current()
        in_force = (
            policy_of(revision, self.settings.environment).rules if revision.documents().get("policy_hash") else []
        )
        return Onboarded(
            name=version.api,
            version=version.number,
            operations=len(draft.operations),
            changed=revision.members.get(version.api) != version.id,
            missing=draft.missing,
            warnings=(*draft.warnings, *mismatches.spelling_warnings(in_force, draft.manifest, revision.vocabulary)),
        )

    def put(self, wanted: writing.Ontology) -> dict[str, str | None]:
        with self.database.write() as connection:
            return writing.put_ontology(connection, wanted)

    def put_policies(self, files: Mapping[str, str]) -> dict[str, str | None]:
        with self.database.write() as connection:
            return writing.put_policies(connection, files)

    def _add_turtle(self, file: Path, actor: str | None) -> OnboardReport:
        added = {f"{ontologies.ADDED}{file.name}": ontology.read_file(file)}
        wanted = ontologies.for_onboarding(self.home, self.catalog.current(), added)
        done = self.submit(ChangeRequest(documents=self.put(wanted), note=f"onboard {shown(str(file))}"), actor)
        return OnboardReport(revision=done.revision, proposal=done.proposal, apis=())
