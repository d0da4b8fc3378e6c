"""The MCP server, for either transport."""

import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from router.adapters.dispatcher import Dispatcher
from router.exact import exactjson
from router.server.mcp_tools import INSTRUCTIONS, listed, run

Context = ServerRequestContext[Any, Any]
Opener = Callable[[Context], Awaitable[tuple[Dispatcher, str | bytes]]]
"""Gives a request's dispatcher, and the message as it was sent: the SDK reads fractions as floats."""

_log = logging.getLogger("router.server.mcp_protocol")


def create_server(opener: Opener) -> Server[Any]:
    tools = listed()

    async def list_tools(_: Context, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        dispatcher, sent = await opener(context)
        arguments = _exact_arguments(sent)
        try:
            reply = await run(dispatcher, params.name, arguments)
        except Exception:
            # The SDK would give the exception's text to the client.
            _log.exception("The MCP tool %s failed.", params.name)
            raise MCPError(types.INTERNAL_ERROR, "The router failed. A write may have been applied.") from None
        # Text alone: structured content would turn amounts into floats.
        return types.CallToolResult(content=[types.TextContent(text=reply.text)], is_error=reply.failed)

    return Server(
        "kg-api-router",
        version=version("kg-api-router"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _exact_arguments(sent: str | bytes) -> dict[str, Any]:
    try:
        return exactjson.loads(sent)["params"].get("arguments") or {}
    except ValueError:
        raise MCPError(types.INVALID_PARAMS, "The request is not strict JSON. Send only finite numbers.") from None
