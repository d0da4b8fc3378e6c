"""Finds the answer to a JSON-RPC request in a reply, which is either JSON or a stream of events."""

import re
from typing import Any

from router.exact import exactjson
from router.transport import HttpReply

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class AnswerStream:
    """Reads server-sent events as they arrive, and keeps the answer to one request. Other messages are passed over."""

    def __init__(self, request_id: str) -> None:
        self.answer: dict[str, Any] | None = None
        self.last_event_id = ""
        """Where a stream that ends early can be taken up again."""
        self.retry_s = 0.1
        self._request_id = request_id
        self._event_id = ""
        self._data: list[bytes] = []
        self._line = bytearray()
        self._after_return = False

    def feed(self, chunk: bytes) -> bool:
        """Take the next bytes, and say whether the answer has come."""
        if chunk and self.answer is None:
            *ended, rest = _LINE_END.split(chunk.removeprefix(b"\n") if self._after_return else chunk)
            self._after_return = chunk.endswith(b"\r")
            for piece in ended:
                self._take(bytes(self._line + piece))
                self._line.clear()
            self._line += rest
        return self.answer is not None

    def _take(self, line: bytes) -> None:
        field, _, value = line.removeprefix(_BYTE_ORDER_MARK).partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            self.answer = self.answer or _answer_among(b"\n".join(self._data), self._request_id)
            self.last_event_id, self._data = self._event_id, []
        elif field == b"data":
            self._data.append(value)
        elif field == b"id" and re.fullmatch(rb"[ -~]{0,1000}", value):
            self._event_id = value.decode()
        elif field == b"retry" and re.fullmatch(rb"[0-9]{1,9}", value):
            self.retry_s = max(int(value) / 1000, 0.01)


def read_messages(reply: HttpReply, request_id: str) -> AnswerStream:
    """Read a whole reply of either kind."""
    stream = AnswerStream(request_id)
    if reply.headers.get("content-type", "").lstrip().lower().startswith("text/event-stream"):
        # Some servers leave out the empty line after their last event. One that was cut off may hold an id too early.
        if not stream.feed(reply.body):
            delivered = stream.last_event_id
            stream.feed(b"\n\n\n")
            stream.last_event_id = delivered
    else:
        stream.answer = _answer_among(reply.body.removeprefix(_BYTE_ORDER_MARK), request_id)
    return stream


def is_answer(message: Any) -> bool:
    if not isinstance(message, dict) or "jsonrpc" not in message:
        return False
    return isinstance(message.get("result"), dict) or isinstance(message.get("error"), dict)


def _answer_among(data: bytes, request_id: str) -> dict[str, Any] | None:
    try:
        parsed = exactjson.loads_shallow(data)
    except ValueError:
        return None
    for message in filter(is_answer, parsed if isinstance(parsed, list) else [parsed]):
        # A server that could not read the request cannot give its id.
        if message.get("id") == request_id or (message.get("id") is None and not message.get("result")):
            return dict(message)
    return None
