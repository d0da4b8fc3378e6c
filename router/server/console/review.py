"""Review of the versions and calls that wait for a person."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response

from router.model.errors import RouterError
from router.model.governance import Approval
from router.server.console.pages import AsApprover, AsReviewer, FormText, Offset, Visit

routes = APIRouter(prefix="/review")
_PAGE = 50
Verdict = Annotated[Literal["approve", "reject"], Form()]


@routes.get("")
def waiting(visit: AsReviewer, decided: bool = False, offset: Offset = 0) -> Response:
    return _waiting(visit, decided, offset, revealed=False)


@routes.post("")
def reveal_waiting(visit: AsApprover, decided: bool = False, offset: Offset = 0) -> Response:
    return _waiting(visit, decided, offset, revealed=True)


@routes.get("/changes/{proposal_id}")
def change(visit: AsReviewer, proposal_id: str) -> Response:
    return _change(visit, proposal_id, None)


@routes.post("/changes/{proposal_id}")
def decide_change(visit: AsApprover, proposal_id: str, verdict: Verdict, reason: FormText = "") -> Response:
    review, approver = visit.router.review, visit.identity.as_approver
    try:
        if verdict == "approve":
            done = review.approve(proposal_id, reason=reason.strip(), **approver)
            message = _counted(done.still_needed) or f"You approved the change. It is in revision {done.revision}."
        else:
            review.reject(proposal_id, reason=reason, **approver)
            message = "You rejected the change."
    except RouterError as error:
        return _change(visit, proposal_id, error, reason)
    return visit.go("review", "changes", proposal_id, message=message)


@routes.post("/changes/{proposal_id}/withdraw")
def withdraw_change(visit: AsReviewer, proposal_id: str, reason: FormText = "") -> Response:
    who = visit.identity
    try:
        visit.router.review.withdraw(proposal_id, reason=reason.strip(), actor=who.name, user=who.caller.user)
    except RouterError as error:
        return _change(visit, proposal_id, error, reason)
    return visit.go("review", "changes", proposal_id, message="You withdrew the change. Nothing was published.")


@routes.get("/calls/{approval_id}")
def call(visit: AsApprover, approval_id: str) -> Response:
    return _call(visit, visit.router.inventory.approval(approval_id), revealed=False, error=None)


@routes.post("/calls/{approval_id}/reveal")
def reveal_call(visit: AsApprover, approval_id: str) -> Response:
    """A form, since reading the arguments is recorded, and any site or prefetcher can follow a link."""
    return _revealed_call(visit, approval_id, None)


@routes.post("/calls/{approval_id}")
def decide_call(visit: AsApprover, approval_id: str, verdict: Verdict, reason: FormText = "") -> Response:
    approvals, approver = visit.router.approvals, visit.identity.as_approver
    try:
        if verdict == "approve":
            done = approvals.approve(approval_id, reason=reason.strip(), **approver)
            message = _counted(done.still_needed) or "You approved the call. Its agent can now make it, once."
        else:
            approvals.reject(approval_id, reason=reason, **approver)
            message = "You rejected the call."
    except RouterError as error:
        return _revealed_call(visit, approval_id, error, reason)
    return visit.go("review", "calls", approval_id, message=message)


def _counted(still_needed: int | None) -> str | None:
    return f"Your approval is recorded. It needs {still_needed} more." if still_needed else None


def _waiting(visit: Visit, decided: bool, offset: int, *, revealed: bool) -> Response:
    state = None if decided else "pending"
    proposals = visit.router.review.list(state, limit=_PAGE + 1, offset=offset)
    calls = visit.router.approvals.list(state, limit=_PAGE + 1, offset=offset)
    more = offset + _PAGE if max(len(proposals), len(calls)) > _PAGE else None
    calls = calls[:_PAGE]
    if revealed:
        calls = visit.router.approvals.summarise(*(call.id for call in calls), actor=visit.identity.name)
    shown: dict[str, Any] = {"decided": decided, "offset": offset, "more": more, "revealed": revealed}
    return visit.page("review.html", proposals=proposals[:_PAGE], calls=calls, **shown)


def _change(visit: Visit, proposal_id: str, error: RouterError | None, reason: str = "") -> Response:
    proposal = visit.router.review.show(proposal_id)
    choices = visit.router.review.choices(proposal_id, **visit.identity.as_approver)
    return visit.page("change.html", proposal=proposal, choices=choices, error=error, reason=reason)


def _revealed_call(visit: Visit, approval_id: str, error: RouterError | None, reason: str = "") -> Response:
    approval = visit.router.approvals.show(approval_id, actor=visit.identity.name, user=visit.identity.caller.user)
    return _call(visit, approval, revealed=True, error=error, reason=reason)


def _call(visit: Visit, approval: Approval, **shown: Any) -> Response:
    choices = visit.router.approvals.choices(approval.id, **visit.identity.as_approver)
    return visit.page("call.html", approval=approval, choices=choices, **shown)
