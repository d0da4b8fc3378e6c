"""Every change to the catalog goes through here: published at once, or proposed and approved by someone else."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection

from router.audit import AuditLog, Event
from router.catalog import Catalog, proposals, writing
from router.catalog.proposals import ID_LENGTH, Moves
from router.config.access import is_url
from router.exact import exactjson
from router.ingest.load import tracking
from router.ingest.load.reader import shown
from router.ingest.load.tracking import APPLIED, SUBMITTED, UPLOADED, TrackedSource
from router.ingest.load.uploads import UPLOADS
from router.ingest.publish.comparison import Comparer, ordered
from router.ingest.publish.reviewers import Reviewers
from router.model.caller import Caller
from router.model.changes import LEVELS, Change, CredentialGrant, Item, Submission
from router.model.clock import Clock, to_micros
from router.model.errors import Conflict, Denied
from router.model.governance import ApproverChoices
from router.runtime import forks
from router.store.database import Database

T = TypeVar("T")
SYNC_NOTE = "sync"
"""The first word of the note on whatever a sync proposes or publishes."""


@dataclass(frozen=True, kw_only=True)
class ChangeRequest:
    """A request for how the catalog should be. Whatever it does not name stays as it is."""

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
    grants: Mapping[str, Sequence[CredentialGrant]] = field(default_factory=dict)
    """By API, the secrets and origins that it requests."""


class _ReviewLock:
    """Makes a process's reviewers wait for each other without holding a connection.

    A decision reads the rules on a second connection while it has the catalog's lock. Behind a pooler, reviewers who
    waited for that lock in the database could take every connection, and stall the one who has it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()


_REVIEW_LOCK = forks.per_process(_ReviewLock)


