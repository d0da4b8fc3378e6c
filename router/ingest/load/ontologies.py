"""Assembles the ontology that a change is checked against and published with."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from router.catalog import Revision, writing
from router.exact import exactjson
from router.graph import ontology
from router.runtime.resources import shipped

LOCAL, ADDED = "local/", "added/"


def for_onboarding(home: Path, revision: Revision, added: Mapping[str, str] | None = None) -> writing.Ontology:
    """Return this release's files with the home's own. A home with no `ontology` folder keeps the catalog's."""
    own = home / "ontology"
    kept = (ADDED,) if own.is_dir() else (ADDED, LOCAL)
    files = {name: text for name, text in revision.ontology().items() if name.startswith(kept)}
    return with_shipped(files | ontology.read_files(own, LOCAL) | dict(added or {}))


def with_shipped(files: Mapping[str, str]) -> writing.Ontology:
    return _compiled(tuple((_release_files(shipped("ontology")) | dict(sorted(files.items()))).items()))


@lru_cache(maxsize=1)
def _release_files(folder: Path) -> dict[str, str]:
    return ontology.read_files(folder, "")


@lru_cache(maxsize=4)
def _compiled(files: tuple[tuple[str, str], ...]) -> writing.Ontology:
    texts = dict(files)
    vocabulary = ontology.compile_vocabulary(texts)
    return writing.Ontology(texts, exactjson.content_hash(texts), vocabulary, exactjson.content_hash(vocabulary))
