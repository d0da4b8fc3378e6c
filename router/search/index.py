"""Keeping the index in step with the catalog."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import tantivy
from filelock import FileLock

from router.catalog import Revision
from router.meaning.linker import Linker, linker_for
from router.meaning.tagging import tag_api
from router.model.errors import ModelUnavailable, RouterError, StoreUnavailable
from router.model.results import EmbedReport, Progress
from router.runtime import forks
from router.runtime.gc_tuning import reduced_gc
from router.search import documents
from router.search.embedders import Embedder
from router.search.lexical import LexicalIndex
from router.search.phrases import PhraseVectors
from router.search.semantic import SemanticIndex, text_hash
from router.search.vectors import VectorIndex
from router.store import checksums
from router.store.database import Database

_WRITER_BYTES = 64_000_000
_RECHECK_S = 30
"""How soon a router looks again for a model or for vectors that another process may have brought."""
_log = logging.getLogger("router.search")


@dataclass(frozen=True)
class SearchView:
    """One revision of the catalog, with the word and vector indexes exactly as they are for that revision."""

    revision: Revision
    linker: Linker
    lexical: LexicalIndex
    semantic: SemanticIndex | None
    vectors: VectorIndex | None
    fresh_until: float
    stamps: Mapping[Path, checksums.Stamp]
    """Each folder that it reads, as it was when its checksums were verified."""
    phrases: PhraseVectors | None = None

    def files_changed(self) -> bool:
        return any(checksums.stamp(folder) != stamp for folder, stamp in self.stamps.items())


@dataclass
class _State:
    fingerprint: str = ""
    vocabulary_hash: str = ""
    apis: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each API's indexed version; empty while it is being replaced."""


def ranker_name(semantic: SemanticIndex | None) -> str:
    return f"hybrid ({semantic.name})" if semantic else "lexical"


