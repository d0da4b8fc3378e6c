"""The current time, as an object that tests can replace."""

import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
"""One second in microseconds, the unit of stored times."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Clock:
    """The system's clock."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def to_micros(moment: datetime) -> int:
    """Return microseconds since 1970, the form in which times are stored: SQLite would drop a time zone."""
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)
