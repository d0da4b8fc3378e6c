"""The audit log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any

from fastapi import Depends, Query, Response
from pydantic import Field, StrictBool

from router.audit import Checkpoint, Erasure, Hold, Record, Verification
from router.audit.feed import SealedRecord
from router.compliance.listing import checked_filters
from router.facade.compliance import AS_LISTED
from router.facade.router import Router
from router.model.compliance import Period, Replay, ReportName, Story, SubjectAccess
from router.model.errors import AuditUnavailable
from router.model.events import DestinationStatus
from router.server.access import Admin, Auditor, Staff, TheRouter
from router.server.rest import common
from router.server.rest.common import Body, Number, Page, Paging, Text, json_response

routes = common.routes("audit")


class RecordFilters(Body):
    agent: Text | None = None
    user: Text | None = None
    by: Text | None = Field(default=None, description="The actor: whoever approved, changed or revealed.")
    api: Text | None = None
    version: Number | None = None
    operation: Text | None = None
    kind: list[Text] | None = Field(default=None, max_length=50)
    outcome: Text | None = None
    call_id: Text | None = None
    run_id: Text | None = None
    trace_id: Text | None = None
    since: Text | None = None
    until: Text | None = None
    newest_first: bool = False
    cursor: Text | None = Field(default=None, description="The `next_cursor` of the page before.")
    limit: int = Field(default=100, ge=1, le=1000)


class RecordSearch(RecordFilters):
    value: Text | None = Field(default=None, description="A number, word or phrase among the personal values.")
    customer: Text | None = Field(default=None, description="The id of the customer that the calls are about.")


class OfCustomer(Body):
    customer: Text
    reason: str


class NewHold(Body):
    user: Text | None = None
    customer: Text | None = None
    reason: str


class Erase(Body):
    user: Text | None = None
    value: Text | None = None
    customer: Text | None = None
    reason: str | None = None
    dry_run: StrictBool = False


class Reveal(Body):
    records: list[Text] = Field(min_length=1, max_length=1000)
    reason: str


class Explain(Body):
    reason: str


class Verify(Body):
    checkpoint: dict[str, Any] | None = None
    from_checkpoint: StrictBool = False
    archives: StrictBool = False


class Reconcile(Body):
    applied: StrictBool
    reason: str


@dataclass(frozen=True)
class RecordPage:
    items: Sequence[Record]
    next_cursor: str | None
    archived: str | None = field(default=None, kw_only=True)
    """Says so if some of the period is archived, and so is not listed."""


@dataclass(frozen=True)
class FeedPage:
    items: Sequence[SealedRecord]
    next_cursor: str | None
    """The `after` of the next request, also when there are no records yet."""


@dataclass(frozen=True)
class SearchPage(RecordPage):
    not_covered: Sequence[str] = ()
    """In a search by customer, what it cannot find."""


@dataclass(frozen=True)
class Erased:
    erasure: Erasure
    not_covered: Sequence[str]


@dataclass(frozen=True)
class Placed:
    hold: Hold
    not_covered: Sequence[str]


async def _scope(
    agent: Text | None = None,
    user: Text | None = None,
    api: Text | None = None,
    since: Text | None = None,
    until: Text | None = None,
) -> dict[str, Any]:
    return {"agent": agent, "user": user, "api": api, "since": since, "until": until}


def _records(router: Router, asked: RecordFilters) -> RecordPage:
    """Return one page. Its cursor is a record's id, since the log grows while it is read."""
    filters = checked_filters(asked.model_dump(exclude={"cursor", "limit"}), RecordSearch.model_fields)
    filters["before" if asked.newest_first else "after"] = asked.cursor
    found = list(router.audit.records(**filters, **AS_LISTED, limit=asked.limit + 1))
    cursor = found[-2].id if len(found) > asked.limit else None
    return RecordPage(found[: asked.limit], cursor, archived=router.audit.archives.notice(filters.get("since")))


def _not_covered(router: Router, customer: str | None) -> Sequence[str]:
    return () if customer is None else router.compliance.not_covered()


@routes.get("/audit/records", response_model=RecordPage)
def list_records(router: TheRouter, _: Auditor, filters: Annotated[RecordFilters, Query()]) -> Response:
    return json_response(_records(router, filters))


