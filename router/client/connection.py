"""Requests to the router's server, each sent once, and the JSON in which values and errors travel."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from router.client.events import EventReader
from router.config.access import LOOPBACK
from router.exact import exactjson, typed
from router.model.errors import InvalidArguments, InvalidSettings, OutcomeUnknown, RouterError, UpstreamFailed
from router.model.results import Answer, Attempt, Step, Write
from router.transport import Channel, HttpReply, TlsMaterial, Transport, TransportError, UnusableTls, origin_of

T = TypeVar("T")
_MAY_WRITE = ("call", "resume", "confirm", "execute", "ask")
"""The routes that may change something at a provider. Only the server knows an operation's effect."""
_MAX_REPLY_BYTES = 256_000_000
_GRACE_S = 5
"""Added to a call's deadline, so that the server's own, more informative error has time to arrive."""


class ServerConnection:
    """An authenticated HTTP connection to one `router serve`."""

    def __init__(
        self, url: str, token: str, ca: str | os.PathLike[str] | None, timeout_s: float, connections: int = 32
    ) -> None:
        self.url = checked_url(url)
        if not (isinstance(token, str) and token.strip() and token.isascii() and token.strip().isprintable()):
            raise InvalidArguments("The token is empty or malformed.", hint="Pass a key or a JWT, as text.")
        if not isinstance(timeout_s, int | float) or not 0 < timeout_s <= 86_400:
            raise InvalidArguments("`timeout_s` is out of range.", hint="Give seconds, above 0 and up to a day.")
        if not isinstance(connections, int) or not 1 <= connections <= 5000:
            raise InvalidArguments("`connections` is out of range.", hint="Give a whole number from 1 to 5,000.")
        self.token, self._timeout_s = token.strip(), timeout_s
        self._transport = Transport(connections=connections)
        self._channel = Channel() if ca is None else Channel(tls=self._tls_with_ca(ca))

    def request(
        self,
        route: str,
        kind: type[T],
        body: Mapping[str, Any] | None,
        headers: Mapping[str, str],
        on_step: Callable[[Step], object] | None = None,
    ) -> T:
        """Send a GET, or a POST if there is a body, and decode the reply as `kind`. Raises the server's error.

        With `on_step`, the server is asked to stream the steps of an answer.
        """
        content = None if body is None else encode(body)
        events = EventReader(lambda data: on_step(decode(data, Step))) if on_step else None
        if events:
            headers = {**headers, "accept": "text/event-stream, application/json", "accept-encoding": "identity"}
        may_write = _may_write(route)
        try:
            timeout_s = self._timeout_for(body or {})
            reply = self.send(f"v1/{route}", content, headers, timeout_s, events.feed if events else None)
        except TransportError as error:
            raise self.no_answer(str(error), may_have_written=may_write and error.sent) from None
        try:
            name, content = (events and events.ending) or (b"answer" if reply.status == 200 else b"error", reply.body)
            result = decode(content, kind) if name == b"answer" else error_of(content)
        except ValueError:
            # A proxy's 5xx may come after the server has acted.
            cause = f"the reply (HTTP {reply.status}) is not the router's"
            raise self.no_answer(cause, may_have_written=may_write and not 400 <= reply.status < 500) from None
        if isinstance(result, RouterError):
            if reply.status == 500 and may_write:
                raise self.no_answer("it failed unexpectedly", may_have_written=True) from result
            raise result
        if on_step and events and isinstance(result, Answer):
            events.finish(result, on_step)
        return result

    def send(
        self,
        path: str,
        content: bytes | None,
        headers: Mapping[str, str],
        timeout_s: float,
        on_chunk: Callable[[bytes], object] | None = None,
    ) -> HttpReply:
        """Send a GET, or a POST if there is content, with the token. Raises TransportError."""
        return self._transport.send(
            "GET" if content is None else "POST",
            f"{self.url}/{path}",
            headers={**headers, "authorization": f"Bearer {self.token}", "content-type": "application/json"}.items(),
            body=content,
            timeout_s=timeout_s,
            max_bytes=_MAX_REPLY_BYTES,
            channel=self._channel,
            on_chunk=on_chunk,
        )

    def close(self) -> None:
        self._transport.close()

    def _timeout_for(self, body: Mapping[str, Any]) -> float:
        asked = body.get("options", body).get("timeout_s")
        return min(asked, 86_400) + _GRACE_S if isinstance(asked, int | float) and asked >= 0 else self._timeout_s

    def no_answer(self, cause: str, *, may_have_written: bool) -> RouterError:
        """Return the error for a request that the server did not answer."""
        message = f"No answer from the router at {self.url}: {cause}."
        if may_have_written:
            hint = "It may have been carried out. Check the audit log, or repeat it only with its idempotency key."
            return OutcomeUnknown(message, hint=hint, attempts=())
        return UpstreamFailed(message, hint="Check the URL, the CA, and that `router serve` is running.", attempts=())

    def _tls_with_ca(self, ca: str | os.PathLike[str]) -> TlsMaterial:
        try:
            tls = TlsMaterial(
                ca=ca if isinstance(ca, str) and "-----BEGIN" in ca else Path(ca).read_text("utf-8") or "-"
            )
            self._transport.check(tls)
        except (OSError, UnusableTls, ValueError, TypeError) as error:
            raise InvalidSettings(f"The CA cannot be used: {error}.", hint="Give a PEM file, or its text.") from None
        return tls


