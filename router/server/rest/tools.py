"""The agent's tools."""

from router.server import exact

routes = exact.routes("tools")
