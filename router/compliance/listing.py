"""Checks the filters of a query, and reads the personal values of records a page at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from router.audit import AuditLog, Record
from router.model.errors import InvalidArguments, did_you_mean
from router.model.moments import check_period, start_of

_PAGE = 500


@dataclass(frozen=True, kw_only=True)
class Revealed(Record):
    """A record with its personal values."""

    personal: Mapping[str, Any] | None = None
    erased: bool = False


@dataclass(frozen=True)
class Page:
    """One page of audit records."""

    records: tuple[Record, ...]
    more: str | None
    """The id of its last record, if others follow."""

    @classmethod
    def of(cls, found: Iterable[Record], size: int) -> "Page":
        records = tuple(islice(found, size + 1))
        return cls(records[:size], records[size - 1].id if len(records) > size else None)


@dataclass(frozen=True)
class Revealer:
    """Decrypts records' personal values for one stated reason. Each batch is audited before it is read."""

    audit: AuditLog
    reason: str
    actor: str | None

    def reveal(self, records: Iterable[Record]) -> Iterator[Revealed]:
        remaining = iter(records)
        while page := list(islice(remaining, _PAGE)):
            ids = [record.id for record in page if record.commitment]
            values = self.audit.reveal(ids, reason=self.reason, actor=self.actor) if ids else {}
            for record in page:
                erased = bool(record.commitment) and record.id not in values
                yield Revealed(**vars(record), personal=values.get(record.id), erased=erased)


def without_api(scope: Mapping[str, Any]) -> dict[str, Any]:
    """Return a report's filters except `api`, for a report that has its own way to match an API."""
    return {name: value for name, value in scope.items() if name != "api"}


def checked_filters(given: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """Validate a query's filters, and convert them to the form that the audit log takes."""
    filters, names = {name: value for name, value in given.items() if value is not None}, list(known)
    for name, value in filters.items():
        if name not in names:
            message = f"There is no filter `{name}` here.{did_you_mean(name, names)}"
            raise InvalidArguments(message, hint=f"The filters are {', '.join(names)}.")
        if name in ("version", "last") and not (isinstance(value, int) and 0 <= value < 2**31):
            raise InvalidArguments(f"`{name}` must be a whole number below 2^31.", hint="Write a number such as 3.")
        if name == "by" and not isinstance(value, str):
            raise InvalidArguments("`by` must be text.", hint="Give the name of the person who acted.")
        if name not in ("value", "customer") and isinstance(value, str) and not value.isprintable():
            raise InvalidArguments(f"`{name}` must be printable text.", hint="Copy it from `router audit list`.")
    filters |= {name: start_of(filters[name], name) for name in ("since", "until") if name in filters}
    check_period(filters.get("since"), filters.get("until"))
    return filters
