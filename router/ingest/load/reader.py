"""Reads the bytes of a spec or manifest from a file or a URL, and remembers what it read."""

import hashlib
import os
import re
import stat
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from router.config.access import is_url
from router.config.manifest import Manifest
from router.config.settings import IngestSettings
from router.formats import Format
from router.ingest.load import unsupported
from router.ingest.load.endpoints import Connect
from router.ingest.load.uploads import FILES, UPLOADS, Uploads
from router.model.errors import CredentialUnavailable, InvalidSpec
from router.openapi.limits import MAX_DOCUMENT_BYTES
from router.transport import HttpReply, Transport, TransportError, origin_of

Inputs = dict[str, tuple[str, str | None] | None]
"""The SHA-256 and ETag of each location that was read, or None where reading failed."""

_MAX_REDIRECTS = 5
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body|form|script|meta|!--)", re.IGNORECASE)
_ACCEPT = ("Accept", "application/json, application/yaml, text/yaml, */*;q=0.5")
_ACCEPT_NO_STREAM = ("Accept", "application/json, application/yaml, text/yaml, application/*;q=0.5, text/plain;q=0.5")
_OUTSIDE_HINT = "Submit the spec's text, or ask an operator to add its URL to `allowed_spec_urls` under [server]."
_SIGN_IN_HINT = "If it is a sign-in page, give its credential under [[ingest.credentials]] in router.toml."
_CREDENTIAL_HINT = "Check its credential under [[ingest.credentials]] in router.toml."


class _Declined(ValueError):
    """The server is working, and gives no document."""


class _CredentialRefused(_Declined):
    """The server wants a credential, or another one."""


class _Redirected(_Declined):
    """The server points to another origin, as it does to have a person sign in."""


class _NotAllowed(ValueError):
    """A submission names a place that the operator has not allowed."""


def locate(source: str | os.PathLike[str], beside: str | None = None) -> str:
    """Return an absolute path or URL. A reference that is `beside` a URL is always a URL, never a file."""
    text = os.fspath(source)
    try:
        if not text.isprintable() or (is_url(text) and not origin_of(text)):
            raise ValueError
    except ValueError:
        raise InvalidSpec(f"{shown(text)!r} is not a valid path or URL.", hint="Check how it is written.") from None
    if beside and is_url(beside):
        return urljoin(beside, text)
    if is_url(text):
        return text
    if beside:
        text = text.replace("\\", "/")
    return os.path.normpath((Path(beside).parent if beside else Path.cwd()) / os.path.expanduser(text))  # noqa: PTH111


def relative_reference(location: str, manifest: Path) -> str:
    """Return the path by which a manifest refers to a file. It is the reverse of `locate`."""
    relative = Path(os.path.relpath(location, manifest.parent)).as_posix()
    return f"./{relative}" if relative.startswith("~") else relative


def shown(location: str) -> str:
    """Return a location as messages show it: a URL without its query or password, or a short path."""
    if location.startswith(UPLOADS):
        return location.removeprefix(FILES).removeprefix(UPLOADS)
    if is_url(location):
        scheme, _, rest = location.partition("?")[0].partition("://")
        host, slash, path = rest.partition("/")
        return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
    return location.removeprefix(f"{Path.cwd()}{os.sep}")


