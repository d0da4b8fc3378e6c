"""Splitting prose and identifiers into words, and reducing each to its stem."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import chain, takewhile
from typing import Any

from router.exact.text import without_accents

# Runs of capitals (with a plural s), capitalised or lower-case words, numbers, then other scripts.
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\x00-\x7f]+")
_POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b")
_BRITISH = re.compile(r"(?<=\w{3})is(?=(?:e|es|ed|ing|ation|ations)$)")
_STEMMING = threading.Lock()
_PIECES_KEPT = 100_000
Words = tuple[str, ...]


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = _listed("a an the my our your his her their its this that these those some any")
STOP_WORDS = DETERMINERS | _listed(
    """about after also am and are as at be been being but by can could did do does for from had has have he
    him how i if in into is it just me might must of on onto or please s shall she should so t than them then
    there they to us was we were what when where whether which while who whom whose why will with would you
    d ll m re ve"""
)


def split(text: str) -> list[str]:
    """Split text into words as they are written, without accents. `getFXRates` gives get, FX and Rates."""
    text = without_accents(text)
    return _WORD.findall(_POSSESSIVE.sub("", text) if "'" in text or "\u2019" in text else text)


@lru_cache(maxsize=100_000)
def singular(word: str) -> str:
    """Return the word in lower case and roughly singular. Unlike a stem, it keeps `holding` apart from `hold`."""
    word = word.lower()
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    return word[:-1] if len(word) > 2 and word[-1] == "s" and word[-2] != "s" else word


@lru_cache(maxsize=50_000)
def words_of(name: str) -> Words:
    """Split a name into singular words in lower case, so that `AccountIDs` and `account_id` give the same."""
    return tuple(map(singular, split(name)))


@lru_cache(maxsize=200_000)
def stem(word: str) -> str:
    lower = word[:40].lower()
    if word[-1] == "s" and word[:-1].isupper() and len(word) > 2:
        lower = lower[:-1]
    # British and American verbs stem differently: authorise, authorize.
    lower = _BRITISH.sub("iz", lower)
    with _STEMMING:
        return next(iter(_stemmer().analyze(lower)), lower)


def terms(text: str) -> list[str]:
    """Return the stems of the words that are not stop words."""
    return list(chain.from_iterable(map(_TERMS.__getitem__, text.split())))


def name_terms(names: Iterable[str]) -> list[str]:
    """Return the distinct stems in some identifiers."""
    return list(dict.fromkeys(chain.from_iterable(map(_TERMS.__getitem__, names))))


def significant(text: str) -> list[str]:
    """Return the words as they are written, without articles and possessives."""
    return list(chain.from_iterable(map(_WORDS.__getitem__, text.split())))


def significant_stems(text: str) -> tuple[str, ...]:
    """Return the stem of each word that `significant` returns."""
    return tuple(chain.from_iterable(map(_STEMS.__getitem__, text.split())))


def one_typo_apart(first: str, second: str) -> bool:
    """Return whether the words differ by one letter added, dropped or changed, or by two swapped."""
    if abs(len(first) - len(second)) > 1:
        return False
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, first, second)))
    rest, other = first[same:], second[same:]
    return rest[1:] in (other, other[1:]) or rest == other[1:] or rest[:2][::-1] + rest[2:] == other


class _Pieces(dict[str, tuple[str, ...]]):
    """A cache of the words in each piece of text between spaces. No word spans a space, and pieces recur often.

    Indexing looks up tens of millions of them, and `lru_cache` would reorder its entries for each.
    """

    def __init__(self, read: Callable[[str], Iterable[str]]) -> None:
        self._read = read

    def __missing__(self, piece: str) -> tuple[str, ...]:
        if len(self) >= _PIECES_KEPT:
            self.clear()
        found = self[piece] = tuple(self._read(piece))
        return found


_TERMS = _Pieces(lambda piece: [stem(word) for word in split(piece) if word.lower() not in STOP_WORDS])
_WORDS = _Pieces(lambda piece: [word for word in split(piece) if word.lower() not in DETERMINERS])
_STEMS = _Pieces(lambda piece: map(stem, _WORDS[piece]))


@cache
def _stemmer() -> Any:
    import tantivy

    return tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw()).filter(tantivy.Filter.stemmer("english")).build()


if hasattr(os, "register_at_fork"):
    # Another thread may have been using it, and it serves one at a time.
    os.register_at_fork(after_in_child=_stemmer.cache_clear)
