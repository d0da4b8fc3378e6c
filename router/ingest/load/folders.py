"""Decides which files of a folder are manifests, names the bare specs, and applies `_defaults.yaml`."""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from router.config.access import is_url
from router.config.manifest import Manifest, ManifestDefaults
from router.exact.text import decode_text
from router.ingest.load.reader import SourceReader, locate, shown
from router.model.errors import InvalidManifest, InvalidSpec, RouterError
from router.model.strict import explain_errors
from router.openapi import is_spec, parse_document
from router.openapi.limits import MAX_DOCUMENT_BYTES

DEFAULTS_FILES = ("_defaults.yaml", "_defaults.yml")
_KEYS_WITH_REFERENCES = ("credential", "oauth", "tls", "proxy")
GRAPHQL_SUFFIXES = (".graphql", ".graphqls", ".gql")
_SUFFIXES = (".json", ".yaml", ".yml", *GRAPHQL_SUFFIXES)
_GENERIC_STEMS = ("openapi", "swagger", "spec", "api", "index", "api-docs", "graphql")
_SPEC_KEY = re.compile(rb"""^(?:openapi|swagger):|\A\s*{\s*"(?:openapi|swagger)"\s*:""", re.MULTILINE)
_LOOSE_KEY = re.compile(r"""\b(name|spec)["']?\s*:\s*["']?([^\s"',#]+)""")
_MAX_MANIFEST_BYTES = 2_000_000
_ARAZZO, _POSTMAN, _GRAPHQL = "an Arazzo file", "a Postman collection", "a GraphQL file"
_SIGNS_OF_OPTIONAL_KINDS = {
    _ARAZZO: re.compile(r"""^arazzo\s*:|"arazzo"\s*:""", re.MULTILINE),
    _POSTMAN: re.compile(r"_postman_id|postman\.com\\?/"),
    _GRAPHQL: re.compile(r'"__schema"\s*:'),
}


class FolderDefaults:
    """Reads the keys that `_defaults.yaml` gives to every manifest in and below its folder, once for a run."""

    def __init__(self, reader: SourceReader) -> None:
        self._reader = reader
        self._defaults: dict[Path, dict[str, Any]] = {}

    def under(self, written: dict[str, Any], folder: Path) -> dict[str, Any]:
        """Return a manifest's keys, with its folder's defaults for the rest."""
        return _merged(self.of(folder), _with_absolute_files(written, folder))

    def of(self, folder: Path) -> dict[str, Any]:
        """Return a folder's defaults over those above it, up to the repository's root or a world-writable folder."""
        if folder not in self._defaults:
            top = folder.parent == folder or (folder / ".git").exists()
            shared = top or bool(folder.parent.stat().st_mode & stat.S_IWOTH)
            above = {} if shared else self.of(folder.parent)
            file = next((folder / name for name in DEFAULTS_FILES if (folder / name).is_file()), None)
            self._defaults[folder] = _merged(above, self._read(file)) if file else above
        return self._defaults[folder]

    def _read(self, file: Path) -> dict[str, Any]:
        written = parse_document(self._reader.read(str(file)), shown(str(file)), strict=True)
        if written is None:
            return {}
        if not isinstance(written, dict):
            raise InvalidManifest(f"{shown(str(file))} must be a mapping of manifest keys.")
        root = written.pop("root", None)
        try:
            ManifestDefaults.model_validate(written)
        except ValidationError as error:
            raise InvalidManifest(f"{shown(str(file))}: {explain_errors(error, ManifestDefaults)}") from None
        return _with_absolute_files(written, file.parent) | ({"root": locate(str(root), str(file))} if root else {})


def _merged(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in own.items() if value is not None or key not in defaults}
    merged = {**defaults, **own}
    for key in ("bind", "facts"):
        if isinstance(defaults.get(key), dict) and isinstance(own.get(key), dict):
            merged[key] = defaults[key] | own[key]
    for given, replaced in (("server", "origin"), ("origin", "server")):
        if own.get(given) and replaced not in own:
            merged.pop(replaced, None)
    return merged


