"""Following one route to its end: through redirects and pages, to a result or a setback."""

from dataclasses import dataclass, field, replace
from typing import Any

from router.gateway import failures, preparation
from router.gateway.call import Call, Route, Setback
from router.gateway.judge import Verdict, structured
from router.gateway.mapping import NoData
from router.gateway.paging import Pages, position_of, turned
from router.gateway.preparation import PreparedRequest
from router.gateway.sender import Exchange, Sender
from router.model.errors import AuditUnavailable, RateLimited, RouterError
from router.model.results import CallResult

_MOST_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
_WORTH_REPEATING = (None, 408, 500, 502, 503, 504)


@dataclass
class Course:
    sender: Sender
    call: Call
    route: Route
    prepared: PreparedRequest
    _following: PreparedRequest | None = None
    _complete: bool = True
    _notes: list[str] = field(default_factory=list)

    def run(self, share: float) -> CallResult:
        """`share` is the part of the remaining time that a request may take. Raises Setback."""
        try:
            return self._run(share)
        except Setback as setback:
            if self.route.pages and self.route.pages.count:
                setback.error.details["partial"] = self.route.pages.data
            raise

    def _run(self, share: float) -> CallResult:
        while True:
            self._following = None
            exchange = self._send(share)
            self._notes += exchange.notes
            if exchange.verdict.outcome not in ("ok", "redirected"):
                raise self._setback(exchange)
            if exchange.verdict.outcome == "redirected":
                self._follow(exchange)
            if self._following is None:
                return self._result(exchange)
            self.prepared = self.route.prepared = self._following

    def _send(self, share: float) -> Exchange:
        call, route = self.call, self.route
        try:
            exchange = self.sender.send(call, route, self.prepared, call.remaining_s * share, self._digest)
        except AuditUnavailable:
            raise
        except RouterError as error:
            call.pass_over(route.entry.operation.id, error, route.why)
            again_in_s = error.details.get("retry_after_s") if isinstance(error, RateLimited) else None
            raise Setback(error, again_in_s=again_in_s) from None
        call.arrived |= route.writes and exchange.sent
        return exchange

    def _digest(self, exchange: Exchange) -> Verdict:
        verdict, route = exchange.verdict, self.route
        if verdict.outcome == "no_data" and route.pages and route.pages.may_have_ended:
            verdict = Verdict("ok", f"{verdict.reason}, the end of the list", route.pages.data)
        if verdict.outcome != "ok":
            return verdict
        paged = route.entry.terms.pagination and not route.writes and exchange.verdict.outcome == "ok"
        try:
            data = self._gathered(exchange) if paged else verdict.data
            if route.translation and self._following is None:
                data = route.translation.result(structured(data))
        except (NoData, ValueError) as error:
            outcome = "unknown" if route.writes else "no_data" if isinstance(error, NoData) else "unavailable"
            return Verdict(outcome, f"{verdict.reason}, but {error}", verdict.data)
        return replace(verdict, data=data)

    def _gathered(self, exchange: Exchange) -> Any:
        route, rule, reply = self.route, self.route.entry.terms.pagination, exchange.reply
        assert rule and reply
        pages = route.pages = route.pages or Pages(rule)
        pages.size_bytes += len(reply.body)
        pages.status = reply.status
        link = self._scrubbed(exchange).get("link", "")
        position = pages.add(structured(exchange.verdict.data), link, position_of(route.entry, self.prepared, rule))
        route.retries = 0
        if position is None:
            return pages.data
        most = min(rule.max_pages, self.call.options.max_pages or rule.max_pages)
        if pages.count >= most or pages.size_bytes >= self.sender.settings.gateway.max_reply_bytes:
            resume = f" Continue with `{rule.argument}` = {position!r}." if rule.argument else " Ask for less."
            self._notes.append(f"Stopped after {pages.count} page(s); there may be more.{resume}")
            self._complete = False
            return pages.data
        try:
            self._following = turned(route.entry, self.prepared, rule, position)
        except ValueError as error:
            raise ValueError(f"the next page cannot be asked for: {error}") from None
        return None

    def _follow(self, exchange: Exchange) -> None:
        prepared, reply = self.prepared, exchange.reply
        assert reply
        location = self._scrubbed(exchange).get("location", "")
        self.route.redirects += 1
        try:
            if self.route.redirects > _MOST_REDIRECTS * (1 + (self.route.pages.count if self.route.pages else 0)):
                raise ValueError("it redirects too often")
            if not location or reply.status not in _REDIRECTS:
                raise ValueError("it names no place")
            request = preparation.redirected(prepared.server, prepared.request, location)
        except ValueError as error:
            verdict = Verdict("unavailable", f"HTTP {reply.status}, a redirect that is not followed: {error}")
            self.call.attempts[-1] = replace(self.call.attempts[-1], reason=verdict.reason)
            raise Setback(
                failures.from_verdict(self.call, self.route.entry.operation.id, verdict, reply.status)
            ) from None
        if reply.status == 303 and request.method != "HEAD":
            headers = tuple(pair for pair in request.headers if pair[0].lower() != "content-type")
            request = replace(request, method="GET", headers=headers, body=None)
        self._following = replace(prepared, request=request, followed=location)

    def _setback(self, exchange: Exchange) -> Setback:
        if exchange.error:
            return Setback(exchange.error)
        status, said, wait_s = exchange.reply.status if exchange.reply else None, exchange.announcement, None
        if said:
            wait_s = said.reset_s if said.retry_after_s is None and said.remaining == 0 else said.retry_after_s
        error = failures.from_verdict(self.call, self.route.entry.operation.id, exchange.verdict, status, wait_s)
        if exchange.verdict.outcome == "unknown":
            self.call.unsettled = error
        return Setback(error, again_in_s=self._again_in_s(exchange, status, wait_s))

    def _again_in_s(self, exchange: Exchange, status: int | None, wait_s: float | None) -> float | None:
        """By phase: a request that never left may always go again; one that did, only if repeating it is harmless."""
        route, outcome = self.route, exchange.verdict.outcome
        if not exchange.sent:
            return 0
        if status == 401 and not route.renewed and exchange.authenticated and exchange.authenticated.forget():
            route.renewed = True
            return 0
        if route.writes and not route.entry.terms.idempotency_header:
            return None
        if outcome == "throttled":
            return wait_s
        if status == 409 and self.call.unsettled:
            return wait_s or 0
        return wait_s or 0 if outcome in ("unavailable", "unknown") and status in _WORTH_REPEATING else None

    def _result(self, exchange: Exchange) -> CallResult:
        assert exchange.reply
        headers = self._scrubbed(exchange)
        return CallResult(
            status=self.route.pages.status if self.route.pages else exchange.reply.status,
            data=exchange.verdict.data,
            operation=self.route.entry.operation.id,
            attempts=tuple(self.call.attempts),
            audit_id=self.call.id,
            media_type=headers.get("content-type", "").partition(";")[0].strip().lower() or None,
            headers=headers,
            complete=self._complete,
            effect=self.route.entry.operation.effect,
            notes=tuple(dict.fromkeys([*self._deprecation(), *self._notes])),
        )

    def _deprecation(self) -> list[str]:
        entry = self.route.entry
        if not (entry.operation.deprecated or entry.terms.sunset):
            return []
        ends = f", and ends after {entry.terms.sunset}" if entry.terms.sunset else ""
        successor = self.call.sight.successor(entry)
        return [f"{entry.operation.id} is deprecated{ends}." + (f" Its successor is {successor}." if successor else "")]

    def _scrubbed(self, exchange: Exchange) -> dict[str, str]:
        assert exchange.reply and exchange.authenticated
        scrub = exchange.authenticated.scrubber.scrub
        return {scrub(name): scrub(value) for name, value in exchange.reply.headers.items() if name != "set-cookie"}
