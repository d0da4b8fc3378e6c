"""Values that JSON has no type for, carried beside their JSON form so that they come back as they were."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any


@dataclass(frozen=True)
class File:
    """Bytes with their media type, as a request's body or as one part of a form."""

    content: bytes
    media_type: str = "application/octet-stream"
    name: str | None = None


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
_BINARY = (bytes, bytearray, memoryview)
_NAMES = ((_BINARY, "bytes"), (datetime, "dateTime"), (date, "date"), (File, "file"))


def normalised(value: Any) -> Any:
    """Return a copy that makes the same request as the value, also after a trip through JSON and `marks`.

    JSON would spell a time or a key in another way, and put a set in another order.
    """
    if isinstance(value, Enum):
        return normalised(value.value)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {_key_text(key): normalised(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [normalised(item) for item in (sorted(value, key=str) if isinstance(value, Set) else value)]
    if isinstance(value, File):
        return File(normalised(value.content), value.media_type, value.name)
    if is_dataclass(value):
        return {field.name: normalised(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, time) or (isinstance(value, datetime) and _has_seconds_in_offset(value)):
        return value.isoformat()
    return bytes(value) if isinstance(value, _BINARY) else value


def _has_seconds_in_offset(moment: datetime) -> bool:
    offset = moment.utcoffset()
    return offset is not None and offset.total_seconds() % 60 != 0


def _key_text(key: Any) -> str:
    key = normalised(key)
    if isinstance(key, date):
        return key.isoformat()
    if isinstance(key, float | Decimal):
        return format(Decimal(str(key)), "f")
    return b64encode(key).decode() if isinstance(key, bytes) else str(key)


def marks(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[Mark]:
    """Yield the path and type of each value whose type JSON would lose."""
    if isinstance(value, str | int | None):
        return
    if isinstance(value, Enum):
        yield from marks(value.value, path)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from marks(item, (*path, str(key)))
    elif is_dataclass(value) and not isinstance(value, File):
        for field in fields(value):
            yield from marks(getattr(value, field.name), (*path, field.name))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from marks(item, (*path, index))
    elif isinstance(value, Decimal):
        if value.as_tuple().exponent == 0:
            yield list(path), "decimal"
    elif name := next((name for kind, name in _NAMES if isinstance(value, kind)), None):
        yield list(path), name


def restored(plain: Any, marked: Sequence[Mark]) -> Any:
    """Give the marked values their types back, changing `plain` in place. Raises ValueError if a mark does not fit."""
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
    """Return a copy with a digest in place of each file, for a record that must not grow with it."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {key: without_files(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_files(item) for item in value]
    if isinstance(value, File):
        content = without_files(value.content) if isinstance(value.content, _BINARY) else {"content": value.content}
        return {**content, "media_type": value.media_type, "name": value.name}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: without_files(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, _BINARY):
        data = bytes(value)
        return {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
    return value
