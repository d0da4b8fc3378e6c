"""The words and levels that all the comparisons share."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from router.model.changes import LEVELS, Level
from router.openapi.lenient import shorten
from router.openapi.operation import OperationSpec

Finding = tuple[Level, str]

_LISTED = 8


def narrowed(request: bool) -> Level:
    """Fewer values are allowed: a sender may be refused, and a reader meets nothing new."""
    return "breaking" if request else "safe"


def widened(request: bool) -> Level:
    return "safe" if request else "breaking"


def at_most(level: Level, ceiling: Level) -> Level:
    return max(level, ceiling, key=LEVELS.index)


def plain(text: str, length: int = 200) -> str:
    """A spec's own words, made unable to pass for a place or for another line of the report."""
    return shorten("".join(char if char.isprintable() else " " for char in text[: length + 1]), length).replace(
        "`", "'"
    )


def place(path: str) -> str:
    return f"`{plain(path, 1000)}`"


def listed(values: Iterable[str]) -> str:
    names = list(values)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(plain, names[:_LISTED])) + more or "none"


T = TypeVar("T")

# The catalog keeps an id by these same marks, in this order.
_MARKS: tuple[Callable[[OperationSpec], Hashable], ...] = (
    lambda one: (one.method, one.path),
    lambda one: one.key,
    lambda one: one.operation_id and (one.operation_id, one.method),
    lambda one: one.operation_id and (one.operation_id, one.key.removeprefix(one.method)),
)


def match(
    old: Sequence[T], new: Sequence[T], marks: Iterable[Callable[[T], Hashable]]
) -> list[tuple[T | None, T | None]]:
    """Each old item with its partner or None, then the new ones left over. A mark of None matches nothing."""
    partners: dict[int, T] = {}
    free = dict(enumerate(new))
    for mark in marks:
        if not free or len(partners) == len(old):
            break
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in enumerate(old):
            if index not in partners and (key := mark(item)) is not None:
                waiting[key].append(index)
        for index, item in list(free.items()):
            if queue := waiting.get(mark(item)):
                partners[queue.popleft()] = free.pop(index)
    return [*((item, partners.get(index)) for index, item in enumerate(old)), *((None, each) for each in free.values())]


def match_operations(
    old: Sequence[OperationSpec], new: Sequence[OperationSpec]
) -> list[tuple[OperationSpec | None, OperationSpec | None]]:
    return match(old, new, _MARKS)
