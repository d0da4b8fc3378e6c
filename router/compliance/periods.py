"""A period of the audit log, as people write it and as SQL selects it."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Self, TypeVar

from sqlalchemy import Select

from router.model.clock import to_micros
from router.model.moments import check_period, start_of
from router.store.audit_tables import SEALED, UNSEALED, audit_records

_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])


@dataclass(frozen=True)
class Span:
    """`since` is included, and `until` is not."""

    since: datetime
    until: datetime | None

    @classmethod
    def of(cls, since: str | date, until: str | date | None) -> Self:
        start, end = start_of(since, "since"), None if until is None else start_of(until, "until")
        check_period(start, end)
        return cls(start, end)

    def parts(self, query: _Query) -> list[_Query]:
        """Narrow a query to the period, once for sealed records and once for the rest, to match their indexes."""
        query = query.where(audit_records.c.at >= to_micros(self.since))
        if self.until is not None:
            query = query.where(audit_records.c.at < to_micros(self.until))
        return [query.where(SEALED), query.where(UNSEALED)]
