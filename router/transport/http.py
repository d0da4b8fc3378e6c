"""One request and its reply, inside a deadline and a size cap.

This uses httpx's transport and not its client. The client keeps cookies between callers, logs URLs
with their keys, and reads proxies from the environment; the transport does none of these.
"""

import ssl
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import httpx

from router.transport.deadline import DEADLINE, DeadlineBackend

_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "kg-api-router"}
_CONNECTIONS_PER_ORIGIN = 32


class TransportError(Exception):
    """No whole reply came back. The message holds no URL, header or body."""

    def __init__(self, reason: str, *, sent: bool, too_large: bool = False) -> None:
        super().__init__(reason)
        self.too_large = too_large
        self.sent = sent
        """False only if the request certainly never left."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    """Names in lower case."""
    body: bytes


@dataclass(frozen=True, kw_only=True)
class Channel:
    """How to connect. Each distinct channel to an origin has connections of its own."""

    pool: str = ""


def origin_of(url: str) -> str:
    """Scheme, host and port, spelt so that equal origins compare equal."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


class Transport:
    """Keeps a pool of connections for each origin, so that one slow provider cannot starve the others."""

    def __init__(self) -> None:
        self._pools: dict[str, httpx.HTTPTransport] = {}
        self._lock = threading.Lock()

    def send(
        self,
        method: str,
        url: str,
        *,
        headers: Iterable[tuple[str, str]] = (),
        body: bytes | None = None,
        timeout_s: float,
        max_bytes: int,
        channel: Channel | None = None,
    ) -> Reply:
        """Send once and follow no redirect. Raises TransportError."""
        token = DEADLINE.set(time.monotonic() + timeout_s)
        try:
            request = _request(method, url, list(headers), body, timeout_s)
            return _exchange(self._pool(origin_of(url)), request, max_bytes)
        finally:
            DEADLINE.reset(token)

    def close(self) -> None:
        with self._lock:
            while self._pools:
                self._pools.popitem()[1].close()

    def _pool(self, origin: str) -> httpx.HTTPTransport:
        with self._lock:
            if origin not in self._pools:
                limits = httpx.Limits(
                    max_connections=_CONNECTIONS_PER_ORIGIN, max_keepalive_connections=_CONNECTIONS_PER_ORIGIN
                )
                # Loading the root certificates is slow, and plain HTTP has no use for them.
                secure = origin.startswith("https:")
                context = _public_roots() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                pool = httpx.HTTPTransport(verify=context, limits=limits, trust_env=False)
                # httpx has no argument for this; the tests of dripping replies fail if it stops working.
                pool._pool._network_backend = DeadlineBackend()
                self._pools[origin] = pool
            return self._pools[origin]


@cache
def _public_roots() -> ssl.SSLContext:
    return httpx.create_ssl_context(trust_env=False)


def _request(
    method: str, url: str, headers: list[tuple[str, str]], body: bytes | None, timeout_s: float
) -> httpx.Request:
    given = {name.lower() for name, _ in headers}
    headers += [pair for pair in _DEFAULT_HEADERS.items() if pair[0] not in given]
    timeouts = {"pool": timeout_s, "connect": min(timeout_s, 10), "read": None, "write": None}
    try:
        encoded = [(name.encode("ascii"), value.encode()) for name, value in headers]
        return httpx.Request(method, url, headers=encoded, content=body, extensions={"timeout": timeouts})
    except (httpx.InvalidURL, ValueError):
        raise TransportError("the URL or a header is malformed or too long", sent=False) from None


def _exchange(pool: httpx.HTTPTransport, request: httpx.Request, max_bytes: int) -> Reply:
    try:
        response = pool.handle_request(request)
        try:
            encoding = response.headers.get("content-encoding", "").strip().lower()
            body = _read(response.iter_raw(), encoding, max_bytes)
        finally:
            response.close()
    except httpx.PoolTimeout:
        raise TransportError("all connections to it are busy", sent=False) from None
    except httpx.ConnectTimeout:
        raise TransportError("connecting timed out", sent=False) from None
    except (httpx.ConnectError, httpx.ProxyError) as error:
        raise TransportError(f"could not connect ({error})", sent=False) from None
    except httpx.LocalProtocolError:
        raise TransportError("the request is not valid HTTP", sent=False) from None
    except httpx.TimeoutException:
        raise TransportError("no whole reply came before the deadline", sent=True) from None
    except (httpx.TransportError, OSError):
        raise TransportError("the connection broke before a whole reply came", sent=True) from None
    return Reply(response.status_code, dict(response.headers.items()), body)


def _read(chunks: Iterator[bytes], encoding: str, max_bytes: int) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            break
    if body and len(body) <= max_bytes and encoding in ("gzip", "x-gzip", "deflate"):
        body = _inflate(bytes(body), encoding, max_bytes + 1)
    if len(body) > max_bytes:
        raise TransportError(f"the reply is larger than the limit of {max_bytes:,} bytes", sent=True, too_large=True)
    return bytes(body)


def _inflate(data: bytes, encoding: str, most: int) -> bytearray:
    """httpx would inflate without a bound: 49 KB of gzip can be 50 MB."""
    headless = encoding == "deflate" and data[0] & 0x0F != 8
    body = bytearray()
    try:
        while data and len(body) < most:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS if headless else zlib.MAX_WBITS | 32)
            body += inflater.decompress(data, most - len(body))
            if not inflater.eof and len(body) < most:
                raise zlib.error
            data = inflater.unused_data
    except zlib.error:
        raise TransportError("the reply's compression is damaged", sent=True) from None
    return body