@dataclass(frozen=True, kw_only=True)
class Publisher:
    """Turns change requests into revisions or proposals, each in one transaction with its audit record."""

    database: Database
    catalog: Catalog
    audit: AuditLog
    comparer: Comparer
    clock: Clock
    may_grant: Callable[[str, CredentialGrant], bool]

    def publish(self, change: ChangeRequest, *, actor: str | None) -> Submission:
        with self.database.write() as connection:
            writing.lock(connection)
            return self.publish_in(connection, change, actor=actor)

    def publish_in(self, connection: Connection, change: ChangeRequest, *, actor: str | None) -> Submission:
        """Publish in the transaction of a caller that holds the catalog's lock, and has checked something under it."""
        revision = self._publish(connection, _moves(connection, change), change, actor, ())
        self._track_sources(connection, change.sources)
        return Submission(revision=revision, commit=change.commit)

    def propose(self, change: ChangeRequest, *, actor: str | None) -> Submission:
        """Store a change for review, in place of the pending proposals that it supersedes."""
        with self.database.read() as connection:
            known = tracking.load(connection) if change.sources or change.applied else {}
            moves = _with_sources(_moves(connection, change), change, known)
        revision = self.catalog.current().number
        if not moves.touched():
            with self.database.write() as connection:
                writing.lock(connection)
                proposals.supersede(connection, lambda row: _is_superseded(row, change))
                if change.applied:
                    self._follow_checkout(connection)
            return Submission(revision=revision, commit=change.commit)
        full_hash = self._hash(moves, change)
        proposal_id, items = full_hash[:ID_LENGTH], _with_source_changes(self.comparer.items(moves), moves, known)
        with self.database.write() as connection:
            writing.lock(connection)
            proposals.supersede(connection, lambda row: row.id != proposal_id and _is_superseded(row, change))
            if (row := proposals.find(connection, proposal_id)) is None or row.state != "pending":
                proposals.save(connection, self._row(full_hash, moves, items, change, actor))
                details = {"proposal": proposal_id, "hash": full_hash, **self._audit_details(moves, change)}
                self.audit.append(connection, Event(kind="propose", actor=actor, revision=revision, details=details))
        return Submission(revision=revision, proposal=proposal_id, items=items, commit=change.commit)

    def approve(
        self, ids: Sequence[str], approver: Caller | None, *, reason: str | None = None, emergency: str | None = None
    ) -> Submission:
        """Count this person's approval. Once none needs another, publish these proposals in one revision."""
        actor = approver.agent if approver else None
        with _REVIEW_LOCK.lock, self.database.write() as connection:
            revision = writing.lock(connection)
            rows = [_pending(connection, proposal_id) for proposal_id in dict.fromkeys(ids)]
            counted: dict[str, dict[str, Any]] = {
                row.id: self._reviewers.count(connection, row, approver, reason, emergency) | {"reason": reason}
                for row in rows
            }
            moves = _joined(connection, rows)
            self._require_grantable(moves)
            if waiting := [row for row in rows if counted[row.id].get("still_needed")]:
                for row in rows:
                    self._record_review(connection, row, "partly_approved", actor, counted[row.id], revision)
                needed = max(counted[row.id]["still_needed"] for row in waiting)
                return Submission(revision=revision, proposal=waiting[0].id, still_needed=needed)
            note = rows[0].note if len(rows) == 1 else f"{len(rows)} proposals"
            change = ChangeRequest(note=note, commit=next((row.commit for row in rows if row.commit), None))
            revision = self._publish(connection, moves, change, actor, [row.id for row in rows])
            for row in rows:
                sources = tracking.proposed_in(proposals.moves_of(row))
                self._track_sources(connection, sources and tracking.new_among(sources, tracking.load(connection)))
                if row.rollback:
                    proposals.decline(connection, (before for before, _ in proposals.moves_of(row).versions.values()))
                proposals.close(connection, row.id, "approved", decided_by=actor, reason=reason, revision=revision)
                self._record_review(connection, row, "approved", actor, counted[row.id], revision)
        return Submission(revision=revision, commit=change.commit)

    def reject(self, ids: Sequence[str], approver: Caller | None, *, reason: str) -> None:
        actor = approver.agent if approver else None
        with _REVIEW_LOCK.lock, self.database.write() as connection:
            revision = writing.lock(connection)
            for row in [_pending(connection, proposal_id) for proposal_id in dict.fromkeys(ids)]:
                self._reviewers.require_may_reject(connection, row, approver)
                proposals.close(connection, row.id, "rejected", decided_by=actor, reason=reason)
                if not row.rollback:
                    versions = proposals.moves_of(row).versions
                    serving, _ = writing.currently_served(connection, versions)
                    unserved = (new for api, (old, new) in versions.items() if new not in (old, serving.get(api)))
                    proposals.decline(connection, unserved)
                self._record_review(connection, row, "rejected", actor, {"reason": reason}, revision)

    def withdraw(self, ids: Sequence[str], proposer: Caller | None, *, reason: str | None) -> None:
        """Close the proposer's own proposals. Unlike a rejection, this passes no judgement on their versions."""
        actor = proposer.agent if proposer else None
        with _REVIEW_LOCK.lock, self.database.write() as connection:
            revision = writing.lock(connection)
            for row in [_pending(connection, proposal_id) for proposal_id in dict.fromkeys(ids)]:
                if not self._reviewers.is_proposer(connection, row, proposer):
                    raise Denied(f"Only its proposer can withdraw {row.id}.", hint="An approver can reject it.")
                proposals.close(connection, row.id, "withdrawn", decided_by=actor, reason=reason)
                self._record_review(connection, row, "withdrawn", actor, {"reason": reason}, revision)

    def choices(self, proposal_id: str, person: Caller) -> ApproverChoices:
        with self.database.read() as connection:
            return self._reviewers.choices(connection, proposals.require(connection, proposal_id), person)

    @property
    def _reviewers(self) -> Reviewers:
        return Reviewers(self.catalog, self.audit, self.clock, self.comparer.environment)

    def _require_grantable(self, moves: Moves) -> None:
        """Check the requested grants again, since the operator may have narrowed the bounds after the request."""
        for api, grants in moves.grants.items():
            if refused := next((grant for grant in grants if not self.may_grant(api, grant)), None):
                raise Conflict(
                    f"{api} requests {refused.credential} for {refused.origin}, which can no longer be granted.",
                    hint="Reject it, or ask an operator about [[ingest.grantable]] in router.toml.",
                )

    def _publish(
        self, connection: Connection, moves: Moves, change: ChangeRequest, actor: str | None, approved: Sequence[str]
    ) -> int:
        revision = self._begin_revision(connection, moves, change, actor, approved) if moves.touched() else None
        if moves.applied:
            self._follow_checkout(connection)
        return revision or writing.lock(connection)

    def _track_sources(self, connection: Connection, sources: Sequence[TrackedSource]) -> None:
        tracking.follow(connection, sources, now=to_micros(self.clock.now()))

    def _follow_checkout(self, connection: Connection) -> None:
        """From now on only a commit changes a manifest. A sync still follows the specs that are URLs."""
        serving, _ = writing.currently_served(connection, writing.ever_served(connection))
        remote = [
            TrackedSource(location=f"{APPLIED}{version.api}", api=version.api, version_id=version.id)
            for version in map(self.catalog.versions.get, serving.values())
            if is_url(version.manifest.spec) and not version.manifest.spec.startswith(UPLOADS)
        ]
        tracking.forget(connection, tracking.load(connection))
        tracking.save(connection, remote, now=to_micros(self.clock.now()))

    def _begin_revision(
        self, connection: Connection, moves: Moves, change: ChangeRequest, actor: str | None, approved: Sequence[str]
    ) -> int:
        versions = {api: after for api, (_, after) in moves.versions.items()}
        documents = {column: after for column, (_, after) in moves.documents.items()}
        revision = writing.publish(
            connection, versions, documents, actor=actor, note=change.note, commit=change.commit, now=self.clock.now()
        )
        touched = moves.touched()
        proposals.supersede(
            connection, lambda row: row.id not in approved and proposals.moves_of(row).touched() <= touched
        )
        proposals.reconsider(connection, versions.values())
        if change.rollback:
            proposals.decline(connection, (before for before, _ in moves.versions.values()))
        details = self._audit_details(moves, change) | ({"proposals": approved} if approved else {})
        self.audit.append(connection, Event(kind="publish", actor=actor, revision=revision, details=details))
        return revision

    def _hash(self, moves: Moves, change: ChangeRequest) -> str:
        get = self.catalog.versions.get
        versions = {api: [key and get(key).content_hash for key in pair] for api, pair in moves.versions.items()}
        sources = [source.identity for source in tracking.proposed_in(moves) if source.api]
        request = [change.commit, change.rollback, change.applied, *msgspec.to_builtins(moves.grants).items()]
        return exactjson.content_hash([versions, moves.documents, *request, *sources])

    def _audit_details(self, moves: Moves, change: ChangeRequest) -> dict[str, Any]:
        get = self.catalog.versions.get
        versions = {api: after and get(after).number for api, (_, after) in moves.versions.items()}
        documents = {column: after for column, (_, after) in moves.documents.items()}
        commit = {"commit": change.commit} if change.commit else {}
        grants = {"grants": msgspec.to_builtins(moves.grants)} if moves.grants else {}
        return {"note": change.note, "versions": versions, **documents, **commit, **grants}

    def _row(
        self, hashed: str, moves: Moves, items: Sequence[Item], change: ChangeRequest, actor: str | None
    ) -> dict[str, Any]:
        return {
            "id": hashed[:ID_LENGTH],
            "hash": hashed,
            "moves": exactjson.dumps(moves),
            "items": exactjson.dumps(items),
            "severity": min((LEVELS.index(item.level) for item in items), default=len(LEVELS) - 1),
            "note": change.note,
            "commit": change.commit,
            "rollback": change.rollback,
            "proposed_by": actor,
            "created_at": to_micros(self.clock.now()),
        }

    def _record_review(
        self, connection: Connection, row: Any, outcome: str, actor: str | None, said: dict[str, Any], revision: int
    ) -> None:
        details = {"proposal": row.id, "hash": row.hash, "proposed_by": row.proposed_by, **said}
        details["apis"] = sorted(proposals.moves_of(row).versions)
        event = Event(kind="review", actor=actor, outcome=outcome, revision=revision, details=details)
        self.audit.append(connection, event)


