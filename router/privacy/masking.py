"""Masking one reply: its marked fields first, and then their values and the recognised shapes in all other text."""

import codecs
import csv
import html
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import accumulate, chain, compress, count, repeat
from operator import add
from typing import Any
from urllib.parse import quote, quote_plus

from ahocorasick_rs import AhoCorasick, Implementation

from router.exact import exactjson
from router.model.personal import Treatment
from router.privacy import shapes
from router.privacy.events import parse_events
from router.privacy.marks import DROPPED, Column, Marks, columns

BOUND = "Bound"
"""Used in place of a personal class for the caller's attributes that a manifest binds."""
_SHOWN_IN_PART = 4
_SHORTEST_ANYWHERE = 4
_AS_TEXT = frozenset({int, date})
"""An unmarked field may hold a personal value as one of these. Decimals are amounts."""
_FIRST_UNSPACED = "\u0e00"
"""From Thai on come the scripts that put no space between words."""
_ELLIPSES = ("…", "...")
_LONGEST_CUT = 200
_XML_ELEMENT = re.compile(r"<(?:[\w.-]+:)?([\w.-]+)(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[)?([^<>]+?)(?:\]\]>)?(?=<)")
_Known = tuple[str, Any]
"""A class and a value."""


class Masker:
    """Masks the parts of one result or error together, so that a value in one part is found in the others."""

    def __init__(
        self,
        treatments: Mapping[str, Treatment],
        make_tokens: Callable[[str, Iterable[Any]], list[str]],
        *,
        recognises_shapes: bool,
    ) -> None:
        """A class that `treatments` does not name is left in the clear."""
        self._treatments = treatments
        self._make_tokens = make_tokens
        self._recognises_shapes = recognises_shapes
        self._shown: dict[str, dict[Any, Any]] = defaultdict(dict)
        self._as_words: dict[str, _Known] = {}
        """By its text in lower case, each value that is masked where it stands as whole words."""
        self._anywhere: dict[str, _Known] = {}
        self._exactly: dict[Any, _Known] = {}
        self.issued: dict[str, Any] = {}
        """The value of each token that was put in."""

    def look_for(self, name: str, values: Collection[Any]) -> None:
        """Mask these values wherever they recur, unless they are so plain that they would recur by chance."""
        if self._hides(name):
            texts = list(map(str.strip, map(str, values)))
            fold = str.lower if "".join(texts).isascii() else _folded
            distinctive = map(_is_distinctive_address if name == "Address" else _is_distinctive, texts)
            self._as_words.update(compress(zip(map(fold, texts), zip(repeat(name), values), strict=True), distinctive))

    def look_for_mapped(self, name: str, value: Any) -> None:
        """Mask a provider's marked value in a capability's result, where even a short one may fill a field."""
        self.look_for(name, [value])
        if self._hides(name):
            self._exactly[str(value)] = name, value

    def look_for_sent(self, name: str, value: Any, *, may_be_cut: bool = False) -> None:
        """Mask a value that a request held, in the spellings in which a provider or an error may repeat it.

        The model chooses what surrounds it, so it need not stand as a word. It can also pad it until a message cuts it.
        """
        if not self._hides(name) or not (text := str(value).strip()):
            return
        is_short = len(text) < _SHORTEST_ANYWHERE or name == BOUND
        for spelling in map(_folded, _spellings(text)):
            (self._as_words if is_short else self._anywhere)[spelling] = name, value
            for end in range(1, min(len(spelling), _LONGEST_CUT) + 1) if may_be_cut else ():
                self._anywhere.update({spelling[:end] + dots: (name, value) for dots in _ELLIPSES})

    def mask(self, parts: Sequence[tuple[Any, Marks]]) -> list[Any]:
        """Return each part masked. Lists and objects are changed in place."""
        parsed = [self._parsed(data, marks) for data, marks in parts]
        boxes = [[data] for data, _ in parsed]
        found = [column for box, (_, marks) in zip(boxes, parts, strict=True) for column in columns(box, marks)]
        free = []
        for column in found:
            if column.mark and self._hides(column.mark):
                column.replace(self._show(column.mark, column.scalars))
                self.look_for(column.mark, column.scalars)
            elif column.scalars:
                free.append(column)
        self._mask_free_text(free, [column for column in found if _may_be_data(column.key)])
        return [serialise(box[0]) for box, (_, serialise) in zip(boxes, parsed, strict=True)]

    def _parsed(self, data: Any, marks: Marks) -> tuple[Any, Callable[[Any], Any]]:
        """Return data in the form that is masked, and the function that gives it its own form again."""
        if isinstance(data, bytes):
            try:
                inner, serialise = self._parsed(data.decode("utf-8-sig"), marks)
            except UnicodeDecodeError:
                return data, _unchanged
            mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
            return inner, lambda masked: mark + serialise(masked).encode()
        if isinstance(data, str) and marks.rules:
            if data.lstrip()[:1] in ("{", "["):
                with suppress(ValueError):
                    return exactjson.loads(data), exactjson.text
            for name, value in _named_values(data, marks.classes_by_name()):
                self.look_for(name, [value])
            return parse_events(data) or (data, _unchanged)
        return data, _unchanged

    def _mask_free_text(self, free: Sequence[Column], keyed: Sequence[Column]) -> None:
        texts = [column.key for column in keyed if column.key]
        unmarked: set[str] = set()
        has_numbers = bool(self._exactly) or any(map(str.isdigit, chain(self._as_words, self._anywhere)))
        for column in free:
            (texts.extend if column.mark is None else unmarked.update)(_texts_of(column, has_numbers))
        if unmarked:
            unmarked.difference_update(texts)
        changes = self._changed([*texts, *unmarked], without_shapes=unmarked)
        if not changes:
            return
        for column in free:
            if has_numbers and column.types & _AS_TEXT:
                column.replace({value: changes[str(value)] for value in column.scalars if str(value) in changes})
            elif not column.scalars.isdisjoint(changes):
                column.replace(changes)
        for column in keyed:
            if column.key in changes:
                for holder in column.holders:
                    if column.key in holder:
                        holder[changes[column.key]] = holder.pop(column.key)

    def _changed(self, texts: list[str], without_shapes: Collection[str]) -> dict[str, str]:
        """Return what each text becomes, if it holds anything. All of them are searched as one."""
        joined = "\0".join(texts)
        spans = list(self._known_in(joined))
        recognised = shapes.recognise(joined) if self._recognises_shapes else ()
        spans += [(start, end, True, (name, joined[start:end])) for start, end, name in recognised if self._hides(name)]
        whole = self._exactly.keys() & texts if self._exactly else ()
        changes = {text: self._in_text(self._exactly[text]) for text in whole}
        if not spans:
            return changes
        starts = list(map(add, accumulate(map(len, texts), initial=0), count()))
        by_text = defaultdict(list)
        for start, end, is_shape, known in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
            index = bisect_right(starts, start) - 1
            if not (is_shape and texts[index] in without_shapes):
                by_text[index].append((start, end, known))
        for index, inside in by_text.items():
            pieces, done = [], starts[index]
            for start, end, known in inside:
                if end > done:
                    pieces += [joined[done:start], self._in_text(known)]
                    done = end
            changes[texts[index]] = "".join(pieces) + joined[done : starts[index + 1] - 1]
        return changes

    def _known_in(self, text: str) -> Iterator[tuple[int, int, bool, _Known]]:
        if not (known := self._as_words | self._anywhere):
            return
        patterns = list(known)
        search = AhoCorasick(patterns, store_patterns=False, implementation=Implementation.NoncontiguousNFA)
        for index, start, end in search.find_matches_as_indexes(_folded(text), overlapping=True):
            is_within_word = _continues_word(text[start - 1 : start]) or _continues_word(text[end : end + 1])
            if not is_within_word or patterns[index] in self._anywhere:
                yield start, end, False, known[patterns[index]]

    def _hides(self, name: str) -> bool:
        return name == BOUND or self._treatments.get(name, "clear") != "clear"

    def _in_text(self, known: _Known) -> str:
        name, value = known
        if name == BOUND:
            return "[bound value]"
        shown = self._shown[name].get(value) or self._show(name, {value})[value]
        return f"[{name} withheld]" if shown is DROPPED else shown

    def _show(self, name: str, values: set[Any]) -> Mapping[Any, Any]:
        """Work out what stands for these values, and return that for all values of the class so far."""
        shown = self._shown[name]
        new = values.difference(shown)
        new.discard("")
        if self._treatments[name] == "token":
            tokens = self._make_tokens(name, new)
            self.issued.update(zip(tokens, new, strict=True))
            shown.update(zip(new, tokens, strict=True))
        else:
            shown.update({value: _partial(value) if self._treatments[name] == "partial" else DROPPED for value in new})
        return shown


