"""The path of every call. Read `call`, `_try_providers`, `_call_provider` and `_request`, in that order."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from router.audit import AuditLog
from router.catalog import Entry
from router.config.settings import Settings
from router.controls import totals
from router.controls.approvals import not_found
from router.controls.health import Health
from router.credentials import AuthPlan, Credentials
from router.gateway import failures, gathering
from router.gateway.admission import Admission
from router.gateway.approvals import ApprovalStore
from router.gateway.call import AuthorizedRequest, Call, Route
from router.gateway.confirmations import ConfirmationStore, ConfirmedWrite, keyed_for_confirmation
from router.gateway.continuing import Continuations
from router.gateway.files import Seals
from router.gateway.idempotency import IdempotencyStore, time_to_send_s
from router.gateway.outcomes import Done, Exchange, Failed, NextRequest, Outcome, interpret, what_was_read
from router.gateway.paging import Pages
from router.gateway.previews import Previewer
from router.gateway.privacy import Privacy
from router.gateway.quoting import Quoting
from router.gateway.recording import Recorder
from router.gateway.results import result_of, selected
from router.gateway.routing import READ_ONLY, Routing, check_call, is_left_to_steps, with_attributes
from router.gateway.sending import Sender
from router.model.caller import Caller
from router.model.clock import Clock
from router.model.errors import (
    ApprovalRequired,
    AuditUnavailable,
    ConfirmationRequired,
    Denied,
    NotFound,
    RateLimited,
    RouterError,
    UpstreamFailed,
)
from router.model.options import Options
from router.model.results import Attempt, CallResult, Preview
from router.model.runs import RunScope
from router.model.vocabulary import Capability
from router.openapi import HttpRequest
from router.policy import CallerAccess
from router.privacy.tokens import TokenStore
from router.runtime import tracing
from router.store.database import Database
from router.transport import HttpReply, Transport, TransportError

_BACKOFF_S = 0.1
_LONGEST_BACKOFF_S = 2.0

StandIn = Callable[[Entry, HttpRequest], HttpReply]
"""Answers in a provider's place, or raises TransportError."""


class WorkflowRunner(Protocol):
    """Runs a workflow in place of sending. Each of its steps comes back through `Gateway.call`."""

    def run(self, call: Call, entry: Entry) -> CallResult: ...

    def resumption(
        self, access: CallerAccess, run_id: str, scope: RunScope, timeout_s: float | None
    ) -> Call | None: ...


@dataclass(eq=False)
class _ProviderCall:
    """How far a call has come with one provider, so that a retry goes on from there."""

    route: Route
    request: AuthorizedRequest | None = None
    """The next request to send."""
    pages: Pages | None = None
    redirects: int = 0
    retries: int = 0
    """Counted anew for each page."""
    has_faulted: bool = False
    has_renewed_credential: bool = False


