"""The triples about single fields: the identifiers, amounts and personal data that manifests name."""

import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from pyoxigraph import NamedNode, Quad

from router.catalog import Listing, Revision
from router.graph.terms import term
from router.graph.triples import about, dependency_node
from router.model import iris
from router.openapi.shapes import Shape, Shapes

_Steps = tuple[str, ...]
_ANY_DEPTH = "**."
_STEP = re.compile(r'"(?:[^"\\]|\\["\\])*"|\[[^\]]*\]|[^."\[\]]+')


def identifier_triples(consumer: str, argument: str, producer: str, path: str) -> Iterator[Quad]:
    """Yield the two ends of a dependency: the field of the producer's reply, and the consumer's argument."""
    given, taken = _node(producer, "returns", path), _node(consumer, "takes", argument)
    yield from _field(producer, "returns", path, "r:IdentifierField")
    yield from _field(consumer, "takes", argument, "r:IdentifierField")
    ends = [("r:producerField", given), ("r:consumerField", taken)]
    yield from about(dependency_node(consumer, argument, producer), ends)


def amount_triples(listing: Listing) -> Iterator[Quad]:
    for name, fact in listing.config.facts.items():
        if fact.money:
            yield from _field(listing.operation.id, "takes", fact.money, "r:AmountField")
            properties = [("r:name", name), ("r:currencyPath", fact.currency), ("r:inMinorUnits", fact.minor_units)]
            yield from about(_node(listing.operation.id, "takes", fact.money), properties)


class PersonalFields:
    """The personal fields of one API's operations. An API-wide path counts only for the replies that have it."""

    def __init__(self, revision: Revision, shared: Mapping[str, str | bool]) -> None:
        self._revision = revision
        self._shared = shared
        self._members: dict[Shape, dict[str, Shape]] = {}
        self._below: dict[Shape, dict[str, list[Shape]]] = {}

    def triples(self, listing: Listing) -> Iterator[Quad]:
        operation = listing.operation.id
        for path, name in self._paths_in_reply(listing):
            concept = self._revision.vocabulary.concepts.get(name)
            yield from _field(operation, "returns", path, "r:PersonalField")
            properties = [("r:personalClass", name), ("r:valueType", concept and NamedNode(concept.iri))]
            yield from about(_node(operation, "returns", path), properties)

    def _paths_in_reply(self, listing: Listing) -> Iterator[tuple[str, str]]:
        marked = {path: name for path, name in listing.config.personal.items() if name}
        to_check = [path for path in marked if path in self._shared or path.startswith(_ANY_DEPTH)]
        yield from ((path, name) for path, name in marked.items() if path not in to_check)
        entry = self._revision.entry(listing.operation.id) if to_check and listing.card.reply_fields else None
        if entry is None or entry.written_spec.reply is None:
            return
        shapes = entry.written_spec.context.shapes
        root = shapes.of(entry.written_spec.reply.written_schema)
        unmarked = {_steps(path) for path, name in listing.config.personal.items() if not name}
        holders = self._holders(shapes, root, unmarked)
        for path in to_check:
            steps = _steps(path.removeprefix(_ANY_DEPTH))
            starts = holders.get(steps[0], ()) if steps and path.startswith(_ANY_DEPTH) else (root,)
            if any(self._holds(shapes, start, steps) for start in starts):
                yield path, marked[path]

    def _holders(self, shapes: Shapes, root: Shape, unmarked: set[_Steps]) -> dict[str, list[Shape]]:
        """Map each member's name to the objects of a reply that have it, skipping paths that are marked `false`."""
        if not unmarked and root in self._below:
            return self._below[root]
        on_the_way = {steps[:end] for steps in unmarked for end in range(len(steps))}
        found: dict[str, list[Shape]] = {}
        # A path is remembered only while it may lead to an unmarked one, so a shared schema is read once.
        waiting: list[tuple[Shape, _Steps | None]] = [(root, () if unmarked else None)]
        seen = set(waiting)
        for shape, path in waiting:
            for name, member in self._members_of(shapes, shape).items():
                below = None if path is None else (*path, name)
                if below in unmarked:
                    continue
                found.setdefault(name, []).append(shape)
                place = member, below if below in on_the_way else None
                if place not in seen:
                    seen.add(place)
                    waiting.append(place)
        if not unmarked:
            self._below = {root: found}
        return found

    def _holds(self, shapes: Shapes, shape: Shape, steps: _Steps) -> bool:
        for step in steps:
            member = self._members_of(shapes, shape).get(step)
            if member is None:
                return False
            shape = member
        return True

    def _members_of(self, shapes: Shapes, shape: Shape) -> dict[str, Shape]:
        """Return the members of an object, of a list's items, and of any alternative of either."""
        if shape not in self._members:
            members = self._members[shape] = {}
            parts = [shape]
            for part in parts:
                members |= {name: shapes.of(schema) for name, schema in part.properties.items() if name not in members}
                inner = [*part.alternatives, part.keywords.get("items")]
                parts += [found for schema in inner if schema and (found := shapes.of(schema)) not in parts]
        return self._members[shape]


def _steps(path: str) -> _Steps:
    """Return the keys along a path, without its brackets."""
    steps = (step for step in _STEP.findall(path) if step[0] != "[")
    return tuple(json.loads(step, strict=False) if step[0] == '"' else step for step in steps)


def _node(operation: str, verb: str, path: str) -> NamedNode:
    """A field's IRI is a fragment of its operation's, so that whatever hides the operation hides the field."""
    return NamedNode(f"{iris.operation_iri(operation)}#{verb}-{quote(path, safe='')}")


def _field(operation: str, verb: str, path: str, kind: str) -> Iterator[Quad]:
    node = _node(operation, verb, path)
    yield from about(NamedNode(iris.operation_iri(operation)), [(f"r:{verb}", node)])
    yield from about(node, [("rdf:type", term(kind)), ("r:fieldPath", path)])
