"""What diffs, proposals and syncs return."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from router.model.errors import plural
from router.model.governance import Consent
from router.model.results import PassedOver

Level = Literal["breaking", "review", "safe"]
LEVELS: tuple[Level, ...] = ("breaking", "review", "safe")
ProposalState = Literal["pending", "approved", "rejected", "superseded", "withdrawn"]
SyncStatus = Literal["unchanged", "published", "pending", "declined", "held", "failed"]
SyncState = Literal["served", "waiting", "replaced", "rejected", "rolled_back", "unpublished", "resolved", "unresolved"]
INFERRED_GROUPS = {
    "effect": "reads and writes",
    "facts": "amounts and payees",
    "provides": "mappings",
    "bind": "request settings",
    "pagination": "paging",
    "needs": "prerequisites",
    "personal": "personal fields",
}
"""By manifest key, the group in which a reviewer reads inferred entries. Those that can do most harm come first."""


@dataclass(frozen=True, kw_only=True)
class Change:
    level: Level
    operation: str | None
    """`METHOD path`, as the old spec writes it if it has the operation. None for a change to the whole API."""
    message: str
    inferred: str | None = None
    """For an inferred manifest entry, its group, such as `mappings`."""
    evidence: str | None = None
    """For an inferred entry, what in the spec it rests on."""
    shared: str | None = field(default=None, compare=False)
    """For a change that other operations may have too, the message that is common to them, naming any shared schema."""


@dataclass(frozen=True, kw_only=True)
class CredentialGrant:
    """Permission for one API to have a secret sent to an origin."""

    credential: str
    """A reference, such as `env:QUOTES_KEY`."""
    origin: str


@dataclass(frozen=True)
class ChangeGroup:
    """One change, with each place where it shows."""

    places: tuple[Change, ...]

    @property
    def level(self) -> Level:
        return self.places[0].level

    @property
    def message(self) -> str:
        first = self.places[0]
        return first.shared if first.shared and len(self.places) > 1 else first.message

    @property
    def operations(self) -> list[str]:
        return list(dict.fromkeys(change.operation for change in self.places if change.operation))


def change_groups(changes: Iterable[Change]) -> list[ChangeGroup]:
    """Group the changes that were not inferred, so that one to a shared schema or parameter is read once."""
    groups: dict[Hashable, list[Change]] = {}
    for change in changes:
        if not change.inferred:
            groups.setdefault((change.level, change.shared) if change.shared else change, []).append(change)
    return [ChangeGroup(tuple(places)) for places in groups.values()]


def summary_of(changes: Sequence[Change]) -> str:
    """Count the changes by level, a shared one once, and the operations that they break."""
    if not changes:
        return "No changes."
    levels = [group.level for group in change_groups(changes)]
    levels += [change.level for inferred in inferred_groups(changes).values() for change in inferred]
    counts = ", ".join(f"{levels.count(level):,} {level}" for level in LEVELS)
    broken = {change.operation for change in changes if change.level == "breaking"}
    if None in broken:
        return f"{counts}. A breaking change concerns the whole API."
    if not broken:
        return f"{counts}."
    return f"{counts}. The breaking changes are in {plural(len(broken), 'operation')}."


def inferred_groups(changes: Iterable[Change]) -> dict[str, list[Change]]:
    """Group the changes to inferred entries for reading. One that several operations share is given once for all."""
    groups: dict[str, dict[Change, list[str]]] = {group: {} for group in INFERRED_GROUPS.values()}
    for change in changes:
        if change.inferred:
            groups[change.inferred].setdefault(replace(change, operation=None), []).append(change.operation or "")
    return {
        group: [replace(change, operation=", ".join(filter(None, shared)) or None) for change, shared in found.items()]
        for group, found in groups.items()
        if found
    }


@dataclass(frozen=True, kw_only=True)
class Impact:
    broken: tuple[str, ...] = ()
    """The manifest's mappings, bindings and facts that no longer fit, and the workflows that break."""
    agents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each operation with a change that is not safe, the agents that the audit log shows calling it."""
    workflows: tuple[str, ...] = ()
    """The ids of the served workflows that use an operation with a breaking change."""


@dataclass(frozen=True, kw_only=True)
class Diff:
    changes: tuple[Change, ...]
    """Breaking ones first."""
    impact: Impact | None = None
    """None if the old side has no manifest and is not in the catalog."""

    @property
    def level(self) -> Level:
        return self.changes[0].level if self.changes else "safe"


@dataclass(frozen=True, kw_only=True)
class Item:
    """The part of a proposal that changes one API, the policies, the limits or the ontology."""

    kind: Literal["api", "policies", "limits", "ontology"]
    name: str
    before: int | None = None
    after: int | None = None
    """Versions' numbers. None where the API is new or retired, or its version is not stored yet."""
    level: Level
    changes: tuple[Change, ...]
    impact: Impact | None = None


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A change to the catalog that waits, or waited, for a second person."""

    id: str
    """The start of its hash, which covers every version in it and the version that each replaces."""
    state: ProposalState
    level: Level
    note: str
    commit: str | None
    proposed_by: str | None
    created_at: datetime
    decided_by: str | None
    reason: str | None
    revision: int | None
    """The one that published it."""
    items: tuple[Item, ...]
    approved_by: tuple[Consent, ...] = ()
    still_needed: int | None = None
    """The fewest further people who must approve. None until one has, since it may depend on who does."""


@dataclass(frozen=True, kw_only=True)
class Submission:
    """The result of asking for a change: a new revision, or a proposal that waits."""

    revision: int
    """The revision that is now current."""
    proposal: str | None = None
    """The id to approve, if the change waits for review."""
    items: tuple[Item, ...] = ()
    commit: str | None = None
    warnings: tuple[str, ...] = ()
    still_needed: int | None = None
    """After an approval that was not the last, the fewest further people who must approve."""
    passed_over: tuple[PassedOver, ...] = ()
    """The files of an applied folder that nothing used."""


@dataclass(frozen=True, kw_only=True)
class ProposedWorkflow:
    """An answer that was turned into a workflow."""

    operation: str
    """The id to call, once it is approved."""
    proposal: str | None
    """The id to approve. None if the catalog already serves exactly this."""
    code: str
    operations: tuple[str, ...]
    """All that the code may call."""
    example: Mapping[str, Any]
    """The inputs with which it gave the run's answer. They are the customer's, and are not stored."""
    document: str
    """The workflow as Arazzo, to keep with the catalog's other sources."""
    tries: int


