"""Idempotency keys: the first call that claims a key runs, and later ones get its result."""

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, delete, select, update

from router.audit import AuditLog
from router.audit.reconciliation import calls_under, unsettled_record, write_outcome
from router.catalog import Entry
from router.controls import approvals, suspensions
from router.exact import exactjson
from router.gateway import retried_runs
from router.gateway.call import AuthorizedRequest, Call, EarlierWrite
from router.gateway.preparation import StoredRequest
from router.keyring import Keyring
from router.model.clock import SECOND, Clock, to_micros
from router.model.errors import AuditUnavailable, Denied, InvalidArguments, OutcomeUnknown, RouterError
from router.model.results import Attempt, CallResult
from router.model.vocabulary import Capability
from router.store.database import Database, insert_if_absent
from router.store.tables import idempotency as table

_CLOCK_SKEW_S = 5
_GRACE_S = 30
_POLL_S = 0.02
_log = logging.getLogger("router.gateway")


def key_for_provider(call: Call) -> str:
    """Return the key to send. It is derived, so that two callers who choose the same key do not collide."""
    return str(uuid.UUID(hex=call.key[:32], version=4) if call.key else uuid.uuid4())


def time_to_send_s(call: Call, entry: Entry, now: datetime) -> float:
    """Return how long a write may take. One that may have been applied must arrive while its key is remembered."""
    if (unsettled := call.unsettled) is None:
        call.history.note_write_begins(to_micros(now))
        return math.inf
    first_sent_at = call.earlier.first_sent_at if call.earlier else call.history.write_began_at
    assert first_sent_at is not None
    window = entry.config.idempotency_window
    age_s = (to_micros(now) - first_sent_at) / SECOND
    # A clock that went back says nothing of the true age.
    if -_CLOCK_SKEW_S <= age_s < window.seconds:
        return window.seconds - age_s
    message = f"{unsettled} It is not sent again, since its provider remembers a key for only {window}."
    too_late = type(unsettled)(message, hint=unsettled.hint, **unsettled.details)
    call.history.note_unknown_outcome(too_late)
    raise too_late


def note_sending(connection: Connection, keys: Keyring, call: Call, request: AuthorizedRequest) -> None:
    """Store a write under its key. From this commit on, a crash leaves the key unsettled and not free."""
    assert call.key
    stored = StoredRequest.of(request.route.entry, request.prepared)
    values: dict[str, Any] = {"state": "sent", "request": keys.encrypt(call.key, vars(stored), connection)}
    if call.earlier:
        values["repeats"] = " ".join([*call.earlier.call_ids[1:], call.id])
    else:
        values |= {"call_id": call.id, "repeats": None, "created_at": call.history.write_began_at}
    if not connection.execute(update(table).where(table.c.key == call.key, table.c.holder == call.id), values).rowcount:
        message = "Another call has taken over this idempotency key."
        raise OutcomeUnknown(message, hint="Repeat the call for its result.")


