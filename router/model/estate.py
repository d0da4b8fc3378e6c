"""What the estate report finds: where the catalog and its use need someone's attention."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class DuplicateApis:
    """An API of which most operations are also in another, which is at least as large."""

    api: str
    other: str
    shared: int
    """How many of the operations of `api` have a match in `other`."""
    operations: int
    other_operations: int
    example: tuple[str, str]
    """The ids of one matching pair."""


@dataclass(frozen=True, kw_only=True)
class UnusedApi:
    """An API that got no request in the period."""

    api: str
    owner: str | None
    added: datetime
    last_called: datetime | None
    """Its latest request outside the period, if the log has one."""


@dataclass(frozen=True, kw_only=True)
class DeprecatedInUse:
    """An operation that is deprecated or has a sunset today, and was called in the period."""

    operation: str
    owner: str | None
    sunset: date | None
    successor: str | None
    requests: int
    agents: tuple[str, ...]
    last_called: datetime


@dataclass(frozen=True, kw_only=True)
class ApiWithPersonalData:
    """An API whose manifest marks personal values in its replies."""

    api: str
    owner: str | None
    classes: tuple[str, ...]
    classification: str | None


@dataclass(frozen=True, kw_only=True)
class SoleProvider:
    """A capability that only one API can serve, so that a call has nothing to fall back on."""

    capability: str
    api: str
    owner: str | None
    is_ending: bool
    """Whether each of its operations for the capability is deprecated or has a sunset."""


@dataclass(frozen=True, kw_only=True)
class UnservedRequest:
    """Requests of one kind, by one agent, that nothing served."""

    kind: Literal["find", "plan", "call", "ask"]
    agent: str
    wanted: str | None
    """What was asked for. It is a personal value, so it is None unless revealed, and after an erasure."""
    count: int
    last: datetime
    record: str
    """The id of the latest one's audit record."""


@dataclass(frozen=True, kw_only=True)
class Estate:
    """Today's catalog, beside its use in one period."""

    revision: int
    apis: int
    since: datetime
    until: datetime | None
    duplicates: tuple[DuplicateApis, ...]
    unused: tuple[UnusedApi, ...]
    ownerless: tuple[str, ...]
    """The APIs with an operation that has no owner."""
    deprecated: tuple[DeprecatedInUse, ...]
    personal: tuple[ApiWithPersonalData, ...]
    sole_providers: tuple[SoleProvider, ...]
    unserved: tuple[UnservedRequest, ...]
    caveats: tuple[str, ...]
    """What the report could not see."""
