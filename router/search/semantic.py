"""Making vectors for the catalog, and keeping the vector index in step with it.

A vector is a weighted sum of embeddings, so one comparison weighs the operation's own words, its concepts in plain
language, what it returns, and its API. Parameters are left out, because their text blurs an embedding.
"""

import hashlib
import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from router.catalog import Listing, Revision, Version
from router.meaning import words
from router.meaning.linker import Linker
from router.meaning.phrases import Phrasebook
from router.meaning.tagging import TaggedApi, tag_api
from router.model.errors import ModelUnavailable
from router.model.results import Progress
from router.model.vocabulary import Vocabulary
from router.runtime import forks
from router.runtime.batches import batches
from router.runtime.gc_tuning import reduced_gc
from router.search.embedders import Embedder, TextKind
from router.search.phrases import PhraseVectors, texts_of
from router.search.vectors import Floats, RowRange, VectorFiles, VectorIndex
from router.store import tables
from router.store.database import Database, insert_if_absent

_HASHES_PER_QUERY = 500
WeightedTexts = dict[str, float]
"""The texts that make up one vector, each with its weight."""
_CONCEPTS_WEIGHT = 0.2
_REPLY_WEIGHT = 0.3
_API_WEIGHT = 0.1
_VERSION = re.compile(r"v\d\w*|api|\{.*")
_BATCH = 64
_RETRY_AFTER_S = 30
_log = logging.getLogger("router.search")


class SemanticIndex:
    """One embedding model, with its vectors in SQL and its index on disk."""

    def __init__(self, embedder: Embedder, database: Database, folder: Path) -> None:
        self.name = embedder.name
        self.pending: list[str] = []
        """The APIs that lacked some vector when the index was last loaded."""
        self.pending_phrases: list[str] = []
        """The texts of the phrasebook that lacked a vector when it was last loaded."""
        self._phrases: PhraseVectors | None = None
        self._embedder = embedder
        self._cache = VectorCache(database, embedder.key)
        self.folder = folder / embedder.key
        self._retry_at = 0.0
        self._dimensions = 0

    def embed_intents(self, texts: Sequence[str]) -> Floats | None:
        """Embed intents, or return None for a while after the model fails, so that searches go on by words."""
        if time.monotonic() < self._retry_at:
            return None
        try:
            return self._vectors(texts, "query")
        except ModelUnavailable as error:
            self._retry_at = time.monotonic() + _RETRY_AFTER_S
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
                marks, same_vocabulary = revision.api_fingerprints(), layout.basis == revision.vocabulary_hash
                layout.apis = {
                    api: extent
                    for api, extent in layout.apis.items()
                    if same_vocabulary
                    and marks.get(api) == extent.mark
                    and not (extent.pending and cached != layout.cached)
                }
                for api in sorted(marks.keys() - layout.apis.keys()):
                    worth_reading = cached and not self._unembedded(revision, api)
                    self._add(files, api, marks[api], _texts_of_api(revision, api, linker) if worth_reading else None)
                layout.fingerprint, layout.basis, layout.cached = revision.fingerprint, revision.vocabulary_hash, cached
                files.save()
        self.pending = [api for api, extent in layout.apis.items() if extent.pending]
        return files.index()

    def load_phrases(self, book: Phrasebook | None) -> PhraseVectors | None:
        """Return the phrasebook with its vectors, or None until all of them have been made."""
        if self._phrases is None or self._phrases.book is not book:
            texts = texts_of(book) if book else []
            known = self._cache.get(texts) if texts else {}
            self.pending_phrases = [text for text in texts if text not in known]
            self._phrases = PhraseVectors(book, known) if book and not self.pending_phrases else None
        return self._phrases

    def missing_texts(self, revision: Revision, linker: Linker) -> Iterator[list[str]]:
        """Yield the phrases, and then for each pending API the texts that have no vector when its turn comes."""
        if self.pending_phrases:
            yield self.pending_phrases
        for api in list(self.pending):
            texts = list({text: None for _, weighted in _texts_of_api(revision, api, linker) for text in weighted})
            known = self._cache.get(texts)
            yield [text for text in texts if text not in known]

    def embed(self, revision: Revision, linker: Linker, deadline: float, progress: Progress) -> int:
        """Embed the missing texts and return their count. Each batch is committed, so a stopped run resumes."""
        embedded, total = 0, len(self.pending)
        for done, texts in enumerate(self.missing_texts(revision, linker), 0 if self.pending_phrases else 1):
            for batch in batches(texts, _BATCH):
                if time.monotonic() >= deadline:
                    return embedded
                self._cache.put(batch, self._vectors(batch, "passage"))
                embedded += len(batch)
            progress(done, total)
        return embedded

    def _vectors(self, texts: Sequence[str], kind: TextKind) -> Floats:
        """Embed texts, and refuse vectors of a new length: an endpoint can swap the model behind a name."""
        # A child would inherit a half-loaded model's imports, and the native locks of a running one.
        with forks.postponed():
            vectors = self._embedder.embed(texts, kind)
        self._dimensions = self._dimensions or self._cache.dimensions()
        if self._dimensions not in (0, vectors.shape[1]):
            raise ModelUnavailable(
                f"{self.name} now gives vectors of length {vectors.shape[1]}, and the stored have {self._dimensions}.",
                hint="Give the new model a name of its own in `search.model`, and run `router embed`.",
            )
        return vectors

    def _unembedded(self, revision: Revision, api: str) -> bool:
        """Return whether the text that all the API's operations share has no vector, which is quick to ask."""
        version = revision.version(api)
        return bool(version and not self._cache.get([_api_text(version)]) and revision.operations(api))

    def _add(self, files: VectorFiles, api: str, mark: str, rows: list[tuple[int, WeightedTexts]] | None) -> None:
        texts = {text for _, weighted in rows or () for text in weighted}
        known = {text: vector.astype(np.float32) for text, vector in self._cache.get(texts).items()} if texts else {}
        if rows is None or len(known) < len(texts):
            files.layout.apis[api] = RowRange(mark, pending=True)
            return
        vectors = [sum(known[text] * weight for text, weight in weighted.items()) for _, weighted in rows]
        files.add(api, mark, [key for key, _ in rows], np.array(vectors, dtype=np.float32))


