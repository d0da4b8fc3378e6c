"""What all the comparisons share: levels, the wording of findings, and pairing old items with new ones."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from router.model.changes import LEVELS, Level
from router.model.errors import first_few
from router.openapi.lenient import shorten
from router.openapi.operation import OperationSpec

Finding = tuple[Level, str]


class SharedFinding(NamedTuple):
    """A finding that other operations may have too."""

    level: Level
    message: str
    shared: str
    """The same change, in words that do not depend on the operation."""


AnyFinding = Finding | SharedFinding

_LISTED = 8


def as_shared(finding: AnyFinding) -> SharedFinding:
    return finding if isinstance(finding, SharedFinding) else SharedFinding(*finding, shared=finding[1])


def capped(findings: Iterable[AnyFinding], ceiling: Level) -> list[SharedFinding]:
    return [finding._replace(level=at_most(finding.level, ceiling)) for finding in map(as_shared, findings)]


def narrowed(request: bool) -> Level:
    """Return the level of allowing fewer values: a sender may be refused, but a reader meets nothing new."""
    return "breaking" if request else "safe"


def widened(request: bool) -> Level:
    return "safe" if request else "breaking"


def at_most(level: Level, ceiling: Level) -> Level:
    return max(level, ceiling, key=LEVELS.index)


def plain(text: str, length: int = 200) -> str:
    """Sanitise a spec's own words, so that they cannot pass for a place or for another line of the report."""
    return shorten("".join(char if char.isprintable() else " " for char in text[: length + 1]), length).replace(
        "`", "'"
    )


def place(path: str) -> str:
    return f"`{plain(path, 1000)}`"


def listed(values: Iterable[str]) -> str:
    return first_few([plain(value) for value in values], _LISTED) or "none"


T = TypeVar("T")

# The catalog keeps an id by these same keys, in this order.
_OPERATION_KEYS: tuple[Callable[[OperationSpec], Hashable], ...] = (
    lambda operation: (operation.method, operation.path),
    lambda operation: operation.key,
    lambda operation: operation.operation_id and (operation.operation_id, operation.method),
    lambda operation: operation.operation_id and (operation.operation_id, operation.key.removeprefix(operation.method)),
)


def match(
    old: Sequence[T], new: Sequence[T], key_functions: Iterable[Callable[[T], Hashable]]
) -> list[tuple[T | None, T | None]]:
    """Pair items by each key function in turn. An item with no partner gets None; a key of None matches nothing."""
    partners: dict[int, T] = {}
    free = dict(enumerate(new))
    for key_of in key_functions:
        if not free or len(partners) == len(old):
            break
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in enumerate(old):
            if index not in partners and (key := key_of(item)) is not None:
                waiting[key].append(index)
        for index, item in list(free.items()):
            if queue := waiting.get(key_of(item)):
                partners[queue.popleft()] = free.pop(index)
    return [*((item, partners.get(index)) for index, item in enumerate(old)), *((None, item) for item in free.values())]


def match_operations(
    old: Sequence[OperationSpec], new: Sequence[OperationSpec]
) -> list[tuple[OperationSpec | None, OperationSpec | None]]:
    return match(old, new, _OPERATION_KEYS)
