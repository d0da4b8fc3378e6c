"""Values that JSON has no type for, carried beside their JSON form so that they come back as they were."""

import hashlib
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from router.model.files import File

Mark = tuple[list[str | int], str]
"""The path to a value, and its type."""


def _decimal(number: Any) -> Decimal:
    if type(number) not in (int, Decimal):
        raise TypeError
    return Decimal(number)


def _file(parts: Any) -> File:
    file = File(**parts | {"content": b64decode(parts["content"], validate=True)})
    if not isinstance(file.media_type, str) or not isinstance(file.name, str | None):
        raise TypeError
    return file


_READERS: dict[str, Callable[[Any], Any]] = {
    "bytes": lambda text: b64decode(text, validate=True),
    "date": date.fromisoformat,
    "dateTime": datetime.fromisoformat,
    "decimal": _decimal,
    "file": _file,
}
_NAMES = ((bytes, "bytes"), (datetime, "dateTime"), (date, "date"), (File, "file"))


def marks(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[Mark]:
    if isinstance(value, str | int | None):
        return
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from marks(item, (*path, str(key)))
    elif is_dataclass(value) and not isinstance(value, File):
        for one in fields(value):
            yield from marks(getattr(value, one.name), (*path, one.name))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from marks(item, (*path, index))
    elif isinstance(value, Decimal):
        if value.as_tuple().exponent == 0:
            yield list(path), "decimal"
    elif name := next((name for kind, name in _NAMES if isinstance(value, kind)), None):
        yield list(path), name


def restored(plain: Any, marked: Sequence[Mark]) -> Any:
    """Changes `plain` in place. Raises ValueError if a mark does not fit."""
    root = [plain]
    try:
        for path, name in marked:
            place: Any = root
            *parents, last = [0, *path]
            for step in parents:
                place = place[step]
            place[last] = _READERS[name](place[last])
    except (LookupError, TypeError, ArithmeticError, ValueError):
        raise ValueError("a type's mark does not fit the value at its path") from None
    return root[0]


def without_files(value: Any) -> Any:
    """With a digest in place of each file, for a record that must not grow with it."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {key: without_files(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_files(item) for item in value]
    if isinstance(value, File):
        return {**without_files(value.content), "media_type": value.media_type, "name": value.name}
    return {"sha256": hashlib.sha256(value).hexdigest(), "bytes": len(value)} if isinstance(value, bytes) else value
