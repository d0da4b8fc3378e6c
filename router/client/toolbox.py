"""`RemoteToolbox`: an agent's tools on a router that runs elsewhere. `Toolbox` documents each tool."""

import re
import secrets
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from router.client.connection import ServerConnection, encode
from router.client.graph import RemoteGraph, SendRequest
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.exact.exactjson import storable
from router.model.errors import AuditUnavailable, InvalidArguments, RouterError
from router.model.governance import ApprovalStatus
from router.model.moments import Moment
from router.model.options import CallOptions
from router.model.personal import TOKEN
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import (
    Answer,
    CallResult,
    Confirmation,
    Description,
    Page,
    Preview,
    Selection,
    Step,
    WriteMode,
)
from router.model.runs import CallCount, RunScope, check_report
from router.model.workflow_runs import WorkflowRun, WorkflowRunState
from router.privacy.texts import with_values

if TYPE_CHECKING:
    from router.agent.turns import TurnMemory
    from router.client.conversation import RemoteConversation

T = TypeVar("T")
UNTYPED_ANSWER_HINT = "The server is not told of `answer_type`: pass a `model`, or give no `answer_type`."


@dataclass(frozen=True)
class _WorkflowRuns:
    items: list[WorkflowRun]


class RemoteToolbox:
    """The tools of one token's caller. Every failure is a `RouterError`, and no request is ever sent twice."""

    def __init__(
        self,
        connection: ServerConnection,
        run: RunScope,
        settings: Callable[[], AgentSettings],
        *,
        memory: "TurnMemory | None" = None,
    ) -> None:
        self._memory = memory
        self._connection = connection
        self._run = run
        self._settings = settings
        self._headers = _headers(run)

    def find(
        self,
        intent: str | Sequence[str],
        *,
        limit: int = 10,
        api: str | Sequence[str] | None = None,
        domain: str | Sequence[str] | None = None,
        delivers: str | Sequence[str] | None = None,
        supports: str | Sequence[str] | None = None,
        include_deprecated: bool = False,
        explain: bool = False,
        at: Moment | None = None,
    ) -> Selection:
        stated = {"api": api, "domain": domain, "delivers": delivers, "supports": supports}
        body = {"intent": intent, "limit": limit, "include_deprecated": include_deprecated, "explain": explain}
        return self._request(
            "find", Selection, {**body, **stated, "at": at.isoformat() if isinstance(at, date) else at}
        )

    def browse(self, *, domain: str | None = None, api: str | None = None, offset: int = 0) -> Page:
        return self._request("browse", Page, {"domain": domain, "api": api, "offset": offset})

    def describe(self, name: str, path: str | None = None) -> Description:
        return self._request("describe", Description, {"name": name, "path": path})

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        self._count(1)
        return self._request("call", CallResult, {"name": name, "arguments": arguments, "options": options})

    def dry_run(self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]) -> Preview:
        return self._request("dry-run", Preview, {"name": name, "arguments": arguments, "options": options})

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        self._count(1)
        return self._request("resume", CallResult, {"approval_id": approval_id, "timeout_s": timeout_s})

    def confirm(self, confirmation_id: str, *, timeout_s: float | None = None) -> CallResult:
        return self._request("confirm", CallResult, {"confirmation_id": confirmation_id, "timeout_s": timeout_s})

    def reject(self, confirmation_id: str) -> None:
        self._request("reject", dict, {"confirmation_id": confirmation_id})

    def confirmation(self, confirmation_id: str) -> Confirmation:
        return self._request("confirmation", Confirmation, {"confirmation_id": confirmation_id})

    def approval_status(self, approval_id: str) -> ApprovalStatus:
        return self._request("approval-status", ApprovalStatus, {"approval_id": approval_id})

    def workflow_runs(
        self, state: WorkflowRunState | None = None, *, limit: int = 200, offset: int = 0
    ) -> list[WorkflowRun]:
        return self._request(
            "workflow-runs/own", _WorkflowRuns, {"state": state, "limit": limit, "offset": offset}
        ).items

    def cancel(self, workflow_run: str) -> WorkflowRun:
        return self._request("cancel", WorkflowRun, {"workflow_run": workflow_run})

    def plan(
        self, want: Sequence[str], have: Mapping[str, Any] | None = None, *, prefer: PlanPreference = "cheapest"
    ) -> Plan:
        return self._request("plan", Plan, {"want": want, "have": have, "prefer": prefer})

    def execute(
        self, plan: Plan | Execution, *, answers: Mapping[str, Any] | None = None, timeout_s: float | None = None
    ) -> Execution:
        if not isinstance(plan, Plan | Execution):
            raise InvalidArguments(
                "`execute` takes a plan or an execution, and `answers` as a mapping.", hint="Make a plan with `plan`."
            )
        self._count(len((plan.plan if isinstance(plan, Execution) else plan).steps))
        portable = exactjson.loads(encode(vars(plan)))
        return self._request("execute", Execution, {"plan": portable, "answers": answers, "timeout_s": timeout_s})

    def matches(self, values: Sequence[Any], words: str) -> list[Any]:
        return list(self._request("matches", dict, {"values": values, "words": words})["items"])

    def prompt_context(self) -> str:
        # An older server has none to give.
        return str(self._request("whoami", dict).get("prompt_context", ""))

    def unmask(self, value: Any) -> Any:
        return self._request("unmask", dict, {"value": value})["value"]

    def record_question(self, question: str, *, model: str | None = None) -> str:
        check_report(self._run, model, question)
        return str(self._request("reported/ask", dict, {"model": model, "question": storable(question)})["audit_id"])

    def record_answer(self, answer: Any, *, model: str | None = None, outcome: str = "ok") -> str:
        check_report(self._run, model)
        report = {"model": model, "outcome": outcome, "steps": [], "answer": storable(answer)}
        return str(self._request("reported/answer", dict, report)["audit_id"])

    def ask(
        self,
        question: str,
        *,
        model: Any = None,
        catalog: bool = False,
        answer_type: Any = None,
        on_step: Callable[[Step], object] | None = None,
        instructions: str | None = None,
        writes: WriteMode = "allow",
    ) -> Answer:
        """With a model, the agent runs in this process over the remote tools. Without one, the server answers."""
        from router.agent.asking import AskRequest, ask

        request = AskRequest(
            question,
            about_catalog=catalog,
            answer_type=answer_type,
            on_step=on_step,
            instructions=instructions,
            writes=writes,
            memory=self._memory,
        )
        settings = self._settings()
        run_id = self._run.id or uuid.uuid4().hex
        calls = CallCount(settings.max_calls)
        run = replace(
            self._run, id=run_id, model_run=run_id, ask_id=uuid.uuid4().hex, calls=calls, writes=request.writes
        )
        tools = RemoteToolbox(self._connection, run, self._settings)
        if model is not None:
            recorder = _ServerRecorder(tools._request, run.writes)
            host = RemoteToolbox(self._connection, replace(self._run, id=run_id), self._settings)
            return ask(
                request,
                tools,
                model=model,
                run_id=run_id,
                settings=settings,
                recorder=recorder,
                unmask=host._unmask_answer,
                confirmation=lambda waiting: Context().run(host.confirmation, waiting),
            )
        body: dict[str, Any] = {"question": question, "catalog": catalog}
        # An older server refuses the keys that it does not know, so defaults are left out.
        if instructions is not None:
            body["instructions"] = instructions
        if writes != "allow":
            body["writes"] = writes
        answer = tools._request("ask", Answer, body, on_step)
        return request.typed(answer, hint=UNTYPED_ANSWER_HINT)

    def conversation(self, conversation_id: str | None = None) -> "RemoteConversation":
        from router.client.conversation import RemoteConversation

        return RemoteConversation(self, conversation_id)

    @property
    def graph(self) -> RemoteGraph:
        return RemoteGraph(self._request)

    def _request(
        self,
        route: str,
        kind: type[T],
        body: Mapping[str, Any] | None = None,
        on_step: Callable[[Step], object] | None = None,
    ) -> T:
        run = self._run.current()
        directed = {"router-model-run": run.model_run, "router-ask-id": run.ask_id}
        headers = self._headers | {name: value for name, value in directed.items() if value}
        return self._connection.request(route, kind, body, headers, on_step)

    def _unmask_answer(self, answer: Any) -> Any:
        """Ask the server for the tokens alone, since an answer may be more than a request can hold."""
        if not (tokens := sorted(set(TOKEN.findall(exactjson.text(answer))))):
            return answer
        # The host may itself be a tool of another model, and gets real values as from a local `ask`.
        values = Context().run(self.unmask, tokens)
        return with_values(answer, dict(zip(tokens, values, strict=True)))

    def _count(self, calls: int) -> None:
        if self._run.calls:
            for _ in range(calls):
                self._run.calls.take()


