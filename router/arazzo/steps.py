"""Reads the steps of one workflow, with their actions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import quote

from router.arazzo.arguments import Arguments, parameters_in
from router.arazzo.definition import MAX_STEPS_RUN, Action, Step
from router.arazzo.document import Part
from router.arazzo.references import References
from router.arazzo.sources import Callee, Sources
from router.model.errors import did_you_mean
from router.openapi.lenient import as_number
from router.openapi.refs import escape_token

_TARGETS = ("operationId", "operationPath", "workflowId")
_STEP_KEYS = (
    *("stepId", "description", "summary", *_TARGETS, "parameters", "requestBody"),
    *("successCriteria", "onSuccess", "onFailure", "outputs", "timeout", "dependsOn"),
)
_ACTION_KEYS = ("name", "type", "description", "stepId", "workflowId", "parameters", "criteria")
_LONGEST_WAIT_S = 30 * 24 * 3600


class StepReader:
    """Reads one workflow's steps. `find_workflow` looks up a `workflowId`, and notes the problem if it cannot."""

    def __init__(
        self, workflow: Part, inputs: Sequence[str], sources: Sources, find_workflow: Callable[[Part], Callee | None]
    ) -> None:
        self.references = References()
        self.callees: dict[str, Callee] = {}
        self._workflow = workflow
        self._inputs = inputs
        self._sources = sources
        self._find_workflow = find_workflow
        self._shared = parameters_in(workflow["parameters"])
        self._unused = {(parameter.location, parameter.name): parameter for parameter in self._shared}
        self._parts: dict[str, Part] = {}

    def steps(self) -> tuple[Step, ...]:
        listed = self._workflow["steps"]
        if not 0 < len(listed.items()) <= MAX_STEPS_RUN:
            listed.refuse(f"A workflow needs between 1 and {MAX_STEPS_RUN} `steps`.")
            return ()
        for part in listed.items():
            if part.is_object("step", _STEP_KEYS) and (name := part.required("stepId")):
                if name in self._parts:
                    part["stepId"].refuse(f"Two steps are named {name!r}.")
                self._parts.setdefault(name, part)
        steps = [self._step(name, part) for name, part in self._parts.items()]
        for parameter in self._unused.values() if all(step.operation for step in steps) else ():
            parameter.part.refuse(f"No step of this workflow takes a parameter {parameter.name!r}.")
        return self._ordered(steps) if any(step.depends_on for step in steps) else tuple(steps)

    def dependencies(self) -> tuple[Step, ...]:
        """Return the calls of the workflows in `dependsOn`. Each gets the inputs whose names it shares."""
        found = []
        for part in self._workflow["dependsOn"].items():
            if (callee := self._registered(self._find_workflow(part))) and callee.workflow:
                values = self._inherited_inputs(callee)
                Arguments(callee, lambda part: part.value, values).check_complete(part)
                found.append(Step(id=callee.workflow.id, operation=callee.id, is_workflow=True, arguments=values))
        return tuple(found)

    def _inherited_inputs(self, callee: Callee) -> dict[str, Any]:
        shared = (name for name in self._inputs if callee.workflow and name in callee.workflow.inputs)
        return {name: _input_named(name) for name in shared if name not in callee.set_by_router}

    def _registered(self, callee: Callee | None) -> Callee | None:
        return callee and self.callees.setdefault(callee.id, callee)

    def _callee(self, part: Part) -> Callee | None:
        given = [key for key in _TARGETS if part[key]]
        if len(given) != 1:
            part.refuse("A step needs exactly one of `operationId`, `operationPath` and `workflowId`.")
            return None
        finders = self._sources.by_id, self._sources.by_path, self._find_workflow
        return self._registered(finders[_TARGETS.index(given[0])](part[given[0]]))

    def _step(self, name: str, part: Part) -> Step:
        callee, own = self._callee(part), parameters_in(part["parameters"])
        read = partial(self.references.template, step=name, moment="reply")
        step = Step(
            id=name,
            operation=callee.id if callee else "",
            description=part["description"].text,
            criteria=self.references.criteria(part["successCriteria"], name, "reply"),
            on_success=self._actions(name, part["onSuccess"], "successActions"),
            on_failure=self._actions(name, part["onFailure"], "failureActions"),
            outputs={key: read(value) for key, value in part["outputs"].members()},
            depends_on=tuple(filter(None, map(self._step_named, part["dependsOn"].items()))),
            timeout_ms=int(_number(part["timeout"], 0, _LONGEST_WAIT_S * 1000)) or None,
        )
        if callee is None:
            return step
        arguments = Arguments(callee, partial(self.references.template, step=name, moment="before"))
        overridden = {(parameter.location, parameter.name) for parameter in own}
        for parameter in self._shared:
            if (key := (parameter.location, parameter.name)) in overridden or arguments.add(parameter):
                self._unused.pop(key, None)
        arguments.add_own(own)
        arguments.add_body(part["requestBody"])
        arguments.check_complete(part)
        _warn_of_filters(part, callee)
        return replace(
            step,
            is_workflow=callee.workflow is not None,
            arguments=arguments.values,
            types=arguments.types,
            is_xml=arguments.is_xml,
            replacements=tuple(arguments.replacements),
        )

    def _step_named(self, part: Part) -> str | None:
        if part.text in self._parts:
            return part.text
        part.refuse(f"This workflow has no step {part.text!r}.{did_you_mean(part.text, self._parts)}")
        return None

    def _actions(self, step: str, listed: Part, kind: str) -> tuple[Action, ...]:
        """Return a step's own actions, and then the workflow's that none of them overrides by name."""
        own = [item.reused(kind) for item in listed.items()]
        names = {part["name"].text for part in own} - {""}
        shared = [item.reused(kind) for item in self._workflow[kind].items()]
        parts = own + [part for part in shared if part["name"].text not in names]
        keys = (*_ACTION_KEYS, "retryAfter", "retryLimit")
        return tuple(self._action(step, part, kind) for part in parts if part and part.is_object("action", keys))

    def _action(self, step: str, part: Part, kind: str) -> Action:
        allowed = ("end", "goto") if kind == "successActions" else ("end", "goto", "retry")
        written: Any = part["type"].text
        targets = [key for key in ("stepId", "workflowId") if part[key] and written != "end"]
        if written not in allowed:
            part["type"].refuse(f"The `type` of this action must be {' or '.join(allowed)}.")
        elif len(targets) > 1 or (written == "goto" and not targets):
            part.refuse("This action must name either a `stepId` or a `workflowId`.")
        values: dict[str, Any] = {}
        if callee := self._registered(self._find_workflow(part["workflowId"])) if "workflowId" in targets else None:
            arguments = Arguments(callee, partial(self.references.template, step=step, moment="after"), values)
            if not part["parameters"]:
                # Arazzo 1.0 gives an action no parameters, so the inputs go on under their own names.
                values |= self._inherited_inputs(callee)
            arguments.add_own(parameters_in(part["parameters"]))
            arguments.check_complete(part)
        return Action(
            name=part["name"].text or written,
            type=written if written in allowed else "end",
            criteria=self.references.criteria(part["criteria"], step, "after"),
            step=self._step_named(part["stepId"]) if "stepId" in targets else None,
            workflow=callee.id if callee else None,
            arguments=values,
            retry_after=_number(part["retryAfter"], 0, _LONGEST_WAIT_S),
            retry_limit=int(_number(part["retryLimit"], 1, MAX_STEPS_RUN)),
        )

    def _ordered(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        """Keep the written order, except that a step waits for those that it depends on or reads."""
        position = {step.id: at for at, step in enumerate(steps)}
        needs = {step.id: set(step.depends_on) for step in steps}
        jumps = any(action.step for step in steps for action in (*step.on_success, *step.on_failure))
        for reference in () if jumps else self.references.under("steps"):
            if reference.step and (name := reference.expression.names[0]) in position and name != reference.step:
                needs[reference.step].add(name)
        sorter, ready, order = TopologicalSorter(needs), set[str](), []
        try:
            sorter.prepare()
        except CycleError as error:
            self._parts[error.args[1][0]].refuse(f"These steps depend on each other: {' > '.join(error.args[1])}.")
            return tuple(steps)
        while ready := ready.union(sorter.get_ready()):
            ready.remove(first := min(ready, key=position.__getitem__))
            sorter.done(first)
            order.append(steps[position[first]])
        if jumps and order != list(steps):
            self._workflow["steps"].refuse("In a workflow with `goto`, write each step after those in its `dependsOn`.")
        return tuple(order)


def _input_named(name: str) -> str:
    if re.fullmatch(r"[\w-]+", name):
        return f"$inputs.{name}"
    return f"$inputs#/{quote(escape_token(name))}"


def _warn_of_filters(step: Part, callee: Callee) -> None:
    """Warn of a JSONPath filter that its author most likely meant for the reply itself."""
    if not callee.spec.context.shapes.of(callee.spec.reply and callee.spec.reply.written_schema).properties:
        return
    for listed in (step["successCriteria"], *(action["criteria"] for action in step["onSuccess"].items())):
        for part in listed.items():
            if part["context"].text == "$response.body" and re.match(r"\$\[\?.*@", part["condition"].text):
                part["condition"].warn("In `$[?...]`, `@` is each member of the reply. For the reply itself write `$`.")


def _number(part: Part, default: int, most: int) -> Decimal:
    number = as_number(part.value) if part else default
    if number is None or not 0 <= number <= most:
        part.refuse(f"`{part.path[-1]}` must be a number from 0 to {most}.")
        return Decimal(default)
    return Decimal(number)
