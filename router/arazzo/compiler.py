"""Compiles an Arazzo document into an OpenAPI document that has one operation for each workflow."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace

from router.arazzo import interface
from router.arazzo.definition import MAX_DEPTH, Workflow
from router.arazzo.document import Document, Part
from router.arazzo.sources import Apis, Callee, Sources
from router.arazzo.steps import StepReader
from router.model.errors import did_you_mean
from router.openapi import Spec
from router.openapi.lenient import Node

_VERSION = re.compile(r"1\.[01](\.[0-9]+.*)?")
_DOCUMENT_KEYS = ("arazzo", "$self", "$schema", "info", "sourceDescriptions", "workflows", "components")
_WORKFLOW_KEYS = (
    *("workflowId", "summary", "description", "inputs", "dependsOn", "steps"),
    *("successActions", "failureActions", "outputs", "parameters"),
)


def compile_document(
    data: bytes, source: str, api: str, apis: Apis, mapped: Mapping[str, str]
) -> tuple[Node, tuple[str, ...]]:
    """Return the spec of the API `api`, and warnings. Raises InvalidSpec, with every problem and its line.

    `mapped` gives the catalog's name for each source that has another name in the document.
    """
    document = Document(data, source)
    root = document.root
    if not _VERSION.fullmatch(root["arazzo"].text):
        root["arazzo"].refuse(f"The router reads Arazzo 1.0 and 1.1, and this file says {root['arazzo'].text!r}.")
        document.raise_problems()
    root.is_object("document", _DOCUMENT_KEYS)
    for _, schema in root["components"]["inputs"].members():
        interface.check_references(schema)
    operations = _Compiler(root, api, Sources(root["sourceDescriptions"], apis, mapped)).operations()
    document.raise_problems()
    return interface.spec_of(root, operations), document.listed_warnings()


class _Compiler:
    """Compiles each workflow after those that it calls."""

    def __init__(self, root: Part, api: str, sources: Sources) -> None:
        self._root = root
        self._api = api
        self._sources = sources
        self._written: dict[str, Part] = {}
        self._compiled: dict[str, Callee] = {}
        self._depths: dict[str, int] = {}
        self._open: list[str] = []

    def operations(self) -> dict[str, Node]:
        if not self._root["workflows"].items():
            self._root["workflows"].refuse("The file has no `workflows`.")
        for part in self._root["workflows"].items():
            if part.is_object("workflow", _WORKFLOW_KEYS) and (written := part.required("workflowId")):
                if not (name := _name_of(written)):
                    part["workflowId"].refuse("A `workflowId` needs a letter from A to Z or a digit.")
                elif self._written.setdefault(name, part) is not part:
                    part["workflowId"].refuse(f"Two workflows are named {name!r}.")
        return {name: self._callee(name).spec.node for name in self._written}

    def _find(self, part: Part) -> Callee | None:
        """Look up a `workflowId`, in this document or in a source."""
        if "$sourceDescriptions." in part.text:
            callee = self._sources.by_id(part)
            if callee and not callee.workflow:
                part.refuse(f"{callee.id} is an operation, and not a workflow.")
            return callee if callee and callee.workflow else None
        name = _name_of(part.text.removeprefix("$workflows."))
        if name not in self._written:
            part.refuse(f"This file has no workflow {part.text!r}.{did_you_mean(name, self._written)}")
        elif name in self._open:
            cycle = " > ".join([*self._open[self._open.index(name) :], name])
            part.refuse(f"Workflows may not call each other in a cycle: {cycle}. To repeat, go to a step.")
        elif len(self._open) >= MAX_DEPTH:
            part.refuse(f"Workflows are nested more than {MAX_DEPTH} deep here.")
        else:
            return self._callee(name)
        return None

    def _callee(self, name: str) -> Callee:
        if name not in self._compiled:
            self._open.append(name)
            self._compiled[name] = self._compile(name, self._written[name])
            self._open.pop()
        return self._compiled[name]

    def _compile(self, name: str, part: Part) -> Callee:
        own_id, inputs = f"{self._api}/{name}", interface.inputs_of(part["inputs"])
        read = self._with_code if part["x-python"] else self._with_steps
        workflow, callees = read(part, Workflow(id=part["workflowId"].text, defaults=inputs.defaults), inputs)
        nested = {key: callee.workflow for key, callee in callees.items() if callee.workflow}
        workflow = replace(
            workflow,
            uses=tuple(sorted({*callees, *(used for other in nested.values() for used in other.uses)})),
            writes=any(callee.writes for callee in callees.values()),
        )
        self._depths[own_id] = 1 + max((self._depths.get(key, 1) for key in nested), default=0)
        if own_id in workflow.uses:
            part["workflowId"].refuse(f"Workflows may not call each other in a cycle, and {own_id} would call itself.")
        elif self._depths[own_id] == MAX_DEPTH + 1:
            part["workflowId"].refuse(f"Workflows are nested more than {MAX_DEPTH} deep here.")
        operation = interface.operation_of(part, workflow, inputs, callees)
        spec = Spec(interface.spec_of(self._root, {name: operation})).operation("POST", f"/{name}")
        return Callee(id=own_id, spec=spec, writes=workflow.writes, workflow=workflow)

    def _with_steps(
        self, part: Part, workflow: Workflow, inputs: interface.Inputs
    ) -> tuple[Workflow, dict[str, Callee]]:
        reader = StepReader(part, list(inputs.schemas), self._sources, self._find)
        steps, references = reader.steps(), reader.references
        outputs = {key: references.template(value, None, "before") for key, value in part["outputs"].members()}
        for reference in () if inputs.schemas else references.under("inputs"):
            if (name := reference.expression.names[0]) not in inputs.schemas:
                reference.part.warn(f"The workflow declares no inputs, so {name!r} takes any value.")
                inputs.schemas[name] = {}
        workflow = replace(
            workflow, inputs=tuple(inputs.schemas), steps=steps, outputs=outputs, depends_on=reader.dependencies()
        )
        references.check(workflow, {key: callee.workflow for key, callee in reader.callees.items() if callee.workflow})
        return workflow, reader.callees

    def _with_code(
        self, part: Part, workflow: Workflow, inputs: interface.Inputs
    ) -> tuple[Workflow, dict[str, Callee]]:
        for key in ("steps", "dependsOn", "parameters", "outputs", "successActions", "failureActions"):
            if part[key].value:
                part[key].refuse(f"A workflow with `x-python` cannot have `{key}` too.")
        if not part["x-operations"]:
            part["x-python"].refuse("`x-python` needs `x-operations`, the list of the operations that it may call.")
        code = part["x-python"].value if isinstance(part["x-python"].value, str) else ""
        try:
            if not ast.parse(code).body:
                part["x-python"].refuse("`x-python` must be a text that holds Python code.")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            part["x-python"].refuse(f"`x-python` is not valid Python: {error}.")
        found = filter(None, map(self._declared, part["x-operations"].items()))
        return replace(workflow, inputs=tuple(inputs.schemas), code=code), {callee.id: callee for callee in found}

    def _declared(self, part: Part) -> Callee | None:
        api, _, name = part.text.partition("/")
        return self._find(part.with_value(name)) if api == self._api else self._sources.by_catalog_id(part)


def _name_of(workflow_id: str) -> str:
    """Return a workflow's name in the catalog, which holds only what an operation's id may."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", workflow_id)[:100].strip("_.")
