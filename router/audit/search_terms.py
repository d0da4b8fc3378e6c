"""Personal values as words, and the keyed hashes by which those are found.

Logs keep their terms for good and `verify` computes them again, so the words of a value must never change.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any

from router.audit.customers import CustomerHash, named_in
from router.exact import exactjson
from router.exact.typed import File
from router.keyring import Key, KeySet
from router.model.errors import InvalidArguments

Scalar = str | int | float | Decimal

MOST_TERMS = 256
MOST_INDEXED_BYTES = 64_000
TOO_MANY = 0
"""The one term of a record that is past either limit. Every search opens such records, so none is missed."""

_WORD = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d+\.\d+)(?!\w)|\w+")
_SEPARATOR = r"[\s\-./()+\u00ad\u200b-\u200f\u2010-\u2015\u2060\u2212\ufeff]"
_IDENTIFIER_LENGTHS = range(6, 41)
_OTHER_WORDS = 3
_RARE_WORD_LENGTH = 4


def of_values(key_set: KeySet, values: Any, encrypted_by: str | None = None) -> set[int]:
    """Return the terms of values that are under this encryption key, by default the current one."""
    distinct: set[str] = set()
    for scalar in _scalars(values):
        for word in _words(_folded(scalar)):
            distinct.add(word)
            if len(distinct) > MOST_TERMS:
                return {TOO_MANY}
    customers = {CustomerHash.of(key_set, customer).term for customer in named_in(values)[: MOST_TERMS + 1]}
    search = key_set.search_key(encrypted_by)
    return {TOO_MANY} if len(customers) > MOST_TERMS else customers | {_term(search, word) for word in distinct}


@dataclass(frozen=True)
class TermLookup:
    """The records that have one of `terms`, and also one from each set in `also`."""

    terms: frozenset[int]
    """One word under each search key. There are two only while keys are being retired."""
    also: tuple[frozenset[int], ...] = ()


class Phrase:
    """What a search by value looks for: these words, in a row, within one value.

    An identifier, such as an IBAN or a card number, is also found where its characters are grouped in another way.
    """

    def __init__(self, value: Scalar) -> None:
        text = _folded(value) if isinstance(value, Scalar) else ""
        self._words = list(_words(text))
        if not self._words:
            raise InvalidArguments("The value has nothing to search for.", hint="Give a number, a word or a phrase.")
        self._longest_first = sorted(dict.fromkeys(self._words), key=len, reverse=True)
        self._identifier = _identifier(text)
        grouped = f"{_SEPARATOR}*+".join(self._identifier)
        self._any_grouping = re.compile(rf"(?<!\w)(?<!\d\.){grouped}(?!\w)(?!\.\d)") if self._identifier else None

    def lookups(self, key_set: KeySet) -> list[TermLookup]:
        """Return the index lookups that together find every record that may hold the phrase."""
        search_keys = key_set.all("search")

        def terms(*words: str) -> frozenset[int]:
            return frozenset(_term(search, word) for search in search_keys for word in words)

        # The longest word leads, as the likeliest to be rare.
        rarest, *others = map(terms, self._longest_first[: 1 + _OTHER_WORDS])
        lookups = [TermLookup(rarest, tuple(others)), TermLookup(frozenset([TOO_MANY]))]
        # However an identifier was grouped, its first group is a word in the index.
        for word, remainders in _first_words(self._identifier).items():
            if len(word) >= _RARE_WORD_LENGTH or "" in remainders:
                lookups.append(TermLookup(terms(word)))
            else:
                second = terms(*(following for rest in remainders for following in _first_words(rest)))
                lookups.append(TermLookup(terms(word), (second,)))
        return list(dict.fromkeys(lookups))

    def is_in(self, values: Any) -> bool:
        texts = map(_folded, _scalars(values))
        return any(self._has_words(text) or self._has_identifier(text) for text in texts)

    def _has_words(self, text: str) -> bool:
        # The first test is far quicker, and spares most texts being split into words.
        if self._longest_first[0] not in text.replace(",", ""):
            return False
        return f" {' '.join(self._words)} " in f" {' '.join(_words(text))} "

    def _has_identifier(self, text: str) -> bool:
        found = self._any_grouping.finditer(text) if self._any_grouping else ()
        return any(not _has_decimal_point(match[0]) for match in found)


def refuse_in_reason(value: Scalar, reason: str | None) -> None:
    """Raise if a reason, which is recorded in the clear, repeats a personal value."""
    if Phrase(value).is_in(reason):
        hint = "The reason is kept in clear, so give a reference such as a ticket's number."
        raise InvalidArguments("The reason repeats the value that it is about.", hint=hint)


def _identifier(text: str) -> str:
    """Return the text without its separators if it could be an identifier, and otherwise an empty string."""
    compact = re.sub(_SEPARATOR, "", text)
    fits = len(compact) in _IDENTIFIER_LENGTHS and compact.isalnum() and any(map(str.isdecimal, compact))
    return compact if fits and not _has_decimal_point(text) else ""


def _has_decimal_point(text: str) -> bool:
    """One dot between digits makes an amount, and 1234.56 is not 123456. Several dots only separate groups."""
    return len(re.findall(r"\d\.(?=\d)", text)) == 1


def _first_words(identifier: str) -> dict[str, set[str]]:
    """Return each word that a grouping of the identifier can start with, and what may then remain of the identifier."""
    words: dict[str, set[str]] = defaultdict(set)
    for end in range(1, len(identifier) + 1):
        start, rest = identifier[:end], identifier[end:]
        words[start].add(rest)
        if start.isdecimal():
            # Two groups of digits with a dot between them were indexed as one number.
            for dot in range(1, end):
                words[_word(f"{start[:dot]}.{start[dot:]}")].add(rest)
    return words


def _term(key: Key, word: str) -> int:
    return int.from_bytes(key.mac(b"term", word.encode())[:8], signed=True)


def _scalars(values: Any) -> Iterator[Scalar]:
    """Bytes, files and dates occur only in the requests and replies that approvals and idempotency keys keep."""
    waiting = [values]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, File):
            waiting += [value.content, value.name]
        elif isinstance(value, bytes):
            yield value.decode(errors="replace")
        elif isinstance(value, date):
            yield exactjson.plain(value)
        elif value is not None:
            yield value


def _words(folded: str) -> Iterator[str]:
    return (_word(found[0]) for found in _WORD.finditer(folded))


def _word(written: str) -> str:
    """Zeros after the point are dropped. Those in front are kept, since they tell account numbers apart."""
    word = written.replace(",", "")
    return word.rstrip("0").rstrip(".") if "." in word else word


def _folded(scalar: Scalar) -> str:
    """Return the value as text in NFKC without case, in time that is about linear in its length."""
    if isinstance(scalar, float | Decimal):
        number = Decimal(str(scalar))
        scalar = f"{number:f}" if abs(number.adjusted()) < 100 else str(number)
    text = str(scalar)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _long_run_of_marks().sub(_in_canonical_order, text))
    return text.casefold()


def _in_canonical_order(run: re.Match[str]) -> str:
    """`normalize` would do the same, but with an insertion sort, which takes minutes for a megabyte of marks."""
    marks = "".join(unicodedata.normalize("NFKD", mark) for mark in run[0])
    return "".join(sorted(marks, key=unicodedata.combining))


@cache
def _long_run_of_marks() -> re.Pattern[str]:
    # Unicode has combining marks only in its first two planes.
    characters = map(chr, range(0x300, 0x20000))
    marks = "".join(char for char in characters if unicodedata.combining(unicodedata.normalize("NFKD", char)[0]))
    return re.compile(f"[{marks}]{{16,}}")
