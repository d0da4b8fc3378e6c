"""Combines the filters of `AuditLog.records`.

No column says who acted, or which changes of the catalog concern an API. Those two filters test each record's body,
so they also find what earlier releases wrote. The few kinds that can match are indexed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement

from router.audit import rows
from router.audit.calls import CallSearch
from router.audit.customers import CustomerHash, CustomerId
from router.audit.queries import RecordQuery, in_order, limited
from router.audit.records import DAMAGED, Record
from router.audit.search_terms import Phrase, Scalar
from router.keyring import Keyring
from router.model.clock import to_micros
from router.model.identity import same_person
from router.store.audit_tables import audit_records as table
from router.store.database import Database

_CHANGE_KINDS = ("propose", "review", "publish", "annotate")
_ACTOR_KINDS = (
    *_CHANGE_KINDS,
    *("approval", "archive", "erasure", "expiry", "hold", "key", "reconcile", "rehearsal"),
    *("reveal", "rotation", "session", "skip", "suspension", "sync", "workflow"),
)
"""The kinds of record that can name an actor."""
_MAY_NAME_ACTOR: ColumnElement[bool] = (table.c.kind.concat("") != "workflow") | (
    table.c.outcome.concat("") == "cancelled"
)
"""Of a workflow's many records, only a cancellation has an actor."""


def _kinds_among(possible: Sequence[str], asked: Any) -> Any:
    """Narrow a filter on kinds to the possible ones. A malformed filter is left for the query to refuse."""
    if asked is None:
        return possible
    if isinstance(asked, str | list | tuple | set | frozenset):
        return [kind for kind in possible if kind in ([asked] if isinstance(asked, str) else asked)]
    return asked


class ChangesOf:
    """Says whether a record about the catalog concerns one API."""

    def __init__(self, api: str, records: Callable[..., Iterator[Record]]) -> None:
        self._api, self._records = api, records

    def __call__(self, record: Record) -> bool:
        if record.kind == "review" and "apis" not in record.details:
            return record.details.get("proposal") in self._proposals
        return self._api in record.details.get("apis", record.details.get("versions", ()))

    @cached_property
    def _proposals(self) -> set[str]:
        """A review that release 0.1.0 recorded names only its proposal."""
        proposed = self._records(kind="propose", mark_damaged=True)
        return {record.details["proposal"] for record in proposed if self(record)}


@dataclass(frozen=True, kw_only=True)
class RecordSelection:
    """One listing of the log. `AuditLog.records` says what each filter means."""

    database: Database
    keys: Keyring
    bounds: Mapping[str, Any]
    value: Scalar | None
    endings: bool
    customer: CustomerId | None
    actor: str | None
    changes: ChangesOf | None
    newest_first: bool
    mark_damaged: bool

    def records(self, equal: dict[str, Any], limit: int | None) -> Iterator[Record]:
        """Return the records that pass the filters, and whose columns have the values in `equal`."""
        if self.actor is not None:
            equal = equal | {"kind": _kinds_among(_ACTOR_KINDS, equal["kind"])}
        found = self._rows(equal, limit if self.actor is None else None)
        if (concerns_api := self.changes) and self._may_match_a_change(equal):
            changes = self._rows(equal | {"api": None, "kind": _kinds_among(_CHANGE_KINDS, equal["kind"])}, None)
            of_api = (row for row in changes if concerns_api(self._record(row)))
            found = in_order([found, of_api], newest_first=self.newest_first)
        return limited(filter(self._may_be_by_actor, map(self._record, found)), limit)

    def _rows(self, equal: Mapping[str, Any], limit: int | None) -> Iterator[Any]:
        search, about = CallSearch(self.database, self.keys), None
        if self.customer is not None:
            about = search.about(CustomerHash.of(self.keys.current(), self.customer)).by_seq
        where = [] if self.actor is None else [_MAY_NAME_ACTOR]
        if self.value is not None and self.endings:
            query = RecordQuery(self.database, self.keys, equal, where=where, **self.bounds)
            found = search.with_endings(query, Phrase(self.value), newest_first=self.newest_first)
            return (row for row in found if about is None or row.seq in about)
        query = RecordQuery(self.database, self.keys, equal, value=self.value, where=where, **self.bounds)
        if about is None:
            return query.rows(newest_first=self.newest_first, limit=limit)
        places = [(to_micros(record.at), seq) for seq, record in about.items()]
        return query.among(places, newest_first=self.newest_first)

    def _record(self, row: Any) -> Record:
        return rows.checked_record(self.keys, row) if self.mark_damaged else rows.parse_record(row.body)

    def _may_match_a_change(self, equal: Mapping[str, Any]) -> bool:
        """A change has no caller, operation or personal values, so any filter on those rules it out."""
        given = {name for name, wanted in equal.items() if wanted is not None}
        return given <= {"api", "kind", "outcome"} and self.value is None and self.customer is None

    def _may_be_by_actor(self, record: Record) -> bool:
        """Nobody can tell whose a damaged record was, so it is not hidden."""
        return self.actor is None or record.kind == DAMAGED or same_person(record.actor, self.actor)