def _moves(connection: Connection, change: ChangeRequest) -> Moves:
    serving, documents = writing.currently_served(connection, change.versions)
    grants = {api: list(pairs) for api, pairs in change.grants.items() if pairs}
    versions, changed = _differences(serving, change.versions), _differences(documents, change.documents)
    return Moves(versions, changed, change.applied, grants=grants)


def _differences(before: Mapping[str, T], after: Mapping[str, T]) -> dict[str, tuple[T | None, T | None]]:
    return {name: (before.get(name), value) for name, value in after.items() if before.get(name) != value}


def _with_sources(moves: Moves, change: ChangeRequest, known: Mapping[str, TrackedSource]) -> Moves:
    """Add the sources that are new. An API whose source alone changes moves from its served version to the same."""
    sources = tracking.new_among(change.sources, known)
    apis = list(tracking.by_api(sources))
    if change.applied and not moves.touched():
        apis = [api for api, row in tracking.by_api(known.values()).items() if not row.location.startswith(APPLIED)]
    unmoved = {api: (version, version) for api in apis if (version := change.versions.get(api))}
    return replace(moves, versions=unmoved | moves.versions, sources=msgspec.to_builtins(sources))


def _with_source_changes(items: Sequence[Item], moves: Moves, known: Mapping[str, TrackedSource]) -> tuple[Item, ...]:
    """Tell the reviewer of each served API that a sync would read from somewhere else."""
    current, proposed = tracking.by_api(known.values()), tracking.by_api(tracking.proposed_in(moves))

    def with_source_change(item: Item) -> Item:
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

    return ordered([with_source_change(item) for item in items])


