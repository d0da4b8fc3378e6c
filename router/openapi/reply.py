"""Decodes the body of a reply by its media type."""

import codecs
import re
from typing import Any

from router.exact import exactjson
from router.exact.text import marked_encoding
from router.openapi import media

_XML_ENCODING = re.compile(media.XML_ENCODING.pattern.encode())
_CONTAINER = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_EVENT_END = re.compile(rb".*(?:\n\r?\n|\r\r)", re.DOTALL)


def decode_reply(media_type: str | None, body: bytes) -> Any:
    """Decode a body: None if it is empty, exact data for JSON, str for text and XML, and otherwise the bytes.

    `media_type` is the whole Content-Type header. Raises ValueError if what is labelled JSON is malformed or too deep.
    """
    if not body:
        return None
    # A header that was sent twice arrives joined by a comma.
    label = (media_type or "").partition(",")[0]
    kind = media.kind_of(label)
    if kind == "json":
        return _json_stream(label, body) if media.is_stream(label) else _json(label, body)
    if kind == "any":
        return _unlabelled(body)
    if kind in ("text", "xml", "form", "lines"):
        return _text(label, body)
    return body


def whole_events(media_type: str, body: bytes) -> bytes:
    """Return a stream that was cut short without the event that had only begun to arrive."""
    if media.essence(media_type) == "text/event-stream":
        return match[0] if (match := _EVENT_END.match(body)) else b""
    return body[: body.rfind(b"\n") + 1]


def _json_stream(media_type: str, body: bytes) -> Any:
    """Read one JSON value, or a list of the values that stand one on each line."""
    try:
        return _json(media_type, body)
    except ValueError:
        return [_json(media_type, line) for line in body.splitlines() if line.strip()]


def _json(media_type: str, body: bytes) -> Any:
    try:
        return exactjson.loads_shallow(body)
    except ValueError:
        text = _text(media_type, body, errors="strict")
        return exactjson.loads_shallow(text.encode()) if text.strip() else None


def _unlabelled(body: bytes) -> Any:
    try:
        return _json("", body) if _CONTAINER.match(body) else body
    except ValueError:
        return body


def _text(media_type: str, body: bytes, errors: str = "replace") -> str:
    if encoding := marked_encoding(body):
        return body.decode(encoding, errors)
    declared = _XML_ENCODING.match(body)
    charset = media.charset_of(media_type) or (declared[1].decode() if declared else "utf-8")
    try:
        text = body.decode("utf-8" if codecs.lookup(charset).name in media.NOT_CHARSETS else charset, errors)
    except (LookupError, UnicodeError):
        return body.decode("utf-8", errors)
    # UTF-7 can spell half of a surrogate pair, which no JSON or database can hold.
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
