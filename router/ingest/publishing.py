"""Every change to the catalog goes through here: published at once, or proposed and approved by someone else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, Event
from router.catalog import Catalog, proposals, writing
from router.catalog.proposals import ID_LENGTH, Moves
from router.ingest.comparing import Comparer
from router.model import exactjson
from router.model.changes import LEVELS, Item, Submission
from router.model.clock import Clock, to_micros
from router.model.errors import Conflict, Denied
from router.model.people import same_person
from router.store.database import Database


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """How the catalog should be. What is not named stays as it is."""

    versions: Mapping[str, int | None] = field(default_factory=dict)
    """None retires the API."""
    documents: Mapping[str, str | None] = field(default_factory=dict)
    """The hashes of stored documents, by column of the revision."""
    note: str
    commit: str | None = None
    rollback: bool = False


@dataclass(frozen=True, kw_only=True)
class Publisher:
    database: Database
    catalog: Catalog
    audit: AuditLog
    comparer: Comparer
    clock: Clock

    def publish(self, wanted: Wanted, *, actor: str | None) -> Submission:
        with self.database.write() as connection:
            moves = _moves(connection, wanted)
            revision = self._publish(connection, moves, wanted, actor, ())
        return Submission(revision=revision, commit=wanted.commit)

    def propose(self, wanted: Wanted, *, actor: str | None) -> Submission:
        with self.database.read() as connection:
            moves = _moves(connection, wanted)
        revision = self.catalog.current().number
        if not moves.touched():
            return Submission(revision=revision, commit=wanted.commit)
        full_hash = self._hash(moves)
        proposal_id, items = full_hash[:ID_LENGTH], self.comparer.items(moves)
        with self.database.write() as connection:
            writing.lock(connection)
            if (row := proposals.find(connection, proposal_id)) is None or row.state != "pending":
                proposals.save(connection, self._row(full_hash, moves, items, wanted, actor))
                proposals.supersede(connection, moves, but=[proposal_id])
                proposals.reconsider(connection, (after for _, after in moves.versions.values()))
                details = {"proposal": proposal_id, "hash": full_hash, **self._said(moves, wanted)}
                self.audit.append(connection, Event(kind="propose", actor=actor, revision=revision, details=details))
        return Submission(revision=revision, proposal=proposal_id, items=items, commit=wanted.commit)

    def approve(self, ids: Sequence[str], *, actor: str | None) -> Submission:
        """All of them in one revision, or none."""
        with self.database.write() as connection:
            writing.lock(connection)
            rows = [_pending(connection, one) for one in dict.fromkeys(ids)]
            moves = _joined(connection, rows, actor)
            note = rows[0].note if len(rows) == 1 else f"{len(rows)} proposals"
            wanted = Wanted(note=note, commit=next((row.commit for row in rows if row.commit), None))
            revision = self._publish(connection, moves, wanted, actor, [row.id for row in rows])
            for row in rows:
                if row.rollback:
                    proposals.decline(connection, (before for before, _ in proposals.moves_of(row).versions.values()))
                proposals.close(connection, row.id, "approved", decided_by=actor, revision=revision)
                self._record_review(connection, row, "approved", actor, None, revision)
        return Submission(revision=revision, commit=wanted.commit)

    def reject(self, ids: Sequence[str], *, actor: str | None, reason: str) -> None:
        with self.database.write() as connection:
            revision = writing.lock(connection)
            for row in [_pending(connection, one) for one in dict.fromkeys(ids)]:
                proposals.close(connection, row.id, "rejected", decided_by=actor, reason=reason)
                proposals.decline(connection, (after for _, after in proposals.moves_of(row).versions.values()))
                self._record_review(connection, row, "rejected", actor, reason, revision)

    def _publish(
        self, connection: Connection, moves: Moves, wanted: Wanted, actor: str | None, approved: Sequence[str]
    ) -> int:
        if not moves.touched():
            return writing.lock(connection)
        versions = {api: after for api, (_, after) in moves.versions.items()}
        documents = {column: after for column, (_, after) in moves.documents.items()}
        revision = writing.publish(
            connection, versions, documents, actor=actor, note=wanted.note, commit=wanted.commit, now=self.clock.now()
        )
        proposals.supersede(connection, moves, but=approved)
        proposals.reconsider(connection, versions.values())
        if wanted.rollback:
            proposals.decline(connection, (before for before, _ in moves.versions.values()))
        details = self._said(moves, wanted) | ({"proposals": approved} if approved else {})
        self.audit.append(connection, Event(kind="publish", actor=actor, revision=revision, details=details))
        return revision

    def _hash(self, moves: Moves) -> str:
        get = self.catalog.versions.get
        versions = {api: [one and get(one).content_hash for one in pair] for api, pair in moves.versions.items()}
        return exactjson.content_hash([versions, moves.documents])

    def _said(self, moves: Moves, wanted: Wanted) -> dict[str, Any]:
        versions = {
            api: after and self.catalog.versions.get(after).number for api, (_, after) in moves.versions.items()
        }
        documents = {column: after for column, (_, after) in moves.documents.items()}
        return {"note": wanted.note, "versions": versions, **documents} | (
            {"commit": wanted.commit} if wanted.commit else {}
        )

    def _row(
        self, hashed: str, moves: Moves, items: Sequence[Item], wanted: Wanted, actor: str | None
    ) -> dict[str, Any]:
        return {
            "id": hashed[:ID_LENGTH],
            "hash": hashed,
            "moves": exactjson.dumps(moves),
            "items": exactjson.dumps(items),
            "severity": min((LEVELS.index(item.level) for item in items), default=len(LEVELS) - 1),
            "note": wanted.note,
            "commit": wanted.commit,
            "rollback": wanted.rollback,
            "proposed_by": actor,
            "created_at": to_micros(self.clock.now()),
        }

    def _record_review(
        self, connection: Connection, row: Any, outcome: str, actor: str | None, reason: str | None, revision: int
    ) -> None:
        details = {"proposal": row.id, "hash": row.hash, "proposed_by": row.proposed_by, "reason": reason}
        event = Event(kind="review", actor=actor, outcome=outcome, revision=revision, details=details)
        self.audit.append(connection, event)


def _moves(connection: Connection, wanted: Wanted) -> Moves:
    serving, documents = writing.standing(connection, wanted.versions)
    return Moves(
        {api: (serving.get(api), after) for api, after in wanted.versions.items() if serving.get(api) != after},
        {
            name: (documents.get(name), after)
            for name, after in wanted.documents.items()
            if documents.get(name) != after
        },
    )


def _pending(connection: Connection, proposal_id: str) -> Any:
    if (row := proposals.require(connection, proposal_id)).state != "pending":
        raise Conflict(f"The proposal {row.id} is {row.state} already.", hint="`router review list` shows what waits.")
    return row


def _joined(connection: Connection, rows: Sequence[Any], actor: str | None) -> Moves:
    """What a reviewer read was a difference, so it holds only while its starting point does."""
    joined = Moves()
    for row in rows:
        if same_person(actor, row.proposed_by):
            raise Denied(f"{actor} proposed {row.id}, and cannot approve it too.", hint="Ask someone else.")
        moves = proposals.moves_of(row)
        serving, documents = writing.standing(connection, moves.versions)
        parts: Any = ((moves.versions, serving, joined.versions), (moves.documents, documents, joined.documents))
        for own, standing, together in parts:
            for name, (before, after) in own.items():
                if standing.get(name) == after:
                    continue
                if standing.get(name) != before or together.setdefault(name, (before, after)) != (before, after):
                    message = (
                        f"{name.removesuffix('_hash')} has changed since {row.id} was proposed, or would change twice."
                    )
                    raise Conflict(message, hint="Reject it, and propose the change again.")
    return joined
