"""What compliance queries return."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, TypedDict

from router.model.governance import Decision

Format = Literal["table", "json", "jsonl", "csv", "turtle"]
Bound = datetime | date | str
"""One end of a period. Unlike a `Moment`, it is never a revision."""


ReportName = Literal["callers", "spend", "payments", "denials", "deprecated", "reach", "sequences"]
Period = Literal["day", "month", "year", "all"]


class Scope(TypedDict, total=False):
    """The period, agent, user and API that a report or a simulation covers."""

    since: Bound | None
    until: Bound | None
    """The first moment left out. A date means its first moment, and both are UTC unless they name a zone."""
    agent: str | None
    user: str | None
    api: str | None


class AuditFilters(Scope, total=False):
    """The filters of an audit listing. A record must meet each that is given."""

    by: str | None
    """The actor: whoever approved, changed, revealed or signed in. Case does not matter."""
    version: int | None
    operation: str | None
    kind: str | list[str] | None
    outcome: str | None
    value: str | int | Decimal | None
    """A number, a word or a phrase among the record's personal values, such as its arguments.

    The records that say how those calls ended are found too.
    """
    customer: str | int | None
    """The id of a customer. It finds every record of each call about them."""
    call_id: str | None
    run_id: str | None
    trace_id: str | None
    last: int | None


Filters = AuditFilters
"""Its name in release 0.1.0, whose programs import it from here."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """One agent's requests to one operation, for one user."""

    agent: str
    user: str | None
    operation: str
    version: int
    requests: int
    """Those that left, or may have. Each retry and page is one."""
    succeeded: int
    first: datetime
    last: datetime


@dataclass(frozen=True, kw_only=True)
class DeprecatedUsage(Usage):
    why: Literal["deprecated", "superseded"]
    """`superseded` if the caller pinned a version that was no longer the one served."""
    sunset: date | None


@dataclass(frozen=True, kw_only=True)
class RepeatedSequence:
    """Operations that several runs called one after the other."""

    runs: int
    agents: tuple[str, ...]
    last: datetime
    last_run_id: str
    operations: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Spend:
    """What one agent's requests to one API cost in one currency, at the prices of their day."""

    agent: str
    api: str
    amount: Decimal | None
    """None, as is the currency, for requests whose manifest gave no price."""
    currency: str | None
    requests: int
    unconfirmed: int
    """Those of them with no recorded outcome. They are counted, since they may have left."""


@dataclass(frozen=True, kw_only=True)
class MoneyMoved:
    """What one agent paid for one user through one API, in one currency and period."""

    period: str
    """In UTC, such as `2031-03-04`, `2031-03`, `2031` or `all`."""
    agent: str
    user: str | None
    api: str
    currency: str | None
    """None, as are both sums, for the payments whose amount was erased or never given."""
    applied: Decimal | None
    applied_payments: int
    unknown: Decimal | None
    """The sum of the payments whose outcome is not known yet."""
    unknown_payments: int
    erased: int
    """How many of these payments have had their amount erased."""


@dataclass(frozen=True, kw_only=True)
class UnsettledRequest:
    """What a provider needs in order to find a request whose outcome is unknown. It holds personal values."""

    call_id: str
    operation: str
    server: str | None
    sent_at: tuple[datetime, ...]
    """When each try began."""
    idempotency_header: str | None
    idempotency_key: str | None
    """As the provider got it, which is not the key that the caller chose."""
    amount: str | None
    payee: str | None
    arguments: Mapping[str, Any]
    bound: Mapping[str, Any]
    """The values that the router set, such as a request id."""
    erased: bool


@dataclass(frozen=True, kw_only=True)
class Denial:
    at: datetime
    agent: str
    user: str | None
    operation: str | None
    by: Literal["policy", "person", "router"]
    rules: tuple[str, ...]
    reason: str
    call_id: str


