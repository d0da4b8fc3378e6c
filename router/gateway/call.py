"""One call: what the caller asked for, which never changes, and the history of what has happened to it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from router.audit import Event, new_id
from router.audit.customers import naming
from router.catalog import Entry, Revision
from router.exact.exactjson import storable
from router.gateway.choosing import Offer
from router.gateway.mapping import CapabilityMapping
from router.gateway.preparation import PreparedRequest, StoredRequest
from router.model import iris
from router.model.call_context import CallContext
from router.model.caller import Caller
from router.model.errors import RouterError
from router.model.governance import Approval, Decision
from router.model.options import Options
from router.model.results import Attempt
from router.model.runs import RunScope
from router.model.vocabulary import Capability
from router.policy import CallerAccess
from router.privacy import classes_in


@dataclass(frozen=True, kw_only=True)
class Route:
    """One provider's way to serve a call."""

    entry: Entry
    why: str = ""
    """Why this provider has its place in the order."""
    mapping: CapabilityMapping | None = None
    """Set if the call names a capability."""
    stored: StoredRequest | None = None
    """Set if the request was made earlier, and must go exactly as it was."""
    approval: Approval | None = None
    """The approval that sending uses up."""

    @property
    def writes(self) -> bool:
        return self.entry.operation.effect == "write"


@dataclass(frozen=True, kw_only=True)
class AuthorizedRequest:
    """A request that policy has not denied. A retry sends it again, generated values included."""

    route: Route
    prepared: PreparedRequest
    decision: Decision
    needs_approval: bool
    """True if a person must approve it, and none has."""
    over_total: str | None = None
    """Why a total holds it for approval, if one does."""


@dataclass(frozen=True, kw_only=True)
class EarlierWrite:
    """A write under the call's idempotency key that was sent before, and may have been applied."""

    call_ids: Sequence[str]
    first_sent_at: int
    request: StoredRequest | None
    """None once it has been erased."""
    error: RouterError
    """What the caller is told unless sending it again succeeds."""


@dataclass(frozen=True)
class Confirmed:
    """The user's confirmation of a write."""

    id: str
    model_run: str | None
    """The model's run that asked for it."""


@dataclass(frozen=True)
class WorkflowStep:
    """Marks a call as a workflow's step. Its reply is not masked for a model, since the workflow's own result is."""

    id: str
    checkpoint: Callable[[Connection], None]
    """Saves the run in the transaction that claims the step's key, or raises if the run may not go on."""


