"""A request body in its media type."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from router.exact.typed import File
from router.openapi import media, styles, uploads
from router.openapi.lenient import as_text, shorten
from router.openapi.plain import to_json, to_text
from router.openapi.shapes import Shapes
from router.openapi.validation import refuse
from router.openapi.values import Body, FieldEncoding
from router.openapi.xmlbody import to_xml

_DEFAULT = FieldEncoding()
_BREAKS_A_NAME = re.compile(r'[\x00-\x1f\x7f"\\]')


def is_ready_made(body: Body, value: Any, shapes: Shapes) -> bool:
    """Whether a value is the finished document, which the schema of its content does not describe."""
    if isinstance(value, File):
        return True
    kind, shape = media.kind_of(body.media_type), shapes.of(body.written_schema)
    if kind in ("json", "form", "multipart"):
        return kind == "json" and isinstance(value, bytes) and shape.is_binary
    return isinstance(value, bytes) or (isinstance(value, str) and shape.types != ["string"] and kind != "text")


def encode_body(body: Body, value: Any, shapes: Shapes) -> tuple[str, bytes]:
    """The Content-Type and the bytes of a value that has been checked."""
    if isinstance(value, File):
        return uploads.type_of_body(value, body, shapes), value.content
    kind = media.kind_of(body.media_type)
    if isinstance(value, bytes) and is_ready_made(body, value, shapes):
        return body.media_type, value
    if kind == "json":
        return body.media_type, to_json(value)
    if kind == "multipart":
        return _multipart(body, _fields(value), shapes)
    if kind == "form":
        if isinstance(value, str) and shapes.of(body.written_schema).types == ["string"]:
            return body.media_type, value.encode()
        named = form_pairs(_fields(value), body.encodings)
        return body.media_type, "&".join(f"{quote_plus(name)}={text}" for name, text in named).encode()
    if kind == "lines" and not isinstance(value, str):
        records = value if isinstance(value, list) else [value]
        return body.media_type, b"".join(to_json(record) + b"\n" for record in records)
    if isinstance(value, dict | list):
        value = _structured_text(body, value, shapes)
    return _text(body.media_type, to_text(value))


def form_pairs(fields: dict[str, Any], encodings: Mapping[str, FieldEncoding]) -> Iterator[styles.Pair]:
    """Names, and escaped values. A field with no style repeats if it is a list, and is JSON if an object."""
    for name, value in fields.items():
        encoding = encodings.get(name, _DEFAULT)
        if value is not None and encoding.style:
            yield from styles.pairs(name, value, encoding.style, styles.query_escape(encoding.style))
        else:
            yield from ((name, quote_plus(_field_text(item, encoding))) for item in _repeats(value, encoding))


def _structured_text(body: Body, value: Any, shapes: Shapes) -> str:
    if media.kind_of(body.media_type) == "xml":
        return to_xml(value, body.written_schema, shapes)
    shape = shapes.of(body.written_schema)
    # JSON is valid YAML, and it is what a spec means by an object under text/plain.
    structured = shape.properties or {"object", "array"} & set(shape.types)
    if not structured or not media.essence(body.media_type).endswith(("yaml", "/plain")):
        raise refuse("body", f"it is sent as {body.media_type}, so give it as text or bytes")
    return to_text(value)


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise refuse("body", "it is sent as a form, so give an object of its fields")
    return value


def _is_json(encoding: FieldEncoding) -> bool:
    return media.kind_of(encoding.media_type or "") == "json"


def _repeats(value: Any, encoding: FieldEncoding) -> list[Any]:
    items = value if isinstance(value, list) and not _is_json(encoding) else [value]
    return [item for item in items if item is not None]


def _field_text(value: Any, encoding: FieldEncoding) -> str:
    return to_json(value).decode() if _is_json(encoding) else to_text(value)


def _text(media_type: str, text: str) -> tuple[str, bytes]:
    charset = media.charset_of(media_type)
    if charset is None and media_type.lower().startswith("text/") and not text.isascii():
        media_type += "; charset=utf-8"
    try:
        return media_type, text.encode(charset or "utf-8")
    except (UnicodeError, LookupError):
        raise refuse("body", f"it cannot be written in the character set {charset}") from None


def _multipart(body: Body, fields: dict[str, Any], shapes: Shapes) -> tuple[str, bytes]:
    members = shapes.members(body.written_schema)
    parts: list[bytes] = []
    for name, value in fields.items():
        shape = shapes.of(members.get(name))
        item, encoding = shapes.of(shape.keywords.get("items")), body.encodings.get(name, _DEFAULT)
        in_schema = as_text(shape.keywords.get("contentMediaType") or item.keywords.get("contentMediaType"))
        if in_schema and not encoding.declared:
            encoding = replace(encoding, declared=(in_schema,))
        parts += _parts(name, value, encoding, shape.is_binary or item.is_binary)
    # A digest of the content cannot occur in it, and keeps the bytes of equal requests equal.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40]
    marker = f"--{boundary}".encode()
    content = b"".join(marker + b"\r\n" + part + b"\r\n" for part in parts) + marker + b"--\r\n"
    return f"{media.essence(body.media_type)}; boundary={boundary}", content


def _parts(name: str, value: Any, encoding: FieldEncoding, is_file: bool) -> Iterator[bytes]:
    has_files = isinstance(value, list) and any(isinstance(item, File) for item in value)
    items = _repeats(value, _DEFAULT if has_files else encoding)
    if items and encoding.style and not is_file and not any(isinstance(item, bytes | File) for item in items):
        for key, text in styles.pairs(name, value, encoding.style, styles.verbatim):
            yield _part(key, text.encode(), None)
        return
    for item in items:
        if isinstance(item, File):
            own_type = uploads.sent_type(item, encoding.declared, f"body.{shorten(name, 60)}")
            yield _part(name, item.content, own_type, file_name=item.name or name)
        elif isinstance(item, bytes) or (is_file and isinstance(item, str)):
            content = item if isinstance(item, bytes) else item.encode()
            yield _part(name, content, encoding.media_type or media.BINARY, file_name=name)
        else:
            media_type = encoding.media_type or (media.JSON if isinstance(item, dict | list) else None)
            yield _part(name, _field_text(item, encoding).encode(), media_type)


def _part(name: str, content: bytes, media_type: str | None, *, file_name: str | None = None) -> bytes:
    head = f'Content-Disposition: form-data; name="{_quoted(name)}"'
    if file_name is not None:
        head += f'; filename="{_quoted(file_name)}"'
    if media_type:
        head += f"\r\nContent-Type: {media_type}"
    return f"{head}\r\n\r\n".encode() + content


def _quoted(name: str) -> str:
    return _BREAKS_A_NAME.sub(lambda match: styles.escape(match[0]), name)
