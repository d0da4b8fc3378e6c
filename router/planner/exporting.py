"""Writes a plan as an Arazzo workflow, with typed inputs in place of the values that it was made for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import yaml

from router.catalog import Entry, Revision
from router.config import templates
from router.model import iris
from router.model.errors import InvalidArguments, NoPlan
from router.model.plans import Edge, Plan, PlanStep
from router.openapi.shapes import Shapes
from router.planner.actions import Action, graph_of
from router.planner.pointers import EACH, Keys, keys_of, pointer

_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")
_SUCCEEDED = "$statusCode >= 200 && $statusCode < 300"
_PLACEHOLDER = re.compile(r"\{\s*(\w+)\s*(?:\|\s*(?:upper|lower|text)\s*)?\}")
_CASE_FILTER = re.compile(r"\|\s*(upper|lower)\s*\}")
_SCHEMAS = {
    "decimal": {"type": "number"},
    "date": {"type": "string", "format": "date"},
    "dateTime": {"type": "string", "format": "date-time"},
}
_TYPES = ((bool, "boolean"), (int | float | Decimal, "number"), (Mapping, "object"), (list | tuple, "array"))
_BY_HAND = "Plan again with that value in `have`, or write the workflow by hand."


def as_arazzo(plan: Plan, revision: Revision, name: str) -> str:
    """Return the YAML of a workflow that makes the plan's calls in order. Raises NoPlan if Arazzo cannot say it."""
    if not isinstance(plan, Plan) or not isinstance(name, str) or not _NAME.fullmatch(name):
        message = "A workflow is made from a plan, under a name of letters, digits, `_` and `-`."
        raise InvalidArguments(message, hint="Pass what `plan` returned, and a name such as payInvoice.")
    writer = _Writer(plan, revision)
    for step in plan.steps:
        writer.add(step)
    outputs = {writer.step(wanted)["stepId"]: writer.output(wanted, "reply", "$response.body") for wanted in plan.want}
    summaries = (writer.entries[wanted].operation.summary.rstrip(".") or wanted for wanted in plan.want)
    # A mapping may pass over an input, or replace it by one of its own.
    read = set(re.findall(r"\$inputs\.([\w-]+)", str(writer.steps)))
    properties = {key: schema for key, schema in writer.inputs.items() if key in read}
    inputs = {"type": "object", "required": list(properties), "properties": properties}
    workflow = {
        "workflowId": name,
        "summary": ", then ".join(summaries),
        **({"inputs": inputs} if properties else {}),
        "steps": list(writer.steps.values()),
        "outputs": outputs,
    }
    kinds = {entry.operation.api: "arazzo" if entry.workflow else "openapi" for entry in writer.entries.values()}
    document = {
        "arazzo": "1.0.1",
        "info": {"title": name, "version": "1"},
        "sourceDescriptions": [{"name": api, "url": iris.api_iri(api), "type": kind} for api, kind in kinds.items()],
        "workflows": [workflow],
    }
    comments = "".join(f"# {warning}\n" for warning in writer.warnings)
    return comments + yaml.safe_dump(_plain(document), sort_keys=False, allow_unicode=True, width=120)


