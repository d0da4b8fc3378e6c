"""From a file, URL or folder to checked drafts, each with what it was read from."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from router.catalog.writing import NewVersion
from router.config.access import is_url
from router.config.settings import Settings
from router.ingest.load.reader import SourceReader, shown
from router.ingest.load.sources import Source, SourceParser
from router.ingest.load.tracking import SUBMITTED, TrackedSource
from router.ingest.load.version_builder import build_version
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import Progress
from router.model.vocabulary import Vocabulary

LoadTask = tuple[TrackedSource, Callable[[], Source | None]]


@dataclass(frozen=True)
class LoadResult:
    tracked: TrackedSource
    draft: NewVersion | None = None
    """None for a failure, a fragment or an unrelated file."""
    error: InvalidSpec | None = None


def is_folder(location: str) -> bool:
    return not is_url(location) and os.path.isdir(location)  # noqa: PTH112


class Loader:
    """For one run."""

    def __init__(self, reader: SourceReader, vocabulary: Vocabulary, settings: Settings) -> None:
        self.reader = reader
        self.sources = SourceParser(reader)
        self._vocabulary = vocabulary
        self._settings = settings
        self._taken: dict[str, str] = {}

    def units(self, location: str, name: str | None = None) -> list[LoadTask]:
        if not is_folder(location):
            return [(TrackedSource(location=location, name=name), partial(self.sources.load, location, name))]
        if name is not None:
            raise InvalidArguments("A folder may hold many APIs, so it takes no name.", hint="Name one file instead.")
        return [
            (TrackedSource(location=file, folder=location), load)
            for file, load in self.sources.in_folder(Path(location))
        ]

    def load_all(self, units: list[LoadTask], progress: Progress | None) -> Iterator[LoadResult]:
        for done, unit in enumerate(units, 1):
            yield self.load(unit)
            if progress:
                progress(done, len(units))

    def load(self, unit: LoadTask) -> LoadResult:
        tracked, read = unit
        self.reader.take_inputs()
        try:
            source = read()
            drafted = None if source is None else self._draft(source, tracked.location)
            mark = self.sources.defaults_mark(tracked.location)
        except InvalidSpec as error:
            return LoadResult(tracked, error=error)
        tracked = replace(tracked, inputs=self.reader.take_inputs(), mark=mark)
        if drafted:
            tracked = replace(tracked, api=drafted.manifest.name)
        return LoadResult(tracked, drafted)

    def claim(self, api: str, location: str) -> None:
        if (first := self._taken.setdefault(api, location)) != location:
            message = f"{shown(location)} and {shown(first)} are both named {api!r}."
            raise InvalidSpec(message, hint="Give one of them another `name` in a manifest.")

    def release(self, api: str | None) -> None:
        self._taken.pop(api or "", None)

    def _draft(self, source: Source, location: str) -> NewVersion:
        drafted = build_version(source, self._vocabulary, self._settings)
        self.claim(source.manifest.name, location)
        return replace(drafted, source=f"{SUBMITTED}{source.location}") if self.reader.is_confined else drafted