class History:
    """What has happened to a call so far. Only these methods change it."""

    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.offers: Sequence[Offer] = ()
        self.exchange_rates: Mapping[str, Decimal] = {}
        self.issuer: str | None = None
        """Set if the providers were narrowed to those of one issuer."""
        self.marked: Sequence[tuple[str, Any]] = ()
        """For a capability, the class and the value of each marked field in its provider's reply."""
        self.last_body = b""
        """If a model directs the call, the body of the latest reply. It is not scrubbed."""
        self.requests = 0
        """How many intents were recorded."""
        self.customers: list[str] = []
        """The ids of the customers that its requests name."""
        self.approval_requested = False
        self.confirmation_requested = False
        self.write_sent = False
        self.write_began_at: int | None = None
        self.unknown_outcome: RouterError | None = None
        self.passed_over: list[dict[str, str]] = []
        """The providers that were passed over since the last record, as the next record will name them."""
        self.decisions: dict[str, tuple[Decision, Mapping[str, Any]]] = {}
        """By operation, each policy decision since the last record, with the facts that it rests on."""
        self.url: str | None = None
        """For a workflow's step, the URL of its first request, without secrets."""
        self.used: Sequence[Entry] = ()
        """For a workflow that a model called, the operations that it may use."""
        self.quoted: Sequence[tuple[str, Any]] = ()
        """For such a workflow, the personal values that its last step sent, which an error may quote."""

    def note_url(self, url: str) -> None:
        self.url = url

    def note_step(self, step: "History") -> None:
        self.attempts += step.attempts
        self.customers += step.customers

    def note_workflow(
        self, used: Sequence[Entry], marked: Sequence[tuple[str, Any]], quoted: Sequence[tuple[str, Any]]
    ) -> None:
        self.used, self.marked, self.quoted = used, marked, quoted

    def note_offers(self, offers: Sequence[Offer], exchange_rates: Mapping[str, Decimal]) -> None:
        self.offers = offers
        self.exchange_rates = exchange_rates

    def note_marked(self, marked: Sequence[tuple[str, Any]]) -> None:
        self.marked = marked

    def note_body(self, body: bytes) -> None:
        self.last_body = body

    def note_issuer(self, issuer: str) -> None:
        self.issuer = issuer

    def note_customers(self, ids: Sequence[str]) -> None:
        self.customers += ids

    def note_decision(self, operation: str, decision: Decision, facts: Mapping[str, Any]) -> None:
        self.decisions[operation] = decision, facts

    def note_passed_over(self, operation: str, error: RouterError, why: str) -> None:
        attempt = Attempt(operation=operation, outcome=error.code, reason=error.message, why=why, sent=False)
        self.attempts.append(attempt)
        details = {"operation": operation, "outcome": error.code}
        # Only a message about the arguments can hold a personal value.
        if error.code != "invalid_arguments":
            details["reason"] = error.message
        if cause := error.details.get("cause"):
            details["cause"] = cause
        self.passed_over.append(details)

    def note_write_begins(self, now: int) -> None:
        self.write_began_at = now

    def note_intent_recorded(self) -> None:
        self.requests += 1
        self.passed_over.clear()
        self.decisions.clear()

    def note_attempt(self, attempt: Attempt, *, writes: bool) -> None:
        self.attempts.append(attempt)
        self.write_sent |= writes and attempt.sent

    def note_unknown_outcome(self, error: RouterError) -> None:
        self.unknown_outcome = error

    def note_approval_requested(self) -> None:
        self.approval_requested = True

    def note_confirmation_requested(self) -> None:
        self.confirmation_requested = True


