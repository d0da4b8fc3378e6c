"""Review, approvals, suspensions and the runs of workflows."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Depends, Response

from router.model.changes import Proposal, ProposalState, Submission
from router.model.governance import Approval, ApprovalState, Suspendable, Suspension
from router.model.identity import Identity
from router.model.workflow_runs import WorkflowRun, WorkflowRunState
from router.server.access import Admin, Approver, TheRouter, require_role
from router.server.rest import common
from router.server.rest.common import Body, Page, Paging, Text, json_response

routes = common.routes("oversight")
Reviewer = Annotated[Identity, Depends(require_role("admin", "approver"))]


class ConsentBody(Body):
    reason: str | None = None


class Refusal(Body):
    reason: str


class NewSuspension(Body):
    kind: Suspendable
    name: Text
    reason: str


@routes.get("/proposals", response_model=Page[Proposal])
def list_proposals(
    router: TheRouter, _: Reviewer, page: Paging, state: Literal[ProposalState, "all"] = "pending"
) -> Response:
    return page.read(partial(router.review.list, None if state == "all" else state))


@routes.get("/proposals/{id}", response_model=Proposal)
def show_proposal(router: TheRouter, _: Reviewer, id: Text) -> Response:
    return json_response(router.review.show(id))


@routes.post("/proposals/{id}/approve", response_model=Submission)
def approve_proposal(router: TheRouter, who: Approver, id: Text, body: ConsentBody | None = None) -> Response:
    return json_response(router.review.approve(id, reason=body.reason if body else None, **who.as_approver))


@routes.post("/proposals/{id}/withdraw", status_code=204)
def withdraw_proposal(router: TheRouter, who: Reviewer, id: Text, body: ConsentBody | None = None) -> None:
    """For its proposer only."""
    router.review.withdraw(id, reason=body.reason if body else None, actor=who.name, user=who.caller.user)


@routes.post("/proposals/{id}/reject", status_code=204)
def reject_proposal(router: TheRouter, who: Approver, id: Text, body: Refusal) -> None:
    router.review.reject(id, reason=body.reason, **who.as_approver)


@routes.get("/approvals", response_model=Page[Approval])
def list_approvals(
    router: TheRouter, _: Approver, page: Paging, state: Literal[ApprovalState, "all"] = "pending"
) -> Response:
    return page.read(partial(router.approvals.list, None if state == "all" else state))


@routes.get("/approvals/{id}", response_model=Approval)
def show_approval(router: TheRouter, who: Approver, id: Text) -> Response:
    """With its exact request, amount, payee and intent. Reading those is recorded."""
    return json_response(router.approvals.show(id, actor=who.name, user=who.caller.user))


@routes.post("/approvals/{id}/approve", response_model=Approval)
def approve_call(router: TheRouter, who: Approver, id: Text, body: ConsentBody | None = None) -> Response:
    reason = body.reason if body else None
    return json_response(router.approvals.approve(id, reason=reason, **who.as_approver))


@routes.post("/approvals/{id}/reject", response_model=Approval)
def reject_call(router: TheRouter, who: Approver, id: Text, body: Refusal) -> Response:
    return json_response(router.approvals.reject(id, reason=body.reason, **who.as_approver))


@routes.get("/suspensions", response_model=Page[Suspension])
def list_suspensions(router: TheRouter, _: Admin, page: Paging) -> Response:
    return page.of(router.suspensions.list())


@routes.post("/suspensions", status_code=204)
def suspend(router: TheRouter, who: Admin, body: NewSuspension) -> None:
    router.suspensions.add(body.kind, body.name, reason=body.reason, actor=who.name)


@routes.delete("/suspensions", status_code=204)
def lift_suspension(router: TheRouter, who: Admin, kind: Suspendable, name: Text) -> None:
    router.suspensions.lift(kind, name, actor=who.name)


@routes.get("/workflow-runs", response_model=Page[WorkflowRun])
def list_workflow_runs(router: TheRouter, _: Admin, page: Paging, state: WorkflowRunState | None = None) -> Response:
    return page.read(partial(router.workflows.runs, state))


@routes.post("/workflow-runs/{id}/cancel", response_model=WorkflowRun)
def cancel_workflow_run(router: TheRouter, who: Admin, id: Text) -> Response:
    return json_response(router.workflows.cancel(id, actor=who.name))
