"""`router.workflows`: the administrator's view of every caller's runs."""

from router.facade.services import Services
from router.model.errors import NotFound
from router.model.workflow_runs import WorkflowRun, WorkflowRunState


class Workflows:
    """The stored runs of workflows: those that have a key, have written or have waited."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def runs(
        self, state: WorkflowRunState | None = None, *, workflow: str | None = None, limit: int = 200, offset: int = 0
    ) -> list[WorkflowRun]:
        """List the runs in one state or all, of one workflow or all, newest first."""
        return self._services.workflows.store.listed(None, state, workflow=workflow, limit=limit, offset=offset)

    def show(self, workflow_run: str) -> WorkflowRun:
        """Return one run as it stands."""
        store = self._services.workflows.store
        if (row := store.row(workflow_run)) is None:
            raise NotFound(f"There is no workflow run {str(workflow_run)[:60]!r}.", hint="List the runs for their ids.")
        return store.described(row)

    def cancel(self, workflow_run: str, *, actor: str | None = None) -> WorkflowRun:
        """End a run, and withdraw any approval that it waits for. Its writes are not undone."""
        actor = self._services.require_actor(actor)
        return self._services.workflows.store.cancel(workflow_run, actor=actor)

    def run_due(self) -> list[WorkflowRun]:
        """Carry on the runs that are due, as `router schedule` does, and return them as they then stand."""
        runner = self._services.workflows
        return [runner.store.described(runner.store.row(run_id)) for run_id in runner.run_due()]
