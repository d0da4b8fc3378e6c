"""Who may make a request: authentication, roles and this replica's rate limits, as FastAPI dependencies."""

import hashlib
import re
import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeVar, get_args

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from router.admin.keys import ApiKeys
from router.facade.router import Router
from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.model.clock import Clock
from router.model.errors import Denied, RateLimited, Unauthenticated
from router.model.identity import Identity, Role
from router.model.results import WriteMode
from router.model.runs import RunScope
from router.model.units import Rate
from router.server.authentication import Authenticator

if TYPE_CHECKING:
    from router.facade.graph_tools import GraphTools

T = TypeVar("T")
_MAX_REMEMBERED = 50_000


class Throttle:
    """A token bucket for each name."""

    def __init__(self, rate: Rate, clock: Clock, *, refusal: str) -> None:
        self._capacity, self._per_second = rate.calls, rate.calls / rate.window.seconds
        self._clock = clock
        self._refusal = refusal
        self._buckets: dict[object, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def take(self, name: object) -> None:
        with self._lock:
            tokens, now = self._level(name)
            _remember(self._buckets, name, (tokens - 1 if tokens >= 1 else tokens, now))
        if tokens < 1:
            wait_s = round((1 - tokens) / self._per_second, 3) if self._per_second else None
            raise RateLimited(self._refusal, retry_after_s=wait_s)

    def is_spent(self, name: object) -> bool:
        return self._level(name)[0] < 1

    def _level(self, name: object) -> tuple[float, float]:
        now = self._clock.now().timestamp()
        tokens, at = self._buckets.get(name, (self._capacity, now))
        return min(self._capacity, tokens + max(0, now - at) * self._per_second), now


class AuthFailureLimiter:
    """Limits failures to authenticate, by address. Used only on the event loop.

    A proxy gives all its clients one address, so a credential is never refused unchecked. An address that is past
    its limit has its credentials checked one at a time, which bounds guessing and the threads that it can take.
    """

    def __init__(self, rate: Rate, clock: Clock) -> None:
        refusal = f"The credential is not accepted, and the server takes {rate} such failures from one source."
        self._failures = Throttle(rate, clock, refusal=refusal)
        self._one_at_a_time = CapacityLimiter(1)
        self._proven: dict[object, None] = {}

    async def attempt(self, request: Request, check: Callable[[], T], *, fingerprint: bytes | None = None) -> T:
        """Run `check` in a thread. A credential that once passed is limited by its own failures, not its address's."""
        source = fingerprint if fingerprint in self._proven else request.client and request.client.host
        try:
            passed = await to_thread.run_sync(
                check, limiter=self._one_at_a_time if self._failures.is_spent(source) else None
            )
        except (Unauthenticated, Denied):
            self._failures.take(source)
            raise
        if fingerprint:
            _remember(self._proven, fingerprint, None)
        return passed


def _remember(recent: dict[object, T], name: object, value: T) -> None:
    """Store a value, and forget the least recently used name if there are too many."""
    recent.pop(name, None)
    recent[name] = value
    if len(recent) > _MAX_REMEMBERED:
        del recent[next(iter(recent))]


_BEARER = HTTPBearer(auto_error=False, description="A router-issued key, or an OIDC JWT.")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


class AccessControl:
    """Authenticates, rate-limits and authorises requests to REST, MCP, SPARQL and the console."""

    def __init__(self, services: Services, keys: ApiKeys) -> None:
        rate, clock = services.settings.server.rate_limit, services.clock
        self.authenticator = Authenticator(services, keys)
        self.sign_ins = AuthFailureLimiter(rate, clock)
        """It is separate from that of tokens, which must not queue behind a sign-in that waits for the issuer."""
        self._tokens = AuthFailureLimiter(rate, clock)
        self._throttle = Throttle(rate, clock, refusal=f"The server takes {rate} from each caller.")

    async def admit(self, request: Request, *roles: Role, resources: Sequence[str] = ()) -> Identity:
        """Return the identity behind the request's bearer token. Raises Unauthenticated, Denied or RateLimited.

        Any one of the roles will do. A token may be meant for one of the `resources` instead of the audience.
        """
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # Not counted as a failure: it guesses nothing, and is how an MCP client learns where tokens come from.
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("The request has no bearer token.")
        check = partial(self.authenticator.identify, token, *resources)
        fingerprint = hashlib.sha256(token.encode()).digest()
        return self.allow(await self._tokens.attempt(request, check, fingerprint=fingerprint), *roles)

    def allow(self, identity: Identity, *roles: Role) -> Identity:
        """Count a request against the caller's rate limit, and require one of the roles."""
        self._throttle.take((identity.caller.agent, identity.caller.user))
        if identity.roles.isdisjoint(roles):
            raise Denied(f"This needs the role {' or '.join(roles)}.", hint="Ask an operator for a token that has it.")
        return identity


async def _router(request: Request) -> Router:
    return request.app.state.router  # type: ignore[no-any-return]


async def _services(request: Request) -> Services:
    return request.app.state.services  # type: ignore[no-any-return]


def require_role(*roles: Role) -> Callable[..., Awaitable[Identity]]:
    async def identity(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Identity:
        access_control: AccessControl = request.app.state.access_control
        return await access_control.admit(request, *roles)

    identity.roles = roles  # type: ignore[attr-defined]
    return identity


TheRouter = Annotated[Router, Depends(_router)]
TheServices = Annotated[Services, Depends(_services)]
Agent = Annotated[Identity, Depends(require_role("agent"))]
Admin = Annotated[Identity, Depends(require_role("admin"))]
Approver = Annotated[Identity, Depends(require_role("approver"))]
Auditor = Annotated[Identity, Depends(require_role("auditor"))]
Anyone = Annotated[Identity, Depends(require_role(*get_args(Role)))]
Staff = Annotated[Identity, Depends(require_role("admin", "approver", "auditor"))]


def trace_id_of(traceparent: str | None) -> str | None:
    found = _TRACEPARENT.match(traceparent or "")
    return found[1] if found else None


def agents_graph(request: Request, router: Router, who: Identity) -> "GraphTools | None":
    """Return an agent's own view of the graph, or None for staff, who see all of it."""
    if who.roles - {"agent"}:
        return None
    return router.toolbox(who.caller, trace_id=trace_id_of(request.headers.get("traceparent"))).graph


async def _toolbox(
    request: Request,
    services: TheServices,
    identity: Agent,
    router_run_id: Annotated[str | None, Header(description="Joins the audit records of one task.")] = None,
    router_model_run: Annotated[
        str | None,
        Header(description="Names a model's run. Once one of its writes is held or denied, the next ones wait too."),
    ] = None,
    router_ask_id: Annotated[
        str | None,
        Header(description="Names one try at a run's question. A later try gets the first results of its writes."),
    ] = None,
    router_writes: Annotated[
        WriteMode, Header(description="`never` hides and refuses writes. `confirm` stores each, and sends none.")
    ] = "allow",
) -> Toolbox:
    trace_id = trace_id_of(request.headers.get("traceparent"))
    run = RunScope(
        router_run_id,
        trace_id,
        model_run=router_model_run,
        ask_id=router_run_id and router_ask_id,
        writes=router_writes,
    )
    return Toolbox(services, identity.caller, run)


TheTools = Annotated[Toolbox, Depends(_toolbox)]
