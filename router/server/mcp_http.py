"""MCP over HTTP. It keeps no session, so that any replica can answer any request."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from router.agent.files import Files
from router.config.access import LOOPBACK
from router.config.settings import OidcSettings, ServerSettings
from router.model.errors import RouterError
from router.model.runs import RunScope
from router.server.access import trace_id_of
from router.server.mcp_protocol import Context, ToolRequest, create_server
from router.server.mcp_streaming import HttpExchange
from router.server.mcp_tools import CallerTools
from router.server.problems import problem

_PATH = "/mcp"
_METADATA = "/.well-known/oauth-protected-resource"
_ENTRA_HOSTS = ("login.microsoftonline.com", "login.microsoftonline.us", "sts.windows.net")
_TOOL_REQUEST = "router.tool_request"


def install(app: FastAPI) -> None:
    """Serve /mcp, and the RFC 9728 document that says where its tokens come from."""
    endpoint: Any = _Endpoint()
    app.add_route(_PATH, endpoint, include_in_schema=False)
    app.add_api_route(_METADATA + _PATH, _metadata, include_in_schema=False)


@asynccontextmanager
async def running(app: FastAPI) -> AsyncIterator[None]:
    # Host and Origin are checked by `Guards`, for every route alike.
    app.state.mcp = StreamableHTTPSessionManager(
        create_server(_request_of, app.state.services.settings.mcp),
        stateless=True,
        json_response=True,
        max_request_body_size=_settings(app).max_request_bytes,
    )
    app.state.mcp_files = Files()
    app.state.mcp_sandboxes = asyncio.Semaphore(app.state.services.settings.mcp.sandboxes)
    async with app.state.mcp.run():
        yield


class _Endpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        state, headers = request.app.state, request.headers
        try:
            identity = await state.access_control.admit(request, "agent", resources=_own_resources(request))
            run_id = headers.get("router-run-id")
            run = RunScope(run_id, trace_id_of(headers.get("traceparent")), is_stateless=run_id is None)
            body = await request.body()
            exchange = HttpExchange(request, body, send, identity.caller)
            response = await exchange.take_answer(run)
        except RouterError as error:
            await _refusal(request, error)(scope, receive, send)
            return
        if response:
            await response(scope, receive, send)
            return
        files = state.mcp_files.of((identity.caller, run_id))
        tools = CallerTools(state.services, identity.caller, run, files, state.mcp_sandboxes)
        scope[_TOOL_REQUEST] = ToolRequest(tools, body, exchange.ask if exchange.can_ask else None)
        await state.mcp.handle_request(scope, exchange.receive, exchange.send)


def _request_of(context: Context) -> ToolRequest:
    assert context.request is not None
    request: ToolRequest = context.request.scope[_TOOL_REQUEST]
    return request


def _refusal(request: Request, error: RouterError) -> Response:
    response = problem(error)
    if response.status_code in (401, 403):
        cause = "insufficient_scope" if response.status_code == 403 else "invalid_token"
        challenge = f'error="{cause}", ' if "authorization" in request.headers else ""
        if oidc := _settings(request.app).oidc:
            challenge += f'scope="{" ".join(_scopes(oidc))}", '
        response.headers["WWW-Authenticate"] = (
            f'Bearer {challenge}resource_metadata="{_base(request)}{_METADATA}{_PATH}"'
        )
    return response


async def _metadata(request: Request) -> dict[str, Any]:
    oidc = _settings(request.app).oidc
    return {
        "resource": _base(request) + _PATH,
        "resource_name": "kg-api-router",
        "bearer_methods_supported": ["header"],
        **({"authorization_servers": [oidc.issuer], "scopes_supported": _scopes(oidc)} if oidc else {}),
    }


def _scopes(oidc: OidcSettings) -> Sequence[str]:
    """Return what a client should ask the issuer for. Entra ID, for one, refuses a request that names no scope."""
    if oidc.scopes:
        return oidc.scopes
    if urlsplit(oidc.issuer).hostname in _ENTRA_HOSTS:
        return [f"{oidc.audience}/.default"]
    if oidc.roles_claim in ("scope", "scp"):
        return oidc.role_names.get("agent", ["router:agent"])[:1]
    return ["openid"]


def _own_resources(request: Request) -> list[str]:
    """Return the advertised resource if it is surely this server's.

    Without `public_url` it comes from the Host header, in which a client could name the server that its token is for.
    """
    host, port = request.scope.get("server") or (None, None)
    is_own_socket = host in LOOPBACK and request.url.hostname in LOOPBACK and request.url.port == port
    return [_base(request) + _PATH] if _settings(request.app).public_url or is_own_socket else []


def _base(request: Request) -> str:
    return (_settings(request.app).public_url or str(request.base_url)).rstrip("/")


def _settings(app: FastAPI) -> ServerSettings:
    return app.state.services.settings.server  # type: ignore[no-any-return]
