"""The audit log."""

from router.server import exact

routes = exact.routes("audit")
