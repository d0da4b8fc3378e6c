"""What stays in the database of an archived record, so that erasure and a run's policy need no file.

Personal values never go into a file, which could be copied or made read-only. They stay encrypted where they were,
and a stub says whose they are.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, exists, select

from router.audit import rows
from router.audit.calls import CallSearch, CustomerRecords
from router.audit.customers import CustomerHash
from router.audit.queries import holding
from router.audit.reads import READING
from router.audit.records import FORMAT, Record
from router.audit.search_terms import Phrase
from router.exact import exactjson
from router.keyring import Keyring, KeySet
from router.model.clock import from_micros, to_micros
from router.runtime.batches import batches
from router.store.archive_tables import audit_stubs as table
from router.store.audit_tables import audit_values
from router.store.database import Database

_PAGE = 500
_COPIED = ("id", "kind", "call_id", "run_id", "agent", "revision", "version", "operation", "outcome")
_LINKS = ("first", "approval")
_DETAILS = ("workflow_run", "status", "unknown_outcome")
_HAS_VALUES = exists().where(audit_values.c.record_id == table.c.id)
_CONTENT = [column.name for column in table.c if column.name != "mac"]


def is_needed(record: Record, *, has_values: bool) -> bool:
    """Say whether a record has values to erase, joins one call to another, or is part of a run's history."""
    is_history = record.run_id is not None and record.kind in (*READING, "answer")
    return has_values or is_history or any(record.details.get(name) for name in (*_LINKS, "workflow_run"))


def content(seq: int, record: Record) -> dict[str, Any]:
    """Return the columns of a record's stub, except for its MAC."""
    details = {name: record.details[name] for name in _DETAILS if record.details.get(name)}
    return {
        "seq": seq,
        "at": to_micros(record.at),
        "user_id": rows.indexable(record.user),
        "commitment": bytes.fromhex(record.commitment) if record.commitment else None,
        "details": exactjson.text(details) if details else None,
        **{name: rows.indexable(getattr(record, name)) for name in _COPIED},
        **{name: record.details.get(name) or None for name in _LINKS},
    }


def mac(key_set: KeySet, columns: Any) -> bytes:
    return key_set.authentication.mac(b"stub", _message(columns))


def is_genuine(keys: Keyring, row: Any) -> bool:
    return keys.current().is_authentic(b"stub", _message(row._mapping), row.mac)


def _message(columns: Any) -> bytes:
    values = [columns[name] for name in _CONTENT]
    return exactjson.dumps([one.hex() if isinstance(one, bytes) else one for one in values])


def _as_record(row: Any) -> Record:
    details = exactjson.loads(row.details.encode()) if row.details else {}
    return Record(
        format=FORMAT,
        at=from_micros(row.at),
        user=row.user_id,
        commitment=row.commitment and row.commitment.hex(),
        details=details | {name: link for name in _LINKS if (link := getattr(row, name))},
        **{name: getattr(row, name) for name in _COPIED},
    )


@dataclass(frozen=True)
class Stubs:
    """Searches the stubs. Each comes as its `seq` and a record with only the stub's fields.

    Archived values have no search terms, so a search by value or by customer opens them all.
    """

    database: Database
    keys: Keyring

    def of_run(self, run_id: str) -> list[Record]:
        return [record for _, record in self._where(table.c.run_id == rows.indexable(run_id))]

    def with_values(self, *, user: str | None = None, before: datetime | None = None) -> Iterator[tuple[int, Record]]:
        of_user = [] if user is None else [table.c.user_id == rows.indexable(user)]
        early = [] if before is None else [table.c.at < to_micros(before)]
        return self._where(*of_user, *early, _HAS_VALUES)

    def with_values_among(self, seqs: Iterable[int]) -> Iterator[tuple[int, Record]]:
        return self._among(table.c.seq, seqs, _HAS_VALUES)

    def holding(self, sought: Phrase | CustomerHash) -> Iterator[tuple[int, Record]]:
        return holding(self.database, self.keys, sought, self.with_values(), lambda stub: stub[1].id)

    def about(self, customer: CustomerHash) -> CustomerRecords:
        """Return the records about a customer, archived or not. A call may have some of each."""
        live = CallSearch(self.database, self.keys)
        # Stubs are searched last, so that a record which is archived meanwhile is not missed.
        found = live.about(customer)
        found.by_seq.update(self.holding(customer))
        while True:
            known = len(found.by_seq)
            if not self._add_joined(found):
                return found
            live.extend(found)
            self._add_joined(found)
            if len(found.by_seq) == known:
                return found

    def _add_joined(self, found: CustomerRecords) -> bool:
        """Add the stubs of these records' calls, and of the calls one link away. Say whether there are any."""
        records = list(found.by_seq.values())
        calls = {record.call_id for record in records}
        earlier = {record.details.get(name) for record in records for name in ("first", "workflow_run")}
        joined = {
            **dict(self._among(table.c.call_id, calls | earlier)),
            **dict(self._among(table.c.first, calls)),
            **dict(self._among(table.c.approval, {record.details.get("approval") for record in records})),
        }
        found.by_seq = joined | found.by_seq
        return bool(joined)

    def _among(
        self, column: ColumnElement[Any], wanted: Iterable[Any], *tests: ColumnElement[bool]
    ) -> Iterator[tuple[int, Record]]:
        for page in batches(filter(None, wanted), _PAGE):
            yield from self._where(column.in_(page), column.is_not(None), *tests)

    def _where(self, *tests: ColumnElement[bool]) -> Iterator[tuple[int, Record]]:
        last = -1
        while True:
            with self.database.read() as connection:
                query = select(table).where(*tests, table.c.seq > last).order_by(table.c.seq).limit(_PAGE)
                page = connection.execute(query).all()
            # An edited stub is skipped, or it could cause an erasure that looks legitimate. `verify` reports it.
            yield from ((row.seq, _as_record(row)) for row in page if is_genuine(self.keys, row))
            if len(page) < _PAGE:
                return
            last = page[-1].seq
