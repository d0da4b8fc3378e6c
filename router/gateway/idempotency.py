"""A caller's idempotency key: the first call that claims it runs, and later ones get its result."""

import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import Connection, delete, select, update

from router.audit import AuditLog
from router.audit.keys import Keys
from router.audit.reconciliation import calls_under, fate_of, open_record
from router.catalog import Entry
from router.controls import approvals, suspensions
from router.exact import exactjson
from router.gateway import retried_runs
from router.gateway.call import Call, Route
from router.gateway.preparation import PreparedRequest, StoredRequest
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, Denied, InvalidArguments, OutcomeUnknown, RouterError
from router.model.results import Attempt, CallResult
from router.store.database import Database, insert_if_absent
from router.store.tables import idempotency as table

_SECOND = 1_000_000
_GRACE_S = 30
_POLL_S = 0.02
_log = logging.getLogger("router.gateway")


def key_for_provider(call: Call) -> str:
    """Derived, so that two callers who choose the same key do not meet at the provider."""
    return str(uuid.UUID(hex=call.key[:32], version=4) if call.key else uuid.uuid4())


def note_sending(connection: Connection, keys: Keys, call: Call, route: Route, prepared: PreparedRequest) -> None:
    """From this commit on, a crash leaves the key unsettled and not free."""
    assert call.key
    values: dict[str, Any] = {
        "state": "sent",
        "request": keys.encrypt(call.key, vars(StoredRequest.of(route.entry, prepared))),
    }
    if call.earlier_tries:
        values["repeats"] = " ".join([*call.earlier_tries[1:], call.id])
    else:
        values |= {"call_id": call.id, "repeats": None, "created_at": call.first_sent_at}
    if not connection.execute(update(table).where(table.c.key == call.key, table.c.holder == call.id), values).rowcount:
        raise OutcomeUnknown(
            "Another call has taken over this idempotency key.", hint="Repeat the call for its result."
        )


