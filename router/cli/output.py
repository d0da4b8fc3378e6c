"""Printing results, errors, progress and log messages.

Text from specs and providers stays text: it is never read as markup, and cannot move the cursor.
"""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from router.exact import exactjson
from router.model.errors import RouterError

if TYPE_CHECKING:
    from router.model.results import Progress, Rejected

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def echo(text: str = "", *, err: bool = False) -> None:
    """Print a line without control characters. With `err` it goes to standard error, so that results can be piped."""
    print(_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")), file=sys.stderr if err else sys.stdout)


def echo_json(value: Any) -> None:
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", exactjson.text(value, indent=2)))


def echo_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns. Cells are never cut, so that ids can be copied."""
    lines = [list(columns), *(["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [min(60, max(len(line[index]) for line in lines)) for index in range(len(columns))]
    for line in lines:
        echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def echo_list(
    items: Sequence[Any], columns: Sequence[str], rows: Iterable[Sequence[Any]], as_json: bool, *, empty: str = ""
) -> None:
    """Print items as JSON, or their rows as a table. If there are none, `empty` replaces the table."""
    if as_json:
        echo_json(items)
    elif items or not empty:
        echo_table(columns, rows)
    else:
        echo(empty, err=True)


def echo_value(value: object, text: str, as_json: bool) -> None:
    """Print a value as JSON, or else the text that describes it."""
    if as_json:
        echo_json(value)
    else:
        echo(text)


def echo_error(error: "RouterError | Rejected") -> None:
    echo(f"error [{error.code}]: {error.message}\nhint: {error.hint}", err=True)


def echo_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        echo(f"warning: {warning}", err=True)


@contextmanager
def progress_line(what: str) -> Iterator["Progress"]:
    """Yield a progress callback that rewrites one line in a terminal, and elsewhere prints every few seconds."""
    live, shown_at, shown = sys.stderr.isatty(), time.monotonic(), False

    def show(done: int, total: int) -> None:
        nonlocal shown_at, shown
        if time.monotonic() - shown_at >= (0.2 if live else 5) or (shown and done == total):
            shown_at, shown = time.monotonic(), True
            print(f"{what}: {done:,} of {total:,}", end="\r" if live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if live and shown:
            print(file=sys.stderr)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Print the router's log messages on standard error while the block runs."""
    logger, handler = logging.getLogger("router"), _StderrHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        echo(label + record.getMessage(), err=True)
