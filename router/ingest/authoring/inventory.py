"""Writes a manifest for each API of an inventory, or updates the one that is there."""

import codecs
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from router.config.access import is_url
from router.config.manifest import Manifest
from router.exact.text import decode_text
from router.ingest.authoring.inventory_rows import Row, read_rows
from router.ingest.authoring.manifest_edits import with_keys
from router.ingest.authoring.manifest_text import yaml_lines
from router.ingest.load.folders import is_collection, manifests_in
from router.ingest.load.reader import SourceReader, locate, relative_reference, shown
from router.ingest.load.unsupported import unsupported_kind
from router.model.errors import InvalidArguments, InvalidSpec
from router.model.results import ImportedManifest, InventoryImport, Rejected
from router.model.strict import explain_errors
from router.openapi import is_spec, parse_document

_HEAD = "# Made from the inventory. Importing it again sets the keys that it gives, and keeps all that you add."
_KEY_IN_QUERY = re.compile(r"(?i)[?&]((api|access|private|subscription)[-_]?(key|token)|token|password)=")
_ROW_HINT = "Correct it, and import the inventory again."


def import_inventory(
    reader: SourceReader, source: str | os.PathLike[str], folder: str | os.PathLike[str]
) -> InventoryImport:
    """Bring a folder's manifests into line with an inventory. A bad row is reported, and the rest go in."""
    location, target = locate(source), locate(folder)
    if is_url(location) or is_url(target):
        raise InvalidArguments("An inventory is read from a file into a folder.", hint="Download it first.")
    rows, unused = read_rows(reader.read(location), shown(location))
    if not rows:
        raise InvalidArguments(f"{shown(location)} lists no API.", hint="Give each API a row, or an `API` entity.")
    try:
        Path(target).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        hint = "Name a folder that you can write to."
        raise InvalidArguments(f"{shown(target)} cannot be made a folder: {error.strerror}.", hint=hint) from None
    writer = _ManifestWriter(reader, location, Path(target))
    manifests, rejected = [], []
    for row in rows:
        try:
            manifests.append(writer.write(row))
        except (ValueError, InvalidSpec, OSError) as error:
            cause = f"its manifest cannot be written: {error.strerror}" if isinstance(error, OSError) else str(error)
            where = f"{shown(location)}, {row.where}"
            name = f" ({row.cells['name'][:80]!r})" if "name" in row.cells else ""
            message = f"{where}{name}: {cause.rstrip('.')}."
            rejected.append(Rejected(source=where, code="invalid_manifest", message=message, hint=_ROW_HINT))
    unlisted = sorted(writer.existing.keys() - {row.cells.get("name") for row in rows})
    return InventoryImport(
        manifests=tuple(manifests), rejected=tuple(rejected), unlisted=tuple(unlisted), unused_columns=tuple(unused)
    )