@dataclass(frozen=True)
class IdempotencyStore:
    """Lets one call at a time hold a key, and keeps the result of the one that succeeds."""

    _database: Database
    _audit: AuditLog
    _clock: Clock

    def claim(self, call: Call, target: Entry | Capability) -> tuple[Call, Any]:
        """Take the call's key, waiting for any call that holds it. A write within an `ask` is given a key.

        Returns the call with its key and any earlier write under it, and the key's row if it is spent already.
        """
        is_asked_write = bool(call.run.ask_id and call.writers(target))
        if not (call.key or call.options.idempotency_key or (is_asked_write and not call.approved_request)):
            return call, None
        page = [call.options.continue_from] if call.options.continue_from else []
        request_hash = call.request_hash or self._hash([*call.identity, call.caller.attributes, *page])
        call = replace(call, request_hash=request_hash)
        while True:
            row = self._audit.commit(partial(self._take, call=call, is_asked_write=is_asked_write))
            call = replace(call, key=row.key)
            self._require_same_request(call, row)
            if row.state == "done":
                return call, row
            if row.holder == call.id:
                return self._with_earlier_tries(call, row), None
            self._wait_for(call, row)

    def with_key(self, call: Call) -> Call:
        """Return the call with the hash of its caller's key, without claiming that."""
        if call.options.idempotency_key is None:
            return call
        with self._database.read() as connection:
            return replace(call, key=self._callers_key(connection, call))

    @contextmanager
    def released_on_error(self, call: Call) -> Iterator[None]:
        """Let go of the call's key if the block fails."""
        try:
            yield
        except RouterError:
            self._settle(call, self._release)
            raise

    def keep(self, call: Call, result: CallResult) -> None:
        """Store a success under the call's key, if it has one."""
        self._settle(call, partial(self._keep, result=result))

    def first_result(self, call: Call, row: Any, authorize: Callable[[Call, Entry], None]) -> CallResult:
        """Return the result that is stored under a spent key, unless `authorize` says that the caller may not."""
        if row.result is None:
            raise _made_already(row)
        stored = self._audit.keys.decrypt(row.key, row.result)
        with self._database.read() as connection:
            suspensions.check(suspensions.current(connection), call.caller)
        entry = call.revision.entry(call.name if "@" in call.name else stored["operation"])
        try:
            if entry is None:
                raise Denied(f"{stored['operation']} is no longer in the catalog.")
            authorize(call, entry)
        except RouterError as error:
            raise Denied(
                f"The call {row.call_id} with this idempotency key was made, but its result is withheld. {error}",
                hint="Do not repeat it with a new key. Ask an administrator for access.",
                applied=True,
                **error.details,
            ) from None
        self._audit.write(call.event("repeat", entry, {"first": row.call_id, **call.decision_details()}))
        call.history.note_marked(stored.pop("marked", ()))
        stored |= {"attempts": tuple(map(_attempt, stored["attempts"])), "notes": tuple(stored["notes"])}
        return CallResult(**stored | {"effect": entry.operation.effect, "repeated": True})

    def _callers_key(self, connection: Connection, call: Call) -> str | None:
        caller, given = call.caller, call.options.idempotency_key
        if given is None:
            return None
        if caller.former_agent:
            former = self._hash([caller.former_agent, None, given])
            if retried_runs.is_in_use(connection, former):
                return former
        return self._hash([caller.agent, caller.user, given])

    def _hash(self, value: Any) -> str:
        return self._audit.pseudonym(exactjson.content_hash(value))

    def _run_write(self, call: Call) -> str:
        """Return a hash of this write in this run. It omits the caller's attributes, which a new token may change."""
        return self._hash([call.caller.agent, call.caller.user, call.run.id, *call.identity])

    def _require_same_request(self, call: Call, row: Any) -> None:
        if row.request_hash == call.request_hash:
            return
        if row.run_write == self._run_write(call):
            raise InvalidArguments(
                f"This run asked for the same write in the call {row.call_id}, with different caller attributes.",
                hint="It may have been made, so do not repeat it. Ask with those attributes to get its result.",
            )
        raise key_reused()

    def _wait_for(self, call: Call, row: Any) -> None:
        """Wait until the key is free. This only reads, so that it does not hold up the call that it waits for."""
        while call.remaining_s > _POLL_S:
            time.sleep(_POLL_S)
            with self._database.read() as connection:
                held_until = connection.scalar(select(table.c.held_until).where(table.c.key == row.key))
            if (held_until or 0) < to_micros(self._clock.now()):
                return
        message = f"The call {row.call_id} with this idempotency key is still running."
        raise OutcomeUnknown(message, hint="Repeat the call with the same key in a moment.")

    def _take(self, connection: Connection, call: Call, is_asked_write: bool) -> Any:
        """Return the key's row, which this call holds unless another does or the key is spent."""
        if call.step:
            call.step.checkpoint(connection)
        key = call.key or self._callers_key(connection, call)
        marks: dict[str, Any] = {}
        if is_asked_write and call.run.ask_id:
            run_write = self._run_write(call)
            marks = {"run_write": run_write, "ask_id": call.run.ask_id, "asked_key": key}
            key = call.key or retried_runs.key_for(connection, run_write, call.run.ask_id, key, self._hash)
        assert key
        now = to_micros(self._clock.now())
        lease = {"holder": call.id, "held_until": now + int((call.remaining_s + _GRACE_S) * SECOND)}
        first = {"key": key, "request_hash": call.request_hash, "call_id": call.id, "user_id": call.caller.user}
        connection.execute(insert_if_absent(connection, table), first | lease | {"state": "new", "created_at": now})
        same = (table.c.key == key, table.c.request_hash == call.request_hash)
        connection.execute(update(table).where(*same, table.c.state != "done", table.c.held_until < now), lease)
        if marks:
            connection.execute(update(table).where(*same), marks)
        row = connection.execute(select(table).where(table.c.key == key)).first()
        return row or self._take(connection, call, is_asked_write)

    def _with_earlier_tries(self, call: Call, row: Any) -> Call:
        """Add to the call an earlier write under its key that may have been applied. Raises if that was rejected."""
        with self._database.read() as connection:
            # A try that crashed, or lost the key when the clock jumped, may still have a recorded outcome.
            earlier_outcome = write_outcome(connection, calls_under(row)) if row.state == "sent" else "not_applied"
            decided = approvals.decided_under_key(connection, row.key, row.request_hash, self._clock.now())
        if earlier_outcome == "not_applied":
            if decided and decided.state == "rejected":
                self._settle(replace(call, approval=decided), self._release)
                raise approvals.unusable(decided)
            return call
        earlier = EarlierWrite(
            call_ids=calls_under(row),
            first_sent_at=row.created_at,
            request=row.request and StoredRequest(**self._audit.keys.decrypt(row.key, row.request)),
            error=_made_already(row) if earlier_outcome == "applied" else _may_have_been_made(row),
        )
        used = decided if decided and decided.state == "used" else None
        return replace(call, earlier=earlier, approval=call.approval or used)

    def _settle(self, call: Call, work: Callable[[Connection, Call], None]) -> None:
        if call.key is None:
            return
        try:
            self._audit.commit(lambda connection: work(connection, call))
        except AuditUnavailable as error:
            _log.error("The idempotency key of call %s stays unsettled. %s", call.id, error)

    def _release(self, connection: Connection, call: Call) -> None:
        held = (table.c.key == call.key, table.c.holder == call.id, table.c.state != "done")
        if call.unsettled:
            connection.execute(update(table).where(*held).values(held_until=0))
        elif call.run.ask_id and (call.history.approval_requested or call.approval):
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
        kept = {item.name: getattr(result, item.name) for item in fields(result) if item.name != "writes"}
        if call.history.marked:
            kept["marked"] = call.history.marked
        stored = self._audit.keys.encrypt(call.key, kept)
        done = {"state": "done", "result": stored, "request": None, "call_id": call.id, "held_until": 0}
        connection.execute(update(table).where(table.c.key == call.key), done)
        settled = call.event("reconcile", None, {"by_call": call.id}, outcome="applied")
        for other in calls_under(row):
            if other != call.id and unsettled_record(connection, other):
                self._audit.append(connection, replace(settled, call_id=other))


def key_reused() -> InvalidArguments:
    message = "This idempotency key was used for another call, or with other arguments."
    return InvalidArguments(message, hint="Use a new key for each distinct call.")


def _may_have_been_made(row: Any) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"The call {row.call_id} with this idempotency key may have been applied.",
        hint="Check with the provider whether it was. Do not repeat it with a new key before then.",
    )


def _made_already(row: Any) -> InvalidArguments:
    return InvalidArguments(
        f"The call {row.call_id} with this idempotency key was made, and its result is not kept.",
        hint="Do not repeat it. Use a new key only for a new call.",
        applied=True,
    )


def _attempt(stored: dict[str, Any]) -> Attempt:
    attempt = Attempt(**stored)
    return attempt if attempt.latency_ms is None else replace(attempt, latency_ms=float(attempt.latency_ms))
