"""Simulated providers on loopback, and a tour of the router that uses them."""

from router.demo.providers import SimulatedProviders
from router.demo.wire import Request

__all__ = ["Request", "SimulatedProviders"]
