"""Interpreting what came back from one request as a value: done, a next request, or a failure. Nothing is changed."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from router.config.manifest import InferredPagination, SharedPagination
from router.config.settings import GatewaySettings
from router.controls.announcements import Announcement, read_announcement
from router.credentials import AuthenticatedRequest
from router.exact import paths, typed
from router.gateway import customers, failures
from router.gateway.call import AuthorizedRequest, Call, Route
from router.gateway.further_pages import sign_of_next_page
from router.gateway.mapping import NoData
from router.gateway.paging import (
    Pages,
    add_page,
    holds_list,
    mismatch_note,
    next_page_request,
    position_of,
    rule_of,
)
from router.gateway.preparation import PreparedRequest, redirected
from router.gateway.replies import ReplyContent, read_reply, structured
from router.model.errors import RouterError
from router.openapi.negotiation import asks_for_another_form
from router.openapi.value_formats import format_notes
from router.transport import HttpReply, TransportError

_MOST_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
_WORTH_RETRYING = (None, 408, 500, 502, 503, 504)
_FAULTS = ("unavailable", "unknown")


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """What came of sending one request."""

    answer: HttpReply | TransportError | RouterError
    """A RouterError says why the credential is unavailable."""
    at: datetime
    signed: AuthenticatedRequest | None = None
    latency_ms: float | None = None
    had_too_little_time: bool = False
    """True if the caller left the provider too little time, which must not open its circuit for everyone."""


@dataclass(frozen=True, kw_only=True)
class Done:
    """The provider has served the call."""

    status: int
    data: Any
    headers: Mapping[str, str]
    unread: str | None = None
    """A note on how to go on, if pages were left unread."""
    next_position: Any = None
    """The cursor, number, offset or link of the first unread page, if it can be asked for."""
    unmapped: Any = None
    """The data in the provider's own shape."""


@dataclass(frozen=True)
class NextRequest:
    """The provider has more to give, after a redirect or on a further page."""

    prepared: PreparedRequest
    is_redirect: bool


@dataclass(frozen=True)
class Failed:
    """The provider has not served the call, for now or for good."""

    error: RouterError
    retry_in_s: float | None = None
    """The least time to wait before a retry. None if a retry would be useless or unsafe."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One request's outcome: what to record of it, and the step that follows."""

    step: Done | NextRequest | Failed
    kind: str
    reason: str
    sent: bool
    fault: bool | None
    """Whether the provider failed. None if this request says nothing about that."""
    pages: Pages | None
    """The pages that have been gathered, including this reply."""
    latency_ms: float | None = None
    status: int | None = None
    announcement: Announcement | None = None
    notes: Sequence[str] = ()
    digest: Mapping[str, Any] = field(default_factory=dict)
    """The hash and size of the reply."""
    audit_fields: Mapping[str, Any] = field(default_factory=dict)
    customers: Sequence[str] = ()
    """The ids of the customers that the reply names."""


class _Reading(NamedTuple):
    """What a reply means once paging and the capability's mapping have been applied. A failure has no `step`."""

    kind: str
    reason: str
    pages: Pages | None
    step: Done | NextRequest | None = None
    notes: Sequence[str] = ()


def interpret(
    call: Call,
    request: AuthorizedRequest,
    exchange: Exchange,
    pages: Pages | None,
    redirects: int,
    limits: GatewaySettings,
) -> Outcome:
    """Say what an exchange means for the call, given the pages and redirects that came before it."""
    reply, entry = exchange.answer, request.route.entry
    if not isinstance(reply, HttpReply):
        return _unanswered(call, request.route, exchange, reply, pages)
    assert exchange.signed
    content = read_reply(reply, entry, exchange.signed.scrubber, exchange.at)
    announcement = read_announcement(
        reply.headers, exchange.at, reset=entry.config.rate_limit_reset, refused=content.kind != "ok"
    )
    if content.kind == "redirected":
        reading = _link_elsewhere(request, content, pages) or _redirect(request.prepared, content, pages, redirects)
    elif content.kind == "ok" and pages is None and (unread := _why_incomplete(request, reply)):
        reading = _last_reply(request.route, content, content.reason, None, unread=unread)
    elif content.kind == "ok" and rule_of(entry, request.prepared):
        reading = _page(call, request, content, pages, len(reply.body), limits.max_reply_bytes)
    elif content.kind == "ok":
        reading = _only_reply(request.route, content)
    elif content.kind == "no_data" and pages and pages.may_have_ended:
        reading = _last_reply(request.route, content, f"{content.reason}, the end of the list", pages)
    else:
        reading = _Reading(content.kind, content.reason, pages)
    step = reading.step or _failed(call, request.route, reading, content, announcement)
    format_hints = format_notes(entry.spec, request.prepared.arguments)
    if format_hints and isinstance(step, Failed) and reading.kind == "invalid":
        step.error.hint = " ".join([step.error.hint, *format_hints])
    digest = {"reply_sha256": hashlib.sha256(reply.body).hexdigest(), "reply_bytes": len(reply.body)}
    if isinstance(content.data, bytes):
        digest["reply_is_file"] = True
    return Outcome(
        step=step,
        kind=reading.kind,
        reason=reading.reason,
        sent=True,
        fault=reading.kind in _FAULTS,
        pages=reading.pages,
        latency_ms=exchange.latency_ms,
        status=reply.status,
        announcement=announcement,
        notes=[*content.notes, *reading.notes, *format_hints],
        digest=digest,
        audit_fields=_audit_fields(entry.config.audit_fields, content.data),
        customers=customers.in_reply(entry, content.data),
    )


