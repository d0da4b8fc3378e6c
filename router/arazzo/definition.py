"""A checked workflow as plain values, and what its expressions can read during a run.

A *template* is JSON data whose texts may be, or may embed, runtime expressions. `evaluate` fills one in.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

import msgspec

EXTENSION = "x-router-workflow"
"""The key under which an operation of a generated spec carries its workflow."""
MAX_STEPS_RUN = 1000
"""The most steps that one run may take, counting retries and jumps."""
MAX_DEPTH = 8
"""How deeply workflows may be nested."""


@dataclass(frozen=True, kw_only=True)
class Criterion:
    condition: str
    type: Literal["simple", "regex", "jsonpath"] = "simple"
    context: str | None = None
    """The expression whose value a regex or a JSONPath query is applied to."""


@dataclass(frozen=True, kw_only=True)
class Action:
    """What to do after a step. The first action whose criteria are all met is taken."""

    name: str
    type: Literal["end", "goto", "retry"]
    criteria: tuple[Criterion, ...] = ()
    step: str | None = None
    """The step to go to, or to run before a retry."""
    workflow: str | None = None
    """The catalog id of the workflow to hand over to, or to run before a retry."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """A template of that workflow's inputs."""
    retry_after: Decimal = Decimal(0)
    """In seconds."""
    retry_limit: int = 1


@dataclass(frozen=True, kw_only=True)
class Replacement:
    """A value that is put into a step's body."""

    target: str
    value: Any
    type: Literal["jsonpointer", "jsonpath"] = "jsonpointer"


@dataclass(frozen=True, kw_only=True)
class Step:
    """One call. The workflow's own parameters and actions are already merged into it."""

    id: str
    operation: str
    """The catalog id of the operation or workflow that it calls."""
    is_workflow: bool = False
    description: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Templates by the names that `call_api` takes, with the payload under `body`."""
    types: dict[str, str] = field(default_factory=dict)
    """The JSON type of each parameter that takes only one type of scalar."""
    is_xml: bool = False
    """Whether the payload is XML text, in which values are escaped."""
    replacements: tuple[Replacement, ...] = ()
    criteria: tuple[Criterion, ...] = ()
    """All must be met for the step to succeed. With none, it succeeds if its call does."""
    on_success: tuple[Action, ...] = ()
    on_failure: tuple[Action, ...] = ()
    outputs: dict[str, Any] = field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    """Steps that must have succeeded before this one runs. They come earlier in the workflow."""
    timeout_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class Workflow:
    id: str
    """Its `workflowId`, which is also its name in the catalog, after the API's."""
    inputs: tuple[str, ...] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    """The values of inputs that the caller leaves out."""
    steps: tuple[Step, ...] = ()
    outputs: dict[str, Any] = field(default_factory=dict)
    depends_on: tuple[Step, ...] = ()
    """Calls of the workflows that must be completed first. Each has that workflow's `workflowId` as its id."""
    uses: tuple[str, ...] = ()
    """The catalog ids of every operation and workflow that it may call, directly or through another workflow."""
    writes: bool = False
    code: str | None = None
    """A Python body, which takes the place of steps."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """What expressions can read. The fields from `status` on describe the call that was just made."""

    inputs: Mapping[str, Any] = field(default_factory=dict)
    steps: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The outputs of each step that has succeeded."""
    workflows: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The `inputs` and `outputs` of each workflow that this run has called, by its `workflowId`."""
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    """The reply. After a call of a workflow it is that workflow's outputs, which `$outputs` reads."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of the call, which `$request` reads."""
    method: str | None = None
    url: str | None = None


def workflow_in(extensions: Mapping[str, Any]) -> Workflow | None:
    """Return the workflow that an operation carries among its extensions, if it is one."""
    written = extensions.get(EXTENSION)
    return None if written is None else msgspec.convert(written, Workflow)


def as_data(workflow: Workflow) -> Any:
    return msgspec.to_builtins(workflow, builtin_types=(Decimal,))