@dataclass(frozen=True, kw_only=True)
class Call:
    """One use of `call_api` or `resume`, across all its providers, retries and pages."""

    access: CallerAccess
    name: str
    """The operation or capability, as the caller wrote it."""
    arguments: Mapping[str, Any]
    options: Options
    run: RunScope
    deadline: float
    """On the monotonic clock."""
    id: str = field(default_factory=new_id)
    approval: Approval | None = None
    """The approval under which it is made."""
    approved_request: StoredRequest | None = None
    """Set if it resumes an approval, or sends what a user confirmed."""
    confirmed: Confirmed | None = None
    key: str | None = None
    """The hash of its idempotency key."""
    request_hash: str | None = None
    earlier: EarlierWrite | None = None
    parts: Mapping[str, str] = field(default_factory=dict)
    """If it is one of the calls that gather a list: the id of each of them, by issuer."""
    shared_context: CallContext | None = None
    """The policy context of all the calls that gather one list, so that none is judged by what the others read."""
    resolved: Sequence[tuple[str, Any]] = ()
    """The class and the value of each token that its arguments held."""
    classes_in_files: frozenset[str] = frozenset()
    """The personal classes that the sealed files in its arguments may hold."""
    filled: Sequence[Any] = ()
    """The values of the inputs that the caller's attributes filled."""
    workflow_run: str | None = None
    """The run of a workflow that it carries on, or of which it is a step. Its arguments then hold no tokens."""
    step: WorkflowStep | None = None
    history: History = field(default_factory=History)

    @property
    def caller(self) -> Caller:
        return self.access.caller

    @property
    def revision(self) -> Revision:
        return self.access.revision

    @property
    def identity(self) -> list[Any]:
        """What makes this the same request as another: its name, its arguments and any issuer."""
        return [self.name, self.arguments, *filter(None, [self.options.issuer])]

    @property
    def carried_classes(self) -> frozenset[str]:
        """The personal classes that reached its arguments as tokens or in sealed files."""
        return self.classes_in_files.union(name for name, _ in self.resolved)

    @property
    def asking_run(self) -> RunScope:
        """The run that chose this call. For a confirmed write that is the model's run, though the host sends it."""
        return replace(self.run, model_run=self.confirmed.model_run) if self.confirmed else self.run

    @property
    def remaining_s(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def unsettled(self) -> RouterError | None:
        """The error of a write whose outcome is unknown. Only a success can take its place."""
        return self.history.unknown_outcome or (self.earlier.error if self.earlier else None)

    @property
    def is_bound_to_provider(self) -> bool:
        """True once a write may have reached its provider, after which no other provider may be tried."""
        return self.history.write_sent or self.earlier is not None

    @cached_property
    def context(self) -> CallContext:
        """What policy knows of it beside its facts. Its arguments are fixed, so later reads cannot be in them."""
        known = self.shared_context or self.access.read_so_far()
        if not self.access.policy.reads_carries:
            return known
        # An argument with no JSON form is refused anyway, and may refer to itself.
        arguments = self.arguments if isinstance(self.arguments, Mapping) else {}
        recognised = classes_in({name: storable(value) for name, value in arguments.items()})
        return known | CallContext(carries=self.carried_classes.union(recognised))

    def decide(self, entry: Entry, facts: Mapping[str, Any]) -> Decision:
        """Ask policy about one operation, and keep the decision for the next record."""
        decision = self.access.decide(entry, facts, self.context)
        self.history.note_decision(entry.operation.id, decision, facts)
        return decision

    def decision_details(self) -> dict[str, Any]:
        """Return what the next record must say in the clear about the decisions that led to it."""
        history = self.history
        details: dict[str, Any] = {
            "roles": sorted(self.caller.roles),
            "decisions": {operation: decision for operation, (decision, _) in history.decisions.items()},
            "passed_over": list(history.passed_over),
        }
        if history.decisions and (context := self.access.policy.context_for_audit(self.context)):
            details["context"] = context
        if self.run.id and not self.run.is_vouched:
            details["run_vouched"] = False
        if history.issuer:
            details["issuer"] = history.issuer
        if self.parts and not history.requests:
            details["parts"] = dict(self.parts)
        if history.offers and not history.requests:
            options = self.options.model_dump(
                exclude_unset=True, exclude={"continue_from", "idempotency_key", "intent", "select", "timeout_s"}
            )
            details |= {"offers": history.offers, "options": options, "exchange_rates": history.exchange_rates}
        return details

    def personal_details(self) -> dict[str, Any]:
        """Return the personal values that those decisions rest on, and the customers that the call names."""
        facts = {operation: storable(facts) for operation, (_, facts) in self.history.decisions.items()}
        return naming({"attributes": self.caller.attributes, "facts": facts}, self.history.customers)

    def event(self, kind: str, entry: Entry | None, details: dict[str, Any], **columns: Any) -> Event:
        """Return an audit event of this call."""
        if entry:
            operation = entry.operation
            columns |= {"api": operation.api, "version": operation.version, "operation": operation.id}
            details = {"node": iris.operation_iri(operation.id), **details}
        if self.confirmed:
            details = {**details, "confirmation": self.confirmed.id}
        if self.workflow_run:
            details = {**details, "workflow_run": self.workflow_run} | ({"step": self.step.id} if self.step else {})
        if self.earlier and kind != "reconcile":
            details = {**details, "first": self.earlier.call_ids[0]}
        return Event(
            kind=kind,
            call_id=self.id,
            run_id=self.run.id,
            trace_id=self.run.trace_id,
            agent=self.caller.agent,
            user=self.caller.user,
            revision=self.revision.number,
            details=details,
            **columns,
        )

    def writers(self, target: Entry | Capability | None) -> list[Entry]:
        """Return those of the operations that could serve this call which change something."""
        entries = self.access.providers(target.name) if isinstance(target, Capability) else [target]
        return [entry for entry in entries if entry and entry.operation.effect == "write"]
