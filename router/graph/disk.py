"""Writing and opening Oxigraph's stores on disk, also in a forked child.

The first such store that a process opens starts RocksDB's background threads, which then serve the whole process.
A child believes that it has them too. It can read, but it would wait for ever to write, and crash as it exits.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pyoxigraph
from pyoxigraph import Quad, RdfFormat, Store

_LOADER = """
import sys
sys.path.append(sys.argv[1])
from pyoxigraph import RdfFormat, Store, parse
store = Store(sys.argv[2])
store.bulk_extend(parse(sys.stdin.buffer, RdfFormat.N_QUADS, lenient=True))
store.flush()
"""
_threads_started = False
_threads_lost = False


def open_store(folder: Path) -> Store:
    """Open it for reading."""
    global _threads_started
    _threads_started = True
    return Store.read_only(str(folder))


def write_store(quads: Iterable[Quad], folder: Path) -> None:
    """The store closes when this returns: it has no method for that. Raises OSError."""
    global _threads_started
    if _threads_lost:
        _write_in_new_process(quads, folder)
        return
    _threads_started = True
    store = Store(folder)
    store.bulk_extend(quads)
    store.flush()


def _write_in_new_process(quads: Iterable[Quad], folder: Path) -> None:
    packages = Path(pyoxigraph.__file__).parents[1]
    with tempfile.TemporaryFile(dir=folder.parent) as text:
        pyoxigraph.serialize(quads, text, RdfFormat.N_QUADS)
        text.seek(0)
        command = [sys.executable, "-I", "-S", "-c", _LOADER, str(packages), str(folder)]
        loader = subprocess.run(command, stdin=text, capture_output=True, text=True, check=False)
    if loader.returncode:
        raise OSError(loader.stderr.strip().rpartition("\n")[2] or f"its loader ended with status {loader.returncode}")


def _after_fork() -> None:
    global _threads_lost
    _threads_lost = _threads_started
    if _threads_lost and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        # Once Python has shut down, leave with its status, before RocksDB's destructor joins the missing threads.
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
