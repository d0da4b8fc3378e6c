"""Parses a path or URL into a `Source`: a manifest, written or implied, and its bundled spec."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from router.catalog.versions import Version, Versions
from router.config.access import AccessConfig, is_url
from router.config.manifest import Manifest, ManifestDefaults
from router.exact import exactjson
from router.exact.text import decode_text
from router.formats import FORMAT_KEY, format_named
from router.inference import without_inferred_entries
from router.ingest.load.callees import Callees, KnownApis
from router.ingest.load.folders import (
    GRAPHQL_SUFFIXES,
    FolderDefaults,
    describes_an_api,
    has_endpoints,
    is_arazzo,
    is_collection,
    is_manifest,
    name_for,
    name_in,
    optional_kind,
    unclaimed,
)
from router.ingest.load.programs import refuse_programs
from router.ingest.load.reader import SourceReader, locate, shown
from router.ingest.load.uploads import FILES, UPLOADS
from router.model.errors import InvalidManifest, InvalidSpec
from router.model.strict import explain_errors
from router.openapi import apply_overlay, bundle, is_spec, parse_document
from router.openapi.document import with_plain_flags, with_text_versions
from router.transport import origin_of

_ROOT_TYPE = re.compile(r"\btype\s+(Query|Mutation)\b|\bschema\s*[{@]")
_INTROSPECTION = re.compile(rb'(\xef\xbb\xbf)?\s*{\s*("data"\s*:\s*{\s*)?"__schema"')
_SPEC_KEY = re.compile(rb'(?m)^(openapi|swagger):|"(openapi|swagger)"\s*:')
_NOT_FOR_WORKFLOWS = (
    *AccessConfig.model_fields,
    *("server", "origin", "pagination", "idempotency_header", "failures", "pool", "cost_per_request", "infer"),
    "rate_limits",
)
"""The keys that say how to send a request. A workflow sends none of its own, though its folder may have defaults."""


@dataclass(frozen=True)
class Source:
    """A manifest, written or implied, and its spec with every outside reference brought in."""

    location: str
    spec_location: str
    manifest: Manifest
    document: dict[str, Any]
    dumped: bytes
    """The document as JSON."""
    inherited: frozenset[str]
    """The `bind` names that come from defaults, and so need not apply to this spec."""
    is_arazzo: bool = False
    """Whether the document was compiled from workflows."""
    warnings: tuple[str, ...] = ()
    is_live: bool = False
    """Whether a running server was asked for it, so that only asking again shows a change."""
    broken_pin: InvalidSpec | None = None
    """Set if the spec is not the one that was pinned. The manifest then pins this one, which a person must approve."""


class SourceParser:
    """Parses sources for one run: it applies folder defaults and overlays, and bundles outside references."""

    def __init__(self, reader: SourceReader, apis: KnownApis, *, repin: bool = False) -> None:
        """With `repin`, a spec that breaks its pin is returned with `broken_pin`, instead of being refused."""
        self._repin = repin
        self._apis = apis
        self._reader = reader
        self._defaults = FolderDefaults(reader)
        self._fingerprints: dict[str, str] = {}

    def load(self, location: str, name: str | None = None, *, infer: bool = False) -> Source:
        """Parse one spec or manifest. `infer` holds unless a manifest says otherwise. Raises InvalidSpec."""
        source = self._load(location, name, name_for(location), infer=infer)
        if source is None and location.lower().endswith(GRAPHQL_SUFFIXES):
            hint = "Name the server's schema, and not a file of queries or one part of the schema."
            raise InvalidSpec(f"{shown(location)} defines no query or mutation field.", hint=hint)
        if source is None:
            refuse_programs(parse_document(self._reader.read(location), shown(location)), shown(location))
            raise InvalidSpec(
                f"{shown(location)}, line 1: this is not a spec, since it has no `openapi` or `swagger` key, "
                "and not a manifest, since it has no `spec` key.",
                line=1,
            )
        return source

    def in_folder(self, folder: Path, *, infer: bool) -> Iterator[tuple[str, Callable[[], Source | None]]]:
        """Yield each file with a function that parses it, and returns None for a fragment or an unrelated file."""
        for file, name_is_taken in unclaimed(folder, self._reader):
            location, name = str(file), name_in(folder, file)
            if name_is_taken:
                yield location, partial(self._refuse_if_spec, location, name)
            else:
                yield location, partial(self._load, location, None, name, infer=infer)

    def load_again(self, manifest: Manifest, location: str) -> Source:
        """Read the spec of a stored manifest again. `location` is where the manifest was."""
        manifest = without_inferred_entries(manifest)
        return self._with_spec(manifest, location, None, frozenset(manifest.bind))

    def load_written(self, written: dict[str, Any], location: str) -> Source:
        """Validate a manifest that is already parsed, and read its spec."""
        manifest, document = self._written(written, location)
        return self._with_spec(manifest, location, document, frozenset())

    def load_stored(self, written: dict[str, Any], location: str, version: Version, versions: Versions) -> Source:
        """Validate a manifest, and join it with a stored version's spec, which already has its overlays applied."""
        manifest = self._manifest(written | {"spec": version.manifest.spec}, location)
        for key in ("format", "overlays", "spec_sha256", "sources"):
            if getattr(manifest, key) != getattr(version.manifest, key):
                hint = "Put it back as it was, or give the spec again."
                message = f"{shown(location)}: `{key}`: it cannot change while the stored spec is kept."
                raise InvalidManifest(message, hint=hint)
        is_arazzo = bool(versions.workflows(version.id))
        if is_arazzo and (keys := [key for key in _NOT_FOR_WORKFLOWS if key in manifest.model_fields_set]):
            hint = "Put it in the manifests of the APIs that its steps call."
            raise InvalidManifest(f"{shown(location)}: `{keys[0]}`: a workflow sends no request of its own.", hint=hint)
        document, read_at = versions.document(version.spec_hash), version.served_from or f"{UPLOADS}spec"
        return Source(location, read_at, manifest, document, exactjson.dumps(document), frozenset(), is_arazzo)

    def defaults_fingerprint(self, location: str) -> str:
        """Return a hash that changes when any `_defaults.yaml` above this file does."""
        if (folder := os.path.dirname(location)) not in self._fingerprints:  # noqa: PTH120
            local = Path(folder).is_absolute() and Path(folder).is_dir()
            self._fingerprints[folder] = exactjson.content_hash(self._defaults.of(Path(folder))) if local else ""
        return self._fingerprints[folder]

    def _refuse_if_spec(self, location: str, name: str) -> None:
        if optional_kind(Path(location)) or is_spec(parse_document(self._reader.read(location), shown(location))):
            raise InvalidSpec(
                f"{shown(location)} would be named {name!r}, but a manifest for another spec has that name.",
                hint="Correct that manifest's `spec`, or rename this file.",
            )

    def _load(self, location: str, name: str | None, default_name: str, *, infer: bool) -> Source | None:
        asked = {"infer": True} if infer else {}
        if format_name := self._endpoint_format(location):
            implied = {"name": name or default_name, "spec": location, "format": format_name, **asked}
            return self.load_written(implied, location)
        data = self._reader.read(location)
        document = None
        if _is_graphql(location, data):
            manifest = self._manifest(
                {"name": name or default_name, "spec": location, "format": "graphql", **asked}, location
            )
        elif location.lower().endswith(GRAPHQL_SUFFIXES):
            return None
        elif describes_an_api(document := parse_document(data, shown(location))):
            manifest = self._manifest({"name": name or default_name, "spec": location, **asked}, location)
        elif is_manifest(document, location):
            written = parse_document(data, shown(location), strict=True)
            manifest, document = self._written(asked | written | ({"name": name} if name else {}), location)
        else:
            return None
        defaults = {} if is_url(location) else self._defaults.of(Path(location).parent)
        return self._with_spec(manifest, location, document, frozenset(defaults.get("bind") or ()))

    def _endpoint_format(self, location: str) -> str | None:
        """Return the format that a URL ends in, unless a GET of it gives a spec or a manifest."""
        ending = urlsplit(location).path.rstrip("/").rpartition("/")[2] if is_url(location) else ""
        if ending not in ("graphql", "mcp") or is_saved_schema(location):
            return None
        data = self._reader.peek(location, ending)
        try:
            document = parse_document(data, shown(location))
        except InvalidSpec:
            return None if _SPEC_KEY.search(data) else ending
        return None if describes_an_api(document) or is_manifest(document, location) else ending

    def _written(self, written: dict[str, Any], location: str) -> tuple[Manifest, Any]:
        """Return a manifest, with the document for its `endpoints` if it has them. It is then its own spec."""
        if "endpoints" not in written:
            return self._manifest(written, location), None
        if written.get("spec") or written.get("format"):
            hint = "To add an operation to a spec, use an overlay."
            raise InvalidManifest(f"{shown(location)}: give `spec` or `endpoints`, not both.", hint=hint)
        keys = {key: value for key, value in written.items() if key != "endpoints"}
        manifest = self._manifest(keys | {"spec": Path(shown(location)).name}, location)
        return manifest, _from_endpoints(written, location)

    def _with_spec(self, manifest: Manifest, location: str, document: Any, inherited: frozenset[str]) -> Source:
        if document is None and not manifest.format:
            format_name = self._endpoint_format(self._resolve(manifest.spec, location))
            manifest = manifest.model_copy(update={"format": format_name}) if format_name else manifest
        if manifest.format:
            return self._from_other_format(manifest, manifest.format, location, inherited)
        spec_location, data, parts = location, b"", []
        if document is None:
            spec_location = self._resolve(manifest.spec, location)
            data = self._reader.read(spec_location)
            if _is_graphql(spec_location, data) or spec_location.lower().endswith(GRAPHQL_SUFFIXES):
                return self._from_other_format(manifest, "graphql", location, inherited)
            document = _as_spec(data, spec_location)
        if is_arazzo(document):
            return self._with_workflows(manifest, location, spec_location, data, inherited)
        if manifest.sources:
            raise InvalidManifest(f"{shown(location)}: `sources` is only for an Arazzo file.")
        notes: tuple[str, ...] = ()
        if is_collection(document):
            document, notes = _from_collection(document, spec_location)
        document = with_text_versions(document)
        overlays = [self._resolve(overlay, location) for overlay in manifest.overlays]
        for overlay in overlays:
            actions = parse_document(self._reader.read(overlay), shown(overlay), strict=True)
            document = with_text_versions(apply_overlay(document, actions, shown(overlay)))

        def read_part(part: str) -> bytes:
            parts.append(part)
            return self._reader.read(part)

        root = self._resolve(manifest.root, location) if manifest.root else None
        dumped = exactjson.dumps(document)
        if (bundled := bundle(document, spec_location, read_part, root, dumped=dumped)) is not document:
            dumped = exactjson.dumps(bundled)
        bundled, dumped = with_plain_flags(bundled, dumped)
        if FORMAT_KEY in bundled:
            message = f"{shown(spec_location)} has `{FORMAT_KEY}`, which only the router writes."
            raise InvalidSpec(message, hint="Remove the key, or onboard the source that it was made from.")
        alone = not parts and not any(map(is_url, overlays))
        source = Source(location, spec_location, manifest, bundled, dumped, inherited, warnings=notes)
        return self._check_pin(source, data if alone else None, bundled)

    def _from_other_format(
        self, manifest: Manifest, format_name: str, location: str, inherited: frozenset[str]
    ) -> Source:
        """Describe an API of another format, from a file or by asking its server."""
        if key := next((key for key in ("overlays", "sources") if getattr(manifest, key)), None):
            raise InvalidManifest(f"{shown(location)}: `{key}` cannot be used with the format {format_name}.")
        kind = format_named(format_name)
        spec_location = location if manifest.spec == location else self._resolve(manifest.spec, location)
        if is_live := is_url(spec_location) and not is_saved_schema(spec_location):
            data = self._reader.discover(spec_location, kind, manifest, is_remote=is_url(location))
        else:
            data = self._reader.read(spec_location)
        endpoint = spec_location.partition("?")[0] if is_live else None
        document, warnings = kind.generate(data, shown(spec_location), manifest.name, endpoint)
        document[FORMAT_KEY] = format_name
        dumped = exactjson.dumps(document)
        source = Source(
            location, spec_location, manifest, document, dumped, inherited, warnings=warnings, is_live=is_live
        )
        return self._check_pin(source, data, document)

    def _with_workflows(
        self, manifest: Manifest, location: str, spec_location: str, data: bytes, inherited: frozenset[str]
    ) -> Source:
        from router.arazzo.compiler import compile_document

        if manifest.overlays:
            raise InvalidManifest(f"{shown(location)}: `overlays` cannot be applied to an Arazzo file.")
        defaults = {} if is_url(location) else self._defaults.of(Path(location).parent)
        is_own = manifest.rate_limits != ManifestDefaults(rate_limits=defaults.get("rate_limits", ())).rate_limits
        if (manifest.rate_limits and is_own) or any(own.rate_limits for own in manifest.operations.values()):
            raise InvalidManifest(
                f"{shown(location)}: `rate_limits` count requests, and a workflow sends none of its own.",
                hint="Put them in the manifests of the APIs that its steps call.",
            )
        data, callees = data or self._reader.read(spec_location), Callees(self._apis, manifest.name, spec_location)
        document, warnings = compile_document(data, shown(spec_location), manifest.name, callees, manifest.sources)
        kept = Manifest.model_validate({k: v for k, v in manifest.written().items() if k not in _NOT_FOR_WORKFLOWS})
        dumped = exactjson.dumps(document)
        source = Source(location, spec_location, kept, document, dumped, inherited, is_arazzo=True, warnings=warnings)
        return self._check_pin(source, data, parse_document(data, shown(spec_location)))

    def _check_pin(self, source: Source, file_bytes: bytes | None, bundled: Any) -> Source:
        """Check `spec_sha256`. A file's own hash counts only if it refers to no other file or fetched overlay."""
        if not (pin := source.manifest.spec_sha256):
            return source
        content = exactjson.plain_hash(bundled)
        if pin in (content, file_bytes is not None and hashlib.sha256(file_bytes).hexdigest()):
            return source
        broken = InvalidSpec(
            f"{shown(source.spec_location)} is not the spec that `spec_sha256` pins: "
            f"its content has the hash {content}.",
            hint="If the new spec has been tested, pin that hash.",
        )
        if not self._repin:
            raise broken
        return replace(source, manifest=source.manifest.model_copy(update={"spec_sha256": content}), broken_pin=broken)

    def _resolve(self, reference: str, location: str) -> str:
        """Locate what a manifest refers to. A submitted one has no origin, so its reader decides what is fetched."""
        if not (self._reader.is_confined and location.startswith(UPLOADS)):
            return _resolve_on_same_origin(reference, location)
        if not is_url(reference):
            if self._reader.uploads.find(FILES + reference) is not None:
                return FILES + reference
            hint = "Write a URL below `allowed_spec_urls`, or submit that file's text with the manifest."
            raise InvalidManifest(f"{shown(location)}: `{reference[:200]}` must be a URL, not a file.", hint=hint)
        return locate(reference)

    def _manifest(self, written: dict[str, Any], location: str) -> Manifest:
        refuse_programs(written, shown(location))
        if "evidence" in written:
            raise InvalidManifest(
                f"{shown(location)}: `evidence` is set by the router, for the entries that it infers.",
                hint="Remove the key. Write your own reasons as comments.",
            )
        if not is_url(location):
            written = self._defaults.under(written, Path(location).parent)
        try:
            return Manifest.model_validate(written)
        except ValidationError as error:
            raise InvalidManifest(f"{shown(location)}: {explain_errors(error, Manifest)}") from None


