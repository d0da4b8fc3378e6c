"""The `router` command. It turns arguments into calls on the facade, and results into text."""

from router.cli.app import main

__all__ = ["main"]
