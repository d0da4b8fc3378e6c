"""The agent's view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Unpack

from sqlalchemy import Connection

from router.audit import Event, new_id
from router.catalog import Entry, Revision
from router.controls import suspensions
from router.discovery.describe import describe_capability, describe_entry
from router.exact.exactjson import storable
from router.facade.context import details_of_find, details_of_plan
from router.facade.services import Services
from router.gateway import retried_runs
from router.gateway.call import Call
from router.model.caller import Caller
from router.model.errors import Denied, InvalidArguments, OverBudget, RouterError
from router.model.moments import Moment
from router.model.options import CallOptions, check_options
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import Answer, CallResult, Description, Page, Preview, Selection, Step
from router.model.runs import CallCount, RunScope
from router.policy import CallerAccess, PastRevisionAccess

if TYPE_CHECKING:
    from router.discovery.filtering import EligibilityFilter
    from router.facade.graph_tools import GraphTools
    from router.planner.planning import Planner
    from router.search.index import SearchView


class Toolbox:
    """What one caller can find and call. Every failure is a `RouterError`."""

    def __init__(self, services: Services, caller: Caller, run: RunScope, revision: Revision | None = None) -> None:
        if storable([caller.roles, caller.attributes]) is None:
            message = "The caller's roles or attributes hold a value that has no JSON form, so it cannot be recorded."
            raise InvalidArguments(message, hint="Give text, numbers, booleans, or lists of them.")
        self._services = services
        self._caller = caller
        self._run = run
        self._revision = revision
        """Set for a plan in flight, which keeps the revision that it began with."""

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
        """The operations that fit a sentence or a list of needs, best first, each with why.

        Each constraint given must hold. It is met by any of its names, or by a subclass of one.
        `at` searches the catalog of an earlier revision or date, under today's policy.
        """
        from router.discovery.finder import find

        view = self._services.index.view() if at is None else self._services.view_at(self._services.catalog.at(at))
        stated = {"api": api, "domain": domain, "delivers": delivers, "supports": supports}
        gate = self._gate("find", view, stated, include_deprecated)
        selection = find(view, intent, gate, limit=limit, explain=explain)
        details = details_of_find(selection, gate, stated, self._caller, include_deprecated=include_deprecated)
        if at is not None:
            details["policy_revision"] = self._services.catalog.current().number
        personal = {"intent": intent, "attributes": self._caller.attributes}
        return replace(selection, audit_id=self._record("find", details, personal, revision=selection.revision))

    def browse(self, *, domain: str | None = None, api: str | None = None, offset: int = 0) -> Page:
        """The catalog's domains; with `domain`, its APIs; with `api`, its operations. Fifty to a page."""
        from router.discovery.browse import browse

        view = self._services.index.view()
        return browse(view, self._gate("browse", view, {"domain": domain, "api": api}, False), offset)

    def describe(self, name: str, path: str | None = None) -> Description:
        """How to call an operation or capability, in 6,000 characters at most.

        `path`, such as `body.Data` or `reply.items`, asks for one part of a large schema.
        """
        self._admit("describe")
        access = self._access()
        target = access.resolve(name)
        if isinstance(target, Entry):
            return describe_entry(target, path, access.successor(target))
        return describe_capability(target, access.providers(target.name))

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        """Call an operation by id, or a capability by name with fallback between its providers.

        Parameters go by name and the request body under `body`. docs/gateway.md describes the options.
        """
        call = self._call(name, arguments, options)
        self._count_call("call_api")
        return self._services.gateway.call(call)

    def dry_run(self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]) -> Preview:
        """The request that `call_api` would send first, with its secrets masked. Nothing is sent or reserved."""
        return self._services.gateway.preview(self._call(name, arguments, options))

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        """Make a call that was approved, exactly as it was asked for. Policy is checked again."""
        timeout_s = check_options({"timeout_s": timeout_s}).timeout_s
        self._count_call("resume")
        return self._services.gateway.resume(self._access(), approval_id or "", self._run.current(), timeout_s)

    def plan(
        self, want: Sequence[str], have: Mapping[str, Any] | None = None, *, prefer: PlanPreference = "cheapest"
    ) -> Plan:
        """The steps from what is known to these capabilities or operations. `no_plan` says what is missing."""
        self._admit("plan")
        access, want = self._access(), [want] if isinstance(want, str) else want
        personal = {"want": storable(want), "have": storable(have), "attributes": self._caller.attributes}
        try:
            plan = self._planner(access, want, {} if have is None else have, prefer).plan()
        except RouterError as error:
            self._record("plan", {}, personal | {"message": storable(error.message)}, outcome=error.code)
            raise
        self._record("plan", details_of_plan(plan), personal, outcome="ok", revision=plan.revision)
        return plan

    def execute(
        self, plan: Plan | Execution, *, answers: Mapping[str, Any] | None = None, timeout_s: float | None = None
    ) -> Execution:
        """Run a plan, or carry on with an execution that stopped. A failed step is reported, and raises nothing.

        `answers` picks among a question's options, by its argument's name.
        """
        from router.planner.running import Runner

        self._admit("execute")
        previous, plan = (plan, plan.plan) if isinstance(plan, Execution) else (None, plan)
        if not isinstance(plan, Plan) or not isinstance(answers, Mapping | None):
            raise InvalidArguments("Pass a plan or an execution, and answers by name.", hint="`plan` makes one.")
        access, run_id = self._access(), self._run.id or (previous.run_id if previous else new_id())
        timeout_s = check_options({"timeout_s": timeout_s}).timeout_s
        ends = None if timeout_s is None else monotonic() + timeout_s
        tools = Toolbox(
            self._services, self._caller, replace(self._run.current(), id=run_id, ends=ends), access.revision
        )
        tools._record("execute", {"plan": storable(plan.id)}, {"plan": storable(plan), "answers": storable(answers)})
        return Runner(
            plan=plan,
            tools=tools,
            planner=partial(tools._planner, access, plan.want, plan.have, plan.prefer),
            settings=self._services.settings.planner,
            run_id=run_id,
            answers={**(previous.answers if previous else {}), **(answers or {})},
            previous=previous,
            timeout_s=timeout_s,
        ).run()

    def ask(
        self,
        question: str,
        *,
        model: Any = None,
        catalog: bool = False,
        answer_type: Any = None,
        on_step: Callable[[Step], object] | None = None,
    ) -> Answer:
        """Have a smolagents CodeAgent answer in a sandbox; with no model, resolve the question from the ontology.

        `catalog` asks about the catalog itself. `answer_type` is any type that pydantic can validate.
        `on_step` is given each step as it ends.
        """
        from router.facade.asking import ask

        self._admit("ask")
        settings, run_id = self._services.settings.agent, self._run.id or new_id()
        run = replace(self._run, id=run_id, calls=CallCount(settings.max_calls), max_cost=settings.max_cost)
        run = replace(run, model_run=run_id, ask_id=new_id())
        tools = Toolbox(self._services, self._caller, run)
        return ask(
            tools,
            self._services,
            question,
            run_id=run_id,
            record=tools._record,
            model=model,
            catalog=catalog,
            answer_type=answer_type,
            on_step=on_step,
        )

    @property
    def graph(self) -> "GraphTools":
        """Tools for questions about the catalog itself, as far as this caller can see it."""
        from router.facade.graph_tools import GraphTools

        self._admit("graph")
        return GraphTools(self._services, self._access(), self._record)

    def _record(self, kind: str, details: Mapping[str, Any], personal: Mapping[str, Any], **more: Any) -> str:
        more |= {"agent": self._caller.agent, "user": self._caller.user}
        more["revision"] = more.get("revision") or self._services.catalog.current().number
        event = Event(kind=kind, run_id=self._run.id, trace_id=self._run.trace_id, details=details, **more)
        audit, ask_id = self._services.audit, self._run.ask_id

        def record(connection: Connection) -> str:
            if ask_id and (kind, event.outcome) == ("answer", "ok"):
                retried_runs.mark_answered(connection, ask_id)
            return audit.append(connection, event, personal)

        return audit.commit(record)

    def _planner(
        self, access: CallerAccess, want: Sequence[str], have: Mapping[str, Any], prefer: PlanPreference, **state: Any
    ) -> "Planner":
        from router.facade.quoter import GatewayQuoter
        from router.planner.planning import Planner

        quoter = GatewayQuoter(self._services.gateway, access, self._run, self._services.settings.exchange_rates)
        return Planner(access, quoter, want, have, prefer, **state)

    def _access(self, revision: Revision | None = None) -> CallerAccess:
        environment = self._services.settings.environment
        today = CallerAccess(self._revision or self._services.catalog.current(), self._caller, environment)
        earlier = revision is not None and revision.number != today.revision.number
        return PastRevisionAccess(revision, today, environment) if revision and earlier else today

    def _call(self, name: str, arguments: Any, options: CallOptions) -> Call:
        return self._services.gateway.begin(
            self._access(), name, arguments, check_options(options), self._run.current()
        )

    def _count_call(self, tool: str) -> None:
        """Count one call against the run's `max_calls`, or refuse it on the record."""
        if self._run.calls:
            try:
                self._run.calls.take()
            except OverBudget as error:
                self._record_refusal(tool, error)
                raise

    def _gate(
        self, tool: str, view: "SearchView", stated: Mapping[str, Any], include_deprecated: bool
    ) -> "EligibilityFilter":
        from router.discovery.filtering import EligibilityFilter, expand
        from router.graph.eligibility import Constraints

        suspended, access = self._admit(tool), self._access(view.revision)
        constraints = Constraints(
            environment=self._services.settings.environment,
            today=self._services.clock.now().date(),
            required=expand(stated, view.revision, access.sees),
            include_deprecated=include_deprecated,
        )
        return EligibilityFilter(view, constraints, access, suspended)

    def _admit(self, tool: str) -> suspensions.Suspended:
        """Refuse a suspended agent, on the record. Returns all that is suspended."""
        with self._services.database.read() as connection:
            suspended = suspensions.current(connection)
        try:
            suspensions.check(suspended, self._caller)
        except Denied as error:
            self._record_refusal(tool, error)
            raise
        return suspended

    def _record_refusal(self, tool: str, error: RouterError) -> None:
        details = {"requested": tool, "roles": sorted(self._caller.roles), "decisions": {}, "passed_over": []}
        self._record("refusal", details, {"message": error.message}, call_id=new_id(), outcome=error.code)
