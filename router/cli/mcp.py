"""MCP on standard input and output."""

import sys
from contextlib import redirect_stdout
from importlib.util import find_spec

import typer

from router.cli.common import Agent, Attributes, Roles, User, caller, open_router
from router.model.errors import InvalidSettings


def mcp(
    context: typer.Context, agent: Agent = "mcp", user: User = None, roles: Roles = None, attributes: Attributes = None
) -> None:
    """Serve the agent's tools to an MCP client, on standard input and output."""
    if find_spec("mcp") is None:
        raise InvalidSettings("MCP needs the `server` extra.", hint='Run pip install "kg-api-router[server]".')
    with redirect_stdout(sys.stderr):
        from router.server.mcp_stdio import serve

        tools = open_router(context).toolbox(caller(agent, user, roles, attributes))
    serve(tools)
