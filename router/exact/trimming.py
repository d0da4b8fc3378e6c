"""Fitting data into a model's context. Trimmed data stays valid JSON, and says what is missing."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Any

from router.exact import exactjson

_MORE = "…"
_MAX_DEPTH = 32
_LONGEST_PATH = 100
_NOTE_CHARS = 100
_ITEMS_SHOWN = 3
_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|\n| {2,}|\S")
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def trimmed(data: Any, budget_chars: int) -> Any:
    """Return data whose `exactjson.text` is within a budget of 3 or more. Data that fits is returned as it is.

    What is left out is replaced by text that starts with "…" and has its JMESPath. A number is never cut.
    """
    return _fit(data, budget_chars, "", 0)


def _fit(value: Any, budget: int, path: str, depth: int) -> Any:
    if _size(value, budget) <= budget:
        return value
    shorter: Any = None
    if isinstance(value, str):
        shorter = _text(value, budget, path)
    elif isinstance(value, Mapping) and depth < _MAX_DEPTH:
        shorter = _object(value, budget, path, depth)
    elif isinstance(value, list | tuple) and depth < _MAX_DEPTH:
        shorter = _list(value, budget, path, depth)
    if shorter:
        return shorter
    notes = (_note(_kind(value), path), f"{_MORE} left out")
    return next((note for note in notes if _size(note, budget) <= budget), _MORE)


def _text(text: str, budget: int, path: str) -> str | None:
    room = budget - _size(_note(f"{len(text):,} more characters", path), budget) + 2
    # An escape makes one character several.
    kept = bisect_right(range(min(len(text), room)), room, key=lambda count: _size(text[:count], room)) - 1
    return text[:kept] + _note(f"{len(text) - kept:,} more characters", path) if kept > 0 else None


def _list(items: list[Any] | tuple[Any, ...], budget: int, path: str, depth: int) -> list[Any]:
    room = budget - 2 - _size(_note(f"{len(items):,} more items", f"{path}[{len(items)}:]"), budget)
    # A few whole records show more than many truncated ones do.
    shares = _shares(((2, item) for item in items), room, max(room // _ITEMS_SHOWN, _least(path)))
    kept = [_fit(items[index], share, f"{path}[{index}]", depth + 1) for index, share in enumerate(shares)]
    if 0 < len(kept) < len(items):
        kept.append(_note(f"{len(items) - len(kept):,} more items", f"{path}[{len(kept)}:]"))
    return kept


def _object(fields: Mapping[Any, Any], budget: int, path: str, depth: int) -> dict[Any, Any]:
    spare_key = _MORE
    while spare_key in fields:
        spare_key += _MORE
    room = budget - _size({spare_key: _note(f"{len(fields):,} more keys", path)}, budget)
    shares = _shares(((_size(str(key), room) + 4, item) for key, item in fields.items()), room, _least(path))
    kept = {
        key: _fit(item, share, _child(path, str(key)), depth + 1)
        for (key, item), share in zip(fields.items(), shares, strict=False)
    }
    if 0 < len(kept) < len(fields):
        kept[spare_key] = _note(f"{len(fields) - len(kept):,} more keys", path)
    return kept


def _shares(members: Iterable[tuple[int, Any]], room: int, least: int) -> list[int]:
    """Divide the room among the first members, each given with the length of its key and punctuation.

    Only as many members get a share as can each be whole or have `least`.
    """
    sizes: list[int] = []
    spare = room
    for overhead, value in members:
        size = _size(value, room)
        if overhead + min(size, least) > spare:
            break
        spare -= overhead + min(size, least)
        sizes.append(size)
    shares = [min(size, least) for size in sizes]
    wanting = sorted((index for index, size in enumerate(sizes) if size > least), key=sizes.__getitem__)
    for served, index in enumerate(wanting):
        extra = min(sizes[index] - least, spare // (len(wanting) - served))
        shares[index] += extra
        spare -= extra
    return shares


def _size(value: Any, most: int) -> int:
    """Return the length of a value's JSON text. Counting stops once the length is past `most`."""
    size, waiting = 0, [value]
    while waiting and size <= most:
        value = waiting.pop()
        if isinstance(value, Mapping):
            size += max(4 * len(value), 2)
            waiting += (part for key, item in value.items() for part in (str(key), item)) if size <= most else ()
        elif isinstance(value, list | tuple):
            size += max(2 * len(value), 2)
            waiting += value if size <= most else ()
        elif isinstance(value, str | bytes) and len(value) > most:
            size += len(value) + 2
        else:
            size += len(exactjson.dumps(value).decode())
    return size


def _least(path: str) -> int:
    """Return the room that a member at this path needs for the note that it was left out."""
    return _NOTE_CHARS + min(len(path), _LONGEST_PATH)


def _child(path: str, key: str) -> str:
    step = key if _PLAIN_KEY.fullmatch(key) else exactjson.text(key)
    return f"{path}.{step}" if path else step


def _note(what: str, path: str) -> str:
    where = path if len(path) <= _LONGEST_PATH else _MORE + path[1 - _LONGEST_PATH :]
    return f"{_MORE} {what} left out at {where or '@'}"


def _kind(value: Any) -> str:
    for kind, unit in ((Mapping, "keys"), (list, "items"), (tuple, "items"), (str, "characters"), (bytes, "bytes")):
        if isinstance(value, kind):
            return f"{len(value):,} {unit}"
    return "a value"


def estimate_tokens(text: str) -> int:
    """Overestimate a text's tokens without a tokenizer. Ids, dates and other languages cost twice what English does."""
    return len(_PIECE.findall(text)) + len(text.encode(errors="replace")) - len(text)
