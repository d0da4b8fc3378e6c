"""Decides what a sync does with the version that a source gives: publish it, propose it, or leave it out."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from sqlalchemy import Connection, select

from router.catalog import Revision, Version, proposals, writing
from router.config.settings import DEV
from router.ingest.load import tracking
from router.ingest.load.reader import shown
from router.ingest.load.tracking import TrackedSource
from router.ingest.publish.comparison import ComparedVersion
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.publisher import SYNC_NOTE, ChangeRequest
from router.model.changes import Synced, SyncStatus
from router.store import tables

_Pending = list[tuple[Any, int | None]]
"""The pending proposals that would change an API, each with the version that it would serve."""

_CHANGED_DURING_RUN = "Someone changed this API during the run. The next sync looks at it again."
_IN_DEV = "In dev, a sync publishes without review."
_SAFE = "Every change is safe, and the manifest sets `publish_safe_changes`."
_ALWAYS_REVIEWED = "A change of this kind is reviewed in every environment."


class SyncDecider:
    """Decides for one run. Versions that need no review are collected, and published together at the end."""

    def __init__(
        self,
        ingester: Ingester,
        revision: Revision,
        known: Mapping[str, TrackedSource],
        ontology: writing.Ontology | None,
        actor: str | None,
    ) -> None:
        """`revision` and `known` are the catalog and the sources as the run found them."""
        self._sources = _sources(known)
        self._ingester = ingester
        self._revision = revision
        self._ontology = ontology
        self._actor = actor
        self._publishing: dict[str, int | None] = {}

    def decide(self, tracked: TrackedSource, before: TrackedSource, *, broken_pin: str = "") -> Synced:
        """`broken_pin` says that the version is not the spec that was pinned. It always needs review."""
        if before.version_id not in (None, tracked.version_id):
            self._withdraw(before)
        decided = self._decide(tracked, broken_pin)
        if before.api != tracked.api and before.api in self._revision.members:
            renamed = f"It was named {before.api}, which is served until you run `router review retire {before.api}`."
            return replace(decided, message=f"{decided.message} {renamed}".lstrip())
        return decided

    def publish(self, results: list[Synced]) -> list[Synced]:
        """Publish the collected versions, except for APIs that a person changed during the run."""
        if not self._publishing:
            return results
        with self._ingester.database.write() as connection:
            writing.lock(connection)
            changed = self._changed_during_run(connection)
            if versions := {api: version for api, version in self._publishing.items() if api not in changed}:
                change = ChangeRequest(versions=versions, note=SYNC_NOTE)
                self._ingester.publisher.publish_in(connection, change, actor=self._actor)
        return [
            replace(row, status="held", message=_CHANGED_DURING_RUN, reason="") if row.api in changed else row
            for row in results
        ]

    def _changed_during_run(self, connection: Connection) -> set[str]:
        """Return the APIs to be published whose served version, source or proposals changed during the run."""
        serving, _ = writing.currently_served(connection, self._publishing)
        declined, waiting = proposals.declined(connection), self._read_pending(connection)
        sources, proposed = _sources(tracking.load(connection)), _proposed_sources(waiting)
        return {
            api
            for api, version_id in self._publishing.items()
            if serving.get(api) != self._revision.members.get(api)
            or version_id in declined
            or _pending_rollback(waiting.get(api, []))
            or sources.get(api) != self._sources.get(api)
            or proposed.get(api) not in (None, self.proposed_sources.get(api))
        }

    def _decide(self, tracked: TrackedSource, broken_pin: str) -> Synced:
        api, version_id = tracked.api or "", tracked.version_id or 0
        serving_id = self._revision.members.get(api)
        number = self._served_numbers.get(version_id) or self._ingester.catalog.versions.get(version_id).number
        outcome = partial(sync_result, tracked, version=number)
        if waiting := self._pending_change_of_source(tracked):
            return waiting
        if serving_id == version_id:
            advice = "That spec was approved, so set `spec_sha256` to its hash."
            return outcome("unchanged", message=broken_pin and f"{broken_pin} {advice}")
        if version_id in self._declined_versions():
            if proposal := self._proposal_for(tracked):
                again = "It was rejected or rolled back before, and is proposed again."
                return outcome("pending", proposal=proposal, reason=again)
            return outcome("declined", message="This version was rejected or rolled back. Onboard it to try again.")
        if undoing := _pending_rollback(self._pending.get(api, [])):
            return outcome("pending", proposal=undoing, message="A proposal to roll it back or retire it is pending.")
        loss = self._lost_operations(serving_id, version_id) if serving_id else ""
        breaks = self._ingester.publisher.comparer.workflow_warning(api, version_id)
        reworded = self._ingester.publisher.comparer.format_warning(serving_id, version_id)
        message = " ".join(filter(None, (broken_pin, loss, breaks, reworded)))
        # Even in dev, a sync does not break a workflow or reword an MCP tool without review.
        reason = _ALWAYS_REVIEWED if message else self._why_reviewed(api, serving_id, version_id)
        if not reason:
            self._publishing[api] = version_id
            return outcome("published", reason=_IN_DEV if self._ingester.settings.environment == DEV else _SAFE)
        if self._ingester.catalog.current().members.get(api) != serving_id:
            return outcome("held", message=_CHANGED_DURING_RUN)
        status: SyncStatus = "held" if loss or broken_pin else "pending"
        return outcome(status, proposal=self._propose(tracked), message=message, reason=reason)

    def _lost_operations(self, serving_id: int, version_id: int) -> str:
        """Describe the loss if over half of the operations are gone. Ids are compared, so a swapped spec counts too."""
        versions = self._ingester.catalog.versions
        had, has = (
            {listing.operation.id for listing in versions.listings(versions.get(version))}
            for version in (serving_id, version_id)
        )
        left = len(had & has)
        is_lost = left * 2 < len(had) and (len(had) > 1 or not has)
        return f"It has {left} of its {len(had)} operations left." if is_lost else ""

    def _why_reviewed(self, api: str, serving_id: int | None, version_id: int) -> str | None:
        """Say why a version needs review, if it does, judged by the approved manifest and not by the new one."""
        comparer, get = self._ingester.publisher.comparer, self._ingester.catalog.versions.get
        if self._ingester.settings.environment == DEV:
            return None
        if not serving_id:
            return "A new API is always reviewed."
        if not get(serving_id).manifest.publish_safe_changes:
            return "Every change to this API is reviewed, since its manifest does not set `publish_safe_changes`."
        # One person can point the sync at another source, so only the source that was approved is trusted.
        if _provenance(get(serving_id)) != _provenance(get(version_id)):
            return "It comes from another source than the approved version did."
        old, new = comparer.side(serving_id), comparer.side(version_id)
        if not (old and new and _has_same_access(old, new)):
            return "It changes where calls go, or how they are authenticated."
        reasons = {"breaking": "It has a breaking change.", "review": "It has a change that is not known to be safe."}
        return reasons.get(comparer.api_item(api, old, new).level)

    def _propose(self, tracked: TrackedSource) -> str | None:
        ingester, api = self._ingester, tracked.api or ""
        # It may already be part of a proposal for several APIs, which a proposal of its own would repeat.
        if proposal := self._proposal_for(tracked):
            return proposal
        documents = ingester.put_ontology(self._ontology) if self._ontology else {}
        note = f"{SYNC_NOTE} {shown(tracked.location)}"
        change = ChangeRequest(versions={api: tracked.version_id}, documents=documents, note=note)
        return ingester.publisher.propose(change, actor=self._actor).proposal

    def _proposal_for(self, tracked: TrackedSource) -> str | None:
        """Return the id of a pending proposal that would serve the version that this source gives."""
        waiting = self._pending.get(tracked.api or "", [])
        return next((str(row.id) for row, after in waiting if after == tracked.version_id), None)

    def _pending_change_of_source(self, tracked: TrackedSource) -> Synced | None:
        """Report a pending proposal that would give this source's API another source, with the version it proposes."""
        proposal, source = self.proposed_sources.get(tracked.api or "", (None, tracked))
        if source.identity == tracked.identity:
            return None
        number = self._ingester.catalog.versions.get(source.version_id or 0).number
        message = "A proposal to change its source is pending."
        return sync_result(tracked, "pending", proposal=proposal, version=number, message=message)

    @cached_property
    def proposed_sources(self) -> dict[str, tuple[str, TrackedSource]]:
        """The sources that wait for approval, as they were when the run first asked."""
        return _proposed_sources(self._pending)

    def _withdraw(self, before: TrackedSource) -> None:
        """Close what an earlier sync proposed, now that the source no longer gives it."""
        for row, after in self._pending.get(before.api or "", []):
            if after == before.version_id and row.note.startswith(f"{SYNC_NOTE} "):
                with self._ingester.database.write() as connection:
                    writing.lock(connection)
                    if proposals.require(connection, row.id).state == "pending":
                        proposals.close(connection, row.id, "superseded")

    def _declined_versions(self) -> set[int]:
        with self._ingester.database.read() as connection:
            return proposals.declined(connection)

    @cached_property
    def _served_numbers(self) -> dict[int, int]:
        """The number of each served version, in one query: loading each took a fifth of a sync with no changes."""
        query = select(tables.versions.c.id, tables.versions.c.number).join(tables.memberships)
        with self._ingester.database.read() as connection:
            return dict(connection.execute(query.where(tables.memberships.c.to_revision.is_(None))).all())

    @cached_property
    def _pending(self) -> dict[str, _Pending]:
        with self._ingester.database.read() as connection:
            return self._read_pending(connection)

    def _read_pending(self, connection: Connection) -> dict[str, _Pending]:
        found: dict[str, _Pending] = {}
        for row in proposals.pending(connection):
            for api, (before, after) in proposals.moves_of(row).versions.items():
                # One that starts from a version no longer served cannot be approved.
                if before == self._revision.members.get(api):
                    found.setdefault(api, []).append((row, after))
        return found


