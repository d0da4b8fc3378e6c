"""One process's turn at a run: from where it stood until it ends or must wait.

A run's state is its journal: the reply to each call that it has made. Every turn starts the workflow from the top
and answers its calls from the journal until that is used up, so steps and Python bodies survive in the same way.
The journal is saved with the claim of each write's key, which is the run's id and the write's position. After a crash
the same write therefore comes with the same arguments and the same key, and the gateway does not make it twice.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NoReturn

from sqlalchemy import Connection

from router.arazzo import MAX_DEPTH, MAX_STEPS_RUN, Workflow
from router.catalog import Entry
from router.catalog.ids import pinned_id
from router.config.settings import GatewaySettings
from router.exact import exactjson
from router.gateway.call import Call, WorkflowStep
from router.gateway.gateway import Gateway
from router.gateway.privacy import personal_values
from router.gateway.results import selected
from router.model import errors
from router.model.clock import SECOND, from_micros
from router.model.errors import ApprovalRequired, Denied, OutcomeUnknown, RouterError, WorkflowWaiting
from router.model.options import check_options
from router.model.results import CallResult, Write
from router.model.runs import RunScope, stricter
from router.runtime.cancellation import is_cancelled
from router.workflows.derived import WatchedBody
from router.workflows.steps import Reply, StepRunner
from router.workflows.store import Run

_STORED_ERROR_DETAILS = ("kind", "status", "body", "retry_after_s")
_ERRORS = {kind.code: kind for kind in reversed(RouterError.__subclasses__()) if kind.__module__ == errors.__name__}
_TRANSIENT_KINDS = ("unavailable", "throttled", "unauthorized")
_SHORTEST_WITHIN_TEXT = 4


class Interrupted(Exception):
    """Ends a turn with an error that no workflow may handle, such as a denial or a wait."""

    def __init__(self, error: RouterError) -> None:
        self.error = error


@dataclass(frozen=True, kw_only=True)
class CodeTask:
    """A Python body to run, and what makes it take the same course in every turn."""

    code: str
    inputs: Mapping[str, Any]
    call: Callable[[str, dict[str, Any], dict[str, Any]], CallResult]
    """Makes the next call, given its name, arguments and options."""
    matches: Callable[[Sequence[Any], str], list[Any]]
    started_at: datetime
    seed: str
    timeout_s: float


@dataclass(frozen=True, kw_only=True)
class TurnServices:
    """The gateway, the clock and the sandbox, which every turn uses."""

    gateway: Gateway
    settings: GatewaySettings
    now: Callable[[], int]
    sleep: Callable[[float], None]
    run_code: Callable[[CodeTask], Any]


class Turn:
    """Makes a run's calls for the caller of `call`. `checkpoint` saves the run within another's transaction."""

    def __init__(self, services: TurnServices, call: Call, run: Run, checkpoint: Callable[[Connection], None]) -> None:
        self._services, self._call, self._run, self._checkpoint = services, call, run, checkpoint
        self._journal: list[dict[str, Any]] = run.content["journal"]
        self._position = self._steps_taken = 0
        self._slept_s = 0.0
        self._stack: list[Workflow] = []
        self._interrupted: Interrupted | None = None
        self._transient_error: RouterError | None = None
        self._scope = _scope_of(run, call.run)
        self.step_outputs: dict[str, Any] = {}
        self.step_ids: list[str] = []
        """The calls that no record of the run names yet."""
        self.sent: list[tuple[str, Any]] = []
        """The personal values in the arguments of the latest call."""

    def execute(self, workflow: Workflow) -> Any:
        """Return the workflow's outputs, or raise why it waits or failed."""
        self._poll_again()
        try:
            return self._body(workflow, self._run.content["arguments"])
        except Interrupted as interrupted:
            raise interrupted.error from None
        except RouterError as error:
            if error is self._transient_error:
                # It is dropped from the journal, so that resuming the run tries this call again.
                self._journal.pop()
            raise

    def is_transient(self, error: RouterError) -> bool:
        """Say whether the step that failed with this error may succeed if the run is resumed."""
        if isinstance(error, Denied) and self._interrupted:
            return "rules" not in error.details and not {"approval_id", "confirmation_id"} & error.details.keys()
        permanent = errors.InvalidArguments | errors.UnknownOperation | errors.InvalidSpec
        return error is self._transient_error or (self._interrupted is not None and not isinstance(error, permanent))

    def call(
        self, step: str, name: str, arguments: Mapping[str, Any], timeout_s: float | None = None, **more: Any
    ) -> Reply:
        """Make a step's call, or answer it from the journal. `more` are further options of the call."""
        if self._interrupted:
            raise self._interrupted
        self._run.step, self._transient_error = step, None
        self._steps_taken += 1
        try:
            if self._steps_taken > MAX_STEPS_RUN or len(self._stack) > MAX_DEPTH:
                message = f"A run takes at most {MAX_STEPS_RUN:,} steps, in workflows nested {MAX_DEPTH} deep."
                raise errors.InvalidSpec(message, hint="Give the workflow's loop an end, and onboard it again.")
            reached = [entry.operation.id for entry in self._call.access.providers(name)] if "/" not in name else []
            if undeclared := [one for one in reached or [name] if one not in self._stack[-1].uses]:
                message = f"{undeclared[0][:100]} is not among the operations that the workflow declares."
                raise errors.InvalidSpec(message, hint="Add it to `x-operations`, and onboard the workflow again.")
            entry = self._call.revision.entry(name)
            if entry and entry.workflow:
                return self._nested(entry, arguments)
            asked = exactjson.content_hash([name, arguments, *more.items()])
            if (noted := self._replay(asked)) is None:
                noted = self._add_to_journal(
                    asked, self._call_gateway(step, name, entry, arguments, more | {"timeout_s": timeout_s})
                )
        except RouterError as error:
            self._interrupt(error)
        return self._reply(noted, entry)

    def sleep(self, seconds: float) -> None:
        """Let time pass before a retry. Beyond `max_wait_s` in one turn, the run is stored until it is due."""
        content, now = self._run.content, self._services.now()
        if seconds <= 0 or self._replay("sleep"):
            return
        place, until = content.get("sleep") or (None, 0)
        if place != self._position:
            until = min(now + int(min(seconds, 10**9) * SECOND), self._run.expires_at)
        left_s = max(until - now, 0) / SECOND
        if left_s and (self._slept_s + left_s > self._services.settings.max_wait_s or left_s >= self._call.remaining_s):
            content["sleep"] = [self._position, until]
            self._wait(until, "Its condition does not hold yet, and the step will be tried again.")
        self._slept_s += left_s
        self._services.sleep(left_s)
        content["sleep"] = None
        self._add_to_journal("sleep", {})

    def marked(self) -> list[tuple[str, Any]]:
        """Return the class and the value of each personal value that the run was given or has read."""
        read = (pair for noted in self._journal for pair in noted.get("marked", ()))
        return list(dict.fromkeys((name, value) for name, value in (*self._run.content["marked"], *read)))

    def _poll_again(self) -> None:
        """Repeat the last read if a caller resumes the run before its sleep is over. This uses up no retry."""
        place, until = self._run.content.get("sleep") or (None, 0)
        if place == len(self._journal) and until > self._services.now():
            last = self._journal[-1]
            if last.get("is_read") and not last.get("error", {}).get("retry_after_s"):
                self._journal.pop()

    def _body(self, workflow: Workflow, arguments: Mapping[str, Any]) -> Any:
        inputs = workflow.defaults | {name: value for name, value in arguments.items() if value is not None}
        self._stack.append(workflow)
        try:
            if workflow.code is None:
                return StepRunner(workflow, inputs, self, self.step_outputs if len(self._stack) == 1 else {}).run()
            return self._run_code(workflow.code, inputs)
        finally:
            self._stack.pop()

    def _run_code(self, code: str, inputs: Mapping[str, Any]) -> Any:
        task = CodeTask(
            code=code,
            inputs=inputs,
            call=self._call_for_code,
            matches=self._matches,
            started_at=from_micros(self._run.created_at),
            seed=f"{self._run.id}/{self._position}",
            # Longer than the turn, which ends between two calls and never during a write.
            timeout_s=max(self._call.remaining_s, 0) + self._services.settings.timeout_s,
        )
        try:
            return self._run_watched(task) if self._scope.model_run else self._services.run_code(task)
        except (errors.Cancelled, errors.InternalError) as error:
            self._interrupt(error)

    def _run_watched(self, task: CodeTask) -> Any:
        """Run a body for a model, and mark as personal what it has made from personal values."""
        body = WatchedBody(task, self._services.run_code)
        outputs = body.run()
        treatments = self._services.gateway.privacy.treatments()
        if hidden := {value: name for name, value in self.marked() if treatments.get(name, "clear") != "clear"}:
            # Prefer a class that is hidden whole, since partial masking would show the end of the derived value.
            classes = [name for name in (*hidden.values(), *treatments) if treatments[name] in ("token", "drop")]
            name = next(iter(classes or hidden.values()))
            self._run.content["marked"] += [(name, value) for value in body.derived(outputs, hidden)]
        return outputs

    def _call_for_code(self, name: str, arguments: dict[str, Any], options: dict[str, Any]) -> CallResult:
        # The journal has the whole reply, since personal values are found by their paths in it.
        select = check_options(options).select
        more = {option: value for option, value in options.items() if option != "select"}
        reply = self.call(f"call {self._steps_taken + 1}", name, arguments, **more)
        if reply.error:
            raise reply.error
        result = CallResult(
            status=reply.status or 200,
            data=reply.data,
            operation=name,
            attempts=(),
            audit_id=self._run.id,
            media_type=None,
            headers=reply.headers,
            complete=reply.complete,
            next=reply.next,
        )
        return selected(result, select)

    def _matches(self, values: Sequence[Any], words: str) -> list[Any]:
        tokens = self._services.gateway.privacy.store.of(self._call.caller, self._scope)
        return [values[place] for place in tokens.matches(values, words, is_counted=bool(self._scope.model_run))]

    def _nested(self, entry: Entry, arguments: Mapping[str, Any]) -> Reply:
        """Run another workflow as part of this run, at the version that the run first met."""
        name, gateway = entry.operation.id, self._services.gateway
        if noted := self._replay(name):
            entry = self._call.revision.entry(noted["pinned"]) or entry
        else:
            call = gateway.begin(self._call.access, name, arguments, check_options({}), self._scope)
            if gateway.admit_workflow(call, entry).needs_approval:
                message = f"{name} needs an approval of its own, which a workflow that calls it cannot ask for."
                raise Denied(message, hint="Call it directly, or have policy hold its steps instead.", rules=())
            self._add_to_journal(name, {"pinned": pinned_id(name, entry.operation.version)})
        assert entry.workflow
        first = self._position
        try:
            reply = Reply(status=200, data=self._body(entry.workflow, arguments))
        except RouterError as error:
            reply = Reply(error=error)
        return replace(reply, wrote=any(first <= place < self._position for place in self._run.writes))

    def _call_gateway(
        self, step: str, name: str, entry: Entry | None, arguments: Mapping[str, Any], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Make a call through the gateway, and return what the journal keeps of it."""
        self._check_may_continue()
        reached = [entry] if entry else self._call.access.providers(name)
        writes = not reached or any(one.operation.effect == "write" for one in reached)
        self.sent = _personal_values_in(arguments, self.marked())
        call = self._step_call(step, name, arguments, options, writes=writes)
        try:
            result = self._send(call, writes=writes)
        except ApprovalRequired as error:
            self._run.approval_id, self._run.confirmation_id = error.approval_id, None
            if error.details.get("approved") and not call.approval:
                # The process that asked for it died before it could note that.
                return self._call_gateway(step, name, entry, arguments, options)
            raise
        except errors.ConfirmationRequired as error:
            self._run.confirmation_id = error.confirmation_id
            raise
        except RouterError as error:
            if isinstance(error, OutcomeUnknown) or not ("kind" in error.details or "retry_after_s" in error.details):
                raise
            details = error.details
            noted = {"status": details.get("status"), "headers": details.get("redirect_headers") or {}}
            noted |= {"data": details.get("redirect_body", details.get("body")), "error": error_to_data(error)}
        else:
            noted = {"status": result.status, "headers": dict(result.headers), "data": result.data}
            if "continue_from" in options:
                del self._run.content["notes"][-1:]
            if not result.complete:
                noted |= {"complete": False, "next": result.next}
                self._run.content["notes"] += [f"The step `{step}` left pages unread."]
        self._run.approval_id = self._run.confirmation_id = None
        marked = [*call.history.marked, *(personal_values(entry, noted["data"]) if entry else ())]
        return noted | {"marked": marked, "is_read": not writes, "url": call.history.url}

    def _check_may_continue(self) -> None:
        if is_cancelled():
            raise errors.Cancelled("The task was cancelled before this step began.")
        if self._call.remaining_s <= 0:
            self._wait(self._services.now(), "The call's deadline passed before this step began.")
        # The first step is not counted, since the call of the workflow itself was.
        if self._scope.calls and self._call.history.attempts:
            self._scope.calls.take()

    def _step_call(
        self, step: str, name: str, arguments: Mapping[str, Any], given: Mapping[str, Any], *, writes: bool
    ) -> Call:
        """Return a step's call: the one that was approved or confirmed, if the run waited for that."""
        gateway, run, access = self._services.gateway, self._run, self._call.access
        options = {**run.content["options"], **given}
        if writes:
            options["idempotency_key"] = f"{run.id}/{self._position}"
        call = gateway.begin(access, name, arguments, check_options(options), self._scope)
        # A write gets a whole deadline of its own, since cutting it short would leave its outcome unknown.
        deadline = call.deadline if writes else min(call.deadline, self._call.deadline)
        scope, approval_id = self._scope, run.approval_id
        if run.confirmation_id:
            confirmed = gateway.confirmations.verdict(run.confirmation_id, access.caller)
            scope, approval_id = replace(scope, writes="allow"), confirmed.stored["approval"]
            call = confirmed.call(access, scope, deadline)
        elif scope.model_run:
            call = replace(call, resolved=self.sent, classes_in_files=frozenset(run.content["classes_in_files"]))
        if approval_id and (writes or not gateway.approvals.is_used(approval_id)):
            call = gateway.approvals.restore(approval_id, access, scope, deadline)
        marker = WorkflowStep(step, self._checkpoint)
        return replace(call, deadline=deadline, workflow_run=run.id, step=marker)

    def _send(self, call: Call, *, writes: bool) -> CallResult:
        """Make a step's call. Until a write's outcome is known, the run lists it as `unknown`."""
        made, place = self._run.writes, self._position
        earlier = made.get(place)
        self.step_ids.append(call.id)
        if writes and not earlier:
            made[place] = Write(operation=call.name, outcome="unknown", audit_id=call.id)
        try:
            result = self._services.gateway.call(call)
        except RouterError as error:
            if writes and error.details.get("applied"):
                made[place] = replace(made[place], outcome="applied")
            elif writes and not isinstance(error, OutcomeUnknown) and (not earlier or _shows_none_was_made(call)):
                del made[place]
            raise
        finally:
            self._call.history.note_step(call.history)
        if writes:
            made[place] = Write(operation=result.operation, outcome="applied", audit_id=result.audit_id)
        return result

    def _replay(self, asked: str) -> dict[str, Any] | None:
        """Return the journal's next entry, or None if the journal is used up."""
        if self._position == len(self._journal):
            return None
        noted = self._journal[self._position]
        if noted["asked"] != asked:
            message = "Given the same replies, the workflow made another call than before."
            self._interrupt(errors.InvalidSpec(message, hint="A workflow must depend only on its inputs and replies."))
        self._position += 1
        return noted

    def _add_to_journal(self, asked: str, noted: dict[str, Any]) -> dict[str, Any]:
        self._journal.append(noted | {"asked": asked})
        self._position += 1
        return noted

    def _reply(self, noted: Mapping[str, Any], entry: Entry | None) -> Reply:
        error = error_from_data(noted["error"]) if "error" in noted else None
        if (
            error
            and self._position == len(self._journal)
            and error.details.get("kind", "throttled") in _TRANSIENT_KINDS
        ):
            self._transient_error = error
        return Reply(
            status=noted["status"],
            headers=noted.get("headers", {}),
            data=noted["data"],
            method=entry.operation.method if entry else None,
            url=noted["url"],
            error=error,
            complete=noted.get("complete", True),
            next=noted.get("next"),
            wrote=self._position - 1 in self._run.writes,
        )

    def _wait(self, until: int, reason: str) -> NoReturn:
        hint = f"Do not repeat the call. Resume {self._run.id} to carry on, or leave it to `router schedule`."
        wait_s = max(until - self._services.now(), 0) / SECOND
        self._interrupt(WorkflowWaiting(reason, hint=hint, retry_after_s=wait_s, due_at=from_micros(until)))

    def _interrupt(self, error: RouterError) -> NoReturn:
        self._interrupted = Interrupted(error)
        raise self._interrupted


def error_to_data(error: RouterError) -> dict[str, Any]:
    """Return an error as plain data, for `error_from_data`."""
    details = {name: error.details[name] for name in _STORED_ERROR_DETAILS if name in error.details}
    return {"code": error.code, "message": error.message, "hint": error.hint, **details}


def error_from_data(stored: Mapping[str, Any]) -> RouterError:
    details = {name: stored[name] for name in _STORED_ERROR_DETAILS if name in stored}
    if details.get("retry_after_s") is not None:
        details["retry_after_s"] = float(details["retry_after_s"])
    return _ERRORS[stored["code"]](stored["message"], hint=stored["hint"], **details)


def _scope_of(run: Run, current: RunScope) -> RunScope:
    """Return the steps' scope: that of the agent's run which began the workflow, within the current run's limits."""
    began = run.content["scope"]
    stricter_of_both = {
        "writes": stricter(began["writes"], current.writes),
        "model_run": began["model_run"] or current.model_run,
    }
    return replace(current, **began | stricter_of_both)


def _shows_none_was_made(call: Call) -> bool:
    """The gateway sends a write, or holds it for a person, only when no earlier try under its key was applied."""
    history = call.history
    return history.write_sent or history.approval_requested or history.confirmation_requested


def _personal_values_in(arguments: Mapping[str, Any], marked: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    text = exactjson.text(arguments) if marked else ""
    written = ((name, value, exactjson.text([value])[1:-1]) for name, value in marked)
    return [
        (name, value)
        for name, value, whole in written
        if (whole.strip('"') if len(str(value)) >= _SHORTEST_WITHIN_TEXT else whole) in text
    ]
