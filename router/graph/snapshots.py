"""The graph of a revision, or a caller's part of it, as an immutable store on disk that is built when first needed."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from filelock import FileLock
from pyoxigraph import Quad, Store

from router.catalog import Revision
from router.graph.disk import open_store, write_store
from router.graph.terms import term
from router.graph.views import Visible, revision_quads, with_subclasses
from router.model import forks
from router.model.errors import StoreUnavailable
from router.store import checksums

_FORMAT = 4
"""Raise this when the same revision would give other triples."""
_OPEN = 4
_log = logging.getLogger("router.graph")


class Snapshots:
    """Keeps the snapshots that were used last, in a folder that processes may share. Rebuilds a damaged one."""

    def __init__(self, folder: Path, kept: int = 4) -> None:
        self._folder = folder
        self._kept = kept
        # The stamp is part of the key, so that a store which was rebuilt is opened again.
        self._open = lru_cache(maxsize=_OPEN)(lambda path, _stamp: open_store(path))
        self._verified: dict[Path, checksums.Stamp] = {}

    def path(self, revision: Revision, visible: Visible | None = None, *, reasoning: bool = False) -> Path:
        name = f"{_FORMAT}-{revision.fingerprint}" + (f"-{visible.digest}" if visible else "")
        with self._explained():
            if reasoning:
                plain = self.store(revision, visible)
                subclassing = plain.quads_for_pattern(None, term("rdfs:subClassOf"), None)
                return self._ready(f"{name}-reasoned", lambda: with_subclasses(plain, subclassing))
            return self._ready(name, lambda: revision_quads(revision, visible))

    def store(self, revision: Revision, visible: Visible | None = None) -> Store:
        """For the router's own reading. Free SPARQL takes the path to a worker."""
        with self._explained():
            path = self.path(revision, visible)
            with forks.postponed():
                return self._open(path, checksums.stamp(path))

    def close(self) -> None:
        self._open.cache_clear()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = f"Check the free space and permissions of {self._folder}; it is safe to delete."
            raise StoreUnavailable(f"The graph cannot be built: {error}", hint=hint) from None

    def _ready(self, name: str, quads: Callable[[], Iterable[Quad]]) -> Path:
        path = self._folder / name
        if not self._is_intact(path):
            self._folder.mkdir(parents=True, exist_ok=True)
            with forks.postponed(), FileLock(self._folder / "lock"):
                if not self._is_intact(path):
                    self._build(path, quads())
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

    def _build(self, path: Path, quads: Iterable[Quad]) -> None:
        if path.exists():
            _log.warning("The graph snapshot %s does not match its checksums, and is built again.", path)
            checksums.discard(path)
        self._prune()
        building = Path(tempfile.mkdtemp(prefix="building-", dir=self._folder))
        write_store(quads, building)
        checksums.record(building)
        building.rename(path)
        self._open.cache_clear()

    def _prune(self) -> None:
        folders = sorted((one for one in self._folder.iterdir() if one.is_dir()), key=lambda one: one.stat().st_mtime)
        for folder in folders:
            if folder.name.startswith("building-") or folder not in folders[1 - self._kept :]:
                shutil.rmtree(folder, ignore_errors=True)