def sync_result(tracked: TrackedSource, status: SyncStatus, **more: Any) -> Synced:
    return Synced(source=shown(tracked.location), api=tracked.api, status=status, **more)


def _pending_rollback(waiting: _Pending) -> str | None:
    """Return the id of a pending rollback or retirement, which publishing would supersede."""
    return next((str(row.id) for row, after in waiting if row.rollback or after is None), None)


def _proposed_sources(pending: Mapping[str, _Pending]) -> dict[str, tuple[str, TrackedSource]]:
    """Return, by API, the id of a proposal that would give it a new source, and that source."""
    rows = {row.id: row for waiting in pending.values() for row, _ in waiting}
    return {
        api: (row.id, source)
        for row in rows.values()
        for api, source in tracking.by_api(tracking.proposed_in(proposals.moves_of(row))).items()
        if any(other.id == row.id for other, _ in pending.get(api, []))
    }


def _sources(known: Mapping[str, TrackedSource]) -> dict[str | None, str]:
    return {source.api: location for location, source in known.items()}


def _provenance(version: Version) -> tuple[object, ...]:
    return version.source, version.manifest.spec, version.manifest.root, version.manifest.overlays


def _has_same_access(old: ComparedVersion, new: ComparedVersion) -> bool:
    """Return whether each operation keeps its servers and security, and new ones use only those in use already.

    The diff calls an added operation safe, wherever it goes and whatever it signs in with.
    """
    before = {op.key: (op.servers, op.security) for op in old.spec.operations()}
    used = set(before.values())
    return (old.served_from, old.spec.security_schemes) == (new.served_from, new.spec.security_schemes) and all(
        (op.servers, op.security) in ({before[op.key]} if op.key in before else used) for op in new.spec.operations()
    )