def _unanswered(
    call: Call, route: Route, exchange: Exchange, error: TransportError | RouterError, pages: Pages | None
) -> Outcome:
    if isinstance(error, RouterError):
        return Outcome(step=Failed(error), kind=error.code, reason=error.message, sent=False, fault=None, pages=pages)
    assert exchange.signed
    kind = "too_large" if error.too_large else "unavailable"
    if route.writes and error.sent:
        kind = "unknown"
    reason = exchange.signed.scrubber.scrub(str(error))
    # A request that never left may always go again.
    retry_in_s = _retry_in_s(call, route, kind, None, None) if error.sent else 0
    return Outcome(
        step=Failed(failures.for_attempt(call, route.entry.operation.id, kind, reason), retry_in_s),
        kind=kind,
        reason=reason,
        sent=error.sent,
        fault=None if exchange.had_too_little_time or error.too_large else True,
        pages=pages,
        latency_ms=exchange.latency_ms,
    )


def _why_incomplete(request: AuthorizedRequest, reply: HttpReply) -> str | None:
    entry = request.route.entry
    if reply.cut_short:
        return f"These are the events that arrived. The stream was not read to its end, since {reply.cut_short}."
    if rule_of(entry) and asks_for_another_form(entry.spec, request.prepared.arguments):
        return "There may be further pages. They are gathered only in the usual media type, without `Accept`."
    return None


def _link_elsewhere(request: AuthorizedRequest, content: ReplyContent, pages: Pages | None) -> _Reading | None:
    """End the call with the link, if the spec declares this redirect and it leads where the router does not go."""
    route, location = request.route, content.headers.get("location", "")
    is_answer = content.status in _REDIRECTS and route.entry.spec.declares(content.status)
    if pages or route.mapping or not is_answer or not location.lower().startswith(("https://", "http://", "/")):
        return None
    with suppress(ValueError):
        redirected(request.prepared.server, request.prepared.request, location)
        return None
    body = content.redirect_body if isinstance(content.redirect_body, dict) else {}
    done = Done(status=content.status, data=body | {"location": location}, headers=content.headers)
    note = "The content is at `location`, outside this API. The router has not fetched it."
    return _Reading("ok", content.reason, None, done, [note])


def _redirect(prepared: PreparedRequest, content: ReplyContent, pages: Pages | None, redirects: int) -> _Reading:
    location = content.headers.get("location", "")
    try:
        if redirects >= _MOST_REDIRECTS * (1 + (pages.count if pages else 0)):
            raise ValueError("it redirects too often")
        if not location or content.status not in _REDIRECTS:
            raise ValueError("it gives no location to go to")
        request = redirected(prepared.server, prepared.request, location)
    except ValueError as error:
        return _Reading("redirected", f"HTTP {content.status}, a redirect that is not followed: {error}", pages)
    if content.status == 303 and request.method != "HEAD":
        headers = tuple((name, value) for name, value in request.headers if name.lower() != "content-type")
        request = replace(request, method="GET", headers=headers, body=None)
    step = NextRequest(replace(prepared, request=request, followed=location), is_redirect=True)
    return _Reading("redirected", content.reason, pages, step)


def _page(
    call: Call, request: AuthorizedRequest, content: ReplyContent, pages: Pages | None, size: int, most_bytes: int
) -> _Reading:
    route = request.route
    rule = rule_of(route.entry, request.prepared)
    assert rule
    if pages is None and isinstance(rule, InferredPagination | SharedPagination) and not holds_list(rule, content):
        return _reply_without_list(route, content)
    try:
        pages = add_page(pages, rule, content, size, position_of(route.entry, request.prepared, rule))
        if pages.next_position is None:
            return _last_reply(route, content, content.reason, pages, unread=pages.incomplete_note)
        most_pages = min(rule.max_pages, call.options.max_pages or rule.max_pages)
        if pages.count >= most_pages or pages.size_bytes >= most_bytes:
            return _at_page_limit(request, content, pages)
        following = next_page_request(route.entry, request.prepared, rule, pages.next_position)
    except ValueError as error:
        if isinstance(rule, InferredPagination):
            return _last_reply(route, content, content.reason, pages, unread=mismatch_note(error))
        return _Reading("unavailable", f"{content.reason}, but {error}", pages)
    return _Reading("ok", content.reason, pages, NextRequest(following, is_redirect=False))


