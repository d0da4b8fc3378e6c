"""Telling synchronous code that nobody waits for it any longer, so that it begins nothing further."""

import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TypeVar

T = TypeVar("T")
_SIGNAL: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


def is_cancelled() -> bool:
    """Say whether the task that this code works for was cancelled. It never is for a synchronous caller."""
    signal = _SIGNAL.get()
    return signal is not None and signal.is_set()


def cancelled_by(signal: threading.Event, function: Callable[[], T]) -> Callable[[], T]:
    """Bind the function to a copy of the present context, in which `is_cancelled` follows the signal."""
    context = copy_context()
    context.run(_SIGNAL.set, signal)
    return partial(context.run, function)
