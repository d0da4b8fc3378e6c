"""Stores proposals, and the versions that people have turned down."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import Connection, delete, select, update

from router.model.changes import LEVELS, CredentialGrant, Item, Proposal
from router.model.clock import from_micros
from router.model.consents import Progress
from router.model.errors import NotFound
from router.store.database import insert_if_absent
from router.store.tables import declined as declined_table
from router.store.tables import proposals as table

ID_LENGTH = 16


@dataclass
class Moves:
    """The content of a proposal: for each thing that changes, its value before and after."""

    versions: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    """By API, the ids of versions. The two are equal where only the API's source changes."""
    documents: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """By column of the revision, the hashes of the ontology, its vocabulary, the policies and the limits."""
    applied: bool = False
    """They come from a checkout, which then takes the place of every other source."""
    sources: list[dict[str, Any]] = field(default_factory=list)
    """What a sync follows once this is approved. Each is a `TrackedSource` as plain values."""
    grants: dict[str, list[CredentialGrant]] = field(default_factory=dict)
    """By API, the secrets and origins that it requests."""

    def touched(self) -> set[str]:
        return {*self.versions, *(f"/{column}" for column in self.documents)}


def save(connection: Connection, values: dict[str, Any]) -> None:
    """Store a pending proposal. An equal, earlier one is opened again; the audit log keeps its history."""
    connection.execute(delete(table).where(table.c.id == values["id"]))
    connection.execute(table.insert(), values | {"state": "pending"})


def find(connection: Connection, proposal_id: str) -> Any:
    known = isinstance(proposal_id, str) and proposal_id.isprintable()
    return connection.execute(select(table).where(table.c.id == proposal_id.lower())).first() if known else None


def require(connection: Connection, proposal_id: str) -> Any:
    if (row := find(connection, proposal_id)) is None:
        raise NotFound(f"There is no proposal {str(proposal_id)[:80]!r}.", hint="`router review list` shows the ids.")
    return row


def listed(connection: Connection, state: str | None, *, limit: int, offset: int) -> list[Proposal]:
    """Return proposals with the breaking ones first, and then the newest."""
    query = select(table).order_by(table.c.severity, table.c.created_at.desc(), table.c.id).limit(limit).offset(offset)
    return [proposal_of(row) for row in connection.execute(query.where(table.c.state == state) if state else query)]


def close(connection: Connection, proposal_id: str, state: str, **values: Any) -> None:
    connection.execute(update(table).where(table.c.id == proposal_id).values(state=state, **values))


def note_progress(connection: Connection, proposal_id: str, progress: Progress) -> None:
    connection.execute(update(table).where(table.c.id == proposal_id).values(progress=progress.encode()))


def pending(connection: Connection) -> Sequence[Any]:
    """Return the rows of pending proposals, without the differences that a reviewer reads."""
    query = select(table.c.id, table.c.moves, table.c.note, table.c.rollback).where(table.c.state == "pending")
    return connection.execute(query).all()


def supersede(connection: Connection, outdated: Callable[[Any], bool]) -> None:
    for row in filter(outdated, pending(connection)):
        close(connection, row.id, "superseded")


def moves_of(row: Any) -> Moves:
    return msgspec.json.decode(row.moves, type=Moves)


def proposal_of(row: Any) -> Proposal:
    shown = ("id", "state", "note", "commit", "proposed_by", "decided_by", "reason", "revision")
    progress = Progress.of(row)
    return Proposal(
        **{name: getattr(row, name) for name in shown},
        level=LEVELS[row.severity],
        created_at=from_micros(row.created_at),
        items=msgspec.json.decode(row._mapping["items"], type=tuple[Item, ...]),
        approved_by=progress.consents,
        still_needed=progress.still_needed,
    )


def decline(connection: Connection, version_ids: Iterable[int | None]) -> None:
    """Mark versions for a sync to skip, so that it does not bring back what was rejected or rolled back."""
    if rows := [{"version_id": version_id} for version_id in version_ids if version_id]:
        connection.execute(insert_if_absent(connection, declined_table), rows)


def reconsider(connection: Connection, version_ids: Iterable[int | None]) -> None:
    for version_id in declined(connection).intersection(version_ids):
        connection.execute(delete(declined_table).where(declined_table.c.version_id == version_id))


def declined(connection: Connection) -> set[int]:
    return set(connection.scalars(select(declined_table.c.version_id)))
