"""A cache of values that expire, in which only one thread at a time fetches each key."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from router.model.clock import Clock
from router.model.errors import CredentialUnavailable

_MOST_KEPT = 10_000
T = TypeVar("T")


@dataclass
class _Fetch:
    done: threading.Event = field(default_factory=threading.Event)
    error: CredentialUnavailable | None = None


class ExpiringCache(Generic[T]):
    """Keeps tokens or secrets until they expire. `source` names their origin in errors."""

    def __init__(self, clock: Clock, source: str) -> None:
        self._clock = clock
        self._source = source
        self._kept: dict[Hashable, tuple[T, float]] = {}
        self._fetches: dict[Hashable, _Fetch] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, fetch: Callable[[], tuple[T, float]], deadline: float) -> T:
        """Return the cached value, or else call `fetch`, which returns a value and its lifetime in seconds."""
        while True:
            with self._lock:
                if (kept := self._kept.get(key)) and self._now() < kept[1]:
                    return kept[0]
                running = self._fetches.get(key)
                if running is None:
                    own = self._fetches[key] = _Fetch()
            if running is None:
                return self._fetch(key, fetch, own, deadline)
            if not running.done.wait(deadline - time.monotonic()):
                raise CredentialUnavailable(
                    f"{self._source} did not answer before the deadline.", hint="Try again, or allow more time."
                )
            if error := running.error:
                raise type(error)(error.message, hint=error.hint)

    def drop(self, key: Hashable, value: T) -> None:
        """Forget a value, unless another thread has already replaced it with a fresh one."""
        with self._lock:
            if (kept := self._kept.get(key)) and kept[0] is value:
                del self._kept[key]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()

    def _fetch(self, key: Hashable, fetch: Callable[[], tuple[T, float]], own: _Fetch, deadline: float) -> T:
        started = self._now()
        try:
            value, lasts_s = fetch()
            with self._lock:
                self._kept.pop(key, None)
                self._kept[key] = value, started + lasts_s
                self._trim(started)
            return value
        except CredentialUnavailable as error:
            # Those who wait share the failure, unless it came of this caller's own short deadline.
            own.error = error if time.monotonic() < deadline else None
            raise
        finally:
            with self._lock:
                del self._fetches[key]
            own.done.set()

    def _trim(self, now: float) -> None:
        while self._kept:
            oldest = next(iter(self._kept))
            if len(self._kept) <= _MOST_KEPT and now < self._kept[oldest][1]:
                return
            del self._kept[oldest]

    def _now(self) -> float:
        return self._clock.now().timestamp()
