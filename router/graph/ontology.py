"""Reading the ontology's Turtle, and compiling it to the vocabulary that the rest of the router uses."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import pyoxigraph
from pyoxigraph import Literal, NamedNode, Quad, RdfFormat

from router.exact.text import decode_text
from router.graph.terms import local_name, term
from router.model.errors import InvalidOntology
from router.model.vocabulary import (
    Answer,
    Capability,
    CapabilityField,
    Concept,
    Datatype,
    Kind,
    Process,
    Situation,
    Vocabulary,
)

_KINDS: dict[NamedNode, Kind] = {
    term("r:Domain"): "domain",
    term("r:DataType"): "type",
    term("r:Capability"): "type",
    term("r:InputType"): "input",
    term("r:Action"): "action",
    term("r:Context"): "context",
}


def read_files(folder: Path, prefix: str) -> dict[str, str]:
    """Read the Turtle files in and below a folder, keyed by `prefix` and their relative path."""
    paths = (file.relative_to(folder) for file in sorted(folder.rglob("*.ttl")))
    visible = (path for path in paths if not any(part.startswith(".") for part in path.parts))
    return {prefix + path.as_posix(): read_file(folder / path) for path in visible}


def read_file(file: Path) -> str:
    try:
        return decode_text(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InvalidOntology(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def quads(files: Mapping[str, str]) -> Iterator[Quad]:
    for name, text in files.items():
        try:
            yield from pyoxigraph.parse(text, RdfFormat.TURTLE, rename_blank_nodes=True)
        except SyntaxError as error:
            raise InvalidOntology(f"{name}: {error.msg}", line=error.lineno) from None


def compile_vocabulary(files: Mapping[str, str]) -> Vocabulary:
    """Compile Turtle to a vocabulary. Raises InvalidOntology for a repeated name, a cycle, or an undefined name."""
    return _Compiler(files).vocabulary()


class _Compiler:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._properties: dict[Any, dict[NamedNode, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for quad in quads(files):
            self._properties[quad.subject][quad.predicate].append(quad.object)
        self._kinds = {
            node: _KINDS[kind]
            for node, properties in self._properties.items()
            for kind in properties[term("rdf:type")]
            if kind in _KINDS and isinstance(node, NamedNode)
        }
        # A deployment may have used a name before the router came to ship it.
        replaceable = [node for node in self._kinds if self._text(node, "r:replaceable") == "true"]
        taken = {local_name(node) for node in self._kinds if node not in replaceable}
        for node in replaceable:
            if local_name(node) in taken:
                del self._kinds[node]

    def vocabulary(self) -> Vocabulary:
        concepts: dict[str, Concept] = {}
        for node, kind in self._kinds.items():
            if other := concepts.get(local_name(node)):
                raise InvalidOntology(f"<{other.iri}> and {node} share a name. Rename one of them.")
            concepts[local_name(node)] = self._concept(node, kind)
        _refuse_cycles(concepts)
        self._refuse_stray_phrases()
        capable = [node for node in self._kinds if term("r:Capability") in self._all(node, "rdf:type")]
        return Vocabulary(
            concepts=concepts,
            capabilities={local_name(node): self._capability(node) for node in capable},
            processes={process.name: process for process in map(self._process, self._of_type("r:Process"))},
            situations=tuple(map(self._situation, self._of_type("r:Situation"))),
            former_names=dict(self._former_names(concepts)),
        )

    def _concept(self, node: NamedNode, kind: Kind) -> Concept:
        pattern = self._text(node, "r:pattern")
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise InvalidOntology(f"The pattern of {local_name(node)} does not compile: {error}.") from None
        labels = [*self._texts(node, "skos:prefLabel"), *self._texts(node, "skos:altLabel")]
        broader = [*self._all(node, "rdfs:subClassOf"), *self._all(node, "skos:broader")]
        parents = [local_name(parent) for parent in broader if self._kinds.get(parent) == kind]
        return Concept(
            name=local_name(node),
            iri=node.value,
            kind=kind,
            labels=tuple(dict.fromkeys(labels or [local_name(node)])),
            parent=next(iter(parents), None),
            related=self._references(node, "skos:related"),
            domain=next(iter(self._references(node, "r:domain")), None),
            parameter_names=self._texts(node, "r:parameterName"),
            pattern=pattern,
            effect=self._text(node, "r:effect"),
            methods=self._texts(node, "r:method"),
            phrases=self._phrases(node),
        )

    def _situation(self, node: Any) -> Situation:
        answering, helping = self._all(node, "r:answeredBy"), self._all(node, "r:helpedBy")
        if not answering or not self._phrases(node):
            raise InvalidOntology(f"The situation {local_name(node)} needs an r:phrase and an r:answeredBy.")
        return Situation(
            name=local_name(node),
            phrases=self._phrases(node),
            answers=tuple(self._answer(answer, node, answer not in answering) for answer in [*answering, *helping]),
            remedy=(self._text(node, "rdfs:comment") or "").strip(),
        )

    def _answer(self, node: Any, situation: Any, only_helps: bool) -> Answer:
        actions, types = self._references(node, "r:action"), self._references(node, "r:on")
        kinds = [self._kinds[target] for target in [*self._all(node, "r:action"), *self._all(node, "r:on")]]
        if len(actions) != 1 or not types or kinds != ["action", *["type"] * len(types)]:
            raise InvalidOntology(
                f"Each answer to {local_name(situation)} needs one r:action, and r:on with one or more data types.",
                hint="Write it like r:answeredBy [ r:action r:Suspend ; r:on fin:Card ].",
            )
        return Answer(types=types, action=actions[0], only_helps=only_helps)

    def _phrases(self, node: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (" ".join(text.split()) for text in self._texts(node, "r:phrase")))))

    def _refuse_stray_phrases(self) -> None:
        """Refuse a phrase on any other node, since a misspelt name would otherwise be ignored without an error."""
        for node in [node for node in self._properties if self._all(node, "r:phrase")]:
            if not {*map(term, ("r:Situation", "r:DataType", "r:Capability"))} & {*self._all(node, "rdf:type")}:
                raise InvalidOntology(f"{node} has an r:phrase, but is not a situation, data type or capability.")

    def _capability(self, node: NamedNode) -> Capability:
        return Capability(
            name=local_name(node),
            comment=self._text(node, "rdfs:comment") or "",
            inputs=self._fields(node, "r:input"),
            fields=self._fields(node, "r:field"),
            many=self._text(node, "r:many") == "true",
            lookup=self._text(node, "r:lookup") == "true",
            may_be_empty=self._text(node, "r:mayBeEmpty") == "true",
            known_as=self._texts(node, "r:knownAs"),
            keeps=self._texts(node, "r:keeps"),
        )

    def _process(self, node: NamedNode) -> Process:
        steps: list[Any] = []
        cells = self._all(node, "r:steps")
        while cells and (first := self._all(cells[0], "rdf:first")) and first[0] not in steps:
            steps.append(first[0])
            cells = self._all(cells[0], "rdf:rest")
        if len(steps) < 2 or cells != [term("rdf:nil")] or any(self._kinds.get(step) != "type" for step in steps):
            raise InvalidOntology(
                f"The r:steps of {local_name(node)} must be a list of two or more distinct data types."
            )
        return Process(name=local_name(node), steps=tuple(map(local_name, steps)))

    def _of_type(self, kind: str) -> list[Any]:
        return [node for node in list(self._properties) if term(kind) in self._all(node, "rdf:type")]

    def _fields(self, owner: NamedNode, predicate: str) -> tuple[CapabilityField, ...]:
        """Return a capability's inputs or fields. One that a later file defines again replaces the earlier."""
        fields = (self._field(node, owner) for node in self._all(owner, predicate))
        return tuple({field.name: field for field in fields}.values())

    def _field(self, node: Any, owner: NamedNode) -> CapabilityField:
        name = self._text(node, "r:name")
        datatype: Any = next(map(local_name, self._all(node, "r:datatype")), "string")
        if not name or datatype not in get_args(Datatype):
            raise InvalidOntology(
                f"Each input and field of {local_name(owner)} needs an r:name, and an r:datatype among "
                f"xsd:{', xsd:'.join(get_args(Datatype))}."
            )
        return CapabilityField(
            name=name,
            datatype=datatype,
            required=self._text(node, "r:required") == "true",
            input_type=next(iter(self._references(node, "r:inputType")), None),
            personal=self._text(node, "r:personalClass"),
            lower_bound_of=self._text(node, "r:lowerBoundOf"),
            upper_bound_of=self._text(node, "r:upperBoundOf"),
            known_as=self._texts(node, "r:knownAs"),
            money=self._text(node, "r:money"),
        )

    def _former_names(self, concepts: Mapping[str, Concept]) -> Iterator[tuple[str, str]]:
        for node in list(self._properties):
            for other in self._all(node, "owl:equivalentClass"):
                for old, new in ((node, other), (other, node)):
                    if new in self._kinds and local_name(old) not in concepts:
                        yield local_name(old), local_name(new)

    def _references(self, node: Any, predicate: str) -> tuple[str, ...]:
        for target in self._all(node, predicate):
            if target not in self._kinds:
                raise InvalidOntology(f"{target} is the {predicate} of {node}, and is defined nowhere.")
        return tuple(map(local_name, self._all(node, predicate)))

    def _all(self, node: Any, predicate: str) -> list[Any]:
        return self._properties[node][term(predicate)]

    def _texts(self, node: Any, predicate: str) -> tuple[str, ...]:
        return tuple(value.value for value in self._all(node, predicate) if isinstance(value, Literal))

    def _text(self, node: Any, predicate: str) -> str | None:
        return next(iter(self._texts(node, predicate)), None)


def _refuse_cycles(concepts: Mapping[str, Concept]) -> None:
    for concept in concepts.values():
        chain = [concept.name]
        while parent := concepts[chain[-1]].parent:
            if parent in chain:
                raise InvalidOntology(f"These classes form a cycle of subclasses: {', '.join(chain)}.")
            chain.append(parent)
