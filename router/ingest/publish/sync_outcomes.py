"""What has become, since a sync, of each thing that it found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, select

from router.catalog import proposals
from router.ingest.publish.diffs import diff
from router.ingest.publish.onboarding import Ingester
from router.ingest.publish.sync import latest_reports
from router.model.changes import Proposal, Synced, SyncOutcome, SyncReport, SyncState
from router.store.tables import declined, memberships, versions

_REPORTS_LOOKED_THROUGH = 50


def outcomes_of(ingester: Ingester, report: SyncReport, *, with_changes: bool) -> list[SyncOutcome]:
    with ingester.database.read() as connection:
        reader = _OutcomeReader(connection, report)
        found = [reader.outcome(source) for source in report.sources if source.status != "unchanged"]
    return [_with_changes(ingester, outcome) for outcome in found] if with_changes else found


def _with_changes(ingester: Ingester, outcome: SyncOutcome) -> SyncOutcome:
    """A version that was published without a proposal has no stored diff."""
    api, version = outcome.found.api, outcome.found.version
    if outcome.changes is not None or version is None or outcome.before in (None, version):
        return outcome
    return replace(outcome, changes=diff(ingester, f"{api}@{outcome.before}", f"{api}@{version}").changes)


class _OutcomeReader:
    def __init__(self, connection: Connection, report: SyncReport) -> None:
        self._connection = connection
        self._report = report

    def outcome(self, source: Synced) -> SyncOutcome:
        if source.version is None:
            return SyncOutcome(found=source, state="resolved" if self._was_read_since(source) else "unresolved")
        row = proposals.find(self._connection, source.proposal) if source.proposal else None
        proposal = proposals.proposal_of(row) if row else None
        items = proposal.items if proposal else ()
        item = next((item for item in items if (item.name, item.after) == (source.api, source.version)), None)
        spans = self._spans(source)
        own = [span for span in spans if span.number == source.version]
        earlier = [span for span in spans if span.from_revision <= self._report.revision]
        if source.status == "published":
            earlier = [span for span in earlier if span.number != source.version]
        return SyncOutcome(
            found=source,
            state=self._state(source, own, proposal),
            before=item.before if item else earlier[-1].number if earlier else None,
            proposal=proposal and replace(proposal, items=()),
            changes=item.changes if item else None,
        )

    def _spans(self, source: Synced) -> Sequence[Any]:
        """Return each period in which a version of the API was served, oldest first."""
        query = select(versions.c.number, memberships.c.from_revision, memberships.c.to_revision)
        query = query.join_from(memberships, versions).where(memberships.c.api == source.api)
        return self._connection.execute(query.order_by(memberships.c.from_revision)).all()

    def _state(self, source: Synced, spans: Sequence[Any], proposal: Proposal | None) -> SyncState:
        if any(span.to_revision is None for span in spans):
            return "served"
        if proposal and proposal.state == "pending":
            return "waiting"
        was_served = any(span.to_revision > self._report.revision for span in spans)
        this_version = (versions.c.api == source.api, versions.c.number == source.version)
        if self._connection.scalar(select(declined.c.version_id).join_from(declined, versions).where(*this_version)):
            return "rolled_back" if was_served or (spans and source.status == "declined") else "rejected"
        return "replaced" if was_served else "unpublished"

    def _was_read_since(self, source: Synced) -> bool:
        later = (one for report in self._later_reports for one in report.sources if one.source == source.source)
        newest = next(later, None)
        return newest is not None and newest.version is not None

    @cached_property
    def _later_reports(self) -> list[SyncReport]:
        reports = latest_reports(self._connection, limit=_REPORTS_LOOKED_THROUGH, offset=0)
        ids = [report.id for report in reports]
        return reports[: ids.index(self._report.id)] if self._report.id in ids else reports
