"""Carries MCP between a client on standard input and output and the `/mcp` route of a served router.

Each request is posted once, as the client wrote it, and its answer is returned as the server wrote it.

There is one exception. The server keeps no session, so it can put a question to a user only in the manner of protocol
2026-07-28, where the question is the result and the client repeats the request with the answer. For an older client
that supports elicitation, the bridge makes tool calls in that manner and passes each question on as a request.
"""

import logging
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any
from uuid import uuid4

from router.client.connection import ServerConnection, error_of
from router.exact import exactjson
from router.formats.mcp.client import META, STATELESS, header_value
from router.formats.mcp.messages import is_answer
from router.model.errors import RouterError
from router.openapi.lenient import as_mapping
from router.transport import HttpReply, TransportError

_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603
_CONCURRENT_REQUESTS = 32
_TIMEOUT_S = 600
"""The server has its own deadlines, so this only ends the wait for a server that has gone silent."""
_KEY_HINTS = {
    401: "Give the MCP client a key that has not expired or been revoked: router keys create NAME --access agent.",
    403: "The key needs `--access agent`. An administrator makes one with `router keys create`.",
}

_log = logging.getLogger("router.client.mcp")


@dataclass
class _Request:
    """A client's request that has not been answered yet."""

    message: dict[str, Any]
    line: bytes
    is_cancelled: bool = False
    questions: dict[str, str] = field(default_factory=dict)
    """The server's name for each question that the client has yet to answer, by the id under which it was asked."""
    continuation: dict[str, Any] = field(default_factory=dict)
    """What is added to the parameters when the request is repeated: the answers, and the server's state."""

    @property
    def params(self) -> dict[str, Any]:
        return dict(as_mapping(self.message.get("params")))


def bridge(url: str, key: str, lines: Iterable[bytes], output: IO[bytes]) -> None:
    """Carry messages until `lines` ends, and then wait for the answers to requests that have been sent."""
    address = url.strip().rstrip("/").removesuffix("/mcp")
    connection = ServerConnection(address, key, None, _TIMEOUT_S, _CONCURRENT_REQUESTS)
    try:
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as workers:
            relay = _Relay(connection, workers, output)
            for line in filter(bytes.strip, lines):
                relay.receive(line)
    finally:
        connection.close()


