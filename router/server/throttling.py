"""Limits that guard this replica. Quotas that must be exact live in SQL."""

import threading
from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from router.model.clock import Clock
from router.model.errors import Denied, RateLimited, Unauthenticated
from router.model.units import Rate

T = TypeVar("T")
_MAX_REMEMBERED = 50_000


class Throttle:
    """A token bucket for each name."""

    def __init__(self, rate: Rate, clock: Clock, *, refusal: str) -> None:
        self._capacity, self._per_second = rate.calls, rate.calls / rate.window.seconds
        self._clock = clock
        self._refusal = refusal
        self._buckets: dict[object, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def take(self, name: object) -> None:
        with self._lock:
            tokens, now = self._level(name)
            _remember(self._buckets, name, (tokens - 1 if tokens >= 1 else tokens, now))
        if tokens < 1:
            wait_s = round((1 - tokens) / self._per_second, 3) if self._per_second else None
            raise RateLimited(self._refusal, retry_after_s=wait_s)

    def is_spent(self, name: object) -> bool:
        return self._level(name)[0] < 1

    def _level(self, name: object) -> tuple[float, float]:
        now = self._clock.now().timestamp()
        tokens, at = self._buckets.get(name, (self._capacity, now))
        return min(self._capacity, tokens + max(0, now - at) * self._per_second), now


class Attempts:
    """Limits failures to authenticate, by address. Used only on the event loop.

    A proxy gives all its clients one address, so a credential is never refused unchecked. An address that is past
    its limit has its credentials checked one at a time, which bounds both guessing and the threads that junk can take.
    """

    def __init__(self, rate: Rate, clock: Clock) -> None:
        refusal = f"The credential is not accepted, and the server takes {rate} such failures from one source."
        self._failures = Throttle(rate, clock, refusal=refusal)
        self._one_at_a_time = CapacityLimiter(1)
        self._proven: dict[object, None] = {}

    async def make(self, request: Request, check: Callable[[], T], *, fingerprint: bytes | None = None) -> T:
        """Run `check` in a thread. A credential whose fingerprint once passed answers only for its own failures."""
        source = fingerprint if fingerprint in self._proven else request.client and request.client.host
        try:
            passed = await to_thread.run_sync(
                check, limiter=self._one_at_a_time if self._failures.is_spent(source) else None
            )
        except (Unauthenticated, Denied):
            self._failures.take(source)
            raise
        if fingerprint:
            _remember(self._proven, fingerprint, None)
        return passed


def _remember(recent: dict[object, T], name: object, value: T) -> None:
    """Store a value, and forget the least recently used name if there are too many."""
    recent.pop(name, None)
    recent[name] = value
    if len(recent) > _MAX_REMEMBERED:
        del recent[next(iter(recent))]
