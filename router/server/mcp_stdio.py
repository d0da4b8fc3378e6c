"""MCP on standard input and output, for one caller."""

import sys
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.server.stdio import stdio_server

from router.adapters import Dispatcher
from router.exact import exactjson
from router.model.tools import Tools
from router.server.mcp_tools import Context, create_server

_SENT = "kg-api-router/sent"


def serve(tools: Tools) -> None:
    """Serve the tools until the client closes standard input."""
    anyio.run(_serve, Dispatcher(tools))


async def _serve(dispatcher: Dispatcher) -> None:
    async def opener(context: Context) -> tuple[Dispatcher, str]:
        return dispatcher, ((context.params or {}).get("_meta") or {}).get(_SENT, "")

    server = create_server(opener)
    lines: Any = _lines()
    # While it serves, the SDK diverts whatever else is printed to standard error.
    async with stdio_server(stdin=lines) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _lines() -> AsyncIterator[str]:
    async for line in anyio.wrap_file(sys.stdin.buffer):
        yield _with_own_text(line.decode(errors="replace"))


def _with_own_text(line: str) -> str:
    """A tool call carries its own text past the SDK's parser, so that amounts keep their digits."""
    try:
        message = exactjson.loads(line)
        if message["method"] == "tools/call":
            message["params"]["_meta"] = {**(message["params"].get("_meta") or {}), _SENT: line}
            return exactjson.dumps(message).decode()
    except (ValueError, TypeError, KeyError, AttributeError):
        pass  # The SDK answers what is malformed.
    return line
