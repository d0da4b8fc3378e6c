"""One governed call: resolve, choose, try each provider, and try again where that is safe."""

import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from router.catalog import Entry, Revision
from router.catalog.lookup import resolve
from router.gateway import egress, failures
from router.gateway.call import Call, Route, Setback
from router.gateway.course import Course
from router.gateway.idempotency import KeyedCalls, key_for_provider
from router.gateway.judge import structured
from router.gateway.mapping import checked_inputs
from router.gateway.preparation import Frozen, Prepared, prepare
from router.gateway.routing import route_through, routes_for
from router.gateway.sender import Sender
from router.model import exactjson, paths, typed
from router.model.caller import Caller
from router.model.errors import AuditUnavailable, InvalidArguments, RouterError
from router.model.options import Options
from router.model.results import CallResult, Preview
from router.model.vocabulary import Capability

_BACKOFF_S = 0.1
_LONGEST_BACKOFF_S = 2.0


@dataclass(frozen=True)
class Gateway:
    sender: Sender

    def begin(
        self, revision: Revision, caller: Caller, name: str, arguments: Any, options: Options, run_id: str | None
    ) -> Call:
        limit_s = self.sender.settings.gateway.timeout_s
        return Call(
            revision=revision,
            caller=caller,
            name=name,
            arguments={} if arguments is None else arguments,
            options=options,
            run_id=run_id,
            deadline=time.monotonic() + (limit_s if options.timeout_s is None else min(options.timeout_s, limit_s)),
        )

    def make(self, call: Call) -> CallResult:
        """Every error raised carries `audit_id` and `attempts`."""
        target = None
        try:
            target = resolve(call.revision, call.name)
            _check_shape(call.arguments)
            if call.options.idempotency_key is None:
                result = self._serve(call, target, None)
            else:
                result = self._keyed.once(call, lambda earlier: self._serve(call, target, earlier))
        except RouterError as error:
            self._record_refusal(call, target if isinstance(target, Entry) else None, error)
            error.details |= {"audit_id": call.id, "attempts": tuple(call.attempts)}
            raise
        return _selected(result, call.options.select) if call.options.select else result

    def preview(self, call: Call) -> Preview:
        """The first request that the call would send. It asks no secret store and reserves nothing."""
        target = resolve(call.revision, call.name)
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
                method=request.method,
                url=egress.url_of(prepared.server, request),
                headers=dict(request.headers),
                body=request.body,
            )
        raise failures.from_all(call, errors)

    @property
    def _keyed(self) -> KeyedCalls:
        return KeyedCalls(self.sender.database, self.sender.audit, self.sender.clock)

    def _serve(self, call: Call, target: Entry | Capability, earlier: Frozen | None) -> CallResult:
        """Every provider gets its turn before any is tried again."""
        routes = [self._resumed(call, target, earlier)] if earlier else routes_for(call, target, self.sender)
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
                    if route not in errors or call.attempts[-1].sent or not call.requests:
                        errors[route] = setback.error
                    if call.arrived:
                        errors, waits = {route: errors[route]}, {}
                    if (wait_s := self._wait_s(route, setback)) is not None:
                        waits[route] = wait_s
                    if call.arrived:
                        break
            routes, waits = self._after_pause(call, waits)
        raise call.unsettled or failures.from_all(call, list(errors.values()))

    def _try(self, call: Call, route: Route, *, share: float) -> CallResult:
        try:
            prepared = route.prepared = route.prepared or self._prepared(call, route)
        except RouterError as error:
            call.pass_over(route.entry.operation.id, error, route.why)
            raise Setback(error) from None
        return Course(self.sender, call, route, prepared).run(share)

    def _prepared(self, call: Call, route: Route, frozen: Frozen | None = None) -> Prepared:
        now, environment = self.sender.clock.now(), self.sender.settings.environment
        if frozen:
            return prepare(route.entry, call.caller, frozen.arguments, environment, now, bound=frozen.bound)
        arguments = route.translation.arguments(now) if route.translation else call.arguments
        return prepare(route.entry, call.caller, arguments, environment, now, key=key_for_provider(call))

    def _resumed(self, call: Call, target: Entry | Capability, earlier: Frozen) -> Route:
        """An unsettled write goes again only as it was, and only to a provider that honours its key."""
        assert call.unsettled
        entry = call.revision.entry(earlier.operation)
        if entry is None or not entry.terms.idempotency_header or not earlier.keyed:
            raise call.unsettled
        route = Route(entry=entry, why="")
        if isinstance(target, Capability):
            route = route_through(call, entry, target, checked_inputs(target, call.arguments))
        route.why = "an earlier call with this idempotency key went here"
        try:
            route.prepared = self._prepared(call, route, earlier)
        except RouterError:
            raise call.unsettled from None
        return route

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
        if isinstance(error, AuditUnavailable) or (call.requests and not call.unrecorded):
            return
        personal = {
            "requested": _storable(call.name),
            "arguments": _storable(call.arguments) and typed.without_files(call.arguments),
            "message": _storable(error.message),
        }
        try:
            self.sender.audit.write(call.event("refusal", entry, call.choice(), outcome=error.code), personal)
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
        if value is not None and _storable(value) is None:
            raise InvalidArguments(f"`{name[:80]}` holds a value that has no JSON form.")


def _storable(value: Any) -> Any:
    """The value, or None if an audit record could not hold it."""
    try:
        exactjson.dumps(value)
    except (TypeError, ValueError, RecursionError, OverflowError):
        return None
    return value
