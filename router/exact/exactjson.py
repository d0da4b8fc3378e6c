"""JSON that keeps every digit: a number with a fraction or an exponent is a `Decimal`."""

import hashlib
import re
from collections.abc import Mapping, Set
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

import msgspec

MAX_DEPTH = 128
"""How deeply a caller's or a provider's data may nest. Code that walks it by recursion relies on this."""

MAX_DIGITS = 400
"""The size of a number that is sent, checked against a schema or computed with."""

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_QUOTED = re.compile(rb'"[^"]*"')


def _fallback(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _normalised(given: Decimal) -> msgspec.Raw:
    number = given.normalize(_UNROUNDED)
    is_whole = number.adjusted() < 100 and number == number.to_integral_value()
    return msgspec.Raw(dumps(int(number) if is_whole else number))


_TOO_LARGE: int = 10 ** (MAX_DIGITS + 1)
_UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_fallback)
_sorted_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_fallback, order="sorted")
_canonical_encoder = msgspec.json.Encoder(decimal_format=_normalised, order="sorted")


def loads(text: bytes | str) -> Any:
    """Parse JSON. Raises ValueError if it is malformed or nested too deeply."""
    try:
        return _decoder.decode(text)
    except (msgspec.DecodeError, RecursionError, ArithmeticError) as error:
        raise ValueError(str(error)) from None


def loads_shallow(data: bytes) -> Any:
    """Parse JSON from outside. Raises ValueError if it is malformed or nested more than MAX_DEPTH levels deep."""
    value = loads(data)
    if is_deeper_than(MAX_DEPTH, data):
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    return value


def is_deeper_than(levels: int, data: bytes) -> bool:
    """Judge the depth of valid JSON by its brackets, which is far quicker than walking the values."""
    if len(data) <= 2 * levels:
        return False
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = _QUOTED.sub(b"", data.translate(_AS_SQUARE, _NOT_STRUCTURE).replace(b'""', b""))
    for _ in range(levels):
        if not brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def has_too_many_digits(number: int | Decimal) -> bool:
    """Say whether a number has over MAX_DIGITS significant digits, or its first is that far from the point."""
    if isinstance(number, int):
        return abs(number) >= _TOO_LARGE
    return abs(number.adjusted()) > MAX_DIGITS or len(number.as_tuple().digits) > MAX_DIGITS + 1


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Encode as compact JSON. Dataclasses become objects, times ISO 8601 text, and bytes Base64 text."""
    return (_sorted_encoder if sort_keys else _encoder).encode(value)


def text(value: Any, *, indent: int = 0) -> str:
    """Return JSON for a person or a model to read: on one line, or indented."""
    return msgspec.json.format(dumps(value), indent=indent).decode()


def plain(value: Any) -> Any:
    """Return the value as dicts, lists and JSON scalars alone, with exact numbers."""
    return loads(dumps(value))


def content_hash(value: Any) -> str:
    """Return a SHA-256 hash that ignores the order of keys and the spelling of numbers."""
    return plain_hash(plain(value))


def plain_hash(value: Any) -> str:
    """Return the `content_hash` of a value that is plain already, such as a parsed document."""
    return hashlib.sha256(_canonical_encoder.encode(value)).hexdigest()


def storable(value: Any) -> Any:
    """Return the value, or None if an audit record could not hold it and give it back."""
    try:
        loads_shallow(dumps(value))
    except (TypeError, ValueError, RecursionError, OverflowError, BufferError):
        return None
    return value
