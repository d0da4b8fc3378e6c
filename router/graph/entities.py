"""Finding a node of a snapshot by its words, and reading its triples."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pyoxigraph import BlankNode, Literal, NamedNode

from router.graph.dataset import select
from router.graph.terms import PREFIXES, Triples, local_name, python_value, sparql_name, term
from router.model import iris
from router.model.errors import InvalidArguments, NotFound
from router.model.graph import Entity, EntityDescription

_LABELS = ("r:id", "r:name", "skos:prefLabel", "rdfs:label", "dct:title", "skos:altLabel")
_LONGEST_TEXT = 500
_MAX_DEPTH = 3


def find(store: Triples, text: str, of: NamedNode | None, limit: int) -> list[Entity]:
    """Find the nodes that have every word in one label or in their name. The closest fit comes first."""
    words = re.findall(r"\w+", text[:200].casefold()) if isinstance(text, str) else []
    if not words:
        raise InvalidArguments("The text has no word to look for.", hint='Pass a word or two, such as "price".')
    best: dict[NamedNode, tuple[int, str]] = {}
    for node, label in _labels(store, words):
        folded = label.casefold()
        if all(word in folded for word in words) and (of is None or of in _values(store, node, "rdf:type")):
            best[node] = min(best.get(node, (len(label), label)), (len(label), label))
    return [
        Entity(
            iri=sparql_name(node.value),
            label=best[node][1][:_LONGEST_TEXT],
            types=tuple(sorted(sparql_name(kind.value) for kind in _values(store, node, "rdf:type"))),
        )
        for node in sorted(best, key=lambda node: (best[node], node.value))[:limit]
    ]


def resolve(store: Triples, name: str) -> NamedNode:
    """Return the node for an IRI, a prefixed name, an operation's id, or the name of an API or concept."""
    if not isinstance(name, str) or not name.isprintable():
        raise InvalidArguments("`name` must be one line of text.", hint="Use find_entities to get one.")
    bare = name.strip().removeprefix("<").removesuffix(">")
    prefix, _, rest = bare.partition(":")
    guesses = [PREFIXES[prefix] + rest] if prefix in PREFIXES else []
    guesses += [bare, iris.operation_iri(bare), iris.api_iri(bare), PREFIXES["fin"] + bare, PREFIXES["r"] + bare]
    for guess in guesses:
        with suppress(ValueError):
            node = NamedNode(guess)
            if any(next(store.quads_for_pattern(s, None, o), None) for s, o in ((node, None), (None, node))):
                return node
    raise NotFound(f"The graph has nothing named {name[:200]!r}.", hint="Use find_entities to get its IRI.")


def describe(store: Triples, node: NamedNode, limit: int) -> EntityDescription:
    """Return the triples from and to a node, with at most `limit` values for each predicate."""
    outgoing = _grouped((quad.predicate, quad.object) for quad in store.quads_for_pattern(node, None, None))
    incoming = _grouped((quad.predicate, quad.subject) for quad in store.quads_for_pattern(None, None, node))

    def shown(groups: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {name: [_plain(store, value, limit) for value in nodes[:limit]] for name, nodes in groups.items()}

    return EntityDescription(
        iri=sparql_name(node.value),
        properties=shown(outgoing),
        referenced_by=shown(incoming),
        truncated=any(len(nodes) > limit for nodes in (*outgoing.values(), *incoming.values())),
    )


def _labels(store: Triples, words: list[str]) -> Iterator[tuple[NamedNode, str]]:
    """Yield the labels that may have these words. The graph filters them, so that few become Python values."""
    # SPARQL cannot fold case as Python does, so any label beyond ASCII passes.
    tests = " && ".join(f"CONTAINS(LCASE(STR(?x)), {Literal(word)})" for word in words)
    fits = f'FILTER(({tests}) || REGEX(STR(?x), "[^ -~]"))'
    for predicate in _LABELS:
        for node, label in select(store, f"SELECT ?node ?x {{ ?node {predicate} ?x FILTER isLiteral(?x) {fits} }}"):
            if isinstance(node, NamedNode):
                yield node, label.value
    no_operation = f'FILTER(isIRI(?x) && !STRSTARTS(STR(?x), "{iris.operation_iri("")}"))'
    for (node,) in select(store, f"SELECT DISTINCT ?x {{ ?x a [] {no_operation} {fits} }}"):
        yield node, local_name(node)


def _values(store: Triples, node: Any, predicate: str) -> list[Any]:
    return [quad.object for quad in store.quads_for_pattern(node, term(predicate), None)]


def _grouped(pairs: Iterable[tuple[NamedNode, Any]]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for predicate, node in pairs:
        groups[predicate.value].append(node)
    return {sparql_name(predicate): sorted(groups[predicate], key=str) for predicate in sorted(groups)}


def _plain(store: Triples, node: Any, limit: int, depth: int = 0) -> Any:
    """Convert a node to a Python value. A blank node cannot be looked up later, so its content is included."""
    if isinstance(node, Literal):
        text = node.value if len(node.value) <= _LONGEST_TEXT else f"{node.value[:_LONGEST_TEXT]}…"
        return python_value(text, node.datatype.value)
    if isinstance(node, NamedNode):
        return sparql_name(node.value)
    if not isinstance(node, BlankNode) or depth == _MAX_DEPTH:
        return str(node)
    items: list[Any] = []
    cells = [node]
    while cells and len(items) < limit and (first := _values(store, cells[0], "rdf:first")):
        items.append(_plain(store, first[0], limit, depth + 1))
        cells = [rest for rest in _values(store, cells[0], "rdf:rest") if isinstance(rest, BlankNode)]
    about = _grouped((quad.predicate, quad.object) for quad in store.quads_for_pattern(node, None, None))
    return items or {name: [_plain(store, value, limit, depth + 1) for value in about[name][:limit]] for name in about}
