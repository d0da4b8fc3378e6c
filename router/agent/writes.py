"""Keeping count of what a run has changed, so that its failure can say so."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack

from router.model.errors import OutcomeUnknown, RouterError
from router.model.options import CallOptions
from router.model.plans import Execution, Plan
from router.model.results import CallResult, Write
from router.model.tools import Tools


class WatchedWrites:
    """A toolbox that remembers each write that was, or may have been, applied."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._writes: list[Write] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tools, name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        with self._noting_unknown(name):
            return self._noted(self._tools.call_api(name, arguments, **options))

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        with self._noting_unknown(f"the call of approval {approval_id}"):
            return self._noted(self._tools.resume(approval_id, timeout_s=timeout_s))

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
        return execution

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
        if result.effect == "write":
            self._writes.append(Write(operation=result.operation, outcome="applied", audit_id=result.audit_id))
        return result

    @contextmanager
    def _noting_unknown(self, *names: str) -> Iterator[None]:
        try:
            yield
        except OutcomeUnknown as error:
            audit_id = error.details.get("audit_id")
            sent = [attempt.operation for attempt in error.details.get("attempts", ()) if attempt.sent]
            self._writes += [Write(operation=name, outcome="unknown", audit_id=audit_id) for name in sent[-1:] or names]
            raise

    def _distinct(self) -> tuple[Write, ...]:
        return tuple(dict.fromkeys(self._writes))

    def _summary(self) -> str:
        return f"Before that, the run made these writes: {'; '.join(map(str, self._distinct()))}."


def _advice(run_id: str) -> str:
    return f"If you ask again, use the run id {run_id}: the same writes then return their first results."
