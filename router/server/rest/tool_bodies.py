"""What the tools' routes take. No body can choose a caller, the server's model or a file on the server."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator, StrictBool, StrictInt, model_validator

from router.exact import exactjson, typed
from router.model.options import Options, check_options
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import AnswerStatus, WriteMode
from router.model.workflow_runs import WorkflowRunState
from router.server.rest.common import Body, typed_model


def _options(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError("give an object")
    check_options(given)
    return {name: value for name, value in given.items() if value is not None}


def _plan_or_execution(given: Any) -> Plan | Execution:
    kind = Execution if isinstance(given, dict) and "results" in given else Plan
    return kind.from_json(exactjson.dumps(given))


Names = str | list[str]
Count = Annotated[StrictInt, Field(gt=-(2**31), lt=2**31)]
ModelName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TypedBody(Body):
    types: list[typed.Mark] = Field(default=[], exclude=True, description="The path and type of each value to restore.")

    @model_validator(mode="before")
    @classmethod
    def _restore(cls, given: Any) -> Any:
        return typed.restored(given, given.pop("types", ())) if isinstance(given, dict) else given


class FindBody(Body):
    intent: Names
    limit: Count = 10
    api: Names | None = None
    domain: Names | None = None
    delivers: Names | None = None
    supports: Names | None = None
    include_deprecated: StrictBool = False
    explain: StrictBool = False
    at: Count | str | None = None


class BrowseBody(Body):
    domain: str | None = None
    api: str | None = None
    offset: Count = 0


class DescribeBody(Body):
    name: str
    path: str | None = None


class CallBody(TypedBody):
    name: str
    arguments: dict[str, Any] | None = None
    options: Annotated[dict[str, Any], PlainValidator(_options, json_schema_input_type=Options)] = Field({})


class ResumeBody(Body):
    approval_id: str
    timeout_s: Seconds | None = None


class ConfirmationBody(Body):
    confirmation_id: str


class ConfirmBody(ConfirmationBody):
    timeout_s: Seconds | None = None


class ApprovalStatusBody(Body):
    approval_id: str


class PlanBody(TypedBody):
    want: Names
    have: dict[str, Any] | None = None
    prefer: PlanPreference = "cheapest"


class ExecuteBody(TypedBody):
    plan: Annotated[
        Any, PlainValidator(_plan_or_execution, json_schema_input_type=typed_model(Plan) | typed_model(Execution))
    ]
    answers: dict[str, Any] | None = None
    timeout_s: Seconds | None = None


class MatchesBody(TypedBody):
    values: list[Any]
    words: str


class UnmaskBody(TypedBody):
    value: Any


class AskBody(Body):
    question: str
    catalog: StrictBool = False
    instructions: str | None = None
    writes: WriteMode = "allow"


class ReportedQuestion(Body):
    model: ModelName | None
    question: str | None
    writes: WriteMode = "allow"


class ReportedAnswer(TypedBody):
    model: ModelName | None
    outcome: str = Field(description="`ok`, or an error's code.")
    steps: list[str | None] | None = Field(default=None, description="The code of each. Null if too much to send.")
    answer: Any = None
    status: AnswerStatus = "answered"


class SchemaBody(Body):
    of: str | None = None
    limit: Count = 60


class EntitiesBody(Body):
    text: str
    of: str | None = None
    limit: Count = 10


class EntityBody(Body):
    name: str
    limit: Count = 20


class ShapesBody(Body):
    api: str | None = None
    limit: Count = 20


class QueryBody(Body):
    query: str
    reasoning: StrictBool = False
    limit: Count = 100


class SerializedBody(Body):
    query: str
    accept: Names = Field([])
    reasoning: StrictBool = False


class WorkflowRunsBody(Body):
    state: WorkflowRunState | None = None
    limit: int = Field(default=200, ge=0, le=1000)
    offset: int = 0


class CancelBody(Body):
    workflow_run: str
