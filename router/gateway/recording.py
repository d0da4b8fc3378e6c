"""The audit records of a call, and the changes that are committed in the same transactions."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, Event, new_id
from router.audit.customers import naming
from router.audit.reconciliation import settle_amount
from router.catalog import Entry
from router.controls import alerts, approvals, ledger, suspensions, totals
from router.controls.health import OUTCOMES_KEPT, Health, Observation
from router.controls.ledger import Allowance
from router.controls.limits import Limit
from router.controls.totals import Total
from router.exact import typed
from router.exact.exactjson import storable
from router.gateway import customers, idempotency
from router.gateway.call import AuthorizedRequest, Call, Route
from router.gateway.outcomes import Failed, Outcome
from router.gateway.replies import announced_sunsets
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, RouterError
from router.model.results import Attempt
from router.model.runs import RunScope
from router.policy import CallerAccess

_log = logging.getLogger("router.gateway")


@dataclass(frozen=True)
class Reservation:
    """A request whose intent is on the record, and the quota that was reserved for it."""

    call: Call
    route: Route
    allowance: Allowance
    reserved_at: int
    payment: str | None
    """The call id under which totals may hold its amount."""


class Recorder:
    """Writes the intent, outcome and refusal records of calls."""

    def __init__(self, audit: AuditLog, health: Health, clock: Clock) -> None:
        self._audit = audit
        self._health = health
        self._clock = clock
        self._pruner = ledger.Pruner()

    def record_intent(
        self, call: Call, request: AuthorizedRequest, allowance: Allowance, counted: Sequence[Total]
    ) -> Reservation:
        """Pass the circuit breaker, and then commit the intent together with the use of its approval, key and quota.

        Raises a RouterError, and records nothing, if a control refuses the request.
        """
        route, operation = request.route, request.route.entry.operation
        payment = call.id if counted else None
        if call.earlier:
            payment = call.earlier.call_ids[0]

        def record(connection: Connection) -> int:
            suspensions.check(suspensions.current(connection), call.caller, operation)
            if route.approval:
                approvals.use(connection, route.approval.id, call.id, self._clock.now())
            if call.key and route.writes:
                idempotency.note_sending(connection, self._audit.keys, call, request)
            intent, personal = _intent(call, request)
            self._audit.append(connection, intent, personal)
            # Last, since every call to the API waits for these rows. A use dated any earlier would lapse too early.
            now = to_micros(self._clock.now())
            near: list[Limit | Total] = []
            if payment and call.unsettled:
                totals.note_repeat(connection, payment, now)
            elif payment:
                near += totals.reserve(connection, counted, payment, now, approved=route.approval is not None)
            near += ledger.reserve(connection, allowance, now)
            alerts.record_near_limits(connection, self._audit, intent, near, now)
            return now

        self._health.admit(operation.api)
        try:
            reserved_at = self._audit.commit(record)
        except RouterError:
            self._health.abandon(operation.api)
            raise
        call.history.note_intent_recorded()
        return Reservation(call, route, allowance, reserved_at, payment)

    def record_outcome(self, reservation: Reservation, outcome: Outcome) -> Attempt:
        """Record how a request ended, and give back the quota and approval of one that never left."""
        call, route, allowance = reservation.call, reservation.route, reservation.allowance
        operation, now = route.entry.operation, to_micros(self._clock.now())
        columns: dict[str, Any] = {"outcome": outcome.kind, "status": outcome.status, "latency_ms": outcome.latency_ms}
        attempt = Attempt(operation=operation.id, reason=outcome.reason, why=route.why, sent=outcome.sent, **columns)
        call.history.note_attempt(attempt, writes=route.writes)
        if outcome.kind == "unknown" and isinstance(outcome.step, Failed):
            call.history.note_unknown_outcome(outcome.step.error)

        details: dict[str, Any] = {"reason": outcome.reason, "sent": outcome.sent, "fault": outcome.fault}
        # One customer's spent or expired token says nothing of how the provider serves the others.
        refused = outcome.kind in ("throttled", "unauthorized") and allowance.provider == operation.api
        if refused:
            details["refused"] = True
        details |= outcome.digest
        if outcome.notes:
            details["notes"] = outcome.notes
        if self._observe(route.entry, outcome, refused=refused):
            details["circuit_opened"] = True
        event = call.event("outcome", route.entry, details, attempt=call.history.requests, **columns)
        personal = naming({"fields": outcome.audit_fields} if outcome.audit_fields else {}, outcome.customers)

        def record(connection: Connection) -> None:
            if not outcome.sent:
                ledger.release(connection, allowance, reservation.reserved_at)
                if route.approval and not any(earlier.sent for earlier in call.history.attempts):
                    approvals.give_back(connection, route.approval.id, call.id)
            elif outcome.announcement:
                ledger.announce(connection, allowance, outcome.announcement, now)
            if reservation.payment and (outcome.kind == "ok" or not call.unsettled):
                settle_amount(connection, reservation.payment, applied=outcome.kind == "ok")
            self._audit.append(connection, event, personal)
            for ends in announced_sunsets(outcome.notes):
                alerts.record_sunset(connection, self._audit, event, ends, now)
            # Last, so that it waits for no other row while it holds the lapsed ones.
            self._pruner.prune(connection, now)
            if reservation.payment:
                totals.prune(connection, now)

        try:
            self._audit.commit(record)
        except AuditUnavailable as error:
            # The provider has acted. Hiding its answer would invite the caller to do it again.
            _log.error("The outcome of call %s (%s) was not recorded. %s", call.id, outcome.kind, error)
        return attempt

    def record_refusal(self, call: Call, entry: Entry | None, error: RouterError) -> None:
        """Record why a call failed, unless its other records say so already."""
        history = call.history
        is_waiting = history.approval_requested or history.confirmation_requested
        is_explained = is_waiting or (history.requests and not history.passed_over)
        if is_explained or isinstance(error, AuditUnavailable):
            return
        if entry:
            history.note_customers(customers.in_refused_request(entry, call.arguments))
        personal = {
            "requested": storable(call.name),
            "arguments": storable(call.arguments) and typed.without_files(call.arguments),
            "message": storable(error.message),
            **{name: storable(value) for name, value in call.personal_details().items()},
        }
        details = call.decision_details()
        if approval_id := error.details.get("approval_id") or (call.approval and call.approval.id):
            details["approval"] = approval_id
        if cause := error.details.get("cause"):
            details["cause"] = cause
        if entry or (isinstance(call.name, str) and call.revision.vocabulary.capability(call.name)):
            details["requested"] = call.name
        try:
            self._audit.write(call.event("refusal", entry, details, outcome=error.code), personal)
        except AuditUnavailable:
            # Its hint says that nothing was sent, so it is raised only if that is true.
            if not history.requests and not call.unsettled:
                raise

    def record_refused_resume(self, access: CallerAccess, run: RunScope, error: RouterError) -> str:
        """Record that an approval could not be resumed. Returns the call id that the record was given."""
        caller, call_id = access.caller, new_id()
        details = {"roles": sorted(caller.roles), "decisions": {}, "passed_over": []}
        if approval_id := error.details.get("approval_id"):
            details["approval"] = approval_id
        event = Event(
            kind="refusal",
            call_id=call_id,
            run_id=run.id,
            trace_id=run.trace_id,
            agent=caller.agent,
            user=caller.user,
            revision=access.revision.number,
            details=details,
            outcome=error.code,
        )
        personal = {"requested": "", "arguments": {}, "facts": {}, "attributes": caller.attributes}
        if not isinstance(error, AuditUnavailable):
            self._audit.write(event, personal | {"message": storable(error.message)})
        return call_id

    def _observe(self, entry: Entry, outcome: Outcome, *, refused: bool) -> bool:
        """Tell the circuit breaker how a request went, and return whether that opened the circuit."""
        operation = entry.operation
        if outcome.fault is None:
            self._health.abandon(operation.api)
            return False
        now = self._clock.now().timestamp()
        observation = Observation(operation.id, now, outcome.latency_ms or 0, outcome.fault, refused)
        return self._health.observe(operation.api, observation)


def recent_outcomes(audit: AuditLog, api: str) -> Iterator[Observation]:
    """Read an API's latest outcome records back as observations of its health."""
    for record in audit.records(api=api, kind="outcome", last=OUTCOMES_KEPT):
        if record.operation and (fault := record.details.get("fault")) is not None:
            refused = record.details.get("refused", False)
            yield Observation(record.operation, record.at.timestamp(), record.latency_ms or 0, fault, refused)


def _intent(call: Call, request: AuthorizedRequest) -> tuple[Event, dict[str, Any]]:
    """Return a request's intent record and its personal values."""
    route, prepared, entry = request.route, request.prepared, request.route.entry
    details = {
        "requested": call.name,
        "method": entry.operation.method,
        "server": prepared.server,
        "effect": entry.operation.effect,
        "deprecated": entry.operation.deprecated,
        "cost": entry.config.cost_per_request and str(entry.config.cost_per_request),
        "why": route.why,
        **call.decision_details(),
    }
    if call.approval:
        details |= {"approval": call.approval.id, "approved_by": call.approval.decided_by}
        details["approvers"] = approvals.approver_names(call.approval)
    personal = {
        "arguments": typed.without_files(prepared.arguments),
        "inputs": route.mapping and route.mapping.inputs,
        "bound": prepared.bound,
        **call.personal_details(),
    }
    if prepared.followed:
        personal["followed"] = prepared.followed
    return call.event("intent", entry, details, attempt=call.history.requests + 1), personal
