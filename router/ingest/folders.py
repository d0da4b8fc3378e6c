"""The files of a folder: which are manifests, which they speak for, and what the others are named."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from router.config.manifest import Manifest
from router.ingest.defaults import DEFAULTS_FILES
from router.ingest.reader import Reader, locate
from router.model.errors import InvalidSpec, RouterError
from router.model.hosts import is_url
from router.model.text import decoded
from router.openapi import is_spec, parse_document

_SUFFIXES = (".json", ".yaml", ".yml")
_GENERIC_STEMS = ("openapi", "swagger", "spec", "api", "index", "api-docs")
_SPEC_KEY = re.compile(rb"""^(?:openapi|swagger):|\A\s*{\s*"(?:openapi|swagger)"\s*:""", re.MULTILINE)
_LOOSE_KEY = re.compile(r"""\b(name|spec)["']?\s*:\s*["']?([^\s"',#]+)""")
_LARGEST_MANIFEST = 2_000_000


def unclaimed(folder: Path, reader: Reader) -> Iterator[tuple[Path, bool]]:
    """Each file but the specs and overlays that manifests name, and whether a manifest has taken its name.

    A spec that a manifest names goes in through that manifest alone: were the manifest faulty,
    the bare spec would go in without its limits.
    """
    files = list(_walk(folder))
    claims = {file: claim for file in files if (claim := _claim(file, reader))}
    claimed = {one for _, named in claims.values() for one in named}
    names = {name for name, _ in claims.values()}
    for file in files:
        if file in claims or file.resolve() not in claimed:
            yield file, file not in claims and name_in(folder, file) in names


def listing_mark(location: str) -> str:
    """Changes when a file of the folder is added, removed or written."""
    digest = hashlib.sha256()
    for file in _walk(Path(location)) if not is_url(location) else ():
        with suppress(OSError):
            status = file.stat()
            digest.update(os.fsencode(f"{file}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest()


def is_manifest(document: Any, location: str) -> bool:
    """Also true of a manifest whose `spec` key is missing or misspelt, so that it is reported."""
    if not isinstance(document, dict) or is_spec(document):
        return False
    if isinstance(document.get("spec"), str):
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
    """The file's stem; or, for a name such as `openapi.yaml`, its folder's."""
    url = urlsplit(location) if is_url(location) else None
    path = PurePosixPath(unquote(url.path)) if url else Path(location)
    stem = path.stem if path.suffix.lower() in _SUFFIXES else path.name
    if stem.lower() in _GENERIC_STEMS or not stem:
        stem = path.parent.name or (url and url.hostname) or stem
    return stem.replace("@", "-")


def name_in(folder: Path, file: Path) -> str:
    """By its path within the folder, so that adding another file never changes it."""
    above = file.parent.relative_to(folder).parts
    if above and file.stem.lower() in _GENERIC_STEMS:
        return "-".join(above).replace("@", "-")
    return "-".join([*above, name_for(str(file))]).replace("@", "-")


def _claim(file: Path, reader: Reader) -> tuple[str | None, set[Path]] | None:
    """If this is a manifest, its name and the files that it names; read by pattern if it is too broken to parse."""
    try:
        data = reader.read(str(file)) if file.stat().st_size <= _LARGEST_MANIFEST else b""
        if not data or _SPEC_KEY.search(data):
            return None
        try:
            document = parse_document(data, str(file))
        except InvalidSpec:
            document = dict(reversed(_LOOSE_KEY.findall(decoded(data, "ignore"))))
        if not is_manifest(document, str(file)):
            return None
        overlays = document["overlays"] if isinstance(document.get("overlays"), list) else []
        named = [
            one for one in (*document.values(), *overlays) if isinstance(one, str) and one.lower().endswith(_SUFFIXES)
        ]
        return str(document.get("name")), {Path(locate(one, str(file))).resolve() for one in named}
    except (RouterError, OSError, ValueError):
        return None


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and name not in DEFAULTS_FILES and not name.startswith("."):
                yield Path(parent, name)
