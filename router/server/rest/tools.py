"""The agent's tools. They take POST, so that no customer's words end up in a URL or an access log."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi import Response

from router.facade import reported_runs
from router.model import graph
from router.model.governance import ApprovalStatus
from router.model.plans import Execution, Plan
from router.model.results import Answer, CallResult, Confirmation, Description, Page, Preview, Selection
from router.model.workflow_runs import WorkflowRun
from router.server.access import Agent, TheServices, TheTools
from router.server.rest import common, streaming
from router.server.rest import tool_bodies as bodies
from router.server.rest.common import typed_response

routes = common.routes("tools")


@dataclass(frozen=True, kw_only=True)
class Whoami:
    agent: str
    user: str | None
    roles: list[str]
    attributes: dict[str, Any]
    expires_at: datetime
    agent_limits: dict[str, float]
    """For a client that runs the agent itself."""
    prompt_context: str
    """For that agent's system prompt: the date, and the attributes that settings allow."""
    refuse_unsupported: bool
    """Whether such a client fails a step whose answer has an unsupported figure."""


@dataclass(frozen=True)
class Examples:
    items: list[graph.ExampleQuery]


@dataclass(frozen=True)
class Entities:
    items: list[graph.Entity]


@dataclass(frozen=True)
class Recorded:
    audit_id: str


@dataclass(frozen=True)
class RecordedQuestion:
    audit_id: str
    uuid_seed: str


@dataclass(frozen=True)
class Dropped:
    confirmation_id: str


@dataclass(frozen=True)
class WorkflowRuns:
    items: list[WorkflowRun]


@dataclass(frozen=True)
class Matches:
    items: list[Any]


@dataclass(frozen=True)
class Unmasked:
    value: Any


def _route(path: str, result: type, method: str = "POST") -> Callable[[Callable[..., Response]], object]:
    return routes.api_route(path, methods=[method], response_model=common.typed_model(result))


@_route("/whoami", Whoami, "GET")
def whoami(identity: Agent, tools: TheTools, services: TheServices) -> Response:
    """The caller that the token stands for."""
    caller, settings = identity.caller, services.settings.agent
    return typed_response(
        Whoami(
            agent=caller.agent,
            user=caller.user,
            roles=sorted(caller.roles),
            attributes=dict(caller.attributes),
            expires_at=identity.expires_at,
            agent_limits=settings.model_dump(include={"max_steps", "max_calls", "timeout_s"}),
            prompt_context=tools.prompt_context(),
            refuse_unsupported=settings.refuse_unsupported,
        )
    )


@_route("/find", Selection)
def find(tools: TheTools, body: bodies.FindBody) -> Response:
    """The operations that fit a sentence or a list of needs, best first."""
    return typed_response(tools.find(**dict(body)))


@_route("/browse", Page)
def browse(tools: TheTools, body: bodies.BrowseBody) -> Response:
    """The catalog's domains, a domain's APIs, or an API's operations."""
    return typed_response(tools.browse(**dict(body)))


@_route("/describe", Description)
def describe(tools: TheTools, body: bodies.DescribeBody) -> Response:
    """How to call an operation or a capability."""
    return typed_response(tools.describe(body.name, body.path))


@_route("/call", CallResult)
def call(tools: TheTools, body: bodies.CallBody) -> Response:
    """Call an operation or a capability. It may write: repeat it only with an idempotency key."""
    return typed_response(tools.call_api(body.name, body.arguments, **body.options))


@_route("/dry-run", Preview)
def dry_run(tools: TheTools, body: bodies.CallBody) -> Response:
    """The request that a call would send, with its secrets masked."""
    return typed_response(tools.dry_run(body.name, body.arguments, **body.options))


@_route("/resume", CallResult)
def resume(tools: TheTools, body: bodies.ResumeBody) -> Response:
    """Make a call that was approved, or carry on a workflow's run."""
    return typed_response(tools.resume(body.approval_id, timeout_s=body.timeout_s))


@_route("/confirm", CallResult)
def confirm(tools: TheTools, body: bodies.ConfirmBody) -> Response:
    """Send exactly the write that the user has confirmed. It is for the host: never offer it to a model."""
    return typed_response(tools.confirm(body.confirmation_id, timeout_s=body.timeout_s))


@_route("/reject", Dropped)
def reject(tools: TheTools, body: bodies.ConfirmationBody) -> Response:
    """Drop a write that waits for confirmation."""
    tools.reject(body.confirmation_id)
    return typed_response(Dropped(body.confirmation_id))


@_route("/confirmation", Confirmation)
def confirmation(tools: TheTools, body: bodies.ConfirmationBody) -> Response:
    """A write that still waits for confirmation, with real values. It is for the host."""
    return typed_response(tools.confirmation(body.confirmation_id))


