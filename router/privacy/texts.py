"""Changing the texts in nested data. The remote client uses this too, so it needs no database."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from router.exact import exactjson
from router.model.personal import TOKEN


def with_values(data: Any, values: Mapping[str, Any]) -> Any:
    """Return a copy of the data with these values for their tokens."""

    def in_text(text: str) -> str:
        return TOKEN.sub(lambda found: str(values.get(found[0], found[0])), text)

    # A token that stands alone gives its value with its type.
    return map_texts(data, lambda text: values[text] if text in values else in_text(text), in_text)


def map_texts(data: Any, of_value: Callable[[str], Any], of_key: Callable[[str], str], depth: int = 0) -> Any:
    """Return a copy of the data in which each text has been through one of these functions."""

    def inner(part: Any) -> Any:
        return map_texts(part, of_value, of_key, depth + 1)

    if isinstance(data, str):
        return of_value(data)
    if depth > exactjson.MAX_DEPTH + 1:
        return data
    if isinstance(data, Mapping):
        return {of_key(key) if isinstance(key, str) else key: inner(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(inner, data)) if isinstance(data, list) else tuple(map(inner, data))
    if is_dataclass(data) and not isinstance(data, type):
        return replace(data, **{field.name: inner(getattr(data, field.name)) for field in fields(data) if field.init})
    return data
