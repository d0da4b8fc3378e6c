"""A call that waits for approval. It is stored whole, so that any process can make exactly that call later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from router.audit import AuditLog, new_id
from router.catalog import Entry
from router.config.settings import ApprovalSettings
from router.controls import approvals
from router.exact import exactjson, typed
from router.gateway.call import AuthorizedRequest, Call, Confirmed
from router.gateway.preparation import StoredRequest
from router.model.caller import Caller
from router.model.clock import Clock, to_micros
from router.model.errors import RouterError
from router.model.governance import Approval
from router.model.options import check_options
from router.model.runs import RunScope
from router.model.units import Duration
from router.policy import CallerAccess
from router.store.database import Database


@dataclass(frozen=True)
class ApprovalStore:
    """Stores the calls that wait for approval, restores them, and holds a model's writes once one was stopped."""

    _database: Database
    _audit: AuditLog
    _settings: ApprovalSettings
    _clock: Clock
    _run_window: Duration

    def ask(self, call: Call, request: AuthorizedRequest) -> RouterError:
        """Store and record the request, and return the error that tells the caller to wait."""
        # The decision may have gone into the record of another provider's request, and this record must stand alone.
        call.history.note_decision(request.route.entry.operation.id, request.decision, request.prepared.facts)
        approval = self._audit.commit(lambda connection: self._store(connection, call, request))
        call.history.note_approval_requested()
        return approvals.waiting(approval)

    def restore(self, approval_id: str, access: CallerAccess, run: RunScope, deadline: float) -> Call:
        """Return the call that an approval stored. Only its own agent, acting for the same user, may have it."""
        caller = access.caller
        with self._database.read() as connection:
            row = approvals.own_row(connection, approval_id, caller)
        approval = approvals.approval_of(row, self._clock.now())
        # Under an idempotency key, a second resume gives the first result.
        is_usable = approval.state == "approved" or (approval.state == "used" and row.key)
        if row.request is None or not is_usable:
            if approval.state != "used" and (entry := access.revision.entry(approval.operation)):
                self.hold_further_writes(caller, run, [entry])
            raise approvals.unusable(approval if row.request else replace(approval, state="expired"))
        stored = self._audit.keys.decrypt(row.id, row.request)
        return Call(
            access=access,
            name=stored["name"],
            arguments=stored["arguments"],
            resolved=[(name, value) for name, value in stored.get("resolved", ())],
            options=check_options(stored["options"]),
            run=run,
            deadline=deadline,
            approval=approval,
            approved_request=StoredRequest(**stored["frozen"]),
            confirmed=Confirmed(**stored["confirmed"]) if stored.get("confirmed") else None,
            key=row.key,
            request_hash=row.request_hash,
        )

    def workflow_run_of(self, approval_id: str, caller: Caller) -> str | None:
        """Return the run whose step asked for one of this caller's approvals, if a step did. Raises NotFound."""
        with self._database.read() as connection:
            row = approvals.own_row(connection, approval_id, caller)
        return self._audit.keys.decrypt(row.id, row.request).get("workflow_run") if row.request else None

    def is_used(self, approval_id: str) -> bool:
        with self._database.read() as connection:
            return bool(approvals.row_of(connection, approval_id).state == "used")

    def token_values_in(self, approval_id: str) -> list[tuple[str, Any]] | None:
        """Return the class and value of each token in an approval's request. None if the request was erased."""
        with self._database.read() as connection:
            row = approvals.row_of(connection, approval_id)
        if row.request is None:
            return None
        return [(name, value) for name, value in self._audit.keys.decrypt(row.id, row.request).get("resolved", ())]

    def hold_further_writes(self, caller: Caller, run: RunScope, entries: Sequence[Entry]) -> None:
        """Have a model's further writes to these operations wait for approval, for the rest of its run.

        Otherwise a model that is told "no" could pay the same sum in parts that policy lets through one by one.
        """
        if keys := [key for entry in entries for key in self._hold_keys(caller, run, entry)]:
            now = self._clock.now()
            kept_for = timedelta(seconds=self._run_window.seconds) if run.is_stateless else approvals.HOLD_KEPT_FOR
            self._audit.commit(lambda connection: approvals.hold_writes(connection, keys, now, kept_for))

    def is_held(self, call: Call, entry: Entry) -> bool:
        """Say whether an earlier write of this model's run to the operation was held or denied."""
        if not (keys := self._hold_keys(call.caller, call.asking_run, entry)):
            return False
        with self._database.read() as connection:
            return approvals.is_held(connection, keys, self._clock.now())

    def _hold_keys(self, caller: Caller, run: RunScope, entry: Entry) -> list[str]:
        """Return the keys that a hold on a model's write covers: its operation and its capabilities."""
        if run.model_run is None or entry.operation.effect != "write":
            return []
        names = (entry.operation.id, *entry.operation.provides)
        model_run = None if run.is_stateless else run.model_run
        return [self._fingerprint([caller.agent, caller.user, model_run, name]) for name in names]

    def _store(self, connection: Connection, call: Call, request: AuthorizedRequest) -> Approval:
        """Record the request for approval, and return the approval, which may be an earlier one under the same key."""
        now, prepared = self._clock.now(), request.prepared
        row = approvals.open_under_key(connection, call.key, call.request_hash or "", now) if call.key else None
        approval_id = row.id if row else self._add(connection, call, request)
        details = {"requested": call.name, "approval": approval_id, **call.decision_details()}
        if request.over_total or request.decision.verdict != "needs_approval":
            details["held"] = _why_held(request)
        personal: dict[str, object] = {"arguments": typed.without_files(prepared.arguments), "bound": prepared.bound}
        if call.options.intent:
            personal["intent"] = call.options.intent
        event = call.event("refusal", request.route.entry, details, outcome="approval_required")
        self._audit.append(connection, event, personal | call.personal_details())
        return approvals.for_approver(connection, approvals.row_of(connection, approval_id), now)

    def _add(self, connection: Connection, call: Call, request: AuthorizedRequest) -> str:
        caller, entry, prepared = call.caller, request.route.entry, request.prepared
        approval_id, now = new_id(), self._clock.now()
        # The facts stay equal when a model rewords a reference, so they too find an earlier rejection.
        same_facts = [entry.operation.id, caller.person or caller.user or caller.agent, prepared.facts]
        row = {
            "id": approval_id,
            "agent": caller.agent,
            "user_id": caller.user,
            "operation": entry.operation.id,
            "version": entry.operation.version,
            "why": _why_held(request),
            "call_id": call.id,
            "key": call.key,
            "request_hash": call.request_hash,
            "arguments_hash": self._fingerprint([entry.operation.id, prepared.arguments]),
            "facts_hash": self._fingerprint(same_facts) if prepared.facts else None,
            "request": self._audit.keys.encrypt(approval_id, stored_call(call, request)),
            "created_at": to_micros(now),
            "expires_at": to_micros(now + timedelta(seconds=self._settings.expire_after.seconds)),
        }
        approvals.add(connection, row)
        return approval_id

    def _fingerprint(self, value: object) -> str:
        return self._audit.pseudonym(exactjson.content_hash(value))


def stored_call(call: Call, request: AuthorizedRequest) -> dict[str, Any]:
    """Return all that is needed to make exactly this call later."""
    entry, prepared = request.route.entry, request.prepared
    return {
        "name": call.name,
        "arguments": call.arguments,
        "resolved": call.resolved,
        "options": call.options.model_dump(mode="json", exclude_unset=True, exclude={"timeout_s", "intent"}),
        "frozen": vars(StoredRequest.of(entry, prepared)),
        "facts": prepared.facts,
        "server": prepared.server,
        "workflow_run": call.workflow_run,
        "asked_in": call.run.id if call.run.ask_id or call.confirmed else None,
        "confirmed": call.confirmed and vars(call.confirmed),
        # Among the options it would not be found by an erasure by value.
        "intent": call.options.intent,
    }


def _why_held(request: AuthorizedRequest) -> str:
    by_policy = request.decision.reason if request.decision.verdict == "needs_approval" else None
    return ", and ".join(filter(None, [by_policy, request.over_total])) or approvals.HELD_WRITE_REASON