class VectorCache:
    """One model's embeddings in SQL, by the hash of their text."""

    def __init__(self, database: Database, model: str) -> None:
        self._database = database
        self._model = model

    def get(self, texts: Iterable[str]) -> dict[str, NDArray[np.float16]]:
        """Return the vectors of those texts that have been embedded."""
        table, by_hash = tables.vectors, {text_hash(text): text for text in texts}
        query = select(table.c.text_hash, table.c.vector).where(table.c.model == self._model)
        with self._database.read() as connection:
            return {
                by_hash[digest]: np.frombuffer(vector, dtype="<f2")
                for batch in batches(list(by_hash), _HASHES_PER_QUERY)
                for digest, vector in connection.execute(query.where(table.c.text_hash.in_(batch)))
            }

    def put(self, texts: Sequence[str], vectors: NDArray[np.float32]) -> None:
        rows = [
            {"model": self._model, "text_hash": text_hash(text), "vector": vector.astype("<f2").tobytes()}
            for text, vector in zip(texts, vectors, strict=True)
        ]
        with self._database.write() as connection:
            connection.execute(insert_if_absent(connection, tables.vectors), rows)

    def dimensions(self) -> int:
        """Return the length of the stored vectors, or 0 if there are none."""
        query = select(tables.vectors.c.vector).where(tables.vectors.c.model == self._model).limit(1)
        with self._database.read() as connection:
            return len(np.frombuffer(connection.scalar(query) or b"", dtype="<f2"))

    def count(self) -> int:
        with self._database.read() as connection:
            return connection.execute(select(func.count()).where(tables.vectors.c.model == self._model)).scalar_one()


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _weighted_texts(api: TaggedApi, vocabulary: Vocabulary) -> Iterator[tuple[int, WeightedTexts]]:
    """Yield an operation's key with the texts of each of its vectors: its own, and one for each gloss and example."""
    about_api = _api_text(api.version)
    for tagged in api.operations:
        listing = tagged.listing
        own = _own_text(listing)
        strongest = dict.fromkeys(tagged.profile.declared.delivers, 1.0) or dict(list(tagged.weights.items())[:3])
        total = sum(weight**2 for weight in strongest.values())
        parts = [(own, 1.0), (_reply_text(listing) or own, _REPLY_WEIGHT)]
        parts += [
            (", ".join(vocabulary.concepts[name].labels[:12]), _CONCEPTS_WEIGHT * weight**2 / total)
            for name, weight in strongest.items()
        ] or [(own, _CONCEPTS_WEIGHT)]
        weighted: WeightedTexts = {about_api: _API_WEIGHT}
        for text, weight in parts:
            weighted[text] = weighted.get(text, 0) + weight / (1 + _REPLY_WEIGHT + _CONCEPTS_WEIGHT)
        yield listing.key, weighted
        for text in (*listing.notes.glosses, *listing.notes.examples):
            yield listing.key, {about_api: _API_WEIGHT, text: 1.0}


def _api_text(version: Version) -> str:
    """Return the text that is part of every vector of the API."""
    return f"{version.title or version.api}. {version.description[:200]}"


def _own_text(listing: Listing) -> str:
    operation, description = listing.operation, listing.card.description[:300]
    repeated = description.startswith(operation.summary)
    name = " ".join(words.split(listing.card.spec_id)) if repeated else ""
    segments = [segment for segment in operation.path.split("/") if not _VERSION.fullmatch(segment)]
    parts = [name or " ".join(words.split(" ".join(segments))), "" if repeated else operation.summary, description]
    return ". ".join(filter(None, dict.fromkeys(parts))) or operation.method


def _reply_text(listing: Listing) -> str | None:
    fields = listing.card.reply_fields[:20]
    return f"Returns {', '.join(' '.join(words.split(name)).lower() for name in fields)}" if len(fields) > 2 else None


@reduced_gc()
def _texts_of_api(revision: Revision, api: str, linker: Linker) -> list[tuple[int, WeightedTexts]]:
    version = revision.version(api)
    return (
        list(_weighted_texts(tag_api(version, revision.listings(version), linker), linker.vocabulary))
        if version
        else []
    )
