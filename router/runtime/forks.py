"""Keeping a router usable on both sides of `os.fork`.

A child inherits its parent's sockets, and its locks as they stood, but none of its other threads. So in the child,
every object made by `per_process` is initialised again in place, and whatever refers to it goes on working.
The state of native code cannot be repaired afterwards, so a fork first waits for the blocks marked `postponed` to end.
"""

import ctypes
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from router.runtime.interrupts import contextmanager

P = ParamSpec("P")
T = TypeVar("T")

LONGEST_WAIT_S = 60.0
_ATTEMPT_S = 0.25
"""Other threads are held back for this long at a time, since one of them may have what a busy thread waits for."""
_POLL_S = 0.001
_LOCK_TYPE = type(threading.Lock())

_before_fork: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()
_in_child: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()
_blocks: dict[object, tuple[int, object]] = {}
"""The thread and the owner of each `postponed` block that is running."""
_gate = threading.RLock()
_forking_thread: int | None = None


def per_process(kind: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Make an object whose `__init__` runs again in a forked child. That must not open, start or wait for anything."""
    made = kind(*args, **kwargs)
    # Kept on the object, since the registry would keep alive an object that its own arguments refer to.
    vars(made)["_init_arguments"] = args, kwargs
    register(made, in_child=_initialise_again)
    return made


def register(owner: T, *, in_child: Callable[[T], None], before: Callable[[T], None] | None = None) -> None:
    """Call these with `owner` at each fork, for as long as it lives.

    `before` is left out if the owner is still in a `postponed` block.
    The attributes that `in_child` replaces are never finalised, because that could close what the parent uses.
    """
    _in_child[owner] = in_child
    if before:
        _before_fork[owner] = before


@contextmanager
def postponed(owner: object = None) -> Iterator[None]:
    """Make a fork by another thread wait until this block ends, for `LONGEST_WAIT_S` at most."""
    block, thread = object(), threading.get_ident()
    try:
        _blocks[block] = thread, owner
        while _forking_thread not in (None, thread) and _busy_threads().count(thread) == 1:
            del _blocks[block]
            with _gate:
                _blocks[block] = thread, owner
        yield
    finally:
        _blocks.pop(block, None)


def _initialise_again(made: Any) -> None:
    args, kwargs = made._init_arguments
    made.__init__(*args, **kwargs)


def _busy_threads() -> list[int]:
    return [thread for thread, _ in _blocks.copy().values()]


def _importing_threads() -> list[int]:
    """The router imports much of itself on first use, and a child would wait for ever for a half-imported module."""
    references = importlib._bootstrap._module_locks.copy()  # type: ignore[attr-defined]
    locks = [reference() for name, reference in references.items() if name.startswith("router.")]
    return [lock.owner for lock in locks if lock and lock.owner]


def _living(registry: WeakKeyDictionary[Any, Any]) -> list[Any]:
    """Unlike iteration, this is safe while other threads add to the registry."""
    return [owner for reference in registry.keyrefs() if (owner := reference()) is not None]


def _hold_back_other_threads() -> bool:
    """Close the gate, and return whether the threads that were past it finished in time."""
    global _forking_thread
    _gate.acquire()
    _forking_thread = threading.get_ident()
    ends = time.monotonic() + _ATTEMPT_S
    while {*_busy_threads(), *_importing_threads()} - {_forking_thread}:
        if time.monotonic() >= ends:
            return False
        time.sleep(_POLL_S)
    return True


def _open_gate() -> None:
    global _forking_thread
    if _forking_thread == threading.get_ident():
        _forking_thread = None
    # Python forks even if Ctrl-C stopped `_prepare` before it had the gate.
    with suppress(RuntimeError):
        _gate.release()


def _prepare() -> None:
    ends = time.monotonic() + LONGEST_WAIT_S
    while not _hold_back_other_threads() and time.monotonic() < ends:
        _open_gate()
        time.sleep(_ATTEMPT_S)
    busy = {id(owner) for _, owner in _blocks.copy().values()}
    for owner in _living(_before_fork):
        if id(owner) not in busy:
            _before_fork[owner](owner)


def _renew_child() -> None:
    global _gate, _forking_thread
    _gate, _forking_thread = threading.RLock(), None
    _blocks.clear()
    _replace_global_locks()
    for owner in _living(_in_child):
        # A reference that nothing owns outlasts even the interpreter's shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(owner))))
        _in_child[owner](owner)


def _replace_global_locks() -> None:
    """Replace the locks of the router's modules, and the one that Python 3.11 keeps in each `cached_property`."""
    modules = [module for name, module in sys.modules.items() if name.startswith("router.") and module]
    for module in modules:
        for name, value in list(vars(module).items()):
            if type(value) is _LOCK_TYPE:
                setattr(module, name, threading.Lock())
            elif issubclass(type(value), type):
                for member in vars(value).values():
                    if type(member) is cached_property:
                        vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_open_gate, after_in_child=_renew_child)
