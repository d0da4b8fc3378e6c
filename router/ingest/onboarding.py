"""Onboarding: read sources, store their versions, and publish them in one revision."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Connection

from router.audit import AuditLog, Event
from router.catalog import Catalog, writing
from router.graph import ontology
from router.ingest.drafting import draft
from router.ingest.reader import Reader, is_url, locate, shown
from router.ingest.sources import Sources
from router.model import exactjson
from router.model.clock import Clock
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import Onboarded, OnboardReport, Rejected
from router.model.settings import Settings
from router.model.vocabulary import Vocabulary
from router.store.database import Database


@dataclass(frozen=True, kw_only=True)
class Ingester:
    home: Path
    settings: Settings
    database: Database
    catalog: Catalog
    audit: AuditLog
    reader: Reader
    clock: Clock

    def onboard(self, source: str | os.PathLike[str], *, name: str | None, actor: str | None) -> OnboardReport:
        """Versions are stored one by one, so that calls go on; none is served until all are in."""
        location = locate(source)
        wanted = self._ontology()
        before = self.catalog.current()
        stored: dict[str, int] = {}
        apis, rejected = [], []
        for one in self._drafts(location, name, wanted.vocabulary):
            if isinstance(one, Rejected):
                rejected.append(one)
                continue
            api = one.manifest.name
            with self.database.write() as connection:
                stored[api] = writing.store_version(connection, one, actor=actor, now=self.clock.now())
            version, serving = self.catalog.versions.get(stored[api]), before.version(api)
            apis.append(
                Onboarded(
                    name=api,
                    version=version.number,
                    operations=len(one.operations),
                    changed=serving is None or serving.id != version.id,
                    warnings=one.warnings,
                )
            )
        if not stored and not rejected:
            raise InvalidSpec(
                f"{shown(location)} holds no spec or manifest.",
                hint="Name a folder with .json, .yaml or .yml specs.",
            )
        revision = self._publish(stored, apis, wanted, actor, location) if stored else before.number
        return OnboardReport(revision=revision, apis=tuple(apis), rejected=tuple(rejected))

    def _drafts(self, location: str, name: str | None, vocabulary: Vocabulary) -> Iterator[writing.Draft | Rejected]:
        sources = Sources(self.reader)
        if is_url(location) or not os.path.isdir(location):  # noqa: PTH112
            yield draft(sources.load(location, name), vocabulary, self.settings)
            return
        if name is not None:
            raise InvalidArguments("A folder may hold many APIs, so it takes no name.", hint="Name one file instead.")
        taken: dict[str, str] = {}
        for file, load in sources.in_folder(Path(location)):
            try:
                if (source := load()) is None:
                    continue
                if (first := taken.get(source.manifest.name)) is not None:
                    message = f"{shown(file)} and {shown(first)} are both named {source.manifest.name!r}."
                    raise InvalidSpec(message, hint="Give one of them another `name` in a manifest.")
                drafted = draft(source, vocabulary, self.settings)
            except InvalidSpec as error:
                yield Rejected(source=shown(file), code=error.code, message=error.message, hint=error.hint)
            else:
                taken[source.manifest.name] = file
                yield drafted

    def publish_policies(self, files: Mapping[str, str], *, actor: str | None) -> int:
        first = None if self.catalog.current().number else self._ontology()
        with self.database.write() as connection:
            documents = writing.put_policies(connection, files)
            documents |= writing.put_ontology(connection, first) if first else {}
            return self._revise(connection, {}, documents, actor, "load policies", {})

    def _ontology(self) -> writing.Ontology:
        return _compiled(tuple(ontology.read_files(self.home / "ontology").items()))

    def _publish(
        self, stored: dict[str, int], apis: list[Onboarded], wanted: writing.Ontology, actor: str | None, location: str
    ) -> int:
        numbers = {api.name: api.version for api in apis if api.changed}
        with self.database.write() as connection:
            documents = writing.put_ontology(connection, wanted)
            return self._revise(connection, stored, documents, actor, f"onboard {shown(location)}", numbers)

    def _revise(
        self,
        connection: Connection,
        versions: dict[str, int],
        documents: writing.Documents,
        actor: str | None,
        note: str,
        numbers: dict[str, int],
    ) -> int:
        revision = writing.lock(connection)
        serving, kept = writing.standing(connection, versions)
        documents = {name: one for name, one in documents.items() if kept.get(name) != one}
        if documents or not versions.items() <= serving.items():
            revision = writing.publish(connection, versions, documents, actor=actor, note=note, now=self.clock.now())
            details = {"note": note, "versions": numbers, **documents}
            self.audit.append(connection, Event(kind="publish", actor=actor, revision=revision, details=details))
        return revision


@lru_cache(maxsize=2)
def _compiled(files: tuple[tuple[str, str], ...]) -> writing.Ontology:
    texts = dict(files)
    vocabulary = ontology.compile_vocabulary(texts)
    return writing.Ontology(texts, exactjson.content_hash(texts), vocabulary, exactjson.content_hash(vocabulary))
