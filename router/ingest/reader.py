"""Fetching the bytes of a spec or manifest, from a file or a URL."""

import os
import stat
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from router.model.errors import InvalidSpec
from router.openapi.limits import MAX_DOCUMENT_BYTES
from router.transport import Transport, TransportError, origin_of

_MOST_REDIRECTS = 5
_ACCEPT = ("Accept", "application/json, application/yaml, text/yaml, */*;q=0.5")


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def locate(source: str | os.PathLike[str], beside: str | None = None) -> str:
    """An absolute path or URL. Whatever a URL names is a URL too, never a file."""
    text = os.fspath(source)
    try:
        if not text.isprintable() or (is_url(text) and not origin_of(text)):
            raise ValueError
    except ValueError:
        raise InvalidSpec(f"{shown(text)!r} is no path or URL.", hint="Check how it is written.") from None
    if beside and is_url(beside):
        return urljoin(beside, text)
    if is_url(text):
        return text
    if beside:
        text = text.replace("\\", "/")
    return os.path.normpath((Path(beside).parent if beside else Path.cwd()) / os.path.expanduser(text))  # noqa: PTH111


def shown(location: str) -> str:
    """For messages: a URL without its query or password, and a path as short as it can be."""
    if is_url(location):
        scheme, _, rest = location.partition("?")[0].partition("://")
        host, slash, path = rest.partition("/")
        return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
    return location.removeprefix(f"{Path.cwd()}{os.sep}")


class Reader:
    """Raises InvalidSpec with the cause if there is nothing to read."""

    def __init__(self, transport: Transport, timeout_s: float) -> None:
        self._transport = transport
        self._timeout_s = timeout_s

    def read(self, location: str) -> bytes:
        try:
            return self._fetch(location) if is_url(location) else _read_file(Path(location))
        except (OSError, ValueError, TransportError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InvalidSpec(f"{shown(location)} cannot be read: {cause}.", hint="Check the path or URL.") from None

    def _fetch(self, url: str) -> bytes:
        if "@" in urlsplit(url).netloc:
            raise ValueError("a URL may not hold a user or password")
        for _ in range(_MOST_REDIRECTS):
            reply = self._transport.send(
                "GET", url, headers=[_ACCEPT], timeout_s=self._timeout_s, max_bytes=MAX_DOCUMENT_BYTES
            )
            if reply.status == 200:
                return reply.body
            if not (300 <= reply.status < 400 and "location" in reply.headers):
                raise ValueError(f"the server answered HTTP {reply.status}")
            target = urljoin(url, reply.headers["location"])
            if not is_url(target) or origin_of(target) != origin_of(url):
                raise ValueError(f"it redirects to another origin; name {shown(target)} itself if you trust it")
            url = target
        raise ValueError(f"it redirects more than {_MOST_REDIRECTS} times")


def _read_file(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if status.st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    return path.read_bytes()
