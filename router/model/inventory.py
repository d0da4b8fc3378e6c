"""The catalog as staff look through it: whole, with nothing hidden by policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Literal, TypeVar

from router.model.governance import Suspension
from router.model.results import Api, Effect, Operation
from router.model.units import Money

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class InventoryFilters:
    """The filters of a catalog listing. An empty one lets everything through."""

    text: str = ""
    domain: str = ""
    api: str = ""
    effect: Literal["", "read", "write"] = ""
    deprecated: Literal["", "yes", "no"] = ""
    delivers: str = ""
    supports: str = ""
    owner: str = ""
    """Part of an owner's name. It selects the APIs whose manifest names that owner."""


Filters = InventoryFilters
"""Its name in release 0.1.0, whose programs import it from here."""


@dataclass(frozen=True)
class Paged(Generic[T]):
    items: Sequence[T]
    offset: int
    size: int
    more: bool
    total: int | None = None
    """None where counting would mean reading every match."""
    cut: bool = False
    """The search stopped at its bound, and there may be other matches."""


@dataclass(frozen=True)
class Matches(Paged[Operation]):
    """A page of the operations that a search found."""

    why: Mapping[str, str] = field(default_factory=dict)
    """By id, why each fits the search's text."""
    confident: bool = True
    """False if even the best matches may not serve what the text asks for."""


@dataclass(frozen=True, kw_only=True)
class Dependency:
    """One operation's need of another: for an argument's value, or as a step of a workflow."""

    producer: str
    consumer: str
    argument: str | None
    """None for a step."""
    evidence: str
    """`declared`, `inferred`, `link` for an OpenAPI link, or `step`."""
    value: str | None = None
    """Where the producer's reply has the value, if the manifest says so."""


@dataclass(frozen=True, kw_only=True)
class DependencyMap:
    dependencies: Paged[Dependency]
    operations: Mapping[str, Operation]
    """By id, those on this page. One that is no longer served is missing."""


@dataclass(frozen=True, kw_only=True)
class Overview:
    revision: int
    apis: int
    domains: Sequence[str]
    capabilities: Sequence[str]
    """Those that an operation provides."""
    suspended: frozenset[str]
    """Names of APIs and ids of operations."""


@dataclass(frozen=True, kw_only=True)
class Tie:
    """A fact that joins operations to a concept."""

    relation: Literal["domain", "supports", "delivers"]
    concept: str
    inferred: bool
    operations: int
    is_capability: bool


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    ties: Sequence[Tie]
    rivals: Mapping[str, Sequence[str]]
    """Other APIs, each with the capabilities among the ties that it provides too."""
    cut: bool


@dataclass(frozen=True, kw_only=True)
class Condition:
    """An operation's declared cost and latency, and its health in this process over the last hour."""

    operation: Operation
    cost: Money | None
    declared_ms: int | None
    observed_ms: float | None
    reliability: float | None
    """None if no call was observed."""
    circuit: str


@dataclass(frozen=True, kw_only=True)
class Quota:
    label: str
    used: int
    most: int


@dataclass(frozen=True, kw_only=True)
class Spending:
    days: int
    requests: int
    amounts: Sequence[Money]
    cut: bool
    """Only the latest requests of the period were counted."""


@dataclass(frozen=True, kw_only=True)
class VersionLine:
    number: int
    created_at: datetime
    proposed_by: str | None
    source: str


@dataclass(frozen=True, kw_only=True)
class ApiSheet:
    api: Api
    description: str
    facts: Mapping[str, str]
    credentials: Sequence[str]
    """References, never secrets."""
    versions: Sequence[VersionLine]
    """Published ones, newest first."""
    circuit: str
    health: Sequence[Condition]
    quotas: Sequence[Quota]
    spending: Spending
    suspensions: Sequence[Suspension]
    surroundings: Surroundings
    warnings: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class OperationSheet:
    condition: Condition
    description: str
    facts: Mapping[str, str]
    successor: str | None
    suspensions: Sequence[Suspension]
    surroundings: Surroundings
    reply: str | None = None
    """The reply's schema, indented."""
    personal: Mapping[str, str] = field(default_factory=dict)
    """By path, the class of each personal field that the reply's schema has."""
    needs: Sequence[Dependency] = ()
    needed_by: Sequence[Dependency] = ()
    is_workflow: bool = False


@dataclass(frozen=True, kw_only=True)
class CapabilitySheet:
    name: str
    comment: str
    description: str
    inputs: Sequence[str]
    providers: Paged[Condition]
    suspended: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class VersionSheet:
    """One stored version of an API, whether or not it was ever served."""

    api: Api
    created_at: datetime
    proposed_by: str | None
    served: int | None
    """The number of the version that is served today. None if the API is retired."""
    was_published: bool
    manifest: str
    """As YAML, without any key that the address of its spec holds."""
    operations: Paged[Operation]


@dataclass(frozen=True, kw_only=True)
class PersonalField:
    """A path that a manifest marks as personal, or unmarks."""

    api: str
    operation: str | None
    """`METHOD path`, or None if it holds for the whole API."""
    path: str
    kind: str | None
    """Its class, such as `Iban`. None if the entry unmarks the field."""
    evidence: str | None
    """What an inferred entry rests on. None for a written one."""


@dataclass(frozen=True)
class MapNode:
    """A node on the map of the estate."""

    kind: Literal["estate", "domain", "api", "capability"]
    name: str


@dataclass(frozen=True)
class MapEdge:
    """An edge on that map. It reads as a sentence: `start`, `relation`, `end`."""

    start: MapNode
    relation: Literal["has", "provides", "feeds", "is called by", "is superseded by"]
    end: MapNode


@dataclass(frozen=True, kw_only=True)
class EstateMap:
    """The part of the estate around one node."""

    focus: MapNode
    connections: Paged[MapEdge]
    """Those of the focus itself."""
    further: Sequence[MapEdge]
    """Around a domain, where the APIs of this page lead."""
    sizes: Mapping[str, int]
    """The number of APIs in each domain."""


@dataclass(frozen=True, kw_only=True)
class StepSheet:
    """One step of a workflow, or one operation that its Python body may call."""

    id: str
    operation: str
    effect: Effect | None
    """None if the operation is no longer served."""
    description: str = ""
    criteria: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Transition:
    """A move from one step of a workflow to another."""

    start: str
    end: str | None
    """None where the workflow ends."""
    label: str = ""
    """Empty for the ordinary move to the next step."""
    criteria: Sequence[str] = ()
    on_failure: bool = False


@dataclass(frozen=True, kw_only=True)
class WorkflowSheet:
    operation: Operation
    inputs: Sequence[str]
    outputs: Sequence[str]
    steps: Sequence[StepSheet]
    """In order, followed by the workflows that its actions hand over to."""
    transitions: Sequence[Transition]
    code: str | None
