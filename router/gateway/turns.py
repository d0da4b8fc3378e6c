"""Giving each route of a call its turn, and another where that is safe."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from router.gateway import failures
from router.gateway.call import Call, Route, Setback
from router.gateway.consent import Consent
from router.gateway.course import Course
from router.gateway.routing import permitted
from router.gateway.sender import Sender
from router.model.errors import ApprovalRequired, AuditUnavailable, RouterError
from router.model.results import CallResult

_BACKOFF_S = 0.1
_LONGEST_BACKOFF_S = 2.0


@dataclass(frozen=True)
class Turns:
    sender: Sender
    consent: Consent
    call: Call

    def take(self, routes: list[Route]) -> CallResult:
        """Every provider gets its turn before any is tried again.

        A write that needs a person stops there. For a read, one is asked only if no other provider serves it.
        """
        call = self.call
        errors: dict[Route, RouterError] = {}
        waits: dict[Route, float] = {}
        while routes:
            for route in routes:
                # A provider that hangs must leave the others some of the time.
                last = route.writes or (route is routes[-1] and not waits)
                try:
                    return self._try(route, share=1 if last else 0.5)
                except AuditUnavailable as error:
                    raise call.unsettled or error from None
                except Setback as setback:
                    if route.writes and isinstance(setback.error, ApprovalRequired):
                        raise self.consent.ask(call, route) from None
                    if route not in errors or call.attempts[-1].sent or not call.requests:
                        errors[route] = setback.error
                    if call.arrived:
                        errors, waits = {route: errors[route]}, {}
                    if (wait_s := self._wait_s(route, setback)) is not None:
                        waits[route] = wait_s
                    if call.arrived:
                        break
            routes, waits = self._after_pause(waits)
        if waiting := next((route for route, error in errors.items() if isinstance(error, ApprovalRequired)), None):
            raise self.consent.ask(call, waiting)
        raise call.unsettled or failures.from_all(call, list(errors.values()))

    def _try(self, route: Route, *, share: float) -> CallResult:
        call = self.call
        try:
            prepared = route.prepared = route.prepared or permitted(call, route, self.sender)
            if route.waits:
                # Nobody is asked to approve what is suspended.
                self.sender.check_suspensions(call, route)
                raise ApprovalRequired(f"{route.entry.operation.id} needs a person's approval.")
        except RouterError as error:
            call.pass_over(route.entry.operation.id, error, route.why)
            raise Setback(error) from None
        return Course(self.sender, call, route, prepared).run(share)

    def _wait_s(self, route: Route, setback: Setback) -> float | None:
        """How long until the route's next try, with full jitter; None if it gets none."""
        bounds, least_s = self.sender.settings.gateway, setback.again_in_s
        if least_s is None or least_s > bounds.max_wait_s or route.retries >= bounds.retries + route.renewed:
            return None
        route.retries += 1
        return least_s + random.uniform(0, min(_LONGEST_BACKOFF_S, _BACKOFF_S * 2 ** (route.retries - 1)))

    def _after_pause(self, waits: Mapping[Route, float]) -> tuple[list[Route], dict[Route, float]]:
        """Sleep until a route is due. Returns those that are, and how long the others still have to wait."""
        if not waits or (pause_s := min(waits.values())) >= self.call.remaining_s:
            return [], {}
        self.sender.clock.sleep(pause_s)
        later = {route: wait_s - pause_s for route, wait_s in waits.items() if wait_s > pause_s}
        return [route for route in waits if route not in later], later