class Gateway:
    """Makes governed calls. Each request passes policy and the controls, and is recorded before it is sent."""

    def __init__(
        self,
        *,
        settings: Settings,
        database: Database,
        audit: AuditLog,
        credentials: Credentials,
        transport: Transport,
        health: Health,
        clock: Clock,
        workflows: Callable[[], WorkflowRunner],
    ) -> None:
        self._workflows = workflows
        self._settings = settings.gateway
        self._credentials = credentials
        self._sender = Sender(transport, settings.gateway.max_reply_bytes)
        self._stand_in: StandIn | None = None
        self._clock = clock
        self.approvals = ApprovalStore(database, audit, settings.approvals, clock, settings.policy.run_window)
        self.confirmations = ConfirmationStore(database, audit, settings.agent.confirm_within, clock)
        self._keys = IdempotencyStore(database, audit, clock)
        self._continuations = Continuations(audit)
        self.privacy = Privacy(TokenStore(database, audit, settings.privacy, clock), Seals(audit))
        self._recorder = Recorder(audit, health, clock)
        self._admission = Admission(settings, database, audit, credentials, health, clock)
        self._routing = Routing(self._admission, self.approvals, settings, clock)
        self.watchers: list[Callable[[str, Attempt], None]] = []
        """Each is told of every recorded attempt, and of its API."""

    def begin(self, access: CallerAccess, name: str, arguments: Any, options: Options, run: RunScope) -> Call:
        """Return a new call, whose deadline starts now."""
        arguments = {} if arguments is None else arguments
        deadline = self._deadline(options.timeout_s, run)
        call = Call(access=access, name=name, arguments=arguments, options=options, run=run, deadline=deadline)
        return with_attributes(call)

    def call(self, call: Call) -> CallResult:
        """Make a call. Every error that it raises is on the record, and carries `audit_id` and `attempts`."""
        if issuers := self._routing.issuers_to_gather(call):
            return selected(gathering.gather(call, issuers, self.call), call.options.select)
        target = None
        try:
            target = call.access.look_up(call.approved_request.operation if call.approved_request else call.name)
            check_call(call, target)
            call = self.privacy.resolve(call)
            if isinstance(target, Entry) and target.workflow:
                result = self._workflows().run(call, target)
                return selected(self.privacy.result(call, result), call.options.select)
            call, finished = self._keys.claim(keyed_for_confirmation(call, target), target)
            if finished:
                result = self._keys.first_result(call, finished, self._routing.authorize_repeat)
            else:
                with self._keys.released_on_error(call):
                    result = self._try_providers(call, self._routes(call, target))
                self._keys.keep(call, result)
        except RouterError as error:
            if call.asking_run.model_run and _was_stopped(call, error):
                self.approvals.hold_further_writes(call.caller, call.asking_run, call.writers(target))
            self._recorder.record_refusal(call, target if isinstance(target, Entry) else None, error)
            error.details |= {
                "audit_id": error.details.get("workflow_run", call.id),
                "attempts": tuple(call.history.attempts),
            }
            self.privacy.mask_error(call, error)
            raise
        return selected(self.privacy.result(call, result), call.options.select)

    def resume(self, access: CallerAccess, approval_id: str, run: RunScope, timeout_s: float | None) -> CallResult:
        """Make the call that an approval stored, or carry on a workflow's run, by its own id or its approval's."""
        try:
            call = self._resumption(access, approval_id, run, timeout_s)
        except RouterError as error:
            error.details |= {"audit_id": self._recorder.record_refused_resume(access, run, error), "attempts": ()}
            if run.model_run and isinstance(error, Denied):
                resolved = self.approvals.token_values_in(approval_id) or ()
                error.message = self.privacy.mask_approver_text(
                    access.caller, run, error.message, error.audit_id, resolved
                )
                error.args = (error.message,)
            raise
        return self.call(call)

    def _resumption(self, access: CallerAccess, name: str, run: RunScope, timeout_s: float | None) -> Call:
        try:
            workflow_run = self.approvals.workflow_run_of(name, access.caller)
        except NotFound:
            workflow_run = name
        if workflow_run is None:
            return self.approvals.restore(name, access, run, self._deadline(timeout_s, run))
        if call := self._workflows().resumption(access, workflow_run, run, timeout_s):
            return call
        raise not_found(name)

    def admit_workflow(self, call: Call, entry: Entry) -> AuthorizedRequest:
        """Validate a workflow's inputs, and check it against policy and the suspensions. Raises if it may not run."""
        check_call(call, entry)
        request = self._routing.authorize(call, Route(entry=entry, approval=call.approval))
        self._admission.check_suspensions(call, entry)
        self._admission.check_workflow_has_no_limit(call, entry)
        if request.needs_approval and is_left_to_steps(call, request):
            return replace(request, needs_approval=self.approvals.is_held(call, entry))
        return request

    def reason_for_model(
        self, caller: Caller, run: RunScope, approval_id: str, reason: str, call_id: str
    ) -> str | None:
        """Return a rejection's reason masked. None once its request is erased, since nothing is left to mask it by."""
        resolved = self.approvals.token_values_in(approval_id)
        return None if resolved is None else self.privacy.mask_approver_text(caller, run, reason, call_id, resolved)

    def send_confirmed(
        self, access: CallerAccess, write: ConfirmedWrite, run: RunScope, timeout_s: float | None
    ) -> CallResult:
        """Make the call that a user confirmed. Policy is checked again, and may ask for an approval."""
        if waiting := write.stored.get("workflow_run") or write.stored["approval"]:
            return self.resume(access, waiting, run, timeout_s)
        return self.call(write.call(access, run, self._deadline(timeout_s, run)))

    def _try_providers(self, call: Call, routes: Sequence[Route]) -> CallResult:
        """Give every provider its turn, and then retry those for which that is safe.

        A write that needs approval stops at its provider. A read asks for one only if no other provider serves it.
        """
        due = [_ProviderCall(route) for route in routes]
        errors: dict[_ProviderCall, RouterError] = {}
        waits: dict[_ProviderCall, float] = {}
        while due:
            for provider in due:
                # A provider that hangs must leave the others some of the time.
                is_last = provider.route.writes or (provider is due[-1] and not waits)
                outcome = self._call_provider(call, provider, time_share=1 if is_last else 0.5)
                if isinstance(outcome, CallResult):
                    return outcome
                if isinstance(outcome.error, ConfirmationRequired):
                    assert provider.request
                    over_total = outcome.error.details["over_total"]
                    raise self.confirmations.ask(call, replace(provider.request, over_total=over_total))
                if provider.route.writes and isinstance(outcome.error, ApprovalRequired):
                    raise self._ask_for_approval(call, provider, outcome.error)
                if outcome.error.details.get("cause") == totals.CAUSE:
                    # Another provider might declare no amount, and so move the money uncounted.
                    raise outcome.error
                # What a provider answered tells the caller more than why its retry was not sent.
                if provider not in errors or call.history.attempts[-1].sent or not call.history.requests:
                    errors[provider] = outcome.error
                if call.is_bound_to_provider:
                    errors = {provider: errors[provider]}
                    waits = {}
                if (wait_s := self._schedule_retry(provider, outcome)) is not None:
                    waits[provider] = wait_s
                if call.is_bound_to_provider:
                    break
            due, waits = self._sleep_until_due(call, waits)
        for provider, error in errors.items():
            if isinstance(error, ApprovalRequired):
                raise self._ask_for_approval(call, provider, error)
        raise call.unsettled or failures.for_all_providers(call, list(errors.values()))

    def _call_provider(self, call: Call, provider: _ProviderCall, *, time_share: float) -> CallResult | Failed:
        """Ask policy, and then make one provider's requests, through its redirects and pages."""
        notes: list[str] = []
        while True:
            try:
                request = provider.request = provider.request or self._first_request(call, provider.route)
                outcome = self._request(call, provider, request, call.remaining_s * time_share)
            except AuditUnavailable as error:
                # Its hint says that nothing was sent, which is false once a write's outcome is unknown.
                raise call.unsettled or error from None
            except RouterError as error:
                call.history.note_passed_over(provider.route.entry.operation.id, error, provider.route.why)
                retry_in_s = error.details.get("retry_after_s") if isinstance(error, RateLimited) else None
                return self._failed_or_partial(call, provider, Failed(error, retry_in_s), notes)
            notes += outcome.notes
            if outcome.pages is not provider.pages:
                provider.pages = outcome.pages
                provider.retries = 0
            match outcome.step:
                case Done() as done:
                    return self._finished(call, provider.route, done, notes)
                case Failed() as failed:
                    return self._failed_or_partial(call, provider, failed, notes)
                case NextRequest(prepared, is_redirect):
                    provider.request = replace(request, prepared=prepared)
                    provider.redirects += is_redirect

    def _routes(self, call: Call, target: Entry | Capability) -> Sequence[Route]:
        return self._continuations.routes(call, self._routing.routes(call, target))

    def _first_request(self, call: Call, route: Route) -> AuthorizedRequest:
        request = self._continuations.first_request(call, self._routing.authorize(call, route))
        if call.step:
            call.history.note_url(request.prepared.request.url(request.prepared.server))
        return request

    def _finished(self, call: Call, route: Route, done: Done, notes: Sequence[str]) -> CallResult:
        self.privacy.note_unmapped(call, route, done.unmapped)
        result = result_of(call, route.entry, done, notes)
        token = self._continuations.token(call, route, done.next_position)
        return replace(result, next=token) if token else result

    def _failed_or_partial(
        self, call: Call, provider: _ProviderCall, failed: Failed, notes: list[str]
    ) -> CallResult | Failed:
        """Return a failure with the pages that came before it. Under an inferred rule, those pages are the result."""
        if done := what_was_read(provider.route, provider.pages, failed.error):
            return self._finished(call, provider.route, done, notes)
        if provider.pages:
            failed.error.details["partial"] = provider.pages.data
        return failed

    def _request(self, call: Call, provider: _ProviderCall, request: AuthorizedRequest, timeout_s: float) -> Outcome:
        """Record the intent, send the request, interpret the reply and record the outcome.

        Raises a RouterError if the request is refused before its intent is recorded.
        """
        entry = request.route.entry
        needs_confirmation = request.route.writes and call.run.writes == "confirm" and not call.confirmed
        if needs_confirmation and call.unsettled:
            raise call.unsettled
        if needs_confirmation or request.needs_approval:
            # Nobody is asked to confirm or approve what is suspended, or what a total denies.
            self._admission.check_suspensions(call, entry)
            over_total = self._admission.over_total(call, request)
            if needs_confirmation:
                raise ConfirmationRequired(f"{entry.operation.id} needs the user's consent.", over_total=over_total)
            raise ApprovalRequired(f"{entry.operation.id} needs a person's approval.", over_total=over_total)
        if request.route.writes:
            timeout_s = min(timeout_s, time_to_send_s(call, entry, self._clock.now()))
        if timeout_s <= 0:
            raise UpstreamFailed(f"The deadline passed before {entry.operation.id} was tried.")
        deadline = time.monotonic() + timeout_s
        credential = self._credentials.plan(entry, call.caller)
        allowance = self._admission.allowance(call, entry)

        # The intent is committed before sending, so that a crash never leaves a request without a record.
        reservation = self._recorder.record_intent(call, request, allowance, self._admission.totals_of(call, request))
        with tracing.span(f"{entry.operation.method} {entry.operation.id}", "CLIENT") as span:
            exchange = self._send(request, credential, deadline)
            if call.run.model_run and isinstance(exchange.answer, HttpReply):
                call.history.note_body(exchange.answer.body)
            outcome = interpret(call, request, exchange, provider.pages, provider.redirects, self._settings)
            span |= _span_attributes(call, entry, outcome)
        outcome = _counted_once(provider, _with_renewed_credential(provider, exchange, outcome))
        attempt = self._recorder.record_outcome(reservation, outcome)

        for watcher in self.watchers:
            watcher(entry.operation.api, attempt)
        return outcome

    def _send(self, request: AuthorizedRequest, credential: AuthPlan, deadline: float) -> Exchange:
        """Add the secrets and send. A failure is returned, not raised, since it must be recorded too."""
        try:
            signed = credential.authenticate(request.prepared.request, timeout_s=deadline - time.monotonic())
        except RouterError as error:
            return Exchange(answer=error, at=self._clock.now())
        started = time.monotonic()
        if started >= deadline:
            # On an open connection, the transport could not tell this from a request that left.
            too_late = TransportError("the deadline passed before it was sent", sent=False)
            return Exchange(answer=too_late, at=self._clock.now(), signed=signed, had_too_little_time=True)
        try:
            if self._stand_in:
                answer: Any = self._stand_in(request.route.entry, signed.request)
            else:
                answer, signed = self._sender.send(request, credential, signed, deadline)
        except TransportError as error:
            answer = error
        ended = time.monotonic()
        return Exchange(
            answer=answer,
            at=self._clock.now(),
            signed=signed,
            latency_ms=round((ended - started) * 1000, 2),
            had_too_little_time=ended >= deadline and deadline - started < min(self._settings.timeout_s / 8, 2),
        )

    def divert(self, stand_in: StandIn) -> None:
        """Give every later request to `stand_in`, without credentials, and none to the network. There is no undoing."""
        self._stand_in = stand_in
        self._credentials.withhold()

    def preview(self, call: Call) -> Preview:
        """Return the first request that the call would send. It asks no secret store and reserves nothing."""
        parts = self._routing, self._continuations, self._admission, self._keys, self._credentials, self.privacy
        return Previewer(*parts).preview(call)

    def quoting(self) -> Quoting:
        """Return what one planner asks about costs and limits."""
        return Quoting(self._routing, self._admission, self._settings.max_wait_s, self._clock)

    def _deadline(self, timeout_s: float | None, run: RunScope) -> float:
        longest_s = self._settings.timeout_s
        deadline = time.monotonic() + (longest_s if timeout_s is None else min(timeout_s, longest_s))
        return deadline if run.ends is None else min(deadline, run.ends)

    def _ask_for_approval(self, call: Call, provider: _ProviderCall, error: RouterError) -> RouterError:
        assert provider.request
        return self.approvals.ask(call, replace(provider.request, over_total=error.details.get("over_total")))

    def _schedule_retry(self, provider: _ProviderCall, failed: Failed) -> float | None:
        """Count a retry and return the time until it, with full jitter. Returns None if the provider gets none."""
        if failed.retry_in_s is None or failed.retry_in_s > self._settings.max_wait_s:
            return None
        if provider.retries >= self._settings.retries + provider.has_renewed_credential:
            return None
        longest_jitter_s = min(_LONGEST_BACKOFF_S, _BACKOFF_S * 2**provider.retries)
        provider.retries += 1
        return failed.retry_in_s + random.uniform(0, longest_jitter_s)

    def _sleep_until_due(
        self, call: Call, waits: Mapping[_ProviderCall, float]
    ) -> tuple[list[_ProviderCall], dict[_ProviderCall, float]]:
        """Sleep until a retry is due. Returns the providers that are due, and how long the others still wait."""
        if not waits or (pause_s := min(waits.values())) >= call.remaining_s:
            return [], {}
        self._clock.sleep(pause_s)
        later = {provider: wait_s - pause_s for provider, wait_s in waits.items() if wait_s > pause_s}
        return [provider for provider in waits if provider not in later], later


