"""Commands that list, cancel and carry on the runs of workflows."""

from collections.abc import Sequence
from typing import Annotated

import typer

from router.cli.common import Actor, Json, open_router
from router.cli.output import echo, echo_json, echo_list
from router.model.workflow_runs import WorkflowRun, WorkflowRunState

app = typer.Typer()


@app.command()
def runs(
    context: typer.Context,
    state: Annotated[WorkflowRunState | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most runs to list.")] = 200,
    as_json: Json = False,
) -> None:
    """List the runs that have a key, have written or have waited, newest first."""
    _echo_runs(open_router(context).workflows.runs(state, limit=limit), as_json, empty="There are no such runs.")


@app.command()
def cancel(
    context: typer.Context,
    workflow_run: Annotated[str, typer.Argument(metavar="ID", help="A run's id.")],
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """End a run. Its writes are not undone."""
    run = open_router(context).workflows.cancel(workflow_run, actor=actor)
    if as_json:
        echo_json(run)
        return
    echo(f"{run.id} is cancelled.")
    for write in run.writes:
        echo(f"{write}.")


@app.command()
def run_due(context: typer.Context, as_json: Json = False) -> None:
    """Carry on the runs that are due, once. `router schedule` keeps doing so."""
    _echo_runs(open_router(context).workflows.run_due(), as_json, empty="No run is due.")


def _echo_runs(found: Sequence[WorkflowRun], as_json: bool, *, empty: str) -> None:
    rows = (
        (run.id, run.workflow, run.agent, run.user, run.state, run.step, str(len(run.writes)), _waits_for(run))
        for run in found
    )
    columns = ["ID", "WORKFLOW", "AGENT", "FOR", "STATE", "STEP", "WRITES", "WAITS FOR"]
    echo_list(found, columns, rows, as_json, empty=empty)


def _waits_for(run: WorkflowRun) -> str:
    if run.confirmation_id:
        return f"confirmation {run.confirmation_id}"
    if run.approval_id:
        return f"approval {run.approval_id}"
    return f"{run.due_at:%F %T} UTC" if run.state == "waiting" and run.due_at else ""
