"""Turns a caller's Python values into exact JSON data, and that into text in the styles of RFC 6570."""

import base64
import dataclasses
import datetime
import enum
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Set
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import msgspec

from router.exact import exactjson
from router.exact.typed import File
from router.openapi import media
from router.openapi.lenient import shorten
from router.openapi.validation import invalid_argument
from router.openapi.values import Style

_MAX_DEPTH = 64
_EXPONENT = re.compile(rb"E[-+]")


def to_plain(value: Any, where: str, depth: int = 0) -> Any:
    """Copy a value as dicts, lists, str, int, Decimal, bool, None, bytes and File. Raises InvalidArguments."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, enum.Enum):
        return to_plain(value.value, where, depth)
    if isinstance(value, str):
        return _text(value, where)
    if isinstance(value, int | float | Decimal):
        return _number(value, where)
    if depth > _MAX_DEPTH:
        raise invalid_argument(where, f"it is nested more than {_MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        keys = [_key(key, where) for key in value]
        items = zip(keys, value.values(), strict=True)
        return {key: to_plain(item, f"{where}.{shorten(key, 60)}", depth + 1) for key, item in items}
    if isinstance(value, list | tuple | Set):
        listed = sorted(value, key=str) if isinstance(value, Set) else value
        return [to_plain(item, f"{where}[{index}]", depth + 1) for index, item in enumerate(listed)]
    return _other(value, where, depth)


def _other(value: Any, where: str, depth: int) -> Any:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, File):
        return _file(value, where)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return to_plain(fields, where, depth + 1)
    raise invalid_argument(where, f"a value of type {type(value).__name__} cannot be sent")


def _file(file: File, where: str) -> File:
    if not isinstance(file.content, bytes | bytearray | memoryview):
        raise invalid_argument(where, "a file's content must be bytes")
    named = isinstance(file.media_type, str) and media.is_well_formed(file.media_type)
    if not named or "*" in media.essence(file.media_type):
        raise invalid_argument(where, "a file's media type must be one type, such as application/pdf")
    if not isinstance(file.name, str | None):
        raise invalid_argument(where, "a file's name must be text")
    return File(bytes(file.content), file.media_type, file.name and _text(file.name, where))


def _key(key: Any, where: str) -> str:
    if isinstance(key, File):
        raise invalid_argument(where, "a file cannot be a key")
    return _text(key, where) if type(key) is str else to_text(to_plain(key, where))


def _text(value: str, where: str) -> str:
    try:
        return value if type(value) is str and value.isascii() else value.encode().decode()
    except UnicodeError:
        raise invalid_argument(where, "it is not valid Unicode text") from None


def _number(value: int | float | Decimal, where: str) -> int | Decimal:
    number = Decimal(float.__repr__(value)) if isinstance(value, float) else Decimal(value)
    if not number.is_finite():
        raise invalid_argument(where, "NaN and Infinity cannot be sent")
    if exactjson.has_too_many_digits(number):
        raise invalid_argument(where, f"it has more than {exactjson.MAX_DIGITS} digits")
    return int(value) if isinstance(value, int) else number


def map_leaves(value: Any, kind: type | tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """Copy plain data, applying `change` to each value of one type."""
    if isinstance(value, dict):
        return {key: map_leaves(item, kind, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value


def to_json(value: Any) -> bytes:
    """Write JSON with numbers in full, since many providers do not read `1E-8` as an amount."""
    data = exactjson.dumps(value)
    if not _EXPONENT.search(data):
        return data
    return exactjson.dumps(map_leaves(value, Decimal, lambda number: msgspec.Raw(format(number, "f"))))


def to_text(value: Any) -> str:
    """Write one value for a URL, a header or a form. What no style covers goes as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return "" if value is None else to_json(value).decode()


Escape = Callable[[str], str]
Pair = tuple[str, str]

# Even where reserved characters are allowed, those that would end the value are encoded.
RESERVED_IN_QUERY = ":/?@!$'()*,;"
RESERVED_IN_PATH = ":@!$&'()*+,;="
_LONE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")


def escape(text: str) -> str:
    return quote(text, safe="")


def verbatim(text: str) -> str:
    return text


def keeping(reserved: str) -> Escape:
    """Return an escape function that lets these characters, and what is already percent-encoded, through."""
    return lambda text: quote(_LONE_PERCENT.sub("%25", text), safe=f"{reserved}%")


def query_escape(style: Style) -> Escape:
    return keeping(RESERVED_IN_QUERY) if style.allow_reserved else escape


def expand(name: str, value: Any, style: Style, escaped: Escape) -> str:
    """Write a value in the simple, label or matrix style."""
    if style.name == "matrix":
        named = pairs(name, value, style, escaped)
        return "".join(f";{escape(key)}={text}" if text else f";{escape(key)}" for key, text in named)
    prefix = "." if style.name == "label" else ""
    if not style.explode:
        return prefix + _joined(value, style, escaped)
    if isinstance(value, dict):
        parts = [f"{escaped(key)}={escaped(to_text(item))}" for key, item in _members(value)]
    else:
        parts = [escaped(to_text(item)) for item in _items(value)]
    return prefix + (prefix or ",").join(parts)


def pairs(name: str, value: Any, style: Style, escaped: Escape) -> list[Pair]:
    """Write a value in a form style, as names that are not yet escaped and values that are."""
    if style.name == "deepObject":
        return [(key, escaped(to_text(item))) for key, item in _deep(name, value)]
    if not style.explode:
        return [(name, _joined(value, style, escaped))] if _items(value) else []
    if isinstance(value, dict):
        return [(key, escaped(to_text(element))) for key, item in _members(value) for element in _items(item)]
    return [(name, escaped(to_text(item))) for item in _items(value)]


def _joined(value: Any, style: Style, escaped: Escape) -> str:
    separator = "," if style.separator == "," else escaped(style.separator)
    return separator.join(escaped(to_text(item)) for item in _items(value))


def _members(value: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, item) for key, item in value.items() if item is not None]


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [part for member in _members(value) for part in member]
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def _deep(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Flatten a deepObject. The specification stops at one level; below it, servers read brackets and indexes."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
