"""Stores the sources that a sync reads again, with fingerprints of what each held when it was last read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
from sqlalchemy import Connection, delete, insert, select

from router.catalog.proposals import Moves
from router.ingest.load.reader import Inputs
from router.runtime.batches import batches
from router.store.tables import sources as table

APPLIED = "applied:"
"""Begins the location of an API that came from a checkout, and whose spec alone is fetched again."""
SUBMITTED = "submitted:"
"""Begins the location, and the version's source, of an API that was submitted. It is read within those limits."""
UPLOADED = "uploaded:"
"""Begins the location of an API whose spec was submitted as text. There is nothing to read again, so it gets no row."""


@dataclass(frozen=True, kw_only=True)
class TrackedSource:
    """A file, URL or folder that a sync follows. A folder has a row, and so does each of its files."""

    location: str
    folder: str | None = None
    """The folder that it was found in. A folder's own row names itself."""
    name: str | None = None
    """The name that was given at onboarding."""
    infer: bool = False
    """Whether `infer` was asked for at onboarding, and not by a manifest."""
    api: str | None = None
    version_id: int | None = None
    inputs: Inputs = field(default_factory=dict)
    mark: str = ""
    """A hash of the defaults above a file, or of a folder's listing."""
    inferred_with: str = ""
    """If its API has `infer`, a hash of the rules, packs and ontology that it was last read with."""
    is_arazzo: bool = False
    """Whether it holds workflows, which every sync checks again, since the APIs that they call may have changed."""
    is_live: bool = False
    """Whether its spec is what a running server says of itself, which every sync asks for again."""
    checked_at: int = 0
    manifest: str | None = None
    url: str | None = None
    """With `manifest`, what was submitted."""
    replaced_api: str | None = None
    """The API that this file of a folder gave, until another source took its place."""

    @property
    def identity(self) -> tuple[str | None, ...]:
        """The fields that tell this source from another, whatever each holds today."""
        fields = self.location, self.folder, self.name, self.manifest, self.url
        return (*fields, "infer") if self.infer else fields


def load(connection: Connection) -> dict[str, TrackedSource]:
    rows = connection.scalars(select(table.c.state).order_by(table.c.location))
    return {source.location: source for source in (msgspec.json.decode(row, type=TrackedSource) for row in rows)}


def save(connection: Connection, tracked: Iterable[TrackedSource], *, now: int) -> None:
    """Store these sources. An API has one source, so its earlier one is dropped."""
    latest = {source.location: replace(source, checked_at=now) for source in tracked}
    rows = list({source.api or (source.location,): source for source in latest.values()}.values())
    for batch in batches(rows, 400):
        locations, apis = [row.location for row in batch], [row.api for row in batch if row.api]
        connection.execute(delete(table).where(table.c.location.in_(locations) | table.c.api.in_(apis)))
        values = [{"location": row.location, "api": row.api, "state": msgspec.json.encode(row)} for row in batch]
        connection.execute(insert(table), values)


def follow(connection: Connection, sources: Sequence[TrackedSource], *, now: int) -> None:
    """Put these in the place of their APIs' sources.

    A replaced file of a folder keeps a row, or the next sync would take it for a new file.
    """
    if not sources:
        return
    apis = {row.api for row in sources if row.api}
    former = [row for row in load(connection).values() if row.api in apis]
    replaced = [replace(row, api=None, version_id=None, replaced_api=row.api) for row in former if row.folder]
    forget(connection, [row.location for row in former])
    readable = [row for row in sources if not row.location.startswith(UPLOADED)]
    save(connection, replaced + readable, now=now)


def new_among(sources: Iterable[TrackedSource], known: Mapping[str, TrackedSource]) -> list[TrackedSource]:
    """Return the sources that a sync would follow differently from the `known` ones."""
    current = by_api(known.values())

    def is_new(source: TrackedSource) -> bool:
        if source.api is None:
            return source.location not in known
        if source.api in current:
            return source.identity != current[source.api].identity
        return not source.location.startswith(UPLOADED)

    return list(filter(is_new, sources))


def by_api(sources: Iterable[TrackedSource]) -> dict[str, TrackedSource]:
    return {source.api: source for source in sources if source.api}


def proposed_in(moves: Moves) -> list[TrackedSource]:
    return msgspec.convert(moves.sources, list[TrackedSource])


def forget(connection: Connection, locations: Iterable[str]) -> None:
    for location in locations:
        connection.execute(delete(table).where(table.c.location == location))
