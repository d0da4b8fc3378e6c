"""Begins or finds the run that a call names, gives it a turn, and records how that ended.

A turn is one stretch of a run in one process. It lasts until the run ends or must wait.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection

from router.audit import new_id
from router.catalog import Entry
from router.catalog.ids import pinned_id
from router.controls import approvals
from router.exact import exactjson, typed
from router.gateway.call import AuthorizedRequest, Call
from router.gateway.idempotency import key_reused
from router.model.caller import Caller
from router.model.clock import SECOND, to_micros
from router.model.errors import (
    ApprovalRequired,
    AuditUnavailable,
    ConfirmationRequired,
    Conflict,
    Denied,
    NotFound,
    RouterError,
    WorkflowWaiting,
)
from router.model.options import check_options
from router.model.results import CallResult
from router.model.runs import RunScope
from router.policy import CallerAccess
from router.workflows.store import UNFINISHED, KeyTaken, Run, RunStore, writes_in_words
from router.workflows.turn import Turn, TurnServices, error_from_data, error_to_data

_GRACE_S = 30
_POLL_S = 0.02
_DUE_AT_ONCE = 200
_STORED_SCOPE = ("id", "model_run", "ask_id", "is_vouched", "is_stateless", "is_unnamed", "token_scope", "writes")
_OPTIONS_OF_STEPS = {"intent", "max_pages", "max_cost", "max_latency_ms", "max_data_delay", "licenses"}
_WAITS = (ApprovalRequired, ConfirmationRequired, WorkflowWaiting)
_log = logging.getLogger("router.workflows")


@dataclass(frozen=True)
class Runner:
    """Runs workflows for the gateway. A run is stored only if it has a key, writes or waits."""

    store: RunStore
    _services: TurnServices
    _access_of: Callable[[Caller], CallerAccess]

    def run(self, call: Call, entry: Entry) -> CallResult:
        """Begin a run, or carry on the one that the call's key or `resume` names. Nothing here is masked yet."""
        request = self._services.gateway.admit_workflow(call, entry)
        if call.workflow_run:
            return self._continue(call, self.store.row(call.workflow_run))
        call = self._keyed(call, entry, request)
        while True:
            if call.key and (row := self.store.row_under(call.key)):
                if row.request_hash != call.request_hash:
                    raise key_reused()
                return self._continue(call, row)
            if request.needs_approval and not call.approval:
                raise self._services.gateway.approvals.ask(call, request)
            run = self._new_run(call, entry)
            with suppress(KeyTaken):
                if call.approval:
                    self.store.audit.commit(partial(self._begin_approved, call=call, run=run))
                    run.is_stored = True
                return self._turn(call, entry, run)

    def resumption(self, access: CallerAccess, run_id: str, scope: RunScope, timeout_s: float | None) -> Call | None:
        """Return the call that carries on one of this caller's runs, or None if it has no such run."""
        if (row := self.store.row(run_id, access.caller)) is None:
            return None
        arguments = self.store.opened(row).content["arguments"] if row.content else None
        if arguments is None:
            raise self._ended_error(row)
        name, options = pinned_id(row.operation, row.version), check_options({"timeout_s": timeout_s})
        return replace(self._services.gateway.begin(access, name, arguments, options, scope), workflow_run=run_id)

    def run_due(self, should_stop: Callable[[], bool] = lambda: False) -> list[str]:
        """Give each run that is due a turn, as the caller that began it. Returns their ids."""
        self.store.drop_lapsed()
        taken = []
        for run_id in self.store.due(_DUE_AT_ONCE):
            if should_stop():
                break
            taken.append(run_id)
            try:
                if (row := self.store.row(run_id)).content is None or self._is_held(row):
                    continue
                access = self._access_of(self.store.opened(row).caller)
                if call := self.resumption(access, run_id, RunScope(), None):
                    self._services.gateway.call(call)
            except (*_WAITS, Conflict):
                continue
            except RouterError as error:
                # The message may quote a customer's values.
                _log.warning("The workflow run %s ended its turn with %s.", run_id, error.code)
                self.store.mark_stopped(run_id)
        return taken

    def _keyed(self, call: Call, entry: Entry, request: AuthorizedRequest) -> Call:
        """Give the call the hash of its key. Within an `ask`, an equal call joins a run that has not ended."""
        caller, given = call.caller, call.options.idempotency_key
        if call.key:
            return call
        if given:
            key: Any = given
        elif call.run.ask_id and request.route.writes:
            key = [call.run.id, call.identity]
        elif request.needs_approval:
            key = [new_id()]
        else:
            return call
        request_hash = self._hash([entry.operation.id, call.arguments, caller.attributes])
        return replace(call, key=self._hash(["workflow", caller.agent, caller.user, key]), request_hash=request_hash)

    def _new_run(self, call: Call, entry: Entry) -> Run:
        caller, now = call.caller, self.store.now()
        content = {
            "arguments": call.arguments,
            "caller": {"roles": sorted(caller.roles), "attributes": dict(caller.attributes), "person": caller.person},
            "scope": {name: getattr(call.run, name) for name in _STORED_SCOPE},
            "options": call.options.model_dump(mode="json", exclude_unset=True, include=_OPTIONS_OF_STEPS),
            "marked": [(name, value) for name, value in call.resolved],
            "classes_in_files": sorted(call.classes_in_files),
            "keeps_key": bool(call.options.idempotency_key or call.approval),
            "journal": [],
            "notes": [],
        }
        return Run(
            id=call.id,
            operation=entry.operation.id,
            version=entry.operation.version,
            caller=caller,
            created_at=now,
            expires_at=now + int(self._services.settings.workflow_lifetime.seconds * SECOND),
            content=content,
            key=call.key,
            request_hash=call.request_hash,
            holder=call.id,
            due_at=self._lease_end(call),
        )

    def _begin_approved(self, connection: Connection, call: Call, run: Run) -> None:
        assert call.approval
        self.store.save(connection, run, call.id)
        approvals.use(connection, call.approval.id, call.id, self.store.clock.now())

    def _continue(self, call: Call, row: Any) -> CallResult:
        """Take the run's next turn, after any process that has it now. A run that has ended gives its result again."""
        while self.store.described(row).state in UNFINISHED:
            if not self._is_held(row):
                entry = self._entry_of(call, self.store.opened(row))
                if taken := self.store.take(row.call_id, call.id, self._lease_end(call)):
                    return self._turn(call, entry, self.store.opened(taken))
            elif call.remaining_s <= _POLL_S:
                raise Conflict(
                    f"The run {row.call_id} is being continued by another call.",
                    hint="Do not begin another. Resume it in a moment. If its process died, its lease will lapse.",
                    workflow_run=row.call_id,
                    retry_after_s=1.0,
                )
            time.sleep(_POLL_S)
            row = self.store.row(row.call_id)
        if row.content is None or row.state not in ("succeeded", "failed"):
            raise self._ended_error(row)
        run = self.store.opened(row)
        entry = self._entry_of(call, run)
        self.store.audit.write(call.event("repeat", entry, {"first": run.id, **call.decision_details()}))
        call.history.note_intent_recorded()
        self._note_for_masking(call, entry, run, [])
        if run.state == "failed":
            raise _as_workflow_error(error_from_data(run.content["failure"]), run)
        return replace(_result(call, entry, run), repeated=True)

    def _entry_of(self, call: Call, run: Run) -> Entry:
        """Return the version that the run began with, if this caller may have the run."""
        if exactjson.content_hash(run.caller.attributes) != exactjson.content_hash(call.caller.attributes):
            message = f"The run {run.id} was begun with different caller attributes."
            raise Denied(message, hint="Resume it with those attributes, or cancel it.")
        entry = call.access.resolve(pinned_id(run.operation, run.version))
        assert isinstance(entry, Entry)
        return entry

    def _turn(self, call: Call, entry: Entry, run: Run) -> CallResult:
        assert entry.workflow
        was_stored = run.is_stored

        def checkpoint(connection: Connection) -> None:
            run.due_at = self._lease_end(call)
            self.store.save(connection, run, call.id)
            run.is_stored = True
            self._record(connection, call, entry, run, turn, "running")

        turn = Turn(self._services, call, run, checkpoint)
        error = None
        try:
            run.content["outputs"] = turn.execute(entry.workflow)
        except RouterError as raised:
            error = raised
        if error and run.is_stored and not was_stored:
            # The transaction of the first checkpoint may have been undone.
            run.is_stored = self.store.row(run.id) is not None
        marked = turn.marked()
        _set_state(run, error, is_transient=error is not None and turn.is_transient(error), marked=marked)
        self._note_for_masking(call, entry, run, turn.sent, marked)
        if refusal := self._end_turn(call, entry, run, turn, error):
            run.state = "stopped"
            raise _as_workflow_error(refusal, run)
        if error:
            error.details["step_outputs"] = turn.step_outputs
            raise _as_workflow_error(error, run)
        return _result(call, entry, run)

    def _end_turn(
        self, call: Call, entry: Entry, run: Run, turn: Turn, error: RouterError | None
    ) -> RouterError | None:
        """Save and record a turn. Returns an error only if the run waits, and could not be saved."""

        def end(connection: Connection) -> Conflict | None:
            lost = None
            try:
                if run.is_stored or run.state == "waiting" or (run.key and run.state == "succeeded"):
                    self.store.save(connection, run, call.id)
            except Conflict as conflict:
                lost = conflict
            self._record(connection, call, entry, run, turn, error.code if error else "ok")
            return lost

        try:
            refusal: RouterError | None = self.store.audit.commit(end)
        except AuditUnavailable as unavailable:
            # The providers have acted. Hiding that would invite the caller to do it again.
            _log.error("The end of a turn of the workflow run %s was not recorded. %s", run.id, unavailable)
            refusal = unavailable
        call.history.note_intent_recorded()
        run.is_stored |= run.state == "waiting" and refusal is None
        return refusal if run.state == "waiting" else None

    def _record(self, connection: Connection, call: Call, entry: Entry, run: Run, turn: Turn, outcome: str) -> None:
        details = {"requested": run.operation, "step": run.step, "state": run.state, "steps": turn.step_ids}
        if call.approval:
            details["approval"] = call.approval.id
        event = call.event("workflow", entry, details | call.decision_details(), outcome=outcome)
        personal = {"arguments": typed.without_files(call.arguments), **call.personal_details()}
        self.store.audit.append(connection, replace(event, call_id=run.id, run_id=run.content["scope"]["id"]), personal)
        turn.step_ids = []

    def _note_for_masking(self, call: Call, entry: Entry, run: Run, sent: Any, marked: Any = None) -> None:
        if call.run.model_run and entry.workflow:
            used = [found for name in entry.workflow.uses if (found := call.revision.entry(name))]
            call.history.note_workflow(used, run.content["marked"] if marked is None else marked, sent)

    def _ended_error(self, row: Any) -> RouterError:
        run = self.store.described(row)
        has_result = run.state in ("succeeded", "failed")
        ending = f"has {run.state}, and its result is not kept" if has_result else f"is {run.state}"
        return (NotFound if has_result else Denied)(
            f"The run {run.id} of {run.workflow} {ending}. {writes_in_words(run.writes)}",
            hint="It cannot be carried on. A new run would make its writes again.",
            workflow_run=run.id,
            step=run.step,
            writes=run.writes,
        )

    def _is_held(self, row: Any) -> bool:
        return row.holder is not None and row.due_at > self.store.now()

    def _lease_end(self, call: Call) -> int:
        """A write that begins just before the call's deadline may take a whole deadline more."""
        return self.store.now() + int(
            (max(call.remaining_s, 0) + self._services.settings.timeout_s + _GRACE_S) * SECOND
        )

    def _hash(self, value: Any) -> str:
        return self.store.audit.pseudonym(exactjson.content_hash(value))


