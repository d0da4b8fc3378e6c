"""Checks that each expression of a workflow names something that can have a value where it is read."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from router.arazzo import jsonpath
from router.arazzo.arguments import is_valid_selector
from router.arazzo.criteria import expressions_of
from router.arazzo.definition import Criterion, Step, Workflow
from router.arazzo.document import Part
from router.arazzo.expressions import (
    CALL_ROOTS,
    EMBEDDED,
    Expression,
    expressions_in,
    is_selector,
    language_of,
    split_name,
)
from router.model.errors import did_you_mean
from router.openapi.lenient import shorten

Moment = Literal["before", "reply", "after"]
"""Before a step's call; when it has its reply; and when it has its outputs too."""


@dataclass(frozen=True)
class Reference:
    part: Part
    expression: Expression
    step: str | None
    """The step that reads it, or None for the workflow's outputs."""
    moment: Moment


@dataclass
class References:
    """Collects the expressions of one workflow as it is read. They are checked once all of its steps are known."""

    found: list[Reference] = field(default_factory=list)

    def template(self, part: Part, step: str | None, moment: Moment) -> Any:
        """Note a value's expressions, and return it with any component's value in place."""
        value = part.value
        if isinstance(value, str) and value.startswith("$components.parameters."):
            component = part.with_value({"reference": value}).reused("parameters")["value"]
            part, value = component, component.value
        if is_selector(value):
            is_valid_selector(part["selector"], language_of(value["type"]))
            for text in (value["context"], *EMBEDDED.findall(part["selector"].text)):
                self._note(part.with_value(text), expressions_in(text), step, moment)
        elif isinstance(value, dict):
            return {key: self.template(item, step, moment) for key, item in part.members()}
        elif isinstance(value, list):
            return [self.template(item, step, moment) for item in part.items()]
        elif isinstance(value, str):
            self._note(part, expressions_in(value), step, moment)
        return value

    def criteria(self, listed: Part, step: str, moment: Moment) -> tuple[Criterion, ...]:
        found = []
        for part in listed.items():
            part = part.with_value({"condition": part.value}) if isinstance(part.value, str) else part
            if not part.is_object("criterion", ("condition", "context", "type", "version", "description")):
                continue
            language: Any = language_of(part["type"].value or "simple")
            if language not in ("simple", "regex", "jsonpath"):
                part["type"].refuse(f"The router runs simple, regex and jsonpath criteria, and not {language}.")
            elif language != "simple" and not part["context"].text:
                part.refuse(f"A {language} criterion needs a `context`, such as $response.body.")
            elif condition := part.required("condition"):
                context = None if language == "simple" else part["context"].text
                condition = _as_query(condition) if language == "jsonpath" else condition
                found.append(Criterion(condition=condition, type=language, context=context))
                self._note(part["condition"], expressions_of(found[-1]), step, moment)
        return tuple(found)

    def _note(self, part: Part, expressions: Iterable[Expression], step: str | None, moment: Moment) -> None:
        try:
            self.found += [Reference(part, expression, step, moment) for expression in expressions]
        except ValueError as error:
            end = "" if str(error).endswith("?") else "."
            part.refuse(f"`{shorten(' '.join(part.text.split()), 100)}` cannot be evaluated: {error}{end}")

    def under(self, root: str) -> Iterator[Reference]:
        return (found for found in self.found if found.expression.root == root and found.expression.names)

    def check(self, workflow: Workflow, called: Mapping[str, Workflow]) -> None:
        """`called` holds the workflows that this one calls, by their catalog ids."""
        steps = {step.id: step for step in workflow.steps}
        later = {
            name: _reachable(workflow.steps, name) for name in {r.expression.names[0] for r in self.under("steps")}
        }
        by_name = {other.id: other for other in called.values()}
        for reference in self.found:
            root, names = reference.expression.root, reference.expression.names
            problem, step = None, steps.get(reference.step or "")
            if root in CALL_ROOTS and reference.moment == "before":
                problem = "there is no call to read here. Name the value in a step's `outputs`, and read that."
            elif root == "inputs":
                problem = _unknown(names, workflow.inputs, "the workflow has no input")
            elif root == "outputs" and step and step.operation in called:
                problem = _unknown_output(names, called[step.operation])
            elif root == "outputs" and step and step.operation:
                problem = "only a step that calls a workflow has $outputs. Read $response.body."
            elif root == "steps":
                problem = _step_problem(reference, steps, later[names[0]])
            elif root == "workflows" and names[0] not in by_name:
                problem = f"this workflow neither calls {names[0]!r} nor has it in `dependsOn`."
            elif root == "workflows" and names[1] == "inputs":
                problem = _unknown(names[2:], by_name[names[0]].inputs, f"{names[0]!r} has no input")
            elif root == "workflows":
                problem = _unknown_output(names[2:], by_name[names[0]])
            if problem:
                reference.part.refuse(f"`{reference.expression.text}` has no value: {problem}")


def _as_query(condition: str) -> str:
    """Make a bare comparison, such as `$.status == 'ok'`, the filter that published documents mean by it."""
    for query in (condition, f"$[?{condition}]"):
        with suppress(ValueError):
            jsonpath.compiled(EMBEDDED.sub("1", query))
            return query
    return condition


def _unknown(names: Sequence[str], known: Collection[str], lack: str) -> str | None:
    if not names or split_name(names, known)[0] is not None:
        return None
    return f"{lack} {names[0]!r}." + (did_you_mean(names[0], known) or f" It has {', '.join(known) or 'none'}.")


def _unknown_output(names: Sequence[str], workflow: Workflow) -> str | None:
    return None if workflow.code else _unknown(names, workflow.outputs, f"{workflow.id!r} has no output")


def _step_problem(reference: Reference, steps: Mapping[str, Step], later: Collection[str]) -> str | None:
    name, _, *rest = reference.expression.names
    if name not in steps:
        return f"there is no step {name!r}.{did_you_mean(name, steps)}"
    if problem := _unknown(rest, steps[name].outputs, f"step {name!r} has no output"):
        return problem
    if reference.step is None or reference.step in later or (reference.step == name and reference.moment == "after"):
        return None
    return f"step {name!r} cannot have run by then."


def _reachable(steps: Sequence[Step], start: str) -> set[str]:
    """Return the steps that may run after this one: the next in order, and those that actions lead to."""
    edges: dict[str, set[str]] = {step.id: set() for step in steps}
    for at, step in enumerate(steps):
        edges[step.id].update(following.id for following in steps[at + 1 : at + 2])
        for action in (*step.on_success, *step.on_failure):
            if action.step in edges:
                edges[step.id].add(action.step)
                edges[action.step].update([step.id] if action.type == "retry" else [])
    found: set[str] = set()
    pending = [start]
    while pending:
        fresh = edges.get(pending.pop(), set()) - found
        found |= fresh
        pending += fresh
    return found
