"""The filters that no column answers: who acted, and which changes of the catalog concern an API.

They test each record's body, so they also find what earlier releases wrote. The few kinds that can match are indexed.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement

from router.audit.records import Record
from router.store.audit_tables import audit_records as table

CHANGE_KINDS = ("propose", "review", "publish", "annotate")
ACTOR_KINDS = (
    *CHANGE_KINDS,
    *("approval", "archive", "erasure", "expiry", "hold", "key", "reconcile", "rehearsal"),
    *("reveal", "rotation", "session", "skip", "suspension", "sync", "workflow"),
)
"""The kinds of record that can name an actor."""
MAY_NAME_ACTOR: ColumnElement[bool] = (table.c.kind.concat("") != "workflow") | (
    table.c.outcome.concat("") == "cancelled"
)
"""Of a workflow's many records, only a cancellation has an actor."""


def kinds_among(possible: Sequence[str], asked: Any) -> Any:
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
