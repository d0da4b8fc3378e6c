"""Tracks what a run has read, changed and left waiting, so that its answer or failure can say so."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

from router.agent.limits import Ended
from router.model.errors import ApprovalRequired, ConfirmationRequired, Denied, OutcomeUnknown, RouterError
from router.model.options import CallOptions
from router.model.plans import Execution, Plan
from router.model.results import Answer, CallResult, Source, Write
from router.model.tools import Tools


class WatchedWrites:
    """A toolbox that remembers each write that was, or may have been, applied, and each call that waits.

    It ends the run at a write that needs confirmation.
    """

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._writes: list[Write] = []
        self._sources: list[Source] = []
        self._approvals: list[str] = []
        self.confirmation_id: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tools, name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        with self._noting_waits(), self._noting_unknown(name):
            return self._noted(self._tools.call_api(name, arguments, **options))

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        with self._noting_waits(), self._noting_unknown(f"the call of approval {approval_id}"):
            result = self._tools.resume(approval_id, timeout_s=timeout_s)
        self._settle(approval_id)
        return self._noted(result)

    def execute(self, plan: Plan | Execution, **options: Any) -> Execution:
        steps = (plan.plan if isinstance(plan, Execution) else plan).steps
        with self._noting_unknown(*(step.name for step in steps if step.effect == "write")):
            execution = self._tools.execute(plan, **options)
        for step in execution.plan.steps:
            for result in execution.results.get(step.name, ()) if step.effect == "write" else ():
                self._writes.append(Write(operation=result.operation, outcome="applied", audit_id=result.audit_id))
        for problem in execution.problems:
            if problem.code == OutcomeUnknown.code:
                self._writes.append(Write(operation=problem.step, outcome="unknown", audit_id=problem.audit_id))
        self._sources += sources_of(execution)
        for problem in plan.problems if isinstance(plan, Execution) else ():
            self._settle(problem.approval_id)
        self._approvals += approvals_of(execution)
        if waiting := next((problem for problem in execution.problems if problem.confirmation_id), None):
            self.confirmation_id = waiting.confirmation_id
            raise Ended("needs_confirmation")
        return execution

    def completed(self, answer: Answer) -> Answer:
        """Return the answer with what the run did. An approval that waits decides its status, whatever it says."""
        waits = self._approvals and answer.status in ("answered", "declined")
        return replace(
            answer,
            status="needs_approval" if waits else answer.status,
            writes=self._distinct(),
            approvals=tuple(dict.fromkeys(self._approvals)),
            sources=tuple(dict.fromkeys(self._sources)),
        )

    @contextmanager
    def listed_on_failure(self, run_id: str) -> Iterator[None]:
        """Add the run's writes to any error that leaves the block."""
        try:
            yield
        except RouterError as error:
            error.details["writes"] = self._distinct() or error.details.get("writes", ())
            if self._writes:
                error.details["run_id"] = run_id
                error.message = f"{error.message} {self._summary()}"
                error.args = (error.message,)
                error.hint = f"{error.hint} {_advice(run_id)}"
            raise
        except BaseException as error:
            if self._writes:
                error.add_note(f"{self._summary()} {_advice(run_id)}")
            raise

    def _noted(self, result: CallResult) -> CallResult:
        self._sources.append(Source(operation=result.operation, audit_id=result.audit_id))
        if result.writes is not None:
            self._writes += result.writes
        elif result.effect == "write":
            self._writes.append(Write(operation=result.operation, outcome="applied", audit_id=result.audit_id))
        return result

    @contextmanager
    def _noting_unknown(self, *names: str) -> Iterator[None]:
        try:
            yield
        except RouterError as error:
            if "workflow_run" in error.details:
                self._writes += error.details.get("writes", ())
            if "workflow_run" in error.details or not isinstance(error, OutcomeUnknown):
                raise
            audit_id = error.details.get("audit_id")
            sent = [attempt.operation for attempt in error.details.get("attempts", ()) if attempt.sent]
            self._writes += [Write(operation=name, outcome="unknown", audit_id=audit_id) for name in sent[-1:] or names]
            raise

    @contextmanager
    def _noting_waits(self) -> Iterator[None]:
        try:
            yield
        except ApprovalRequired as error:
            self._approvals.append(error.approval_id)
            raise
        except Denied as error:
            self._settle(error.details.get("approval_id"))
            raise
        except ConfirmationRequired as error:
            self.confirmation_id = error.confirmation_id
            raise Ended("needs_confirmation") from None

    def _settle(self, approval_id: str | None) -> None:
        self._approvals = [waiting for waiting in self._approvals if waiting != approval_id]

    def _distinct(self) -> tuple[Write, ...]:
        return tuple(dict.fromkeys(self._writes))

    def _summary(self) -> str:
        return f"Before that, the run made these writes: {'; '.join(map(str, self._distinct()))}."


def sources_of(execution: Execution) -> tuple[Source, ...]:
    results = (result for results in execution.results.values() for result in results)
    return tuple(Source(operation=result.operation, audit_id=result.audit_id) for result in results)


def approvals_of(execution: Execution) -> tuple[str, ...]:
    waiting = (problem for problem in execution.problems if problem.code == ApprovalRequired.code)
    return tuple(problem.approval_id for problem in waiting if problem.approval_id)


def _advice(run_id: str) -> str:
    return f"If you ask again, use the run id {run_id}: the same writes then return their first results."
