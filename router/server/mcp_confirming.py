"""Having an MCP client's user confirm each write, in rounds that need no session.

A round is one attempt at a tool call. It ends at the first write, which the gateway stores and does not send.
The client then repeats its tool call with the user's verdict and an encrypted state.
Any replica can then send the stored request or reject it.
"""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Unpack

from router.agent.limits import Ended
from router.exact import exactjson
from router.facade.context import CallerContext
from router.facade.services import Services
from router.facade.toolbox import Toolbox
from router.gateway.results import selected
from router.model.caller import Caller
from router.model.errors import (
    ApprovalRequired,
    AuditUnavailable,
    ConfirmationRequired,
    Denied,
    InvalidArguments,
    RouterError,
)
from router.model.options import CallOptions
from router.model.plans import Execution, Plan, Problem, StepResult
from router.model.results import CallResult
from router.model.runs import RunScope


@dataclass(frozen=True, kw_only=True)
class RoundState:
    """What one round leaves for the next. It holds only values that a model may see."""

    confirmation_id: str
    workflow_run: str | None = None
    """Set if the write is a step of a workflow."""
    execution: str | None = None
    """If the write is a step of a plan, the JSON of the execution so far."""
    progress: Mapping[str, Any] | None = None
    """If a client's code makes the write, how far that has come."""


class Waiting(Ended):
    """Ends a round at a write that the user must confirm. Code in the sandbox cannot catch it."""

    def __init__(self, state: RoundState) -> None:
        super().__init__("needs_confirmation")
        self.state = state


@dataclass(frozen=True)
class Verdict:
    """The user's answer to the question that ended the last round."""

    state: RoundState
    is_accepted: bool


_VERDICTS: ContextVar[list[Verdict] | None] = ContextVar("verdicts", default=None)
"""None unless writes are confirmed. It holds the round's verdict until the call that waited for it takes it."""


@contextmanager
def confirming(verdict: Verdict | None) -> Iterator[None]:
    """Run one round: a write through `ConfirmingTools` in this block raises `Waiting`."""
    token = _VERDICTS.set([verdict] if verdict else [])
    try:
        yield
    finally:
        _VERDICTS.reset(token)


class ConfirmingTools:
    """A toolbox whose writes wait for the user within `confirming`. Outside that it is the plain toolbox."""

    def __init__(self, services: Services, caller: Caller, run: RunScope) -> None:
        self._services = services
        self._caller = caller
        self._run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._toolbox(), name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        with _ending_the_round():
            if verdict := take_verdict():
                return selected(self._carry_out(verdict, options.get("timeout_s")), options.get("select"))
            return self._toolbox().call_api(name, arguments, **options)

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        with _ending_the_round():
            if verdict := take_verdict():
                return self._carry_out(verdict, timeout_s)
            return self._toolbox().resume(approval_id, timeout_s=timeout_s)

    def execute(self, plan: Plan | Execution, **options: Any) -> Execution:
        if (verdict := take_verdict()) is None:
            return _raise_if_waiting(self._toolbox().execute(plan, **options))
        assert verdict.state.execution
        execution = Execution.from_json(verdict.state.execution)
        execution = _raise_if_waiting(self._with_step_made(execution, verdict, options.get("timeout_s")))
        writes = {step.name for step in execution.plan.steps if step.effect == "write"}
        if any(problem.step in writes and problem.audit_id for problem in execution.problems):
            # To carry on would try that write again, and ask the user again.
            return execution
        return _raise_if_waiting(self._toolbox().execute(execution, **options))

    def _toolbox(self) -> Toolbox:
        is_confirming = _VERDICTS.get() is not None and self._run.writes == "allow"
        run = replace(self._run, writes="confirm") if is_confirming else self._run
        return Toolbox(self._services, self._caller, run)

    def _carry_out(self, verdict: Verdict, timeout_s: float | None) -> CallResult:
        """Send the stored write and mask its reply, or reject it. Policy is checked again, and may ask for approval."""
        gateway, state = self._services.gateway, verdict.state
        if not verdict.is_accepted:
            gateway.confirmations.reject(state.confirmation_id, self._caller, self._run)
            if state.workflow_run:
                # This ends the workflow's run, with an error that lists the writes of its earlier steps.
                return self._toolbox().resume(state.workflow_run, timeout_s=timeout_s)
            raise Denied(
                "The user did not confirm this write. Nothing was sent.",
                hint="Do not try again or another way. Ask the user what they want instead.",
                confirmation_id=state.confirmation_id,
            )
        write = gateway.confirmations.confirm(state.confirmation_id, self._caller, self._run)
        run = replace(
            write.within(self._run),
            token_scope=self._run.scope_of_tokens,
            # The user has confirmed one step of a workflow, and not those that follow it.
            writes="confirm" if write.stored["workflow_run"] else "allow",
        )
        return gateway.send_confirmed(CallerContext(self._services, self._caller, run).access(), write, run, timeout_s)

    def _with_step_made(self, execution: Execution, verdict: Verdict, timeout_s: float | None) -> Execution:
        """Put the result of a plan's waiting write, or its failure, in the place of the problem that says it waits."""
        waiting = next(one for one in execution.problems if one.confirmation_id == verdict.state.confirmation_id)
        others = tuple(problem for problem in execution.problems if problem is not waiting)
        try:
            try:
                result = self._carry_out(verdict, timeout_s)
            except ApprovalRequired as error:
                if not error.details.get("approved"):
                    raise
                result = self._toolbox().resume(error.approval_id, timeout_s=timeout_s)
        except RouterError as error:
            problem = replace(
                waiting,
                code=error.code,
                message=error.message,
                hint=error.hint,
                approval_id=error.details.get("approval_id"),
                audit_id=error.details.get("audit_id", waiting.audit_id),
                confirmation_id=error.confirmation_id if isinstance(error, ConfirmationRequired) else None,
            )
            return replace(execution, problems=(*others, problem))
        made = [*execution.results.get(waiting.step, ()), _step_result(waiting, result)]
        return replace(execution, problems=others, results={**execution.results, waiting.step: made})