@dataclass
class _Writer:
    """Builds the steps one by one. Each adds the inputs that it needs, and outputs to the steps that feed it."""

    plan: Plan
    revision: Revision
    inputs: dict[str, Any] = field(default_factory=dict)
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _names: dict[tuple[str, str], str] = field(default_factory=dict)
    """The name of each input, by its argument and the step that has it alone, if one does."""
    _arguments: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, step: PlanStep) -> None:
        action, entry = graph_of(self.revision).named(step.name), self.revision.entry(step.provider)
        if not (action and entry and entry.operation.id in (one.operation.id for one in action.providers)):
            raise NoPlan(f"The catalog no longer serves {step.name} by {step.provider}.", hint="Make the plan again.")
        step_id = _unused(step.name.rpartition("/")[2], [written["stepId"] for written in self.steps.values()])
        values = self._values(step, action, entry)
        if action.is_capability:
            values = dict(self._mapped(step, entry, values))
        self.entries[step.name], self._arguments[step.name] = entry, values
        self.steps[step.name] = {
            "stepId": step_id,
            **_call(entry, values),
            "successCriteria": [{"condition": _SUCCEEDED}],
            "outputs": {},
        }

    def step(self, name: str) -> dict[str, Any]:
        if name not in self.steps:
            raise NoPlan(f"The plan lacks the step {name}, or has it too late.", hint="Make the plan again.")
        return self.steps[name]

    def output(self, step: str, name: str, expression: str) -> str:
        """Have a step keep a value, and return the expression that reads it later."""
        written = self.step(step)
        kept = next((key for key, value in written["outputs"].items() if value == expression), None)
        name = kept or _unused(name, written["outputs"])
        written["outputs"][name] = expression
        return f"$steps.{written['stepId']}.outputs.{name}"

    def _values(self, step: PlanStep, action: Action, entry: Entry) -> dict[str, Any]:
        """Return an expression for each argument that the plan gives to a step."""
        given, values = action.given(self.plan.have, self.revision.vocabulary), {}
        for input in action.inputs:
            name = input.argument
            is_named = name in self.plan.have or f"{step.name}.{name}" in self.plan.have
            if name in step.takes:
                values[name] = self._taken(step, name, step.takes[name])
            elif input.is_issuer or (name.startswith("body.") and name in given and not is_named):
                continue
            elif name in given or input.required:
                owner = step.name if f"{step.name}.{name}" in self.plan.have else ""
                schema = (
                    self._slot_schema(step, name) if action.is_capability else _schema(entry, name, given.get(name))
                )
                values[name] = self._input(name, owner, schema)
        return values

    def _slot_schema(self, step: PlanStep, name: str) -> dict[str, Any]:
        slot = next(slot for slot in self.revision.vocabulary.capabilities[step.name].inputs if slot.name == name)
        return _SCHEMAS.get(slot.datatype, {"type": slot.datatype})

    def _input(self, argument: str, owner: str, schema: dict[str, Any]) -> str:
        if (argument, owner) not in self._names:
            name = self._names[argument, owner] = _unused(argument.removeprefix("body."), self.inputs)
            self.inputs[name] = schema
        return f"$inputs.{self._names[argument, owner]}"

    def _taken(self, step: PlanStep, argument: str, edge: Edge) -> str:
        """Return the expression of a value from an earlier step, which then fails unless it has exactly one."""
        criteria, keys = self.step(edge.step)["successCriteria"], self._source(edge)
        if keys is None or keys.count(EACH) > 1:
            message = f"Arazzo cannot select `{argument}` for {step.name} from the reply of {edge.step}."
            raise NoPlan(message, hint=_BY_HAND)
        if EACH in keys and not edge.one and step.effect == "read":
            message = f"{step.name} is called for each `{argument}` from {edge.step}, and Arazzo has no such loop."
            raise NoPlan(message, hint=_BY_HAND)
        if keys[0] == "inputs" and keys[-1] in self._arguments[edge.step]:
            return str(self._arguments[edge.step][keys[-1]])
        if keys[0] == "headers":
            return self.output(edge.step, argument, f"$response.header.{keys[1]}")
        if keys[0] != "data":
            raise NoPlan(f"{edge.step} is not given the `{argument}` that {step.name} takes from it.", hint=_BY_HAND)
        conditions = [f"$response.body{pointer(keys[1:], 0)} != null"]
        if EACH in keys:
            # The plan would ask which match is meant. A workflow cannot ask, and must not guess.
            conditions.append(f"$response.body{pointer(keys[1 : keys.index(EACH) + 1], 1)} == null")
        criteria += [{"condition": text} for text in conditions if {"condition": text} not in criteria]
        return self.output(edge.step, argument.removeprefix("body."), f"$response.body{pointer(keys[1:], 0)}")

    def _source(self, edge: Edge) -> Keys | None:
        """Return where an edge's value is. A capability's field is traced back to its provider's reply."""
        keys = keys_of(edge.path)
        if keys is None or "/" in edge.step:
            return keys
        provision = self.entries[edge.step].config.provides.get(edge.step)
        if provision is None or keys[:-1] not in (["data"], ["data", EACH]) or keys[-1] not in provision.result:
            return None
        items = keys_of(provision.each or "@") if EACH in keys else []
        inner = keys_of(provision.result[str(keys[-1])])
        if items is None or inner is None:
            return None
        return ["data", *(items[:-1] if items[-1:] == [EACH] else items), *keys[1:-1], *inner]

    def _mapped(self, step: PlanStep, entry: Entry, values: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
        """Yield a provider's arguments for a capability's. One that its mapping computes becomes an input."""
        optional = {parameter.argument for parameter in entry.spec.parameters if not parameter.required}

        def filled(name: str, template: Any) -> Any:
            if isinstance(template, Mapping):
                parts = ((key, filled(f"{name}.{key}", part)) for key, part in template.items())
                return {key: part for key, part in parts if part is not None}
            if isinstance(template, list):
                return [filled(name, part) for part in template]
            if not isinstance(template, str):
                return template
            used = set(templates.placeholders(template))
            if "{" not in _PLACEHOLDER.sub("", template) and used >= set(_PLACEHOLDER.findall(template)):
                if not used <= values.keys():
                    return None
                if case := _CASE_FILTER.search(template):
                    self.warnings.append(
                        f"Check {name!r} of {step.name}: the plan sends it in {case[1]} case, and this workflow cannot."
                    )
                if whole := _PLACEHOLDER.fullmatch(template):
                    return values[whole[1]]
                return _PLACEHOLDER.sub(lambda found: f"{{{values[found[1]]}}}", template)
            if not used.isdisjoint(step.takes):
                raise NoPlan(f"Arazzo cannot compute `{template}` for {entry.operation.id}.", hint=_BY_HAND)
            if name in optional and used and used.isdisjoint(values):
                return None
            return self._input(name, step.name, _schema(entry, name, ""))

        provision = entry.config.provides.get(step.name)
        if provision is None:
            raise NoPlan(f"{step.provider} provides {step.name} under an older name.", hint="Rename it in `provides`.")
        for name, template in provision.arguments.items():
            argument = entry.spec.argument_for(name) or name
            if (value := filled(argument, template)) is not None:
                yield argument, value


def _call(entry: Entry, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a step that says what it calls, and with what."""
    operation, spec = entry.operation, entry.spec
    source = f"$sourceDescriptions.{operation.api}"
    if entry.workflow:
        parameters = [{"name": name, "value": value} for name, value in values.items()]
        return {"workflowId": f"{source}.{entry.workflow.id}", **({"parameters": parameters} if parameters else {})}
    call: dict[str, Any] = (
        {"operationId": f"{source}.{spec.operation_id}"}
        if spec.operation_id
        else {"operationPath": f"{{{source}.url}}{pointer(['paths', operation.path, operation.method.lower()], 0)}"}
    )
    call["parameters"] = [
        {"name": parameter.name, "in": parameter.location, "value": values[parameter.argument]}
        for parameter in spec.parameters
        if parameter.argument in values
    ]
    replacements = [
        {"target": pointer(list(name.split(".")[1:]), 0).removeprefix("#"), "value": value}
        for name, value in values.items()
        if name.startswith("body.")
    ]
    if spec.body and ("body" in values or replacements):
        body = {"contentType": spec.body.media_type, "payload": values.get("body", {})}
        call["requestBody"] = body | ({"replacements": replacements} if replacements else {})
    return {key: value for key, value in call.items() if value}


def _schema(entry: Entry, argument: str, value: Any) -> dict[str, Any]:
    spec = entry.spec
    shapes = spec.context.shapes
    if parameter := next((one for one in spec.parameters if one.argument == argument), None):
        return _typed(shapes, parameter.written_schema or parameter.schema, value)
    schema = spec.body and spec.body.written_schema
    for name in argument.split(".")[1:]:
        schema = shapes.members(schema).get(name)
    return _typed(shapes, schema, {} if value is None and argument == "body" else value)


def _typed(shapes: Shapes, schema: Any, value: Any) -> dict[str, Any]:
    """Return the type of a value, and of those of its fields that the spec declares. No value is copied."""
    guessed = next((name for kind, name in _TYPES if isinstance(value, kind)), "string")
    types = shapes.of(schema).types or [guessed]
    typed: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    if isinstance(value, Mapping) and (members := shapes.members(schema)):
        typed["properties"] = {key: _typed(shapes, members[key], part) for key, part in value.items() if key in members}
    return typed


def _unused(wanted: str, taken: Any) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", wanted)
    return next(one for one in (name, *(f"{name}{n}" for n in range(2, len(taken) + 3))) if one not in taken)


def _plain(value: Any) -> Any:
    """Copy a document for YAML, which would write a shared part as an alias and has no decimals."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return float(value) if isinstance(value, Decimal) else value