class _ManifestWriter:
    def __init__(self, reader: SourceReader, inventory: str, folder: Path) -> None:
        self.existing = manifests_in(folder, reader)
        self._spellings = {name.casefold(): name for name in self.existing}
        self._inventory = inventory
        self._folder = folder
        self._written: dict[str, str] = {}

    def write(self, row: Row) -> ImportedManifest:
        """Write one row's manifest. Raises ValueError or InvalidSpec, before anything is written, if the row is bad."""
        keys = row.keys()
        if not (name := keys.get("name")):
            raise ValueError("it has no name")
        if name in self._written:
            raise ValueError(f"{self._written[name]} has the same name")
        if name not in self.existing and (known := self._spellings.get(name.casefold())):
            # A second manifest would offer the same API without what was added to the first by hand.
            raise ValueError(f"the manifest of {known!r} has this name in another case; spell both alike")
        file = self.existing.get(name) or self._new_file(name)
        before = file.read_bytes() if name in self.existing else None
        old = parse_document(before, shown(str(file)), strict=True) if before else {}
        definition = _definition_file(row.definition, file) if row.definition else None
        if definition or "spec" in keys:
            keys["spec"] = definition.name if definition else self._reference(keys["spec"], file)
        elif not old.keys() & {"spec", "endpoints"}:
            raise ValueError("it names no spec; give one, or write a manifest of this name that has `endpoints`")
        changed = {key: value for key, value in _checked(keys).items() if _canonical(key, old.get(key)) != value}
        for key, alternative in (("spec", "endpoints"), ("server", "origin")):
            if key in changed and alternative in old:
                raise ValueError(f"it gives `{key}`, but {shown(str(file))} has `{alternative}`; remove one of them")
        content = _edited(before, changed) if before else "\n".join([_HEAD, *yaml_lines(changed), ""]).encode()
        if definition and _replace(definition, f"{row.definition}\n".encode()):
            changed["spec"] = definition.name
        _replace(file, content)
        self._written[name] = row.where
        return ImportedManifest(
            name=name,
            file=shown(str(file)),
            status="created" if before is None else "updated" if changed else "unchanged",
            keys=tuple(changed),
        )

    def _new_file(self, name: str) -> Path:
        """Return a free file in the folder. The API's spec may be there under the same name."""
        stem = re.sub(r"[^\w-]+", "-", name.lower())[:60].strip("-_") or "api"
        file, number = self._folder / f"{stem}.yaml", 1
        while os.path.lexists(file):
            file, number = self._folder / f"{stem}.manifest{number if number > 1 else ''}.yaml", number + 1
        return file

    def _reference(self, spec: str, manifest: Path) -> str:
        """Return a spec's URL, or its path from the manifest. The inventory gives a path from itself."""
        location = locate(spec, self._inventory)
        if kind := unsupported_kind(location):
            raise ValueError(f"its spec is {kind}, which is not supported")
        if is_url(location):
            if "@" in location.split("/")[2]:
                raise ValueError("the URL of its spec holds a user or password")
            if _KEY_IN_QUERY.search(location):
                raise ValueError("the URL of its spec holds a key; give that under [[ingest.credentials]] instead")
            # Backstage links to GitHub's page about a file.
            return re.sub(r"^https://github\.com/([^/]+/[^/]+)/blob/", r"https://raw.githubusercontent.com/\1/", spec)
        if not Path(location).is_file():
            raise ValueError(f"its spec, {shown(location)}, is not a file")
        return relative_reference(location, manifest)


def _definition_file(definition: str, manifest: Path) -> Path:
    """Return the file for a spec that an entity holds as text."""
    if re.search(r"^\s*(type|schema)\b[^:\n]*{", definition, re.MULTILINE) and "openapi" not in definition:
        return manifest.with_suffix(".definition.graphql")
    document = parse_document(definition.encode(errors="replace"), "its definition")
    if not is_spec(document):
        kind = "a Postman collection, which may hold secrets" if is_collection(document) else "not a spec"
        raise ValueError(f"its definition is {kind}; name a file with `$text`")
    return manifest.with_suffix(".definition.yaml")


def _checked(keys: dict[str, Any]) -> dict[str, Any]:
    """Return these keys of a manifest in their canonical spelling. Raises ValueError."""
    try:
        written = Manifest.model_validate({"name": "any", "spec": "any"} | keys).model_dump(mode="json")
    except ValidationError as error:
        raise ValueError(explain_errors(error, Manifest)) from None
    return {key: written[key] for key in sorted(keys, key=lambda key: (key != "name", key != "spec", key))}


def _canonical(key: str, value: Any) -> Any:
    try:
        return None if value is None else _checked({key: value})[key]
    except ValueError:
        return None


def _edited(before: bytes, keys: dict[str, Any]) -> bytes:
    if not keys:
        return before
    text = with_keys(decode_text(before), keys)
    text = text.replace("\n", "\r\n") if b"\r\n" in before else text
    return text.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8")


def _replace(file: Path, content: bytes) -> bool:
    """Write a file whole or not at all, and return whether it changed."""
    file = file.resolve()
    if file.exists() and file.read_bytes() == content:
        return False
    with tempfile.TemporaryDirectory(prefix=".", dir=file.parent) as scratch:
        (draft := Path(scratch, "draft")).write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    return True
