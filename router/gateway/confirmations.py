"""A write that waits for the user's confirmation. It is stored whole, so that any process can send exactly that later.

A confirmed write goes under an idempotency key, which keeps it from being applied twice.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import Connection, insert, select, update

from router.audit import AuditLog, Event, new_id
from router.catalog import Entry
from router.exact import typed
from router.gateway.approvals import stored_call
from router.gateway.call import AuthorizedRequest, Call, Confirmed
from router.gateway.preparation import StoredRequest
from router.gateway.wording import confirmation_text
from router.model.caller import Caller
from router.model.clock import Clock, from_micros, to_micros
from router.model.errors import ConfirmationRequired, Denied, NotFound, RouterError
from router.model.options import check_options
from router.model.results import Confirmation
from router.model.runs import RunScope
from router.model.units import Duration
from router.model.vocabulary import Capability
from router.policy import CallerAccess
from router.store.database import Database
from router.store.tables import confirmations as table

Verdict = Literal["confirmed", "rejected"]


@dataclass(frozen=True)
class ConfirmedWrite:
    """A stored write that its user has confirmed."""

    id: str
    stored: dict[str, Any]

    def within(self, run: RunScope) -> RunScope:
        """Return the host's scope in the run that asked, so that policy and totals count what that run did."""
        return replace(run, **self.stored["run"])

    def call(self, access: CallerAccess, run: RunScope, deadline: float) -> Call:
        stored = self.stored
        return Call(
            access=access,
            name=stored["name"],
            arguments=stored["arguments"],
            resolved=[(name, value) for name, value in stored["resolved"]],
            # `select` was the model's, and the host gets the whole reply.
            options=check_options(stored["options"] | {"intent": stored["intent"], "select": None}),
            run=run,
            deadline=deadline,
            approved_request=StoredRequest(**stored["frozen"]),
            confirmed=Confirmed(self.id, stored["model_run"]),
            key=stored["key"],
            request_hash=stored["request_hash"],
        )


