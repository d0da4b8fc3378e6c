"""Fewer garbage collections during work that makes many lasting objects, such as reading specs or importing."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = (50_000, 4, 4)
_CHANGED = threading.Lock()


@contextmanager
def reduced_gc() -> Iterator[None]:
    """Collect garbage less often. By default the collector walks a large document repeatedly while it is read.

    The thresholds belong to the process, so only the first to enter changes them, and puts them back.
    """
    # A forked child gets a new lock, and must release the one that was taken.
    before, changed = gc.get_threshold(), _CHANGED
    if not 0 < before[0] < _THRESHOLDS[0] or not changed.acquire(blocking=False):
        yield
        return
    try:
        gc.set_threshold(*_THRESHOLDS)
        yield
    finally:
        gc.set_threshold(*before)
        changed.release()
