"""The MCP server for either transport. It lists and calls the tools, and elicits in both versions of the protocol."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from router.config.settings import McpSettings
from router.exact import exactjson
from router.server.mcp_tools import INSTRUCTIONS, NO_FIELDS, CallerTools, Question, listed

Context = ServerRequestContext[Any, Any]

_log = logging.getLogger(__name__)
_QUESTION = "confirm"
_FORMS = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))


@dataclass(frozen=True)
class ToolRequest:
    """What a transport knows of one tool call."""

    tools: CallerTools
    sent: str | bytes
    """The message as it was sent, since the SDK reads fractions as floats."""
    ask: Callable[[Question], Awaitable[bool]] | None = None
    """The transport's own way to ask the user, where the SDK has none."""


def create_server(request_of: Callable[[Context], ToolRequest], settings: McpSettings) -> Server[Any]:
    tools = listed(settings)

    async def list_tools(_: Context, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        request = request_of(context)
        arguments = _exact_arguments(request.sent)
        try:
            return await _call(context, request, params, arguments)
        except Exception:
            # The SDK would give the exception's text to the client.
            _log.exception("The MCP tool %s failed.", params.name)
            raise MCPError(types.INTERNAL_ERROR, "The router failed. A write may have been applied.") from None

    return Server(
        "kg-api-router",
        version=version("kg-api-router"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _call(
    context: Context, request: ToolRequest, params: types.CallToolRequestParams, arguments: Mapping[str, Any]
) -> types.CallToolResult | types.InputRequiredResult:
    """Run a tool call. In protocol 2026-07-28 the client begins each further round; before that, the server does."""
    client_repeats = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    can_ask = request.ask is not None or context.session.check_client_capability(_FORMS)
    ask = request.ask or partial(_elicit, context)
    run_round = partial(request.tools.call, params.name, arguments, can_ask=can_ask)
    answer = (params.input_responses or {}).get(_QUESTION)
    reply = await run_round(state=params.request_state if client_repeats else None, is_accepted=_accepts(answer))
    while isinstance(reply, Question):
        if client_repeats:
            form = types.ElicitRequestFormParams(message=reply.text, requested_schema=NO_FIELDS)
            requests: types.InputRequests = {_QUESTION: types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=requests, request_state=reply.state)
        reply = await run_round(state=reply.state, is_accepted=await ask(reply))
    # Text alone: structured content would turn amounts into floats.
    return types.CallToolResult(content=[types.TextContent(text=reply.text)], is_error=reply.failed)


async def _elicit(context: Context, question: Question) -> bool:
    """Ask the user through the client. An error or a malformed answer counts as a no."""
    try:
        return _accepts(await context.session.elicit_form(question.text, NO_FIELDS, context.request_id))
    except (MCPError, ValueError):
        return False


def _accepts(answer: object) -> bool:
    return isinstance(answer, types.ElicitResult) and answer.action == "accept"


def _exact_arguments(sent: str | bytes) -> dict[str, Any]:
    try:
        return exactjson.loads(sent)["params"].get("arguments") or {}
    except ValueError:
        raise MCPError(types.INVALID_PARAMS, "The request is not strict JSON. Send only finite numbers.") from None
