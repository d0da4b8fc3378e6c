"""The one place that speaks HTTP."""

from router.transport.channel import Channel, Tls, UnusableTls
from router.transport.http import HttpReply, Transport, TransportError, origin_of
from router.transport.network import Network

__all__ = ["Channel", "HttpReply", "Network", "Tls", "Transport", "TransportError", "UnusableTls", "origin_of"]
