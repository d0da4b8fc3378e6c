"""Printing. Text from specs and providers stays text: it is never markup, and moves no cursor."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from router.exact import exactjson
from router.model.errors import RouterError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(text: str = "", *, aside: bool = False) -> None:
    """An aside goes to standard error, so that results can be piped."""
    print(_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")), file=sys.stderr if aside else sys.stdout)


def say_json(value: Any, *, indent: int = 2) -> None:
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", exactjson.text(value, indent=indent)))


def say_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never cut, so that ids can be copied."""
    lines = [
        list(columns),
        *(["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows),
    ]
    widths = [min(60, max(len(line[index]) for line in lines)) for index in range(len(columns))]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def say_error(error: RouterError, *, as_json: bool) -> None:
    if as_json:
        say_json({"error": error.to_dict()})
    say(f"error [{error.code}]: {error.message}\nhint: {error.hint}", aside=True)
