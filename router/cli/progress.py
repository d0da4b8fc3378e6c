"""Progress and the router's own notices, on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from router.cli.output import say
from router.model.progress import Progress


@contextmanager
def counting(what: str) -> Iterator[Progress]:
    """One line that is rewritten in a terminal; elsewhere, a line every few seconds, so that quick work is silent."""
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
def showing_notices() -> Iterator[None]:
    logger, handler = logging.getLogger("router"), _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        say(label + record.getMessage(), aside=True)
