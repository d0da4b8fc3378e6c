"""One governed call: resolve, prepare, record, send, judge, record, and fall back."""

import hashlib
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from router.audit import AuditLog
from router.catalog import Entry, Revision
from router.catalog.lookup import resolve
from router.credentials import schemes
from router.credentials.scrubbing import Scrubber
from router.credentials.signing import authenticate
from router.gateway import failures
from router.gateway.call import Call
from router.gateway.judge import Verdict, judge, structured
from router.gateway.mapping import NoData, Translation, checked_inputs
from router.gateway.preparation import Prepared, prepare
from router.model import exactjson
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import (
    AuditUnavailable,
    InvalidArguments,
    RouterError,
    UnknownOperation,
    UpstreamFailed,
)
from router.model.results import Attempt, CallResult
from router.model.settings import Settings
from router.model.vocabulary import Capability
from router.openapi import Request
from router.transport import Reply, Transport, TransportError

_log = logging.getLogger("router.gateway")


@dataclass(frozen=True, kw_only=True)
class Gateway:
    settings: Settings
    audit: AuditLog
    transport: Transport
    clock: Clock

    def call(
        self,
        revision: Revision,
        caller: Caller,
        name: str,
        arguments: Mapping[str, Any],
        *,
        run_id: str | None,
        timeout_s: float | None,
    ) -> CallResult:
        """Every error raised carries `audit_id` and `attempts`."""
        if timeout_s is not None and not (isinstance(timeout_s, int | float) and timeout_s >= 0):
            raise InvalidArguments("`timeout_s` must be a number of seconds.", hint="Give 10, say, or leave it out.")
        limit_s = self.settings.gateway.timeout_s
        deadline = time.monotonic() + (limit_s if timeout_s is None else min(timeout_s, limit_s))
        call = Call(revision=revision, caller=caller, name=name, run_id=run_id, deadline=deadline)
        entry = None
        try:
            target = resolve(revision, name)
            entry = target if isinstance(target, Entry) else None
            _check_shape(arguments)
            if isinstance(target, Entry):
                return self._attempt(call, target, arguments, None, share=1)
            return self._by_capability(call, target, arguments)
        except RouterError as error:
            if not isinstance(error, AuditUnavailable):
                self._record_refusal(call, entry, error, arguments)
            error.details |= {"audit_id": call.id, "attempts": tuple(call.attempts)}
            raise

    def _by_capability(self, call: Call, capability: Capability, arguments: Mapping[str, Any]) -> CallResult:
        inputs = checked_inputs(capability, arguments)
        providers = sorted(call.revision.providers(capability.name), key=_preference)
        providers = [entry for entry in providers if entry.terms.allows(self.settings.environment)] or providers
        providers = [entry for entry in providers if not entry.operation.deprecated] or providers
        if not providers:
            raise UnknownOperation(f"No API provides {capability.name}.", hint="Use find to get an operation instead.")
        errors = []
        for position, entry in enumerate(providers):
            vocabulary = call.revision.vocabulary
            provision = next(
                one for key, one in entry.terms.provides.items() if vocabulary.capability(key) is capability
            )
            translation = Translation(capability, provision, inputs)
            # A provider that hangs must leave the others some of the time.
            share = 1 if position == len(providers) - 1 or entry.operation.effect == "write" else 0.5
            try:
                return self._attempt(call, entry, translation.arguments(self.clock.now()), translation, share=share)
            except AuditUnavailable:
                raise
            except RouterError as error:
                if entry.operation.effect == "write" and call.attempts[-1].sent:
                    raise
                errors.append(error)
        raise failures.from_all(call, errors)

    def _attempt(
        self,
        call: Call,
        entry: Entry,
        arguments: Mapping[str, Any],
        translation: Translation | None,
        *,
        share: float,
    ) -> CallResult:
        operation, environment = entry.operation, self.settings.environment
        try:
            prepared = prepare(entry, call.caller, arguments, environment, self.clock.now())
            uses = schemes.choose(entry.spec, entry.terms, entry.security_schemes, environment)
            request, scrubber = authenticate(prepared.request, uses)
            if call.remaining_s <= 0:
                raise UpstreamFailed(f"The deadline passed before {operation.id} was tried.")
        except RouterError as error:
            call.attempts.append(Attempt(operation=operation.id, outcome=error.code, reason=error.message, sent=False))
            raise

        # Committed before sending: a crash must never leave a request without a record.
        self._record_intent(call, entry, prepared, translation)
        started = time.monotonic()
        reply, verdict = self._exchange(entry, prepared.server, request, scrubber, call.remaining_s * share)
        if translation and verdict.outcome == "ok":
            verdict = _translated(translation, verdict, write=operation.effect == "write")
        attempt = Attempt(
            operation=operation.id,
            outcome=verdict.outcome,
            reason=verdict.reason,
            sent=True,
            status=reply.status if reply else None,
            latency_ms=round((time.monotonic() - started) * 1000, 2),
        )
        call.attempts.append(attempt)
        self._record_outcome(call, entry, attempt, reply)
        if reply is None or verdict.outcome != "ok":
            raise failures.from_verdict(call, operation.id, verdict, attempt.status)
        headers = {name: scrubber.scrub(value) for name, value in reply.headers.items() if name != "set-cookie"}
        return CallResult(
            status=reply.status,
            data=verdict.data,
            operation=operation.id,
            attempts=tuple(call.attempts),
            audit_id=call.id,
            media_type=headers.get("content-type", "").partition(";")[0].strip().lower() or None,
            headers=headers,
        )

    def _exchange(
        self, entry: Entry, server: str, request: Request, scrubber: Scrubber, timeout_s: float
    ) -> tuple[Reply | None, Verdict]:
        write = entry.operation.effect == "write"
        try:
            reply = self.transport.send(
                request.method,
                f"{server}{request.path}{'?' if request.query else ''}{request.query}",
                headers=request.headers,
                body=request.body,
                timeout_s=timeout_s,
                max_bytes=self.settings.gateway.max_reply_bytes,
            )
        except TransportError as error:
            return None, Verdict("unknown" if write and error.sent else "unavailable", str(error))
        return reply, judge(reply, entry.terms, scrubber, write=write)

    def _record_intent(self, call: Call, entry: Entry, prepared: Prepared, translation: Translation | None) -> None:
        details = {
            "requested": call.name,
            "method": entry.operation.method,
            "server": prepared.server,
            "effect": entry.operation.effect,
            "cost": entry.terms.cost_per_request and str(entry.terms.cost_per_request),
            "roles": sorted(call.caller.roles),
            "passed_over": call.passed_over(),
        }
        personal = {
            "arguments": prepared.arguments,
            "inputs": translation and translation.inputs,
            "bound": prepared.bound,
            "facts": prepared.facts,
            "attributes": call.caller.attributes,
        }
        self.audit.write(call.event("intent", entry, details), personal)

    def _record_outcome(self, call: Call, entry: Entry, attempt: Attempt, reply: Reply | None) -> None:
        details: dict[str, Any] = {"reason": attempt.reason}
        if reply:
            details |= {
                "reply_sha256": hashlib.sha256(reply.body).hexdigest(),
                "reply_bytes": len(reply.body),
            }
        facts = {"outcome": attempt.outcome, "status": attempt.status, "latency_ms": attempt.latency_ms}
        try:
            self.audit.write(call.event("outcome", entry, details, **facts))
        except AuditUnavailable as error:
            # The provider has acted. Hiding its answer would invite the caller to do it again.
            _log.error("The outcome of call %s (%s) was not recorded. %s", call.id, attempt.outcome, error)

    def _record_refusal(self, call: Call, entry: Entry | None, error: RouterError, arguments: Any) -> None:
        if call.attempts and call.attempts[-1].sent:
            return
        personal = {
            "requested": _storable(call.name),
            "arguments": _storable(arguments),
            "message": _storable(error.message),
        }
        self.audit.write(
            call.event("refusal", entry, {"passed_over": call.passed_over()}, outcome=error.code), personal
        )


