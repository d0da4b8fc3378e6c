"""Bundles a spec of many files into one document whose references are all internal."""

import hashlib
import posixpath
import re
from collections.abc import Callable
from os.path import realpath, relpath
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from router.config.access import is_url, origin_of
from router.exact import exactjson
from router.exact.text import decode_text
from router.model.errors import InvalidSpec, RouterError
from router.openapi import refs
from router.openapi.document import parse_document
from router.openapi.lenient import Node, as_mapping
from router.openapi.limits import MAX_DOCUMENT_BYTES, MAX_FILES
from router.openapi.refs import AZURE_PATHS, BUNDLED, MISSING, UNRESOLVED, Resolver, ref_of
from router.openapi.scopes import with_dynamic_references_bound, with_ids_resolved


class ReferenceBoundary:
    """Where a spec's references may lead: its own folder or origin, and any wider `root` in the manifest."""

    def __init__(self, location: str, root: str | None) -> None:
        self._remote = is_url(location)
        self.source = location.partition("#")[0] if self._remote else realpath(location)
        self._folder = Path() if self._remote else Path(realpath(Path(location).parent))
        self._folders = [] if self._remote else [self._folder]
        self._prefixes = [urljoin(location, "/")] if self._remote else []
        if root and is_url(root):
            self._prefixes.append(root)
        elif root and not self._remote:
            self._folders.append(Path(realpath(self._folder / root)))

    def locate(self, address: str, base: str) -> str | None:
        """Resolve an address that is written in the file `base`. Return None if it leads outside the boundary."""
        try:
            if is_url(base) or is_url(address):
                url = urljoin(base if is_url(base) else address, address)
                return url if any(_covers(prefix, url) for prefix in self._prefixes) else None
            return self._file(address, base)
        except (ValueError, OSError):
            return None

    def relative(self, location: str) -> str:
        """Return a name for a location that stays the same wherever the spec is kept."""
        if not is_url(location):
            return Path(relpath(location, self._folder)).as_posix()
        if not self._remote or origin_of(location) != origin_of(self.source):
            return location
        parts, folder = urlsplit(location), posixpath.dirname(urlsplit(self.source).path)
        return posixpath.relpath(parts.path or "/", folder or "/") + (parts.query and f"?{parts.query}")

    def _file(self, address: str, base: str) -> str | None:
        parts = urlsplit(address.replace("\\", "/"))
        if parts.scheme not in ("", "file") or parts.netloc:
            return None
        # A spec that is itself a link still has its siblings beside the link.
        folder = self._folder if base == self.source else Path(base).parent
        path = realpath(folder / unquote(parts.path))
        inside = path == self.source or any(Path(path).is_relative_to(root) for root in self._folders)
        return path if inside else None


def _covers(prefix: str, url: str) -> bool:
    if not is_url(url) or origin_of(url) != origin_of(prefix) or "\\" in url:
        return False
    folder = unquote(urlsplit(prefix).path).rstrip("/")
    path = unquote(urlsplit(url).path)
    return ".." not in path.replace("\\", "/").split("/") and f"{path}/".startswith(f"{folder}/")


_OUTSIDE = "leads outside the source's folder or origin and was not read; the manifest's `root` widens that"
_EXTERNAL_REF = re.compile(rb'\$(?<=[{,]"\$)ref":"[^#]')
_ID = b'"$id":"'
_DYNAMIC = b'"$dynamicRef":"'
_PROSE = re.compile(r"\.(md|markdown|txt)$", re.IGNORECASE)


def bundle(
    document: Any, location: str, read: Callable[[str], bytes], root: str | None = None, *, dumped: bytes | None = None
) -> Node:
    """The spec with all that it uses from other files copied in. `document` itself is not changed.

    `location` is the spec's absolute path or URL. Nothing outside its folder or origin is read, unless `root`
    covers it. A broken reference becomes a warning on the operations that use it; one that hides operations
    raises InvalidSpec. `dumped` is the document as `exactjson.dumps` writes it, from a caller that has it anyway.
    """
    if not isinstance(document, dict):
        raise InvalidSpec(f"{location} is not an OpenAPI document: its top level is not a mapping.")
    dumped = dumped or exactjson.dumps(document)
    if _ID in dumped:
        dumped = exactjson.dumps(document := with_ids_resolved(document))
    is_dynamic = _DYNAMIC in dumped
    if _EXTERNAL_REF.search(dumped):
        bundler = _Bundler(document, ReferenceBoundary(location, root), read)
        document = bundler.run()
        is_dynamic |= bundler.read_a_dynamic_reference
    if is_dynamic:
        document = with_dynamic_references_bound(document)
    for key in ("paths", AZURE_PATHS):
        _refuse_broken_paths(Resolver(document), document.get(key), location)
    return as_mapping(document)


def _refuse_broken_paths(resolver: Resolver, paths: Any, location: str) -> None:
    items = {f"the path {path}": item for path, item in resolver.mapping(paths).items() if path[:2] != "x-"}
    for what, node in {"its paths": paths, **items}.items():
        if (ref := ref_of(node)) is not None and (fault := resolver.fault(ref)):
            raise InvalidSpec(
                f"{location} cannot be read, since {what} would be missing. {fault}",
                hint="Correct the reference, or name a wider folder or URL as the manifest's `root`.",
                source=location,
            )


class _Broken(Exception):
    """Why a reference leads nowhere, in words that do not depend on where the spec is kept."""


