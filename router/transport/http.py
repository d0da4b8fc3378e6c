"""Sends one request and reads its reply, inside a deadline and a size cap.

This uses httpx's transport and not its client. The client keeps cookies between callers, logs URLs
with their keys, and reads proxies from the environment; the transport does none of these.
"""

import logging
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import httpx

from router.config.access import origin_of
from router.model.errors import CredentialUnavailable
from router.transport.network import Channel, Network, TlsMaterial, UnusableTls, is_https
from router.transport.pools import CONNECTIONS_PER_POOL, CURRENT_EXCHANGE, ConnectionPools, ExchangeState

_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "kg-api-router"}
_WITH_BODY = ("POST", "PUT", "PATCH")
_DEFAULT_CHANNEL = Channel()
_COMPRESSIONS = {"gzip", "x-gzip", "deflate", "br", "zstd", "compress"}
"""Any other Content-Encoding, such as `UTF-8`, is taken as a server's mistake, and the body as uncompressed."""
_SLICE_BYTES = 16384
_LAST_BYTES_S = 0.05
_PLAIN_URL = re.compile(r"(https?://[a-z0-9.-]+(?::[0-9]+)?)(?!.*/\.)(/[A-Za-z0-9._~!$&'()*+,;=:@/?%-]{0,8000})")
"""A URL that httpx would send unchanged. It is not parsed again, which saves about 5% of a call's time."""

# At DEBUG these print a reply's headers, where a provider may repeat a key. Other users of httpx keep their logs.
for _name in ("connection", "http11", "proxy"):
    logging.getLogger(f"httpcore.{_name}").addFilter(lambda _: CURRENT_EXCHANGE.get(None) is None)


class TransportError(Exception):
    """No whole reply came back. The message holds no URL, header or body."""

    def __init__(self, reason: str, *, sent: bool, too_large: bool = False) -> None:
        super().__init__(reason)
        self.too_large = too_large
        self.sent = sent
        """False only if the request certainly never left."""


@dataclass(frozen=True)
class HttpReply:
    """A whole reply, with its body decompressed."""

    status: int
    headers: Mapping[str, str]
    """Names in lower case."""
    body: bytes
    cut_short: str | None = None
    """Why a stream was not read to its end. Only a sender that gives `is_stream` gets such a reply."""


class Transport:
    """Sends requests. Each origin and channel has its own connections, so a slow provider starves no other."""

    def __init__(self, network: Network | None = None, connections: int = CONNECTIONS_PER_POOL) -> None:
        self.network = network or Network()
        self._pools = ConnectionPools(connections)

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
        on_chunk: Callable[[bytes], object] | None = None,
        until: Callable[[bytes], bool] | None = None,
        is_stream: Callable[[str], bool] | None = None,
    ) -> HttpReply:
        """Send once and follow no redirect. Raises TransportError. `on_chunk` is given the raw body as it arrives.

        `until` is given each chunk of an event stream. Once it returns True, reading stops and the reply is complete.
        `is_stream` is given a success's Content-Type. If it returns True, a reply that is cut short is still returned.
        """
        try:
            channel = self.network.complete(channel or _DEFAULT_CHANNEL, url)
        except CredentialUnavailable as error:
            raise TransportError(error.message[0].lower() + error.message[1:].rstrip("."), sent=False) from None
        tls_layers = is_https(url) + is_https(channel.proxy)
        token = CURRENT_EXCHANGE.set(ExchangeState(time.monotonic() + timeout_s, tls_layers))
        try:
            plain = None if channel.proxy else _PLAIN_URL.fullmatch(url)
            request = _request(method, url, plain, list(headers), body, timeout_s)
            with self._pools.lease(_parsed(plain[1])[1] if plain else origin_of(url), channel) as pool:
                return _exchange(pool, request, max_bytes, on_chunk, until, is_stream)
        except UnusableTls as error:
            failure = TransportError(str(error), sent=False)
        except TransportError as error:
            failure = error
            if isinstance(error.__context__, httpx.ProxyError):
                self.network.note_proxy_error(channel, error.__context__)
        finally:
            CURRENT_EXCHANGE.reset(token)
        # `from None` only hides the library's error, which may quote a header or the reply.
        failure.__context__ = None
        raise failure

    def check(self, tls: TlsMaterial) -> None:
        """Raise UnusableTls unless the certificates and the key can be loaded."""
        self._pools.context(tls)

    def close(self) -> None:
        self._pools.close()


