"""Hands a request to the transport: alone, or for a format with sessions, in a session of the caller's own."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from router.credentials import AuthenticatedRequest, AuthPlan
from router.formats import ServerConnection, format_of
from router.gateway.call import AuthorizedRequest
from router.model.errors import RouterError
from router.openapi import HttpRequest, media
from router.runtime import tracing
from router.transport import HttpReply, Transport, TransportError

_MOST_SESSIONS = 4096
_Until = Callable[[bytes], bool] | None


class Sender:
    """Sends for one router, and keeps its sessions in memory. Those that were used longest ago are dropped first.

    No lock is held while a session is opened, so two first calls may each open one. The later is kept.
    """

    def __init__(self, transport: Transport, max_reply_bytes: int) -> None:
        self._transport = transport
        self._max_reply_bytes = max_reply_bytes
        self._sessions: OrderedDict[bytes, dict[str, Any]] = OrderedDict()

    def send(
        self, request: AuthorizedRequest, credential: AuthPlan, signed: AuthenticatedRequest, deadline: float
    ) -> tuple[HttpReply | TransportError, AuthenticatedRequest]:
        """Return the reply or the failure, and the last request that was sent, whose secrets it may repeat."""
        entry, server = request.route.entry, request.prepared.server

        def send_in_session(request: HttpRequest, until: _Until = None) -> HttpReply:
            nonlocal signed
            try:
                # Each message has its own body, and so its own signature.
                signed = credential.authenticate(request, timeout_s=deadline - time.monotonic())
            except RouterError as error:
                raise TransportError(f"the credential is unavailable ({error.code})", sent=False) from None
            return self._transmit(server, signed, deadline, until)

        try:
            if (kind := format_of(entry.spec)).has_sessions:
                kept = self._session_of(entry.version.id, server, credential.fingerprint(signed))
                connection = ServerConnection(
                    send_in_session, kept, deadline, (entry.config.idempotency_header or "").lower()
                )
                reply = kind.exchange(entry.spec, request.prepared.request, connection)
            else:
                reply = self._transmit(server, signed, deadline, None, streams=entry.spec.streams)
        except TransportError as error:
            return error, signed
        return reply, signed

    def _transmit(
        self, server: str, signed: AuthenticatedRequest, deadline: float, until: _Until, *, streams: bool = False
    ) -> HttpReply:
        if (timeout_s := deadline - time.monotonic()) <= 0:
            raise TransportError("the deadline passed before it was sent", sent=False)
        return self._transport.send(
            signed.request.method,
            signed.request.url(server),
            headers=tracing.with_traceparent(signed.request.headers),
            body=signed.request.body,
            timeout_s=timeout_s,
            max_bytes=self._max_reply_bytes,
            channel=signed.channel,
            until=until,
            is_stream=media.is_stream if streams else None,
        )

    def _session_of(self, *identity: int | str) -> dict[str, Any]:
        key = hashlib.sha256(repr(identity).encode()).digest()
        kept = self._sessions.setdefault(key, {})
        # Another thread may have dropped either.
        with suppress(KeyError):
            self._sessions.move_to_end(key)
            if len(self._sessions) > _MOST_SESSIONS:
                self._sessions.popitem(last=False)
        return kept
