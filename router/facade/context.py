"""What a toolbox knows of its caller, and the audit records that it writes in the caller's name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from router.audit import Event, Record, new_id
from router.audit.customers import naming
from router.catalog import Revision
from router.controls import suspensions
from router.exact.exactjson import content_hash, storable
from router.facade.services import Services
from router.gateway import retried_runs
from router.model.caller import Caller
from router.model.errors import Cancelled, Denied, InvalidArguments, OverBudget, RouterError
from router.model.plans import Plan, PlanPreference
from router.model.results import Answer, AnswerStatus, Selection, Step, WriteMode
from router.model.runs import RunScope
from router.policy import CallerAccess, PastRevisionAccess
from router.runtime.cancellation import is_cancelled

if TYPE_CHECKING:
    from router.discovery.filtering import EligibilityFilter
    from router.planner.intents import Goal
    from router.planner.planning import Planner
    from router.search.index import SearchView

_LEFT_OUT_RECORDED = 50


class CallerContext:
    """One caller in one run, and the steps that all of its tools share: admission, access and audit records."""

    def __init__(self, services: Services, caller: Caller, run: RunScope, revision: Revision | None = None) -> None:
        if storable([caller.roles, caller.attributes]) is None:
            message = "The caller's roles or attributes hold a value that has no JSON form, so it cannot be recorded."
            raise InvalidArguments(message, hint="Give text, numbers, booleans, or lists of them.")
        self.caller = caller
        self.run = run
        self._services = services
        self._revision = revision
        """Set for a plan in flight, which keeps the revision that it began with."""

    def access(self, revision: Revision | None = None) -> CallerAccess:
        """Return what the caller may see and call, today or in an earlier revision under today's policy."""
        environment = self._services.settings.environment
        recall = partial(self._services.run_memory.recall, self.caller, self.run)
        today = CallerAccess(
            self._revision or self._services.catalog.current(),
            self.caller,
            environment,
            recall=recall,
            hides_writes=self.run.writes == "never",
        )
        if revision is None or revision.number == today.revision.number:
            return today
        return PastRevisionAccess(revision, today, environment)

    def check_suspensions(self) -> suspensions.Suspended:
        """Raise Denied if the agent is suspended, and otherwise return everything that is."""
        with self._services.database.read() as connection:
            suspended = suspensions.current(connection)
        suspensions.check(suspended, self.caller)
        return suspended

    def admit(self, tool: str) -> suspensions.Suspended:
        """Do as `check_suspensions` does, and record a refusal."""
        try:
            return self.check_suspensions()
        except Denied as error:
            self.record_refusal(tool, error)
            raise

    def admit_host(self, tool: str) -> None:
        """Do as `admit` does, and refuse a model: only the host can speak for the user."""
        self.admit(tool)
        if self.run.current().model_run or self.run.writes != "allow":
            hint = "Call it from the host's own code, outside the model's run."
            error = Denied(f"`{tool}` is for the host alone.", hint=hint)
            self.record_refusal(tool, error)
            raise error

    def count_call(self, tool: str) -> None:
        """Count one call against `max_calls`. One too many, or a cancelled task's, is refused on the record."""
        if is_cancelled():
            cancelled = Cancelled("The task was cancelled before this call began. Nothing was sent.")
            self.record_refusal(tool, cancelled)
            raise cancelled
        if self.run.calls:
            try:
                self.run.calls.take()
            except OverBudget as error:
                self.record_refusal(tool, error)
                raise

    def eligibility(
        self,
        view: "SearchView",
        suspended: suspensions.Suspended,
        stated: Mapping[str, Any],
        include_deprecated: bool = False,
    ) -> "EligibilityFilter":
        """Build the filter for operations that meet the stated constraints and that the caller may be offered."""
        from router.discovery.filtering import EligibilityFilter, expand
        from router.graph.eligibility import Constraints

        access = self.access(view.revision)
        constraints = Constraints(
            environment=self._services.settings.environment,
            today=self._services.clock.now().date(),
            required=expand(stated, view.revision, access.sees),
            include_deprecated=include_deprecated,
        )
        return EligibilityFilter(view, constraints, access, suspended)

    def goal(self, intent: str) -> "Goal":
        """Recognise a plan's `want` and `have` in a sentence. Raises `no_plan`, saying what it could not resolve."""
        from router.planner.intents import recognise

        self.admit("plan")
        return recognise(self.access(), intent)

    def planner(
        self, access: CallerAccess, want: Sequence[str], have: Mapping[str, Any], prefer: PlanPreference, **state: Any
    ) -> "Planner":
        """Build a planner that gets its costs and limits from the gateway."""
        from router.facade.quoter import GatewayQuoter
        from router.planner.planning import Planner

        quoter = GatewayQuoter(self._services.gateway, access, self.run, self._services.settings.exchange_rates)
        return Planner(access, quoter, want, have, prefer, **state)

    def record(self, kind: str, details: Mapping[str, Any], personal: Mapping[str, Any], **fields: Any) -> str:
        """Write an audit record in the caller's name and return its id. `personal` is stored encrypted."""
        fields |= {"agent": self.caller.agent, "user": self.caller.user}
        fields["revision"] = fields.get("revision") or self._services.catalog.current().number
        event = Event(kind=kind, run_id=self.run.id, trace_id=self.run.trace_id, details=details, **fields)
        audit = self._services.audit
        personal = naming(personal, audit.customers_of(self.caller.attributes))

        def append(connection: Connection) -> str:
            if self.run.ask_id and (kind, event.outcome) == ("answer", "ok"):
                retried_runs.mark_answered(connection, self.run.ask_id)
                if retried_runs.has_unknown_outcome(connection, self.run.ask_id):
                    unsettled = replace(event, details={**details, "unknown_outcome": True})
                    return audit.append(connection, unsettled, personal)
            return audit.append(connection, event, personal)

        return audit.commit(append)

    def uuid_seed(self, question: str | None) -> str:
        """Return the seed of a model's UUIDs. It stays the same for a question until the run has a final answer.

        A retry then makes the same writes, which `retried_runs` does not send again.
        """
        audit, caller = self._services.audit, self.caller
        answers = audit.records(
            run_id=self.run.id, agent=caller.agent, user=caller.user, kind="answer", outcome="ok", newest_first=True
        )
        final = (
            answer.id
            for answer in chain(answers, self._archived_answers())
            if answer.details.get("status") != "needs_approval" and not answer.details.get("unknown_outcome")
        )
        occasion = [caller.agent, caller.user, self.run.id, question, next(final, None)]
        return audit.pseudonym(f"uuids {content_hash(occasion)}")

    def _archived_answers(self) -> Iterator[Record]:
        """Yield the run's archived answers to this caller, newest first."""
        wanted = ("answer", "ok", self.caller.agent)
        of_run = self._services.audit.archives.stubs.of_run(self.run.id) if self.run.id else []
        for stub in reversed(of_run):
            if (stub.kind, stub.outcome, stub.agent) == wanted and self.caller.user in (None, stub.user):
                yield stub

    def record_refusal(self, tool: str, error: RouterError) -> None:
        """Record that a call was refused before it reached the gateway."""
        details = {"requested": tool, "roles": sorted(self.caller.roles), "decisions": {}, "passed_over": []}
        self.record("refusal", details, {"message": error.message}, call_id=new_id(), outcome=error.code)