def _at_page_limit(request: AuthorizedRequest, content: ReplyContent, pages: Pages) -> _Reading:
    """End the call before its list has ended, and offer to continue only if the next page may be asked for."""
    try:
        next_page_request(request.route.entry, request.prepared, pages.rule, pages.next_position)
    except ValueError as error:
        unread = f"Stopped after {pages.count} page(s); there may be more, but {error}."
        return _last_reply(request.route, content, content.reason, pages, unread=unread)
    unread = " ".join(filter(None, [pages.continuation_note, pages.incomplete_note]))
    reading = _last_reply(request.route, content, content.reason, pages, unread=unread)
    if isinstance(reading.step, Done):
        return reading._replace(step=replace(reading.step, next_position=pages.next_position))
    return reading


def _only_reply(route: Route, content: ReplyContent) -> _Reading:
    """End a call that no rule of paging applies to, with a note if its reply plainly has a next page."""
    reading = _last_reply(route, content, content.reason, None)
    if route.writes or not (sign := sign_of_next_page(structured(content.data), content.headers)):
        return reading
    note = f"This is one page of a longer list, as {sign} shows. No `pagination` in the manifest gathers the rest."
    return reading._replace(notes=[note])


def _reply_without_list(route: Route, content: ReplyContent) -> _Reading:
    """Deliver a first reply that lacks the list of an inferred or API-wide rule. An empty list is often left out."""
    if isinstance(rule_of(route.entry), SharedPagination):
        return _only_reply(route, content)
    data = structured(content.data)
    if sign := sign_of_next_page(data, content.headers):
        unread = mismatch_note(f"its list is not where the spec says, and {sign} shows a next page")
    elif _has_items(data):
        unread = mismatch_note("its list is not where the spec says")
    else:
        unread = None
    return _last_reply(route, content, content.reason, None, unread=unread)


def _has_items(data: Any, depth: int = 2) -> bool:
    if isinstance(data, dict):
        return depth > 0 and any(_has_items(value, depth - 1) for value in data.values())
    return isinstance(data, list) and bool(data)


def what_was_read(route: Route, pages: Pages | None, error: RouterError) -> Done | None:
    """Return the pages so far if an inferred rule asked for one more and that failed, or else None.

    Without the rule the call would have succeeded with its first page, so it must not fail with it.
    """
    if pages is None or not isinstance(pages.rule, InferredPagination):
        return None
    try:
        data = route.mapping.result(pages.data) if route.mapping else pages.data
    except (NoData, ValueError):
        return None
    unread = f"The next page could not be read ({error.code}). {pages.continuation_note}"
    done = Done(status=pages.status, data=data, headers=pages.headers, unread=unread, next_position=pages.next_position)
    return replace(done, unmapped=pages.data)


def _last_reply(
    route: Route, content: ReplyContent, reason: str, pages: Pages | None, unread: str | None = None
) -> _Reading:
    """End the call with this reply or with the gathered pages, in the capability's shape if it names one."""
    data = unmapped = pages.data if pages else content.data
    try:
        if route.mapping:
            data = route.mapping.result(unmapped := structured(data))
    except (NoData, ValueError) as error:
        kind = "no_data" if isinstance(error, NoData) else "unavailable"
        return _Reading("unknown" if route.writes else kind, f"{reason}, but {error}", pages)
    status = pages.status if pages else content.status
    done = Done(status=status, data=data, headers=content.headers, unread=unread, unmapped=unmapped)
    return _Reading("ok", reason, pages, done)


def _failed(
    call: Call, route: Route, reading: _Reading, content: ReplyContent, announcement: Announcement | None
) -> Failed:
    operation_id = route.entry.operation.id
    if reading.kind == "redirected":
        error = failures.for_attempt(call, operation_id, "unavailable", reading.reason, content)
        if location := content.headers.get("location"):
            # It may hold a ticket, so it stays out of the message and the record.
            error.details["location"] = location
        if call.step:
            # A workflow may expect the redirect, as one does that sends the customer to sign in.
            error.details |= {"redirect_headers": dict(content.headers), "redirect_body": content.redirect_body}
        return Failed(error)
    wait_s = announcement.wait_s if announcement else None
    error = failures.for_attempt(call, operation_id, reading.kind, reading.reason, content, wait_s)
    return Failed(error, _retry_in_s(call, route, reading.kind, content.status, wait_s))


def _retry_in_s(call: Call, route: Route, kind: str, status: int | None, wait_s: float | None) -> float | None:
    """Return when a request that has left may go again, which is only if repeating it is harmless and may help."""
    if route.writes and not route.entry.config.idempotency_header:
        return None
    if kind == "throttled":
        return wait_s
    # A 409 says that the provider is still working on a write whose outcome is unknown, which may be this one.
    is_unsettled = kind == "unknown" or call.unsettled is not None
    if (status == 409 and is_unsettled) or (kind in _FAULTS and status in _WORTH_RETRYING):
        return wait_s or 0
    return None


def _audit_fields(expressions: Mapping[str, str], data: Any) -> dict[str, Any]:
    found = {}
    for name, expression in expressions.items():
        with suppress(ValueError):
            found[name] = paths.search(expression, structured(data))
    return {name: typed.without_files(value) for name, value in found.items() if value is not None}
