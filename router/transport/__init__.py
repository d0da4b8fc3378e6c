"""The one place that speaks HTTP."""

from router.transport.http import Channel, Reply, Transport, TransportError, origin_of

__all__ = ["Channel", "Reply", "Transport", "TransportError", "origin_of"]
