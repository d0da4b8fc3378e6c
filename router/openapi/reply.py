"""Decodes the body of a reply by its media type."""

import codecs
import re
from typing import Any

from router.exact import exactjson
from router.exact.text import marked_encoding
from router.openapi import media

_XML_ENCODING = re.compile(rb"<\?xml[^>]{0,100}encoding=[\"']([\w.-]+)")
_CONTAINER = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_CHARSETS = frozenset({"punycode", "idna", "unicode-escape", "raw-unicode-escape"})
"""Python has codecs of these names too, and the first two take quadratic time."""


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
        return _json(label, body)
    if kind == "any":
        return _unlabelled(body)
    if kind in ("text", "xml", "form", "lines"):
        return _text(label, body)
    return body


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
        text = body.decode("utf-8" if codecs.lookup(charset).name in _NOT_CHARSETS else charset, errors)
    except (LookupError, UnicodeError):
        return body.decode("utf-8", errors)
    # UTF-7 can spell half of a surrogate pair, which no JSON or database can hold.
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
