"""One request: reserve and record it, send it, judge the reply, and record that."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog
from router.catalog import Entry
from router.config.settings import Settings
from router.controls import announcements, approvals, ledger, suspensions
from router.controls.health import OUTCOMES_KEPT, Health, Observation
from router.controls.ledger import Allowance
from router.controls.limits import limits_for
from router.credentials import Authenticated, AuthPlan, Credentials
from router.exact import paths
from router.gateway import idempotency, preparation
from router.gateway.call import Call, Route
from router.gateway.judge import Verdict, judge, structured
from router.gateway.notices import lifecycle
from router.gateway.preparation import PreparedRequest
from router.model import tracing, typed
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, RouterError, UpstreamFailed
from router.model.results import Attempt
from router.store.database import Database
from router.transport import HttpReply, Transport, TransportError

_CLOCK_SKEW_S = 5
_log = logging.getLogger("router.gateway")


@dataclass(kw_only=True)
class Exchange:
    """What came of one recorded request."""

    verdict: Verdict
    sent: bool
    reply: HttpReply | None = None
    authenticated: Authenticated | None = None
    error: RouterError | None = None
    """Why the credential could not be had."""
    fault: bool | None = None
    """Whether the provider failed; None if this says nothing of it."""
    latency_ms: float | None = None
    announcement: announcements.Announcement | None = None
    notes: list[str] = field(default_factory=list)
    kept: dict[str, Any] = field(default_factory=dict)
    """The reply's fields that the manifest names for the audit."""