@routes.get("/audit/feed", response_model=FeedPage)
def read_feed(
    router: TheRouter, _: Auditor, after: Text | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    """Every record in the order of the chain, with no gap, after a position or a record's id."""
    items: list[SealedRecord] = []
    try:
        items.extend(islice(router.audit.feed(after), limit))
    except AuditUnavailable:
        # The records before a damaged one are given first, and the next request gets the error.
        if not items:
            raise
    return json_response(FeedPage(items, str(items[-1].position) if items else after))


@routes.get("/events/destinations", response_model=Page[DestinationStatus])
def list_destinations(router: TheRouter, _: Staff, page: Paging) -> Response:
    return page.of(router.events.status())


@routes.post("/audit/search", response_model=SearchPage)
def search_records(router: TheRouter, _: Auditor, body: RecordSearch) -> Response:
    """Also by a personal value or a customer, which a URL would leave in the logs of proxies."""
    page = _records(router, body)
    return json_response(
        SearchPage(page.items, page.next_cursor, _not_covered(router, body.customer), archived=page.archived)
    )


@routes.post("/audit/subject-access", response_model=SubjectAccess)
def export_for_customer(router: TheRouter, who: Auditor, body: OfCustomer) -> Response:
    """What the log holds about one customer, without other customers' values. Reading it is recorded."""
    return json_response(router.compliance.subject_access(body.customer, reason=body.reason, actor=who.name))


@routes.post("/audit/erase", response_model=Erased)
def erase_values(router: TheRouter, who: Admin, body: Erase) -> Response:
    """Remove for good the personal values of one user, value or customer."""
    erasure = router.audit.erase(**body.model_dump(), actor=who.name)
    return json_response(Erased(erasure, _not_covered(router, body.customer)))


@routes.get("/audit/holds", response_model=Page[Hold])
def list_holds(router: TheRouter, _: Auditor, page: Paging) -> Response:
    return page.of(router.audit.holds.list())


@routes.post("/audit/holds", response_model=Placed)
def place_hold(router: TheRouter, who: Admin, body: NewHold) -> Response:
    """Hold the values of one user or one customer, or with neither everything."""
    hold = router.audit.holds.add(**body.model_dump(), actor=who.name)
    return json_response(Placed(hold, _not_covered(router, body.customer)))


@routes.post("/audit/holds/{id}/release", response_model=Hold)
def release_hold(router: TheRouter, who: Admin, id: Text, body: Explain) -> Response:
    return json_response(router.audit.holds.release(id, reason=body.reason, actor=who.name))


@routes.post("/audit/reveal", response_model=dict[str, dict[str, Any]])
def reveal_records(router: TheRouter, who: Auditor, body: Reveal) -> Response:
    """The personal values of these records, by id. Reading them is recorded."""
    return json_response(router.audit.reveal(body.records, reason=body.reason, actor=who.name))


@routes.get("/audit/calls/{id}", response_model=Story)
def explain_call(router: TheRouter, who: Auditor, id: Text) -> Response:
    return json_response(router.compliance.explain(id, actor=who.name))


@routes.post("/audit/calls/{id}/reveal", response_model=Story)
def reveal_call(router: TheRouter, who: Auditor, id: Text, body: Explain) -> Response:
    """The story of a call with its personal values. Reading them is recorded."""
    return json_response(router.compliance.explain(id, reveal=True, reason=body.reason, actor=who.name))


@routes.post("/audit/calls/{id}/replay", response_model=Replay)
def replay_call(router: TheRouter, who: Auditor, id: Text) -> Response:
    """Decide it again. Nothing is sent."""
    return json_response(router.compliance.replay(id, actor=who.name))


@routes.post("/audit/calls/{id}/reconcile", response_model=Record)
def reconcile_call(router: TheRouter, who: Admin, id: Text, body: Reconcile) -> Response:
    return json_response(router.audit.reconcile(id, applied=body.applied, reason=body.reason, actor=who.name))


@routes.get("/audit/reports/{name}", response_model=Page[dict[str, Any]])
def report(
    router: TheRouter,
    who: Auditor,
    name: ReportName,
    scope: Annotated[dict[str, Any], Depends(_scope)],
    page: Paging,
    classification: Text = "restricted",
    moves_money: bool = False,
    period: Period = "day",
) -> Response:
    if name == "payments":
        return page.of(router.compliance.payments(period, actor=who.name, **scope))
    if name == "reach":
        return page.of(router.compliance.reach(classification, moves_money=moves_money, actor=who.name, **scope))
    return page.of(getattr(router.compliance, name)(**scope))


@routes.post("/audit/verify", response_model=Verification)
def verify_log(router: TheRouter, _: Auditor, body: Verify | None = None) -> Response:
    return json_response(router.audit.verify(**(body or Verify()).model_dump()))


@routes.post("/audit/checkpoint", response_model=Checkpoint)
def make_checkpoint(router: TheRouter, _: Auditor) -> Response:
    return json_response(router.audit.checkpoint())


@routes.get("/audit/unsettled", response_model=Page[Record])
def list_unsettled(router: TheRouter, _: Auditor, page: Paging) -> Response:
    return page.of(router.audit.unsettled())
