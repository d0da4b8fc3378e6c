"""The state of one call, across its providers, retries and pages."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from router.audit import Event, new_id
from router.catalog import Entry, Revision
from router.exact.exactjson import content_hash, storable
from router.gateway.choosing import Offer
from router.gateway.mapping import CapabilityMapping
from router.gateway.paging import Pages
from router.gateway.preparation import PreparedRequest
from router.model import iris
from router.model.caller import Caller
from router.model.errors import RouterError
from router.model.governance import Approval, Decision
from router.model.options import Options
from router.model.results import Attempt
from router.model.runs import Run
from router.policy import CallerAccess


@dataclass(kw_only=True, eq=False)
class Route:
    """One provider's way to serve the call."""

    entry: Entry
    why: str
    translation: CapabilityMapping | None = None
    prepared: PreparedRequest | None = None
    """The next request. A retry sends it again, generated values included."""
    decision: Decision | None = None
    approval: Approval | None = None
    """What sending it uses up."""
    repeats: bool = False
    """It sends an earlier request again under its idempotency key, so that is no second use of an approval."""
    held: bool = False
    """A model's earlier write to this operation was held or denied, so this one waits whatever policy says."""
    pages: Pages | None = None
    redirects: int = 0
    retries: int = 0
    """Counted anew for each page."""
    faulted: bool = False
    renewed: bool = False
    """Its credential was refused once, and read again."""

    @property
    def waits(self) -> bool:
        """A person must approve it, and none has."""
        needs_approval = self.held or bool(self.decision and self.decision.verdict == "needs_approval")
        return needs_approval and not (self.approval or self.repeats)

    @property
    def writes(self) -> bool:
        return self.entry.operation.effect == "write"


class Setback(Exception):
    """One route failed, for now or for good."""

    def __init__(self, error: RouterError, *, again_in_s: float | None = None) -> None:
        self.error = error
        self.again_in_s = again_in_s
        """The least time to wait before trying the route again; None if that would be useless or unsafe."""


@dataclass(kw_only=True)
class Call:
    sight: CallerAccess
    caller: Caller
    name: str
    """The operation or capability, as the caller wrote it."""
    arguments: Mapping[str, Any]
    options: Options
    run: Run
    deadline: float
    id: str = field(default_factory=new_id)
    key: str | None = None
    """The hash of the caller's idempotency key."""
    request_hash: str | None = None
    ask_id: str | None = None
    """Set for a write that is made within an `ask`."""
    earlier_tries: list[str] = field(default_factory=list)
    """The ids of the calls that sent this write before, under the same key."""
    first_sent_at: int | None = None
    """When this write was first sent, by this call or an earlier try."""
    approval: Approval | None = None
    attempts: list[Attempt] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    exchange_rates: Mapping[str, Decimal] = field(default_factory=dict)
    """Those by which the offers were compared."""
    requests: int = 0
    """How many intents were recorded."""
    asked: bool = False
    """A request for approval was recorded."""
    arrived: bool = False
    """A write may have reached its provider, so no other provider may be tried."""
    unsettled: RouterError | None = None
    """A write's outcome is unknown. Only a success can change that."""
    unrecorded: list[dict[str, str]] = field(default_factory=list)
    """Those passed over since the last record, as the next will name them."""
    decisions: list[tuple[str, Decision, Mapping[str, Any]]] = field(default_factory=list)
    """Not yet recorded: each operation that policy was asked about, its answer, and the facts."""

    @property
    def revision(self) -> Revision:
        return self.sight.revision

    def decide(self, entry: Entry, facts: Mapping[str, Any]) -> Decision:
        decision = self.sight.decide(entry, facts)
        self.decisions.append((entry.operation.id, decision, facts))
        return decision

    def recorded(self) -> None:
        self.unrecorded.clear()
        self.decisions.clear()

    def grounds(self) -> dict[str, Any]:
        """The personal values that the decisions rest on."""
        return {
            "attributes": self.caller.attributes,
            "facts": {name: storable(facts) for name, _, facts in self.decisions},
        }

    @property
    def remaining_s(self) -> float:
        return self.deadline - time.monotonic()

    def hold_names(self, entry: Entry) -> list[str]:
        """Name what a hold on this write covers: its operation, and the other providers of its capabilities."""
        run = (self.caller.agent, self.caller.user, self.run.model_run)
        return [content_hash([*run, name]) for name in (entry.operation.id, *entry.operation.provides)]

    def pass_over(self, operation: str, error: RouterError, why: str) -> None:
        attempt = Attempt(operation=operation, outcome=error.code, reason=error.message, why=why, sent=False)
        self.attempts.append(attempt)
        said = {"operation": operation, "outcome": error.code}
        # Only a message about the arguments can hold a personal value.
        if error.code != "invalid_arguments":
            said["reason"] = error.message
        if cause := error.details.get("cause"):
            said["cause"] = cause
        self.unrecorded.append(said)

    def choice(self) -> dict[str, Any]:
        """What the next record must say of how it came to be."""
        said: dict[str, Any] = {
            "roles": sorted(self.caller.roles),
            "decisions": {operation: decision for operation, decision, _ in self.decisions},
            "passed_over": list(self.unrecorded),
        }
        if self.offers and not self.requests:
            options = self.options.model_dump(exclude_unset=True, exclude={"idempotency_key", "select", "timeout_s"})
            said |= {"offers": self.offers, "options": options, "exchange_rates": self.exchange_rates}
        return said

    def event(self, kind: str, entry: Entry | None, details: dict[str, Any], **more: Any) -> Event:
        if entry:
            operation = entry.operation
            more |= {"api": operation.api, "version": operation.version, "operation": operation.id}
            details = {"node": iris.operation_iri(operation.id), **details}
        if self.earlier_tries and kind != "reconcile":
            details = {**details, "first": self.earlier_tries[0]}
        return Event(
            kind=kind,
            call_id=self.id,
            run_id=self.run.id,
            trace_id=self.run.trace_id,
            agent=self.caller.agent,
            user=self.caller.user,
            revision=self.revision.number,
            details=details,
            **more,
        )
