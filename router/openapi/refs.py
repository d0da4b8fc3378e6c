"""Follows `$ref` inside one document, on demand, and warns of references that cannot be followed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from router.exact import exactjson
from router.model.errors import first_few
from router.openapi.lenient import Node, as_mapping, as_text, shorten

BUNDLED = "x-bundled"
"""The top-level key under which bundling keeps what it took from other files."""

UNRESOLVED = "x-unresolved"
"""The only key of a bundled entry that could not be read. Its value says why."""

AZURE_PATHS = "x-ms-paths"
"""Azure's second `paths`, for operations that share a method and a path."""

ANCHORS = ("$anchor", "$dynamicAnchor")
MISSING: Any = object()

LONGEST_CHAIN = 40
_SCANNED = ("$ref", "$dynamicRef", *ANCHORS)
# Searching for the rare `$` is quicker than for the quote before it.
_WRITTEN = re.compile(rb'\$(?<=[{,]"\$)(?:ref|dynamicRef|anchor|dynamicAnchor)":"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_DATA_KEYS = frozenset(
    {"example", "default", "enum", "const", "value", "dataValue"}
    | {"x-example", "x-examples", "x-codeSamples", "x-code-samples", "x-ms-examples"}
)
NAME_MAPS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "definitions", "$defs", "schemas", "paths"}
    | {"parameters", "responses", "headers", "content", "requestBodies", "links", "callbacks", "encoding"}
    | {"securitySchemes", "securityDefinitions", "pathItems", "webhooks", "variables", "examples"}
    | {BUNDLED, AZURE_PATHS}
)
"""Keywords whose own keys are chosen by the author, so that `example` or `default` there is only a name."""


def is_data(key: str, value: Any, parent_key: str) -> bool:
    """Whether a keyword holds a literal value, in which `$ref` means nothing."""
    if key == "examples":
        return not isinstance(value, dict) or any("/" in name for name in value)
    return key in _DATA_KEYS and (key != "value" or parent_key == "examples")


def ref_of(node: Any) -> str | None:
    """Return the reference that a node is, if any. A property merely called `$ref` holds a schema, not text."""
    ref = node.get("$ref") if isinstance(node, dict) else None
    return ref if isinstance(ref, str) else None


def mappings_under(node: Any) -> Iterator[Node]:
    """Yield a node and the mappings in it that bear on a call. Examples, defaults and extensions do not."""
    pending = [(node, False)]
    while pending:
        node, named = pending.pop()
        if isinstance(node, list):
            pending.extend((item, False) for item in node)
        elif isinstance(node, dict):
            yield node
            for key, value in node.items():
                is_extension = key.startswith("x-") and key not in NAME_MAPS
                if named or not (key in _DATA_KEYS or key == "examples" or is_extension):
                    pending.append((value, not named and key in NAME_MAPS))


def refs_under(node: Any) -> Iterator[str]:
    """Yield the references in a node that bear on a call, without following them."""
    return (ref for mapping in mappings_under(node) if (ref := ref_of(mapping)) is not None)


def tokens_of(fragment: str) -> list[str]:
    """Split a JSON Pointer into its unescaped tokens."""
    if "~" not in fragment and "%" not in fragment:
        return fragment.split("/")[1:]
    return [token.replace("~1", "/").replace("~0", "~") for token in unquote(fragment).split("/")[1:]]


def escape_token(name: str) -> str:
    """Write a key as one token of a JSON Pointer."""
    return name.replace("~", "~0").replace("/", "~1")


def step(node: Any, token: str) -> Any:
    if isinstance(node, dict):
        return node.get(token, MISSING)
    if isinstance(node, list) and re.fullmatch("[0-9]{1,9}", token) and int(token) < len(node):
        return node[int(token)]
    return MISSING


def follow_pointer(node: Any, tokens: Iterable[int | str]) -> Any:
    """Return what the tokens of a JSON Pointer lead to, or MISSING. References on the way are not followed."""
    for token in tokens:
        node = step(node, str(token))
    return node


def find_anchor(document: Any, name: str) -> Any:
    """Find the node with an anchor in one file. What was bundled from other files has anchors of its own."""
    pending = [document]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            if name in map(node.get, ANCHORS):
                return node
            pending.extend(value for key, value in node.items() if key != BUNDLED)
        elif isinstance(node, list):
            pending.extend(node)
    return MISSING


def name_of(ref: str) -> str:
    """Return the name that the author gave to what a reference points at."""
    name = (tokens_of(ref) or [ref.lstrip("#")])[-1]
    return name.rpartition(".")[0] if ref.startswith(f"#/{BUNDLED}/") else name


