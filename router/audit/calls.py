"""Searches that give whole calls, though only one record of a call may hold the value or name the customer."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from router.audit import rows, search_terms
from router.audit.customers import CustomerHash
from router.audit.queries import RecordQuery, holding
from router.audit.records import Record
from router.keyring import Keyring
from router.runtime.batches import batches
from router.store.audit_tables import audit_records as table
from router.store.audit_tables import audit_terms
from router.store.database import Database
from router.store.tables import approvals

_ENDINGS = ("outcome", "refusal", "approval", "reconcile")
_PAGE = 500


@dataclass
class CustomerRecords:
    """All the records about one customer."""

    by_seq: dict[int, Record] = field(default_factory=dict)
    call_ids: set[str] = field(default_factory=set)


class CallSearch:
    """Finds records through the index of search terms, which holds only sealed ones. Seal the log first."""

    def __init__(self, database: Database, keys: Keyring) -> None:
        self._database, self._keys = database, keys

    def about(self, customer: CustomerHash) -> CustomerRecords:
        """Return the records that name a customer, the others of their calls, and those of the calls joined to them."""
        naming = self._read(table.c.seq, list(self._naming(customer)))
        found = CustomerRecords(dict(naming))
        self.extend(found)
        return found

    def extend(self, found: CustomerRecords) -> None:
        """Add the other records of these records' calls, and those of the calls joined to them."""
        self._add_calls(found, {record.call_id for record in found.by_seq.values()})
        self._add_calls(found, self._later_tries(found.by_seq.values()))

    def with_endings(self, query: RecordQuery, phrase: search_terms.Phrase, *, newest_first: bool) -> Iterator[Any]:
        """Yield the rows that pass `query` and either hold the value or say how a call that holds it ended."""
        holders: dict[tuple[int, int], list[str]] = {}
        for statement in query.candidates(phrase):
            holder, ending = statement.subquery(), table.alias()
            # The kind is compared as an expression, so that the database can only use the index of call ids.
            ends_it = (ending.c.call_id == holder.c.call_id) & ending.c.kind.concat("").in_(_ENDINGS)
            endings = select(ending.c.at, ending.c.seq, holder.c.id).join_from(holder, ending, ends_it)
            with self._database.read() as connection:
                for at, seq, name in connection.execute(
                    endings.union_all(select(holder.c.at, holder.c.seq, holder.c.id))
                ):
                    holders.setdefault((at, seq), []).append(name)
        # The index can give false matches. Values are decrypted a batch at a time, so a short listing decrypts few.
        for page in batches(query.among(holders, newest_first=newest_first), rows.VALUES_AT_ONCE):
            found = self._holding(phrase, {name for row in page for name in holders[row.at, row.seq]})
            yield from (row for row in page if not found.isdisjoint(holders[row.at, row.seq]))

    def _naming(self, customer: CustomerHash) -> Iterator[int]:
        suggested = select(table.c.id, table.c.seq).join_from(audit_terms, table, audit_terms.c.seq == table.c.seq)
        suggested = suggested.where(audit_terms.c.term.in_([customer.term, search_terms.TOO_MANY]))
        with self._database.read() as connection:
            seqs = {row.id: row.seq for row in connection.execute(suggested)}
        return (seqs[name] for name in self._holding(customer, seqs))

    def _holding(self, sought: search_terms.Phrase | CustomerHash, record_ids: Iterable[str]) -> set[str]:
        return set(holding(self._database, self._keys, sought, record_ids, str))

    def _add_calls(self, found: CustomerRecords, call_ids: Collection[str | None]) -> None:
        """Add these calls, and those that led to them: a request for approval, a first try under a key, a workflow."""
        while new := [call_id for call_id in call_ids if call_id and call_id not in found.call_ids]:
            records = dict(self._read(table.c.call_id, new))
            found.call_ids.update(new)
            found.by_seq |= records
            call_ids = _linked(records.values(), "first") | self._calls_that_requested(
                _linked(records.values(), "approval")
            )
            call_ids |= _linked(records.values(), "workflow_run")

    def _calls_that_requested(self, approval_ids: Iterable[str]) -> set[str]:
        with self._database.read() as connection:
            return {
                call_id
                for page in batches(approval_ids, _PAGE)
                for call_id in connection.scalars(select(approvals.c.call_id).where(approvals.c.id.in_(page)))
            }

    def _later_tries(self, records: Collection[Record]) -> set[str | None]:
        """Return the calls that repeated one of these, or used its approval. Only their own records show the link."""
        calls = [record for record in records if record.call_id]
        if not calls:
            return set()
        call_ids, approval_ids = {record.call_id for record in calls}, _linked(calls, "approval")
        since = min(record.at for record in calls)
        later = list(self._since(since, {"kind": ("repeat", "refusal") if approval_ids else "repeat"}))
        for user, operation in {(call.user, call.operation) for call in calls if _may_be_sent_again(call)}:
            later += self._since(since, {"kind": ("intent", "refusal"), "user_id": user, "operation": operation})
        return {
            record.call_id
            for record in later
            if record.details.get("first", "") in call_ids or record.details.get("approval") in approval_ids
        }

    def _since(self, since: datetime, equal: Mapping[str, Any]) -> Iterator[Record]:
        found = (
            rows.parse_record(row.body) for row in RecordQuery(self._database, self._keys, equal, since=since).rows()
        )
        return (record for record in found if "first" in record.details or "approval" in record.details)

    def _read(self, column: ColumnElement[Any], wanted: Iterable[Any]) -> Iterator[tuple[int, Record]]:
        for page in batches(wanted, _PAGE):
            with self._database.read() as connection:
                found = connection.execute(select(table.c.seq, table.c.body).where(column.in_(page))).all()
            yield from ((row.seq, rows.parse_record(row.body)) for row in found)


def _may_be_sent_again(record: Record) -> bool:
    return record.operation is not None and record.outcome in ("unknown", "approved")


def _linked(records: Iterable[Record], detail: str) -> set[str]:
    return {record.details[detail] for record in records if record.details.get(detail)}
