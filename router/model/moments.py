"""Revisions, dates and times as people write them."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from router.model.clock import to_micros
from router.model.errors import InvalidArguments

Moment = int | str | date
"""A revision's number, a date or a time. A time without a zone is in UTC."""


@dataclass(frozen=True, kw_only=True)
class RevisionInfo:
    number: int
    created_at: datetime
    actor: str | None
    """Who published it: outside `dev`, the approver."""
    note: str
    commit: str | None


def end_of(moment: str | date) -> int:
    """Return the last instant of a date or a time, in microseconds since 1970."""
    try:
        if isinstance(moment, str):
            moment = (date if len(moment.strip()) <= 10 else datetime).fromisoformat(moment.strip())
        exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time.max)
        return to_micros(exact if exact.tzinfo else exact.replace(tzinfo=UTC))
    except (ValueError, TypeError, OverflowError):
        message = f"{str(moment)[:60]!r} is not a revision number, a date or a time."
        raise InvalidArguments(message, hint="Write 12, 2031-03-04 or 2031-03-04T09:30:00Z.") from None


def start_of(given: Any, name: str) -> datetime:
    """Return the first instant of a date or a time, in UTC. `name` is the argument to blame in the error."""
    try:
        value = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        return datetime.combine(value, time(), UTC)
    except (ValueError, TypeError, OverflowError):
        hint = "Write 2031-03-04, or 2031-03-04T09:30 in UTC, or 2031-03-04T09:30+01:00."
        raise InvalidArguments(f"`{name}` is not a date or a time: {given!r}.", hint=hint) from None


def check_period(since: datetime | None, until: datetime | None) -> None:
    if since and until and until <= since:
        raise InvalidArguments("The period ends before it starts.", hint="Give an `until` later than `since`.")
