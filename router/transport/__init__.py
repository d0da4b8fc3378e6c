"""Sends HTTP requests. No other package imports an HTTP library."""

from router.config.access import origin_of
from router.transport.http import HttpReply, Transport, TransportError
from router.transport.network import Channel, Network, TlsMaterial, UnusableTls

__all__ = ["Channel", "HttpReply", "Network", "TlsMaterial", "Transport", "TransportError", "UnusableTls", "origin_of"]
