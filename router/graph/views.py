"""The triples of a revision: all of them, those that a caller may see, and those that follow by subclass."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

from pyoxigraph import BlankNode, NamedNode, Quad

from router.catalog import Listing, Revision
from router.config.manifest import Manifest
from router.graph import ontology
from router.graph.fields import PersonalFields, amount_triples, identifier_triples
from router.graph.terms import is_catalog, term
from router.graph.triples import api_triples, note_triples, workflow_triples
from router.meaning.linker import linker_for
from router.meaning.producers import evidence_for
from router.meaning.tagging import TaggedOperation, tag_api
from router.model import iris
from router.model.cards import RequiredIdentifier

_INHERITED = (
    "rdf:type rdfs:subClassOf r:domain r:delivers r:supports r:inferredDomain r:inferredDelivers r:inferredSupports"
)


@dataclass(frozen=True)
class VisibleOperations:
    """The ids of the operations that a caller may discover."""

    operations: frozenset[str]

    @cached_property
    def digest(self) -> str:
        return sha256("\n".join(sorted(self.operations)).encode()).hexdigest()

    def hides(self, node: Any) -> bool:
        """Return whether a node names a part of the catalog outside this set, or one that does not exist."""
        if not is_catalog(node):
            return False
        return node.value.partition("#")[0].partition("@")[0] not in self._iris

    @cached_property
    def _iris(self) -> set[str]:
        apis = {name.partition("/")[0] for name in self.operations}
        return {*map(iris.operation_iri, self.operations), *map(iris.api_iri, apis)}


def revision_quads(revision: Revision, visible: VisibleOperations | None = None) -> Iterator[Quad]:
    """Yield the ontology and the catalog of a revision, without what `visible` hides."""
    ontology_quads = ontology.quads(revision.ontology())
    if visible is None:
        yield from ontology_quads
        yield from _catalog_quads(revision, None)
        return
    yield from _without_hidden(list(ontology_quads), visible)
    for quad in _catalog_quads(revision, visible):
        # A version's hash is over the whole spec, so it would confirm a guess at what is hidden.
        if quad.predicate != term("r:contentHash") and not visible.hides(quad.object):
            yield quad


def with_subclasses(quads: Iterable[Quad], subclassing: Iterable[Quad]) -> Iterator[Quad]:
    """Yield the triples, and repeat each type, domain, `delivers` and `supports` for the superclasses of its value."""
    parents = defaultdict(list)
    for quad in subclassing:
        parents[quad.subject].append(quad.object)
    above = {node: _reachable(direct, lambda child: parents.get(child, ())) for node, direct in parents.items()}
    inherited = set(map(term, _INHERITED.split()))
    for quad in quads:
        yield quad
        if quad.predicate in inherited:
            target: Any = quad.object
            yield from (Quad(quad.subject, quad.predicate, parent) for parent in above.get(target, ()))


def _reachable(start: Iterable[Any], following: Callable[[Any], Iterable[Any]]) -> set[Any]:
    found, waiting = set(), list(start)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting.extend(following(node))
    return found


def _without_hidden(quads: list[Quad], visible: VisibleOperations) -> Iterator[Quad]:
    """Drop what a deployment's own Turtle says of hidden APIs, directly or through blank nodes."""
    blanks = defaultdict(list)
    for quad in quads:
        if isinstance(quad.object, BlankNode):
            blanks[quad.subject].append(quad.object)
    gone = _reachable(filter(visible.hides, blanks), lambda node: blanks.get(node, ()))
    return (quad for quad in quads if quad.subject not in gone and not any(map(visible.hides, quad.triple)))


def _catalog_quads(revision: Revision, visible: VisibleOperations | None) -> Iterator[Quad]:
    """Drop hidden operations before an API is tagged, so that nothing is inferred or summed from them."""

    def shown(operation_id: str) -> bool:
        return visible is None or operation_id in visible.operations

    linker = linker_for(revision)
    for version in revision.versions():
        if visible and visible.hides(NamedNode(iris.api_iri(version.api))):
            continue
        api = tag_api(version, [item for item in revision.listings(version) if shown(item.operation.id)], linker)
        operations = [_with_declared_needs(tagged, version.manifest, revision, shown) for tagged in api.operations]
        api = replace(api, operations=operations)
        yield from api_triples(api, revision.history(version.api), revision.vocabulary)
        personal = PersonalFields(revision, version.manifest.personal)
        for listing in (tagged.listing for tagged in operations):
            yield from _identifier_quads(listing, revision, shown)
            yield from amount_triples(listing)
            if listing.card.uses is not None:
                steps = revision.steps_of(listing.operation).items()
                uses = (step.operation.id if step else name for name, step in steps)
                yield from workflow_triples(listing.operation.id, uses)
            yield from personal.triples(listing)
        served = {tagged.listing.operation.id for tagged in api.operations}
        for note in revision.notes(version.api):
            if note.operation in served:
                yield from note_triples(note, revision.vocabulary)


def _identifier_quads(listing: Listing, revision: Revision, shown: Callable[[str], bool]) -> Iterator[Quad]:
    """Yield the fields that `needs` joins. A source that is a capability has no field in a reply, and is skipped."""
    operation = listing.operation
    for argument, dependencies in listing.config.needs.items():
        for dependency in dependencies:
            producer = _operation_named(dependency.source, operation.api, revision)
            if producer and shown(producer):
                yield from identifier_triples(operation.id, argument, producer, dependency.value.replace("[:]", "[]"))


def _with_declared_needs(
    tagged: TaggedOperation, manifest: Manifest, revision: Revision, shown: Callable[[str], bool]
) -> TaggedOperation:
    """Replace an argument's linked or inferred producers with those that the manifest declares."""
    api, declared = tagged.listing.operation.api, tagged.listing.config.needs
    needs = [need for need in tagged.needs if need.argument not in declared]
    for argument, dependencies in declared.items():
        producers = (found for dependency in dependencies for found in _producers(dependency.source, api, revision))
        evidence = evidence_for(argument, tagged.listing, manifest)
        needs.append(
            RequiredIdentifier(argument=argument, producers=tuple(filter(shown, producers)), evidence=evidence)
        )
    return replace(tagged, needs=tuple(needs))


def _producers(source: str, api: str, revision: Revision) -> list[str]:
    """Return the operation that `source` names, with or without its API, or each provider of that capability."""
    if operation := _operation_named(source, api, revision):
        return [operation]
    capability = revision.vocabulary.capability(source)
    return [provider.operation.id for provider in revision.providers(capability.name)] if capability else []


def _operation_named(source: str, api: str, revision: Revision) -> str | None:
    entry = revision.entry(source if "/" in source else f"{api}/{source}")
    served = entry and revision.entry(entry.operation.id)
    return served.operation.id if served else None
