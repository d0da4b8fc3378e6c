"""Personal values as words, and the keyed hashes by which those are found."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from router.audit.keys import Key
from router.model.errors import InvalidArguments

Scalar = str | int | float | Decimal

MOST_TERMS = 256
TOO_MANY = 0
"""The one term of a record with more than MOST_TERMS. Every search opens such records, so none is missed."""

_WORD = re.compile(r"([1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d+\.\d+)(?!\w)|\w+")


def of_values(key: Key, values: Any) -> set[int]:
    distinct: set[str] = set()
    for scalar in _scalars(values):
        for word in _words(scalar):
            distinct.add(word)
            if len(distinct) > MOST_TERMS:
                return {TOO_MANY}
    return {_term(key, word) for word in distinct}


class Phrase:
    """What a search by value looks for: these words, in a row, within one value."""

    def __init__(self, value: Scalar) -> None:
        self._words = list(_words(value)) if isinstance(value, Scalar) else []
        if not self._words:
            raise InvalidArguments("The value has nothing to search for.", hint="Give a number, a word or a phrase.")

    def terms(self, key: Key) -> list[int]:
        """Longest word first, as the likeliest to be rare."""
        return [_term(key, word) for word in sorted(dict.fromkeys(self._words), key=len, reverse=True)]

    def is_in(self, values: Any) -> bool:
        wanted = f" {' '.join(self._words)} "
        return any(wanted in f" {' '.join(_words(scalar))} " for scalar in _scalars(values))


def _term(key: Key, word: str) -> int:
    return int.from_bytes(key.mac(b"term", word.encode())[:8], signed=True)


def _scalars(values: Any) -> Iterator[Scalar]:
    waiting = [values]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield value


def _words(scalar: Scalar) -> Iterator[str]:
    """Zeros after the point are dropped. Those in front are kept, since they tell account numbers apart."""
    if isinstance(scalar, float | Decimal):
        number = Decimal(str(scalar))
        scalar = f"{number:f}" if abs(number.adjusted()) < 100 else str(number)
    for found in _WORD.finditer(unicodedata.normalize("NFKC", str(scalar)).casefold()):
        word = found[0].replace(",", "")
        yield word.rstrip("0").rstrip(".") if "." in word else word