class _Bundler:
    def __init__(self, document: Node, boundary: ReferenceBoundary, read: Callable[[str], bytes]) -> None:
        self._boundary = boundary
        self._source = boundary.source
        self._read = read
        self._files: dict[str, Any] = {self._source: document}
        self._bytes_read = 0
        self.read_a_dynamic_reference = False
        self._entries: Node = {}
        self._pending: list[tuple[str, Any, str, str, bool]] = []
        self._rewritten: dict[tuple[str, str], str] = {}

    def run(self) -> Node:
        result: Node = self._copy(self._files[self._source], self._source, "", named=False)
        while self._pending:
            entry, node, base, key, named = self._pending.pop()
            self._entries[entry] = self._copy(node, base, key, named)
        if self._entries:
            result[BUNDLED] = as_mapping(result.get(BUNDLED)) | dict(sorted(self._entries.items()))
        return result

    def _copy(self, node: Any, base: str, key: str, named: bool) -> Any:
        """Copy a node, rewriting references. `key` is the nearest keyword above; `named` says its keys are names."""
        if isinstance(node, list):
            return [self._copy(item, base, key, False) for item in node]
        if not isinstance(node, dict):
            return node
        copy: Node = {}
        for name, value in node.items():
            if isinstance(value, str) and (name == "$ref" or (name == "$dynamicRef" and value.startswith("#/"))):
                copy[name] = self._rewrite(value, base, key, named)
            elif named:
                copy[name] = self._copy(value, base, key, False)
            elif refs.is_data(name, value, key):
                copy[name] = value
            elif name == "mapping" and key == "discriminator" and isinstance(value, dict):
                copy[name] = {tag: self._mapped(target, base) for tag, target in value.items()}
            else:
                copy[name] = self._copy(value, base, name, name in refs.NAME_MAPS)
        return copy

    def _mapped(self, target: Any, base: str) -> Any:
        is_ref = isinstance(target, str) and re.search(r"[#/]|\.(ya?ml|json)$", target)
        return self._rewrite(target, base, "schema", False) if is_ref else target

    def _rewrite(self, ref: str, base: str, key: str, named: bool) -> str:
        if base == self._source and ref.startswith("#"):
            return ref
        if ref in as_mapping(self._files[self._source].get("definitions")):
            # Early Swagger tools wrote a model's bare name.
            return f"#/definitions/{ref}"
        if (base, ref) not in self._rewritten:
            try:
                self._rewritten[base, ref] = self._add_entry(ref, base, key, named)
            except _Broken as cause:
                fault = f"The reference {ref!r} {cause}."
                entry = _entry_name("unresolved", fault)
                self._entries[entry] = {UNRESOLVED: fault}
                self._rewritten[base, ref] = f"#/{BUNDLED}/{entry}"
        return self._rewritten[base, ref]

    def _add_entry(self, ref: str, base: str, key: str, named: bool) -> str:
        location, fragment = self._locate(ref, base)
        if location == self._source:
            return f"#{fragment}"
        relative, tokens = self._boundary.relative(location), refs.tokens_of(fragment)
        name = tokens[-1] if tokens else fragment or PurePosixPath(relative).stem
        entry = _entry_name(name, f"{relative}#{tokens or fragment}")
        if entry not in self._entries:
            node, holder = self._find(location, fragment)
            self._entries[entry] = None
            self._pending.append((entry, node, holder, key, named))
        return f"#/{BUNDLED}/{entry}"

    def _locate(self, ref: str, base: str) -> tuple[str, str]:
        address, _, fragment = ref.strip().partition("#")
        location = self._boundary.locate(address, base) if address else base
        if location is None:
            raise _Broken(_OUTSIDE)
        return location, fragment.removesuffix("/") if fragment == "/" else fragment

    def _find(self, location: str, fragment: str) -> tuple[Any, str]:
        """Return the node at a fragment and the file that holds it, since a pointer may pass through a reference."""
        node, tokens, hops = self._file(location), refs.tokens_of(fragment), 0
        if fragment and not fragment.startswith("/"):
            node, tokens = refs.find_anchor(node, fragment), []
        while tokens:
            if refs.step(node, tokens[0]) is MISSING and (via := ref_of(node)) and hops < refs.LONGEST_CHAIN:
                location, fragment = self._locate(via, location)
                node, tokens, hops = self._file(location), refs.tokens_of(fragment) + tokens, hops + 1
            else:
                node = refs.step(node, tokens.pop(0))
        if node is MISSING:
            raise _Broken("points at nothing")
        return node, location

    def _file(self, location: str) -> Any:
        if location not in self._files:
            self._files[location] = self._load(location)
            if len(self._files) > MAX_FILES or self._bytes_read > MAX_DOCUMENT_BYTES:
                limits = f"{MAX_FILES:,} files or {MAX_DOCUMENT_BYTES // 1_000_000} MB"
                raise InvalidSpec(f"{self._source} refers to more than the limit of {limits}.")
        if isinstance(content := self._files[location], _Broken):
            raise content
        return content

    def _load(self, location: str) -> Any:
        try:
            data = self._read(location)
        except (RouterError, OSError):
            return _Broken("names a file that could not be read")
        self._bytes_read += len(data)
        if _PROSE.search(location):
            return decode_text(data, "replace")
        try:
            self.read_a_dynamic_reference |= b"$dynamicRef" in data
            content = parse_document(data, self._boundary.relative(location))
            return with_ids_resolved(content) if b"$id" in data else content
        except InvalidSpec as error:
            return _Broken(f"is broken, because {error.message.removesuffix('.')}")


def _entry_name(name: str, identity: str) -> str:
    """Name a bundled entry readably, safely for a pointer, and whatever order references are met in."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', name)}.{digest}"
