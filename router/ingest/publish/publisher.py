"""Every change to the catalog goes through here: published at once, or proposed and approved by someone else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from sqlalchemy import Connection

from router.audit import AuditLog, Event, people
from router.catalog import Catalog, proposals, writing
from router.catalog.proposals import ID_LENGTH, Moves
from router.config.access import is_url
from router.config.settings import DEV
from router.exact import exactjson
from router.ingest.load import tracking
from router.ingest.load.reader import UPLOADS, shown
from router.ingest.load.tracking import APPLIED, SUBMITTED, UPLOADED, TrackedSource
from router.ingest.publish.comparison import Comparer, ordered
from router.model.changes import LEVELS, Change, Item, Submission
from router.model.clock import Clock, to_micros
from router.model.errors import Conflict, Denied
from router.store.database import Database

SYNC_NOTE = "sync"
"""The first word of the note on whatever a sync proposes or publishes."""


@dataclass(frozen=True, kw_only=True)
class ChangeRequest:
    """How the catalog should be. What is not named stays as it is."""

    versions: Mapping[str, int | None] = field(default_factory=dict)
    """None retires the API."""
    documents: Mapping[str, str | None] = field(default_factory=dict)
    """The hashes of stored documents, by column of the revision."""
    sources: Sequence[TrackedSource] = ()
    """Where the versions were read. A sync follows these only once the change is published."""
    note: str
    commit: str | None = None
    rollback: bool = False
    applied: bool = False


@dataclass(frozen=True, kw_only=True)
class Publisher:
    database: Database
    catalog: Catalog
    audit: AuditLog
    comparer: Comparer
    clock: Clock

    def publish(self, wanted: ChangeRequest, *, actor: str | None) -> Submission:
        with self.database.write() as connection:
            writing.lock(connection)
            return self.publish_in(connection, wanted, actor=actor)

    def publish_in(self, connection: Connection, wanted: ChangeRequest, *, actor: str | None) -> Submission:
        """For a caller that holds the catalog's lock, and has checked something under it."""
        revision = self._publish(connection, _moves(connection, wanted), wanted, actor, ())
        self._follow(connection, wanted.sources)
        return Submission(revision=revision, commit=wanted.commit)

    def propose(self, wanted: ChangeRequest, *, actor: str | None) -> Submission:
        with self.database.read() as connection:
            known = tracking.load(connection) if wanted.sources or wanted.applied else {}
            moves = _with_sources(_moves(connection, wanted), wanted, known)
        revision = self.catalog.current().number
        if not moves.touched():
            with self.database.write() as connection:
                writing.lock(connection)
                proposals.supersede(connection, lambda row: _gives_way(row, wanted))
                if wanted.applied:
                    self._follow_checkout(connection)
            return Submission(revision=revision, commit=wanted.commit)
        full_hash = self._hash(moves, wanted)
        proposal_id, items = full_hash[:ID_LENGTH], _with_source_changes(self.comparer.items(moves), moves, known)
        with self.database.write() as connection:
            writing.lock(connection)
            proposals.supersede(connection, lambda row: row.id != proposal_id and _gives_way(row, wanted))
            if (row := proposals.find(connection, proposal_id)) is None or row.state != "pending":
                proposals.save(connection, self._row(full_hash, moves, items, wanted, actor))
                details = {"proposal": proposal_id, "hash": full_hash, **self._said(moves, wanted)}
                self.audit.append(connection, Event(kind="propose", actor=actor, revision=revision, details=details))
        return Submission(revision=revision, proposal=proposal_id, items=items, commit=wanted.commit)

    def approve(self, ids: Sequence[str], *, actor: str | None) -> Submission:
        """All of them in one revision, or none."""
        with self.database.write() as connection:
            writing.lock(connection)
            rows = [_pending(connection, one) for one in dict.fromkeys(ids)]
            if self.comparer.environment != DEV:
                self._require_another(connection, rows, actor)
            moves = _joined(connection, rows)
            note = rows[0].note if len(rows) == 1 else f"{len(rows)} proposals"
            wanted = ChangeRequest(note=note, commit=next((row.commit for row in rows if row.commit), None))
            revision = self._publish(connection, moves, wanted, actor, [row.id for row in rows])
            for row in rows:
                sources = tracking.proposed_in(proposals.moves_of(row))
                self._follow(connection, sources and tracking.new_among(sources, tracking.load(connection)))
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
                if not row.rollback:
                    versions = proposals.moves_of(row).versions
                    serving, _ = writing.standing(connection, versions)
                    proposals.decline(
                        connection, (new for api, (old, new) in versions.items() if new not in (old, serving.get(api)))
                    )
                self._record_review(connection, row, "rejected", actor, reason, revision)

    def _require_another(self, connection: Connection, rows: Sequence[Any], actor: str | None) -> None:
        """Whoever stored a version counts as its proposer, or a sync could propose it again for them to approve."""
        for row in rows:
            authors = [
                self.catalog.versions.get(after).proposed_by
                for api, (_, after) in proposals.moves_of(row).versions.items()
                if after and not writing.was_served(connection, api, after)
            ]
            if people.are_one_person(connection, self.audit, [actor], [row.proposed_by, *authors]):
                message = f"{actor} proposed {row.id} or a version in it, and cannot approve it too."
                raise Denied(message, hint="Ask someone else.")

    def _publish(
        self, connection: Connection, moves: Moves, wanted: ChangeRequest, actor: str | None, approved: Sequence[str]
    ) -> int:
        revision = self._begin_revision(connection, moves, wanted, actor, approved) if moves.touched() else None
        if moves.applied:
            self._follow_checkout(connection)
        return revision or writing.lock(connection)

    def _follow(self, connection: Connection, sources: Sequence[TrackedSource]) -> None:
        tracking.follow(connection, sources, now=to_micros(self.clock.now()))

    def _follow_checkout(self, connection: Connection) -> None:
        """From now on only a commit changes a manifest. A sync still follows the specs that are URLs."""
        serving, _ = writing.standing(connection, writing.ever_served(connection))
        remote = [
            TrackedSource(location=f"{APPLIED}{one.api}", api=one.api, version_id=one.id)
            for one in map(self.catalog.versions.get, serving.values())
            if is_url(one.manifest.spec) and not one.manifest.spec.startswith(UPLOADS)
        ]
        tracking.forget(connection, tracking.load(connection))
        tracking.save(connection, remote, now=to_micros(self.clock.now()))

    def _begin_revision(
        self, connection: Connection, moves: Moves, wanted: ChangeRequest, actor: str | None, approved: Sequence[str]
    ) -> int:
        versions = {api: after for api, (_, after) in moves.versions.items()}
        documents = {column: after for column, (_, after) in moves.documents.items()}
        revision = writing.publish(
            connection, versions, documents, actor=actor, note=wanted.note, commit=wanted.commit, now=self.clock.now()
        )
        touched = moves.touched()
        proposals.supersede(
            connection, lambda row: row.id not in approved and proposals.moves_of(row).touched() <= touched
        )
        proposals.reconsider(connection, versions.values())
        if wanted.rollback:
            proposals.decline(connection, (before for before, _ in moves.versions.values()))
        details = self._said(moves, wanted) | ({"proposals": approved} if approved else {})
        self.audit.append(connection, Event(kind="publish", actor=actor, revision=revision, details=details))
        return revision

    def _hash(self, moves: Moves, wanted: ChangeRequest) -> str:
        get = self.catalog.versions.get
        versions = {api: [one and get(one).content_hash for one in pair] for api, pair in moves.versions.items()}
        sources = [one.identity for one in tracking.proposed_in(moves) if one.api]
        return exactjson.content_hash(
            [versions, moves.documents, wanted.commit, wanted.rollback, wanted.applied, *sources]
        )

    def _said(self, moves: Moves, wanted: ChangeRequest) -> dict[str, Any]:
        versions = {
            api: after and self.catalog.versions.get(after).number for api, (_, after) in moves.versions.items()
        }
        documents = {column: after for column, (_, after) in moves.documents.items()}
        return {"note": wanted.note, "versions": versions, **documents} | (
            {"commit": wanted.commit} if wanted.commit else {}
        )

    def _row(
        self, hashed: str, moves: Moves, items: Sequence[Item], wanted: ChangeRequest, actor: str | None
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


def _moves(connection: Connection, wanted: ChangeRequest) -> Moves:
    serving, documents = writing.standing(connection, wanted.versions)
    return Moves(
        {api: (serving.get(api), after) for api, after in wanted.versions.items() if serving.get(api) != after},
        {
            name: (documents.get(name), after)
            for name, after in wanted.documents.items()
            if documents.get(name) != after
        },
        wanted.applied,
    )


def _with_sources(moves: Moves, wanted: ChangeRequest, known: Mapping[str, TrackedSource]) -> Moves:
    """Add the sources that are new. An API whose source alone changes moves from its served version to the same."""
    sources = tracking.new_among(wanted.sources, known)
    apis = list(tracking.by_api(sources))
    if wanted.applied and not moves.touched():
        apis = [api for api, one in tracking.by_api(known.values()).items() if not one.location.startswith(APPLIED)]
    unmoved = {api: (version, version) for api in apis if (version := wanted.versions.get(api))}
    return replace(moves, versions=unmoved | moves.versions, sources=msgspec.to_builtins(sources))


def _with_source_changes(items: Sequence[Item], moves: Moves, known: Mapping[str, TrackedSource]) -> tuple[Item, ...]:
    """Tell the reviewer of each served API that a sync would read from somewhere else."""
    current, proposed = tracking.by_api(known.values()), tracking.by_api(tracking.proposed_in(moves))

    def told(item: Item) -> Item:
        if item.kind != "api" or item.before is None:
            return item
        if item.name in proposed:
            after = _source_in_words(proposed[item.name])
        elif moves.applied and item.before == item.after:
            after = "the checkout"
        else:
            return item
        message = f"Its source becomes {after}, and was {_source_in_words(current.get(item.name))}."
        changes = (*item.changes, Change(level="review", operation=None, message=message))
        changes = tuple(sorted(changes, key=lambda change: LEVELS.index(change.level)))
        return replace(item, level=changes[0].level, changes=changes)

    return ordered([told(item) for item in items])


def _source_in_words(source: TrackedSource | None) -> str:
    if source is None or source.location.startswith(UPLOADED):
        return "one that no sync reads"
    if source.location.startswith(APPLIED):
        return "a checkout"
    if source.location.startswith(SUBMITTED):
        return f"a submission that reads {', '.join(map(shown, source.inputs))}"
    return shown(source.location) + (f" in the folder {shown(source.folder)}" if source.folder else "")


def _gives_way(row: Any, wanted: ChangeRequest) -> bool:
    """Whether a pending proposal is an earlier draft of what is now asked for.

    Tonight's sync must not sweep away a rollback, a retirement, a checkout or a new source that waits.
    """
    old = proposals.moves_of(row)
    if old.applied:
        return wanted.applied
    if row.rollback or any(after is None for _, after in old.versions.values()):
        return False
    if old.sources and wanted.note.startswith(f"{SYNC_NOTE} "):
        return False
    # Each Turtle file changes the one ontology, yet a second file is no new draft of the first.
    ontology = old.documents.get("ontology_hash")
    if ontology and ontology[1] != wanted.documents.get("ontology_hash") and row.note != wanted.note:
        return False
    return old.versions.keys() <= wanted.versions.keys() and old.documents.keys() <= wanted.documents.keys()


def _pending(connection: Connection, proposal_id: str) -> Any:
    if (row := proposals.require(connection, proposal_id)).state != "pending":
        said = "was superseded by a later change" if row.state == "superseded" else f"is {row.state} already"
        raise Conflict(f"The proposal {row.id} {said}.", hint="`router review list` shows what waits.")
    return row


def _joined(connection: Connection, rows: Sequence[Any]) -> Moves:
    """What a reviewer read was a difference, so it holds only while its starting point does."""
    joined = Moves()
    for row in rows:
        moves = proposals.moves_of(row)
        joined.applied |= moves.applied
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
