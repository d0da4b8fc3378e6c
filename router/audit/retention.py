"""Removing personal values, wherever they are kept. The records stay, and so the log still verifies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, false, or_, select, update

from router.audit import holds, rows
from router.audit.journal import Journal
from router.audit.queries import Query
from router.audit.records import Event, Record
from router.audit.sealer import LOCK
from router.audit.terms import Phrase, Scalar
from router.model import exactjson
from router.model.clock import to_micros
from router.model.errors import Denied
from router.store.database import Database, insert_if_absent, take_lock
from router.store.tables import approvals, audit_erasures, audit_records, audit_terms, audit_values, idempotency

_BATCH = 200
_REPLIES = 20
"""How many are read at once. Each may be megabytes."""
_HAS_VALUES = exists().where(audit_values.c.record_id == audit_records.c.id)


@dataclass(frozen=True)
class Erasure:
    records: int = 0
    """How many records lost their personal values."""
    stored_calls: int = 0
    """How many requests and results were removed from idempotency keys and approvals."""
    held: int = 0
    """How many records kept theirs because of a legal hold on their user."""


@dataclass(frozen=True, kw_only=True)
class Eraser:
    """One expiry or erasure: of a user, of a value, or of all before a time."""

    journal: Journal
    database: Database
    event: Event
    """Recorded with each batch, in its transaction."""
    user: str | None = None
    value: Scalar | None = None
    before: datetime | None = None

    def run(self) -> Erasure:
        total, found, keys = Erasure(), self._found(), self._results_with_value()
        while True:
            batch, some_keys = list(islice(found, _BATCH)), list(islice(keys, _BATCH))
            done = self._commit(batch, some_keys)
            total = Erasure(*(a + b for a, b in zip(vars(total).values(), vars(done).values(), strict=True)))
            if max(len(batch), len(some_keys)) < _BATCH:
                self.database.empty_write_ahead_log()
                return total

    def _found(self) -> Iterator[tuple[int, Record]]:
        keys, equal = self.journal.keys, {"user_id": self.user}
        for row in Query(self.database, keys, equal, value=self.value, until=self.before, where=[_HAS_VALUES]).rows():
            # The body decides, so that an edited column cannot get values erased in due form.
            record = rows.record_of(row.body) if rows.is_genuine(keys.current(), row) else None
            if record and record.id == row.id and self.user in (None, record.user) and to_micros(record.at) == row.at:
                yield row.seq, record

    def _results_with_value(self) -> Iterator[str]:
        """The idempotency keys whose kept reply holds the value. No record need hold it, so each is opened."""
        if self.value is None:
            return
        phrase, last, stored = Phrase(self.value), "", idempotency.c
        kept = select(stored.key, stored.result).where(stored.result.is_not(None)).order_by(stored.key).limit(_REPLIES)
        while True:
            with self.database.read() as connection:
                page = connection.execute(kept.where(stored.key > last)).all()
            if not page:
                return
            for last, sealed in page:
                result = self.journal.keys.unseal(last, sealed)
                data = result["data"].decode(errors="replace") if isinstance(result["data"], bytes) else result["data"]
                if phrase.is_in(exactjson.plain([data, result["headers"]])):
                    yield last

    def _commit(self, batch: Sequence[tuple[int, Record]], keys: Sequence[str]) -> Erasure:
        done = self.journal.commit(lambda connection: self._erase(connection, batch, keys))
        if isinstance(done, holds.Hold):
            hint = f"When the hold no longer applies, run `router audit holds release {done.id}`."
            raise Denied(f"A legal hold keeps these values: {done.reason}", hint=hint)
        return done

    def _erase(
        self, connection: Connection, batch: Sequence[tuple[int, Record]], keys: Sequence[str]
    ) -> Erasure | holds.Hold:
        take_lock(connection, LOCK)
        in_force = holds.in_force(connection, self.journal.keys.current())
        if hold := next((one for one in in_force if one.user in (None, self.user)), None):
            details = {**self.event.details, "hold": hold.id}
            self.journal.append(connection, replace(self.event, outcome="denied", details=details))
            return hold
        held = {one.user for one in in_force}
        free = {seq: record for seq, record in batch if record.user not in held}
        calls = {record.call_id for record in free.values() if record.call_id}
        stored = self._clear_stored_calls(connection, calls, keys, held, sweep=len(batch) < _BATCH)
        done = Erasure(len(free), stored, len(batch) - len(free))
        event = replace(self.event, outcome="erased", details={**self.event.details, **vars(done)})
        self._clear_values(connection, free, self.journal.append(connection, event))
        return done

    def _clear_values(self, connection: Connection, records: dict[int, Record], erased_by: str) -> None:
        if not records:
            return
        ids, key = [record.id for record in records.values()], self.journal.keys.current()
        connection.execute(delete(audit_values).where(audit_values.c.record_id.in_(ids)))
        connection.execute(delete(audit_terms).where(audit_terms.c.seq.in_(records)))
        marks = [
            {"record_id": one, "erased_by": erased_by, "mac": rows.erasure_mac(key, one, erased_by)} for one in ids
        ]
        connection.execute(insert_if_absent(connection, audit_erasures), marks)

    def _clear_stored_calls(
        self, connection: Connection, calls: set[str], keys: Sequence[str], held: set[Any], *, sweep: bool
    ) -> int:
        """The rows stay, so that a used key or approval is never free again."""
        cleared = 0
        for table, names in ((idempotency, ("request", "result")), (approvals, ("request",))):
            chosen: ColumnElement[bool] = table.c.call_id.in_(calls)
            if table is idempotency:
                chosen |= table.c.key.in_(keys)
            if sweep:
                chosen |= self._rest_of(table)
            free = or_(table.c.user_id.is_(None), table.c.user_id.not_in(held))
            filled = or_(*(table.c[name].is_not(None) for name in names))
            cleared += connection.execute(
                update(table).where(chosen, free, filled).values(dict.fromkeys(names))
            ).rowcount
        return cleared

    def _rest_of(self, table: Table) -> ColumnElement[bool]:
        """Rows whose records had no values left. It reads the whole table, so only the last batch asks."""
        if self.user is not None:
            return table.c.user_id == self.user
        return false() if self.before is None else table.c.created_at < to_micros(self.before)