@dataclass(frozen=True)
class ConfirmationStore:
    """Stores the writes that wait for confirmation. Each belongs to one agent, acting for one user."""

    _database: Database
    _audit: AuditLog
    _expire_after: Duration
    _clock: Clock

    def ask(self, call: Call, request: AuthorizedRequest) -> RouterError:
        """Store and record the request, and return the error that stops the caller. It quotes no value."""
        entry, prepared = request.route.entry, request.prepared
        confirmation_id, now = new_id(), self._clock.now()
        stored = stored_call(call, request) | {
            "text": confirmation_text(request),
            "key": call.key,
            "request_hash": call.request_hash,
            "approval": call.approval and call.approval.id,
            "model_run": call.run.model_run,
            "run": {"id": call.run.id, "is_vouched": call.run.is_vouched, "is_unnamed": call.run.is_unnamed},
        }
        row = {
            "id": confirmation_id,
            "state": "pending",
            "agent": call.caller.agent,
            "user_id": call.caller.user,
            "operation": entry.operation.id,
            "call_id": call.id,
            "run_id": call.run.id,
            "request": self._audit.keys.encrypt(confirmation_id, stored),
            "created_at": to_micros(now),
            "expires_at": to_micros(now + timedelta(seconds=self._expire_after.seconds)),
        }
        call.history.note_decision(entry.operation.id, request.decision, prepared.facts)
        details = {"requested": call.name, "confirmation": confirmation_id, **call.decision_details()}
        event = call.event("refusal", entry, details, outcome=ConfirmationRequired.code)
        personal = {"arguments": typed.without_files(prepared.arguments), "bound": prepared.bound}

        def store(connection: Connection) -> None:
            connection.execute(insert(table), row)
            self._audit.append(connection, event, personal | call.personal_details())

        self._audit.commit(store)
        call.history.note_confirmation_requested()
        return _waiting(confirmation_id, entry.operation.id, row["expires_at"])

    def verdict(self, confirmation_id: str, caller: Caller) -> ConfirmedWrite:
        """Return a write that its user has confirmed. Raises if it still waits, was rejected, or lapsed first."""
        with self._database.read() as connection:
            row = _own_row(connection, confirmation_id, caller)
        if row.state == "confirmed" and row.request:
            return ConfirmedWrite(row.id, self._audit.keys.decrypt(row.id, row.request))
        raise self._refusal(row, allowed=("pending",)) or _waiting(row.id, row.operation, row.expires_at)

    def read(self, confirmation_id: str, caller: Caller) -> Confirmation:
        """Return a write that still waits, with the text to show its user."""
        with self._database.read() as connection:
            row = _own_row(connection, confirmation_id, caller)
        if refusal := self._refusal(row, allowed=("pending",)):
            raise refusal
        text = self._audit.keys.decrypt(row.id, row.request)["text"]
        return Confirmation(id=row.id, operation=row.operation, text=text, expires_at=from_micros(row.expires_at))

    def confirm(self, confirmation_id: str, caller: Caller, run: RunScope) -> ConfirmedWrite:
        row = self._decide(confirmation_id, caller, run, "confirmed")
        return ConfirmedWrite(row.id, self._audit.keys.decrypt(row.id, row.request))

    def reject(self, confirmation_id: str, caller: Caller, run: RunScope) -> None:
        self._decide(confirmation_id, caller, run, "rejected")

    def _decide(self, confirmation_id: str, caller: Caller, run: RunScope, verdict: Verdict) -> Any:
        """Record the user's verdict, or why it came too late. The first one stands, and may be given again."""

        def decide(connection: Connection) -> Any:
            row = _own_row(connection, confirmation_id, caller)
            if verdict == "rejected" or not self._refusal(row, allowed=("pending",)):
                still_waits = table.c.id == row.id, table.c.state == "pending"
                forgotten = {"request": None} if verdict == "rejected" else {}
                if connection.execute(update(table).where(*still_waits).values(state=verdict, **forgotten)).rowcount:
                    self._audit.append(connection, _event(row, run, verdict))
                    return row
                row = _own_row(connection, confirmation_id, caller)
            if row.state == verdict == "rejected" or not (refusal := self._refusal(row, allowed=(verdict,))):
                return row
            self._audit.append(connection, _event(row, run, refusal.code))
            return refusal

        try:
            decided = self._audit.commit(decide)
        except NotFound as error:
            self._audit.write(
                Event(kind="confirmation", run_id=run.id, outcome=error.code, agent=caller.agent, user=caller.user)
            )
            raise
        if isinstance(decided, RouterError):
            raise decided
        return decided

    def _refusal(self, row: Any, *, allowed: tuple[str, ...]) -> RouterError | None:
        has_lapsed = row.request is None or row.expires_at <= to_micros(self._clock.now())
        if row.state in allowed and not has_lapsed:
            return None
        state = "expired" if row.state == "pending" else row.state
        hint = "Nothing was sent. Ask again for a new one."
        if state == "confirmed":
            hint = "It may have been sent. Read the run's audit records before you ask for it again."
        return Denied(f"The confirmation {row.id} is {state} already.", hint=hint, confirmation_id=row.id, state=state)


def keyed_for_confirmation(call: Call, target: Entry | Capability) -> Call:
    """Give a write that will wait for confirmation a key of its own, so that confirming twice sends it once."""
    if call.run.writes != "confirm" or call.approved_request or call.options.idempotency_key:
        return call
    if not call.writers(target):
        return call
    return replace(call, options=call.options.model_copy(update={"idempotency_key": new_id()}))


def _waiting(confirmation_id: str, operation: str, expires_at: Any) -> RouterError:
    message = f"{operation} waits for the user's confirmation. Nothing was sent."
    return ConfirmationRequired(message, confirmation_id=confirmation_id, expires_at=from_micros(expires_at))


def _own_row(connection: Connection, confirmation_id: str, caller: Caller) -> Any:
    """Return a confirmation of this agent, acting for this user. To anyone else it does not exist."""
    is_text = isinstance(confirmation_id, str) and confirmation_id.isprintable()
    row = connection.execute(select(table).where(table.c.id == confirmation_id)).first() if is_text else None
    if row is None or (row.agent, row.user_id) != (caller.agent, caller.user):
        raise NotFound(
            f"There is no confirmation {str(confirmation_id)[:60]!r}.",
            hint="Pass `answer.confirmation.id`, as the agent and user that asked.",
        )
    return row


def _event(row: Any, run: RunScope, outcome: str) -> Event:
    return Event(
        kind="confirmation",
        call_id=row.call_id,
        run_id=row.run_id,
        trace_id=run.trace_id,
        agent=row.agent,
        user=row.user_id,
        api=row.operation.partition("/")[0],
        operation=row.operation,
        outcome=outcome,
        details={"confirmation": row.id},
    )
