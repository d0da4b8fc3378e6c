"""Loads a file, URL or folder: each source is parsed and built into a new version, with a record of what was read."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from router.catalog.writing import NewVersion
from router.config.access import is_url
from router.config.settings import Settings
from router.exact import exactjson
from router.inference import packs_fingerprint, rules_fingerprint
from router.ingest.load.callees import KnownApis, Postponed
from router.ingest.load.folders import optional_kind
from router.ingest.load.grants import Grants
from router.ingest.load.reader import SourceReader, shown
from router.ingest.load.sources import Source, SourceParser
from router.ingest.load.tracking import SUBMITTED, TrackedSource
from router.ingest.load.version_builder import build_version
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import PassedOver, Progress, Rejected
from router.model.vocabulary import Vocabulary

LoadTask = tuple[TrackedSource, Callable[[], Source | None]]
"""One file or URL, and the function that parses it."""


@dataclass(frozen=True)
class LoadResult:
    tracked: TrackedSource
    version: NewVersion | None = None
    """The version that was built. It is None after an error, and for a fragment or an unrelated file."""
    error: InvalidSpec | None = None
    source: Source | None = None
    tolerated: InvalidSpec | None = None
    """In place of `error`, the fault of a file that its folder can go on without."""


def rejection(location: str, error: InvalidSpec) -> Rejected:
    return Rejected(source=shown(location), code=error.code, message=error.message, hint=error.hint)


def empty_folder_error(location: str, passed_over: Sequence[PassedOver] = ()) -> InvalidSpec:
    hint = "Name a folder with .json, .yaml or .yml specs."
    reasons = "".join(f" {file.source} was passed over. {file.reason}" for file in passed_over[:5])
    return InvalidSpec(f"{shown(location)} holds no spec or manifest.{reasons}", hint=hint)


def is_folder(location: str) -> bool:
    return not is_url(location) and os.path.isdir(location)  # noqa: PTH112


class Loader:
    """Turns sources into new versions for one run, and refuses two that give the same API name."""

    def __init__(
        self,
        reader: SourceReader,
        vocabulary: Vocabulary,
        settings: Settings,
        apis: KnownApis,
        grants: Grants | None = None,
        *,
        repin: bool = False,
    ) -> None:
        self._grants = grants
        self.reader = reader
        self.sources = SourceParser(reader, apis, repin=repin)
        self._apis = apis
        self._vocabulary = vocabulary
        self._settings = settings
        self._taken: dict[str, str] = {}

    @cached_property
    def inference_fingerprint(self) -> str:
        """A hash of all that inference reads besides a source."""
        packs = packs_fingerprint(self._settings.ingest.packs)
        return exactjson.content_hash([rules_fingerprint(), packs, self._vocabulary])

    def tasks(self, location: str, name: str | None = None, *, infer: bool = False) -> list[LoadTask]:
        if not is_folder(location):
            tracked = TrackedSource(location=location, name=name, infer=infer)
            return [(tracked, partial(self.sources.load, location, name, infer=infer))]
        if name is not None:
            raise InvalidArguments(
                "A folder may hold many APIs, so it cannot be given a `name`.", hint="Name one file instead."
            )
        files = self.sources.in_folder(Path(location), infer=infer)
        return [(TrackedSource(location=file, folder=location, infer=infer), parse) for file, parse in files]

    def load_all(self, tasks: list[LoadTask], progress: Progress | None) -> Iterator[LoadResult]:
        for done, loaded in enumerate(self._in_order(tasks), 1):
            yield loaded
            if progress:
                progress(done, len(tasks))

    def for_parsing_only(self, tasks: list[LoadTask]) -> list[LoadTask]:
        """Return tasks that parse without building a version, as lint needs.

        An Arazzo file is checked against the APIs that it calls, so parsing the first one loads every task.
        """

        def parse(read: Callable[[], Source | None]) -> Source | None:
            try:
                return read()
            except Postponed:
                for _ in self._in_order(tasks):
                    pass
                return read()

        self._apis.waiting = None
        return [(tracked, partial(parse, read)) for tracked, read in tasks]

    def _in_order(self, tasks: list[LoadTask]) -> Iterator[LoadResult]:
        """Load each task, and an Arazzo file after all that it calls."""
        self._apis.together, self._apis.waiting = True, None
        while tasks:
            postponed: list[tuple[LoadTask, Postponed]] = []
            for task in tasks:
                try:
                    yield self.load(task)
                except Postponed as waiting:
                    postponed.append((task, waiting))
            # Files that only wait for each other are checked against what is served.
            stuck = self._apis.waiting is not None and len(postponed) == len(tasks)
            self._apis.waiting = {} if stuck else {waiting.api: waiting.location for _, waiting in postponed}
            tasks = [task for task, _ in postponed]

    def load(self, task: LoadTask) -> LoadResult:
        """Parse and build one source. A fault in it is returned, not raised, so that a folder's other files go on."""
        tracked, read = task
        self.reader.take_inputs()
        try:
            source = read()
            version = None if source is None else self._build(source, tracked.location)
            mark = self.sources.defaults_fingerprint(tracked.location)
        except InvalidSpec as error:
            if tracked.folder and not tracked.api and optional_kind(Path(tracked.location)):
                return LoadResult(tracked, tolerated=error)
            return LoadResult(tracked, error=error)
        tracked = replace(tracked, inputs=self.reader.take_inputs(), mark=mark)
        if version and source:
            api, inferred_with = version.manifest.name, self.inference_fingerprint if version.manifest.infer else ""
            tracked = replace(
                tracked, api=api, inferred_with=inferred_with, is_arazzo=source.is_arazzo, is_live=source.is_live
            )
            self._apis.add(api, source.spec_location, partial(self._build_again, read, tracked.location))
        return LoadResult(tracked, version, source=source)

    def claim(self, api: str, location: str) -> None:
        if (first := self._taken.setdefault(api, location)) != location:
            message = f"{shown(location)} and {shown(first)} are both named {api!r}."
            raise InvalidSpec(message, hint="Give one of them another `name` in a manifest.")

    def release(self, api: str | None) -> None:
        self._taken.pop(api or "", None)

    def _build_again(self, read: Callable[[], Source | None], location: str) -> NewVersion:
        if (source := read()) is None:
            raise InvalidSpec(f"{shown(location)} changed while it was being read.", hint="Try again.")
        return build_version(source, self._vocabulary, self._settings, self._grants)

    def _build(self, source: Source, location: str) -> NewVersion:
        version = build_version(source, self._vocabulary, self._settings, self._grants)
        self.claim(source.manifest.name, location)
        return replace(version, source=f"{SUBMITTED}{source.location}") if self.reader.is_confined else version
