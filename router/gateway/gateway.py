"""The door for calls: resolve the name, hand its routes their turns, and record a refusal."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from router.catalog import Entry
from router.exact import paths
from router.exact.exactjson import storable
from router.gateway import failures, preparation
from router.gateway.call import Call, Route
from router.gateway.consent import Consent
from router.gateway.idempotency import KeyedCalls
from router.gateway.judge import structured
from router.gateway.preparation import StoredRequest
from router.gateway.routing import approved_route, authorize_repeat, denial, permitted, repeated_route, routes_for
from router.gateway.sender import Sender
from router.gateway.turns import Turns
from router.model import typed
from router.model.errors import ApprovalRequired, AuditUnavailable, Denied, InvalidArguments, RouterError
from router.model.options import Options
from router.model.results import CallResult, Preview
from router.model.runs import Run
from router.model.vocabulary import Capability
from router.policy import CallerAccess
from router.transport.webhook import Webhook


@dataclass(frozen=True)
class Gateway:
    sender: Sender
    webhook: Webhook

    def begin(self, sight: CallerAccess, name: str, arguments: Any, options: Options, run: Run) -> Call:
        limit_s = self.sender.settings.gateway.timeout_s
        return Call(
            sight=sight,
            caller=sight.caller,
            name=name,
            arguments={} if arguments is None else arguments,
            options=options,
            run=run,
            deadline=time.monotonic() + (limit_s if options.timeout_s is None else min(options.timeout_s, limit_s)),
        )

    def make(self, call: Call, approval_id: str | None = None) -> CallResult:
        """With `approval_id`, make the call that was approved. Every error raised carries `audit_id` and `attempts`."""
        target = None
        try:
            approved = None if approval_id is None else self._consent.restore(call, approval_id)
            target = call.sight.look_up(approved.operation if approved else call.name)
            if isinstance(target, Entry) and not call.sight.sees_entry(target):
                decision = call.decide(target, {})
                # Whoever resumes has been told of the operation already.
                raise denial(target, decision) if approved else call.sight.refusal(call.name)
            _check_shape(call.arguments)
            if call.run.ask_id and _writers(call, target):
                call.ask_id = call.run.ask_id
            if call.key or call.options.idempotency_key or (call.ask_id and not approved):
                serve = partial(self._serve, call, target, approved)
                result = self._keyed.once(call, serve, partial(authorize_repeat, call, self.sender))
            else:
                result = self._serve(call, target, approved, None)
        except RouterError as error:
            # A capability ends in another provider's error if that one was tried after the denial.
            was_denied = any(attempt.outcome == Denied.code for attempt in call.attempts)
            if call.run.model_run and (was_denied or isinstance(error, ApprovalRequired | Denied)):
                self._hold_writes(call, target)
            self._record_refusal(call, target if isinstance(target, Entry) else None, error)
            error.details |= {"audit_id": call.id, "attempts": tuple(call.attempts)}
            raise
        return _selected(result, call.options.select) if call.options.select else result

    def preview(self, call: Call) -> Preview:
        """The first request that the call would send. It asks no secret store and reserves nothing."""
        target = call.sight.resolve(call.name)
        _check_shape(call.arguments)
        if call.options.idempotency_key is not None:
            with self.sender.database.read() as connection:
                call.key = self._keyed.key_of(connection, call)
        errors, waiting = [], None
        for route in routes_for(call, target, self.sender):
            try:
                preview = self._preview(call, route)
            except RouterError as error:
                call.pass_over(route.entry.operation.id, error, route.why)
                errors.append(error)
                continue
            if route.writes or not route.waits:
                return preview
            waiting = waiting or preview
        if waiting is None:
            raise failures.from_all(call, errors)
        return waiting

    def _preview(self, call: Call, route: Route) -> Preview:
        prepared = permitted(call, route, self.sender)
        self.sender.check(call, route)
        request = self.sender.credentials.plan(route.entry, call.caller).masked(prepared.request)
        return Preview(
            operation=route.entry.operation.id,
            why=route.why,
            needs_approval=route.waits,
            method=request.method,
            url=preparation.url_of(prepared.server, request),
            headers=dict(request.headers),
            body=request.body,
        )

    @property
    def _keyed(self) -> KeyedCalls:
        return KeyedCalls(self.sender.database, self.sender.audit, self.sender.clock)

    @property
    def _consent(self) -> Consent:
        return Consent(self.sender, self.webhook)

    def _serve(
        self, call: Call, target: Entry | Capability, approved: StoredRequest | None, earlier: StoredRequest | None
    ) -> CallResult:
        if earlier:
            routes = [repeated_route(call, earlier, self.sender)]
        elif approved and isinstance(target, Entry):
            routes = [approved_route(call, target, approved, self.sender)]
        else:
            routes = routes_for(call, target, self.sender)
        return Turns(self.sender, self._consent, call).take(routes)

    def _hold_writes(self, call: Call, target: Entry | Capability | None) -> None:
        """Have a model's further writes wait, also when what stopped it is an approval from an earlier run."""
        if target is None and call.approval and call.approval.state != "used":
            target = call.revision.entry(call.approval.operation)
        if writers := _writers(call, target):
            self.sender.hold(call, writers)

    def _record_refusal(self, call: Call, entry: Entry | None, error: RouterError) -> None:
        if isinstance(error, AuditUnavailable) or call.asked or (call.requests and not call.unrecorded):
            return
        personal = {
            "requested": storable(call.name),
            "arguments": storable(call.arguments) and typed.without_files(call.arguments),
            "message": storable(error.message),
            **{name: storable(value) for name, value in call.grounds().items()},
        }
        details = call.choice() | ({"approval": call.approval.id} if call.approval else {})
        if cause := error.details.get("cause"):
            details["cause"] = cause
        if entry or (isinstance(call.name, str) and call.revision.vocabulary.capability(call.name)):
            details["requested"] = call.name
        try:
            self.sender.audit.write(call.event("refusal", entry, details, outcome=error.code), personal)
        except AuditUnavailable:
            # That error would say that nothing was sent.
            if not call.requests and not call.unsettled:
                raise


def _writers(call: Call, target: Entry | Capability | None) -> list[Entry]:
    """Return those of the operations that could serve the call which change something."""
    entries = call.sight.providers(target.name) if isinstance(target, Capability) else [target]
    return [entry for entry in entries if entry and entry.operation.effect == "write"]


def _selected(result: CallResult, expression: str) -> CallResult:
    try:
        return replace(result, data=paths.search(expression, structured(result.data)))
    except ValueError as error:
        # The call was made, so its reply must not be lost.
        return replace(result, notes=(*result.notes, f"This is the whole reply, since {error}."))


def _check_shape(arguments: Any) -> None:
    if not isinstance(arguments, Mapping) or not all(isinstance(name, str) for name in arguments):
        raise InvalidArguments("The arguments must be a mapping of names to values.")
    for name, value in arguments.items():
        if value is not None and storable(value) is None:
            raise InvalidArguments(f"`{name[:80]}` holds a value that has no JSON form.")
