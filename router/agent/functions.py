"""What the agent's tools do: the toolbox, with plain data in and out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from router.agent.files import Files
from router.agent.finding import found, select_candidates
from router.exact import exactjson
from router.model.errors import ApprovalRequired, InvalidArguments, OutcomeUnknown, RouterError
from router.model.options import CallOptions
from router.model.personal import words_of
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import CallResult
from router.model.tools import Tools

_UNSETTLED = {kind.code: kind for kind in (ApprovalRequired, OutcomeUnknown)}


@dataclass(frozen=True)
class _UnsettledCall:
    """A call that must not be made afresh.

    A retry loop is the first thing that a model writes, and the money may already have moved,
    or a person would be asked to approve the same payment twice.
    """

    name: str
    values: Mapping[str, Any]
    error: RouterError
    plan_id: str | None = None


class ToolFunctions:
    """The functions behind one run's tools. They refuse to repeat a call that is held or of unknown outcome."""

    def __init__(
        self,
        tools: Tools,
        remaining_s: Callable[[], float | None],
        question: str | None,
        found_tokens: int,
        files: Files,
    ) -> None:
        self._found_tokens = found_tokens
        self._tools = tools
        self._question = question
        self._remaining_s = remaining_s
        self._unsettled: list[_UnsettledCall] = []
        self._files = files

    def find_tools(self, needs: list[str], limit: int = 8) -> dict[str, Any]:
        return found(self._tools, select_candidates(self._tools, needs, limit), self._found_tokens)

    def browse_catalog(self, domain: str | None = None, api: str | None = None, offset: int = 0) -> dict[str, Any]:
        page = self._tools.browse(domain=domain, api=api, offset=offset)
        return {page.kind: dict(page.items), "next_offset": page.next_offset}

    def describe_tool(self, name: str, path: str | None = None) -> str:
        return str(self._tools.describe(name, path))

    def call_api(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        select: str | None = None,
        issuer: str | None = None,
        continue_from: str | None = None,
        intent: str | None = None,
    ) -> dict[str, Any]:
        arguments = self._files.resolved(arguments or {})
        self._refuse_repeat(name, arguments)
        options: CallOptions = {"timeout_s": self._remaining_s(), "select": select}
        # A host's own tools, written before these options existed, are not given them unasked.
        if issuer is not None:
            options["issuer"] = issuer
        if continue_from is not None:
            options["continue_from"] = continue_from
        if intent is not None:
            options["intent"] = intent
        try:
            return _reply(self._tools.call_api(name, arguments, **options), self._files)
        except (OutcomeUnknown, ApprovalRequired) as error:
            self._unsettled.append(_UnsettledCall(name, arguments, error))
            raise

    def resume(self, approval_id: str) -> dict[str, Any]:
        return _reply(self._tools.resume(approval_id, timeout_s=self._remaining_s()), self._files)

    def approval_status(self, approval_id: str) -> dict[str, Any]:
        # A host's own tools may have been written before this one existed.
        if (read := getattr(self._tools, "approval_status", None)) is None:
            raise InvalidArguments("These tools cannot read an approval's state.", hint="Ask the user how it stands.")
        return dict(exactjson.plain(read(approval_id)))

    def matches(self, values: list[Any], words: str) -> list[Any]:
        if self._question is not None and not words_of(words) <= words_of(self._question):
            hint = "Use words from the question as they are written there, or ask the user which one is meant."
            raise InvalidArguments("`matches` tries only words that the user wrote.", hint=hint)
        # A host's own tools, written before this one existed, lack it.
        if (matches := getattr(self._tools, "matches", None)) is None:
            raise InvalidArguments("These tools cannot search tokens.", hint="Ask the user which one is meant.")
        return list(matches(values, words))

    def plan(
        self, want: list[str], have: dict[str, Any] | None = None, prefer: PlanPreference = "cheapest"
    ) -> dict[str, Any]:
        return dict(exactjson.loads(self._tools.plan(want, have, prefer=prefer).to_json()))

    def execute(self, plan: dict[str, Any], answers: dict[str, Any] | None = None) -> dict[str, Any]:
        given = _restored(plan)
        intended = given.plan if isinstance(given, Execution) else given
        for step in intended.steps:
            self._refuse_planned_repeat(step.name, intended)
        execution = self._tools.execute(given, answers=answers, timeout_s=self._remaining_s())
        self._note_unsettled(execution)
        plain = exactjson.loads(execution.to_json())
        # What the model must read comes first, since the end of a long value is trimmed first.
        return {key: plain[key] for key in ("complete", "questions", "problems", "results", *plain)}

    def _refuse_repeat(self, name: str, values: Mapping[str, Any]) -> None:
        for call in self._unsettled:
            if (call.name, call.values) == (name, values):
                raise call.error

    def _refuse_planned_repeat(self, step: str, plan: Plan) -> None:
        """Refuse a plan that gives this step all the values of an unsettled call, whatever it gives other steps.

        The same plan may run again: its idempotency keys keep its writes from being repeated.
        """
        prefix = f"{step}."
        own = {key.removeprefix(prefix): value for key, value in plan.have.items() if key.startswith(prefix)}
        given = {**plan.have, **own}
        for call in self._unsettled:
            is_given = all(key in given and given[key] == value for key, value in call.values.items())
            if call.name == step and call.plan_id != plan.id and is_given:
                raise call.error

    def _note_unsettled(self, execution: Execution) -> None:
        from router.planner.dataflow import arguments_from

        for problem in execution.problems:
            if kind := _UNSETTLED.get(problem.code):
                details = {"approval_id": problem.approval_id} if problem.approval_id else {}
                error = kind(problem.message, hint=problem.hint, **details)
                for values in (execution.plan.have, arguments_from(problem.inputs or {})):
                    self._unsettled.append(_UnsettledCall(problem.step, values, error, execution.plan.id))


def _restored(plain: dict[str, Any]) -> Plan | Execution:
    try:
        return (Execution if "results" in plain else Plan).from_json(exactjson.dumps(plain))
    except (InvalidArguments, UnicodeError) as error:
        raise InvalidArguments(str(error), hint="Pass the whole of what plan or execute returned, unchanged.") from None


def _reply(result: CallResult, files: Files) -> dict[str, Any]:
    return {
        "data": result.data,
        "status": result.status,
        "headers": dict(result.headers),
        "operation": result.operation,
        "audit_id": result.audit_id,
        "notes": list(result.notes),
        "complete": result.complete,
        **({"next": result.next} if result.next else {}),
        **files.shown(result),
    }