def _may_write(route: str) -> bool:
    return route.rpartition("/")[2] in _MAY_WRITE and not route.startswith("reported/")


def checked_url(url: str) -> str:
    """Return a server's address without its last slash. Raises InvalidArguments unless a token may be sent to it."""
    hint = "Write https://router.example.com, or http://127.0.0.1:PORT."
    try:
        parts = urlsplit(url)
        origin_of(url)
    except (ValueError, TypeError, AttributeError):
        raise InvalidArguments("The router's URL is malformed.", hint=hint) from None
    if parts.scheme not in ("http", "https") or not parts.hostname or any(character in url for character in "@?#\\"):
        raise InvalidArguments("The router's URL needs a scheme and a host, and no login or query.", hint=hint)
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        raise InvalidArguments("Plain HTTP would expose the token, so it goes only to loopback.", hint=hint)
    return url.rstrip("/")


_DETAILS = {
    "attempts": tuple[Attempt, ...],
    "steps": tuple[Step, ...],
    "writes": tuple[Write, ...],
    "retry_after_s": float | None,
}


def encode(body: Mapping[str, Any]) -> bytes:
    try:
        _require_finite(body)
        marks = list(typed.marks(body))
        return exactjson.dumps({**body, "types": marks} if marks else body)
    except (TypeError, ValueError, RecursionError, OverflowError) as error:
        hint = "Give text, finite numbers, booleans, times, bytes, files, or lists and dicts of them."
        raise InvalidArguments(f"A value cannot be sent: {error}.", hint=hint) from None


def decode(body: bytes, kind: type[T]) -> T:
    """Decode a reply as `kind`. Raises ValueError if it does not fit."""
    return convert(_restored(body), kind)  # type: ignore[no-any-return]


def error_of(body: bytes) -> RouterError:
    """Rebuild an error from its problem details. Raises ValueError if they are not the router's."""
    problem = _restored(body)
    try:
        details = {name: convert(value, _DETAILS.get(name, Any)) for name, value in problem["details"].items()}
        # A subclass that shares its parent's code comes after it.
        kind = next((known for known in error_kinds() if known.code == problem["code"]), RouterError)
        return kind(problem["detail"], hint=problem["hint"], **details)
    except (LookupError, TypeError, AttributeError):
        raise ValueError("not the router's problem details") from None


def error_kinds(kind: type[RouterError] = RouterError) -> Iterator[type[RouterError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from error_kinds(child)


def _restored(body: bytes) -> Any:
    plain = exactjson.loads(body)
    if not isinstance(plain, dict):
        raise ValueError("not a JSON object")
    return typed.restored(plain, plain.pop("types", ()))


def convert(plain: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(plain, kind, builtin_types=(Decimal,))
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _require_finite(value: Any) -> None:
    """The encoder would write null for NaN, and the argument would quietly vanish."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _require_finite(item)
    elif (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, Decimal) and not value.is_finite()
    ):
        raise ValueError("a number is not finite")
