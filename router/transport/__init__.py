"""The one place that speaks HTTP."""

from router.transport.channel import Channel, Tls, UnusableTls
from router.transport.http import Reply, Transport, TransportError, origin_of

__all__ = ["Channel", "Reply", "Tls", "Transport", "TransportError", "UnusableTls", "origin_of"]
