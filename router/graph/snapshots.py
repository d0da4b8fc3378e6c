"""The whole graph of a revision, as an immutable store on disk that is built when first asked for."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from pyoxigraph import Quad, Store

from router.catalog import Revision
from router.graph import ontology
from router.graph.triples import api_triples, note_triples
from router.meaning.inference import read_api
from router.meaning.linker import Linker
from router.model.errors import StoreUnavailable

_FORMAT = 3
"""Raise this when the same revision would give other triples."""
_KEPT = 4


def revision_quads(revision: Revision) -> Iterator[Quad]:
    yield from ontology.quads(revision.ontology())
    linker = Linker(revision.vocabulary)
    for version in revision.versions():
        api = read_api(version, revision.listings(version), linker)
        yield from api_triples(api, revision.history(version.api), revision.vocabulary)
        served = {reading.listing.operation.id for reading in api.operations}
        for note in revision.notes(version.api):
            if note.operation in served:
                yield from note_triples(note, revision.vocabulary)


class Snapshots:
    """Keeps the newest few snapshots in a folder that processes may share."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._open: tuple[Path, Store] | None = None

    def of(self, revision: Revision) -> Store:
        path = self._folder / f"{_FORMAT}-{revision.fingerprint}"
        with self._lock:
            if self._open is None or self._open[0] != path:
                try:
                    self._open = path, self._ready(revision, path)
                except OSError as error:
                    hint = f"Check the free space and permissions of {self._folder}; it is safe to delete."
                    raise StoreUnavailable(f"The graph cannot be built: {error}", hint=hint) from None
            return self._open[1]

    def close(self) -> None:
        self._open = None

    def _ready(self, revision: Revision, path: Path) -> Store:
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            if not path.exists():
                self._prune()
                building = tempfile.mkdtemp(prefix="building-", dir=self._folder)
                _build(revision, building)
                Path(building).rename(path)
            return Store.read_only(str(path))

    def _prune(self) -> None:
        folders = sorted((one for one in self._folder.iterdir() if one.is_dir()), key=lambda one: one.stat().st_mtime)
        for folder in folders:
            if folder.name.startswith("building-") or folder not in folders[1 - _KEPT :]:
                shutil.rmtree(folder, ignore_errors=True)


def _build(revision: Revision, folder: str) -> None:
    """The store closes when this returns: it has no method for that."""
    store = Store(folder)
    store.bulk_extend(revision_quads(revision))
    store.flush()
