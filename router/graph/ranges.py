"""Reading byte ranges of a `.rete` file, on disk or at a URL. Each range is counted, and checked before it is used."""

import json
import os
import re
import stat
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from router.config.access import LOOPBACK, is_url
from router.graph.rete_format import BLOCK_BYTES, FOOTER, MAGIC, MARKER, block_checksums
from router.model.errors import (
    Conflict,
    Denied,
    InvalidArguments,
    NotFound,
    QueryLimit,
    RouterError,
    Unauthenticated,
    UpstreamFailed,
)
from router.model.graph import FetchStats
from router.transport import HttpReply, Transport, TransportError, origin_of

TOKEN_VARIABLE = "ROUTER_CATALOG_TOKEN"
_HEADER_BYTES = 1024
_LONGEST_READ = 1 << 28
_ERROR_PAGE_BYTES = 65_536
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18})", re.ASCII)


class _OnDisk:
    """A file that stays open, so that another one renamed into its place does not disturb the reader."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise InvalidArguments(f"{path} is not a file.", hint="Name a file that `router export` wrote.")
            self._file = path.open("rb", buffering=0)
        except FileNotFoundError:
            raise NotFound(f"There is no file {path}.", hint="Write one with `router export -o FILE.rete`.") from None
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None

    def read(self, offset: int, length: int, _timeout_s: float) -> tuple[bytes, int, object]:
        """Return the bytes, the size of the file, and a value that changes when the file does."""
        try:
            content = os.pread(self._file.fileno(), length, offset)
            status = os.fstat(self._file.fileno())
        except OSError as error:
            raise self._unreadable(error) from None
        return content, status.st_size, status.st_mtime_ns

    def close(self) -> None:
        self._file.close()

    def _unreadable(self, error: Exception) -> RouterError:
        return InvalidArguments(f"{self.name} cannot be read: {error}.", hint="Check the path and its permissions.")


class _AtUrl:
    """A file on a server that honours `Range`."""

    def __init__(self, url: str, token: str | None) -> None:
        hint = "Write https://router.example.com/catalog.rete."
        try:
            parts = urlsplit(url)
            origin_of(url)
        except ValueError:
            raise InvalidArguments("The catalog's URL is malformed.", hint=hint) from None
        if not parts.hostname or "@" in parts.netloc:
            raise InvalidArguments("The catalog's URL needs a host, and no login.", hint=hint)
        # The query is left out of messages, since a signed URL keeps its secret there.
        self.name = f"{parts.scheme}://{parts.netloc}{parts.path}"
        self._url = url.partition("#")[0]
        self._headers = {"accept-encoding": "identity"}
        token = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
        if not (isinstance(token, str) and token.isascii() and token.strip().isprintable()):
            raise InvalidArguments("The token is malformed.", hint="Give a key or a JWT, as one line of text.")
        if token.strip():
            if parts.scheme == "http" and parts.hostname not in LOOPBACK:
                hint = f"Use https, or unset {TOKEN_VARIABLE}."
                raise InvalidArguments("Plain HTTP would expose the token, so it goes only to loopback.", hint=hint)
            self._headers["authorization"] = f"Bearer {token.strip()}"
        self._transport = Transport()

    def read(self, offset: int, length: int, timeout_s: float) -> tuple[bytes, int, object]:
        """Return the bytes, the size of the file, and a value that changes when the file does."""
        headers = self._headers | {"range": f"bytes={offset}-{offset + length - 1}"}
        try:
            reply = self._transport.send(
                "GET", self._url, headers=headers.items(), timeout_s=timeout_s, max_bytes=max(length, _ERROR_PAGE_BYTES)
            )
        except TransportError as error:
            if error.too_large:
                raise self._ignores_range() from None
            hint = "Check the URL. A router builds the file at the first request, so try again or allow more time."
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                hint = "Check the host name. For a private certificate authority, name its PEM file in SSL_CERT_FILE."
            raise UpstreamFailed(f"{self.name} cannot be read: {error}.", hint=hint, attempts=()) from None
        if reply.status != 206:
            raise self._refusal(reply, offset)
        found = _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", ""))
        if not found or (int(found[1]), int(found[2]) + 1) != (offset, offset + len(reply.body)):
            raise self._ignores_range()
        return reply.body, int(found[3]), _validator(reply.headers)

    def close(self) -> None:
        self._transport.close()

    def _ignores_range(self) -> RouterError:
        message = f"The server of {self.name} does not answer with the range of bytes that was asked for."
        return UpstreamFailed(message, hint="Check the URL, or download the file and open its path.", attempts=())

    def _refusal(self, reply: HttpReply, offset: int) -> RouterError:
        message = f"{self.name} answered with HTTP {reply.status}."
        if reply.status == 200:
            return self._ignores_range()
        if reply.status == 416:
            return _changed(self.name) if offset else _not_rete(self.name)
        if reply.status == 401:
            return Unauthenticated(message, hint=f"Set {TOKEN_VARIABLE} to a key or a JWT that the server trusts.")
        if reply.status == 403:
            return Denied(message, hint="Use a token that may read the catalog, and whose agent is not suspended.")
        if reply.status == 404:
            return NotFound(message, hint="Check the URL. A router offers the file at /catalog.rete.")
        if reason := _routers_reason(reply.body):
            return UpstreamFailed(f"{message} {reason}", hint="Tell the router's operator.", attempts=())
        hints = {3: "Redirects are not followed, so give the final URL.", 5: "Try again, or read the server's log."}
        hint = hints.get(reply.status // 100, "Request the URL with another client to read the server's reason.")
        return UpstreamFailed(message, hint=hint, attempts=())


class RangeReader:
    """One version of one file. A read fails if the file has changed since it was opened, or the range is damaged."""

    def __init__(self, source: str | os.PathLike[str], token: str | None, timeout_s: float) -> None:
        self._source = _AtUrl(source, token) if isinstance(source, str) and is_url(source) else _OnDisk(Path(source))
        self.name = self._source.name
        self.checksums = b""
        """Empty for a file that an earlier release or another program wrote."""
        self._beginning = b""
        """The engine keeps what it reads, but asks a second time for the header and the card."""
        try:
            self._open(time.monotonic() + timeout_s)
        except BaseException:
            self.close()
            raise

    @property
    def fetched(self) -> FetchStats:
        return FetchStats(bytes=self._bytes, requests=self._requests, file_bytes=self._file_bytes)

    def read_at(self, offset: int, length: int, *, deadline: float) -> bytes:
        """Return a range of the file's content, which excludes the trailer of checksums."""
        if not 0 <= offset <= offset + length <= self.size:
            raise self.damaged("it points beyond its own end")
        if offset + length <= len(self._beginning):
            return self._beginning[offset : offset + length]
        content = self._checked(offset, length, deadline)
        if offset == 0:
            self._beginning = content
        return content

    def damaged(self, reason: str) -> RouterError:
        hint = "Export or copy it again. If it was replaced while it was being read, open it again."
        return InvalidArguments(f"{self.name} is damaged: {reason}.", hint=hint)

    def close(self) -> None:
        self._source.close()

    def _checked(self, offset: int, length: int, deadline: float) -> bytes:
        """Fetch whole blocks, since those have checksums."""
        if not (self.checksums and length):
            return self._fetch(offset, length, deadline)
        first, last = offset // BLOCK_BYTES, _blocks(offset + length)
        start = first * BLOCK_BYTES
        content = self._fetch(start, min(last * BLOCK_BYTES, self.size) - start, deadline)
        if block_checksums(content) != self.checksums[4 * first : 4 * last]:
            raise self.damaged("a block does not match its checksum")
        return content[offset - start : offset - start + length]

    def _open(self, deadline: float) -> None:
        header, self._file_bytes, self._version = self._source.read(0, len(MAGIC), deadline - time.monotonic())
        self._bytes, self._requests, self.size = len(header), 1, self._file_bytes
        if header != MAGIC:
            raise _not_rete(self.name)
        footer = self._fetch(self.size - FOOTER.size, FOOTER.size, deadline) if self.size > _HEADER_BYTES else b""
        if not footer.endswith(MAGIC):
            raise self.damaged("its end is missing")
        size, checksum, marker = FOOTER.unpack(footer)
        if marker == MARKER:
            if size + 4 * _blocks(size) + FOOTER.size != self._file_bytes:
                raise self.damaged("it does not have the length that it states")
            self.size, self.checksums = size, self._fetch(size, 4 * _blocks(size), deadline)
            if zlib.crc32(self.checksums) != checksum:
                raise self.damaged("its table of checksums is wrong")

    def _fetch(self, offset: int, length: int, deadline: float) -> bytes:
        if not length:
            return b""
        if length > _LONGEST_READ:
            raise QueryLimit(f"The query needs more than {_LONGEST_READ:,} bytes of the file at once.", limit="size")
        if (timeout_s := deadline - time.monotonic()) <= 0:
            raise QueryLimit("The time ran out while the file was being read.", hint="Allow more time.", limit="time")
        content, size, version = self._source.read(offset, length, timeout_s)
        self._bytes += len(content)
        self._requests += 1
        if (size, version) != (self._file_bytes, self._version):
            raise _changed(self.name)
        if len(content) != length:
            raise self.damaged("fewer bytes came back than were asked for")
        return content


def _blocks(size: int) -> int:
    return -(-size // BLOCK_BYTES)


def _validator(headers: Mapping[str, str]) -> str | None:
    """Replicas that hold the same bytes agree on the ETag, but not on the date."""
    return headers.get("etag") or headers.get("last-modified")


def _routers_reason(body: bytes) -> str:
    """Return what a router's problem details say, or nothing for any other page."""
    try:
        problem = json.loads(body)
        return f"{problem['detail']} {problem['hint']}"[:500]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _changed(name: str) -> RouterError:
    return Conflict(f"{name} has changed since it was opened.", hint="Open it again.")


def _not_rete(name: str) -> RouterError:
    return InvalidArguments(f"{name} is not a .rete file.", hint="Write one with `router export -o FILE.rete`.")
