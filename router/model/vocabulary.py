"""The ontology as plain values, so that opening, describing and calling need no graph."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

Kind = Literal["domain", "type", "input", "action", "context"]
Datatype = Literal["string", "decimal", "integer", "boolean", "date", "dateTime"]

GENERAL_DOMAIN = "General"
UNCLASSIFIED_TYPE = "Resource"


@dataclass(frozen=True, kw_only=True)
class Concept:
    """A domain, data type, input type, action or context. Other concepts are referred to by name."""

    name: str
    iri: str
    kind: Kind
    labels: tuple[str, ...] = ()
    """The preferred label first."""
    parent: str | None = None
    related: tuple[str, ...] = ()
    domain: str | None = None
    parameter_names: tuple[str, ...] = ()
    pattern: str | None = None
    effect: str | None = None
    methods: tuple[str, ...] = ()
    phrases: tuple[str, ...] = ()
    """Examples of how people ask for a data type without naming it."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """An action on any one of some data types. With no action, every operation on them will do."""

    types: tuple[str, ...]
    action: str | None = None
    only_helps: bool = False


@dataclass(frozen=True, kw_only=True)
class Situation:
    """Something that people say has happened or is wanted, and what answers it."""

    name: str
    phrases: tuple[str, ...]
    answers: tuple[Answer, ...]
    remedy: str = ""
    """What is to be done, in the words that a spec would use."""


@dataclass(frozen=True, kw_only=True)
class CapabilityField:
    """An input or a result field of a capability."""

    name: str
    datatype: Datatype = "string"
    required: bool = False
    input_type: str | None = None
    personal: str | None = None
    """The class of personal data that it holds, such as `Name` or `Iban`."""
    lower_bound_of: str | None = None
    """The result field whose least value this input gives."""
    upper_bound_of: str | None = None
    known_as: tuple[str, ...] = ()
    """What specs call it, best first."""
    money: str | None = None
    """For an amount, what its sign means: `flow`, `balance` or `size`."""


@dataclass(frozen=True, kw_only=True)
class Capability:
    """A data type that can be called by name, whoever provides it."""

    name: str
    comment: str = ""
    inputs: tuple[CapabilityField, ...] = ()
    fields: tuple[CapabilityField, ...] = ()
    many: bool = False
    lookup: bool = False
    """Its records are rival matches, of which one is meant."""
    may_be_empty: bool = False
    """An empty list is an answer, and no reason to try another provider."""
    known_as: tuple[str, ...] = ()
    """What specs call the resource that provides it."""
    keeps: tuple[str, ...] = ()
    """The statuses or types of the records that belong in its result."""


@dataclass(frozen=True, kw_only=True)
class Process:
    """A business process: data types, in the order in which they are asked for."""

    name: str
    steps: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} ({' → '.join(self.steps)})"


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """Every concept and capability of one revision's ontology."""

    concepts: dict[str, Concept] = field(default_factory=dict)
    capabilities: dict[str, Capability] = field(default_factory=dict)
    processes: dict[str, Process] = field(default_factory=dict)
    situations: tuple[Situation, ...] = ()
    former_names: dict[str, str] = field(default_factory=dict)
    """A renamed concept's old name, to its present one."""

    def concept(self, name: str, kind: Kind) -> Concept | None:
        found = self.concepts.get(self.former_names.get(name, name))
        return found if found and found.kind == kind else None

    def capability(self, name: str) -> Capability | None:
        return self.capabilities.get(self.former_names.get(name, name))

    def names(self, kind: Kind) -> list[str]:
        return [name for name, concept in self.concepts.items() if concept.kind == kind]

    def ancestors(self, name: str) -> list[str]:
        """Return the broader concepts, nearest first."""
        parent = self.concepts[name].parent
        return [parent, *self.ancestors(parent)] if parent else []

    def children(self, name: str) -> list[str]:
        return self._children.get(name, [])

    def family(self, name: str) -> list[str]:
        """Return the concept and all that are kinds of it."""
        return [name, *(member for child in self.children(name) for member in self.family(child))]

    def domain_of(self, name: str) -> str | None:
        domains = (self.concepts[kind].domain for kind in [name, *self.ancestors(name)])
        return next((domain for domain in domains if domain), None)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for concept in self.concepts.values():
            if concept.parent:
                children[concept.parent].append(concept.name)
        return dict(children)