@_route("/approval-status", ApprovalStatus)
def approval_status(tools: TheTools, body: bodies.ApprovalStatusBody) -> Response:
    """How an approval that this caller asked for stands."""
    return typed_response(tools.approval_status(body.approval_id))


@_route("/workflow-runs/own", WorkflowRuns)
def workflow_runs(tools: TheTools, body: bodies.WorkflowRunsBody) -> Response:
    """This caller's stored runs of workflows, newest first."""
    return typed_response(WorkflowRuns(tools.workflow_runs(**dict(body))))


@_route("/cancel", WorkflowRun)
def cancel(tools: TheTools, body: bodies.CancelBody) -> Response:
    """End one of this caller's runs. Its writes are not undone."""
    return typed_response(tools.cancel(body.workflow_run))


@_route("/plan", Plan)
def plan(tools: TheTools, body: bodies.PlanBody) -> Response:
    """The steps from what is known to what is wanted."""
    return typed_response(tools.plan(body.want, body.have, prefer=body.prefer))


@_route("/execute", Execution)
def execute(tools: TheTools, body: bodies.ExecuteBody) -> Response:
    """Run a plan, or carry on with an execution. Pass either whole, as it came."""
    return typed_response(tools.execute(body.plan, answers=body.answers, timeout_s=body.timeout_s))


@_route("/matches", Matches)
def matches(tools: TheTools, body: bodies.MatchesBody) -> Response:
    """The tokens whose values have all of these whole words."""
    return typed_response(Matches(tools.matches(body.values, body.words)))


@_route("/unmask", Unmasked)
def unmask(tools: TheTools, body: bodies.UnmaskBody) -> Response:
    """A model's text or data, with real values for its tokens. It is for the host: never offer it to a model."""
    return typed_response(Unmasked(tools.unmask(body.value)))


@routes.post("/ask", response_model=common.typed_model(Answer), responses=streaming.RESPONSES)
def ask(tools: TheTools, body: bodies.AskBody, accept: streaming.Accept = "") -> Response:
    """Answer with the server's model, or without one from the ontology."""
    return streaming.answer(lambda on_step: tools.ask(**dict(body), on_step=on_step), accept)


@_route("/reported/ask", RecordedQuestion)
def report_question(tools: TheTools, body: bodies.ReportedQuestion) -> Response:
    """Record a question that the client says it is about to put to its own model. Needs `Router-Run-Id`."""
    audit_id = reported_runs.record_question(tools, **dict(body))
    return typed_response(RecordedQuestion(audit_id, reported_runs.uuid_seed(tools, body.question)))


@_route("/reported/answer", Recorded)
def report_answer(tools: TheTools, body: bodies.ReportedAnswer) -> Response:
    """Record how the client says that the run ended."""
    return typed_response(
        Recorded(reported_runs.record_answer(tools, body.model, body.outcome, body.steps, body.answer, body.status))
    )


@_route("/graph/card", graph.DatasetCard, "GET")
def dataset_card(tools: TheTools) -> Response:
    """What the graph is, how large, and its prefixes."""
    return typed_response(tools.graph.dataset_card())


@_route("/graph/examples", Examples, "GET")
def example_queries(tools: TheTools) -> Response:
    """Queries that work, each with its question."""
    return typed_response(Examples(tools.graph.example_queries()))


@_route("/graph/schema", graph.DatasetSchema)
def dataset_schema(tools: TheTools, body: bodies.SchemaBody) -> Response:
    """The classes and relations that are present."""
    return typed_response(tools.graph.dataset_schema(**dict(body)))


@_route("/graph/entities", Entities)
def find_entities(tools: TheTools, body: bodies.EntitiesBody) -> Response:
    """Nodes whose name or label has these words."""
    return typed_response(Entities(tools.graph.find_entities(**dict(body))))


@_route("/graph/entity", graph.EntityDescription)
def describe_entity(tools: TheTools, body: bodies.EntityBody) -> Response:
    """What is said of a node, and what points to it."""
    return typed_response(tools.graph.describe_entity(**dict(body)))


@_route("/graph/validate", graph.ShapeReport)
def validate_shacl(tools: TheTools, body: bodies.ShapesBody) -> Response:
    """The graph, or one API, against the ontology's shapes."""
    return typed_response(tools.graph.validate_shacl(**dict(body)))


@_route("/graph/query", graph.QueryAnswer)
def sparql_query(tools: TheTools, body: bodies.QueryBody) -> Response:
    """Rows for a read-only query. Its failure is the answer's `error`."""
    return typed_response(tools.graph.sparql_query(**dict(body)))


@_route("/graph/serialized", graph.Serialized)
def sparql_serialized(tools: TheTools, body: bodies.SerializedBody) -> Response:
    """A query's whole answer in a standard format, as Base64."""
    return typed_response(tools.graph.sparql_serialized(**dict(body)))