@lru_cache(maxsize=1024)
def _parsed(origin: str) -> tuple[httpx.URL, str]:
    return httpx.URL(origin), origin_of(origin)


def _request(
    method: str,
    url: str,
    plain: re.Match[str] | None,
    headers: list[tuple[str, str]],
    body: bytes | None,
    timeout_s: float,
) -> httpx.Request:
    timeouts = {"pool": timeout_s, "connect": min(timeout_s, 10), "read": None, "write": None}
    try:
        address = _parsed(plain[1])[0] if plain else httpx.URL(url)
        extensions = {"timeout": timeouts, "target": plain[2].encode()} if plain else {"timeout": timeouts}
        whole = _with_defaults(method, address, headers, body)
        # Given a stream, httpx adds no header, and does not copy them all three times to find out which it should.
        return httpx.Request(
            method, address, headers=whole, stream=httpx.ByteStream(body or b""), extensions=extensions
        )
    except (httpx.InvalidURL, ValueError):
        raise TransportError("the URL or a header is malformed or too long", sent=False) from None


def _with_defaults(
    method: str, address: httpx.URL, headers: list[tuple[str, str]], body: bytes | None
) -> list[tuple[bytes, bytes]]:
    given = {name.lower() for name, _ in headers}
    headers += [pair for pair in _DEFAULT_HEADERS.items() if pair[0] not in given]
    if (body or method.upper() in _WITH_BODY) and given.isdisjoint(("content-length", "transfer-encoding")):
        headers.append(("Content-Length", str(len(body or b""))))
    host = [] if "host" in given else [(b"Host", address.netloc)]
    return host + [(name.encode("ascii"), value.encode()) for name, value in headers]


def _exchange(
    pool: httpx.HTTPTransport,
    request: httpx.Request,
    max_bytes: int,
    on_chunk: Callable[[bytes], object] | None,
    until: Callable[[bytes], bool] | None,
    is_stream: Callable[[str], bool] | None,
) -> HttpReply:
    try:
        response = _open(pool, request)
        try:
            headers = dict(response.headers.items())
            encoding = headers.get("content-encoding", "").strip().lower()
            chunks: Iterable[bytes] = cast(httpx.SyncByteStream, response.stream)
            if until and "text/event-stream" in headers.get("content-type", "").lower():
                chunks = _ending_at(until, chunks)
            if is_stream and response.is_success and is_stream(headers.get("content-type", "")):
                return HttpReply(response.status_code, headers, *_read_stream(chunks, encoding, max_bytes))
            body = _read(_reported_to(on_chunk, chunks) if on_chunk else chunks, encoding, max_bytes)
        finally:
            response.close()
    except (httpx.TransportError, OSError) as error:
        raise _explained(error, CURRENT_EXCHANGE.get()) from None
    return HttpReply(response.status_code, headers, body)


