"""The graph of a revision, or a caller's part of it, as an immutable store on disk that is built when first needed."""

import ctypes
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path

import pyoxigraph
from filelock import FileLock
from pyoxigraph import Quad, RdfFormat, Store

from router.catalog import Revision
from router.graph.terms import term
from router.graph.views import VisibleOperations, revision_quads, with_subclasses
from router.model.errors import StoreUnavailable
from router.runtime import forks
from router.store import checksums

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
_FORMAT = 5
"""Raise this when the same revision would give other triples."""
_MOST_OPEN_STORES = 4
_log = logging.getLogger("router.graph")


class Snapshots:
    """Keeps the snapshots that were used last, in a folder that processes may share. Rebuilds a damaged one."""

    def __init__(self, folder: Path, kept: int = 4) -> None:
        self._folder = folder
        self._kept = kept
        # The stamp is part of the key, so that a store which was rebuilt is opened again.
        self._open = lru_cache(maxsize=_MOST_OPEN_STORES)(lambda path, _stamp: _open_store(path))
        self._verified: dict[Path, checksums.Stamp] = {}

    def path(self, revision: Revision, visible: VisibleOperations | None = None, *, reasoning: bool = False) -> Path:
        """Return a snapshot's folder, building it if need be. `reasoning` adds the triples that follow by subclass."""
        name = _name(revision, visible)
        with self._reporting_disk_errors():
            if reasoning:
                plain = self.store(revision, visible)
                subclassing = list(plain.quads_for_pattern(None, term("rdfs:subClassOf"), None))
                return self._cached(f"{name}-reasoned", partial(_write_store, with_subclasses(plain, subclassing)))
            return self._cached(name, partial(_write_store, revision_quads(revision, visible)))

    def store(self, revision: Revision, visible: VisibleOperations | None = None) -> Store:
        """Open a snapshot for the router's own reading. A caller's SPARQL runs in a worker, which takes `path`."""
        with self._reporting_disk_errors():
            path = self.path(revision, visible)
            with forks.postponed():
                return self._open(path, checksums.stamp(path))

    def folder(
        self, revision: Revision, visible: VisibleOperations | None, kind: str, write: Callable[[Path], None]
    ) -> Path:
        """Return a folder of another kind of file for this view. `write` fills it if it is not in the cache."""
        with self._reporting_disk_errors():
            return self._cached(f"{_name(revision, visible)}-{kind}", write)

    def close(self) -> None:
        self._open.cache_clear()

    @contextmanager
    def _reporting_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = f"Check the free space and permissions of {self._folder}; it is safe to delete."
            raise StoreUnavailable(f"The graph cannot be built: {error}", hint=hint) from None

    def _cached(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self._folder / name
        if not self._is_intact(path):
            self._folder.mkdir(parents=True, exist_ok=True)
            with forks.postponed(), FileLock(self._folder / "lock"):
                if not self._is_intact(path):
                    self._build(path, write)
        os.utime(path)
        return path

    def _is_intact(self, path: Path) -> bool:
        """The files are read at the first use, and again whenever one has changed."""
        stamp = checksums.stamp(path)
        if self._verified.get(path) == stamp:
            return True
        if not checksums.is_intact(path):
            return False
        if len(self._verified) > 2 * self._kept:
            self._verified.clear()
        self._verified[path] = stamp
        return True

    def _build(self, path: Path, write: Callable[[Path], None]) -> None:
        if path.exists():
            _log.warning("The graph snapshot %s does not match its checksums, and is built again.", path)
            checksums.discard(path)
        self._prune()
        building = Path(tempfile.mkdtemp(prefix="building-", dir=self._folder))
        write(building)
        checksums.record(building)
        building.rename(path)
        self._open.cache_clear()

    def _prune(self) -> None:
        folders = sorted(
            (path for path in self._folder.iterdir() if path.is_dir()), key=lambda path: path.stat().st_mtime
        )
        for folder in folders:
            if folder.name.startswith("building-") or folder not in folders[1 - self._kept :]:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_snapshot(quads: Iterable[Quad], base: Path | None = None) -> Iterator[Path]:
    """Yield a snapshot of these triples, added to a copy of `base` if that is given, and remove it afterwards."""
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="router-graph-")), "store")
            if base:
                shutil.copytree(base, folder)
            with forks.postponed():
                _write_store(quads, folder)
        except OSError as error:
            hint = "Check the free space and permissions of the temporary folder, or name another in TMPDIR."
            raise StoreUnavailable(f"The graph cannot be built: {error}", hint=hint) from None
        yield folder


def _name(revision: Revision, visible: VisibleOperations | None) -> str:
    return f"{_FORMAT}-{revision.fingerprint}" + (f"-{visible.digest}" if visible else "")


def _open_store(folder: Path) -> Store:
    """Open a store for reading."""
    global _threads_started
    _threads_started = True
    return Store.read_only(str(folder))


def _write_store(quads: Iterable[Quad], folder: Path) -> None:
    """Write a store, or raise OSError. A store has no `close`, so it is closed by going out of scope here."""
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
    """Note that this child has lost RocksDB's background threads, which the parent's first store started.

    The child believes that it has them. It can read, but it would wait for ever to write, and crash as it exits.
    """
    global _threads_lost
    _threads_lost = _threads_started
    if _threads_lost and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        # Once Python has shut down, leave with its status, before RocksDB's destructor joins the missing threads.
        libc.on_exit(libc._exit, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
