"""A caller's idempotency key: the first call that claims it runs, and later ones get its result."""

import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import Connection, delete, select, update

from router.approvals import suspensions
from router.audit import AuditLog
from router.audit.keys import Keys
from router.gateway.call import Call, Route
from router.gateway.preparation import Frozen, Prepared
from router.model import exactjson
from router.model.clock import Clock, to_micros
from router.model.errors import AuditUnavailable, InvalidArguments, OutcomeUnknown, RouterError
from router.model.results import Attempt, CallResult
from router.store.database import Database, insert_if_absent
from router.store.tables import idempotency as table

_SECOND = 1_000_000
_HONOURED_FOR = 23 * 3600 * _SECOND
"""Providers may forget a key after a day, and would then apply the request anew."""
_GRACE_S = 30
_POLL_S = 0.02
_log = logging.getLogger("router.gateway")


def key_for_provider(call: Call) -> str:
    """Derived, so that two callers who choose the same key do not meet at the provider."""
    return str(uuid.UUID(hex=call.key[:32], version=4) if call.key else uuid.uuid4())


def note_sending(connection: Connection, keys: Keys, call: Call, route: Route, prepared: Prepared) -> None:
    """From this commit on, a crash leaves the key unsettled and not free."""
    assert call.key
    frozen = keys.seal(call.key, vars(Frozen.of(route.entry, prepared)))
    held = update(table).where(table.c.key == call.key, table.c.holder == call.id)
    if not connection.execute(held.values(request=frozen, state="sent")).rowcount:
        raise OutcomeUnknown(
            "Another call has taken over this idempotency key.", hint="Repeat the call for its result."
        )


@dataclass(frozen=True)
class KeyedCalls:
    database: Database
    audit: AuditLog
    clock: Clock

    def once(self, call: Call, serve: Callable[[Frozen | None], CallResult]) -> CallResult:
        """`serve` is given the earlier request if there was one and its outcome is unknown."""
        call.key = self.key_of(call)
        call.request_hash = call.request_hash or self._hash([call.name, call.arguments, call.caller.attributes])
        row = self._claim(call, call.request_hash)
        if row.state == "done":
            return self._first_result(call, row)
        try:
            result = serve(self._unsettled(call, row))
        except RouterError:
            self._settle(call, None)
            raise
        self._settle(call, result)
        if row.state == "sent":
            settled = call.event("reconcile", None, {"by_call": call.id}, outcome="applied")
            with suppress(AuditUnavailable):
                self.audit.write(replace(settled, call_id=row.call_id))
        return result

    def key_of(self, call: Call) -> str:
        return self._hash([call.caller.agent, call.caller.user, call.options.idempotency_key])

    def _hash(self, value: Any) -> str:
        return self.audit.pseudonym(exactjson.content_hash(value))

    def _claim(self, call: Call, request_hash: str) -> Any:
        """Wait for a call that holds the key, until the deadline."""
        while True:
            row = self.audit.commit(lambda connection: self._take(connection, call, request_hash))
            if row.request_hash != request_hash:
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

    def _take(self, connection: Connection, call: Call, request_hash: str) -> Any:
        now = to_micros(self.clock.now())
        lease = {"holder": call.id, "held_until": now + int((call.remaining_s + _GRACE_S) * _SECOND)}
        first = {"key": call.key, "request_hash": request_hash, "call_id": call.id, "user_id": call.caller.user}
        connection.execute(insert_if_absent(connection, table), first | lease | {"state": "new", "created_at": now})
        same = (table.c.key == call.key, table.c.request_hash == request_hash)
        connection.execute(update(table).where(*same, table.c.state != "done", table.c.held_until < now), lease)
        return connection.execute(select(table).where(same[0])).first() or self._take(connection, call, request_hash)

    def _unsettled(self, call: Call, row: Any) -> Frozen | None:
        if row.state != "sent":
            return None
        call.arrived = True
        call.unsettled = OutcomeUnknown(
            f"The call {row.call_id} with this idempotency key may have been applied.",
            hint="Check with the provider whether it was. Do not repeat it with a new key before then.",
        )
        if row.request is None or to_micros(self.clock.now()) - row.created_at > _HONOURED_FOR:
            raise call.unsettled
        return Frozen(**self.audit.keys.unseal(row.key, row.request))

    def _settle(self, call: Call, result: CallResult | None) -> None:
        assert call.key
        held = (table.c.key == call.key, table.c.holder == call.id)
        statement: Any = update(table).where(*held).values(held_until=0)
        if result is not None:
            stored = {one.name: getattr(result, one.name) for one in fields(result)}
            sealed = self.audit.keys.seal(call.key, stored)
            statement = statement.values(state="done", result=sealed, request=None, call_id=call.id)
        elif not call.unsettled:
            statement = delete(table).where(*held)
        try:
            self.audit.commit(lambda connection: connection.execute(statement))
        except AuditUnavailable as error:
            _log.error("The idempotency key of call %s stays unsettled. %s", call.id, error)

    def _first_result(self, call: Call, row: Any) -> CallResult:
        if row.result is None:
            message = f"The call {row.call_id} with this idempotency key was made, and its result is not kept."
            raise InvalidArguments(message, hint="Use a new key for a new call.")
        stored = self.audit.keys.unseal(row.key, row.result)
        with self.database.read() as connection:
            suspensions.check(suspensions.current(connection), call.caller.agent)
        attempts = tuple(map(_attempt, stored["attempts"]))
        self.audit.write(call.event("repeat", call.revision.entry(stored["operation"]), {"first": row.call_id}))
        return CallResult(**stored | {"attempts": attempts, "notes": tuple(stored["notes"]), "repeated": True})


def _attempt(stored: dict[str, Any]) -> Attempt:
    attempt = Attempt(**stored)
    return attempt if attempt.latency_ms is None else replace(attempt, latency_ms=float(attempt.latency_ms))
