"""Rewrites the references whose meaning depends on a scope, by `$id` or `$dynamicRef`, as plain pointers.

It is done once, when a spec is bundled, so that validation, `describe` and the diff need to know only `$ref`.
"""

import hashlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from router.exact import exactjson
from router.openapi import refs
from router.openapi.lenient import Node, as_list, as_mapping
from router.openapi.refs import ANCHORS, BUNDLED, MISSING, Resolver, ref_of

Path = tuple[str, ...]
Bindings = dict[str, str]
"""The pointer that each `$dynamicAnchor` name stands for."""

_MAX_COPIES = 2000
_LEFT_OUT_OF_COPIES = frozenset({"$id", "$defs", *ANCHORS})


def with_ids_resolved(document: Any) -> Any:
    """Return a copy of one file in which references that lead to an `$id` of that file are pointers."""
    document = exactjson.plain(document)
    bases: dict[Path, str] = {}
    places: dict[str, Path] = {}
    referring = []
    for path, node in _nodes(document):
        base = next((bases[path[:end]] for end in range(len(path), -1, -1) if path[:end] in bases), "")
        if isinstance(own := node.get("$id"), str) and own.partition("#")[0]:
            base = bases[path] = _joined(base, own.partition("#")[0])
            places.setdefault(base, path)
        for name in filter(_is_text, (*map(node.get, ANCHORS), str(own).partition("#")[2])):
            places.setdefault(f"{base}#{name}", path)
        referring += [(node, key, base) for key in ("$ref", "$dynamicRef") if _is_text(node.get(key))]
        mapping = as_mapping(as_mapping(node.get("discriminator")).get("mapping"))
        referring += [(mapping, tag, base) for tag, target in mapping.items() if _is_text(target)]
    resolver = Resolver(document)
    for holder, key, base in referring:
        address, _, fragment = holder[key].partition("#")
        address = _joined(base, address)
        if fragment and not fragment.startswith("/"):
            place, fragment = places.get(f"{address}#{fragment}") if address else None, ""
        else:
            place = places.get(address)
        # Under an `$id`, authors still write `#/components/...` and mean the whole file.
        if place is not None and resolver.target(pointer := _pointer(place) + fragment) is not MISSING:
            holder[key] = pointer
    return document


def with_dynamic_references_bound(document: Node) -> Node:
    """Return a bundled spec with `$ref` for each `$dynamicRef`. A generic schema is copied for each binding of it."""
    return _Binder(document).run()


class _Binder:
    def __init__(self, document: Node) -> None:
        self._document = document
        self._resolver = Resolver(document)
        self._bound_at: dict[Path, Bindings] = {}
        self._copies: Node = {}
        self._pending: list[tuple[str, str, Bindings]] = []
        self._is_generic: dict[str, bool] = {}
        nodes = dict(_nodes(document))
        for path, node in nodes.items():
            if isinstance(name := node.get("$dynamicAnchor"), str):
                outward = (path[:end] for end in range(len(path), -1, -1))
                holder = path[:-2] if path[-2:-1] == ("$defs",) else path
                resource = next((outer for outer in outward if _is_text(nodes.get(outer, {}).get("$id"))), holder)
                self._bound_at.setdefault(resource, {}).setdefault(name, _pointer(path))

    def run(self) -> Node:
        result = self._rewritten(self._document, (), {})
        while self._pending:
            name, ref, bindings = self._pending.pop()
            copy = self._rewritten(self._resolver.target(ref), tuple(refs.tokens_of(ref)), bindings)
            for _, node in _nodes(copy):
                for keyword in _LEFT_OUT_OF_COPIES.intersection(node):
                    del node[keyword]
            self._copies[name] = copy
        if self._copies:
            result[BUNDLED] = as_mapping(result.get(BUNDLED)) | dict(sorted(self._copies.items()))
        return as_mapping(result)

    def _rewritten(self, original: Any, start: Path, outer: Bindings) -> Any:
        copy = exactjson.plain(original)
        for path, node in list(_nodes(copy, start)):
            if "$ref" not in node and "$dynamicRef" not in node:
                continue
            # Of two schemas that bind a name, the one that was entered first wins.
            bindings = self._bindings_at(path) | outer
            if ref := ref_of(node):
                node["$ref"] = self._ref_with_bindings(ref, bindings)
            if _is_text(node.get("$dynamicRef")) and (target := self._dynamic_target(node["$dynamicRef"], bindings)):
                del node["$dynamicRef"]
                bound = {"$ref": self._ref_with_bindings(target, bindings)}
                node.update({"allOf": [*as_list(node.get("allOf")), bound]} if ref else bound)
        return copy

    def _bindings_at(self, path: Path) -> Bindings:
        bindings: Bindings = {}
        for end in range(len(path), -1, -1):
            bindings |= self._bound_at.get(path[:end], {})
        return bindings

    def _dynamic_target(self, ref: str, bindings: Bindings) -> str | None:
        if ref[:1] == "#" and ref[1:] in bindings:
            return bindings[ref[1:]]
        if (first := self._resolver.target(ref)) is MISSING:
            return None
        name = as_mapping(first).get("$dynamicAnchor")
        return bindings.get(name, ref) if isinstance(name, str) else ref

    def _ref_with_bindings(self, ref: str, bindings: Bindings) -> str:
        """Return a reference to the schema as it reads under these bindings."""
        if not bindings or not ref.startswith("#/"):
            return ref
        if bindings.items() <= self._bindings_at(tuple(refs.tokens_of(ref))).items() or not self._generic(ref):
            return ref
        digest = hashlib.sha256(exactjson.dumps([ref, bindings], sort_keys=True)).hexdigest()[:12]
        name = f"{refs.name_of(ref)}.{digest}"
        if name not in self._copies:
            if len(self._copies) >= _MAX_COPIES:
                return ref
            self._copies[name] = None
            self._pending.append((name, ref, bindings))
        return _pointer((BUNDLED, name))

    def _generic(self, ref: str) -> bool:
        """Tell whether a schema leads to a `$dynamicRef`, however indirectly."""
        if ref not in self._is_generic:
            reached, waiting, found = {ref}, [ref], False
            while waiting and not found:
                nodes = list(refs.mappings_under(self._resolver.target(waiting.pop())))
                found = any(_is_text(node.get("$dynamicRef")) for node in nodes)
                onward = {used for node in nodes if (used := ref_of(node))} - reached
                reached |= onward
                waiting += onward
            self._is_generic[ref] = found
        return self._is_generic[ref]


def _nodes(root: Any, start: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Yield each mapping whose keys are keywords, with its path, parents first. Literal values are left out."""
    pending = [(start, root, "", False)]
    while pending:
        path, node, keyword, named = pending.pop()
        if isinstance(node, list):
            pending += [((*path, str(index)), item, keyword, False) for index, item in enumerate(node)]
        elif isinstance(node, dict) and named:
            pending += [((*path, name), child, keyword, False) for name, child in reversed(node.items())]
        elif isinstance(node, dict):
            yield path, node
            for key, child in reversed(node.items()):
                if isinstance(child, dict | list) and not refs.is_data(key, child, keyword):
                    pending.append(((*path, key), child, key, key in refs.NAME_MAPS))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _joined(base: str, address: str) -> str:
    try:
        return urljoin(base, address) if address else base
    except ValueError:
        return address


def _pointer(path: Path) -> str:
    return "#" + "".join("/" + refs.escape_token(token).replace("%", "%25") for token in path)