class Resolver:
    """Looks up references, each once. Threads may share it: a race only repeats a look-up."""

    def __init__(self, document: Node, dumped: bytes | None = None) -> None:
        self.document = document
        self._dumped = dumped
        self._targets: dict[str, Any] = {}

    @cached_property
    def written(self) -> dict[str, set[str]]:
        """The values of each reference and anchor keyword, found by a quick text search that also covers examples."""
        pairs = set(_WRITTEN.findall(self._dumped or exactjson.dumps(self.document)))
        found = exactjson.loads(b"[%b]" % b",".join(b'{"%b}' % pair for pair in pairs))
        return {keyword: {entry[keyword] for entry in found if keyword in entry} for keyword in _SCANNED}

    def target(self, ref: str, hops: int = 0) -> Any:
        """Return what one reference points at, which may be another reference, or MISSING."""
        if ref not in self._targets:
            if hops > LONGEST_CHAIN:
                return MISSING
            self._targets[ref] = self._look_up(ref, hops)
        return self._targets[ref]

    def follow(self, node: Any) -> Any:
        """Follow a chain of references, keeping any keys written beside them. Return None if it is broken."""
        for _ in range(LONGEST_CHAIN):
            if (ref := ref_of(node)) is None:
                return None if isinstance(node, dict) and UNRESOLVED in node else node
            target = self.target(ref)
            if target is MISSING:
                return None
            if len(node) > 1 and isinstance(target, dict):
                target = target | {key: value for key, value in node.items() if key != "$ref"}
            node = target
        return None

    def mapping(self, node: Any) -> Node:
        """Follow a node to a mapping. Anything else, or a broken reference, gives an empty one."""
        if isinstance(node, dict) and "$ref" not in node:
            return node
        return as_mapping(self.follow(node))

    def fault(self, ref: str) -> str | None:
        """Explain why a reference is broken, or return None if it is not."""
        for _ in range(LONGEST_CHAIN):
            target = self.target(ref)
            if target is MISSING:
                return f"The reference {ref!r} points at nothing."
            if (onward := ref_of(target)) is None:
                return str(target[UNRESOLVED]) if UNRESOLVED in as_mapping(target) else None
            ref = onward
        return "A reference leads only back to itself."

    def faults_under(self, node: Any) -> set[str]:
        """Explain each broken reference that a node uses, however indirectly."""
        if not self._faults:
            return set()
        return {fault for ref in refs_under(node) for fault in self._faults.get(ref, ())}

    @cached_property
    def _faults(self) -> dict[str, set[str]]:
        refs = self.written["$ref"]
        pending = [(ref, fault) for ref in sorted(refs) if (fault := self.fault(ref))]
        users: dict[str, list[str]] = {}
        for ref in refs if pending else ():
            for used in set(refs_under(self.target(ref))):
                users.setdefault(used, []).append(ref)
        faults: dict[str, set[str]] = {}
        while pending:
            ref, fault = pending.pop()
            known = faults.setdefault(ref, set())
            # A few are enough to act on, and all of them could be quadratic.
            if fault not in known and len(known) < 5:
                known.add(fault)
                pending.extend((user, fault) for user in sorted(users.get(ref, ())))
        return faults

    def _look_up(self, ref: str, hops: int) -> Any:
        if not ref.startswith("#/"):
            if ref == "#":
                return self.document if "$id" in self.document else MISSING
            return find_anchor(self.document, ref[1:]) if ref.startswith("#") else MISSING
        node: Any = self.document
        for token in tokens_of(ref):
            if isinstance(node, dict) and token in node:
                node = node[token]
                continue
            while step(node, token) is MISSING and (via := ref_of(node)) and hops <= LONGEST_CHAIN:
                hops += 1
                node = self.target(via, hops)
            if UNRESOLVED in as_mapping(node):
                break
            node = step(node, token)
        return node


def scope_warnings(resolver: Resolver) -> Iterator[str]:
    """Warn of the references that bundling could not tie to one schema."""
    written = resolver.written
    if not any(written[keyword] for keyword in ("$dynamicRef", *ANCHORS)):
        return
    nodes = list(mappings_under(resolver.document))
    if dynamic := set(_keyword_values(nodes, "$dynamicRef")):
        yield f"The `$dynamicRef` {_quoted(dynamic)} leads to no schema, so any value passes there."

    own = mappings_under({key: value for key, value in resolver.document.items() if key != BUNDLED})
    anchors = Counter(name for node in own for name in {as_text(node.get(keyword)) for keyword in ANCHORS} if name)
    if repeated := {name for name, count in anchors.items() if count > 1 and f"#{name}" in written["$ref"]}:
        yield f"The `$anchor` {_quoted(repeated)} is defined more than once, and every reference gets the same one."


def _keyword_values(nodes: Iterable[Node], keyword: str) -> Iterator[str]:
    return (text for node in nodes if (text := as_text(node.get(keyword))))


def _quoted(texts: set[str]) -> str:
    return first_few([repr(shorten(text, 100)) for text in sorted(texts)])
