"""Values that model-written code hands to the host, made into plain exact data."""

from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

from router.model.errors import InvalidArguments

_MAX_DEPTH = 100
_MAX_SIZE = 25_000_000
_SIZE_PER_VALUE = 16
# Python refuses to write an integer of more than 4,300 digits.
_MAX_INTEGER_BITS = 14_000


def as_data(value: Any) -> Any:
    """Copy the value as dicts, lists, text, bytes and exact numbers. Raises InvalidArguments if it is none."""
    return _Copier().copy(value, depth=0)


class _Copier:
    """Counts what it copies: a list that holds another many times is small in the sandbox and huge here."""

    def __init__(self) -> None:
        self._size = 0

    def copy(self, value: Any, *, depth: int) -> Any:
        self._size += _SIZE_PER_VALUE + _length(value)
        if self._size > _MAX_SIZE or depth > _MAX_DEPTH:
            raise InvalidArguments("The value is too large or too deep.", hint="Pass only the part needed.")
        if isinstance(value, Mapping):
            return {self._key(key): self.copy(item, depth=depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.copy(item, depth=depth + 1) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((self.copy(item, depth=depth + 1) for item in value), key=repr)
        return _scalar(value)

    def _key(self, key: Any) -> str:
        self._size += _length(key)
        return str(_scalar(key))


def _length(value: Any) -> int:
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits)
    return len(value) if isinstance(value, str | bytes) else 0


def _scalar(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        raise InvalidArguments("An integer has too many digits.", hint="Pass a smaller number.")
    if value is None or isinstance(value, str | bytes | int):
        return value
    if isinstance(value, float | Decimal):
        # The shortest text of a float is what the model wrote: 0.1, not 0.1000000000000000055.
        number = Decimal(str(value))
        if not number.is_finite():
            raise InvalidArguments(f"{value} is not a finite number.", hint="Pass a number, or None.")
        return number
    if isinstance(value, date | time):
        return value.isoformat()
    raise InvalidArguments(
        "The value holds an object that is not plain data.",
        hint="Use dicts with text keys, lists, text, numbers, booleans and None.",
    )
