"""Speaks MCP's streamable HTTP: opens a session, lists the tools and calls one.

The MCP library's client is not used, since every request must leave through the router's own transport.
Revisions up to 2025-11-25 begin with `initialize`. Revision 2026-07-28 has no handshake and no session.
"""

import hashlib
import re
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from router.exact import exactjson
from router.formats.mcp.messages import AnswerStream, read_messages
from router.formats.protocol import Send, ServerConnection
from router.model.errors import InvalidSpec
from router.openapi import HttpRequest
from router.openapi.lenient import as_mapping
from router.openapi.limits import MAX_DOCUMENT_BYTES
from router.transport import HttpReply, TransportError

_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS = "2026-07-28"
META = "io.modelcontextprotocol/"
_CLIENT = {"name": "kg-api-router", "version": "1"}
_SESSION_HEADER = "mcp-session-id"
_REFUSALS = (401, 403, 429)
"""These mean the same whichever request gets them, so the gateway reads them as it does for any API."""
_MOST_PAGES = 200
_MOST_RESUMPTIONS = 100
_URL_HINT = "Give the URL of the server's streamable HTTP endpoint, which often ends in /mcp."


@dataclass(frozen=True, repr=False)
class _Session:
    """What was agreed with a server."""

    version: str
    id: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"MCP-Protocol-Version": self.version} | ({"Mcp-Session-Id": self.id} if self.id else {})


class _Declined(Exception):
    """The server answered, and did not give what was asked for. The message quotes nothing that it said."""

    def __init__(self, what: str, reply: HttpReply) -> None:
        super().__init__(f"{what} (HTTP {reply.status})")
        self.reply = reply


