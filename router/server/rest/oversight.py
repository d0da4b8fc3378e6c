"""Review, approvals and suspensions."""

from router.server import exact

routes = exact.routes("oversight")
