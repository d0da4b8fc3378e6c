"""How providers have behaved lately: latency, reliability, and a circuit breaker for each API."""

from router.health.tracker import Health, Observation, Standing

__all__ = ["Health", "Observation", "Standing"]