def request_message(method: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return a request without its id, which it gets when it is sent."""
    return {"jsonrpc": "2.0", "method": method, "params": dict(params)}


def post(base: HttpRequest, message: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> HttpRequest:
    """Return the request that carries a message. `base` has the path, and what the manifest binds."""
    own = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json", **(headers or {})}
    return replace(_with_headers(base, own), method="POST", body=exactjson.dumps(message))


def list_tools(send: Send, source: str) -> dict[str, Any]:
    """Return what a server says of itself, with every page of its tools. Raises InvalidSpec or TransportError."""
    base = HttpRequest("POST", "", "", (), None)
    try:
        session, about = _open(send, base)
        try:
            return about | {"tools": _all_pages(send, base, session)}
        finally:
            if session.id:
                with suppress(TransportError):
                    send(replace(_with_headers(base, session.headers), method="DELETE"))
    except _Declined as error:
        hint = "Check the manifest's `credential`." if error.reply.status in (401, 403) else _URL_HINT
        raise InvalidSpec(f"{source} cannot be read as an MCP server: {error}.", hint=hint) from None


def call_tool(request: HttpRequest, connection: ServerConnection, mirrored: Mapping[str, Sequence[str]]) -> HttpReply:
    """Send a `tools/call` in the caller's session, and return a reply whose body is the answer alone.

    `mirrored` has the path of each argument that the tool wants in a header too, by the header's name.
    Raises TransportError, whose `sent` says whether the tool may have run.
    """
    message = exactjson.loads(request.body or b"")
    key = next((value for name, value in request.headers if name.lower() == connection.idempotency_header), None)
    # Under an idempotency key a retry must be the same bytes, and its answer may be the first one replayed.
    message["id"] = hashlib.sha256(key.encode()).hexdigest()[:32] if key else uuid4().hex
    without_key = replace(
        request, headers=tuple(pair for pair in request.headers if pair[0].lower() != connection.idempotency_header)
    )
    for _ in range(2):
        try:
            session = connection.state.get("session") or _open(connection.send, without_key)[0]
        except (_Declined, TransportError) as error:
            if isinstance(error, _Declined) and error.reply.status in _REFUSALS:
                return _without_session_id(error.reply, None)
            raise TransportError(f"no MCP session could be opened: {error}", sent=False) from None
        connection.state["session"] = session
        reply, stream = _send_message(connection.send, request, session, message, _mirrors(message["params"], mirrored))
        if reply.status in (400, 401, 404) and connection.state.get("session") is session:
            connection.state.pop("session", None)
        if 400 <= reply.status < 500 and (stream.answer or {}).get("result"):
            raise TransportError(f"HTTP {reply.status} with a result, which shows that the tool has run", sent=True)
        if not _has_expired(session, reply):
            break
    else:
        raise TransportError("the server does not know the MCP session that it has just opened", sent=False)
    if reply.status >= 400:
        return _without_session_id(reply, stream.answer)
    answer = stream.answer or _resumed(
        connection.send, without_key, session, message["id"], stream, connection.deadline
    )
    if answer is None or reply.status >= 300:
        raise TransportError(f"HTTP {reply.status} with no answer to the tool's call", sent=True)
    return _without_session_id(reply, answer)


def _open(send: Send, base: HttpRequest) -> tuple[_Session, dict[str, Any]]:
    """Agree on a revision of the protocol. Returns the session, and the server's name and instructions."""
    offer = {"protocolVersion": _WITH_HANDSHAKE[0], "capabilities": {}, "clientInfo": _CLIENT}
    reply, result = _result_of(send, base, None, "initialize", offer)
    if result is None:
        if reply.status in (200, 400, 404):
            session = _Session(STATELESS)
            second, found = _result_of(send, base, session, "server/discover", {})
            if found and isinstance(versions := found.get("supportedVersions"), list) and STATELESS in versions:
                return session, _about(found)
            reply = second if second.status in _REFUSALS else reply
        raise _Declined("it did not accept `initialize`", reply)
    session_id = reply.headers.get(_SESSION_HEADER)
    if result.get("protocolVersion") not in _WITH_HANDSHAKE:
        raise _Declined("it speaks no revision of MCP that the router knows", reply)
    if session_id and not re.fullmatch("[!-~]{1,4000}", session_id):
        raise _Declined("its session id is malformed", reply)
    session = _Session(result["protocolVersion"], session_id)
    reply = send(post(base, {"jsonrpc": "2.0", "method": "notifications/initialized"}, session.headers))
    if reply.status >= 300:
        raise _Declined("it did not accept `notifications/initialized`", reply)
    return session, _about(result)


def _about(result: Mapping[str, Any]) -> dict[str, Any]:
    server = result.get("serverInfo") or as_mapping(result.get("_meta")).get(f"{META}serverInfo")
    return {"serverInfo": server, "instructions": result.get("instructions")}


def _all_pages(send: Send, base: HttpRequest, session: _Session) -> list[Any]:
    """Read the whole list or fail, since a part of it would look as if tools had been removed."""
    tools: list[Any] = []
    cursors: list[Any] = []
    size = 0
    while True:
        reply, result = _result_of(send, base, session, "tools/list", {"cursor": cursors[-1]} if cursors else {})
        if result is None or not isinstance(result.get("tools"), list):
            raise _Declined("it did not answer `tools/list` with a list of tools", reply)
        tools += result["tools"]
        size += len(reply.body)
        if (cursor := result.get("nextCursor")) in (None, ""):
            return tools
        if cursor in cursors or len(cursors) + 1 >= _MOST_PAGES or size > MAX_DOCUMENT_BYTES:
            raise _Declined(f"its list of tools had not ended after {len(cursors) + 1} pages", reply)
        cursors.append(cursor)


def _result_of(
    send: Send, base: HttpRequest, session: _Session | None, method: str, params: Mapping[str, Any]
) -> tuple[HttpReply, dict[str, Any] | None]:
    reply, stream = _send_message(send, base, session, request_message(method, params) | {"id": uuid4().hex}, {})
    result = (stream.answer or {}).get("result")
    return reply, result if reply.status == 200 and isinstance(result, dict) else None


def _send_message(
    send: Send, base: HttpRequest, session: _Session | None, message: dict[str, Any], mirrors: Mapping[str, str]
) -> tuple[HttpReply, AnswerStream]:
    headers = session.headers if session else {}
    if session and session.version == STATELESS:
        meta = {"protocolVersion": STATELESS, "clientCapabilities": {}, "clientInfo": _CLIENT}
        params = message["params"] | {"_meta": {META + name: value for name, value in meta.items()}}
        message, headers = message | {"params": params}, {**headers, "Mcp-Method": message["method"], **mirrors}
    reply = send(post(base, message, headers), until=AnswerStream(message["id"]).feed)
    return reply, read_messages(reply, message["id"])


def _has_expired(session: _Session, reply: HttpReply) -> bool:
    """Say whether the server turned a request away for its session, so that the tool did not run.

    The specification asks for 404. Servers that follow the TypeScript library's examples answer 400.
    """
    return bool(session.id) and (reply.status == 404 or (reply.status == 400 and b"session" in reply.body.lower()))


def _resumed(
    send: Send, base: HttpRequest, session: _Session, request_id: str, stream: AnswerStream, deadline: float
) -> dict[str, Any] | None:
    """Ask for the rest of a stream that the server ended before its answer. This does not run the tool again."""
    event_id = stream.last_event_id
    pause_s = stream.retry_s
    for _ in range(_MOST_RESUMPTIONS):
        if not event_id or session.version == STATELESS or time.monotonic() + pause_s >= deadline:
            return None
        time.sleep(pause_s)
        headers = {**session.headers, "Accept": "text/event-stream", "Last-Event-ID": event_id}
        request = replace(_with_headers(base, headers), method="GET", body=None)
        try:
            reply = send(request, until=AnswerStream(request_id).feed)
        except TransportError:
            return None
        if reply.status != 200:
            return None
        if (stream := read_messages(reply, request_id)).answer:
            return stream.answer
        event_id, pause_s = stream.last_event_id or event_id, max(pause_s, stream.retry_s)
    return None


def _mirrors(params: Mapping[str, Any], mirrored: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return the headers in which the stateless revision repeats a tool's name and some of its arguments."""
    headers = {"Mcp-Name": params["name"]}
    for name, path in mirrored.items():
        value = params["arguments"]
        for key in path:
            value = as_mapping(value).get(key)
        if isinstance(value, str | int):
            headers[f"Mcp-Param-{name}"] = value if isinstance(value, str) else exactjson.text(value)
    return {name: header_value(text) for name, text in headers.items()}


def header_value(text: str) -> str:
    """Return text as MCP puts it in a header: as it is, or in Base64 if a header would change it."""
    is_plain = text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?")
    return text if is_plain else f"=?base64?{b64encode(text.encode()).decode()}?="


def _with_headers(request: HttpRequest, headers: Mapping[str, str]) -> HttpRequest:
    replaced = {name.lower() for name in headers}
    kept = (pair for pair in request.headers if pair[0].lower() not in replaced)
    return replace(request, headers=(*kept, *headers.items()))


def _without_session_id(reply: HttpReply, answer: dict[str, Any] | None) -> HttpReply:
    """Return the reply without the session's id, which would let its reader act in the session."""
    headers = {name: value for name, value in reply.headers.items() if name != _SESSION_HEADER}
    if answer is None:
        return replace(reply, headers=headers)
    headers.pop("content-length", None)
    return HttpReply(reply.status, headers | {"content-type": "application/json"}, exactjson.dumps(answer))
