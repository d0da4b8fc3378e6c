"""The MCP server for either transport. It lists and calls the tools, and elicits in both versions of the protocol."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from router.config.settings import McpSettings
from router.exact import exactjson
from router.server.mcp_tools import INSTRUCTIONS, CallerTools, Question, listed

Context = ServerRequestContext[Any, Any]
Opener = Callable[[Context], Awaitable[tuple[CallerTools, str | bytes]]]
"""Gives a request's tools, and the message as it was sent: the SDK reads fractions as floats."""

_log = logging.getLogger(__name__)
_QUESTION = "confirm"
_NO_FIELDS = {"type": "object", "properties": {}}
_FORMS = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))


def create_server(opener: Opener, settings: McpSettings) -> Server[Any]:
    tools = listed(settings)

    async def list_tools(_: Context, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        caller_tools, sent = await opener(context)
        arguments = _exact_arguments(sent)
        try:
            return await _call(context, caller_tools, params, arguments)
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
    context: Context, tools: CallerTools, params: types.CallToolRequestParams, arguments: Mapping[str, Any]
) -> types.CallToolResult | types.InputRequiredResult:
    """Run a tool call. In protocol 2026-07-28 the client begins each further round; before that, the server does."""
    client_repeats = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    can_ask = context.session.check_client_capability(_FORMS) and (client_repeats or context.session.can_send_request)
    run_round = partial(tools.call, params.name, arguments, can_ask=can_ask)
    answer = (params.input_responses or {}).get(_QUESTION)
    reply = await run_round(state=params.request_state if client_repeats else None, is_accepted=_accepts(answer))
    while isinstance(reply, Question):
        if client_repeats:
            form = types.ElicitRequestFormParams(message=reply.text, requested_schema=_NO_FIELDS)
            requests: types.InputRequests = {_QUESTION: types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=requests, request_state=reply.state)
        reply = await run_round(state=reply.state, is_accepted=await _elicit(context, reply))
    # Text alone: structured content would turn amounts into floats.
    return types.CallToolResult(content=[types.TextContent(text=reply.text)], is_error=reply.failed)


async def _elicit(context: Context, question: Question) -> bool:
    """Ask the user through the client. An error or a malformed answer is not a yes."""
    try:
        return _accepts(await context.session.elicit_form(question.text, _NO_FIELDS, context.request_id))
    except (MCPError, ValueError):
        return False


def _accepts(answer: object) -> bool:
    return isinstance(answer, types.ElicitResult) and answer.action == "accept"


def _exact_arguments(sent: str | bytes) -> dict[str, Any]:
    try:
        return exactjson.loads(sent)["params"].get("arguments") or {}
    except ValueError:
        raise MCPError(types.INVALID_PARAMS, "The request is not strict JSON. Send only finite numbers.") from None
