"""One governed call: resolve, choose, try each provider, and try again where that is safe."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from router.approvals import suspensions
from router.catalog import Entry
from router.catalog.lookup import resolve
from router.gateway import egress, failures
from router.gateway.call import Call, Route, Setback
from router.gateway.consent import Consent
from router.gateway.course import Course
from router.gateway.idempotency import KeyedCalls, key_for_provider
from router.gateway.judge import structured
from router.gateway.mapping import checked_inputs
from router.gateway.preparation import Frozen, Prepared, prepare
from router.gateway.routing import route_through, routes_for
from router.gateway.sender import Sender
from router.model import paths, typed
from router.model.errors import ApprovalRequired, AuditUnavailable, Denied, InvalidArguments, RouterError
from router.model.exactjson import storable
from router.model.options import Options
from router.model.results import CallResult, Preview
from router.model.runs import Run
from router.model.vocabulary import Capability
from router.policy import Sight
from router.transport.webhook import Webhook

_BACKOFF_S = 0.1
_LONGEST_BACKOFF_S = 2.0


@dataclass(frozen=True)
class Gateway:
    sender: Sender
    webhook: Webhook

    def begin(self, sight: Sight, name: str, arguments: Any, options: Options, run: Run) -> Call:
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
            target = resolve(call.revision, approved.operation if approved else call.name, call.sight.sees)
            if isinstance(target, Entry) and not call.sight.sees_entry(target):
                call.decide(target, {})
                raise call.sight.refusal(call.name)
            _check_shape(call.arguments)
            if call.options.idempotency_key is None:
                result = self._serve(call, target, approved, None)
            else:
                result = self._keyed.once(call, partial(self._serve, call, target, approved))
        except RouterError as error:
            self._record_refusal(call, target if isinstance(target, Entry) else None, error)
            error.details |= {"audit_id": call.id, "attempts": tuple(call.attempts)}
            raise
        return _selected(result, call.options.select) if call.options.select else result

    def preview(self, call: Call) -> Preview:
        """The first request that the call would send. It asks no secret store and reserves nothing."""
        target = call.sight.resolve(call.name)
        _check_shape(call.arguments)
        if call.options.idempotency_key is not None:
            call.key = self._keyed.key_of(call)
        errors = []
        for route in routes_for(call, target, self.sender):
            try:
                prepared = self._prepared(call, route)
                self.sender.check(call, route)
                request = self.sender.credentials.plan(route.entry, call.caller).masked(prepared.request)
            except RouterError as error:
                call.pass_over(route.entry.operation.id, error, route.why)
                errors.append(error)
                continue
            return Preview(
                operation=route.entry.operation.id,
                why=route.why,
                needs_approval=route.waits,
                method=request.method,
                url=egress.url_of(prepared.server, request),
                headers=dict(request.headers),
                body=request.body,
            )
        raise failures.from_all(call, errors)

    @property
    def _keyed(self) -> KeyedCalls:
        return KeyedCalls(self.sender.database, self.sender.audit, self.sender.clock)

    @property
    def _consent(self) -> Consent:
        return Consent(self.sender, self.webhook)

    def _serve(
        self, call: Call, target: Entry | Capability, approved: Frozen | None, earlier: Frozen | None
    ) -> CallResult:
        if earlier:
            routes = [self._repeated(call, earlier)]
        elif approved and isinstance(target, Entry):
            routes = [self._frozen(call, target, approved, why="a person approved this very request")]
        else:
            routes = routes_for(call, target, self.sender)
        return self._in_turn(call, routes)

    def _in_turn(self, call: Call, routes: list[Route]) -> CallResult:
        """Every provider gets its turn before any is tried again."""
        errors: dict[Route, RouterError] = {}
        waits: dict[Route, float] = {}
        while routes:
            for route in routes:
                # A provider that hangs must leave the others some of the time.
                last = route.writes or (route is routes[-1] and not waits)
                try:
                    return self._try(call, route, share=1 if last else 0.5)
                except AuditUnavailable as error:
                    raise call.unsettled or error from None
                except Setback as setback:
                    if route.waits and route.writes:
                        raise self._consent.ask(call, route) from None
                    if route not in errors or call.attempts[-1].sent or not call.requests:
                        errors[route] = setback.error
                    if call.arrived:
                        errors, waits = {route: errors[route]}, {}
                    if (wait_s := self._wait_s(route, setback)) is not None:
                        waits[route] = wait_s
                    if call.arrived:
                        break
            routes, waits = self._after_pause(call, waits)
        if waiting := next((route for route in errors if route.waits), None):
            raise self._consent.ask(call, waiting)
        raise call.unsettled or failures.from_all(call, list(errors.values()))

    def _try(self, call: Call, route: Route, *, share: float) -> CallResult:
        try:
            prepared = route.prepared = route.prepared or self._prepared(call, route)
            if route.waits:
                self._check_askable(call, route)
                raise ApprovalRequired(f"{route.entry.operation.id} needs a person's approval.")
        except RouterError as error:
            call.pass_over(route.entry.operation.id, error, route.why)
            raise Setback(error) from None
        return Course(self.sender, call, route, prepared).run(share)

    def _check_askable(self, call: Call, route: Route) -> None:
        """Nobody is asked to approve what is suspended."""
        with self.sender.database.read() as connection:
            suspended = suspensions.current(connection)
        decision, route.decision = route.decision, None
        suspensions.check(suspended, call.caller.agent, route.entry.operation)
        route.decision = decision

    def _prepared(self, call: Call, route: Route, frozen: Frozen | None = None) -> Prepared:
        """The request, if policy allows it. Raises Denied."""
        entry, now, environment = route.entry, self.sender.clock.now(), self.sender.settings.environment
        if frozen:
            prepared = prepare(entry, call.caller, frozen.arguments, environment, now, bound=frozen.bound)
        else:
            arguments = route.translation.arguments(now) if route.translation else call.arguments
            prepared = prepare(entry, call.caller, arguments, environment, now, key=key_for_provider(call))
        decision = route.decision = call.decide(entry, prepared.facts)
        if decision.verdict in ("denied", "hidden"):
            raise Denied(f"{entry.operation.id} is denied: {decision.reason}.", rules=decision.rules)
        return prepared

    def _frozen(self, call: Call, entry: Entry, frozen: Frozen, *, why: str, repeats: bool = False) -> Route:
        route = Route(entry=entry, why=why)
        if capability := call.revision.vocabulary.capability(call.name):
            route = route_through(call, entry, capability, checked_inputs(capability, call.arguments))
        route.why, route.repeats, route.approval = why, repeats, None if repeats else call.approval
        route.prepared = self._prepared(call, route, frozen)
        return route

    def _repeated(self, call: Call, earlier: Frozen) -> Route:
        """An unsettled write goes again only as it was, and only to a provider that honours its key."""
        assert call.unsettled
        entry = call.revision.entry(earlier.operation)
        if entry is None or not entry.terms.idempotency_header or not earlier.keyed:
            raise call.unsettled
        try:
            return self._frozen(call, entry, earlier, why="an earlier call with this key went here", repeats=True)
        except RouterError:
            raise call.unsettled from None

    def _wait_s(self, route: Route, setback: Setback) -> float | None:
        """How long until the route's next try, with full jitter; None if it gets none."""
        bounds, least_s = self.sender.settings.gateway, setback.again_in_s
        if least_s is None or least_s > bounds.max_wait_s or route.retries >= bounds.retries:
            return None
        route.retries += 1
        return least_s + random.uniform(0, min(_LONGEST_BACKOFF_S, _BACKOFF_S * 2 ** (route.retries - 1)))

    def _after_pause(self, call: Call, waits: Mapping[Route, float]) -> tuple[list[Route], dict[Route, float]]:
        """Sleep until a route is due. Returns those that are, and how long the others still have to wait."""
        if not waits or (pause_s := min(waits.values())) >= call.remaining_s:
            return [], {}
        self.sender.clock.sleep(pause_s)
        later = {route: wait_s - pause_s for route, wait_s in waits.items() if wait_s > pause_s}
        return [route for route in waits if route not in later], later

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
        if entry or (isinstance(call.name, str) and call.revision.vocabulary.capability(call.name)):
            details["requested"] = call.name
        try:
            self.sender.audit.write(call.event("refusal", entry, details, outcome=error.code), personal)
        except AuditUnavailable:
            # That error would say that nothing was sent.
            if not call.requests and not call.unsettled:
                raise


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