def _reported_to(on_chunk: Callable[[bytes], object], chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        on_chunk(chunk)
        yield chunk


def _ending_at(until: Callable[[bytes], bool], chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = iter(chunks)
    for chunk in rest:
        yield chunk
        if until(chunk):
            # A server that ends the stream at once keeps its connection for the next request.
            exchange = CURRENT_EXCHANGE.get()
            exchange.deadline = min(exchange.deadline, time.monotonic() + _LAST_BYTES_S)
            with suppress(httpx.TransportError, OSError):
                next(rest, None)
            return


def _open(pool: httpx.HTTPTransport, request: httpx.Request) -> httpx.Response:
    """Send the request, skipping pooled connections that prove dead before any of it is written."""
    exchange = CURRENT_EXCHANGE.get()
    for _ in range(CONNECTIONS_PER_POOL):
        try:
            return pool.handle_request(request)
        except (httpx.NetworkError, httpx.RemoteProtocolError):
            if exchange.written or exchange.connected:
                raise
    return pool.handle_request(request)


def _explained(error: Exception, exchange: ExchangeState) -> TransportError:
    """Translate an httpx error, and work out whether the request may have been sent."""
    if exchange.alert:
        return TransportError(f"the TLS handshake was refused ({exchange.alert})", sent=False)
    if isinstance(error, httpx.PoolTimeout):
        return TransportError("all connections to it are busy", sent=False)
    if isinstance(error, httpx.ProxyError):
        return TransportError(f"the proxy refused to connect (HTTP {str(error)[:3]})", sent=False)
    if isinstance(error, httpx.ConnectError):
        return TransportError(f"could not connect ({error})", sent=False)
    if isinstance(error, httpx.LocalProtocolError):
        return TransportError("the request is not valid HTTP", sent=False)
    late = isinstance(error, httpx.TimeoutException)
    if not exchange.written:
        return TransportError("connecting timed out" if late else "the connection broke before sending", sent=False)
    reason = "no whole reply came before the deadline" if late else "the connection broke before a whole reply came"
    return TransportError(reason, sent=True)


def _read(chunks: Iterable[bytes], encoding: str, max_bytes: int) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            break
    for layer in reversed(encoding.replace(",", " ").split()):
        if body and len(body) <= max_bytes and layer in _COMPRESSIONS:
            body = _inflate(bytes(body), layer, max_bytes + 1)
    if len(body) > max_bytes:
        raise TransportError(f"the reply is larger than the limit of {max_bytes:,} bytes", sent=True, too_large=True)
    return bytes(body)


def _read_stream(chunks: Iterable[bytes], encoding: str, max_bytes: int) -> tuple[bytes, str | None]:
    """Return what arrives within the deadline and the size cap, and why that is not all, if it is not."""
    if encoding in _COMPRESSIONS - {"gzip", "x-gzip"}:
        return _read(chunks, encoding, max_bytes), None
    body, inflater = bytearray(), zlib.decompressobj(zlib.MAX_WBITS | 32) if "gzip" in encoding else None
    try:
        for chunk in chunks:
            while chunk and len(body) <= max_bytes:
                if inflater and inflater.eof:
                    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if inflater else chunk
                chunk = inflater.unused_data if inflater else b""
            if len(body) > max_bytes:
                return bytes(body[:max_bytes]), f"it reached the limit of {max_bytes:,} bytes"
    except httpx.TimeoutException:
        return bytes(body), "it was still open at the deadline"
    except (httpx.TransportError, OSError):
        return bytes(body), "the connection broke"
    except zlib.error:
        raise TransportError("the reply's compression is damaged", sent=True) from None
    return bytes(body), "its compression ends early" if inflater and body and not inflater.eof else None


def _inflate(data: bytes, encoding: str, most: int) -> bytearray:
    """Decompress at most `most` bytes. httpx has no such bound, and 49 KB of gzip can be 50 MB."""
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise TransportError(f"the reply is compressed with {encoding}, which was not asked for", sent=True)
    bits = -zlib.MAX_WBITS if encoding == "deflate" and data[0] & 0x0F != 8 else zlib.MAX_WBITS | 32
    body, inflater, at = bytearray(), zlib.decompressobj(bits), 0
    try:
        # In slices, since zlib copies all the input that follows each of a gzip's members.
        while at < len(data) and len(body) < most:
            if time.monotonic() > CURRENT_EXCHANGE.get().deadline:
                raise TransportError("the reply was not decompressed before the deadline", sent=True)
            inflater = zlib.decompressobj(bits) if inflater.eof else inflater
            part = data[at : at + _SLICE_BYTES]
            body += inflater.decompress(part, most - len(body))
            at += len(part) - len(inflater.unused_data)
        if not inflater.eof and len(body) < most:
            raise zlib.error
    except zlib.error:
        raise TransportError("the reply's compression is damaged", sent=True) from None
    return body