def _source_in_words(source: TrackedSource | None) -> str:
    if source is None or source.location.startswith(UPLOADED):
        return "one that no sync reads"
    if source.location.startswith(APPLIED):
        return "a checkout"
    if source.location.startswith(SUBMITTED):
        return f"a submission that reads {', '.join(map(shown, source.inputs))}"
    return shown(source.location) + (f" in the folder {shown(source.folder)}" if source.folder else "")


def _is_superseded(row: Any, change: ChangeRequest) -> bool:
    """Return whether a pending proposal is an earlier draft of what is now asked for.

    A sync must not supersede a pending rollback, retirement, checkout or change of source.
    """
    old = proposals.moves_of(row)
    if old.applied:
        return change.applied
    if row.rollback or any(after is None for _, after in old.versions.values()):
        return False
    if old.sources and change.note.startswith(f"{SYNC_NOTE} "):
        return False
    # Each Turtle file changes the one ontology, yet a second file is no new draft of the first.
    ontology = old.documents.get("ontology_hash")
    if ontology and ontology[1] != change.documents.get("ontology_hash") and row.note != change.note:
        return False
    return old.versions.keys() <= change.versions.keys() and old.documents.keys() <= change.documents.keys()


def _pending(connection: Connection, proposal_id: str) -> Any:
    if (row := proposals.require(connection, proposal_id)).state != "pending":
        state = "was superseded by a later change" if row.state == "superseded" else f"is {row.state} already"
        raise Conflict(f"The proposal {row.id} {state}.", hint="`router review list` shows the pending proposals.")
    return row


def _joined(connection: Connection, rows: Sequence[Any]) -> Moves:
    """Combine proposals. Raises Conflict if what one was compared with has changed, since its diff is then stale."""
    joined = Moves()
    for row in rows:
        moves = proposals.moves_of(row)
        joined.applied |= moves.applied
        joined.grants |= moves.grants
        serving, documents = writing.currently_served(connection, moves.versions)
        parts: Any = ((moves.versions, serving, joined.versions), (moves.documents, documents, joined.documents))
        for own, standing, together in parts:
            for name, (before, after) in own.items():
                if standing.get(name) == after:
                    continue
                if standing.get(name) != before or together.setdefault(name, (before, after)) != (before, after):
                    subject = name.removesuffix("_hash")
                    message = f"{subject} has changed since {row.id} was proposed, or would change twice."
                    raise Conflict(message, hint="Reject it, and propose the change again.")
    return joined
