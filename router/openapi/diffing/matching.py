"""Which operation, or alternative, of the new spec is which of the old."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from router.openapi.operation import OperationSpec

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
