"""The one place that speaks HTTP."""

from router.transport.http import Reply, Transport, TransportError, origin_of

__all__ = ["Reply", "Transport", "TransportError", "origin_of"]
