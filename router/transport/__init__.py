"""Sends HTTP requests. No other package imports an HTTP library."""

from router.transport.http import HttpReply, Transport, TransportError, origin_of
from router.transport.network import Channel, Network, TlsMaterial, UnusableTls

__all__ = ["Channel", "HttpReply", "Network", "TlsMaterial", "Transport", "TransportError", "UnusableTls", "origin_of"]
