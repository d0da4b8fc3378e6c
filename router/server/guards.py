"""What every request must pass before anything reads it: its host, its origin and its size."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from router.config.access import LOOPBACK
from router.config.settings import ServerSettings
from router.model.errors import Denied, InvalidArguments, RouterError
from router.server.problems import problem
from router.transport import origin_of

PROBES = ("/healthz", "/readyz")
"""An orchestrator asks these by address, and they tell nothing."""


class Guards:
    """Middleware that refuses an unknown host, a foreign origin or an oversized body."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._max_bytes = settings.max_request_bytes
        public = [settings.public_url] if settings.public_url else []
        self._hosts = {*LOOPBACK, *map(str.lower, settings.allowed_hosts), *(urlsplit(url).hostname for url in public)}
        self._origins = {origin_of(url) for url in (*public, *settings.allowed_origins)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            await self._app(scope, receive, send)
        elif refusal := self._refusal(Headers(scope=scope), scope["scheme"]):
            await problem(*refusal)(scope, receive, send)
        else:
            await self._app(scope, self._bounded(receive), send)

    def _refusal(self, headers: Headers, scheme: str) -> tuple[RouterError, int] | None:
        own = f"{scheme}://{headers.get('host', '')}"
        origin, length = headers.get("origin"), headers.get("content-length")
        if _origin(own) is None or urlsplit(own).hostname not in self._hosts:
            return Denied("The server does not answer to this host.", hint="Set `public_url` under [server]."), 421
        if origin is not None and _origin(origin) not in (*self._origins, _origin(own)):
            return Denied("Pages of this origin may not call the server.", hint="Add it to `allowed_origins`."), 403
        if length and length.isascii() and length.isdigit() and int(length[:30]) > self._max_bytes:
            return InvalidArguments(f"{self._too_large}.", hint="Send less, or raise `max_request_bytes`."), 413
        return None

    def _bounded(self, receive: Receive) -> Receive:
        size = 0

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self._max_bytes:
                raise HTTPException(413, self._too_large)
            return message

        return bounded

    @property
    def _too_large(self) -> str:
        return f"A request may have at most {self._max_bytes:,} bytes"


def _origin(url: str) -> str | None:
    try:
        return origin_of(url) if url.startswith(("http://", "https://")) and "@" not in url else None
    except ValueError:
        return None