def is_saved_schema(url: str) -> bool:
    """Say whether a URL is that of a saved schema, and not of a running server."""
    return url.startswith(UPLOADS) or url.partition("?")[0].lower().endswith((".json", *GRAPHQL_SUFFIXES))


def _is_graphql(location: str, data: bytes) -> bool:
    """Say whether a source is a saved introspection, or a schema with a root type."""
    if location.partition("?")[0].lower().endswith(GRAPHQL_SUFFIXES):
        return bool(_ROOT_TYPE.search(decode_text(data, "ignore")))
    return bool(_INTROSPECTION.match(data))


def _as_spec(data: bytes, location: str) -> Any:
    document = parse_document(data, shown(location))
    if not is_spec(document) and has_endpoints(document):
        return _from_endpoints(document, location)
    if not describes_an_api(document):
        raise InvalidSpec(
            f"{shown(location)}, line 1: this is not a spec: it has no `openapi` or `swagger` key.", line=1
        )
    return document


def _from_endpoints(written: dict[str, Any], location: str) -> dict[str, Any]:
    from router.formats.no_spec import document_of

    return document_of(written, shown(location))


def _from_collection(collection: dict[str, Any], location: str) -> tuple[dict[str, Any], tuple[str, ...]]:
    from router.formats.postman import convert

    # A source's URL is stored, and a share link opens every secret in the collection.
    if is_url(location) and re.search(r"(?i)[?&](access_key|apikey)=", location):
        hint = "Export the collection to a file, or give the key under [[ingest.credentials]] in router.toml."
        raise InvalidSpec(f"The URL of {shown(location)} holds a key, which would be stored with it.", hint=hint)
    return convert(collection, shown(location))


def _resolve_on_same_origin(reference: str, manifest_location: str) -> str:
    try:
        location = locate(reference, manifest_location)
        if not is_url(manifest_location) or (is_url(location) and origin_of(location) == origin_of(manifest_location)):
            return location
    except ValueError:
        raise InvalidManifest(f"{shown(manifest_location)}: {reference!r} is not a valid path or URL.") from None
    raise InvalidManifest(
        f"{shown(manifest_location)} came over the network, so what it names must be on its own origin.",
        hint="Keep the manifest in a local file, which may name any URL.",
    )
