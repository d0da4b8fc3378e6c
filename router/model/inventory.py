"""The catalog as staff look through it: whole, with nothing hidden by policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, TypeVar

from router.model.governance import Suspension
from router.model.results import Api, Operation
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


@dataclass(frozen=True, kw_only=True)
class CapabilitySheet:
    name: str
    comment: str
    description: str
    inputs: Sequence[str]
    providers: Paged[Condition]
    suspended: frozenset[str]
