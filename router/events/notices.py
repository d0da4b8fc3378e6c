"""The events that an audit record gives. None is made from a personal value, so none can hold one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import msgspec
from sqlalchemy import Connection, select

from router.audit import Record
from router.audit.feed import Link
from router.catalog import Catalog, proposals
from router.controls import approvals
from router.model.changes import Synced, SyncReport
from router.model.errors import NotFound
from router.model.events import EventKind
from router.store.audit_tables import audit_records
from router.store.database import Database
from router.store.tables import sync_reports

_Found = Iterator[tuple[EventKind, dict[str, Any], Mapping[str, str | None]]]
"""Each event's kind, its facts, and the owner of each API that it is about."""


@dataclass(frozen=True, kw_only=True)
class Notice:
    """One event, ready to be filtered and posted."""

    id: str
    """The same in every try and for every destination, so that a receiver can drop a repeat."""
    kind: EventKind
    at: datetime
    facts: Mapping[str, Any]
    owners: Mapping[str, str | None]
    """By each API that it is about."""


def has_failed(source: Synced) -> bool:
    """Say whether a sync could not use a source. One that is held with a proposal was read, and waits for review."""
    return source.status == "failed" or (source.status == "held" and source.proposal is None)


@dataclass(frozen=True)
class Notices:
    """Turns the links of the chain into events."""

    database: Database
    catalog: Catalog

    def of(self, link: Link, now: datetime) -> list[Notice]:
        """Return a link's events, always in the same order."""
        if (record := link.record) is None:
            # Stopping here would also hold back the news that the log is damaged.
            message = f"The record at position {link.position} was changed, or is no longer in the database."
            if link.is_archived:
                message = f"The records up to position {link.position} were archived before their events were sent."
            fault = "archived" if link.is_archived else "unreadable"
            facts = {"fault": fault, "message": message, "record_id": link.record_id, "position": link.position}
            return [Notice(id=f"position-{link.position}", kind="verification_failed", at=now, facts=facts, owners={})]
        return [
            Notice(id=f"{record.id}-{number}", kind=kind, at=record.at, facts=facts, owners=owners)
            for number, (kind, facts, owners) in enumerate(self._of_record(record))
        ]

    def _of_record(self, record: Record) -> _Found:
        details = record.details
        match record.kind, record.outcome:
            case "refusal", "approval_required" if "approval" in details:
                yield from self._of_request(record)
            case "approval", "approved" | "rejected":
                facts = {"approval_id": details["approval"], "decision": record.outcome, "actor": record.actor}
                yield from self._about_call("approval_decided", record, facts | _still_needed(record))
            case "propose", _:
                yield from self._about_change("change_held", record, {"proposed_by": record.actor})
            case "review", "approved" | "partly_approved" | "rejected":
                facts = {"decision": record.outcome, "actor": record.actor}
                yield from self._about_change("change_decided", record, facts | _still_needed(record))
            case "sync", _:
                yield from self._of_sync(record)
            case "alert", kind:
                yield from self._about_call(cast(EventKind, kind), record, details)
            case "outcome", outcome:
                if details.get("circuit_opened"):
                    yield from self._about_call("circuit_opened", record, {"status": record.status})
                if outcome == "unknown" and not self._succeeded_later(record):
                    yield from self._about_call("write_unsettled", record, {"cause": "no_answer"})

    def _of_request(self, record: Record) -> _Found:
        with self.database.read() as connection:
            row = approvals.row_of(connection, record.details["approval"])
            # A call that is repeated under its key, or resumed too early, asks for no new approval.
            if row.call_id != record.call_id:
                return
            approval = approvals.as_requested(connection, row)
        yield "approval_required", {"approval": approval}, self._owners(record.api)

    def _about_call(self, kind: EventKind, record: Record, facts: Mapping[str, Any]) -> _Found:
        owners = self._owners(record.api)
        subject = {name: getattr(record, name) for name in ("call_id", "agent", "user", "api", "operation")}
        subject["owner"] = owners.get(record.api or "")
        yield kind, {name: value for name, value in subject.items() if value is not None} | dict(facts), owners

    def _about_change(self, kind: EventKind, record: Record, facts: dict[str, Any]) -> _Found:
        with self.database.read() as connection:
            row = proposals.require(connection, record.details["proposal"])
        proposal, owners = proposals.proposal_of(row), {}
        for api, pair in proposals.moves_of(row).versions.items():
            # The served version's owner comes first, so that a change cannot choose who hears of it.
            named = (self.catalog.versions.get(version).manifest.owner for version in pair if version)
            owners[api] = next(filter(None, named), None)
        items = [
            {
                "kind": item.kind,
                "name": item.name,
                "owner": owners.get(item.name) if item.kind == "api" else None,
                "level": item.level,
                "breaking": item.level == "breaking",
            }
            for item in proposal.items
        ]
        summary = {"proposal": proposal.id, "level": proposal.level, "breaking": proposal.level == "breaking"}
        yield kind, summary | facts | {"items": items}, owners

    def _of_sync(self, record: Record) -> _Found:
        counts = dict(record.details)
        with self.database.read() as connection:
            report = _report(connection, counts.pop("report"))
        changed = [source for source in report.sources if source.status != "unchanged"]
        facts = {"id": report.id, "ok": report.ok, "revision": report.revision, "counts": counts, "sources": changed}
        yield "sync", facts, self._owners(*(source.api for source in changed))
        for source in filter(has_failed, changed):
            owners = self._owners(source.api)
            facts = {"source": source.source, "api": source.api, "owner": owners.get(source.api or "")}
            yield "source_failed", facts | {"message": source.message, "report": report.id}, owners

    def _succeeded_later(self, record: Record) -> bool:
        query = select(audit_records.c.attempt, audit_records.c.outcome).where(
            audit_records.c.call_id == record.call_id
        )
        with self.database.read() as connection:
            tries = connection.execute(query).all()
        return any(outcome == "ok" and (attempt or 0) > (record.attempt or 0) for attempt, outcome in tries)

    def _owners(self, *apis: str | None) -> dict[str, str | None]:
        revision = self.catalog.current()
        versions = {api: revision.version(api) for api in apis if api}
        return {api: version.manifest.owner if version else None for api, version in versions.items()}


def _still_needed(record: Record) -> dict[str, Any]:
    return {"still_needed": record.details.get("still_needed") or 0}


def _report(connection: Connection, report_id: str) -> SyncReport:
    query = select(sync_reports.c.report).where(sync_reports.c.id == report_id)
    if (stored := connection.scalar(query.order_by(sync_reports.c.seq.desc()).limit(1))) is None:
        raise NotFound(f"The sync report {report_id} is gone.", hint="Skip its event with `router events skip`.")
    return msgspec.json.decode(stored, type=SyncReport)