class AuditRecorder:
    """Writes the start and the end of an `ask` to the audit log.

    What a step printed is left out: it may hold whole replies, which are kept only as digests.
    """

    def __init__(self, context: CallerContext) -> None:
        self._context = context
        self._record = context.record
        self._writes = context.run.writes

    def asked(self, model: str | None, question: str) -> str | None:
        self._record("ask", details_of_ask(model, self._writes), {"question": storable(question)})
        return None if model is None else self._context.uuid_seed(storable(question))

    def answered(self, model: str | None, answer: Answer) -> None:
        personal = {"steps": [storable(step.code) for step in answer.steps], "answer": storable(answer.answer)}
        self._record("answer", details_of_answer(model, answer.status), personal, outcome="ok")

    def failed(self, model: str | None, code: str, steps: Sequence[Step]) -> None:
        self._record("answer", {"model": model}, {"steps": [storable(step.code) for step in steps]}, outcome=code)


def details_of_ask(model: str | None, writes: WriteMode) -> dict[str, Any]:
    return {"model": model} if writes == "allow" else {"model": model, "writes": writes}


def details_of_answer(model: str | None, status: AnswerStatus) -> dict[str, Any]:
    return {"model": model} if status == "answered" else {"model": model, "status": status}


def details_of_find(
    selection: Selection,
    eligibility: "EligibilityFilter",
    stated: Mapping[str, Any],
    caller: Caller,
    *,
    include_deprecated: bool,
) -> dict[str, Any]:
    """Return the part of a find that the audit log keeps unencrypted."""
    details = {
        "candidates": [candidate.operation.id for candidate in selection.candidates],
        "confident": selection.confident,
        "ranker": selection.ranker,
        "constraints": {name: names for name, names in stated.items() if names},
        "include_deprecated": include_deprecated,
        "roles": sorted(caller.roles),
        "left_out": dict(islice(eligibility.left_out().items(), _LEFT_OUT_RECORDED)),
        "hidden": sorted(eligibility.hidden)[:_LEFT_OUT_RECORDED],
    }
    if folded := {
        candidate.operation.id: candidate.alternatives for candidate in selection.candidates if candidate.alternatives
    }:
        details["alternatives"] = folded
    return details


def details_of_plan(plan: Plan) -> dict[str, Any]:
    """Return the part of a plan that the audit log keeps unencrypted."""
    return {"plan": plan.id, "want": plan.want, "prefer": plan.prefer, "steps": plan.steps, "cost": plan.cost}
