"""The web console: server-rendered pages over the facade, with no script and nothing from another host."""

from router.server.console.site import create_console

__all__ = ["create_console"]
