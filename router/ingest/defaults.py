"""`_defaults.yaml`: the keys that a folder gives to every manifest in and below it."""

import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from router.config.manifest import Defaults
from router.ingest.reader import Reader, locate, shown
from router.model.errors import InvalidManifest
from router.model.strict import explain
from router.openapi import parse_document

DEFAULTS_FILES = ("_defaults.yaml", "_defaults.yml")
_HOLD_REFERENCES = ("credential", "oauth", "tls", "proxy")


class FolderDefaults:
    """For one run. Each file is read once."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._defaults: dict[Path, dict[str, Any]] = {}

    def under(self, written: dict[str, Any], folder: Path) -> dict[str, Any]:
        """A manifest's keys, with its folder's defaults for the rest."""
        return _over(self.of(folder), _anchored(written, folder))

    def of(self, folder: Path) -> dict[str, Any]:
        """A folder's defaults over those above it, up to the repository's root or a folder that anyone can write."""
        if folder not in self._defaults:
            top = folder.parent == folder or (folder / ".git").exists()
            shared = top or bool(folder.parent.stat().st_mode & stat.S_IWOTH)
            above = {} if shared else self.of(folder.parent)
            file = next((folder / name for name in DEFAULTS_FILES if (folder / name).is_file()), None)
            self._defaults[folder] = _over(above, self._read(file)) if file else above
        return self._defaults[folder]

    def _read(self, file: Path) -> dict[str, Any]:
        written = parse_document(self._reader.read(str(file)), shown(str(file)), strict=True)
        if written is None:
            return {}
        if not isinstance(written, dict):
            raise InvalidManifest(f"{shown(str(file))} must be a mapping of manifest keys.")
        root = written.pop("root", None)
        try:
            Defaults.model_validate(written)
        except ValidationError as error:
            raise InvalidManifest(f"{shown(str(file))}: {explain(error, Defaults)}") from None
        return _anchored(written, file.parent) | ({"root": locate(str(root), str(file))} if root else {})


def _over(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in own.items() if value is not None or key not in defaults}
    merged = {**defaults, **own}
    for key in ("bind", "facts"):
        if isinstance(defaults.get(key), dict) and isinstance(own.get(key), dict):
            merged[key] = defaults[key] | own[key]
    for given, replaced in (("server", "origin"), ("origin", "server")):
        if own.get(given) and replaced not in own:
            merged.pop(replaced, None)
    return merged


def _anchored(terms: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With each `file:` reference made absolute, since calls are made from another working folder."""
    anchored = terms | {key: _absolute(terms[key], folder) for key in _HOLD_REFERENCES if key in terms}
    if isinstance(signature := terms.get("signature"), dict) and "key" in signature:
        anchored["signature"] = signature | {"key": _absolute(signature["key"], folder)}
    if isinstance(operations := terms.get("operations"), dict):
        anchored["operations"] = {
            name: _anchored(one, folder) if isinstance(one, dict) else one for name, one in operations.items()
        }
    return anchored


def _absolute(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {name: _absolute(item, folder) for name, item in value.items()}
    if isinstance(value, str) and value.startswith("file:"):
        return "file:" + locate(value.removeprefix("file:"), str(folder / "manifest"))
    return value
