"""Keeping the index in step with the catalog."""

import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import tantivy
from filelock import FileLock

from router.catalog import Catalog, Revision
from router.meaning.inference import read_api
from router.meaning.linker import Linker
from router.model.errors import StoreUnavailable
from router.search import documents

_WRITER_BYTES = 64_000_000


@dataclass(frozen=True)
class View:
    """One revision, with the index exactly as it is for that revision."""

    revision: Revision
    linker: Linker
    schema: tantivy.Schema
    searcher: tantivy.Searcher


@dataclass
class _State:
    fingerprint: str = ""
    vocabulary_hash: str = ""
    apis: dict[str, str] = field(default_factory=dict)
    """The mark of each API's indexed version; empty while it is being replaced."""


class SearchIndex:
    """Processes may share the folder. Deleting it loses nothing."""

    def __init__(self, folder: Path, catalog: Catalog) -> None:
        self._folder = folder / str(documents.FORMAT)
        self._catalog = catalog
        self._lock = threading.Lock()
        self._view: View | None = None

    def view(self) -> View:
        """The current revision. Publishing calls this, so a search normally finds the work done."""
        number, view = self._catalog.current().number, self._view
        if view is not None and view.revision.number == number:
            return view
        try:
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            with self._lock, FileLock(self._folder.parent / "lock"):
                # Read again under the lock: another process may have taken the index further.
                revision = self._catalog.current()
                if self._view is None or self._view.revision.number != revision.number:
                    self._view = self._refresh(revision)
                return self._view
        except (OSError, ValueError) as error:
            hint = f"Check the free space and permissions of {self._folder.parent}; it is safe to delete."
            raise StoreUnavailable(f"The search index cannot be updated: {error}", hint=hint) from None

    def close(self) -> None:
        self._view = None

    def _refresh(self, revision: Revision) -> View:
        same = self._view is not None and self._view.revision.vocabulary_hash == revision.vocabulary_hash
        linker = self._view.linker if self._view and same else Linker(revision.vocabulary)
        index, state = self._open()
        if state.fingerprint != revision.fingerprint:
            self._update(index, state, revision, linker)
            index.reload()
        return View(revision, linker, index.schema, index.searcher())

    def _open(self) -> tuple[tantivy.Index, _State]:
        try:
            state = msgspec.json.decode((self._folder / "state.json").read_bytes(), type=_State)
            index = tantivy.Index.open(str(self._folder))
        except (OSError, ValueError, msgspec.DecodeError):
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir()
            state, index = _State(), tantivy.Index(documents.schema(), path=str(self._folder))
        index.config_reader(reload_policy="manual")
        return index, state

    def _update(self, index: tantivy.Index, state: _State, revision: Revision, linker: Linker) -> None:
        wanted = revision.marks()
        if state.vocabulary_hash != revision.vocabulary_hash:
            state.apis = dict.fromkeys(state.apis, "")
        stale = sorted(api for api in wanted.keys() | state.apis.keys() if wanted.get(api) != state.apis.get(api))
        # Noted first, so that an update which is cut short is done again, whatever is published next.
        self._save(_State("", revision.vocabulary_hash, state.apis | dict.fromkeys(stale, "")))
        if stale:
            with index.writer(_WRITER_BYTES, num_threads=1) as writer:
                for api in stale:
                    writer.delete_documents_by_term("facet", documents.facet("api", api))
                    if version := revision.version(api):
                        for document in documents.documents(read_api(version, revision.listings(version), linker)):
                            writer.add_document(document)
        self._save(_State(revision.fingerprint, revision.vocabulary_hash, wanted))

    def _save(self, state: _State) -> None:
        draft = self._folder / "state.new"
        draft.write_bytes(msgspec.json.encode(state))
        draft.replace(self._folder / "state.json")
