"""A total deadline for one exchange. httpx times each read alone, so a dripping reply never times out.

The sockets also note how far the exchange got, which httpx's errors do not say.
"""

import ssl
import time
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpcore

_HANDSHAKE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "ACCESS_DENIED", "DECRYPT_ERROR")


@dataclass
class ExchangeState:
    ends: float
    """By `time.monotonic`."""
    tls_layers: int
    """Those around the request itself. What is written under fewer is a proxy's CONNECT."""
    connected: bool = False
    """A new connection was tried, so none from the pool is to blame."""
    written: bool = False
    alert: str | None = None
    """Why the server refused the handshake, if it said so only after our side had finished."""


PASSAGE: ContextVar[ExchangeState] = ContextVar("passage")
"""Of the exchange on this thread."""


def _remaining(timeout: float | None, expired: type[Exception]) -> float:
    left = PASSAGE.get().ends - time.monotonic()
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
        PASSAGE.get().connected = True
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
            if not self._answered and "_ALERT_" in reason and any(one in reason for one in _HANDSHAKE_ALERTS):
                PASSAGE.get().alert = reason.partition("_ALERT_")[2].lower().replace("_", " ")
            raise
        self._answered = True
        return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        passage = PASSAGE.get()
        if self._answered and not passage.written and self._inner.get_extra_info("is_readable"):
            # The peer hung up after the pool looked. Unlike a WriteError, httpcore does not go on to read after this.
            raise httpcore.ReadError("the connection is stale")
        # The inner stream starts its timeout anew for each part that the peer accepts.
        for start in range(0, len(buffer), self._SLICE_BYTES):
            part = buffer[start : start + self._SLICE_BYTES]
            self._inner.write(part, _remaining(timeout, httpcore.WriteTimeout))
            passage.written |= self._tls_layers == passage.tls_layers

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
