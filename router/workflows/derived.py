"""Finds what a Python body has made from personal values, such as a first name or the end of an account number.

Masking knows only whole values. So the body runs a second time on the same replies, with every personal value
altered and nothing sent. An output that changes with them was made from them.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from string import ascii_lowercase, ascii_uppercase, digits
from typing import TYPE_CHECKING, Any

from router.gateway.results import selected
from router.model.errors import InvalidSpec
from router.model.handles import as_text
from router.model.options import check_options
from router.model.results import CallResult

if TYPE_CHECKING:
    from router.workflows.turn import CodeTask

_SHIFTED = {one: ring[at - 1] for ring in (ascii_lowercase, ascii_uppercase, digits) for at, one in enumerate(ring)}
_SHORTEST_WITHIN_TEXT = 4


class WatchedBody:
    """Runs a body, and keeps its replies so that it can be run again."""

    def __init__(self, task: "CodeTask", run_code: Callable[["CodeTask"], Any]) -> None:
        self._task, self._run_code = task, run_code
        self._replies: list[CallResult] = []
        self._matched: list[list[int]] = []

    def run(self) -> Any:
        return self._run_code(replace(self._task, call=self._call, matches=self._matches))

    def derived(self, outputs: Any, personal: Collection[Any]) -> list[Any]:
        """Return the texts and whole numbers in the outputs that depend on these values, without being one."""
        alter, task = _Alteration(personal), self._task
        replies, matched = iter(self._replies), iter(self._matched)

        def call(name: str, arguments: dict[str, Any], options: dict[str, Any]) -> CallResult:
            if (reply := next(replies, None)) is None:
                raise InvalidSpec("With other personal values, the code makes more calls.")
            return selected(replace(reply, data=alter(reply.data), headers=alter(reply.headers)), options.get("select"))

        def matches(values: Sequence[Any], words: str) -> list[Any]:
            return [values[place] for place in next(matched, ()) if place < len(values)]

        # If the second run fails, only what the code spells out is known to be harmless.
        harmless: set[Any] = {"answer", *re.findall(r"\w+", task.code)}
        with suppress(InvalidSpec):
            harmless = set(
                _leaves(self._run_code(replace(task, inputs=alter(task.inputs), call=call, matches=matches)))
            )
        return [
            leaf for leaf in dict.fromkeys(_leaves(outputs)) if alter(leaf) not in harmless and leaf not in personal
        ]

    def _call(self, name: str, arguments: dict[str, Any], options: dict[str, Any]) -> CallResult:
        select = check_options(options).select
        self._replies.append(self._task.call(name, arguments, options | {"select": None}))
        return selected(self._replies[-1], select)

    def _matches(self, values: Sequence[Any], words: str) -> list[Any]:
        found = self._task.matches(values, words)
        self._matched.append([place for place, value in enumerate(values) if value in found])
        return found


class _Alteration:
    """Copies data, with each personal value replaced by one of the same shape that shares no part with it."""

    def __init__(self, personal: Collection[Any]) -> None:
        self._texts = {str(value) for value in personal}
        long = sorted((text for text in self._texts if len(text) >= _SHORTEST_WITHIN_TEXT), key=len, reverse=True)
        self._within = re.compile("|".join(map(re.escape, long)) or "(?!)")

    def __call__(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            return {self(key): self(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self(item) for item in data]
        if isinstance(data, bytes) and (text := as_text(data)):
            return self(text).encode()
        if type(data) in (str, int, Decimal) and str(data) in self._texts:
            return type(data)(_altered(str(data)))
        return self._within.sub(lambda found: _altered(found[0]), data) if isinstance(data, str) else data


def _altered(text: str) -> str:
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            # A date stays a date, since code that reads one would otherwise fail.
            day = date.fromisoformat(text[:10])
            return f"{date(day.year - 11, day.month % 12 + 1, day.day % 28 + 1)}{text[10:]}"
    return "".join(_SHIFTED.get(one, "x" if one.isalnum() else one) for one in text)


def _leaves(data: Any) -> Iterator[Any]:
    """Yield the keys, texts and whole numbers. Decimals are amounts, and are left alone as in any reply."""
    if isinstance(data, Mapping | list | tuple):
        for item in (*data, *data.values()) if isinstance(data, Mapping) else data:
            yield from _leaves(item)
    elif type(data) in (str, int, date):
        yield data