def _preference(entry: Entry) -> tuple[float, float, str]:
    """Cheapest first, then fastest. A figure that is not declared counts as the worst."""
    cost, latency = entry.terms.cost_per_request, entry.terms.typical_latency_ms
    return (
        cost.micros if cost else float("inf"),
        float("inf") if latency is None else latency,
        entry.operation.id,
    )


def _translated(translation: Translation, verdict: Verdict, *, write: bool) -> Verdict:
    try:
        return Verdict("ok", verdict.reason, translation.result(structured(verdict.data)))
    except NoData as error:
        return Verdict("unknown" if write else "no_data", f"{verdict.reason}, but {error}", verdict.data)
    except ValueError as error:
        return Verdict("unknown" if write else "unavailable", f"{verdict.reason}, but {error}", verdict.data)


def _check_shape(arguments: Any) -> None:
    if not isinstance(arguments, Mapping) or not all(isinstance(name, str) for name in arguments):
        raise InvalidArguments("The arguments must be a mapping of names to values.")
    for name, value in arguments.items():
        if value is not None and _storable(value) is None:
            raise InvalidArguments(f"`{name[:80]}` holds a value that has no JSON form.")


def _storable(value: Any) -> Any:
    """The value, or None if an audit record could not hold it."""
    try:
        exactjson.dumps(value)
    except (TypeError, ValueError, RecursionError, OverflowError):
        return None
    return value
