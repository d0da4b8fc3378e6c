"""Onboarding: read sources, store their versions, and submit them as one change."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from router.catalog import Catalog, writing
from router.config.access import is_url
from router.config.settings import DEV, Settings
from router.graph import ontology
from router.ingest.load import ontologies, version_builder
from router.ingest.load.callees import KnownApis
from router.ingest.load.folders import folder_fingerprint
from router.ingest.load.loader import Loader, LoadResult, empty_folder_error, is_folder, rejection
from router.ingest.load.passed_over import FolderReport
from router.ingest.load.reader import SourceReader, locate, shown
from router.ingest.load.tracking import TrackedSource
from router.ingest.publish.publisher import ChangeRequest, Publisher
from router.model.changes import Submission
from router.model.clock import Clock
from router.model.errors import InvalidManifest
from router.model.results import Onboarded, OnboardReport, Progress
from router.model.vocabulary import Vocabulary
from router.policy import mismatches, policy_of
from router.runtime.gc_tuning import reduced_gc
from router.store.database import Database

_MOST_OPERATIONS_TRIED = 500


@dataclass(frozen=True, kw_only=True)
class Ingester:
    """Onboards sources, and holds the parts that `apply`, `sync` and submissions share."""

    home: Path
    settings: Settings
    database: Database
    catalog: Catalog
    publisher: Publisher
    new_reader: Callable[[], SourceReader]
    clock: Clock

    @reduced_gc()
    def onboard(
        self,
        source: str | os.PathLike[str],
        *,
        name: str | None,
        actor: str | None,
        infer: bool = False,
        progress: Progress | None = None,
    ) -> OnboardReport:
        """Load a file, URL or folder, store each version, and submit them all as one change.

        Each version is stored in its own transaction, so that calls go on. None is served until all are in.
        """
        location, before = locate(source), self.catalog.current()
        if location.lower().endswith(".ttl") and not is_url(location):
            return self._add_turtle(Path(location), actor)
        new_ontology = ontologies.for_onboarding(self.home, before)
        loader = Loader(self.new_reader(), new_ontology.vocabulary, self.settings, self.known_apis())
        tracked, apis, rejected = [], [], []
        if is_folder(location):
            mark = folder_fingerprint(location)
            tracked.append(TrackedSource(location=location, folder=location, infer=infer, mark=mark))
        report = FolderReport(Path(location), before)
        for loaded in map(report.note, loader.load_all(loader.tasks(location, name, infer=infer), progress)):
            if loaded.error and not loaded.tracked.folder:
                raise loaded.error
            if loaded.error:
                rejected.append(rejection(loaded.tracked.location, loaded.error))
            tracked.append(self.store(loaded, actor))
            if loaded.version:
                summary = self.summary_of(loaded.version, tracked[-1].version_id)
                apis.append(replace(summary, would_infer=_would_infer(loaded, new_ontology.vocabulary, self.settings)))
        passed_over = report.passed_over() if is_folder(location) else ()
        if not apis and not rejected:
            raise empty_folder_error(location, passed_over)
        outcome = Submission(revision=before.number)
        if versions := {row.api: row.version_id for row in tracked if row.api}:
            documents, note = self.put_ontology(new_ontology), f"onboard {shown(location)}"
            outcome = self.submit(
                ChangeRequest(versions=versions, documents=documents, sources=tracked, note=note), actor
            )
        return OnboardReport(
            revision=outcome.revision,
            proposal=outcome.proposal,
            apis=tuple(apis),
            rejected=tuple(rejected),
            passed_over=passed_over,
        )

    def known_apis(self, *, served: bool = True) -> KnownApis:
        return KnownApis(self.catalog, self.database, served=served)

    def load_policies(self, files: Mapping[str, str], *, actor: str | None) -> Submission:
        return self._load({"policy_hash": self.put_files(files)}, "load policies", actor)

    def load_limits(self, files: Mapping[str, str], *, actor: str | None) -> Submission:
        return self._load({"limits_hash": self.put_files(files)}, "load limits", actor)

    def submit(self, change: ChangeRequest, actor: str | None) -> Submission:
        """Publish a change at once in `dev`. Anywhere else, propose it for review."""
        if self.settings.environment == DEV:
            return self.publisher.publish(change, actor=actor)
        return self.publisher.propose(change, actor=actor)

    def store(self, loaded: LoadResult, actor: str | None) -> TrackedSource:
        """Store the version that was built, if any, and return its source with the version's id."""
        if loaded.version is None:
            return loaded.tracked
        with self.database.write() as connection:
            version_id = writing.store_version(connection, loaded.version, actor=actor, now=self.clock.now())
        return replace(loaded.tracked, version_id=version_id)

    def summary_of(self, new: writing.NewVersion, version_id: int | None) -> Onboarded:
        version = self.catalog.versions.get(version_id or 0)
        revision = self.catalog.current()
        has_policies = revision.documents().get("policy_hash")
        in_force = policy_of(revision, self.settings.environment).rules if has_policies else []
        warnings = (*new.warnings, *mismatches.spelling_warnings(in_force, new.manifest, revision.vocabulary))
        breaks = self.publisher.comparer.workflow_warning(version.api, version.id)
        return Onboarded(
            name=version.api,
            version=version.number,
            operations=len(new.operations),
            changed=revision.members.get(version.api) != version.id,
            missing=new.missing,
            warnings=(breaks, *warnings) if breaks else warnings,
        )

    def put_ontology(self, new_ontology: writing.Ontology) -> dict[str, str | None]:
        with self.database.write() as connection:
            return writing.put_ontology(connection, new_ontology)

    def put_files(self, files: Mapping[str, str]) -> str | None:
        with self.database.write() as connection:
            return writing.put_files(connection, files)

    def _load(self, documents: writing.Documents, note: str, actor: str | None) -> Submission:
        revision = self.catalog.current()
        first = {} if revision.number else self.put_ontology(ontologies.for_onboarding(self.home, revision))
        return self.submit(ChangeRequest(documents=first | documents, note=note), actor)

    def _add_turtle(self, file: Path, actor: str | None) -> OnboardReport:
        added = {f"{ontologies.ADDED}{file.name}": ontology.read_file(file)}
        new_ontology = ontologies.for_onboarding(self.home, self.catalog.current(), added)
        done = self.submit(
            ChangeRequest(documents=self.put_ontology(new_ontology), note=f"onboard {shown(str(file))}"), actor
        )
        return OnboardReport(revision=done.revision, proposal=done.proposal, apis=())


def _would_infer(loaded: LoadResult, vocabulary: Vocabulary, settings: Settings) -> dict[str, int]:
    """Count what `infer` would add if the manifest does not set it. A folder or a large spec would take too long."""
    version, source = loaded.version, loaded.source
    if not (version and source) or source.is_arazzo or "infer" in version.manifest.model_fields_set:
        return {}
    if loaded.tracked.folder or len(version.operations) > _MOST_OPERATIONS_TRIED:
        return {}
    spec = version_builder.spec_of(source)
    try:
        manifest, _ = version_builder.inferred_manifest(version.manifest, spec, spec.operations(), vocabulary, settings)
    except InvalidManifest:
        # A faulty pack must not stop an API that uses none.
        return {}
    return dict(Counter(key.partition(".")[0] for keys in manifest.evidence.values() for key in keys))
