"""Stores notes on operations. A note's words never change, and it is in force for at most one range of revisions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, case, func, insert, or_, select, update

from router.model.cards import OperationNotes
from router.model.clock import from_micros, to_micros
from router.model.notes import Note, NoteKind, Origin, State
from router.model.vocabulary import Vocabulary
from router.runtime.batches import batches
from router.store import tables

_TABLE = tables.notes
_IDS_AT_ONCE = 500


@dataclass(frozen=True, kw_only=True)
class NewNote:
    """A note that has no id yet."""

    api: str
    name: str
    kind: NoteKind
    text: str
    origin: Origin
    model: str | None = None
    basis: str | None = None
    """What it was made from: the hash of the text that a model read, or a suggestion's id."""


def in_force(connection: Connection, api: str, revision: int) -> list[Note]:
    still = or_(_TABLE.c.to_revision.is_(None), _TABLE.c.to_revision > revision)
    return _read(connection, _TABLE.c.api == api, _TABLE.c.from_revision <= revision, still)


def by_operation(notes: Iterable[Note], vocabulary: Vocabulary) -> dict[str, OperationNotes]:
    """Group notes by operation id. A concept gets its present name, or is left out if the vocabulary dropped it."""
    texts: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for note in notes:
        if note.kind != "concept":
            texts[note.operation][note.kind][note.text] = None
        elif concept := vocabulary.concept(note.text, "type"):
            texts[note.operation][note.kind][concept.name] = None
    return {
        operation: OperationNotes(
            glosses=tuple(kinds["gloss"]), examples=tuple(kinds["example"]), concepts=tuple(kinds["concept"])
        )
        for operation, kinds in texts.items()
    }


def last_changes(connection: Connection, revision: int) -> dict[str, str]:
    """Return, for each API with notes, the fingerprint of the last revision up to this one that changed them."""
    last = case((_TABLE.c.to_revision <= revision, _TABLE.c.to_revision), else_=_TABLE.c.from_revision)
    changes = select(_TABLE.c.api, func.max(last).label("number")).where(_TABLE.c.from_revision <= revision)
    latest, revisions = changes.group_by(_TABLE.c.api).subquery(), tables.revisions
    query = select(latest, revisions.c.created_at).join(revisions, revisions.c.number == latest.c.number)
    return {api: f"{number}-{at}" for api, number, at in connection.execute(query)}


def matching(connection: Connection, **wanted: str | None) -> list[Note]:
    """Return the notes whose columns have these values, oldest first. None matches anything."""
    return _read(connection, *(_TABLE.c[name] == value for name, value in wanted.items() if value is not None))


def with_ids(connection: Connection, ids: Sequence[int]) -> list[Note]:
    return [note for chunk in _chunks(ids) for note in _read(connection, chunk)]


def bases(connection: Connection, ids: Sequence[int]) -> dict[int, str | None]:
    query = select(_TABLE.c.id, _TABLE.c.basis)
    return {key: basis for chunk in _chunks(ids) for key, basis in connection.execute(query.where(chunk))}


def enriched(connection: Connection, api: str) -> dict[str, str]:
    """Return, by operation id, the hash of the text that a model last read, whatever became of its gloss."""
    query = select(_TABLE.c.name, _TABLE.c.basis).where(_TABLE.c.api == api, _TABLE.c.origin == "model")
    return {f"{api}/{name}": basis for name, basis in connection.execute(query.order_by(_TABLE.c.id))}


def decided_suggestions(connection: Connection) -> set[str]:
    return set(connection.scalars(select(_TABLE.c.basis).where(_TABLE.c.origin == "usage")))


def outdated_by(connection: Connection, operation: str, basis: str | None, state: State) -> list[int]:
    """Return the ids of the model's notes in this state that were written from another text of the operation."""
    api, _, name = operation.partition("/")
    same = and_(_TABLE.c.api == api, _TABLE.c.name == name, _TABLE.c.origin == "model", _TABLE.c.state == state)
    return list(connection.scalars(select(_TABLE.c.id).where(same, _TABLE.c.basis != basis)))


def propose(connection: Connection, drafts: Iterable[NewNote], *, actor: str | None, now: datetime) -> list[int]:
    shared = {"author": actor, "created_at": to_micros(now), "state": "pending"}
    statement = insert(_TABLE).returning(_TABLE.c.id)
    return [connection.execute(statement, asdict(draft) | shared).scalar_one() for draft in drafts]


def accept(connection: Connection, ids: Sequence[int], *, revision: int, actor: str | None) -> None:
    for chunk in _chunks(ids):
        connection.execute(
            update(_TABLE).where(chunk).values(state="accepted", accepted_by=actor, from_revision=revision)
        )


def close(connection: Connection, ids: Sequence[int], state: State, *, revision: int, actor: str | None) -> None:
    ends = case((_TABLE.c.from_revision.is_not(None), revision))
    for chunk in _chunks(ids):
        connection.execute(update(_TABLE).where(chunk).values(state=state, closed_by=actor, to_revision=ends))


def _chunks(ids: Sequence[int]) -> Iterator[ColumnElement[bool]]:
    return (_TABLE.c.id.in_(batch) for batch in batches(ids, _IDS_AT_ONCE))


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[Note]:
    return [_note_of(row) for row in connection.execute(select(_TABLE).where(*conditions).order_by(_TABLE.c.id))]


def _note_of(row: Any) -> Note:
    values = row._asdict()
    del values["basis"]
    values["operation"] = f"{values.pop('api')}/{values.pop('name')}"
    values["created_at"] = from_micros(values["created_at"])
    return Note(**values)