class SourceReader:
    """Reads files and URLs for one run. Raises InvalidSpec, with the cause, for whatever cannot be read."""

    def __init__(
        self,
        transport: Transport,
        settings: IngestSettings,
        read_secret: Callable[[str], str],
        connect: Connect | None = None,
    ) -> None:
        self._connect = connect
        self._transport = transport
        self._settings = settings
        self._read_secret = read_secret
        self._inputs: Inputs = {}
        self._fetched: dict[str, HttpReply] = {}
        self._fingerprints: Inputs = {}
        self._bases: Sequence[str] | None = None
        self.uploads = Uploads()

    @property
    def is_confined(self) -> bool:
        return self._bases is not None

    def confined(self, bases: Sequence[str], uploads: Mapping[str, bytes]) -> "SourceReader":
        """Return a new reader that opens no file, and fetches only from below these URLs."""
        reader = SourceReader(self._transport, self._settings, self._read_secret, self._connect)
        reader._bases, reader.uploads = bases, Uploads(uploads)
        return reader

    def read(self, location: str) -> bytes:
        if self.is_confined and location.startswith(UPLOADS):
            if (upload := self.uploads.find(location)) is None:
                raise InvalidSpec(f"{shown(location)} was not submitted.", hint="Add it to the spec's other files.")
            return upload
        self._inputs[location] = None
        try:
            self._require_allowed(location)
            reply = (self._fetched.pop(location, None) or self._fetch(location)) if is_url(location) else None
            data = reply.body if reply else _read_file(Path(location))
        except _Redirected as error:
            hint = f"{_SIGN_IN_HINT} If the spec has moved, name its new URL."
            raise InvalidSpec(f"{shown(location)} cannot be read: {error}.", hint=hint, redirected=True) from None
        except (OSError, ValueError, TransportError, CredentialUnavailable) as error:
            raise _unreadable(location, error, "Check the path or URL.") from None
        # A web page is reported as one, whatever the location's extension suggests.
        if kind := unsupported.unsupported_kind("" if _WEB_PAGE.match(data) else location, data):
            raise InvalidSpec(f"{shown(location)} is {kind}, which is not supported.", hint=unsupported.HINT)
        if _WEB_PAGE.match(data):
            message = f"{shown(location)}, line 1: this is a web page, not a spec."
            raise InvalidSpec(message, hint=_SIGN_IN_HINT, web_page=True, line=1)
        self._inputs[location] = hashlib.sha256(data).hexdigest(), reply.headers.get("etag") if reply else None
        return data

    def peek(self, url: str, format_name: str) -> bytes:
        """Return what a GET gives, which is kept for the next `read`, or nothing if the server declines it.

        An outage raises InvalidSpec. It does not show that the URL is an endpoint, which would be sent a credential.
        """
        try:
            self._require_allowed(url)
            self._fetched[url] = self._fetched.get(url) or self._fetch(url, accept=_ACCEPT_NO_STREAM)
        except _Declined:
            return b""
        except (ValueError, TransportError, CredentialUnavailable) as error:
            hint = f"Check the URL and the server. With `format: {format_name}` in a manifest, no GET is sent."
            raise _unreadable(url, error, hint) from None
        return self._fetched[url].body

    def discover(self, url: str, kind: Format, manifest: Manifest, *, is_remote: bool) -> bytes:
        """Have a running API describe itself. `is_remote` says that its manifest came over the network."""
        assert self._connect
        try:
            self._require_allowed(url)
            return kind.discover(self._connect(manifest, url, is_remote, self._credential(url)), shown(url))
        except (ValueError, TransportError, CredentialUnavailable) as error:
            hint = "Check the URL, and that the server is running."
            advice = "Check the manifest's credential, or give one under [[ingest.credentials]] in router.toml."
            raise _unreadable(url, error, hint, credential_hint=advice) from None

    def take_inputs(self) -> Inputs:
        """Return the fingerprints of what was read since the last call, and start a new list."""
        inputs, self._inputs = self._inputs, {}
        return inputs

    def unchanged(self, inputs: Inputs) -> Inputs | None:
        """Return the inputs with today's ETags, or None if one changed. Downloads are kept for the next `read`."""
        self._fetched.clear()
        today: Inputs = {}
        for location, seen in inputs.items():
            # Specs share parts, and each is asked for once.
            if location not in self._fingerprints:
                self._fingerprints[location] = self._fingerprint(location, seen)
            today[location] = now = self._fingerprints[location]
            if (now and now[0]) != (seen and seen[0]):
                return None
        return today

    def _fingerprint(self, location: str, seen: tuple[str, str | None] | None) -> tuple[str, str | None] | None:
        try:
            self._require_allowed(location)
            if not is_url(location):
                return hashlib.sha256(_read_file(Path(location))).hexdigest(), None
            reply = self._fetch(location, etag=seen[1] if seen else None)
        except (OSError, ValueError, TransportError, CredentialUnavailable):
            return None
        if reply.status == 304:
            return seen
        self._fetched[location] = reply
        return hashlib.sha256(reply.body).hexdigest(), reply.headers.get("etag")

    def _require_allowed(self, location: str) -> None:
        if self._bases is None:
            return
        # Some servers read a backslash as a slash, drop what follows a semicolon, or decode twice.
        plain = is_url(location) and not re.search(r"\\|\.\.;|%2e|%2f|%5c", unquote(urlsplit(location).path).lower())
        if not (plain and any(is_below(location, base) for base in self._bases)):
            raise _NotAllowed("a submission may not read files, and may fetch only from below the allowed URLs")

    def _fetch(self, url: str, etag: str | None = None, accept: tuple[str, str] = _ACCEPT) -> HttpReply:
        if "@" in urlsplit(url).netloc:
            raise ValueError("a URL may not hold a user or password")
        for _ in range(1 + _MAX_REDIRECTS):
            headers = [accept, *self._credential(url), *([("If-None-Match", etag)] if etag else [])]
            reply = self._transport.send(
                "GET", url, headers=headers, timeout_s=self._settings.timeout_s, max_bytes=MAX_DOCUMENT_BYTES
            )
            if reply.status == 200 or (reply.status == 304 and etag):
                return reply
            if not (300 <= reply.status < 400 and "location" in reply.headers):
                is_outage = reply.status == 429 or (reply.status >= 500 and reply.status != 501)
                error = _CredentialRefused if reply.status in (401, 403) else ValueError if is_outage else _Declined
                raise error(f"the server answered HTTP {reply.status}")
            target = urljoin(url, reply.headers["location"])
            if not is_url(target) or origin_of(target) != origin_of(url):
                # What follows the path may be a token.
                raise _Redirected(f"it redirects to another origin, {shown(re.split('[?#;]', target)[0])[:200]}")
            self._require_allowed(target)
            url = target
        raise ValueError(f"it redirects more than {_MAX_REDIRECTS} times")

    def _credential(self, url: str) -> list[tuple[str, str]]:
        fitting = [entry for entry in self._settings.credentials if is_below(url, entry.url)]
        if not fitting:
            return []
        source = max(fitting, key=lambda entry: len(entry.url))
        secret = self._read_secret(source.credential)
        if source.auth == "basic":
            return [("Authorization", f"Basic {b64encode(secret.encode()).decode()}")]
        if source.auth == "bearer":
            return [("Authorization", f"Bearer {secret}")]
        return [(source.auth.partition(":")[2], secret)]


def _unreadable(location: str, error: Exception, hint: str, credential_hint: str = _CREDENTIAL_HINT) -> InvalidSpec:
    """Return the error for a source that cannot be read. `hint` is for causes that have no hint of their own."""
    if isinstance(error, _NotAllowed):
        hint = _OUTSIDE_HINT
    elif isinstance(error, _CredentialRefused | CredentialUnavailable):
        hint = credential_hint
    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
    return InvalidSpec(f"{shown(location)} cannot be read: {cause}.", hint=hint)


def is_below(url: str, base: str) -> bool:
    path = unquote(urlsplit(url).path)
    inside = f"{path}/".startswith(f"{unquote(urlsplit(base).path).rstrip('/')}/") and ".." not in path.split("/")
    return inside and origin_of(url) == origin_of(base)


def _read_file(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if status.st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    return path.read_bytes()
