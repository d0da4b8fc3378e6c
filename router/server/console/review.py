"""Review of the versions and calls that wait for a person."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response

from router.model.errors import RouterError
from router.server.console.pages import AsApprover, AsReviewer, Visit

routes = APIRouter(prefix="/review")
_PAGE = 50
Verdict = Annotated[Literal["approve", "reject"], Form()]
Reason = Annotated[str, Form()]


@routes.get("")
def waiting(visit: AsReviewer, decided: bool = False, offset: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Response:
    state = None if decided else "pending"
    proposals = visit.router.review.list(state, limit=_PAGE + 1, offset=offset)
    calls = visit.router.approvals.list(state, limit=_PAGE + 1, offset=offset)
    more = offset + _PAGE if max(len(proposals), len(calls)) > _PAGE else None
    return visit.page("review.html", proposals=proposals[:_PAGE], calls=calls[:_PAGE], decided=decided, more=more)


@routes.get("/changes/{proposal_id}")
def change(visit: AsReviewer, proposal_id: str) -> Response:
    return _change(visit, proposal_id, None)


@routes.post("/changes/{proposal_id}")
def decide_change(visit: AsApprover, proposal_id: str, verdict: Verdict, reason: Reason = "") -> Response:
    try:
        if verdict == "approve":
            visit.router.review.approve(proposal_id, **visit.identity.as_approver)
        else:
            visit.router.review.reject(proposal_id, reason=reason, **visit.identity.as_approver)
    except RouterError as error:
        return _change(visit, proposal_id, error, reason)
    return visit.go("review", "changes", proposal_id)


@routes.get("/calls/{approval_id}")
def call(visit: AsApprover, approval_id: str) -> Response:
    return visit.page("call.html", approval=visit.router.inventory.approval(approval_id), revealed=False, error=None)


@routes.post("/calls/{approval_id}/reveal")
def reveal_call(visit: AsApprover, approval_id: str) -> Response:
    """A form, since reading the arguments is recorded, and any site or prefetcher can follow a link."""
    return _revealed_call(visit, approval_id, None)


@routes.post("/calls/{approval_id}")
def decide_call(visit: AsApprover, approval_id: str, verdict: Verdict, reason: Reason = "") -> Response:
    approvals, approver = visit.router.approvals, visit.identity.as_approver
    try:
        if verdict == "approve":
            approvals.approve(approval_id, reason=reason.strip() or None, **approver)
        else:
            approvals.reject(approval_id, reason=reason, **approver)
    except RouterError as error:
        return _revealed_call(visit, approval_id, error, reason)
    return visit.go("review", "calls", approval_id)


def _change(visit: Visit, proposal_id: str, error: RouterError | None, reason: str = "") -> Response:
    proposal = visit.router.review.show(proposal_id)
    return visit.page("change.html", proposal=proposal, error=error, reason=reason)


def _revealed_call(visit: Visit, approval_id: str, error: RouterError | None, reason: str = "") -> Response:
    approval = visit.router.approvals.show(approval_id, actor=visit.identity.name, user=visit.identity.caller.user)
    return visit.page("call.html", approval=approval, revealed=True, error=error, reason=reason)
