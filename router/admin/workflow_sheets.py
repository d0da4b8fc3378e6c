"""A workflow as steps and the transitions between them, for a person to read."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from router.arazzo.definition import Action, Criterion, Step
from router.catalog import Entry, Revision
from router.model.errors import NotFound
from router.model.inventory import StepSheet, Transition, WorkflowSheet


def sheet(revision: Revision, entry: Entry) -> WorkflowSheet:
    if (workflow := entry.workflow) is None:
        raise NotFound(f"{entry.operation.id} is not a workflow.", hint="Choose one from the list of workflows.")
    steps = [*workflow.depends_on, *workflow.steps]
    actions = [action for step in steps for action in (*step.on_success, *step.on_failure)]
    others = workflow.uses if workflow.code is not None else [action.workflow for action in actions if action.workflow]
    called = [*steps, *(Step(id=name, operation=name) for name in dict.fromkeys(others))]
    return WorkflowSheet(
        operation=entry.operation,
        inputs=workflow.inputs,
        outputs=list(workflow.outputs),
        steps=[_step(revision, step) for step in called],
        transitions=[one for step, after in zip_longest(steps, steps[1:]) for one in _transitions_from(step, after)],
        code=workflow.code,
    )


def _step(revision: Revision, step: Step) -> StepSheet:
    entry = revision.entry(step.operation)
    return StepSheet(
        id=step.id,
        operation=step.operation,
        effect=entry.operation.effect if entry else None,
        description=step.description,
        criteria=_criteria_text(step.criteria),
    )


def _transitions_from(step: Step, following: Step | None) -> Iterator[Transition]:
    # An action without criteria is always taken, so the next step is never reached from here.
    if all(action.criteria for action in step.on_success):
        yield Transition(start=step.id, end=following.id if following else None)
    yield from (_transition(step, action, on_failure=False) for action in step.on_success)
    yield from (_transition(step, action, on_failure=True) for action in step.on_failure)


def _transition(step: Step, action: Action, *, on_failure: bool) -> Transition:
    label, end = action.name, action.step or action.workflow
    if action.type == "retry":
        label = f"{'then ' if end else ''}retry up to {action.retry_limit} times, after {action.retry_after} s"
        end = end or step.id
    return Transition(
        start=step.id, end=end, label=label, criteria=_criteria_text(action.criteria), on_failure=on_failure
    )


def _criteria_text(criteria: Sequence[Criterion]) -> list[str]:
    return [one.condition if one.type == "simple" else f"{one.context} matches {one.condition}" for one in criteria]
