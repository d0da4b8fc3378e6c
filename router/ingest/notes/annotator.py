"""Adds, accepts and rejects notes. Each change is one transaction, with its audit record and any new revision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection

from router.audit import AuditLog, Event
from router.catalog import notes, writing
from router.model.clock import Clock
from router.model.errors import InvalidArguments, NotFound
from router.model.notes import Note, NoteChange
from router.store.database import Database

_OPEN = ("pending", "accepted")


@dataclass(kw_only=True)
class _NoteTransaction:
    """The ids of the notes that one transaction adds, and of those that it moves to each state."""

    connection: Connection
    revision: int
    added: list[int] = field(default_factory=list)
    accepted: list[int] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)
    superseded: list[int] = field(default_factory=list)
    notes: tuple[Note, ...] = ()

    def result(self) -> NoteChange:
        return NoteChange(
            revision=self.revision, notes=tuple(note for note in self.notes if note.state != "superseded")
        )


@dataclass(frozen=True, kw_only=True)
class Annotator:
    """Changes notes on behalf of one actor."""

    database: Database
    audit: AuditLog
    clock: Clock
    actor: str | None

    def add(self, drafts: Sequence[notes.NewNote]) -> NoteChange:
        """Put a person's notes in force. One that a person has already written is left as it is."""
        with self._transaction("add notes") as change:
            is_in_force = partial(_exists, change.connection, state="accepted")
            fresh = [draft for draft in dict.fromkeys(drafts) if not is_in_force(draft, origin=draft.origin)]
            change.accepted += self._store(change, fresh)
        return change.result()

    def propose(self, drafts: Sequence[notes.NewNote], *, in_force: bool) -> NoteChange:
        """Store a model's notes, in place of those that still wait from an earlier text of the operation."""
        with self._transaction("enrich") as change:
            was_rejected = partial(_exists, change.connection, state="rejected")
            fresh = [draft for draft in drafts if not (draft.kind == "concept" and was_rejected(draft))]
            for operation, basis in {(f"{draft.api}/{draft.name}", draft.basis) for draft in fresh}:
                change.superseded += notes.outdated_by(change.connection, operation, basis, "pending")
            added = self._store(change, fresh)
            if in_force:
                _accept(change, notes.with_ids(change.connection, added))
        return change.result()

    def accept(self, ids: Sequence[int], suggested: Sequence[notes.NewNote] = ()) -> NoteChange:
        with self._transaction("accept notes") as change:
            chosen = _require(change.connection, ids)
            if closed := next((note for note in chosen if note.state not in _OPEN), None):
                raise InvalidArguments(
                    f"Note {closed.id} is {closed.state}, and that is final.",
                    hint=f"Write it again with `router notes add {closed.operation} --{closed.kind} TEXT`.",
                )
            _accept(change, [note for note in chosen if note.state == "pending"])
            change.accepted += self._store(change, suggested)
        return change.result()

    def reject(self, ids: Sequence[int], suggested: Sequence[notes.NewNote] = ()) -> NoteChange:
        with self._transaction("reject notes") as change:
            change.rejected += [note.id for note in _require(change.connection, ids) if note.state in _OPEN]
            change.rejected += self._store(change, suggested)
        return change.result()

    def _store(self, change: _NoteTransaction, drafts: Sequence[notes.NewNote]) -> list[int]:
        added = notes.propose(change.connection, drafts, actor=self.actor, now=self.clock.now())
        change.added += added
        return added

    @contextmanager
    def _transaction(self, why: str) -> Iterator[_NoteTransaction]:
        with self.database.write() as connection:
            change = _NoteTransaction(connection=connection, revision=writing.lock(connection))
            yield change
            self._apply(change, why)

    def _apply(self, change: _NoteTransaction, why: str) -> None:
        connection, actor = change.connection, self.actor
        states = ("added", "accepted", "rejected", "superseded")
        moves = {state: ids for state in states if (ids := getattr(change, state))}
        if not moves:
            return
        closing = notes.with_ids(connection, change.rejected + change.superseded)
        if change.accepted or any(note.state == "accepted" for note in closing):
            change.revision = writing.publish(connection, {}, {}, actor=actor, note=why, now=self.clock.now())
        notes.accept(connection, change.accepted, revision=change.revision, actor=actor)
        notes.close(connection, change.rejected, "rejected", revision=change.revision, actor=actor)
        notes.close(connection, change.superseded, "superseded", revision=change.revision, actor=actor)
        change.notes = tuple(notes.with_ids(connection, sorted(set().union(*moves.values()))))
        apis = sorted({note.operation.partition("/")[0] for note in change.notes})
        event = Event(
            kind="annotate",
            actor=actor,
            revision=change.revision,
            api=apis[0] if len(apis) == 1 else None,
            details={"note": why, "apis": apis, **moves},
        )
        self.audit.append(connection, event)


def _accept(change: _NoteTransaction, pending: Sequence[Note]) -> None:
    """Accept notes. A model's older notes on the operation stay in force until now, and are then superseded."""
    change.accepted += [note.id for note in pending]
    bases = notes.bases(change.connection, change.accepted)
    for operation, basis in {(note.operation, bases[note.id]) for note in pending if note.origin == "model"}:
        change.superseded += notes.outdated_by(change.connection, operation, basis, "accepted")


def _require(connection: Connection, ids: Sequence[int]) -> list[Note]:
    found = notes.with_ids(connection, sorted({note_id for note_id in ids if 0 < note_id < 2**31}))
    if missing := set(ids) - {note.id for note in found}:
        raise NotFound(f"There is no note {min(missing)}.", hint="List the notes with `router notes list`.")
    return found


def _exists(connection: Connection, draft: notes.NewNote, **more: str) -> bool:
    return bool(notes.matching(connection, api=draft.api, name=draft.name, kind=draft.kind, text=draft.text, **more))