@dataclass(frozen=True)
class KeyedCalls:
    database: Database
    audit: AuditLog
    clock: Clock

    def once(
        self, call: Call, serve: Callable[[StoredRequest | None], CallResult], authorize: Callable[[Entry], None]
    ) -> CallResult:
        """Make the call, unless one with its key was made before.

        `serve` is given the earlier request if there was one and its outcome is unknown.
        `authorize` raises if the caller may no longer call the operation that gave a stored result.
        """
        call.request_hash = call.request_hash or self._hash([call.name, call.arguments, call.caller.attributes])
        row = self._claim(call)
        if row.state == "done":
            return self._first_result(call, row, authorize)
        try:
            result = serve(self._unsettled(call, row))
        except RouterError:
            self._commit(call, lambda connection: self._release(connection, call))
            raise
        self._commit(call, lambda connection: self._keep(connection, call, result))
        return result

    def key_of(self, connection: Connection, call: Call) -> str | None:
        """Return the hash under which the caller's own key is kept, or None if it gave no key."""
        caller, given = call.caller, call.options.idempotency_key
        if given is None:
            return None
        if caller.former_agent:
            former = self._hash([caller.former_agent, None, given])
            if retried_runs.is_in_use(connection, former):
                return former
        return self._hash([caller.agent, caller.user, given])

    def _hash(self, value: Any) -> str:
        return self.audit.pseudonym(exactjson.content_hash(value))

    def _run_write(self, call: Call) -> str:
        """Name this write of this run. The caller's attributes are left out, since a new token may change them."""
        return self._hash([call.caller.agent, call.caller.user, call.run.id, call.name, call.arguments])

    def _claim(self, call: Call) -> Any:
        """Wait for a call that holds the key, until the deadline."""
        while True:
            row = self.audit.commit(lambda connection: self._take(connection, call))
            call.key = row.key
            if row.request_hash != call.request_hash and row.run_write == self._run_write(call):
                raise InvalidArguments(
                    f"This run asked for the same write in the call {row.call_id}, with other caller's attributes.",
                    hint="It may have been made, so do not repeat it. Ask with those attributes to get its result.",
                )
            if row.request_hash != call.request_hash:
                message = "This idempotency key was used for another call, or with other arguments."
                raise InvalidArguments(message, hint="Use a new key for each distinct call.")
            if row.state == "done" or row.holder == call.id:
                return row
            self._wait_for(call, row)

    def _wait_for(self, call: Call, row: Any) -> None:
        """It only reads, so that it does not hold up the call that it waits for."""
        while call.remaining_s > _POLL_S:
            time.sleep(_POLL_S)
            with self.database.read() as connection:
                held_until = connection.scalar(select(table.c.held_until).where(table.c.key == row.key))
            if (held_until or 0) < to_micros(self.clock.now()):
                return
        message = f"The call {row.call_id} with this idempotency key is still running."
        raise OutcomeUnknown(message, hint="Repeat the call with the same key in a moment.")

    def _take(self, connection: Connection, call: Call) -> Any:
        """Return the key's row, which this call holds unless another does or the key is spent."""
        assert call.request_hash
        key = call.key or self.key_of(connection, call)
        marks: dict[str, Any] = {}
        if call.ask_id:
            run_write = self._run_write(call)
            marks = {"run_write": run_write, "ask_id": call.ask_id, "asked_key": key}
            key = call.key or retried_runs.key_for(connection, run_write, call.ask_id, key, self._hash)
        assert key
        now = to_micros(self.clock.now())
        lease = {"holder": call.id, "held_until": now + int((call.remaining_s + _GRACE_S) * _SECOND)}
        first = {"key": key, "request_hash": call.request_hash, "call_id": call.id, "user_id": call.caller.user}
        connection.execute(insert_if_absent(connection, table), first | lease | {"state": "new", "created_at": now})
        same = (table.c.key == key, table.c.request_hash == call.request_hash)
        connection.execute(update(table).where(*same, table.c.state != "done", table.c.held_until < now), lease)
        if marks:
            connection.execute(update(table).where(*same), marks)
        return connection.execute(select(table).where(table.c.key == key)).first() or self._take(connection, call)

    def _unsettled(self, call: Call, row: Any) -> StoredRequest | None:
        """Return the earlier request under this key, if it may have been applied. Raises if it was rejected."""
        if row.state == "sent":
            # A try that crashed, or lost the key to a step of the clock, may have ended clearly all the same.
            call.unsettled = OutcomeUnknown(
                f"The call {row.call_id} with this idempotency key may have been applied.",
                hint="Check with the provider whether it was. Do not repeat it with a new key before then.",
            )
        with self.database.read() as connection:
            fate = fate_of(connection, calls_under(row)) if row.state == "sent" else "not_applied"
            decided = approvals.decided_under_key(connection, row.key, row.request_hash, self.clock.now())
        if fate == "not_applied":
            call.unsettled = None
            if decided and decided.state == "rejected":
                call.approval = decided
                raise approvals.unusable(decided)
            return None
        if fate == "applied":
            call.unsettled = _made_already(row)
        assert call.unsettled
        call.arrived = True
        call.earlier_tries = calls_under(row)
        call.first_sent_at = row.created_at
        call.approval = call.approval or (decided if decided and decided.state == "used" else None)
        if row.request is None:
            raise call.unsettled
        return StoredRequest(**self.audit.keys.decrypt(row.key, row.request))

    def _commit(self, call: Call, settle: Callable[[Connection], None]) -> None:
        try:
            self.audit.commit(settle)
        except AuditUnavailable as error:
            _log.error("The idempotency key of call %s stays unsettled. %s", call.id, error)

    def _release(self, connection: Connection, call: Call) -> None:
        held = (table.c.key == call.key, table.c.holder == call.id, table.c.state != "done")
        if call.unsettled:
            connection.execute(update(table).where(*held).values(held_until=0))
        elif call.ask_id and (call.asked or call.approval):
            # A later `ask` of the run finds the approval by this row, even if it makes a new plan.
            connection.execute(update(table).where(*held).values(held_until=0, state="new", request=None))
        else:
            connection.execute(delete(table).where(*held))

    def _keep(self, connection: Connection, call: Call, result: CallResult) -> None:
        """Store a success, even if another call has taken the key meanwhile, and settle every other try with it."""
        assert call.key
        row = connection.execute(select(table).where(table.c.key == call.key).with_for_update()).first()
        if row is None or row.state == "done" or call.id not in (row.holder, *calls_under(row)):
            return
        stored = self.audit.keys.encrypt(call.key, {one.name: getattr(result, one.name) for one in fields(result)})
        done = {"state": "done", "result": stored, "request": None, "call_id": call.id, "held_until": 0}
        connection.execute(update(table).where(table.c.key == call.key), done)
        settled = call.event("reconcile", None, {"by_call": call.id}, outcome="applied")
        for other in calls_under(row):
            if other != call.id and open_record(connection, other):
                self.audit.append(connection, replace(settled, call_id=other))

    def _first_result(self, call: Call, row: Any, authorize: Callable[[Entry], None]) -> CallResult:
        if row.result is None:
            raise _made_already(row)
        stored = self.audit.keys.decrypt(row.key, row.result)
        with self.database.read() as connection:
            suspensions.check(suspensions.current(connection), call.caller)
        entry = call.revision.entry(call.name if "@" in call.name else stored["operation"])
        try:
            if entry is None:
                raise Denied(f"{stored['operation']} is no longer in the catalog.")
            authorize(entry)
        except RouterError as error:
            raise Denied(
                f"The call {row.call_id} with this idempotency key was made, but its result is withheld. {error}",
                hint="Do not repeat it with a new key. Ask an administrator for access.",
                **error.details,
            ) from None
        self.audit.write(call.event("repeat", entry, {"first": row.call_id, **call.choice()}))
        stored |= {"attempts": tuple(map(_attempt, stored["attempts"])), "notes": tuple(stored["notes"])}
        return CallResult(**stored | {"effect": entry.operation.effect, "repeated": True})


def _made_already(row: Any) -> InvalidArguments:
    return InvalidArguments(
        f"The call {row.call_id} with this idempotency key was made, and its result is not kept.",
        hint="Do not repeat it. Use a new key only for a new call.",
    )


def _attempt(stored: dict[str, Any]) -> Attempt:
    attempt = Attempt(**stored)
    return attempt if attempt.latency_ms is None else replace(attempt, latency_ms=float(attempt.latency_ms))