def take_verdict() -> Verdict | None:
    """Return the round's verdict, once."""
    verdicts = _VERDICTS.get()
    return verdicts.pop() if verdicts else None


@contextmanager
def _ending_the_round() -> Iterator[None]:
    try:
        yield
    except ConfirmationRequired as error:
        if _VERDICTS.get() is None:
            raise
        workflow_run = error.details.get("workflow_run")
        raise Waiting(RoundState(confirmation_id=error.confirmation_id, workflow_run=workflow_run)) from None


def _raise_if_waiting(execution: Execution) -> Execution:
    for problem in execution.problems if _VERDICTS.get() is not None else ():
        if problem.code == ConfirmationRequired.code and problem.confirmation_id:
            raise Waiting(RoundState(confirmation_id=problem.confirmation_id, execution=execution.to_json()))
    return execution


def _step_result(problem: Problem, result: CallResult) -> StepResult:
    return StepResult(
        inputs=problem.inputs or {},
        data=result.data,
        operation=result.operation,
        audit_id=result.audit_id,
        headers=result.headers,
        notes=result.notes,
    )


class StateCipher:
    """Encrypts a round's state for one caller, run and tool call, so that a verdict counts for no other."""

    def __init__(
        self, services: Services, caller: Caller, run: RunScope, tool: str, arguments: Mapping[str, Any]
    ) -> None:
        self._keys = services.audit.keys
        self._owner = "round:" + exactjson.content_hash([caller.agent, caller.user, run.id, tool, arguments])
        # The client sends the state back beside its arguments.
        self._most_chars = services.settings.server.max_request_bytes // 2

    def encrypt(self, state: RoundState) -> str:
        """Return the state as text for the client to send back. Raises InvalidArguments if it is too long for that."""
        text = base64.urlsafe_b64encode(self._keys.encrypt(self._owner, vars(state))).decode()
        if len(text) > self._most_chars:
            raise InvalidArguments(
                "Too much was read before this write to keep it while the user confirms. The write was not sent.",
                hint="Read less with `select`, or make the write in a tool call of its own. Earlier writes stand.",
            )
        return text

    def decrypt(self, text: str) -> RoundState:
        """Return the state that `encrypt` was given, or raise InvalidArguments."""
        try:
            return RoundState(**self._keys.decrypt(self._owner, base64.urlsafe_b64decode(text), from_caller=True))
        except (ValueError, AuditUnavailable):
            raise InvalidArguments(
                "`requestState` is not from a call with this caller, run, tool and arguments. Nothing was sent.",
                hint="Repeat the call without it, and the user is asked again.",
            ) from None
