"""What every request must pass before anything reads it: its host, its origin and its size."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from router.config.access import LOOPBACK, origin_of
from router.config.settings import ServerSettings
from router.model.errors import Denied, InvalidArguments, RouterError
from router.server.problems import problem

PROBES = ("/healthz", "/readyz")
"""An orchestrator requests these by IP address, and they disclose nothing, so they skip the checks."""
_CONSOLE, _ONBOARD = "/console/", "/console/onboard"
"""The Onboard pages take larger forms, and read one only once they know that an admin sent it."""


class Guards:
    """Middleware that refuses an unknown host, a foreign origin or an oversized body."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._max_bytes = settings.max_request_bytes
        self._max_upload_bytes = settings.max_upload_bytes
        public = [settings.public_url] if settings.public_url else []
        self._hosts = {*LOOPBACK, *map(str.lower, settings.allowed_hosts), *(urlsplit(url).hostname for url in public)}
        self._origins = {origin_of(url) for url in (*public, *settings.allowed_origins)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            await self._app(scope, receive, send)
        elif refusal := self._refusal(Headers(scope=scope), scope["scheme"], scope["path"]):
            await problem(*refusal)(scope, receive, send)
        else:
            await self._app(scope, self._bounded(receive, scope), send)

    def _refusal(self, headers: Headers, scheme: str, path: str) -> tuple[RouterError, int] | None:
        own = f"{scheme}://{headers.get('host', '')}"
        origin = headers.get("origin")
        if _origin(own) is None or urlsplit(own).hostname not in self._hosts:
            return Denied("The server does not answer to this host.", hint="Set `public_url` under [server]."), 421
        if origin is not None and _origin(origin) not in (*self._origins, _origin(own)):
            return Denied("Pages of this origin may not call the server.", hint="Add it to `allowed_origins`."), 403
        # The console refuses it when it comes to read the form, so that a person gets a page.
        if _declared_size(headers) > self._max_bytes and not path.startswith(_CONSOLE):
            message = f"{_too_large(self._max_bytes)}."
            return InvalidArguments(message, hint="Send less, or raise `max_request_bytes`."), 413
        return None

    def _bounded(self, receive: Receive, scope: Scope) -> Receive:
        most = self._max_upload_bytes if scope["path"].startswith(_ONBOARD) else self._max_bytes
        size = 0

        async def bounded() -> Message:
            nonlocal size
            if not size and _declared_size(Headers(scope=scope)) > most:
                raise HTTPException(413, _too_large(most))
            message = await receive()
            if (size := size + len(message.get("body", b""))) > most:
                raise HTTPException(413, _too_large(most))
            return message

        return bounded


def _declared_size(headers: Headers) -> int:
    length = headers.get("content-length", "")
    return int(length[:30]) if length.isascii() and length.isdigit() else 0


def _too_large(most: int) -> str:
    return f"A request may have at most {most:,} bytes"


def _origin(url: str) -> str | None:
    try:
        return origin_of(url) if url.startswith(("http://", "https://")) and "@" not in url else None
    except ValueError:
        return None
