"""Refuses an MCP server that is given as a program to start. Whoever could edit a manifest could then run anything."""

from typing import Any

from router.config.access import is_url
from router.model.errors import InvalidManifest

_STARTS_A_PROGRAM = frozenset({"command", "args", "stdio", "mcpServers"})
_HINT = (
    "Run the server yourself with its streamable HTTP transport, or behind a stdio-to-HTTP bridge. "
    "Then write a manifest with `name`, `format: mcp`, and the server's URL as `spec`."
)


def refuse_programs(written: Any, source: str) -> None:
    """Raise InvalidManifest if a manifest, or an MCP client's settings, would have the router start a program."""
    if not isinstance(written, dict):
        return
    spec, is_mcp = written.get("spec"), str(written.get("format")).strip().lower() == "mcp"
    names_no_list = isinstance(spec, str) and not (is_url(spec) or spec.lower().endswith((".json", ".yaml", ".yml")))
    if (
        _STARTS_A_PROGRAM & written.keys()
        or written.get("transport") == "stdio"
        or (isinstance(spec, dict) and "command" in spec)
        or (is_mcp and names_no_list)
    ):
        message = f"{source}: the router starts no program, and reaches an MCP server only by the URL in `spec`."
        raise InvalidManifest(message, hint=_HINT)