class _Relay:
    """One client's conversation with the server, which is one run in the audit log."""

    def __init__(self, connection: ServerConnection, workers: ThreadPoolExecutor, output: IO[bytes]) -> None:
        self._connection, self._workers, self._output = connection, workers, output
        self._run_id = f"mcp-{uuid4()}"
        self._lock = threading.RLock()
        self._open: dict[str | int, _Request] = {}
        self._version: str | None = None
        """The protocol version that `initialize` agreed. A client of 2026-07-28 names its own in each request."""
        self._elicitation: object = None
        """The elicitation capability that the client declared in `initialize`."""
        self._read_only_tools: list[object] = []

    def receive(self, line: bytes) -> None:
        """Take one line from the client."""
        try:
            message = exactjson.loads_shallow(line)
        except ValueError as error:
            return self._write(_error(None, _PARSE_ERROR, f"The line is not JSON: {error}."))
        if not isinstance(message, dict) or not isinstance(message.get("id", ""), str | int):
            return self._write(_error(None, _INVALID_REQUEST, "Send one JSON-RPC message on each line."))
        with self._lock:
            if "method" not in message:
                self._take_answer(message)
            elif "id" in message:
                request = self._open[message["id"]] = _Request(message, line)
                self._workers.submit(self._relay_request, request)
            elif message["method"] == "notifications/cancelled":
                # No notification is posted, since a server without sessions can do nothing with one.
                self._cancel(as_mapping(message.get("params")).get("requestId"))
        return None

    def _cancel(self, request_id: object) -> None:
        if isinstance(request_id, str | int) and (request := self._open.pop(request_id, None)):
            request.is_cancelled = True
            for question_id in request.questions:
                self._write({"method": "notifications/cancelled", "params": {"requestId": question_id}})

    def _take_answer(self, message: dict[str, Any]) -> None:
        """Keep the user's answer to a question, and repeat the request once it has all of its answers."""
        for request in self._open.values():
            if (name := request.questions.pop(message.get("id", ""), None)) is not None:
                # A client that failed to ask its user has not had their consent.
                request.continuation["inputResponses"][name] = message.get("result") or {"action": "cancel"}
                if not request.questions:
                    self._workers.submit(self._relay_request, request)

    def _relay_request(self, request: _Request) -> None:
        if request.is_cancelled:
            return
        answer: bytes | dict[str, Any] | None
        try:
            answer = self._exchange(request)
        except RouterError as error:
            _log.warning("%s %s", error.message, error.hint)
            answer = _failure(request, error)
        except Exception:
            _log.exception("The bridge failed.")
            answer = _error(request.message["id"], _INTERNAL_ERROR, "The bridge failed. A write may have been applied.")
        with self._lock:
            if answer is not None and not request.is_cancelled:
                self._open.pop(request.message["id"], None)
                self._write(answer)

    def _exchange(self, request: _Request) -> bytes | dict[str, Any] | None:
        """Post a request and return its answer, or None if the server asked a question first. Raises RouterError."""
        method, params = request.message["method"], request.params
        version = as_mapping(params.get("_meta")).get(f"{META}protocolVersion")
        translates = method == "tools/call" and version is None and self._elicitation is not None
        if translates:
            reply, answer = self._post(request, self._in_stateless_form(request), STATELESS)
        else:
            reply, answer = self._post(request, request.line, version or self._version)
        result = as_mapping(answer.get("result"))
        if method == "initialize" and result:
            self._version = result.get("protocolVersion")
            self._elicitation = as_mapping(params.get("capabilities")).get("elicitation")
        elif method == "tools/list":
            tools = result.get("tools", ())
            self._read_only_tools = [tool["name"] for tool in tools if tool.get("annotations", {}).get("readOnlyHint")]
        elif translates and result.get("resultType") == "input_required":
            self._ask(request, result["inputRequests"], result.get("requestState"))
            return None
        # A server that could not read the request does not know its id.
        return reply.body if answer.get("id") == request.message["id"] else answer | {"id": request.message["id"]}

    def _in_stateless_form(self, request: _Request) -> bytes:
        meta = {
            **as_mapping(request.params.get("_meta")),
            f"{META}protocolVersion": STATELESS,
            f"{META}clientCapabilities": {"elicitation": self._elicitation},
        }
        return exactjson.dumps(request.message | {"params": request.params | request.continuation | {"_meta": meta}})

    def _ask(self, request: _Request, questions: dict[str, Any], state: str | None) -> None:
        with self._lock:
            if request.is_cancelled:
                return
            request.continuation = {"inputResponses": {}} | ({} if state is None else {"requestState": state})
            request.questions = {uuid4().hex: name for name in questions}
            for question_id, name in request.questions.items():
                self._write(questions[name] | {"id": question_id})

    def _post(self, request: _Request, body: bytes, version: object) -> tuple[HttpReply, dict[str, Any]]:
        """Send a message once, and return the reply with the JSON-RPC answer in it. Raises RouterError."""
        method, name = request.message["method"], request.params.get("name")
        may_write = method == "tools/call" and name not in self._read_only_tools
        mirrored = {"mcp-protocol-version": version, "mcp-method": method, "mcp-name": name}
        headers = {header: header_value(value) for header, value in mirrored.items() if isinstance(value, str)}
        headers |= {"accept": "application/json, text/event-stream", "router-run-id": self._run_id}
        try:
            reply = self._connection.send("mcp", body, headers, _TIMEOUT_S)
        except TransportError as error:
            raise self._connection.no_answer(str(error), may_have_written=may_write and error.sent) from None
        with suppress(ValueError):
            if is_answer(answer := exactjson.loads(reply.body)):
                return reply, answer
        raise self._refusal(reply, may_write)

    def _refusal(self, reply: HttpReply, may_write: bool) -> RouterError:
        """Explain a reply that holds no JSON-RPC answer."""
        try:
            error = error_of(reply.body)
        except ValueError:
            # A proxy's redirect or 5xx may come after the server has acted.
            cause = f"the reply (HTTP {reply.status}) is not the router's"
            return self._connection.no_answer(cause, may_have_written=may_write and not 400 <= reply.status < 500)
        if reply.status == 500:
            return self._connection.no_answer("it failed unexpectedly", may_have_written=may_write)
        message = f"The router at {self._connection.url} refused the request: {error.message}"
        return type(error)(message, hint=_KEY_HINTS.get(reply.status, error.hint), **error.details)

    def _write(self, message: bytes | dict[str, Any]) -> None:
        text = message if isinstance(message, bytes) else exactjson.dumps({"jsonrpc": "2.0"} | message)
        # If the client has gone, its input ends too. In JSON, a line break can only be white space.
        with self._lock, suppress(OSError):
            self._output.write(b" ".join(text.splitlines()) + b"\n")
            self._output.flush()


def _failure(request: _Request, error: RouterError) -> dict[str, Any]:
    """Report a failed tool call as the server would, in a result that the model reads. Anything else is an error."""
    if request.message["method"] != "tools/call":
        return _error(request.message["id"], _INTERNAL_ERROR, f"{error.message} {error.hint}")
    content = [{"type": "text", "text": exactjson.text(error.to_dict())}]
    return {"id": request.message["id"], "result": {"resultType": "complete", "content": content, "isError": True}}


def _error(request_id: object, code: int, message: str) -> dict[str, Any]:
    return {"id": request_id, "error": {"code": code, "message": message}}