@dataclass(frozen=True, kw_only=True)
class Synced:
    source: str
    api: str | None
    status: SyncStatus
    version: int | None = None
    proposal: str | None = None
    message: str = ""
    reason: str = field(default="", compare=False)
    """Why a new version was published at once, or was left for a reviewer."""


@dataclass(frozen=True, kw_only=True)
class SyncOutcome:
    """What a sync found for one source, and where that stands today."""

    found: Synced
    state: SyncState
    """That of the version. A source that gave none is `unresolved` until a later sync reads it."""
    before: int | None = None
    """The version that was served until then."""
    proposal: Proposal | None = None
    """As it is now, without its items."""
    changes: tuple[Change, ...] | None = None
    """None if there is nothing to compare, or it was not asked for."""


@dataclass(frozen=True, kw_only=True)
class SyncReport:
    id: str
    started_at: datetime
    seconds: float
    actor: str | None
    revision: int
    ok: bool
    """False if a source failed or was held."""
    sources: tuple[Synced, ...]


@dataclass(frozen=True, kw_only=True)
class VersionInfo:
    api: str
    number: int
    hash: str
    spec_hash: str
    created_at: datetime
    proposed_by: str | None
    state: Literal["served", "replaced", "unpublished", "declined"]
    deprecated: bool
