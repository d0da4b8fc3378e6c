"""Removing personal values, wherever they are kept. The records stay, and so the log still verifies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, islice
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, false, func, or_, select, update

from router.audit import customers, holds, rows
from router.audit.archive.stubs import Stubs
from router.audit.customers import CustomerHash
from router.audit.journal import Journal
from router.audit.queries import RecordQuery
from router.audit.records import Event, Record
from router.audit.sealer import LOCK
from router.audit.search_terms import Phrase, Scalar
from router.model.clock import to_micros
from router.model.errors import Denied
from router.runtime.batches import batches
from router.store.audit_tables import audit_erasures, audit_records, audit_terms, audit_values
from router.store.database import Database, insert_if_absent, take_lock
from router.store.tables import (
    approvals,
    confirmations,
    console_state,
    conversations,
    idempotency,
    tokens,
    workflow_runs,
)

_BATCH = 200
_STORES = {
    idempotency: ("request", "result"),
    approvals: ("request",),
    confirmations: ("request",),
    tokens: ("content",),
    workflow_runs: ("content",),
}
"""The tables that keep calls, with their encrypted columns."""
_PERSONAL_PARTS = ("arguments", "bound", "facts", "data", "headers", "marked")
_PERSONAL_PARTS_OF_A_RUN = ("journal", "outputs", "failure", "caller", "options")
_StoredCall = tuple[Table, str]
"""A row of one of those tables, by its primary key."""
_OF_THE_CALL = ("call_id", "run_id", "trace_id", "agent", "user", "api", "version", "operation")
_HAS_VALUES = exists().where(audit_values.c.record_id == audit_records.c.id)


@dataclass(frozen=True)
class Erasure:
    """The counts of one expiry or erasure."""

    records: int = 0
    """How many records lost their personal values."""
    stored_calls: int = 0
    """How many requests and results were removed from idempotency keys and approvals, and how many conversations."""
    held: int = 0
    """How many records kept theirs because of a legal hold on their user or customer."""


@dataclass(frozen=True)
class _Held:
    """What the holds in force keep."""

    in_force: Sequence[holds.Hold] = ()
    seqs: frozenset[int] = frozenset()
    """The records about held customers, of those up to `newest_seq`."""
    call_ids: frozenset[str] = frozenset()
    newest_seq: int = 0
    run_ids: frozenset[str | None] = frozenset()

    def keeps_user(self, user: str | None) -> bool:
        # A stub has only the indexable form of a long name.
        return user is not None and any(user in (hold.user, rows.indexable(hold.user)) for hold in self.in_force)

    def free(self, batch: Sequence[tuple[int, Record]]) -> dict[int, Record]:
        return {seq: record for seq, record in batch if seq not in self.seqs and not self.keeps_user(record.user)}


@dataclass(frozen=True, kw_only=True)
class Eraser:
    """One expiry or erasure: of a user, of a value, of a customer, or of all before a time."""

    journal: Journal
    database: Database
    event: Event
    """Recorded with each batch, in its transaction."""
    user: str | None = None
    value: Scalar | None = None
    customer: CustomerHash | None = None
    before: datetime | None = None
    now: datetime | None = None
    """Set for an expiry, which also removes the conversations that have expired."""

    def run(self) -> Erasure:
        total, held = Erasure(), _Held()
        for batch, stored in self._batches_under_every_key():
            # A hold may be placed between working out what is held and the transaction.
            while (done := self._commit(batch, stored, held)) is None:
                held = self._held()
            total = Erasure(
                total.records + done.records, total.stored_calls + done.stored_calls, total.held + done.held
            )
        self.database.empty_write_ahead_log()
        return total

    def preview(self) -> Erasure:
        """Count what `run` would remove now, and write nothing."""
        held = self._held()
        if hold := self._forbidding(held.in_force):
            raise _denial(hold)
        records = kept = 0
        stored_calls: set[_StoredCall] = set()
        for batch, stored in self._batches():
            free = list(held.free(batch).values())
            records, kept = records + len(free), kept + len(batch) - len(free)
            with self.database.read() as connection:
                for table in _STORES:
                    names = self._to_clear(connection, table, free, stored, held, sweep=len(batch) < _BATCH)
                    stored_calls.update((table, name) for name in names)
                names = self._conversations(connection, free, stored, held, sweep=len(batch) < _BATCH)
                stored_calls.update((conversations, name) for name in names)
        return Erasure(records, len(stored_calls), kept)

    def _held(self) -> _Held:
        key_set = self.journal.keys.current()
        with self.database.read() as connection:
            in_force = holds.active_holds(connection, key_set)
            newest_seq = connection.scalar(select(func.max(audit_records.c.seq))) or 0
        if not (hashes := {hold.customer for hold in in_force if hold.customer}):
            return _Held(in_force)
        self.journal.seal()
        search = Stubs(self.database, self.journal.keys)
        found = [search.about(CustomerHash(key_set, hashed)) for hashed in hashes]
        seqs = frozenset(seq for about in found for seq in about.by_seq)
        call_ids = frozenset(call for about in found for call in about.call_ids)
        run_ids = frozenset(record.run_id for about in found for record in about.by_seq.values())
        return _Held(in_force, seqs, call_ids, newest_seq, run_ids)

    def _batches_under_every_key(self) -> Iterator[tuple[list[tuple[int, Record]], list[_StoredCall]]]:
        """A retirement that begins meanwhile moves values to search terms that were not asked for, so ask again."""
        searched = None
        while searched != (searched := self.journal.keys.latest().search_key().id):
            yield from self._batches()
            if self.value is None:
                return

    def _batches(self) -> Iterator[tuple[list[tuple[int, Record]], list[_StoredCall]]]:
        """Yield at least one batch, so that an erasure that finds nothing is recorded too."""
        found, with_value = self._found(), self._stored_calls_with_value()
        while True:
            batch, stored = list(islice(found, _BATCH)), list(islice(with_value, _BATCH))
            yield batch, stored
            if max(len(batch), len(stored)) < _BATCH:
                return

    def _found(self) -> Iterator[tuple[int, Record]]:
        """Stubs are searched last, so that a record which is archived meanwhile is not missed."""
        stubs = Stubs(self.database, self.journal.keys)
        if self.customer:
            about = stubs.about(self.customer).by_seq
            return chain(self._in_log(about), stubs.with_values_among(about))
        if self.value is not None:
            return chain(self._in_log({}), stubs.holding(Phrase(self.value)))
        return chain(self._in_log({}), stubs.with_values(user=self.user, before=self.before))

    def _in_log(self, about: dict[int, Record]) -> Iterator[tuple[int, Record]]:
        keys, equal = self.journal.keys, {"user_id": self.user}
        query = RecordQuery(self.database, keys, equal, value=self.value, until=self.before, where=[_HAS_VALUES])
        if self.customer:
            found = query.among([(to_micros(record.at), seq) for seq, record in about.items()], newest_first=False)
        else:
            found = query.rows()
        for row in found:
            # The body decides, so that an edited column cannot cause an erasure that looks legitimate.
            record = rows.parse_record(row.body) if rows.is_genuine(keys.current(), row) else None
            if record and record.id == row.id and self.user in (None, record.user) and to_micros(record.at) == row.at:
                yield row.seq, record

    def _stored_calls_with_value(self) -> Iterator[_StoredCall]:
        """No record need hold what a kept reply or an uploaded file does, so each stored call is opened."""
        if self.value is None:
            return
        phrase = Phrase(self.value)
        for table, columns in _STORES.items():
            for name, *encrypted in self._stored_calls(table, columns):
                opened = (self.journal.keys.decrypt(name, cell) for cell in encrypted if cell is not None)
                if any(phrase.is_in(_personal_parts(call)) for call in opened):
                    yield table, name
        for name, content in self._stored_calls(conversations, ("content",)):
            if phrase.is_in(self.journal.keys.decrypt(name, content)):
                yield conversations, name

    def _stored_calls(self, table: Table, columns: Sequence[str]) -> Iterator[Any]:
        name, last = _primary_key(table), ""
        kept = select(name, *(table.c[column] for column in columns))
        kept = kept.where(or_(*(table.c[column].is_not(None) for column in columns)))
        while True:
            with self.database.read() as connection:
                page = connection.execute(kept.where(name > last).order_by(name).limit(rows.VALUES_AT_ONCE)).all()
            if not page:
                return
            yield from page
            last = page[-1][0]

    def _commit(
        self, batch: Sequence[tuple[int, Record]], stored: Sequence[_StoredCall], held: _Held
    ) -> Erasure | None:
        """Erase one batch. Returns None, having done nothing, if `held` is out of date."""
        done = self.journal.commit(lambda connection: self._erase(connection, batch, stored, held))
        if isinstance(done, holds.Hold):
            raise _denial(done)
        return done

    def _forbidding(self, in_force: Sequence[holds.Hold]) -> holds.Hold | None:
        subject = (self.user, self.customer and self.customer.hex)
        return next((hold for hold in in_force if hold.is_on_everything or (hold.user, hold.customer) == subject), None)

    def _erase(
        self, connection: Connection, batch: Sequence[tuple[int, Record]], stored: Sequence[_StoredCall], held: _Held
    ) -> Erasure | holds.Hold | None:
        take_lock(connection, LOCK)
        in_force = holds.active_holds(connection, self.journal.keys.current())
        if hold := self._forbidding(in_force):
            details = {**self.event.details, "hold": hold.id}
            self.journal.append(connection, replace(self.event, outcome="denied", details=details))
            return hold
        has_newer = any(hold.customer for hold in in_force) and any(seq > held.newest_seq for seq, _ in batch)
        if has_newer or in_force != list(held.in_force):
            return None
        free = held.free(batch)
        cleared = 0
        for table, columns in _STORES.items():
            names = self._to_clear(connection, table, list(free.values()), stored, held, sweep=len(batch) < _BATCH)
            cleared += len(names)
            # The rows stay, so that a used key or approval is never free again.
            for chosen in batches(names, _BATCH):
                connection.execute(update(table).where(_primary_key(table).in_(chosen)).values(dict.fromkeys(columns)))
        names = self._conversations(connection, list(free.values()), stored, held, sweep=len(batch) < _BATCH)
        for chosen in batches(names, _BATCH):
            connection.execute(delete(conversations).where(conversations.c.id.in_(chosen)))
        self._clear_console(connection)
        done = Erasure(len(free), cleared + len(names), len(batch) - len(free))
        if self.customer:
            self._keep_other_customers(connection, self.customer, list(free.values()))
        event = replace(self.event, outcome="erased", details={**self.event.details, **vars(done)})
        self._clear_values(connection, free, self.journal.append(connection, event))
        return done

    def _clear_console(self, connection: Connection) -> None:
        """Remove the pages that the console keeps for its Back button, any of which may show what is being erased."""
        spent = console_state.c.expires_at <= to_micros(self.now) if self.now else ~console_state.c.is_draft
        connection.execute(delete(console_state).where(spent))

    def _keep_other_customers(self, connection: Connection, erased: CustomerHash, records: Sequence[Record]) -> None:
        """Record which other customers each call was about, so that they can still find it."""
        for record in records:
            row = rows.fetch_values(connection, [record.id]).get(record.id) if record.call_id else None
            named = customers.named_in(rows.decrypt_values(self.journal.keys, row)) if row else []
            if others := [customer for customer in named if not erased.matches(customer)]:
                event = Event(kind="customers", **{name: getattr(record, name) for name in _OF_THE_CALL})
                self.journal.append(connection, event, customers.naming(None, others))

    def _clear_values(self, connection: Connection, records: dict[int, Record], erased_by: str) -> None:
        if not records:
            return
        ids, key_set = [record.id for record in records.values()], self.journal.keys.current()
        connection.execute(delete(audit_values).where(audit_values.c.record_id.in_(ids)))
        connection.execute(delete(audit_terms).where(audit_terms.c.seq.in_(records)))
        marks = [
            {"record_id": record_id, "erased_by": erased_by, "mac": rows.erasure_mac(key_set, record_id, erased_by)}
            for record_id in ids
        ]
        connection.execute(insert_if_absent(connection, audit_erasures), marks)

    def _to_clear(
        self,
        connection: Connection,
        table: Table,
        records: Sequence[Record],
        stored: Sequence[_StoredCall],
        held: _Held,
        *,
        sweep: bool,
    ) -> list[str]:
        """Name the stored calls that belong to these records or are listed, unless their user or customer is held."""
        calls = {name for record in records for name in (record.call_id, record.details.get("workflow_run")) if name}
        chosen: ColumnElement[bool] = table.c.call_id.in_(calls)
        chosen |= _primary_key(table).in_([name for store, name in stored if store is table])
        if sweep:
            chosen |= self._rest_of(table)
        filled = select(_primary_key(table), table.c.call_id, table.c.user_id).where(chosen, _is_filled(table))
        found = connection.execute(filled).all()
        return [name for name, call_id, user in found if call_id not in held.call_ids and not held.keeps_user(user)]

    def _conversations(
        self,
        connection: Connection,
        records: Sequence[Record],
        stored: Sequence[_StoredCall],
        held: _Held,
        *,
        sweep: bool,
    ) -> list[str]:
        """Name the conversations that these records' runs belong to or that are listed, unless they are held.

        Each goes whole, since any later turn may repeat what an earlier one read.
        """
        columns = conversations.c
        runs = {(record.run_id, record.user) for record in records if record.run_id}
        outright: ColumnElement[bool] = columns.id.in_([name for store, name in stored if store is conversations])
        if sweep:
            outright |= self._rest_of(conversations)
        if sweep and self.now:
            outright |= columns.expires_at <= to_micros(self.now)
        query = select(columns.id, columns.run_id, columns.user_id, outright.label("outright"))
        found = connection.execute(query.where(outright | columns.run_id.in_({run_id for run_id, _ in runs})))
        return [
            name
            for name, run_id, user, is_outright in found
            if (is_outright or (run_id, user) in runs) and run_id not in held.run_ids and not held.keeps_user(user)
        ]

    def _rest_of(self, table: Table) -> ColumnElement[bool]:
        """Match rows whose records have no values left. This scans the table, so only the last batch uses it."""
        if self.user is not None:
            return table.c.user_id == self.user
        return false() if self.before is None else table.c.created_at < to_micros(self.before)


def _primary_key(table: Table) -> ColumnElement[str]:
    (column,) = table.primary_key
    return column


def _is_filled(table: Table) -> ColumnElement[bool]:
    return or_(*(table.c[name].is_not(None) for name in _STORES[table]))


def _personal_parts(call: dict[str, Any]) -> list[Any]:
    """Leaves out what the router adds, such as the names of the operation and the server."""
    parts = _PERSONAL_PARTS + (_PERSONAL_PARTS_OF_A_RUN if "journal" in call else ())
    return [holder.get(part) for holder in (call, call.get("frozen", {})) for part in parts]


def _denial(hold: holds.Hold) -> Denied:
    hint = f"When the hold no longer applies, run `router audit holds release {hold.id}`."
    return Denied(f"A legal hold keeps these values: {hold.reason}", hint=hint)
