"""Making vectors for the catalog, and keeping the vector index in step with it."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from router.catalog import Revision
from router.catalog.gc_tuning import reduced_gc
from router.meaning.inference import read_api
from router.meaning.linker import Linker
from router.model import forks
from router.model.errors import ModelUnavailable
from router.model.progress import Progress
from router.search.embedders import Embedder
from router.search.recipes import Recipe, api_text, recipes
from router.search.vector_cache import VectorCache, batches
from router.search.vectors import Extent, Floats, VectorFiles, VectorIndex
from router.store.database import Database

_BATCH = 64
_REST_S = 30
_log = logging.getLogger("router.search")


class Semantic:
    """One embedding model, with its vectors in SQL and its index on disk."""

    def __init__(self, embedder: Embedder, database: Database, folder: Path) -> None:
        self.name = embedder.name
        self.pending: list[str] = []
        """The APIs that lacked some vector when the index was last loaded."""
        self._embedder = embedder
        self._cache = VectorCache(database, embedder.key)
        self.folder = folder / embedder.key
        self._resting_until = 0.0
        self._dimensions = 0

    def embed_intents(self, texts: Sequence[str]) -> Floats | None:
        """None while the model fails: a search then goes by words, and does not wait for it each time."""
        if time.monotonic() < self._resting_until:
            return None
        try:
            return self._vectors(texts)
        except ModelUnavailable as error:
            self._resting_until = time.monotonic() + _REST_S
            _log.warning("Searching by words alone for a while. %s", error)
            return None

    def load(self, revision: Revision, linker: Linker) -> VectorIndex | None:
        """Bring the index up to the revision from vectors that exist. The caller holds the index's lock."""
        files = VectorFiles(self.folder)
        layout = files.layout
        current = layout.fingerprint == revision.fingerprint
        if not current or any(extent.pending for extent in layout.apis.values()):
            cached = self._cache.count()
            if not current or cached != layout.cached:
                marks, same = revision.marks(), layout.basis == revision.vocabulary_hash
                layout.apis = {
                    api: extent
                    for api, extent in layout.apis.items()
                    if same and marks.get(api) == extent.mark and not (extent.pending and cached != layout.cached)
                }
                for api in sorted(marks.keys() - layout.apis.keys()):
                    worth_reading = cached and not self._unembedded(revision, api)
                    self._add(files, api, marks[api], _recipes(revision, api, linker) if worth_reading else None)
                layout.fingerprint, layout.basis, layout.cached = revision.fingerprint, revision.vocabulary_hash, cached
                files.save()
        self.pending = [api for api, extent in layout.apis.items() if extent.pending]
        return files.index()

    def missing_texts(self, revision: Revision, linker: Linker) -> Iterator[list[str]]:
        """For each pending API, the texts that have no vector when its turn comes."""
        for api in list(self.pending):
            texts = list({text: None for _, recipe in _recipes(revision, api, linker) for text in recipe})
            known = self._cache.get(texts)
            yield [text for text in texts if text not in known]

    def embed(self, revision: Revision, linker: Linker, deadline: float, progress: Progress) -> int:
        """Each batch is committed, so an interrupted run resumes where it stopped. Returns the texts embedded."""
        embedded, total = 0, len(self.pending)
        for done, texts in enumerate(self.missing_texts(revision, linker), 1):
            for batch in batches(texts, _BATCH):
                if time.monotonic() >= deadline:
                    return embedded
                self._cache.put(batch, self._vectors(batch))
                embedded += len(batch)
            progress(done, total)
        return embedded

    def _vectors(self, texts: Sequence[str]) -> Floats:
        """An endpoint can swap the model behind a name, and the two models' vectors must not mix."""
        # A child would inherit a half-loaded model's imports, and the native locks of a running one.
        with forks.postponed():
            vectors = self._embedder.embed(texts)
        self._dimensions = self._dimensions or self._cache.dimensions()
        if self._dimensions not in (0, vectors.shape[1]):
            raise ModelUnavailable(
                f"{self.name} now gives vectors of length {vectors.shape[1]}, and the stored have {self._dimensions}.",
                hint="Give the new model a name of its own in `search.model`, and run `router embed`.",
            )
        return vectors

    def _unembedded(self, revision: Revision, api: str) -> bool:
        """Whether the one text that all its operations need has no vector, which is far quicker to ask."""
        version = revision.version(api)
        return bool(version and not self._cache.get([api_text(version)]) and revision.operations(api))

    def _add(self, files: VectorFiles, api: str, mark: str, rows: list[tuple[int, Recipe]] | None) -> None:
        texts = {text for _, recipe in rows or () for text in recipe}
        known = {text: vector.astype(np.float32) for text, vector in self._cache.get(texts).items()} if texts else {}
        if rows is None or len(known) < len(texts):
            files.layout.apis[api] = Extent(mark, pending=True)
            return
        vectors = [sum(known[text] * weight for text, weight in recipe.items()) for _, recipe in rows]
        files.add(api, mark, [key for key, _ in rows], np.array(vectors, dtype=np.float32))


@reduced_gc()
def _recipes(revision: Revision, api: str, linker: Linker) -> list[tuple[int, Recipe]]:
    version = revision.version(api)
    return list(recipes(read_api(version, revision.listings(version), linker), linker.vocabulary)) if version else []
