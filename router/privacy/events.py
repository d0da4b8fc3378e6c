"""Parsing a stream's text, so that marks reach the JSON in each of its events."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from router.exact import exactjson

_EVENT = re.compile(r"^(?:(data: ?)(.*(?:\ndata:.*)*)|(\x1e?)([{\[].*))", re.MULTILINE)
"""The `data` lines of a server-sent event, or one line of JSON."""


def parse_events(text: str) -> tuple[list[Any], Callable[[list[Any]], str]] | None:
    """Return the text and JSON values of a stream in turn, and the function that joins them. None without JSON."""
    pieces: list[Any] = []
    done = 0
    for event in _EVENT.finditer(text):
        group = 2 if event[1] else 4
        written = event[group].rstrip("\r")
        with suppress(ValueError):
            value = exactjson.loads_shallow(written.replace("\ndata:", "\n").encode())
            if isinstance(value, dict | list):
                pieces += [text[done : event.start(group)], value]
                done = event.start(group) + len(written)
    return ([*pieces, text[done:]], _joined) if pieces else None


def _joined(pieces: list[Any]) -> str:
    return "".join(piece if isinstance(piece, str) else exactjson.text(piece) for piece in pieces)
