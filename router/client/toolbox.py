"""The agent's view of a router that runs elsewhere. The embedded toolbox documents each tool."""

import re
import secrets
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, TypeVar, Unpack

from router.client import connection as wire
from router.client.connection import ServerConnection
from router.client.graph import RemoteGraph
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.model.errors import InvalidArguments
from router.model.moments import Moment
from router.model.options import CallOptions
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import Answer, CallResult, Description, Page, Preview, Selection, Step
from router.model.runs import CallCount, RunScope

T = TypeVar("T")
Asker = Callable[..., Answer]
"""Answers a question with a remote toolbox. The facade supplies it, since it joins this package to the agent."""


class RemoteToolbox:
    """What one token can find and call. Every failure is a `RouterError`, and nothing is ever sent twice."""

    def __init__(
        self, connection: ServerConnection, run: RunScope, asker: Asker, settings: Callable[[], AgentSettings]
    ) -> None:
        self._connection = connection
        self._run = run
        self._asker = asker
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

    def plan(
        self, want: Sequence[str], have: Mapping[str, Any] | None = None, *, prefer: PlanPreference = "cheapest"
    ) -> Plan:
        return self._request("plan", Plan, {"want": want, "have": have, "prefer": prefer})

    def execute(
        self, plan: Plan | Execution, *, answers: Mapping[str, Any] | None = None, timeout_s: float | None = None
    ) -> Execution:
        if not isinstance(plan, Plan | Execution):
            raise InvalidArguments("Pass a plan or an execution, and answers by name.", hint="`plan` makes one.")
        self._count(len((plan.plan if isinstance(plan, Execution) else plan).steps))
        portable = exactjson.loads(wire.encode(vars(plan)))
        return self._request("execute", Execution, {"plan": portable, "answers": answers, "timeout_s": timeout_s})

    def ask(
        self,
        question: str,
        *,
        model: Any = None,
        catalog: bool = False,
        answer_type: Any = None,
        on_step: Callable[[Step], object] | None = None,
    ) -> Answer:
        """With a model, the agent runs in this process over the remote tools. Without one, the server answers."""
        if on_step is not None and not callable(on_step):
            raise InvalidArguments("`on_step` is not a function.", hint="Pass a function that takes a Step.")
        settings = self._settings()
        run = replace(self._run, id=self._run.id or uuid.uuid4().hex, calls=CallCount(settings.max_calls))
        run = replace(run, model_run=run.id, ask_id=uuid.uuid4().hex)
        tools = RemoteToolbox(self._connection, run, self._asker, self._settings)
        return self._asker(
            tools,
            question,
            ask_server=lambda: tools._request("ask", Answer, {"question": question, "catalog": catalog}),
            report=lambda kind, body: tools._request(f"reported/{kind}", dict, body),
            run_id=run.id,
            settings=settings,
            model=model,
            catalog=catalog,
            answer_type=answer_type,
            on_step=on_step,
        )

    @property
    def graph(self) -> RemoteGraph:
        return RemoteGraph(self._request)

    def _request(self, route: str, kind: type[T], body: Mapping[str, Any] | None = None) -> T:
        run = self._run.current()
        directed = {"router-model-run": run.model_run, "router-ask-id": run.ask_id}
        headers = self._headers | {name: value for name, value in directed.items() if value}
        return self._connection.request(route, kind, body, headers)

    def _count(self, calls: int) -> None:
        if self._run.calls:
            for _ in range(calls):
                self._run.calls.take()


def _headers(run: RunScope) -> dict[str, str]:
    headers = {}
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