@dataclass(frozen=True, kw_only=True)
class Reach:
    """The most that today's policy lets one kind of caller do with one operation."""

    agent: str | None
    """None stands for any agent."""
    roles: tuple[str, ...]
    source: Literal["log", "key", "policy"]
    operation: str
    answer: Literal["allowed", "needs_approval", "depends"]
    depends_on: tuple[str, ...]
    """Such as `facts.amount` or `attributes`. Beside `needs_approval`, what could lift that need."""
    rules: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DisclosedRecord:
    """An audit record as its customer may see it. It names no user, approver or other member of staff."""

    at: datetime
    id: str
    kind: str
    call_id: str | None
    agent: str | None
    operation: str | None
    outcome: str | None
    values: Mapping[str, Any]
    withheld: str | None
    """Why its personal values are left out, if they are."""


@dataclass(frozen=True, kw_only=True)
class SubjectAccess:
    """What the audit log holds about one customer."""

    customer: str
    made_at: datetime
    records: tuple[DisclosedRecord, ...]
    not_covered: tuple[str, ...]
    """What a search by customer cannot find."""


@dataclass(frozen=True, kw_only=True)
class Chapter:
    """One audit record of a `Story` or a `Run`, put into sentences."""

    at: datetime
    kind: str
    sentences: tuple[str, ...]
    record_id: str
    call_id: str | None
    operation: str | None = None
    outcome: str | None = None
    instead_of: str | None = None
    """For a request that is a fallback, the operation that the call tried before it."""
    personal: Mapping[str, Any] | None = None
    erased: bool = False
    """Its personal values were asked for, and are gone."""


@dataclass(frozen=True, kw_only=True)
class Story:
    """The account of one call, from its audit records."""

    agent: str | None
    user: str | None
    operation: str | None
    result: str
    call_ids: tuple[str, ...]
    """Several if the call was resumed after an approval, or repeated under its idempotency key."""
    chapters: tuple[Chapter, ...]
    run_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """What an agent did under one run id, oldest first."""

    id: str
    agent: str | None
    user: str | None
    chapters: tuple[Chapter, ...]
    more: str | None
    """If the run goes on, what to pass as `after`."""


@dataclass(frozen=True, kw_only=True)
class Activity:
    """Totals for equal steps of time, each under the UTC label of its start."""

    step: str
    calls: Mapping[str, int]
    denials: Mapping[str, int]
    spend: Mapping[str, Mapping[str, Decimal]]
    """By currency."""
    cut_at: datetime | None
    """If the period has too many records to read, the time of the oldest that was read."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The result of one decision, with the rules that made it."""

    result: str
    """`unknown` if the record does not hold what the decision needs."""
    rules: tuple[str, ...] = ()
    why: str = ""

    @classmethod
    def of(cls, decision: Decision) -> "Finding":
        return cls(result=decision.verdict, rules=decision.rules, why=decision.reason)


@dataclass(frozen=True, kw_only=True)
class Check:
    """One decision: as it was recorded, as that day's revision makes it again, and as today's would."""

    stage: Literal["find", "eligibility", "policy", "provider"]
    subject: str
    revision: int
    recorded: Finding
    replayed: Finding
    today: Finding

    @property
    def same(self) -> bool:
        return (self.recorded.result, self.recorded.rules) == (self.replayed.result, self.replayed.rules)


@dataclass(frozen=True, kw_only=True)
class Replay:
    verdict: Literal["same", "different", "cannot_be_replayed"]
    today: Literal["same", "different", "unknown"]
    today_revision: int
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    """What could not be replayed, and why."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """A past decision that a draft would make otherwise."""

    at: datetime
    call_id: str
    agent: str
    user: str | None
    operation: str
    recorded: Finding
    in_force: Finding
    """By today's rules, which may have changed it already."""
    draft: Finding


@dataclass(frozen=True, kw_only=True)
class Simulation:
    decisions: int
    """How many past decisions were met. A call has one for each provider that it considered."""
    changed: int
    changes: tuple[Change, ...]
    """The oldest, up to the limit."""
    undecided: Mapping[str, int]
    """How many could not be made again, by cause."""
    warnings: tuple[str, ...]
