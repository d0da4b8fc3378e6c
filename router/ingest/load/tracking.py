"""The sources that a sync reads again, with what each was made from when it was last read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
from sqlalchemy import Connection, delete, insert, select

from router.catalog.proposals import Moves
from router.ingest.load.reader import Inputs
from router.store.tables import sources as table

APPLIED = "applied:"
"""Begins the location of an API that came from a checkout, and whose spec alone is fetched again."""
SUBMITTED = "submitted:"
"""Begins the location, and the version's source, of an API that was submitted. It is read within those limits."""
UPLOADED = "uploaded:"
"""Begins the location of an API whose spec was submitted as text. There is nothing to read again, so it gets no row."""


@dataclass(frozen=True, kw_only=True)
class TrackedSource:
    """A file or URL, or a folder. A folder's files each have a row too."""

    location: str
    folder: str | None = None
    """The folder that it was found in. A folder's own row names itself."""
    name: str | None = None
    """The name that was given at onboarding."""
    api: str | None = None
    version_id: int | None = None
    inputs: Inputs = field(default_factory=dict)
    mark: str = ""
    """A hash of the defaults above a file, or of a folder's listing."""
    checked_at: int = 0
    manifest: str | None = None
    url: str | None = None
    """With `manifest`, what was submitted."""
    replaced_api: str | None = None
    """The API that this file of a folder gave, until another source took its place."""

    @property
    def identity(self) -> tuple[str | None, ...]:
        """What tells this source from another, whatever each holds today."""
        return self.location, self.folder, self.name, self.manifest, self.url


def load(connection: Connection) -> dict[str, TrackedSource]:
    rows = connection.scalars(select(table.c.state).order_by(table.c.location))
    return {one.location: one for one in (msgspec.json.decode(row, type=TrackedSource) for row in rows)}


def save(connection: Connection, tracked: Iterable[TrackedSource], *, now: int) -> None:
    """An API has one source, so another that gave it before is dropped."""
    latest = {one.location: replace(one, checked_at=now) for one in tracked}
    rows = list({one.api or (one.location,): one for one in latest.values()}.values())
    for start in range(0, len(rows), 400):
        some = rows[start : start + 400]
        same = table.c.location.in_([one.location for one in some]) | table.c.api.in_(
            [one.api for one in some if one.api]
        )
        connection.execute(delete(table).where(same))
        values = [{"location": one.location, "api": one.api, "state": msgspec.json.encode(one)} for one in some]
        connection.execute(insert(table), values)


def follow(connection: Connection, sources: Sequence[TrackedSource], *, now: int) -> None:
    """Put these in the place of their APIs' sources.

    A replaced file of a folder keeps a row, or the next sync would take it for a new file.
    """
    if not sources:
        return
    apis = {one.api for one in sources if one.api}
    former = [one for one in load(connection).values() if one.api in apis]
    replaced = [replace(one, api=None, version_id=None, replaced_api=one.api) for one in former if one.folder]
    forget(connection, [one.location for one in former])
    save(connection, [*replaced, *(one for one in sources if not one.location.startswith(UPLOADED))], now=now)


def new_among(sources: Iterable[TrackedSource], known: Mapping[str, TrackedSource]) -> list[TrackedSource]:
    """Those that a sync would follow differently from the `known` sources."""
    current = by_api(known.values())

    def is_new(source: TrackedSource) -> bool:
        if source.api is None:
            return source.location not in known
        if source.api in current:
            return source.identity != current[source.api].identity
        return not source.location.startswith(UPLOADED)

    return list(filter(is_new, sources))


def by_api(sources: Iterable[TrackedSource]) -> dict[str, TrackedSource]:
    return {one.api: one for one in sources if one.api}


def proposed_in(moves: Moves) -> list[TrackedSource]:
    return msgspec.convert(moves.sources, list[TrackedSource])


def forget(connection: Connection, locations: Iterable[str]) -> None:
    for location in locations:
        connection.execute(delete(table).where(table.c.location == location))
