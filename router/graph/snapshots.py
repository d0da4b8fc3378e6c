"""The graph of a revision, or a caller's part of it, as an immutable store on disk that is built when first needed."""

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
from router.graph.terms import term
from router.graph.views import Visible, revision_quads, with_subclasses
from router.model.errors import StoreUnavailable

_FORMAT = 4
"""Raise this when the same revision would give other triples."""
_OPEN = 4


class Snapshots:
    """Keeps the snapshots that were used last, in a folder that processes may share."""

    def __init__(self, folder: Path, kept: int = 4) -> None:
        self._folder = folder
        self._kept = kept
        self._open = lru_cache(maxsize=_OPEN)(Store.read_only)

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
            return self._open(str(self.path(revision, visible)))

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
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock"):
                if not path.exists():
                    self._prune()
                    building = tempfile.mkdtemp(prefix="building-", dir=self._folder)
                    _build(quads(), building)
                    Path(building).rename(path)
                    self._open.cache_clear()
        os.utime(path)
        return path

    def _prune(self) -> None:
        folders = sorted((one for one in self._folder.iterdir() if one.is_dir()), key=lambda one: one.stat().st_mtime)
        for folder in folders:
            if folder.name.startswith("building-") or folder not in folders[1 - self._kept :]:
                shutil.rmtree(folder, ignore_errors=True)


def _build(quads: Iterable[Quad], folder: str) -> None:
    """The store closes when this returns: it has no method for that."""
    store = Store(folder)
    store.bulk_extend(quads)
    store.flush()