class _ServerRecorder:
    """Reports a run of the client's own model to the server, which records it."""

    def __init__(self, request: SendRequest, writes: WriteMode) -> None:
        self._request = request
        self._writes = writes

    def asked(self, model: str | None, question: str) -> str | None:
        # An older server would ignore the header and send the writes. It refuses this key, before any call is made.
        mode = {} if self._writes == "allow" else {"writes": self._writes}
        text = storable(question) if isinstance(question, str) else None
        return self._report("ask", model, question=text, **mode).get("uuid_seed")

    def answered(self, model: str | None, answer: Answer) -> None:
        try:
            status = {} if answer.status == "answered" else {"status": answer.status}
            self._report_end(model, "ok", answer.steps, answer.answer, **status)
        except RouterError as error:
            # The error's own code would say that nothing was done, and invite a repeat.
            message = f"The run ended, but its answer could not be recorded. {error.message}"
            hint = "Its calls were made: read `steps` or the run's records before you ask again."
            raise AuditUnavailable(message, hint=hint, run_id=answer.run_id, steps=answer.steps) from error

    def failed(self, model: str | None, code: str, steps: Sequence[Step]) -> None:
        with suppress(RouterError):
            self._report_end(model, code, steps, None)

    def _report_end(self, model: str | None, outcome: str, steps: Sequence[Step], answer: Any, **more: Any) -> None:
        try:
            code = [storable(step.code) for step in steps]
            self._report("answer", model, outcome=outcome, steps=code, answer=storable(answer), **more)
        except InvalidArguments:
            # It is more than a request may hold. The run's calls are made, so its answer must not be lost over that.
            self._report("answer", model, outcome=outcome)

    def _report(self, kind: str, model: str | None, **fields: Any) -> dict[str, Any]:
        return self._request(f"reported/{kind}", dict, {"model": model and model[:200], **fields})


def _headers(run: RunScope) -> dict[str, str]:
    headers: dict[str, str] = {} if run.writes == "allow" else {"router-writes": run.writes}
    if run.id:
        if not run.id.isascii() or run.id != run.id.strip():
            raise InvalidArguments("Over HTTP, a run's id is ASCII with no space at its ends.", hint="Pass a UUID.")
        headers["router-run-id"] = run.id
    if run.trace_id:
        if not re.fullmatch("[0-9a-f]{32}", run.trace_id):
            hint = "Pass 32 hexadecimal digits in lower case, such as `uuid4().hex`."
            raise InvalidArguments("Over HTTP, a trace's id is that of W3C Trace Context.", hint=hint)
        headers["traceparent"] = f"00-{run.trace_id}-{secrets.token_hex(8)}-01"
    return headers
