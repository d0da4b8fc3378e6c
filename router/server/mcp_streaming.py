"""Elicitation over HTTP for clients of protocol 2025-11-25, without a session on the server.

Such a client declares its capabilities once, in `initialize`, so it is given a session id that says that it elicits.
A question turns the reply to its tool call into an event stream. The answer is a request of its own, which may reach
another replica, so the verdict travels through the stored confirmation.
"""

import asyncio
import secrets
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Send

from router.exact import exactjson
from router.facade.services import Services
from router.model.caller import Caller
from router.model.errors import ConfirmationRequired, Denied, NotFound
from router.model.runs import RunScope
from router.openapi.lenient import as_mapping
from router.runtime.workers import in_thread
from router.server.mcp_tools import NO_FIELDS, Question

_SESSION_HEADER = "mcp-session-id"
_ELICITS = "elicits-"
_QUESTION_ID = "confirm-"
_POLL_S = 0.25
_POLLS_PER_KEEPALIVE = 60
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class HttpExchange:
    """One request to /mcp. It wraps the SDK's `receive` and `send`, to ask a question before the SDK replies."""

    def __init__(self, request: Request, body: bytes, send: Send, caller: Caller) -> None:
        self._request = request
        self._body = body
        self._send = send
        self._caller = caller
        self._services: Services = request.app.state.services
        self._is_body_read = False
        self._is_streaming = False
        self.can_ask = request.headers.get(_SESSION_HEADER, "").startswith(_ELICITS)

    async def receive(self) -> Message:
        """Give the SDK the body, which has been read already."""
        if self._is_body_read:
            return await self._request.receive()
        self._is_body_read = True
        return {"type": "http.request", "body": self._body}

    async def send(self, message: Message) -> None:
        """Pass the SDK's reply on, as the last event of the stream if a question has begun one."""
        if not self._is_streaming:
            if message["type"] == "http.response.start" and self._declares_elicitation():
                MutableHeaders(scope=message)[_SESSION_HEADER] = _ELICITS + secrets.token_hex(16)
            await self._send(message)
        elif message["type"] == "http.response.body":
            await self._write(_event(message["body"]), is_last=True)

    async def take_answer(self, run: RunScope) -> Response | None:
        """If the request answers a question, store its verdict and return the response. An error counts as a no."""
        message = self._message() if self.can_ask else {}
        question_id = message.get("id")
        if "method" in message or not (isinstance(question_id, str) and question_id.startswith(_QUESTION_ID)):
            return None
        store = self._services.gateway.confirmations
        decide = store.confirm if as_mapping(message.get("result")).get("action") == "accept" else store.reject
        # The store records a late or a foreign answer, and the tool call that waits reports how it ended.
        with suppress(Denied, NotFound):
            await in_thread(partial(decide, question_id.removeprefix(_QUESTION_ID), self._caller, run))
        return Response(status_code=202)

    async def ask(self, question: Question) -> bool:
        """Send the question, and wait until it is decided or expires, the client leaves, or this replica stops."""
        if not self._is_streaming:
            self._is_streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
        asking = {
            "jsonrpc": "2.0",
            "id": _QUESTION_ID + question.confirmation_id,
            "method": "elicitation/create",
            "params": {"message": question.text, "requestedSchema": NO_FIELDS},
        }
        await self._write(_event(exactjson.dumps(asking)))
        verdict = partial(self._services.gateway.confirmations.verdict, question.confirmation_id, self._caller)
        for polls in count(1):
            await asyncio.sleep(_POLL_S)
            try:
                await in_thread(verdict)
            except ConfirmationRequired:
                if self._request.app.state.readiness.draining or await self._request.is_disconnected():
                    break
            except Denied:
                break
            else:
                return True
            if polls % _POLLS_PER_KEEPALIVE == 0:
                await self._write(b": waiting\n\n")
        return False

    def _declares_elicitation(self) -> bool:
        message = self._message() if b'"initialize"' in self._body else {}
        modes = as_mapping(as_mapping(message.get("params")).get("capabilities")).get("elicitation")
        # A client that names no mode supports forms.
        has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
        return message.get("method") == "initialize" and has_forms

    def _message(self) -> dict[str, Any]:
        try:
            return dict(as_mapping(exactjson.loads(self._body)))
        except ValueError:
            return {}  # The SDK answers what is malformed.

    async def _write(self, data: bytes, *, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})


def _event(message: bytes) -> bytes:
    return b"event: message\ndata: " + message + b"\n\n"
