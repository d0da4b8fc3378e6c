"""One request to the server, sent once."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from router.client import wire
from router.config.access import LOOPBACK
from router.model.errors import InvalidArguments, InvalidSettings, OutcomeUnknown, RouterError, UpstreamFailed
from router.transport import Channel, Tls, Transport, TransportError, UnusableTls, origin_of

T = TypeVar("T")
_MAY_WRITE = ("call", "resume", "execute", "ask")
"""Only the server knows an operation's effect."""
_MAX_REPLY_BYTES = 256_000_000
_GRACE_S = 5
"""The server's own account of a missed deadline says more than ours."""


class Connection:
    def __init__(self, url: str, token: str, ca: str | os.PathLike[str] | None, timeout_s: float) -> None:
        self._url = _checked(url)
        if not (isinstance(token, str) and token.strip() and token.isascii() and token.strip().isprintable()):
            raise InvalidArguments("The token is empty or malformed.", hint="Pass a key or a JWT, as text.")
        if not isinstance(timeout_s, int | float) or not 0 < timeout_s <= 86_400:
            raise InvalidArguments("`timeout_s` is out of range.", hint="Give seconds, above 0 and up to a day.")
        self.token, self._timeout_s = token.strip(), timeout_s
        self._transport = Transport()
        self._channel = Channel() if ca is None else Channel(tls=self._trusting(ca))

    def request(self, route: str, kind: type[T], body: Mapping[str, Any] | None, headers: Mapping[str, str]) -> T:
        """GET without a body, POST with one."""
        content = None if body is None else wire.encode(body)
        own = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        try:
            reply = self._transport.send(
                "GET" if body is None else "POST",
                f"{self._url}/v1/{route}",
                headers={**headers, **own}.items(),
                body=content,
                timeout_s=self._patience(body or {}),
                max_bytes=_MAX_REPLY_BYTES,
                channel=self._channel,
            )
        except TransportError as error:
            raise self._lost(route, str(error), sent=error.sent) from None
        try:
            if reply.status == 200:
                return wire.decode(reply.body, kind)
            refusal = wire.error_of(reply.body)
        except ValueError:
            # A proxy's 5xx may come after the server has acted.
            cause = f"the reply (HTTP {reply.status}) is not the router's"
            raise self._lost(route, cause, sent=not 400 <= reply.status < 500) from None
        if reply.status == 500 and route in _MAY_WRITE:
            raise self._lost(route, "it failed unexpectedly", sent=True) from refusal
        raise refusal

    def close(self) -> None:
        self._transport.close()

    def _patience(self, body: Mapping[str, Any]) -> float:
        asked = body.get("options", body).get("timeout_s")
        return min(asked, 86_400) + _GRACE_S if isinstance(asked, int | float) and asked >= 0 else self._timeout_s

    def _lost(self, route: str, cause: str, *, sent: bool) -> RouterError:
        message = f"No answer from the router at {self._url}: {cause}."
        if sent and route in _MAY_WRITE:
            hint = "It may have been carried out. Check the audit log, or repeat it only with its idempotency key."
            return OutcomeUnknown(message, hint=hint, attempts=())
        return UpstreamFailed(message, hint="Check the URL, the CA, and that `router serve` is running.", attempts=())

    def _trusting(self, ca: str | os.PathLike[str]) -> Tls:
        try:
            tls = Tls(ca=ca if isinstance(ca, str) and "-----BEGIN" in ca else Path(ca).read_text("utf-8") or "-")
            self._transport.check(tls)
        except (OSError, UnusableTls, ValueError, TypeError) as error:
            raise InvalidSettings(f"The CA cannot be used: {error}.", hint="Give a PEM file, or its text.") from None
        return tls


def _checked(url: str) -> str:
    hint = "Write https://router.example.com, or http://127.0.0.1:PORT."
    try:
        parts = urlsplit(url)
        origin_of(url)
    except (ValueError, TypeError, AttributeError):
        raise InvalidArguments("The router's URL is malformed.", hint=hint) from None
    if parts.scheme not in ("http", "https") or not parts.hostname or any(one in url for one in "@?#\\"):
        raise InvalidArguments("The router's URL needs a scheme and a host, and no login or query.", hint=hint)
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        raise InvalidArguments("Plain HTTP would expose the token, so it goes only to loopback.", hint=hint)
    return url.rstrip("/")
