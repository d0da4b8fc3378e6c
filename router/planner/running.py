"""Running a plan: each step starts when those that it waits for have ended."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

from router.config.settings import PlannerSettings
from router.model.errors import ApprovalRequired, NoPlan, RouterError, UpstreamFailed
from router.model.plans import Execution, Plan, PlanStep, Problem, Question, StepResult
from router.model.results import CallResult
from router.model.tools import Tools
from router.planner import dataflow
from router.planner.actions import Action, graph_of, shared_parents
from router.planner.dataflow import ArgumentRow, Lineage, inputs_hash
from router.planner.issuing import IssuerTracker
from router.planner.ordering import predecessors
from router.planner.planning import Planner

_WAITING = ("approval_required", "confirmation_required")
_NOT_SENT = "Nothing was sent, since an earlier run of this plan made the write. This is its result."
_TO_REPEAT = "To make the write once more, execute `plan.renewed()`, or give `router plan` the option --again."


@dataclass
class _StepState:
    """The calls, results and problems of one step that has started."""

    rows: list[ArgumentRow] = field(default_factory=list)
    results: dict[str, StepResult] = field(default_factory=dict)
    """By the hash of the inputs, so that equal calls are made once."""
    problems: list[Problem] = field(default_factory=list)
    question: Question | None = None
    running: int = 0

    def keep(self, step: str, key: str, result: StepResult) -> None:
        self.results[key] = result
        if not result.complete:
            message = " ".join(["Part of the list was left unread.", *result.notes])
            hint = "Ask for less, or raise the manifest's `max_pages`. If an issuer failed, execute the plan again."
            self.problems.append(Problem(step=step, code="left_out", message=message, hint=hint, inputs=result.inputs))

    @property
    def waits(self) -> bool:
        return self.question is not None or any(problem.code in _WAITING for problem in self.problems)

    @property
    def failed(self) -> bool:
        return not (self.running or self.results or self.waits)


@dataclass(kw_only=True)
class Runner:
    """Runs a plan's steps in parallel as their inputs arrive, and replans around a step that fails."""

    plan: Plan
    tools: Tools
    planner: Callable[..., Planner]
    """Makes a planner. When replanning, it is given `failed` and `started`."""
    settings: PlannerSettings
    run_id: str
    answers: Mapping[str, Any]
    previous: Execution | None
    timeout_s: float | None

    def run(self) -> Execution:
        self._deadline = None if self.timeout_s is None else monotonic() + self.timeout_s
        self._planner = self.planner()
        self._steps = {step.name: step for step in self._planner.revalidate(self.plan)}
        self._progress: dict[str, _StepState] = {}
        self._calls: dict[Future[StepResult | Problem], tuple[str, str]] = {}
        with ThreadPoolExecutor(self.settings.max_parallel, thread_name_prefix="router-plan") as pool:
            try:
                while self._start_ready(pool) or self._calls:
                    for future in wait(self._calls, return_when=FIRST_COMPLETED).done:
                        self._collect(future)
            finally:
                pool.shutdown(cancel_futures=True)
        return self._execution()

    def _start_ready(self, pool: ThreadPoolExecutor) -> bool:
        started = False
        while step := next((candidate for candidate in self._steps.values() if self._is_ready(candidate)), None):
            started = True
            self._progress[step.name] = _StepState()
            self._start(step, pool)
            self._replan_if_failed(step.name)
        return started

    def _is_ready(self, step: PlanStep) -> bool:
        earlier = [self._progress.get(name) for name in step.after]
        return step.name not in self._progress and all(
            state and not state.running and not state.waits for state in earlier
        )

    def _start(self, step: PlanStep, pool: ThreadPoolExecutor) -> None:
        progress = self._progress[step.name]
        # A write does not go ahead on part of the facts, nor after a stage that failed.
        if step.effect == "write" and (stopped := self._failed_predecessor(step)):
            message, hint = f"{stopped} did not succeed.", "See that step's problem."
            progress.problems.append(Problem(step=step.name, code="skipped", message=message, hint=hint))
            return
        calls = self._calls_of(step, progress)
        if len(calls) > self.settings.max_fan_out:
            message = f"Calls were made for only the first {self.settings.max_fan_out} of {len(calls):,} values."
            hint = "Ask for less, or raise `max_fan_out` under [planner]."
            progress.problems.append(Problem(step=step.name, code="left_out", message=message, hint=hint))
        done = {
            inputs_hash(result.inputs): result
            for result in (self.previous.results.get(step.name, ()) if self.previous else ())
            if result.complete or not self._action(step).keeps_issuers_apart or step.effect == "write"
        }
        first = step.provider if self._planner.choice_of(step) else None
        for key, inputs in list(calls.items())[: self.settings.max_fan_out]:
            if key in done:
                # To carry on with an execution that had ended is to run it a second time.
                is_repeat = step.effect == "write" and self.previous and self.previous.complete
                progress.keep(step.name, key, _as_repeat(done[key]) if is_repeat else done[key])
            else:
                progress.running += 1
                self._calls[pool.submit(copy_context().run, self._call, step, inputs, first)] = step.name, key

    def _failed_predecessor(self, step: PlanStep) -> str | None:
        """Return a step with problems that this one waits for, however indirectly.

        A read in between may have succeeded on part of its input, or without it.
        """
        earlier = predecessors(step.after, {name: other.after for name, other in self._steps.items()})
        return next((name for name, state in self._progress.items() if name in earlier and state.problems), None)

    def _calls_of(self, step: PlanStep, progress: _StepState) -> dict[str, Mapping[str, Any]]:
        revision = self._planner.access.revision
        action, produced = self._action(step), {name: self._produced(name) for name in step.after}
        given = action.given(self.plan.have, revision.vocabulary)
        lists = action.lists(given)
        if action.issuer_key in given:
            # As a list of one, it is paired only with the identifiers that it issued.
            lists.setdefault(action.issuer_key, [given[action.issuer_key]])
        try:
            offered = dataflow.rows_for(step, produced, lists, IssuerTracker(revision, action, step))
            for producer in {edge.step for edge in step.takes.values() if edge.evidence == "inferred"}:
                parents = shared_parents(action, self._action(self._steps[producer]))
                offered = dataflow.under_same_parents(offered, given, producer, produced[producer], parents)
            rows = dataflow.resolve_ambiguity(step, offered, self.answers, produced, action.issuer_key)
        except ValueError as error:
            rows = []
            progress.problems.append(Problem(step=step.name, code="no_data", message=f"{error}."))
        if isinstance(rows, Question):
            progress.question = rows
            return {}
        if not rows and not progress.problems:
            message = f"There is no {' or '.join(f'`{name}` from {edge.step}' for name, edge in step.takes.items())}."
            progress.problems.append(Problem(step=step.name, code="no_data", message=message))
        progress.rows = [ArgumentRow(row.lineage, given | dict(row.values)) for row in rows]
        return {inputs_hash(row.values): row.values for row in progress.rows}

    def _action(self, step: PlanStep) -> Action:
        action = graph_of(self._planner.access.revision).named(step.name)
        assert action
        return action

    def _produced(self, name: str) -> list[tuple[Lineage, StepResult]]:
        progress = self._progress[name]
        return [
            (row.lineage, result) for row in progress.rows if (result := progress.results.get(inputs_hash(row.values)))
        ]

    def _call(self, step: PlanStep, inputs: Mapping[str, Any], first: str | None) -> StepResult | Problem:
        try:
            result = self._call_or_resume(step, inputs, first)
        except RouterError as error:
            approval_id = error.details.get("approval_id")
            return Problem(
                step=step.name,
                code=error.code,
                message=error.message,
                hint=error.hint,
                inputs=inputs,
                approval_id=approval_id,
                audit_id=error.details.get("audit_id"),
                confirmation_id=error.details.get("confirmation_id"),
            )
        outcome = StepResult(
            inputs=inputs,
            data=result.data,
            operation=result.operation,
            audit_id=result.audit_id,
            headers=result.headers,
            notes=result.notes,
            complete=result.complete,
        )
        return _as_repeat(outcome) if result.repeated and step.effect == "write" else outcome

    def _call_or_resume(self, step: PlanStep, inputs: Mapping[str, Any], first: str | None) -> CallResult:
        remaining_s = None if self._deadline is None else self._deadline - monotonic()
        if remaining_s is not None and remaining_s <= 0:
            raise UpstreamFailed("The plan's deadline passed before this step.", hint="Execute it again.")
        for problem in self.previous.problems if self.previous else ():
            is_same_step = problem.step == step.name
            if problem.approval_id and is_same_step and inputs_hash(problem.inputs or {}) == inputs_hash(inputs):
                return self.tools.resume(problem.approval_id)
        key = inputs_hash({"plan": self.plan.id, "step": step.name}) if step.effect == "write" else None
        arguments = dataflow.arguments_from(inputs)
        issuer = arguments.pop(self._action(step).issuer_key, None)
        try:
            return self.tools.call_api(
                step.name,
                arguments,
                issuer=issuer,
                prefer=self.plan.prefer,
                first=first,
                idempotency_key=key,
                timeout_s=remaining_s,
            )
        except ApprovalRequired as error:
            if not error.details.get("approved"):
                raise
            return self.tools.resume(error.approval_id)

    def _collect(self, future: Future[StepResult | Problem]) -> None:
        name, key = self._calls.pop(future)
        progress, outcome = self._progress[name], future.result()
        progress.running -= 1
        if isinstance(outcome, Problem):
            progress.problems.append(outcome)
        else:
            progress.keep(name, key, outcome)
        self._replan_if_failed(name)

    def _replan_if_failed(self, name: str) -> None:
        """Look for another way to the inputs that a failed step should have given. Steps that have started stay."""
        waiting = [step for step in self._steps.values() if step.name not in self._progress]
        if not self._progress[name].failed or not any(
            name in (edge.step for edge in step.takes.values()) for step in waiting
        ):
            return
        failed = {step_name for step_name, progress in self._progress.items() if progress.failed}
        started = {step_name: self._steps[step_name] for step_name in self._progress}
        planner = self.planner(failed=failed, started=started)
        goals = [goal for goal in self._planner.want if goal not in started]
        reachable = planner.reachable(goals)
        try:
            steps = planner.steps(
                [goal for goal in goals if goal in reachable], self._unreachable_steps(goals, reachable)
            )
        except NoPlan:
            return
        self._steps, self._planner = {step.name: step for step in steps}, planner

    def _unreachable_steps(self, goals: list[str], reachable: Mapping[Any, Any]) -> dict[str, Any]:
        """Return the steps of unreachable goals. They stay in the plan, so that a write that waits for one is held."""
        kept, waiting = {}, [goal for goal in goals if goal not in reachable]
        while waiting:
            if (name := waiting.pop()) not in kept and name not in self._progress:
                kept[name] = self._steps[name].takes
                waiting += [edge.step for edge in kept[name].values()]
        return kept

    def _execution(self) -> Execution:
        results: dict[str, list[StepResult]] = {name: [] for name in self._planner.want}
        results |= {
            name: list({id(result): result for _, result in self._produced(name)}.values()) for name in self._progress
        }
        problems = [problem for progress in self._progress.values() for problem in progress.problems]
        problems += [
            Problem(
                step=name,
                code="skipped",
                message="This step waits for an approval or an answer.",
                hint="Once that is given, execute the plan again.",
            )
            for name in self._steps
            if name not in self._progress
        ]
        used = self._used()
        repeated = [name for name, found in results.items() if any(result.repeated for result in found)]
        writes = {step.name for step in self._steps.values() if step.effect == "write"}
        if self.settings.refuse_repeats and writes == set(repeated):
            problems += [
                Problem(step=name, code="already_made", message=_NOT_SENT, hint=_TO_REPEAT) for name in repeated
            ]
        steps = (
            replace(step, after=tuple(name for name in step.after if name in used))
            for step in self._steps.values()
            if step.name in used
        )
        return Execution(
            plan=replace(self.plan, steps=tuple(steps)),
            run_id=self.run_id,
            complete=all(results[name] for name in self._planner.want)
            and not any(problem.step in used for problem in problems),
            results=results,
            problems=tuple(problems),
            questions=tuple(state.question for state in self._progress.values() if state.question),
            answers=dict(self.answers),
            repeated=tuple(repeated),
        )

    def _used(self) -> set[str]:
        """Return the steps that lead to a goal, without those that replanning went around."""
        producers = {name: [edge.step for edge in step.takes.values()] for name, step in self._steps.items()}
        return predecessors(self._planner.want, producers)


def _as_repeat(result: StepResult) -> StepResult:
    return replace(result, repeated=True, notes=tuple(dict.fromkeys([*result.notes, _NOT_SENT])))
