"""Workflows: each as a diagram, with its runs."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query, Response

from router.model.errors import UnknownOperation
from router.model.inventory import Paged, StepSheet, WorkflowSheet
from router.model.workflow_runs import WorkflowRun, WorkflowRunState
from router.server.console.diagrams import Arrow, Diagram, Node, in_columns, in_sequence
from router.server.console.pages import AnyStaff, AsAdmin, AsAdminOrAuditor, Offset, Visit, link

routes = APIRouter(prefix="/workflows")
State = Literal[""] | WorkflowRunState
_RUNS = 50
_START, _END, _FAILED = " start", " end", " failed"
"""The keys of the nodes that are not steps. They cannot clash with a step's id, which has no space."""


@routes.get("")
def workflows(visit: AnyStaff, offset: Offset = 0) -> Response:
    return visit.page("workflows.html", found=visit.router.inventory.workflows(offset=offset))


@routes.get("/runs")
def runs(
    visit: AsAdminOrAuditor,
    state: State = "",
    workflow: Annotated[str, Query(pattern=r"^[^\x00-\x1f]*$")] = "",
    offset: Offset = 0,
) -> Response:
    asked, found = {"state": state, "workflow": workflow}, _runs(visit, state, workflow.strip(), offset)
    return visit.page("workflow_runs.html", runs=found, asked=asked, states=get_args(WorkflowRunState))


@routes.get("/workflow")
def workflow(visit: AnyStaff, id: str) -> Response:
    sheet = visit.router.inventory.workflow(id)
    sees_runs = not visit.identity.roles.isdisjoint(("admin", "auditor"))
    found = _runs(visit, "", sheet.operation.id, 0) if sees_runs else None
    return visit.page("workflow.html", sheet=sheet, picture=_picture(sheet, None), runs=found)


@routes.get("/runs/{run_id}")
def run(visit: AsAdminOrAuditor, run_id: str) -> Response:
    found, sheet = visit.router.workflows.show(run_id), None
    # A run outlasts its workflow's retirement.
    with suppress(UnknownOperation):
        sheet = visit.router.inventory.workflow(found.workflow, found.version)
    return visit.page("workflow_run.html", run=found, sheet=sheet, picture=sheet and _picture(sheet, found))


@routes.post("/runs/{run_id}/cancel")
def cancel(visit: AsAdmin, run_id: str) -> Response:
    visit.router.workflows.cancel(run_id, actor=visit.identity.name)
    return visit.go("workflows", "runs", run_id, message="The run is cancelled. Its writes are not undone.")


def _runs(visit: Visit, state: State, workflow: str, offset: int) -> Paged[WorkflowRun]:
    found = visit.router.workflows.runs(state or None, workflow=workflow or None, limit=_RUNS + 1, offset=offset)
    return Paged(found[:_RUNS], offset, _RUNS, len(found) > _RUNS)


def _picture(sheet: WorkflowSheet, run: WorkflowRun | None) -> Diagram:
    start = Node(key=_START, label="Start", caption=", ".join(sheet.inputs) or "no inputs", tone="end")
    has_ended = run is not None and run.state == "succeeded"
    end = Node(key=_END, label="End", caption=", ".join(sheet.outputs) or "no outputs", tone="end")
    steps = [_step(step, None if has_ended else run) for step in sheet.steps]
    if sheet.code is not None:
        body = replace(start, label="Python body")
        return in_columns([[body], steps], [Arrow(_START, step.key, "may call") for step in steps])
    arrows = [Arrow(_START, steps[0].key)] if steps else []
    arrows += [
        Arrow(way.start, way.end or (_FAILED if way.on_failure else _END), way.label, dashed=way.on_failure)
        for way in sheet.transitions
    ]
    ends = [replace(end, tone="focus") if has_ended else end]
    if any(arrow.end == _FAILED for arrow in arrows):
        ends.append(Node(key=_FAILED, label="Fail", tone="end"))
    in_order = {way.start for way in sheet.transitions}
    outside_order = [step for step in steps if step.key not in in_order]
    return in_sequence([start, *(step for step in steps if step.key in in_order), *ends, *outside_order], arrows)


def _step(step: StepSheet, run: WorkflowRun | None) -> Node:
    href = link("catalog", "operation", id=step.operation) if step.effect else None
    if run and run.step == step.id:
        return Node(key=step.id, label=step.id, caption=f"{run.state} here", href=href, tone="focus")
    tone = "gone" if step.effect is None else "write" if step.effect == "write" else ""
    return Node(key=step.id, label=step.id, caption=step.operation.partition("/")[2], href=href, tone=tone)
