"""What the catalog keeps of a workflow, so that policy, search and the graph never open its definition."""

from router.arazzo.definition import workflow_in
from router.openapi import OperationSpec


def direct_uses(spec: OperationSpec) -> tuple[str, ...] | None:
    """Return the ids of what a workflow calls itself, or None if the operation is no workflow.

    What a nested workflow calls is left out, since that can change without a new version of this one.
    """
    if (workflow := workflow_in(spec.extensions)) is None:
        return None
    if workflow.code is not None:
        return workflow.uses
    steps = [*workflow.depends_on, *workflow.steps]
    actions = (action for step in steps for action in (*step.on_success, *step.on_failure))
    names = [*(step.operation for step in steps), *(action.workflow for action in actions if action.workflow)]
    return tuple(dict.fromkeys(names))
