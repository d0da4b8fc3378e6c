"""MCP on standard input and output, for one caller."""

import asyncio
import sys
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.server.stdio import stdio_server

from router.agent.files import Files
from router.exact import exactjson
from router.facade.router import Router, services_of
from router.facade.services import Services
from router.model.caller import Caller
from router.model.runs import RunScope
from router.server.mcp_protocol import Context, ToolRequest, create_server
from router.server.mcp_tools import CallerTools

_SENT = "kg-api-router/sent"


def serve(router: Router, caller: Caller) -> None:
    """Serve the tools until the client closes standard input."""
    anyio.run(_serve, services_of(router), caller)


async def _serve(services: Services, caller: Caller) -> None:
    tools = CallerTools(services, caller, RunScope(), Files(), asyncio.Semaphore(services.settings.mcp.sandboxes))

    def request_of(context: Context) -> ToolRequest:
        return ToolRequest(tools, ((context.params or {}).get("_meta") or {}).get(_SENT, ""))

    server = create_server(request_of, services.settings.mcp)
    lines: Any = _lines()
    # While it serves, the SDK diverts whatever else is printed to standard error.
    async with stdio_server(stdin=lines) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _lines() -> AsyncIterator[str]:
    async for line in anyio.wrap_file(sys.stdin.buffer):
        yield _with_own_text(line.decode(errors="replace"))


def _with_own_text(line: str) -> str:
    """Copy a tool call's text into its `_meta`, since the SDK's parser would turn amounts into floats."""
    try:
        message = exactjson.loads(line)
        if message["method"] == "tools/call":
            message["params"]["_meta"] = {**(message["params"].get("_meta") or {}), _SENT: line}
            return exactjson.dumps(message).decode()
    except (ValueError, TypeError, KeyError, AttributeError):
        pass  # The SDK answers what is malformed.
    return line
