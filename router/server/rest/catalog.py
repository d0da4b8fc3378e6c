"""The catalog, onboarding and sync."""

from router.server import exact

routes = exact.routes("catalog")