def _was_stopped(call: Call, error: RouterError) -> bool:
    """Say whether a call was held or denied, which for a capability may be followed by another provider's error."""
    # A workflow's step has held further writes to its own operation.
    if error.details.get("cause") == READ_ONLY or "workflow_run" in error.details:
        return False
    was_denied = any(attempt.outcome == Denied.code for attempt in call.history.attempts)
    return was_denied or isinstance(error, ApprovalRequired | Denied)


def _with_renewed_credential(provider: _ProviderCall, exchange: Exchange, outcome: Outcome) -> Outcome:
    """After a provider's first 401, drop the cached credential and retry, if reading it again may give another."""
    if outcome.status != 401 or provider.has_renewed_credential or not isinstance(outcome.step, Failed):
        return outcome
    if not (exchange.signed and exchange.signed.forget()):
        return outcome
    provider.has_renewed_credential = True
    return replace(outcome, step=replace(outcome.step, retry_in_s=0))


def _counted_once(provider: _ProviderCall, outcome: Outcome) -> Outcome:
    """A call counts once against a provider's health, however often it is retried."""
    if not outcome.fault:
        return outcome
    if provider.has_faulted:
        return replace(outcome, fault=None)
    provider.has_faulted = True
    return outcome


def _span_attributes(call: Call, entry: Entry, outcome: Outcome) -> dict[str, Any]:
    """Describe a request for a trace. The URL is left out, since it holds arguments and may hold the credential."""
    return {
        "router.api": entry.operation.api,
        "router.operation": entry.operation.id,
        "router.audit_id": call.id,
        "router.attempt": call.history.requests,
        "http.request.method": entry.operation.method,
        "http.response.status_code": outcome.status,
        "error.type": None if outcome.kind == "ok" else outcome.kind,
    }