class SearchIndex:
    """The search index on disk, which follows the catalog one API at a time.

    Processes may share the folder. Deleting it loses nothing, and what is damaged is built again.
    """

    def __init__(
        self,
        folder: Path,
        current: Callable[[], Revision],
        database: Database,
        load_embedder: Callable[[bool], Embedder | None],
    ) -> None:
        """`load_embedder` is told whether it may download the model."""
        self._folder = folder / f"words-{documents.FORMAT}"
        self._current = current
        self._database = database
        self._load_embedder = load_embedder
        self._lock = threading.Lock()
        self._rechecking = threading.Lock()
        self._recheck_thread: threading.Thread | None = None
        self._view: SearchView | None = None
        self._semantic: SemanticIndex | None = None

    def view(self) -> SearchView:
        """Return the view of the current revision. Publishing calls this, so a search normally finds it ready."""
        number, view = self._current().number, self._view
        if view is None or view.revision.number != number or view.files_changed():
            return self._renewed(view)
        if time.monotonic() >= view.fresh_until:
            with self._rechecking:
                if not (self._recheck_thread and self._recheck_thread.is_alive()):
                    thread = threading.Thread(target=self._recheck, args=(view,), name="router-search", daemon=True)
                    thread.start()
                    self._recheck_thread = thread
        return view

    def embed(self, *, download: bool, for_s: float, progress: Progress | None = None) -> EmbedReport:
        """Make the missing vectors, holding no lock meanwhile. Raises ModelUnavailable."""
        semantic = self._model(download)
        view = self._renewed(self._view)
        if semantic is None:
            return EmbedReport(ranker=ranker_name(None), embedded=0, missing=0)
        embedded = 0
        if (semantic.pending or semantic.pending_phrases) and for_s:
            try:
                deadline = time.monotonic() + for_s
                embedded = semantic.embed(view.revision, view.linker, deadline, progress or (lambda *_: None))
            finally:
                self._renewed(self._view)
        return EmbedReport(ranker=ranker_name(semantic), embedded=embedded, missing=len(semantic.pending))

    def missing_texts(self) -> dict[str, str]:
        """Return the texts that have no vector, by their hashes."""
        view = self.view()
        lists = view.semantic.missing_texts(view.revision, view.linker) if view.semantic else ()
        return {text_hash(text): text for texts in lists for text in texts}

    def close(self) -> None:
        with self._rechecking:
            if self._recheck_thread:
                self._recheck_thread.join()
            self._view = self._semantic = None

    def _recheck(self, view: SearchView) -> None:
        """Renew the view in the background, while requests are served by the view that they have."""
        try:
            self._renewed(view)
        except RouterError as error:
            _log.warning("%s %s", error.message, error.hint)

    def _model(self, download: bool) -> SemanticIndex | None:
        if self._semantic is None and (embedder := self._load_embedder(download)):
            folder = self._folder.parent / f"vectors-{documents.FORMAT}"
            self._semantic = SemanticIndex(embedder, self._database, folder)
        return self._semantic

    def _renewed(self, stale: SearchView | None) -> SearchView:
        try:
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            # A child forked during an update would keep tantivy's lock on the folder.
            with forks.postponed(), self._lock, FileLock(self._folder.parent / "lock"):
                # Read again under the lock: another process may have taken the index further.
                revision, view = self._current(), self._view
                if view is None or view is stale or view.revision.number != revision.number:
                    view = self._view = self._refresh(revision)
                return view
        except (OSError, ValueError) as error:
            hint = f"Check the free space and permissions of {self._folder.parent}; it is safe to delete."
            raise StoreUnavailable(f"The search index cannot be updated: {error}", hint=hint) from None

    def _refresh(self, revision: Revision) -> SearchView:
        linker = linker_for(revision)
        view = self._view
        same_files = view is not None and view.stamps[self._folder] == checksums.stamp(self._folder)
        if view is not None and view.revision.number == revision.number and same_files:
            lexical = view.lexical
        else:
            index, state = self._open()
            if state.fingerprint != revision.fingerprint:
                self._update(index, state, revision, linker)
                index.reload()
            lexical = LexicalIndex(index)
        stamps = {self._folder: checksums.stamp(self._folder)}
        try:
            semantic = self._model(download=False)
        except ModelUnavailable as error:
            _log.debug("Searching by words alone. %s", error)
            return SearchView(revision, linker, lexical, None, None, time.monotonic() + _RECHECK_S, stamps)
        vectors = semantic.load(revision, linker) if semantic else None
        phrases, fresh_until = None, math.inf
        if semantic:
            stamps[semantic.folder] = checksums.stamp(semantic.folder)
            # A catalog that could answer none of the phrases has no use for their vectors.
            book = linker.phrasebook
            phrases = semantic.load_phrases(book if any(map(lexical.type_count, book.types)) else None)
            if semantic.pending or semantic.pending_phrases:
                fresh_until = time.monotonic() + _RECHECK_S
        return SearchView(revision, linker, lexical, semantic, vectors, fresh_until, stamps, phrases)

    def _open(self) -> tuple[tantivy.Index, _State]:
        try:
            if not checksums.is_intact(self._folder):
                raise ValueError("its files do not match their checksums")
            state = msgspec.json.decode((self._folder / "state.json").read_bytes(), type=_State)
            index = tantivy.Index.open(str(self._folder))
        except (OSError, ValueError, msgspec.DecodeError) as error:
            if self._folder.exists():
                _log.warning("The search index in %s is built again: %s", self._folder, error)
            checksums.discard(self._folder)
            self._folder.mkdir()
            state, index = _State(), tantivy.Index(documents.schema(), path=str(self._folder))
        index.config_reader(reload_policy="manual")
        return index, state

    @reduced_gc()
    def _update(self, index: tantivy.Index, state: _State, revision: Revision, linker: Linker) -> None:
        wanted = revision.api_fingerprints()
        if state.vocabulary_hash != revision.vocabulary_hash:
            state.apis = dict.fromkeys(state.apis, "")
        stale = sorted(api for api in wanted.keys() | state.apis.keys() if wanted.get(api) != state.apis.get(api))
        # Noted first, so that an update which is cut short is done again, whatever is published next.
        self._save(_State("", revision.vocabulary_hash, state.apis | dict.fromkeys(stale, "")))
        if stale:
            with index.writer(_WRITER_BYTES, num_threads=1) as writer:
                for api in stale:
                    writer.delete_documents_by_term("facet", documents.facet("api", api))
                    if api in revision.members and (version := revision.version(api)):
                        tagged = tag_api(version, revision.listings(version), linker)
                        for document in documents.documents(tagged, linker):
                            writer.add_document(document)
        self._save(_State(revision.fingerprint, revision.vocabulary_hash, wanted))

    def _save(self, state: _State) -> None:
        draft = self._folder / "state.new"
        draft.write_bytes(msgspec.json.encode(state))
        draft.replace(self._folder / "state.json")
        checksums.record(self._folder)
