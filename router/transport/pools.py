"""A pool of connections for each origin and channel."""

import ssl
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import httpx

from router.runtime import forks
from router.runtime.interrupts import contextmanager, is_interrupt
from router.transport.channel import Channel, context_for
from router.transport.deadline import DeadlineBackend

CONNECTIONS_PER_POOL = 32
_KEEP_ALIVE_S = 4
"""Apache and Node hang up after five seconds; a request sent at that moment has an unknown outcome."""
_IDLE_S = 60


@dataclass
class _Pool:
    connections: httpx.HTTPTransport
    users: int = 0
    used_at: float = 0
    retired: bool = False
    """No new request gets it, and its last user closes it."""


class Pools:
    def __init__(self) -> None:
        self.context = lru_cache(maxsize=64)(context_for)
        self._pools: dict[tuple[str, Channel], _Pool] = {}
        self._lock = threading.Lock()
        # Two processes that shared a connection would read each other's replies.
        forks.register(self, in_child=Pools.__init__)

    @contextmanager
    def lease(self, origin: str, channel: Channel) -> Iterator[httpx.HTTPTransport]:
        """Raises UnusableTls."""
        key = origin, channel
        # Made outside the lock, since loading certificates is slow. It opens nothing, so a spare needs no closing.
        pool = self._pools.get(key) or _Pool(self._make(origin, channel))
        with self._lock:
            if key not in self._pools:
                self._close_idle()
            pool = self._pools.setdefault(key, pool)
            pool.users += 1
        try:
            yield pool.connections
        except BaseException as error:
            # An interrupt inside httpcore can leave a connection taken for good, or with a reply half read.
            with self._lock:
                if is_interrupt(error) and self._pools.get(key) is pool:
                    del self._pools[key]
                    pool.retired = True
            raise
        finally:
            with self._lock:
                pool.users -= 1
                pool.used_at = time.monotonic()
                if pool.retired and not pool.users:
                    pool.connections.close()

    def close(self) -> None:
        with self._lock:
            while self._pools:
                self._pools.popitem()[1].connections.close()
        self.context.cache_clear()

    def _close_idle(self) -> None:
        """Each rotated certificate, and each caller with one of their own, leaves a pool behind."""
        long_ago = time.monotonic() - _IDLE_S
        for key in [key for key, pool in self._pools.items() if not pool.users and pool.used_at < long_ago]:
            self._pools.pop(key).connections.close()

    def _make(self, origin: str, channel: Channel) -> httpx.HTTPTransport:
        limits = httpx.Limits(
            max_connections=CONNECTIONS_PER_POOL,
            max_keepalive_connections=CONNECTIONS_PER_POOL,
            keepalive_expiry=_KEEP_ALIVE_S,
        )
        # Loading the root certificates is slow, and plain HTTP has no use for them.
        context = self.context(channel.tls) if origin.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        pool = httpx.HTTPTransport(verify=context, limits=limits, trust_env=False, proxy=self._proxy(channel))
        # httpx has no argument for this; the tests of dripping replies fail if it stops working.
        pool._pool._network_backend = DeadlineBackend()
        # httpcore wraps this lock in Python code, where an interrupt would leave it locked.
        pool._pool._optional_thread_lock = threading.Lock()  # type: ignore[assignment]
        return pool

    def _proxy(self, channel: Channel) -> httpx.Proxy | None:
        if channel.proxy is None:
            return None
        trust = replace(channel.tls, certificate=None, key=None, key_password=None)
        context = self.context(trust) if channel.proxy.lower().startswith("https:") else None
        return httpx.Proxy(channel.proxy, ssl_context=context, auth=channel.proxy_login)
