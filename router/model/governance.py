"""What policy, approvals and suspensions return."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

Verdict = Literal["allowed", "needs_approval", "denied", "hidden"]
ApprovalState = Literal["pending", "approved", "rejected", "used", "expired"]
Suspendable = Literal["api", "operation", "agent"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Whether one caller may make one call, and why."""

    verdict: Verdict
    """`hidden` if the caller may not even discover the operation."""
    rules: tuple[str, ...]
    """The policies that decided. None do when a call is denied because nothing permits it."""
    reason: str


@dataclass(frozen=True, kw_only=True)
class PolicyReport:
    revision: int
    rules: tuple[str, ...]
    warnings: tuple[str, ...]
    proposal: str | None = None
    """The id to approve, where publishing takes a second person."""


@dataclass(frozen=True, kw_only=True)
class Rejection:
    """An approval that a person refused."""

    id: str
    decided_by: str | None
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class Consent:
    """One person's approval of a call or a proposal, which may need more."""

    actor: str
    user: str | None
    """The person behind `actor`, if that is the name of a key or a desk."""
    roles: tuple[str, ...]
    at: datetime
    reason: str | None = None
    shown: bool | None = None
    """For a call, whether this person had been shown its arguments."""

    @property
    def name(self) -> str:
        return self.actor if self.user in (None, self.actor) else f"{self.actor} ({self.user})"


@dataclass(frozen=True, kw_only=True)
class ApproverChoices:
    """What one person may do now about a call or a proposal that waits."""

    approve: bool = False
    reject: bool = False
    withdraw: bool = False
    """Only a proposal can be withdrawn, and only by its proposer."""
    why_not: str | None = None
    """Why they may not approve it, while others still can."""


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A call that waits, or waited, for a person."""

    id: str
    state: ApprovalState
    agent: str
    user: str | None
    operation: str
    version: int
    why: str
    call_id: str
    created_at: datetime
    expires_at: datetime
    decided_by: str | None
    reason: str | None
    request: Mapping[str, Any] | None = None
    """The arguments, bound values and facts. They are personal, so only `show` gives them."""
    rejected_before: tuple[Rejection, ...] = ()
    """While it is open: the latest rejections of the same call, or of one by this caller with the same facts."""
    approved_by: tuple[Consent, ...] = ()
    still_needed: int | None = None
    """The fewest further people who must approve. None until one has, since it may depend on who does."""
    amount: str | None = None
    """Such as `2500.10 GBP`. Only `show` gives this and the fields below; `summarise` gives this and `payee`."""
    payee: str | None = None
    intent: str | None = None
    """What the agent says that the call is for. Nothing checks it."""
    question: str | None = None
    """What the user asked, if the call was made within `ask`."""


@dataclass(frozen=True, kw_only=True)
class ApprovalStatus:
    """What an agent may know of its own approval."""

    id: str
    state: ApprovalState
    operation: str
    expires_at: datetime
    approvals: int
    """How many people have approved it."""
    still_needed: int | None
    """The fewest further people who must. None until one has."""
    reason: str | None
    """Why it was rejected, if it was."""


@dataclass(frozen=True, kw_only=True)
class Suspension:
    kind: Suspendable
    name: str
    actor: str | None
    reason: str
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class TotalUsage:
    """How much of one total an agent, a user, a run or a payee has used."""

    limit: str
    """As it is written, such as `2000 GBP/day`."""
    per: str
    api: str | None
    beyond: str
    """What happens to a payment that would exceed it: `approval` or `deny`."""
    holder: str | None
    """None for a total that nobody who can be listed has used. A payee is listed only if it is named."""
    currency: str
    most: Decimal
    used: Decimal
    """Approved payments can take it past `most`."""
    unsettled: Decimal
    """The part of `used` whose outcome is not known, and which counts until it is."""
    left: Decimal