def _set_state(run: Run, error: RouterError | None, *, is_transient: bool, marked: list[tuple[str, Any]]) -> None:
    """Set a run's state after a turn. One that has ended keeps its result, and none of its steps' replies."""
    run.holder = run.due_at = None
    if isinstance(error, _WAITS):
        due = error.details.get("due_at") or error.details.get("expires_at")
        run.state, run.due_at = "waiting", due and to_micros(due)
        return
    if is_transient:
        run.state = "stopped"
        return
    run.state = "failed" if error else "succeeded"
    run.content |= {"journal": [], "marked": marked, "failure": error and error_to_data(error)}
    was_refused_by_a_person = run.approval_id or run.confirmation_id
    # As with any call, a failure that changed nothing leaves its key free.
    if not run.content["keeps_key"] or (error and not run.writes and not was_refused_by_a_person):
        run.key = None


def _as_workflow_error(error: RouterError, run: Run) -> RouterError:
    """Return a step's error as the workflow's: where the run stands, what it has written, and how to carry on."""
    writes = tuple(run.writes.values())
    verb = {"waiting": "waits", "stopped": "stopped"}.get(run.state, "failed")
    where = f" at the step `{run.step}`" if run.step else ""
    said = error.message.removesuffix(" Nothing was sent.")
    hint = error.hint.removeprefix("Nothing was sent. ") if writes else error.hint
    if run.state == "stopped" and run.is_stored:
        hint = f"{hint} Then resume {run.id}, which carries on from this step. Do not begin a new run."
    elif run.state == "failed" and writes:
        hint = f"{hint} A new run would make those writes again."
    details = error.details | {"workflow_run": run.id, "step": run.step, "writes": writes}
    return type(error)(f"{run.operation} {verb}{where}. {said} {writes_in_words(writes)}", hint=hint, **details)


def _result(call: Call, entry: Entry, run: Run) -> CallResult:
    return CallResult(
        status=200,
        data=run.content["outputs"],
        operation=run.operation,
        attempts=tuple(call.history.attempts),
        audit_id=run.id,
        media_type="application/json",
        headers={},
        complete=not run.content["notes"],
        notes=tuple(dict.fromkeys(run.content["notes"])),
        effect=entry.operation.effect,
        writes=tuple(run.writes.values()),
    )
