"""Connection pools whose sockets obey one total deadline for each exchange.

httpx times each read alone, so a reply that trickles in would never time out.
The sockets also note how far the exchange got, which httpx's errors do not say.
"""

import ssl
import threading
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import httpcore
import httpx

from router.runtime import forks
from router.runtime.interrupts import contextmanager, is_interrupt
from router.transport.network import Channel, context_for, is_https

_HANDSHAKE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "ACCESS_DENIED", "DECRYPT_ERROR")


@dataclass
class ExchangeState:
    """The deadline of one request and its reply, and how far they have got."""

    deadline: float
    """When the exchange must end, by `time.monotonic`."""
    tls_layers: int
    """How many TLS layers wrap the request itself. What is written under fewer is a proxy's CONNECT."""
    connected: bool = False
    """A new connection was tried, so none from the pool is to blame."""
    written: bool = False
    alert: str | None = None
    """Why the server refused the handshake, if it said so only after our side had finished."""


CURRENT_EXCHANGE: ContextVar[ExchangeState] = ContextVar("exchange")
"""The state of the exchange that this thread is making."""


def _remaining(timeout: float | None, expired: type[Exception]) -> float:
    left = CURRENT_EXCHANGE.get().deadline - time.monotonic()
    if left <= 0:
        raise expired("the deadline passed")
    return left if timeout is None else min(left, timeout)


class DeadlineBackend(httpcore.NetworkBackend):
    """Gives every socket operation only the time that is left."""

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        CURRENT_EXCHANGE.get().connected = True
        timeout = _remaining(timeout, httpcore.ConnectTimeout)
        return _Stream(httpcore.SyncBackend().connect_tcp(host, port, timeout, local_address, socket_options))


class _Stream(httpcore.NetworkStream):
    _SLICE_BYTES = 16384

    def __init__(self, inner: httpcore.NetworkStream, tls_layers: int = 0) -> None:
        self._inner = inner
        self._tls_layers = tls_layers
        self._answered = False

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            data = self._inner.read(max_bytes, _remaining(timeout, httpcore.ReadTimeout))
        except httpcore.ReadError as error:
            # In TLS 1.3 the server judges our certificate after we have begun to write, and reads none of that.
            reason = getattr(error.__cause__, "reason", None) or ""
            if not self._answered and "_ALERT_" in reason and any(alert in reason for alert in _HANDSHAKE_ALERTS):
                CURRENT_EXCHANGE.get().alert = reason.partition("_ALERT_")[2].lower().replace("_", " ")
            raise
        self._answered = True
        return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        exchange = CURRENT_EXCHANGE.get()
        if self._answered and not exchange.written and self._inner.get_extra_info("is_readable"):
            # The peer hung up after the pool looked. Unlike a WriteError, httpcore does not go on to read after this.
            raise httpcore.ReadError("the connection is stale")
        # The inner stream starts its timeout anew for each part that the peer accepts.
        for start in range(0, len(buffer), self._SLICE_BYTES):
            part = buffer[start : start + self._SLICE_BYTES]
            self._inner.write(part, _remaining(timeout, httpcore.WriteTimeout))
            exchange.written |= self._tls_layers == exchange.tls_layers

    def close(self) -> None:
        self._inner.close()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            timeout = _remaining(timeout, httpcore.ConnectTimeout)
        except httpcore.ConnectTimeout:
            self.close()
            raise
        return _Stream(self._inner.start_tls(ssl_context, server_hostname, timeout), self._tls_layers + 1)

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)


CONNECTIONS_PER_POOL = 32
"""httpcore's work for each request grows with the square of a pool's size, so more connections take more pools."""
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


def _keep_assigned_connections(pool: Any) -> None:
    """Stop one thread from closing, as expired, a connection that httpcore has given to another thread's request.

    The connection looks idle until that thread runs. If it is closed a moment later, the request has been sent, and
    its reply never comes. httpcore asks `has_expired` under the lock that also guards its requests.
    """
    create = pool.create_connection

    def create_connection(origin: httpcore.Origin) -> Any:
        connection = create(origin)
        has_expired = connection.has_expired
        connection.has_expired = lambda: (
            has_expired() and all(request.connection is not connection for request in pool._requests)
        )
        return connection

    pool.create_connection = create_connection


class ConnectionPools:
    """Keeps up to `connections` connections for each origin and channel."""

    def __init__(self, connections: int = CONNECTIONS_PER_POOL) -> None:
        starts = range(0, connections, CONNECTIONS_PER_POOL)
        self._sizes = [min(CONNECTIONS_PER_POOL, connections - start) for start in starts]
        self._start_empty()
        # Two processes that shared a connection would read each other's replies.
        forks.register(self, in_child=ConnectionPools._start_empty)

    def _start_empty(self) -> None:
        self.context = lru_cache(maxsize=64)(context_for)
        self._pools: dict[tuple[str, Channel, int], _Pool] = {}
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, origin: str, channel: Channel) -> Iterator[httpx.HTTPTransport]:
        """Lend a pool for an origin and channel, creating it at first use. Raises UnusableTls."""
        spare: dict[int, _Pool] = {}
        while True:
            with self._lock:
                number = self._choose(origin, channel) if len(self._sizes) > 1 else 0
                key = origin, channel, number
                if pool := self._pools.get(key) or spare.get(number):
                    pool.users += 1
                    if key not in self._pools or (len(self._sizes) > 1 and not number):
                        self._pools[key] = pool
                        self._close_idle()
                    break
            # Made outside the lock, since loading certificates is slow. It opens nothing, so a spare needs no closing.
            spare[number] = _Pool(self._make(origin, channel, self._sizes[number]))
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

    def _choose(self, origin: str, channel: Channel) -> int:
        """Return the number of the first pool with a free connection, or else of the one with the shortest queue."""
        loads = []
        for number, size in enumerate(self._sizes):
            pool = self._pools.get((origin, channel, number))
            if pool is None or pool.users < size:
                return number
            loads.append(pool.users / size)
        return loads.index(min(loads))

    def _close_idle(self) -> None:
        """Close unused pools. A rotated certificate, a caller's own, or a burst of calls leaves some behind."""
        long_ago = time.monotonic() - _IDLE_S
        for key in [key for key, pool in self._pools.items() if not pool.users and pool.used_at < long_ago]:
            self._pools.pop(key).connections.close()

    def _make(self, origin: str, channel: Channel, size: int) -> httpx.HTTPTransport:
        limits = httpx.Limits(max_connections=size, max_keepalive_connections=size, keepalive_expiry=_KEEP_ALIVE_S)
        # Loading the root certificates is slow, and plain HTTP has no use for them.
        context = self.context(channel.tls) if is_https(origin) else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        pool = httpx.HTTPTransport(verify=context, limits=limits, trust_env=False, proxy=self._proxy(channel))
        # httpx has no argument for this; the tests of slow replies fail if it stops working.
        pool._pool._network_backend = DeadlineBackend()
        # httpcore wraps this lock in Python code, where an interrupt would leave it locked.
        pool._pool._optional_thread_lock = threading.Lock()  # type: ignore[assignment]
        _keep_assigned_connections(pool._pool)
        return pool

    def _proxy(self, channel: Channel) -> httpx.Proxy | None:
        if channel.proxy is None:
            return None
        trust = replace(channel.tls, certificate=None, key=None, key_password=None)
        context = self.context(trust) if is_https(channel.proxy) else None
        return httpx.Proxy(channel.proxy, ssl_context=context, auth=channel.proxy_login)