def _unchanged(data: Any) -> Any:
    return data


def _may_be_data(key: str | None) -> bool:
    """A key of one plain word names a field. A payee who is called "Amount" must not rename it."""
    return key is not None and not key.replace("_", "").isalpha()


def _continues_word(neighbour: str) -> bool:
    return neighbour.isalnum() and neighbour < _FIRST_UNSPACED


def _texts_of(column: Column, with_numbers: bool) -> Iterable[str]:
    if column.types == {str}:
        return column.scalars
    kinds = {str, *_AS_TEXT} if with_numbers else {str}
    return [str(value) for value in column.scalars if type(value) in kinds] if kinds & column.types else ()


def _partial(value: Any) -> str:
    """Show the last characters, and none where they would be over half of the value."""
    letters = "".join(filter(str.isalnum, str(value)))
    return "…" + (letters[-_SHOWN_IN_PART:] if len(letters) >= 2 * _SHOWN_IN_PART else "")


def _is_distinctive(text: str) -> bool:
    return len(text) >= 6 or (len(text) >= 3 and not text.isdigit())


def _is_distinctive_address(text: str) -> bool:
    """A mark on an address also covers single words such as its type and its country."""
    return len(text) >= 6 and not text.isalpha()


def _folded(text: str) -> str:
    """Return the text in lower case, with every character at its position."""
    if text.isascii():
        return text.lower()
    return text.encode(errors="replace").decode().replace("İ", "I").lower().replace("ς", "σ")  # noqa: RUF001


def _spellings(text: str) -> set[str]:
    spellings = {text, text.upper(), quote(text), quote(text, safe=""), quote_plus(text), html.escape(text)}
    spellings |= {json.dumps(text)[1:-1], repr(text)[1:-1], repr(f'"{text}')[2:-1], " ".join(text.split())}
    if len(compact := "".join(filter(str.isalnum, text))) >= 2 * _SHORTEST_ANYWHERE:
        spellings |= {compact, " ".join(re.findall(".{1,4}", compact))}
    return spellings


def _named_values(text: str, classes: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the class and the text of each XML element or CSV cell whose name ends a marked path."""
    if text.lstrip().startswith("<"):
        pairs: Iterable[tuple[str, Any]] = _XML_ELEMENT.findall(text)
        yield from ((classes[name], value) for name, value in pairs if name in classes)
        return
    lines = text.splitlines(keepends=True)
    with suppress(csv.Error):
        for row in csv.DictReader(lines, delimiter=max(",;\t", key="".join(lines[:1]).count)):
            yield from ((classes[name], value) for name, value in row.items() if value and name in classes)