@dataclass(frozen=True, kw_only=True)
class Sender:
    settings: Settings
    database: Database
    audit: AuditLog
    credentials: Credentials
    transport: Transport
    health: Health
    clock: Clock
    pruner: ledger.Pruner = field(default_factory=ledger.Pruner)
    watchers: list[Callable[[str, Attempt], None]] = field(default_factory=list)
    """Told of each recorded attempt, and of its API."""

    def send(
        self,
        call: Call,
        route: Route,
        prepared: PreparedRequest,
        timeout_s: float,
        digest: Callable[[Exchange], Verdict],
    ) -> Exchange:
        """Raises a RouterError if the request is refused before it is recorded.

        `digest` takes in the reply, and has the last word on it.
        """
        entry = route.entry
        if route.writes:
            timeout_s = min(timeout_s, self._time_to_send_s(call, route))
        if timeout_s <= 0:
            raise UpstreamFailed(f"The deadline passed before {entry.operation.id} was tried.")
        ends, plan = time.monotonic() + timeout_s, self.credentials.plan(entry, call.caller)
        allowance = self.allowance(call, route)
        self.health.admit(entry.operation.api)
        try:
            # Committed before sending: a crash must never leave a request without a record.
            now = self.audit.commit(lambda connection: self._begin(connection, call, route, prepared, allowance))
        except RouterError:
            self.health.abandon(entry.operation.api)
            raise
        call.requests += 1
        call.recorded()
        with tracing.span(f"{entry.operation.method} {entry.operation.id}", "CLIENT") as attributes:
            exchange = self._exchange(route, prepared, plan, ends)
            if exchange.reply:
                exchange.verdict = digest(exchange)
                exchange.fault = exchange.verdict.outcome in ("unavailable", "unknown")
            attributes |= _span_attributes(call, route, exchange)
        if exchange.fault:
            # A call counts once against a provider, however often it is retried.
            exchange.fault, route.faulted = None if route.faulted else True, True
        self._end(call, route, exchange, allowance, now)
        for watcher in self.watchers:
            watcher(entry.operation.api, call.attempts[-1])
        return exchange

    def check(self, call: Call, route: Route) -> None:
        """Raise what the breaker, a suspension or a limit would raise now, and change nothing."""
        self.health.admit(route.entry.operation.api, probe=False)
        allowance = self.allowance(call, route)
        self.check_suspensions(call, route)
        with self.database.read() as connection:
            ledger.check(connection, allowance, to_micros(self.clock.now()))

    def check_suspensions(self, call: Call, route: Route) -> None:
        with self.database.read() as connection:
            suspensions.check(suspensions.current(connection), call.caller, route.entry.operation)

    def is_held(self, call: Call, entry: Entry) -> bool:
        """Say whether an earlier write of this model's run to the operation was held or denied."""
        if call.run.model_run is None or entry.operation.effect != "write":
            return False
        keys = [self.audit.pseudonym(name) for name in call.hold_names(entry)]
        with self.database.read() as connection:
            return approvals.is_held(connection, keys, self.clock.now())

    def hold(self, call: Call, entries: Sequence[Entry]) -> None:
        """Have the further writes of this model's run to these operations wait for approval."""
        keys = [self.audit.pseudonym(name) for entry in entries for name in call.hold_names(entry)]
        self.audit.commit(lambda connection: approvals.hold(connection, keys, self.clock.now()))

    def allowance(self, call: Call, route: Route) -> Allowance:
        # A provider counts by credential, so one customer's exhausted token must not stop the others.
        holder = self.credentials.holder(route.entry, call.caller)
        provider = route.entry.operation.api + (f"\t{self.audit.pseudonym(holder)[:32]}" if holder else "")
        return Allowance(limits_for(route.entry, call.caller, call.run.id, self.settings), provider)

    def _time_to_send_s(self, call: Call, route: Route) -> float:
        """Return how long a write may take. One that may have been applied must arrive while its key is remembered."""
        now = to_micros(self.clock.now())
        if call.unsettled is None or call.first_sent_at is None:
            call.first_sent_at = now
            return math.inf
        window, age_s = route.entry.terms.idempotency_window, (now - call.first_sent_at) / 1_000_000
        # A clock that went back says nothing of the true age.
        if not -_CLOCK_SKEW_S <= age_s < window.seconds:
            message = f"It is not sent again, since its provider remembers a key for only {window}."
            call.unsettled = type(call.unsettled)(
                f"{call.unsettled} {message}", hint=call.unsettled.hint, **call.unsettled.details
            )
            raise call.unsettled
        return window.seconds - age_s

    def _begin(
        self, connection: Connection, call: Call, route: Route, prepared: PreparedRequest, allowance: Allowance
    ) -> int:
        entry = route.entry
        suspensions.check(suspensions.current(connection), call.caller, entry.operation)
        if route.approval:
            approvals.use(connection, route.approval.id, call.id, self.clock.now())
        if call.key and route.writes:
            idempotency.note_sending(connection, self.audit.keys, call, route, prepared)
        details = {
            "requested": call.name,
            "method": entry.operation.method,
            "server": prepared.server,
            "effect": entry.operation.effect,
            "deprecated": entry.operation.deprecated,
            "cost": entry.terms.cost_per_request and str(entry.terms.cost_per_request),
            "why": route.why,
            **call.choice(),
        }
        personal = {
            "arguments": typed.without_files(prepared.arguments),
            "inputs": route.translation and route.translation.inputs,
            "bound": prepared.bound,
            **call.grounds(),
        }
        if call.approval:
            details |= {"approval": call.approval.id, "approved_by": call.approval.decided_by}
        if prepared.followed:
            personal["followed"] = prepared.followed
        self.audit.append(connection, call.event("intent", entry, details, attempt=call.requests + 1), personal)
        # Last, since every call to the API waits for these rows. A use dated any earlier would lapse too early.
        ledger.reserve(connection, allowance, now := to_micros(self.clock.now()))
        return now

    def _exchange(self, route: Route, prepared: PreparedRequest, plan: AuthPlan, ends: float) -> Exchange:
        entry, bounds = route.entry, self.settings.gateway
        try:
            authenticated = plan.authenticate(prepared.request, timeout_s=ends - time.monotonic())
        except RouterError as error:
            return Exchange(verdict=Verdict(error.code, error.message), sent=False, error=error)
        request, started = authenticated.request, time.monotonic()
        if started >= ends:
            # On an open connection the transport could not tell this from a request that left.
            return Exchange(verdict=Verdict("unavailable", "the deadline passed before it was sent"), sent=False)
        try:
            reply = self.transport.send(
                request.method,
                preparation.url_of(prepared.server, request),
                headers=tracing.with_traceparent(request.headers),
                body=request.body,
                timeout_s=ends - started,
                max_bytes=bounds.max_reply_bytes,
                channel=authenticated.channel,
            )
        except TransportError as error:
            outcome = "unknown" if route.writes and error.sent else "too_large" if error.too_large else "unavailable"
            exchange = Exchange(verdict=Verdict(outcome, authenticated.scrubber.scrub(str(error))), sent=error.sent)
            # A caller that leaves a provider too little time must not open its circuit for everyone.
            hurried = time.monotonic() >= ends and ends - started < min(bounds.timeout_s / 8, 2)
            exchange.fault = None if hurried or error.too_large else True
        else:
            verdict = judge(reply, entry.terms, authenticated.scrubber, write=route.writes)
            exchange = Exchange(verdict=verdict, sent=True, reply=reply, authenticated=authenticated)
            exchange.announcement = announcements.read(
                reply.headers, self.clock.now(), reset=entry.terms.rate_limit_reset, refused=verdict.outcome != "ok"
            )
            exchange.notes = lifecycle(reply.headers, self.clock.now())
            if verdict.outcome == "ok":
                exchange.notes += entry.spec.drift(reply.status, reply.headers.get("content-type"), verdict.data)
            exchange.kept = _audit_fields(entry.terms.audit_fields, verdict.data)
            exchange.notes = authenticated.scrubber.scrub(exchange.notes)
        exchange.latency_ms = round((time.monotonic() - started) * 1000, 2)
        return exchange

    def _end(self, call: Call, route: Route, exchange: Exchange, allowance: Allowance, reserved_at: int) -> None:
        operation, verdict, reply, now = route.entry.operation, exchange.verdict, exchange.reply, self.clock.now()
        facts: dict[str, Any] = {
            "outcome": verdict.outcome,
            "status": reply.status if reply else None,
            "latency_ms": exchange.latency_ms,
        }
        call.attempts.append(
            Attempt(operation=operation.id, reason=verdict.reason, why=route.why, sent=exchange.sent, **facts)
        )
        # One customer's spent or expired token says nothing of how the provider serves the others.
        refused = verdict.outcome in ("throttled", "unauthorized") and allowance.provider == operation.api
        if exchange.fault is None:
            self.health.abandon(operation.api)
        else:
            seen = Observation(operation.id, now.timestamp(), exchange.latency_ms or 0, exchange.fault, refused)
            self.health.observe(operation.api, seen)
        details: dict[str, Any] = {"reason": verdict.reason, "sent": exchange.sent, "fault": exchange.fault}
        if refused:
            details["refused"] = True
        if reply:
            details |= {"reply_sha256": hashlib.sha256(reply.body).hexdigest(), "reply_bytes": len(reply.body)}
        if exchange.notes:
            details["notes"] = exchange.notes

        event = call.event("outcome", route.entry, details, attempt=call.requests, **facts)

        def record(connection: Connection) -> None:
            if not exchange.sent:
                ledger.release(connection, allowance, reserved_at)
                if route.approval and not any(attempt.sent for attempt in call.attempts):
                    approvals.give_back(connection, route.approval.id, call.id)
            elif exchange.announcement:
                ledger.announce(connection, allowance, exchange.announcement, to_micros(now))
            self.audit.append(connection, event, exchange.kept and {"fields": exchange.kept})
            # Last, so that it waits for no other row while it holds the lapsed ones.
            self.pruner.prune(connection, to_micros(now))

        try:
            self.audit.commit(record)
        except AuditUnavailable as error:
            # The provider has acted. Hiding its answer would invite the caller to do it again.
            _log.error("The outcome of call %s (%s) was not recorded. %s", call.id, verdict.outcome, error)


def _span_attributes(call: Call, route: Route, exchange: Exchange) -> dict[str, Any]:
    """No URL, since it holds arguments and may hold the credential."""
    operation, outcome = route.entry.operation, exchange.verdict.outcome
    return {
        "router.api": operation.api,
        "router.operation": operation.id,
        "router.audit_id": call.id,
        "router.attempt": call.requests,
        "http.request.method": operation.method,
        "http.response.status_code": exchange.reply.status if exchange.reply else None,
        "error.type": None if outcome == "ok" else outcome,
    }


def _audit_fields(expressions: Mapping[str, str], data: Any) -> dict[str, Any]:
    found = {}
    for name, expression in expressions.items():
        with suppress(ValueError):
            found[name] = paths.search(expression, structured(data))
    return {name: typed.without_files(value) for name, value in found.items() if value is not None}


def recent_outcomes(audit: AuditLog, api: str) -> Iterator[Observation]:
    for record in audit.records(api=api, kind="outcome", last=OUTCOMES_KEPT):
        if record.operation and (fault := record.details.get("fault")) is not None:
            refused = record.details.get("refused", False)
            yield Observation(record.operation, record.at.timestamp(), record.latency_ms or 0, fault, refused)
