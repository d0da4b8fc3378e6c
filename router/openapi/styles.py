"""The serialisation styles of the specification, which come from RFC 6570."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from router.openapi.plain import to_text
from router.openapi.values import Style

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
    """An escape that lets these characters, and what is already percent-encoded, through."""
    return lambda text: quote(_LONE_PERCENT.sub("%25", text), safe=f"{reserved}%")


def query_escape(style: Style) -> Escape:
    return keeping(RESERVED_IN_QUERY) if style.allow_reserved else escape


def expand(name: str, value: Any, style: Style, escaped: Escape) -> str:
    """A value in the simple, label or matrix style."""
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
    """A value in a form style, as names that are not yet escaped and values that are."""
    if style.name == "deepObject":
        return [(key, escaped(to_text(item))) for key, item in _deep(name, value)]
    if not style.explode:
        return [(name, _joined(value, style, escaped))] if _items(value) else []
    if isinstance(value, dict):
        return [(key, escaped(to_text(each))) for key, item in _members(value) for each in _items(item)]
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
    """The specification stops at one level; below it, brackets and indexes are what servers read."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
