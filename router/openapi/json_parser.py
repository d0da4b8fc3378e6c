"""The JSON parser behind `parse_document`.

A fast decoder goes first, and then a slower one that forgives more and knows the line.
"""

import json
import re
from decimal import Decimal
from typing import Any

from router.exact import exactjson
from router.openapi.limits import MAX_NESTING, UnreadableDocument, too_deep

_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[{}]', re.DOTALL)
_ESCAPE = re.compile(r"\\(?:\\|u(d[89ab]\w\w)\\u(d[c-f]\w\w)|u(d[89a-f]\w\w))", re.IGNORECASE | re.ASCII)


def parse_json(data: bytes, strict: bool) -> Any:
    """Parse JSON. Raises UnreadableDocument past a limit, and ValueError if the text is not JSON."""
    try:
        value = exactjson.loads(data)
    except ValueError:
        value = _parse_leniently(data.decode())
    if exactjson.is_deeper_than(MAX_NESTING, data):
        raise too_deep()
    if strict:
        _refuse_repeated_keys(data.decode())
    return value


def without_surrogate_escapes(text: str) -> str:
    """Write an escaped surrogate pair as its character, and half of one as the replacement character."""

    def character(match: re.Match[str]) -> str:
        if match[1] and re.fullmatch("[0-9a-fA-F]{8}", match[1] + match[2]):
            return bytes.fromhex(match[1] + match[2]).decode("utf-16-be")
        return "\ufffd" if match[3] else match[0]

    return _ESCAPE.sub(character, text)


def _parse_leniently(text: str) -> Any:
    try:
        text = without_surrogate_escapes(text)
        return json.loads(text, strict=False, parse_float=Decimal, parse_constant=str)
    except RecursionError:
        raise too_deep() from None
    except ArithmeticError:
        raise UnreadableDocument("it holds a number that is out of range") from None


def _refuse_repeated_keys(text: str) -> None:
    open_objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            key = json.loads(token[1], strict=False)
            if key in open_objects[-1]:
                raise UnreadableDocument(f"the key {key!r} is given twice", text.count("\n", 0, token.start()) + 1)
            open_objects[-1].add(key)