def _with_absolute_files(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make each `file:` reference absolute, since calls are made from another working folder."""
    anchored = config | {key: _absolute(config[key], folder) for key in _KEYS_WITH_REFERENCES if key in config}
    if isinstance(signature := config.get("signature"), dict) and "key" in signature:
        anchored["signature"] = signature | {"key": _absolute(signature["key"], folder)}
    if isinstance(operations := config.get("operations"), dict):
        anchored["operations"] = {
            name: _with_absolute_files(entry, folder) if isinstance(entry, dict) else entry
            for name, entry in operations.items()
        }
    return anchored


def _absolute(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: _absolute(item, folder) for name, item in value.items()}
    if isinstance(value, str) and value.startswith("file:"):
        return "file:" + locate(value.removeprefix("file:"), str(folder / "manifest"))
    return value


def unclaimed(folder: Path, reader: SourceReader) -> Iterator[tuple[Path, bool]]:
    """Yield each file that no manifest refers to, and whether a manifest has taken the name it would get.

    A spec that a manifest names goes in through that manifest alone: were the manifest faulty,
    the bare spec would go in without its limits.
    """
    files = list(_walk(folder))
    claims = {file: claim for file in files if (claim := _claim(file, reader))}
    claimed = {path for _, named in claims.values() for path in named}
    names = {name for name, _ in claims.values()}
    # Of two files that would get one name, a spec comes before a file that may be passed over.
    same_name = Counter(name_in(folder, file) for file in files)
    for file in sorted(files, key=lambda file: same_name[name_in(folder, file)] > 1 and bool(optional_kind(file))):
        if file in claims or file.resolve() not in claimed:
            yield file, file not in claims and name_in(folder, file) in names


def manifests_in(folder: Path, reader: SourceReader) -> dict[str, Path]:
    """Return the manifests in and below a folder, by the name of their API."""
    return {claim[0]: file for file in _walk(folder) if (claim := _claim(file, reader)) and claim[0]}


def optional_kind(file: Path) -> str | None:
    """Return what a file is, if it is of a kind that teams keep beside their specs for other tools.

    Such a file becomes an API if it loads. If it does not, and no manifest names it, the folder goes on without it.
    """
    if file.suffix.lower() in GRAPHQL_SUFFIXES:
        return _GRAPHQL
    try:
        data = file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_DOCUMENT_BYTES else b""
        document = parse_document(data, str(file))
    except OSError:
        return None
    except InvalidSpec:
        text = decode_text(data, "ignore")
        if re.search(r"""(?m)^\s*{?\s*["']?(openapi|swagger|spec|endpoints)["']?\s*:""", text):
            return None
        return next((kind for kind, mark in _SIGNS_OF_OPTIONAL_KINDS.items() if mark.search(text)), None)
    if not isinstance(document, dict) or is_spec(document) or is_manifest(document, str(file)):
        return None
    wrapped = document.get("data")
    if "__schema" in (wrapped if isinstance(wrapped, dict) else document):
        return _GRAPHQL
    return _ARAZZO if is_arazzo(document) else _POSTMAN if is_collection(document) else None


def folder_fingerprint(location: str) -> str:
    """Return a hash that changes when a file of the folder is added, removed or written."""
    digest = hashlib.sha256()
    for file in _walk(Path(location)) if not is_url(location) else ():
        with suppress(OSError):
            status = file.stat()
            digest.update(os.fsencode(f"{file}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest()


def describes_an_api(document: Any) -> bool:
    """Return whether a document can be onboarded by itself: a spec, an Arazzo file or a Postman collection."""
    return is_spec(document) or is_arazzo(document) or is_collection(document)


def is_arazzo(document: Any) -> bool:
    return isinstance(document, dict) and "arazzo" in document and not is_spec(document) and "spec" not in document


def is_collection(document: Any) -> bool:
    """Return whether a document is a Postman collection of any version, bare or as Postman's own API wraps it."""
    if not isinstance(document, dict) or is_spec(document) or "spec" in document:
        return False
    collection = document["collection"] if isinstance(document.get("collection"), dict) else document
    info = collection["info"] if isinstance(collection.get("info"), dict) else {}
    is_version_1 = {"requests", "order"} <= collection.keys()
    return is_version_1 or "_postman_id" in info or "postman.com/" in str(info.get("schema"))


def has_endpoints(document: Any) -> bool:
    """Return whether a document lists operations under `endpoints`, a key that other tools' files use too."""
    endpoints = document.get("endpoints") if isinstance(document, dict) else None
    return isinstance(endpoints, dict) and any(re.match(r"[A-Za-z]+\s+/", address) for address in endpoints)


def is_manifest(document: Any, location: str) -> bool:
    """Return whether a document is a manifest, even one whose `spec` key is missing, so that the fault is reported."""
    if not isinstance(document, dict) or describes_an_api(document):
        return False
    if isinstance(document.get("spec"), str) or ("name" in document and has_endpoints(document)):
        return True
    names_a_file = any(isinstance(value, str) and value.lower().endswith(_SUFFIXES) for value in document.values())
    known = document.keys() & Manifest.model_fields.keys() - {"name", "spec", "deprecated", "license"}
    named_as_one = "manifest" in PurePosixPath(location).name.lower() and not location.lower().endswith(".json")
    return (
        "name" in document
        and "in" not in document
        and (bool(known) or named_as_one or (names_a_file and len(document) == 2))
    )


def name_for(location: str) -> str:
    """Return the API name for a bare spec: the file's stem, or its folder's name if that is `openapi` or the like."""
    url = urlsplit(location) if is_url(location) else None
    path = PurePosixPath(unquote(url.path)) if url else Path(location)
    stem = path.stem if path.suffix.lower() in _SUFFIXES else path.name
    if stem.endswith(".postman_collection"):
        return "-".join(stem.removesuffix(".postman_collection").replace("@", "-").split()) or stem
    if stem.lower() in _GENERIC_STEMS or not stem:
        stem = path.parent.name or (url and url.hostname) or stem
    return stem.replace("@", "-")


def name_in(folder: Path, file: Path) -> str:
    """Return the API name for a folder's file. It comes from the path alone, so adding a file never changes it."""
    above = file.parent.relative_to(folder).parts
    if above and file.stem.lower() in _GENERIC_STEMS:
        return "-".join(above).replace("@", "-")
    return "-".join([*above, name_for(str(file))]).replace("@", "-")


def _claim(file: Path, reader: SourceReader) -> tuple[str | None, set[Path]] | None:
    """Return a manifest's name and the files it refers to, or None for another file. Broken YAML is read by regex."""
    try:
        data = reader.read(str(file)) if file.stat().st_size <= _MAX_MANIFEST_BYTES else b""
        if not data or _SPEC_KEY.search(data):
            return None
        try:
            document = parse_document(data, str(file))
        except InvalidSpec:
            document = dict(reversed(_LOOSE_KEY.findall(decode_text(data, "ignore"))))
        if not is_manifest(document, str(file)):
            return None
        overlays = document["overlays"] if isinstance(document.get("overlays"), list) else []
        values = (*document.values(), *overlays)
        named = [value for value in values if isinstance(value, str) and value.lower().endswith(_SUFFIXES)]
        return str(document.get("name")), {Path(locate(path, str(file))).resolve() for path in named}
    except (RouterError, OSError, ValueError):
        return None


def has_source_name(file: Path) -> bool:
    """Return whether a file's name allows it to be a spec or manifest, so that it is worth reading."""
    return file.name.lower().endswith(_SUFFIXES) and file.name not in DEFAULTS_FILES


def _walk(folder: Path) -> Iterator[Path]:
    return filter(has_source_name, all_files(folder))


def all_files(folder: Path) -> Iterator[Path]:
    """Yield the files in and below a folder, except hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(names):
            if not name.startswith("."):
                yield Path(parent, name)
