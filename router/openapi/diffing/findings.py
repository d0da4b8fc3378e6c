"""The words and levels that all the comparisons share."""

from collections.abc import Iterable

from router.model.changes import LEVELS, Level
from router.openapi.lenient import shorten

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
