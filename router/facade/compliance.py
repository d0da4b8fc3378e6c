"""The compliance officer's view: `router.compliance`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any, Unpack

from router.admin.keys import ApiKeys
from router.audit import Record, Verification
from router.audit.customers import checked_id
from router.audit.records import DAMAGED
from router.audit.search_terms import refuse_in_reason
from router.audit.verification import Fault
from router.compliance import customers, formats, lookups, reports, standing, story
from router.compliance.listing import Page, Revealed, Revealer, checked_filters
from router.compliance.payments import money_moved
from router.compliance.periods import Span
from router.compliance.reach import reach
from router.compliance.reports import activity
from router.compliance.sequences import repeated_sequences
from router.compliance.simulation import simulate
from router.compliance.standing import Standing
from router.compliance.story import CallHistory
from router.controls import suspensions
from router.controls.run_memory import PastRuns
from router.facade.services import Services
from router.model.compliance import (
    Activity,
    AuditFilters,
    Denial,
    DeprecatedUsage,
    Format,
    MoneyMoved,
    Period,
    Reach,
    RepeatedSequence,
    Replay,
    Run,
    Scope,
    Simulation,
    Spend,
    Story,
    SubjectAccess,
    UnsettledRequest,
    Usage,
)
from router.model.errors import AuditUnavailable, InvalidArguments, NotFound
from router.model.graph import Serialized
from router.model.identity import require_reason
from router.model.moments import Moment
from router.model.results import Table
from router.policy import rules

_PAGE = 50
_RUN_PAGE = 200
AS_LISTED: dict[str, Any] = {"endings": True, "changes": True, "mark_damaged": True}
"""The options of `AuditLog.records` that every listing for people uses."""


class Compliance:
    """Questions put to the audit log. Decrypting personal values is recorded, and outside `dev` needs `actor`."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def records(
        self,
        *,
        reveal: bool = False,
        reason: str | None = None,
        actor: str | None = None,
        **filters: Unpack[AuditFilters],
    ) -> Iterator[Record]:
        """Stream records, oldest first. With `reveal` and a `reason`, each also has `personal` and `erased`."""
        found = self._services.audit.records(**checked_filters(filters, AuditFilters.__annotations__), **AS_LISTED)
        return self._revealer(require_reason(reason), actor).reveal(found) if reveal else found

    def page(self, *, before: str | None = None, **filters: Unpack[AuditFilters]) -> Page:
        """Return the newest 50 records, or those that precede the record `before`."""
        wanted = checked_filters(filters, [name for name in AuditFilters.__annotations__ if name != "last"])
        found = self._services.audit.records(**wanted, **AS_LISTED, before=before, newest_first=True, limit=_PAGE + 1)
        return Page.of(found, _PAGE)

    def headline(self, record: Record) -> str:
        """Say in one sentence who did what in a record."""
        return next(story.sentences(record))

    def not_covered(self) -> tuple[str, ...]:
        """Say what a listing, hold, erasure or export by customer cannot reach in this deployment."""
        services = self._services
        gaps = customers.not_covered(services.catalog.current(), services.settings.audit.customer_attribute)
        return (*gaps, customers.ARCHIVED) if services.audit.archives.notice() else gaps

    def subject_access(self, customer: str | int, *, reason: str, actor: str | None = None) -> SubjectAccess:
        """Export the records about a customer, without the values of any that is also about another."""
        customer, reason = checked_id(customer), require_reason(reason)
        refuse_in_reason(customer, reason)
        revealer, now = self._revealer(reason, actor), self._services.clock.now()
        return customers.subject_access(revealer, customer, now, self.not_covered())

    def activity(self, *, limit: int = 10_000, **scope: Unpack[Scope]) -> Activity:
        """Count calls, spend and denials over time, from no more than the period's newest `limit` records."""
        _check_limit(limit, least=1)
        return activity(self._services.audit, _checked(scope), self._services.clock.now(), limit)

    def standing(self) -> Standing:
        """Report the log's state without reading all of it."""
        return standing.read(self._services.audit, self._services.database)

    def verify(self) -> Verification:
        """Verify the whole log. `standing` gives the result for as long as this router is open."""
        return standing.verify(self._services.audit, self._services.clock)

    def last_fault(self) -> Fault | None:
        """Return what the last `verify` of this router found wrong, if anything."""
        return standing.last_fault(self._services.audit)

    def unsettled_request(self, call_id: str, *, reason: str, actor: str | None = None) -> UnsettledRequest:
        """Return what the provider needs in order to look up an unsettled call. Reading it is recorded."""
        revealer = self._revealer(require_reason(reason), actor)
        return lookups.unsettled_request(revealer, self._services.database, self._services.catalog, call_id)

    def export(
        self,
        format: Format,
        *,
        reveal: bool = False,
        reason: str | None = None,
        actor: str | None = None,
        **filters: Unpack[AuditFilters],
    ) -> Iterator[str]:
        """Stream `records` as pieces of text, for a file's `writelines` or a streamed reply."""
        found = self.records(reveal=reveal, reason=reason, actor=actor, **filters)
        return formats.render(found, Revealed if reveal else Record, format)

    def render(self, rows: Iterable[Any], kind: type, format: Format) -> Iterator[str]:
        """Render a report's rows, whose class is `kind`, as pieces of text."""
        return formats.render(rows, kind, format)

    def callers(self, **scope: Unpack[Scope]) -> list[Usage]:
        """Report who called what. With `api`, who called that API."""
        return reports.callers(self._services.audit, _checked(scope))

    def spend(self, **scope: Unpack[Scope]) -> list[Spend]:
        return reports.spend(self._services.audit, _checked(scope))

    def payments(self, period: Period = "day", *, actor: str | None = None, **scope: Unpack[Scope]) -> list[MoneyMoved]:
        """Total the money moved, by period, agent, user, API and currency. Reading the amounts is recorded."""
        services, revealer = self._services, self._revealer("report of money moved", actor)
        return money_moved(revealer, services.database, services.catalog, period, _checked(scope))

    def denials(self, **scope: Unpack[Scope]) -> Iterator[Denial]:
        return reports.denials(self._services.audit, _checked(scope))

    def deprecated(self, **scope: Unpack[Scope]) -> list[DeprecatedUsage]:
        return reports.deprecated(self._services.audit, self._services.catalog, _checked(scope))

    def sequences(self, *, limit: int = 50, **scope: Unpack[Scope]) -> list[RepeatedSequence]:
        """Report the sequences of calls that runs repeat most. With `api`, those that include a call to it."""
        _check_limit(limit, least=1)
        return repeated_sequences(self._services.audit, _checked(scope), limit)

    def reach(
        self,
        classification: str = "restricted",
        *,
        moves_money: bool = False,
        actor: str | None = None,
        **scope: Unpack[Scope],
    ) -> list[Reach]:
        """Report who may reach operations of this classification today, or with `moves_money` may pay.

        The callers are those that the log has seen, that hold a key in force, or that the policy names.
        """
        services, revealer = self._services, self._revealer("report of who may reach classified data", actor)
        environment, now = services.settings.environment, services.clock.now()
        keys = ApiKeys(services.database, services.audit, services.clock, environment).list()
        in_force = [key for key in keys if not key.revoked and key.expires_at > now]
        wanted = None if moves_money else classification
        return reach(revealer, services.catalog.current(), environment, wanted, in_force, _checked(scope))

    def explain(self, id: str, *, reveal: bool = False, reason: str | None = None, actor: str | None = None) -> Story:
        """Tell the story of a call, by its id or that of one of its records or its approval."""
        records = self._history().of(id)
        return story.tell(list(self._revealer(require_reason(reason), actor).reveal(records)) if reveal else records)

    def run(
        self,
        id: str,
        *,
        after: str | None = None,
        reveal: bool = False,
        reason: str | None = None,
        actor: str | None = None,
    ) -> Run:
        """Return the finds and calls of one run, 200 records at a time, with people's decisions on those calls."""
        found = self._services.audit.records(run_id=id, after=after, limit=_RUN_PAGE + 1, mark_damaged=True)
        page = Page.of(found, _RUN_PAGE)
        if not page.records:
            hint = self._services.audit.archives.notice() or "Copy the run id from one of its calls."
            raise NotFound(f"No records were found for the run {id!r}.", hint=hint)
        history = self._history()
        records = history.with_verdicts(page.records)
        told = story.tell(list(self._revealer(require_reason(reason), actor).reveal(records)) if reveal else records)
        chapters = history.with_expiry(told.chapters, records, self._services.clock.now())
        return Run(id=id, agent=told.agent, user=told.user, chapters=chapters, more=page.more)

    def evidence(
        self, id: str, *, run: bool = False, reveal: bool = False, reason: str | None = None, actor: str | None = None
    ) -> bytes:
        """Return a signed, self-contained HTML page about a call, a run or a conversation. `verify_bundle` checks it.

        With `run`, the id of a call gives its whole run. Personal values and files appear only with `reveal`.
        """
        from router.compliance.evidence.page import make_page
        from router.compliance.evidence.subjects import find_subject

        services, history = self._services, self._history()
        revealer = self._revealer(require_reason(reason), actor) if reveal else None
        subject = find_subject(history, id, whole_run=run)
        return make_page(subject, services.audit, history, services.catalog, revealer, services.clock.now())

    def replay(self, id: str, *, actor: str | None = None) -> Replay:
        """Decide a call or a find again, by that day's revision and by today's. Nothing is ranked or sent."""
        from router.compliance.replay import DECIDING, Replayer

        services, revealer = self._services, self._revealer("replay", actor)
        with services.database.read() as connection:
            suspended = suspensions.current(connection)
        of_call = self._history().of(id)
        if damaged := next((record for record in of_call if record.kind == DAMAGED), None):
            hint = "Keep a copy of the database as it is, then restore it from a backup."
            raise AuditUnavailable(f"Record {damaged.id} failed verification, so nothing is replayed.", hint=hint)
        records = [record for record in of_call if record.kind in DECIDING]
        times = [record.at for record in records]
        replayer = Replayer(
            catalog=services.catalog,
            past_runs=PastRuns(services.run_memory, services.audit, min(times, default=None), max(times, default=None)),
            environment=services.settings.environment,
            revision=services.catalog.current(),
            date=services.clock.now().date(),
            suspended=suspended,
            exchange_rates=services.settings.exchange_rates,
        )
        return replayer.replay(list(revealer.reveal(records)))

    def simulate(
        self, draft: str | os.PathLike[str], *, limit: int = 1000, actor: str | None = None, **scope: Unpack[Scope]
    ) -> Simulation:
        """Validate a draft policy, count the past decisions that it would change, and list up to `limit`."""
        _check_limit(limit, least=0)
        services, revealer = self._services, self._revealer("simulation of a draft policy", actor)
        files, environment = rules.read_files(draft), services.settings.environment
        return simulate(revealer, services.catalog, services.run_memory, environment, files, _checked(scope), limit)

    def sparql(
        self,
        query: str,
        *,
        since: str | date,
        until: str | date | None = None,
        limit: int = 10_000,
        at: Moment | None = None,
        reasoning: bool = False,
    ) -> Table:
        """Run a read-only query over the whole graph and a period's records, which have the prefix `audit:`."""
        from router.graph import sparql

        with self._graph_with_audit(Span.of(since, until), at, reasoning) as snapshot:
            return sparql.run(self._services.query_workers.over(snapshot), query, limit=limit)

    def sparql_serialized(
        self, query: str, accept: str | Sequence[str] = (), *, since: str | date, until: str | date | None = None
    ) -> Serialized:
        """Return such a query's whole answer in the first suitable format of `accept` (names or media types)."""
        from router.graph import sparql

        with self._graph_with_audit(Span.of(since, until), None, False) as snapshot:
            return sparql.serialize(self._services.query_workers.over(snapshot), query, accept)

    @contextmanager
    def _graph_with_audit(self, span: Span, at: Moment | None, reasoning: bool) -> Iterator[Path]:
        """Yield a store for one query. It is never cached, so no other caller's query can read a record."""
        from router.compliance import triples
        from router.graph.snapshots import temporary_snapshot

        services = self._services
        quads, revision = triples.quads(services.audit, services.database, span), services.catalog.at(at)
        catalog = services.snapshots(revision).path(revision, reasoning=reasoning)
        with temporary_snapshot(quads, catalog) as snapshot:
            try:
                yield snapshot
            finally:
                services.query_workers.dismiss(snapshot)

    def _history(self) -> CallHistory:
        return CallHistory(self._services.audit.archives.reader(), self._services.database)

    def _revealer(self, reason: str, actor: str | None) -> Revealer:
        return Revealer(self._services.audit, reason, self._services.require_actor(actor))


def _checked(scope: Mapping[str, Any]) -> dict[str, Any]:
    return checked_filters(scope, Scope.__annotations__)


def _check_limit(limit: int, *, least: int) -> None:
    if not isinstance(limit, int) or limit < least:
        raise InvalidArguments(
            f"`limit` must be a whole number, {least} or more.", hint="Leave it out for the default."
        )
