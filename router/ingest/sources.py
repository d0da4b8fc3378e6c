"""What a path or URL holds: a spec, a manifest, or a folder of them, each with its defaults."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from router.ingest.reader import Reader, is_url, locate, shown
from router.model import exactjson
from router.model.errors import InvalidManifest, InvalidSpec, RouterError
from router.model.manifest import Defaults, Manifest
from router.model.strict import explain
from router.openapi import apply_overlay, bundle, is_spec, parse_document
from router.transport import origin_of

_SUFFIXES = (".json", ".yaml", ".yml")
_DEFAULTS = ("_defaults.yaml", "_defaults.yml")
_GENERIC_STEMS = ("openapi", "swagger", "spec", "api", "index", "api-docs")
_SPEC_KEY = re.compile(rb"""^(?:openapi|swagger):|\A\s*{\s*"(?:openapi|swagger)"\s*:""", re.MULTILINE)
_LOOSE_KEY = re.compile(r"""\b(name|spec)["']?\s*:\s*["']?([^\s"',#]+)""")
_HOLD_REFERENCES = ("credential", "oauth", "tls", "proxy")
_LARGEST_MANIFEST = 2_000_000


@dataclass(frozen=True)
class Source:
    """A manifest, written or implied, and its spec with every outside reference brought in."""

    location: str
    spec_location: str
    manifest: Manifest
    document: dict[str, Any]
    inherited: frozenset[str]
    """The `bind` names that come from defaults, and so need not apply to this spec."""


class Sources:
    """Loads sources for one run. `_defaults.yaml` files are read once."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._defaults: dict[Path, dict[str, Any]] = {}

    def load(self, location: str, name: str | None = None) -> Source:
        """One spec or manifest. Raises InvalidSpec."""
        source = self._load(location, name, _name_for(location))
        if source is None:
            raise InvalidSpec(
                f"{shown(location)}, line 1: this is no spec, since it has no `openapi` or `swagger` key, "
                "and no manifest, since it has no `spec` key.",
                line=1,
            )
        return source

    def in_folder(self, folder: Path) -> Iterator[tuple[str, Callable[[], Source | None]]]:
        """Each file with a way to load it, which gives None for a fragment or an unrelated file.

        A spec that a manifest names goes in through that manifest alone: were the manifest faulty,
        the bare spec would go in without its limits.
        """
        files = list(_walk(folder))
        claims = {file: claim for file in files if (claim := self._claim(file))}
        specs = {spec for _, named in claims.values() for spec in named}
        names = {name for name, _ in claims.values()}
        for file in files:
            if file in claims or (file.resolve() not in specs and _name_in(folder, file) not in names):
                yield str(file), partial(self._load, str(file), None, _name_in(folder, file))
            elif file.resolve() not in specs:
                yield str(file), partial(self._displaced, str(file), _name_in(folder, file))

    def load_again(self, manifest: Manifest, location: str) -> Source:
        """The spec of a manifest that is stored. `location` is where the manifest was."""
        return self._with_spec(manifest, location, None, frozenset(manifest.bind))

    def defaults_mark(self, location: str) -> str:
        """Changes with any `_defaults.yaml` above a file."""
        local = Path(location).is_absolute() and Path(location).parent.is_dir()
        return exactjson.content_hash(self._defaults_for(Path(location).parent)) if local else ""

    def _displaced(self, location: str, name: str) -> None:
        if is_spec(parse_document(self._reader.read(location), shown(location))):
            raise InvalidSpec(
                f"{shown(location)} would be named {name!r}, as a manifest is that does not point to it.",
                hint="Correct that manifest's `spec`, or rename this file.",
            )

    def _load(self, location: str, name: str | None, default_name: str) -> Source | None:
        data = self._reader.read(location)
        document = parse_document(data, shown(location))
        if is_spec(document):
            manifest = self._manifest({"name": name or default_name, "spec": location}, location)
        elif _is_manifest(document, location):
            written = parse_document(data, shown(location), strict=True)
            manifest, document = self._manifest(written | ({"name": name} if name else {}), location), None
        else:
            return None
        defaults = {} if is_url(location) else self._defaults_for(Path(location).parent)
        return self._with_spec(manifest, location, document, frozenset(defaults.get("bind") or ()))

    def _with_spec(self, manifest: Manifest, location: str, document: Any, inherited: frozenset[str]) -> Source:
        spec_location, data, parts = location, b"", []
        if document is None:
            spec_location = _within_reach(manifest.spec, location)
            data = self._reader.read(spec_location)
            document = parse_document(data, shown(spec_location))
            if not is_spec(document):
                message = f"{shown(spec_location)}, line 1: this is no spec: it has no `openapi` or `swagger` key."
                raise InvalidSpec(message, line=1)
        for overlay in (_within_reach(one, location) for one in manifest.overlays):
            actions = parse_document(self._reader.read(overlay), shown(overlay))
            document = apply_overlay(document, actions, shown(overlay))

        def read_part(part: str) -> bytes:
            parts.append(part)
            return self._reader.read(part)

        root = _within_reach(manifest.root, location) if manifest.root else None
        bundled = bundle(document, spec_location, read_part, root)
        if manifest.spec_sha256:
            _check_pin(manifest.spec_sha256, spec_location, None if parts else data, bundled)
        return Source(location, spec_location, manifest, bundled, inherited)

    def _manifest(self, written: dict[str, Any], location: str) -> Manifest:
        if not is_url(location):
            folder = Path(location).parent
            written = _over(self._defaults_for(folder), _anchored(written, folder))
        try:
            return Manifest.model_validate(written)
        except ValidationError as error:
            raise InvalidManifest(f"{shown(location)}: {explain(error, Manifest)}") from None

    def _defaults_for(self, folder: Path) -> dict[str, Any]:
        """A folder's defaults over those above it, up to the repository's root or a folder that anyone can write."""
        if folder not in self._defaults:
            top = folder.parent == folder or (folder / ".git").exists()
            shared = top or bool(folder.parent.stat().st_mode & stat.S_IWOTH)
            above = {} if shared else self._defaults_for(folder.parent)
            file = next((folder / name for name in _DEFAULTS if (folder / name).is_file()), None)
            self._defaults[folder] = _over(above, self._read_defaults(file)) if file else above
        return self._defaults[folder]

    def _read_defaults(self, file: Path) -> dict[str, Any]:
        data = self._reader.read(str(file))
        written = parse_document(data, shown(str(file)), strict=True) if _has_content(data) else {}
        if not isinstance(written, dict):
            raise InvalidManifest(f"{shown(str(file))} must be a mapping of manifest keys.")
        root = written.pop("root", None)
        try:
            Defaults.model_validate(written)
        except ValidationError as error:
            raise InvalidManifest(f"{shown(str(file))}: {explain(error, Defaults)}") from None
        return _anchored(written, file.parent) | ({"root": locate(str(root), str(file))} if root else {})

    def _claim(self, file: Path) -> tuple[str | None, set[Path]] | None:
        """If this is a manifest, its name and its spec; read by pattern if it is too broken to parse."""
        try:
            data = self._reader.read(str(file)) if file.stat().st_size <= _LARGEST_MANIFEST else b""
            if not data or _SPEC_KEY.search(data):
                return None
            try:
                document = parse_document(data, str(file))
            except InvalidSpec:
                document = dict(reversed(_LOOSE_KEY.findall(data.decode(errors="ignore"))))
            if not _is_manifest(document, str(file)):
                return None
            named = [one for one in document.values() if isinstance(one, str) and one.lower().endswith(_SUFFIXES)]
            return str(document.get("name")), {Path(locate(one, str(file))).resolve() for one in named}
        except (RouterError, OSError, ValueError):
            return None


def listing_mark(location: str) -> str:
    """Changes when a file of the folder is added, removed or written."""
    digest = hashlib.sha256()
    for file in _walk(Path(location)) if not is_url(location) else ():
        with suppress(OSError):
            status = file.stat()
            digest.update(os.fsencode(f"{file}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    return digest.hexdigest()


def _check_pin(pin: str, location: str, whole: bytes | None, bundled: dict[str, Any]) -> None:
    """A file's own hash pins it only if it refers to no other file."""
    content = exactjson.content_hash(bundled)
    if pin not in (content, whole is not None and hashlib.sha256(whole).hexdigest()):
        raise InvalidSpec(
            f"{shown(location)} is not the spec that `spec_sha256` pins: its content has the hash {content}.",
            hint="If the new spec has been tested, pin that hash.",
        )


def _has_content(data: bytes) -> bool:
    return any(line.strip() and not line.lstrip().startswith(b"#") for line in data.splitlines())


def _is_manifest(document: Any, location: str) -> bool:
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


def _within_reach(reference: str, manifest_location: str) -> str:
    try:
        location = locate(reference, manifest_location)
        if not is_url(manifest_location) or (is_url(location) and origin_of(location) == origin_of(manifest_location)):
            return location
    except ValueError:
        raise InvalidManifest(f"{shown(manifest_location)}: {reference!r} is no path or URL.") from None
    raise InvalidManifest(
        f"{shown(manifest_location)} came over the network, so its `spec` and `root` must be on its own origin.",
        hint="Keep the manifest in a local file, which may name any URL.",
    )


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


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and name not in _DEFAULTS and not name.startswith("."):
                yield Path(parent, name)


def _name_for(location: str) -> str:
    """The file's stem; or, for a name such as `openapi.yaml`, its folder's."""
    url = urlsplit(location) if is_url(location) else None
    path = PurePosixPath(unquote(url.path)) if url else Path(location)
    stem = path.stem if path.suffix.lower() in _SUFFIXES else path.name
    if stem.lower() in _GENERIC_STEMS or not stem:
        stem = path.parent.name or (url and url.hostname) or stem
    return stem.replace("@", "-")


def _name_in(folder: Path, file: Path) -> str:
    """By its path within the folder, so that adding another file never changes it."""
    above = file.parent.relative_to(folder).parts
    if above and file.stem.lower() in _GENERIC_STEMS:
        return "-".join(above).replace("@", "-")
    return "-".join([*above, _name_for(str(file))]).replace("@", "-")
