"""What an Arazzo workflow's steps, criteria and actions mean. Nothing here knows of storage or the gateway."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from router.arazzo import Action, Context, Step, Workflow, call_of, evaluate, is_met
from router.model.errors import InvalidArguments, RouterError, UpstreamFailed


@dataclass(frozen=True, kw_only=True)
class Reply:
    """How a call ended, as far as a workflow may act on it."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    data: Any = None
    method: str | None = None
    url: str | None = None
    error: RouterError | None = None
    complete: bool = True
    next: str | None = None
    wrote: bool = False
    """True if it changed something."""


class Calls(Protocol):
    """How a run makes its calls and waits between them."""

    def call(self, step: str, name: str, arguments: Mapping[str, Any], timeout_s: float | None = None) -> Reply: ...

    def sleep(self, seconds: float) -> None: ...


class StepRunner:
    """Takes one workflow through its steps. Given the same replies, it makes the same calls."""

    def __init__(self, workflow: Workflow, inputs: Mapping[str, Any], calls: Calls, outputs: dict[str, Any]) -> None:
        """`outputs` is filled with those of each step that succeeds."""
        self._workflow = workflow
        self._calls = calls
        self._outputs = outputs
        self._called: dict[str, Any] = {}
        self._context = Context(inputs=inputs, steps=self._outputs, workflows=self._called)
        self._positions = {step.id: position for position, step in enumerate(workflow.steps)}

    def run(self) -> Any:
        """Return the workflow's outputs, or raise the error of the step that failed."""
        workflow, position = self._workflow, 0
        for required in workflow.depends_on:
            self._require(required.id, *call_of(required, self._context))
        while position < len(workflow.steps):
            step = workflow.steps[position]
            action, context = self._take(step)
            if action is None:
                position += 1
            elif action.type == "end":
                break
            elif action.step:
                position = self._positions[action.step]
            else:
                outputs = self._require(step.id, str(action.workflow), _given(action, context))
                if not workflow.outputs:
                    return outputs
                break
        return evaluate(workflow.outputs, self._context)

    def _take(self, step: Step) -> tuple[Action | None, Context]:
        """Try a step as often as it allows. Returns the action that follows, or None for the next step."""
        retries = Counter[int]()
        while True:
            reply, context, error = self._try(step)
            if error is None:
                return next((action for action in step.on_success if _applies(action, context)), None), context
            action = _after_failure(step, reply, context, retries)
            if action is None or action.type == "end":
                raise error
            if action.type == "goto":
                return action, context
            asked_for_s = reply.error.details.get("retry_after_s") if reply.error else None
            self._calls.sleep(max(float(action.retry_after), float(asked_for_s or 0)))
            if action.workflow:
                self._require(step.id, action.workflow, _given(action, context))
            elif action.step not in (None, step.id):
                *_, error = self._try(self._workflow.steps[self._positions[str(action.step)]])
                if error:
                    raise error

    def _try(self, step: Step) -> tuple[Reply, Context, RouterError | None]:
        if missing := [name for name in step.depends_on if name not in self._outputs]:
            message = f"The step `{step.id}` depends on `{missing[0]}`, which has not succeeded."
            raise InvalidArguments(message, hint="Correct the workflow's jumps, and onboard it again.")
        name, arguments = call_of(step, self._context)
        reply = self._calls.call(step.id, name, arguments, step.timeout_ms and step.timeout_ms / 1000)
        if step.is_workflow and not reply.error:
            self._note_called(name, arguments, reply)
        context = replace(
            self._context,
            status=reply.status,
            headers=reply.headers,
            body=reply.data,
            arguments=arguments,
            method=reply.method,
            url=reply.url,
        )
        if (error := _why_failed(step, reply, context)) is None:
            self._outputs[step.id] = evaluate(step.outputs, context)
        return reply, context, error

    def _require(self, step: str, workflow: str, arguments: Mapping[str, Any]) -> Any:
        reply = self._calls.call(step, workflow, arguments)
        if reply.error:
            raise reply.error
        self._note_called(workflow, arguments, reply)
        return reply.data

    def _note_called(self, workflow: str, arguments: Mapping[str, Any], reply: Reply) -> None:
        self._called[workflow.partition("/")[2]] = {"inputs": arguments, "outputs": reply.data}


def _why_failed(step: Step, reply: Reply, context: Context) -> RouterError | None:
    """Return the step's error, or None if it succeeded.

    An error reply can succeed only by criteria that test its status, since a test such as `x != false` fits any error.
    """
    if reply.error:
        asks_status = any("$statusCode" in f"{item.condition} {item.context}" for item in step.criteria)
        if not (asks_status and (reply.status or 0) >= 300):
            return reply.error
    if (unmet := next((item for item in step.criteria if not is_met(item, context)), None)) is None:
        return None
    return reply.error or UpstreamFailed(
        f"The reply of {step.operation} does not meet `{unmet.condition}`.",
        hint="The workflow goes no further unless that holds. Tell the user, and do not make its calls by hand.",
        kind="criteria",
        status=reply.status,
        body=None,
    )


def _after_failure(step: Step, reply: Reply, context: Context, retries: Counter[int]) -> Action | None:
    """Choose the failure action, and count it if it is a retry. A write that was applied is never retried."""
    for number, action in enumerate(step.on_failure):
        is_spent = action.type == "retry" and (reply.wrote or retries[number] >= action.retry_limit)
        repeats_a_write = reply.wrote and action.step == step.id
        if not (is_spent or repeats_a_write) and _applies(action, context):
            retries[number] += 1
            return action
    return None


def _applies(action: Action, context: Context) -> bool:
    return all(is_met(criterion, context) for criterion in action.criteria)


def _given(action: Action, context: Context) -> dict[str, Any]:
    return {name: value for name, value in evaluate(action.arguments, context).items() if value is not None}
