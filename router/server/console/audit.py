"""Audit: the log, its state, and the story of a call or a run."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from router.model.compliance import Run, UnsettledRequest
from router.model.errors import RouterError
from router.model.moments import start_of
from router.server.console import diagrams
from router.server.console.pages import AsAdmin, AsAdminOrAuditor, AsAuditor, FormText, Visit, attachment
from router.server.rest.common import Text

routes = APIRouter(prefix="/audit")
Ending = Annotated[Literal["applied", "not_applied"], Form()]
_SCOPE = ("agent", "user", "api", "since", "until")
_FILES = {"csv": ("text/csv", "csv"), "jsonl": ("application/jsonl", "jsonl"), "turtle": ("text/turtle", "ttl")}
_PIECES = 200


class AuditFilterForm(BaseModel):
    """The filters that may appear in a URL, which leaves out personal values."""

    agent: str = ""
    user: str = ""
    by: str = ""
    api: str = ""
    kind: str = ""
    outcome: str = ""
    since: str = ""
    until: str = ""
    before: str = ""

    def filters(self) -> dict[str, Any]:
        given = self.model_dump(exclude={"before", "format"})
        return {name: text.strip() for name, text in given.items() if text.strip()}


class Search(AuditFilterForm):
    value: str = ""
    customer: str = ""


class Export(Search):
    format: Literal["csv", "jsonl", "turtle"]


@routes.get("")
def records(visit: AsAuditor, listing: Annotated[AuditFilterForm, Query()]) -> Response:
    return _records(visit, listing)


@routes.post("")
def search(visit: AsAuditor, search: Annotated[Search, Form()]) -> Response:
    filters = search.filters()
    is_personal = "value" in filters or "customer" in filters
    return _records(visit, search) if is_personal else visit.go("audit", **filters, before=search.before)


@routes.post("/export")
def export(visit: AsAuditor, export: Annotated[Export, Form()]) -> Response:
    try:
        chunks = _joined(visit.router.compliance.export(export.format, **export.filters()))
        # Once the download has begun, there is no page on which to show an error.
        first = next(chunks, b"")
    except RouterError as error:
        return _records(visit, export, error)
    # Without the mark, Excel reads a CSV file in the computer's old code page.
    start = [BOM_UTF8 if export.format == "csv" else b"", first]
    media_type, suffix = _FILES[export.format]
    return StreamingResponse(chain(start, chunks), media_type=media_type, headers=attachment(f"audit.{suffix}"))


@routes.post("/verify")
def verify(visit: AsAuditor) -> Response:
    is_sound = visit.router.compliance.verify().ok
    return visit.go("audit", message="The log is sound." if is_sound else "")


@routes.get("/unsettled")
def unsettled(visit: AsAdminOrAuditor) -> Response:
    return _unsettled(visit)


@routes.post("/unsettled/{call_id}")
def reconcile(visit: AsAdmin, call_id: Text, ending: Ending, reason: FormText = "") -> Response:
    try:
        visit.router.audit.reconcile(call_id, applied=ending == "applied", reason=reason, actor=visit.identity.name)
    except RouterError as error:
        return _unsettled(visit, error, call_id=call_id, ending=ending, reason=reason)
    return visit.go("audit", "unsettled", message=f"The call {call_id} is recorded as {ending.replace('_', ' ')}.")


@routes.post("/unsettled/{call_id}/reveal")
def reveal_unsettled(visit: AsAdminOrAuditor, call_id: Text, reason: FormText = "") -> Response:
    try:
        request = visit.router.compliance.unsettled_request(call_id, reason=reason, actor=visit.identity.name)
    except RouterError as error:
        return _unsettled(visit, error)
    return _unsettled(visit, sent=request)


@routes.get("/open")
def open_call(visit: AsAuditor, id: Text) -> Response:
    return visit.go("audit", "call", id.strip())


@routes.get("/call/{call_id}")
def call(visit: AsAuditor, call_id: str) -> Response:
    return _call(visit, call_id)


@routes.post("/call/{call_id}/reveal")
def reveal_call(visit: AsAuditor, call_id: str, reason: FormText = "") -> Response:
    try:
        story = visit.router.compliance.explain(call_id, reveal=True, reason=reason, actor=visit.identity.name)
    except RouterError as error:
        return _call(visit, call_id, error, reason=reason)
    return _call(visit, call_id, story=story, revealed=True)


@routes.post("/call/{call_id}/replay")
def replay(visit: AsAuditor, call_id: str) -> Response:
    try:
        replayed = visit.router.compliance.replay(call_id, actor=visit.identity.name)
    except RouterError as error:
        return _call(visit, call_id, error)
    return _call(visit, call_id, replay=replayed)


@routes.post("/evidence")
def evidence(visit: AsAuditor, id: Text, run: bool = False, reason: FormText = "") -> Response:
    """Download the evidence page. It has personal values if the form gives a reason."""
    compliance, reveal = visit.router.compliance, bool(reason.strip())
    page = compliance.evidence(id, run=run, reveal=reveal, reason=reason, actor=visit.identity.name)
    return Response(page, media_type="text/html", headers=attachment("evidence.html"))


@routes.get("/run")
def run(visit: AsAuditor, id: str, after: str | None = None) -> Response:
    return _run(visit, id, after)


@routes.post("/run")
def reveal_run(visit: AsAuditor, id: str, after: str | None = None, reason: FormText = "") -> Response:
    try:
        found = visit.router.compliance.run(id, after=after, reveal=True, reason=reason, actor=visit.identity.name)
    except RouterError as error:
        return _run(visit, id, after, error, reason)
    return _run(visit, id, after, revealed=found)


def _records(visit: Visit, listing: AuditFilterForm, error: RouterError | None = None) -> Response:
    compliance, filters = visit.router.compliance, listing.filters()
    shown: dict[str, Any] = {"filters": filters, "before": listing.before, "standing": compliance.standing()}
    shown["headline"] = compliance.headline
    shown["not_covered"] = compliance.not_covered() if "customer" in filters else ()
    try:
        page = compliance.page(before=listing.before or None, **filters)
        activity = compliance.activity(**{name: filters[name] for name in _SCOPE if name in filters})
        since = start_of(filters["since"], "since") if "since" in filters else None
        shown["archived"] = visit.router.audit.archives.notice(since)
    except RouterError as refusal:
        error = refusal
    if error:
        return visit.page("audit.html", error=error, **shown)
    return visit.page("audit.html", error=None, page=page, activity=activity, bars=diagrams.bars, **shown)


def _unsettled(
    visit: Visit, error: RouterError | None = None, sent: UnsettledRequest | None = None, **given: str
) -> Response:
    records = visit.router.audit.unsettled()
    return visit.page("audit_unsettled.html", records=records, error=error, sent=sent, given=given)


def _call(visit: Visit, call_id: str, error: RouterError | None = None, **shown: Any) -> Response:
    story = shown.get("story") or visit.router.compliance.explain(call_id)
    shown = {"story": story, "replay": None, "reason": "", "revealed": False} | shown
    return visit.page("audit_call.html", id=call_id, error=error, fault=visit.router.compliance.last_fault(), **shown)


def _run(
    visit: Visit,
    id: str,
    after: str | None,
    error: RouterError | None = None,
    reason: str = "",
    revealed: Run | None = None,
) -> Response:
    return visit.page(
        "audit_run.html",
        run=revealed or visit.router.compliance.run(id, after=after),
        after=after,
        error=error,
        reason=reason,
        revealed=revealed is not None,
        fault=visit.router.compliance.last_fault(),
        archived=visit.router.audit.archives.notice(),
    )


def _joined(pieces: Iterator[str]) -> Iterator[bytes]:
    """Join pieces of text into larger chunks, since the server fetches each chunk in a worker thread."""
    while chunk := list(islice(pieces, _PIECES)):
        yield "".join(chunk).encode(errors="replace")
