"""`Toolbox`: the tools that an agent uses, in the process that opened the router."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Unpack, cast

from router.audit import new_id
from router.catalog import Entry, Revision
from router.controls import approvals
from router.discovery.describe import describe_capability, describe_entry
from router.exact.exactjson import storable
from router.facade import reported_runs
from router.facade.context import AuditRecorder, CallerContext, details_of_find, details_of_plan
from router.facade.services import Services
from router.gateway.call import Call
from router.model.caller import Caller
from router.model.errors import Denied, InvalidArguments, RouterError
from router.model.governance import ApprovalStatus
from router.model.moments import Moment
from router.model.options import CallOptions, check_options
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
from router.model.runs import CallCount, RunScope, check_report, stricter
from router.model.workflow_runs import WorkflowRun, WorkflowRunState
from router.privacy.tokens import Tokens

if TYPE_CHECKING:
    from router.agent.asking import AskTools
    from router.agent.turns import TurnMemory
    from router.facade.conversation import Conversation
    from router.facade.graph_tools import GraphTools


class Toolbox:
    """The tools with which one caller finds and calls operations. Every failure is a `RouterError`."""

    def __init__(
        self,
        services: Services,
        caller: Caller,
        run: RunScope,
        revision: Revision | None = None,
        *,
        memory: "TurnMemory | None" = None,
    ) -> None:
        self._memory = memory
        self._services = services
        self._context = CallerContext(services, caller, run, revision)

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
        """Find the operations that fit a sentence or a list of needs, best first, each with the reason.

        Each constraint given must hold. It is met by any of its names, or by a subclass of one.
        `at` searches the catalog of an earlier revision or date, under today's policy.
        """
        stated = {"api": api, "domain": domain, "delivers": delivers, "supports": supports}
        return self._find(intent, stated, limit=limit, include_deprecated=include_deprecated, explain=explain, at=at)

    def _find(
        self,
        intent: str | Sequence[str],
        stated: Mapping[str, str | Sequence[str] | None],
        *,
        limit: int,
        include_deprecated: bool = False,
        explain: bool = False,
        at: Moment | None = None,
        is_evaluation: bool = False,
    ) -> Selection:
        """Search and record it. An evaluation's record says what it is, so that no report takes it for demand."""
        from router.discovery.finder import find

        context = self._context
        view = self._services.index.view() if at is None else self._services.view_at(self._services.catalog.at(at))
        eligibility = context.eligibility(view, context.admit("find"), stated, include_deprecated)
        selection = find(view, intent, eligibility, limit=limit, explain=explain)
        details = details_of_find(selection, eligibility, stated, context.caller, include_deprecated=include_deprecated)
        if at is not None:
            details["policy_revision"] = self._services.catalog.current().number
        if is_evaluation:
            details["evaluation"] = True
        personal = {"intent": intent, "attributes": self._context.caller.attributes}
        return replace(selection, audit_id=self._context.record("find", details, personal, revision=selection.revision))

    def browse(self, *, domain: str | None = None, api: str | None = None, offset: int = 0) -> Page:
        """List the catalog's domains; with `domain`, its APIs; with `api`, its operations. A page holds fifty."""
        from router.discovery.browse import browse

        view = self._services.index.view()
        suspended = self._context.admit("browse")
        return browse(view, self._context.eligibility(view, suspended, {"domain": domain, "api": api}), offset)

    def describe(self, name: str, path: str | None = None) -> Description:
        """Describe how to call an operation or capability, in 6,000 characters at most.

        `path`, such as `body.Data` or `reply.items`, asks for one part of a large schema, and `signature` for the
        whole in brief.
        """
        self._context.admit("describe")
        access = self._context.access()
        target = access.resolve(name)
        if isinstance(target, Entry):
            return describe_entry(target, path, access.successor(target))
        return describe_capability(target, access.providers(target.name), access.revision.vocabulary, path, access)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        """Call an operation by id, or a capability by name with fallback between its providers.

        Parameters go by name and the request body under `body`. docs/concepts/gateway.md describes the options.
        """
        call = self._begin_call(name, arguments, options)
        self._context.count_call("call_api")
        return self._services.gateway.call(call)

    def dry_run(self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]) -> Preview:
        """Return the request that `call_api` would send first, with secrets masked. Nothing is sent or reserved."""
        return self._services.gateway.preview(self._begin_call(name, arguments, options))

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        """Make a call that was approved, exactly as it was asked for. Policy is checked again.

        Given a workflow's run, or the approval of one of its steps, it carries that run on.
        """
        timeout_s = check_options({"timeout_s": timeout_s}).timeout_s
        self._context.count_call("resume")
        return self._services.gateway.resume(
            self._context.access(), approval_id or "", self._context.run.current(), timeout_s
        )

    def confirm(self, confirmation_id: str, *, timeout_s: float | None = None) -> CallResult:
        """Send exactly the write that an answer's `confirmation` showed. It is for the host, once the user agrees.

        Policy is checked again, and may ask for an approval. Confirming again gives the first result.
        """
        timeout_s = check_options({"timeout_s": timeout_s}).timeout_s
        self._context.admit_host("confirm")
        self._context.count_call("confirm")
        gateway, caller = self._services.gateway, self._context.caller
        write = gateway.confirmations.confirm(confirmation_id, caller, self._context.run)
        context = CallerContext(self._services, caller, write.within(self._context.run))
        return gateway.send_confirmed(context.access(), write, context.run, timeout_s)

    def reject(self, confirmation_id: str) -> None:
        """Drop a write that waits for confirmation, so that it can never be sent."""
        self._context.admit_host("reject")
        self._services.gateway.confirmations.reject(confirmation_id, self._context.caller, self._context.run)

    def confirmation(self, confirmation_id: str) -> Confirmation:
        """Return a write that still waits for confirmation. It has real values, so it is for the host."""
        self._context.admit_host("confirmation")
        return self._services.gateway.confirmations.read(confirmation_id, self._context.caller)

    def approval_status(self, approval_id: str) -> ApprovalStatus:
        """Say how an approval that this caller asked for stands. Anyone else's is `not_found`."""
        self._context.admit("approval_status")
        with self._services.database.read() as connection:
            row = approvals.own_row(connection, approval_id, self._context.caller)
        status = approvals.status_of(row, self._services.clock.now())
        caller, run = self._context.caller, self._context.run.current()
        if status.reason is None or not run.model_run:
            return status
        reason = self._services.gateway.reason_for_model(caller, run, row.id, status.reason, row.call_id)
        return replace(status, reason=reason)

    def workflow_runs(
        self, state: WorkflowRunState | None = None, *, limit: int = 200, offset: int = 0
    ) -> list[WorkflowRun]:
        """List this caller's stored runs of workflows, newest first."""
        self._context.admit("workflow_runs")
        return self._services.workflows.store.listed(self._context.caller, state, limit=limit, offset=offset)

    def cancel(self, workflow_run: str) -> WorkflowRun:
        """End one of this caller's runs. Its writes are not undone."""
        self._context.admit("cancel")
        return self._services.workflows.store.cancel(workflow_run, caller=self._context.caller)

    def plan(
        self, want: Sequence[str], have: Mapping[str, Any] | None = None, *, prefer: PlanPreference = "cheapest"
    ) -> Plan:
        """Plan the calls from known values to these capabilities or operations. `no_plan` says what is missing."""
        self._context.admit("plan")
        access = self._context.access()
        want = [want] if isinstance(want, str) else want
        personal = {"want": storable(want), "have": storable(have), "attributes": self._context.caller.attributes}
        try:
            plan = self._context.planner(access, want, {} if have is None else have, prefer).plan()
        except RouterError as error:
            self._context.record("plan", {}, personal | {"message": storable(error.message)}, outcome=error.code)
            raise
        self._context.record("plan", details_of_plan(plan), personal, outcome="ok", revision=plan.revision)
        return plan

    def execute(
        self, plan: Plan | Execution, *, answers: Mapping[str, Any] | None = None, timeout_s: float | None = None
    ) -> Execution:
        """Run a plan, or carry on with an execution that stopped. A failed step is reported, and raises nothing.

        `answers` picks among a question's options, by its argument's name.
        """
        from router.planner.running import Runner

        self._context.admit("execute")
        previous, plan = (plan, plan.plan) if isinstance(plan, Execution) else (None, plan)
        if not isinstance(plan, Plan) or not isinstance(answers, Mapping | None):
            raise InvalidArguments(
                "`execute` takes a plan or an execution, and `answers` as a mapping.", hint="Make a plan with `plan`."
            )
        access = self._context.access()
        run_id = self._context.run.id or (previous.run_id if previous else new_id())
        timeout_s = check_options({"timeout_s": timeout_s}).timeout_s
        ends = None if timeout_s is None else monotonic() + timeout_s
        outer = self._context.run.current()
        is_unnamed = outer.id is None or outer.is_unnamed
        run = replace(outer, id=run_id, ends=ends, is_unnamed=is_unnamed, token_scope=outer.scope_of_tokens)
        tools = Toolbox(self._services, self._context.caller, run, access.revision)
        tools._context.record(
            "execute", {"plan": storable(plan.id)}, {"plan": storable(plan), "answers": storable(answers)}
        )
        return Runner(
            plan=plan,
            tools=tools,
            planner=partial(tools._context.planner, tools._context.access(), plan.want, plan.have, plan.prefer),
            settings=self._services.settings.planner,
            run_id=run_id,
            answers={**(previous.answers if previous else {}), **(answers or {})},
            previous=previous,
            timeout_s=timeout_s,
        ).run()

    def matches(self, values: Sequence[Any], words: str) -> list[Any]:
        """Return the tokens, or the records with tokens, whose values have all of these whole words."""
        if not isinstance(values, list | tuple) or not isinstance(words, str):
            raise InvalidArguments("`matches` takes a list and a text.", hint='Write matches(names, "John").')
        self._context.admit("matches")
        # Within an `ask`, the agent lets through only the words of the question.
        positions = self._tokens().matches(values, words, is_counted=self._context.run.ask_id is None)
        return [values[position] for position in positions]

    def prompt_context(self) -> str:
        """Return text for a system prompt: today's date, and the caller's attributes that `agent.attributes` allows."""
        from router.agent.context import describe_context

        services = self._services
        return describe_context(services.clock.now(), self._context.caller, services.settings.agent.attributes)

    def unmask(self, value: Any) -> Any:
        """Return a model's text or data with real values for the tokens of this run. It is for the host."""
        if self._context.run.current().model_run:
            raise Denied("A model cannot unmask values.", hint="Unmask the model's answer in the host's own code.")
        return self._tokens().unmask(value)

    def record_question(self, question: str, *, model: str | None = None) -> str:
        """Record a question that the host is about to put to its own agent in this run. Returns the record's id."""
        check_report(self._context.run, model, question)
        return reported_runs.record_question(self, model, storable(question), by="host")

    def record_answer(self, answer: Any, *, model: str | None = None, outcome: str = "ok") -> str:
        """Record how the host's own agent ended this run: `ok`, or an error's code. Returns the record's id."""
        check_report(self._context.run, model)
        return reported_runs.record_answer(self, model, outcome, (), answer, by="host")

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
        """Have a smolagents CodeAgent answer in a sandbox; with no model, resolve the question from the ontology.

        `catalog` asks about the catalog itself. `answer_type` is any type that pydantic can validate.
        `on_step` is given each step as it ends. `instructions` are the host's rules for the model.
        `writes="confirm"` stops at the first write, for `confirm` to send. `writes="never"` hides and refuses writes.
        """
        from router.agent.asking import AskRequest, ask
        from router.agent.transcripts import TranscribingRecorder, TranscribingTools, Transcript
        from router.agent.without_model import ask_without_model

        self._context.admit("ask")
        request = AskRequest(
            question,
            about_catalog=catalog,
            answer_type=answer_type,
            on_step=on_step,
            instructions=instructions,
            writes=writes,
            memory=self._memory,
        )
        settings = self._services.settings.agent
        if model is None and (settings.model or catalog):
            model = self._services.language_model()
        run_id = self._context.run.id or new_id()
        run = replace(
            self._context.run,
            id=run_id,
            model_run=None if model is None else run_id,
            ask_id=new_id(),
            calls=CallCount(settings.max_calls),
            max_cost=settings.max_cost,
            writes=stricter(self._context.run.writes, request.writes),
        )
        tools = Toolbox(self._services, self._context.caller, run)
        context = tools._context
        transcript = Transcript(
            question=question, caller=context.caller, run=run, started_at=self._services.clock.now()
        )
        answer = ask(
            request,
            cast("AskTools", TranscribingTools(tools, transcript)),
            model=model,
            run_id=run_id,
            settings=settings,
            recorder=TranscribingRecorder(AuditRecorder(context), transcript),
            unmask=tools._tokens().unmask,
            confirmation=partial(self._services.gateway.confirmations.read, caller=context.caller),
            without_model=lambda: ask_without_model(tools, context.goal(question), run_id, settings.timeout_s),
        )
        if model is not None and self._memory is None:
            self._services.transcripts.keep(answer, transcript)
        return answer

    def conversation(self, conversation_id: str | None = None) -> "Conversation":
        """Begin a conversation, or carry on one of this caller's by its id. Anyone else's is `not_found`."""
        from router.facade.conversation import open_conversation

        return open_conversation(self._services, self._context, conversation_id)

    @property
    def graph(self) -> "GraphTools":
        """The tools for questions about the catalog itself, as far as this caller can see it."""
        from router.facade.graph_tools import GraphTools

        self._context.admit("graph")
        # The graph's views are shared by all runs of a caller, so they follow policy alone.
        reader = CallerContext(self._services, self._context.caller, replace(self._context.run, writes="allow"))
        return GraphTools(self._services, reader.access(), self._context.record)

    def _tokens(self) -> Tokens:
        return self._services.gateway.privacy.store.of(self._context.caller, self._context.run)

    def _begin_call(self, name: str, arguments: Any, options: CallOptions) -> Call:
        context = self._context
        run = context.run.current()
        return self._services.gateway.begin(context.access(), name, arguments, check_options(options), run)
