"""Who may make a request: authentication, roles and this replica's rate limits, as FastAPI dependencies."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from router.admin.keys import ApiKeys
from router.facade.router import Router
from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.model.errors import Denied, Unauthenticated
from router.model.identity import Identity, Role
from router.model.runs import RunScope
from router.server.authentication import Authenticator
from router.server.throttling import Attempts, Throttle

_BEARER = HTTPBearer(auto_error=False, description="A router-issued key, or an OIDC JWT.")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


class Doorkeeper:
    """Authenticates, rate-limits and authorises requests to REST, MCP, SPARQL and the console."""

    def __init__(self, services: Services, keys: ApiKeys) -> None:
        rate, clock = services.settings.server.rate_limit, services.clock
        self.authenticator = Authenticator(services, keys)
        self.sign_ins = Attempts(rate, clock)
        """Apart from tokens, which must not queue behind a sign-in that waits for the issuer."""
        self._tokens = Attempts(rate, clock)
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
        return self.allow(await self._tokens.make(request, check, fingerprint=fingerprint), *roles)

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


def having(*roles: Role) -> Callable[..., Awaitable[Identity]]:
    async def identity(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Identity:
        doorkeeper: Doorkeeper = request.app.state.doorkeeper
        return await doorkeeper.admit(request, *roles)

    identity.roles = roles  # type: ignore[attr-defined]
    return identity


TheRouter = Annotated[Router, Depends(_router)]
TheServices = Annotated[Services, Depends(_services)]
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
) -> Toolbox:
    trace_id = trace_id_of(request.headers.get("traceparent"))
    run = RunScope(router_run_id, trace_id, model_run=router_model_run, ask_id=router_run_id and router_ask_id)
    return Toolbox(services, identity.caller, run)


TheTools = Annotated[Toolbox, Depends(_toolbox)]
