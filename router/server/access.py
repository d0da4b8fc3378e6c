"""What routes depend on: the router, and a verified identity that has the role."""

import re
import threading
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from router.facade.router import Router
from router.facade.toolbox import Toolbox
from router.model.clock import Clock
from router.model.errors import Denied, RateLimited, Unauthenticated
from router.model.identity import Identity, Role
from router.model.units import Rate
from router.server.authentication import Authenticator

_BEARER = HTTPBearer(auto_error=False, description="A router-issued key, or an OIDC JWT.")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_MOST_BUCKETS = 50_000


class Throttle:
    """A token bucket for each name. It guards this replica; quotas that must be exact live in SQL."""

    def __init__(self, rate: Rate, clock: Clock) -> None:
        self._rate = rate
        self._clock = clock
        self._buckets: dict[object, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def take(self, name: object) -> None:
        now, most = self._clock.now().timestamp(), self._rate.calls
        per_second = most / self._rate.window.seconds
        with self._lock:
            tokens, at = self._buckets.pop(name, (most, now))
            tokens = min(most, tokens + max(0, now - at) * per_second)
            self._buckets[name] = tokens - (tokens >= 1), now
            if len(self._buckets) > _MOST_BUCKETS:
                del self._buckets[next(iter(self._buckets))]
        if tokens < 1:
            wait_s = round((1 - tokens) / per_second, 3) if per_second else None
            raise RateLimited(f"The server takes {self._rate} from each caller.", retry_after_s=wait_s)


class Doorkeeper:
    """The one check for REST, MCP, SPARQL and the console."""

    def __init__(self, router: Router) -> None:
        self.authenticator = Authenticator(router)
        self.throttle = Throttle(router._services.settings.server.rate_limit, router._services.clock)

    def admit(self, authorization: str | None, *roles: Role) -> Identity:
        """Raises Unauthenticated, Denied or RateLimited. Any one of the roles will do."""
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthenticated("The request has no bearer token.")
        return self.allow(self.authenticator.identify(token.strip()), *roles)

    def allow(self, identity: Identity, *roles: Role) -> Identity:
        self.throttle.take((identity.caller.agent, identity.caller.user))
        if identity.roles.isdisjoint(roles):
            raise Denied(f"This needs the role {' or '.join(roles)}.", hint="Ask an operator for a token that has it.")
        return identity


async def _router(request: Request) -> Router:
    return request.app.state.router  # type: ignore[no-any-return]


def having(*roles: Role) -> Callable[..., Identity]:
    def identity(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Identity:
        doorkeeper: Doorkeeper = request.app.state.doorkeeper
        return doorkeeper.admit(request.headers.get("authorization"), *roles)

    identity.roles = roles  # type: ignore[attr-defined]
    return identity


TheRouter = Annotated[Router, Depends(_router)]
Agent = Annotated[Identity, Depends(having("agent"))]
Admin = Annotated[Identity, Depends(having("admin"))]
Approver = Annotated[Identity, Depends(having("approver"))]
Auditor = Annotated[Identity, Depends(having("auditor"))]
Staff = Annotated[Identity, Depends(having("admin", "approver", "auditor"))]


def trace_id_of(traceparent: str | None) -> str | None:
    found = _TRACEPARENT.match(traceparent or "")
    return found[1] if found else None


async def _toolbox(
    request: Request,
    router: TheRouter,
    identity: Agent,
    router_run_id: Annotated[str | None, Header(description="Joins the audit records of one task.")] = None,
) -> Toolbox:
    return router.toolbox(
        identity.caller, run_id=router_run_id, trace_id=trace_id_of(request.headers.get("traceparent"))
    )


TheTools = Annotated[Toolbox, Depends(_toolbox)]
