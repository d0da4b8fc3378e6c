"""Cron expressions as crontab reads them, in UTC.

APScheduler's own reading counts Monday as 0, wants both the day of the month and the weekday to match, and ignores
whatever follows the name of a month, such as a step.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RANGE = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?")


def check(expression: str) -> str:
    """Return the expression if it ever fires, or raise ValueError."""
    expression = " ".join(expression.lower().split())
    next_after(expression, datetime(2000, 1, 1, tzinfo=UTC))
    return expression


def has_readable_months(expression: str) -> bool:
    """`check` accepts a month such as `jan;jul` and reads only its start, because stored manifests may hold one."""
    try:
        _months(_NAMED.get(expression, expression).split()[3])
    except ValueError:
        return False
    return True


def next_after(expression: str, moment: datetime) -> datetime:
    start = moment + timedelta(microseconds=1)
    times = [time for trigger in _triggers(expression) if (time := trigger.get_next_fire_time(None, start))]
    if not times:
        raise ValueError("the cron expression names no day that exists")
    return min(times)  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _triggers(expression: str) -> list[Any]:
    from apscheduler.triggers.cron import CronTrigger

    try:
        minute, hour, day, month, weekday = _NAMED.get(expression, expression).split()
        with suppress(ValueError):
            month = _months(month)
        days = [{"day": day, "day_of_week": _weekdays(weekday)}]
        if not day.startswith("*") and not weekday.startswith("*"):
            days = [{key: value} for key, value in days[0].items()]
        return [CronTrigger(minute=minute, hour=hour, month=month, timezone=UTC, **day_fields) for day_fields in days]
    except ValueError:
        raise ValueError("write five cron fields, such as `0 2 * * 1-5`; Sunday is 0 or 7") from None


def _months(field: str) -> str:
    return ",".join(str(number) for number in sorted(_numbers(field, _MONTHS, lowest=1, highest=12)))


def _weekdays(field: str) -> str:
    # Sunday is 7 where it ends a range that begins on another day.
    field = field.replace("sun-sun", "0-0").replace("-sun", "-7")
    return ",".join(sorted({_DAYS[number % 7] for number in _numbers(field, _DAYS, lowest=0, highest=7)}))


def _numbers(field: str, names: tuple[str, ...], *, lowest: int, highest: int) -> set[int]:
    """Expand a list of values, ranges and steps. The first of `names` stands for `lowest`."""

    def number(text: str) -> int:
        return names.index(text) + lowest if text in names else int(text)

    numbers: set[int] = set()
    for part in field.split(","):
        if not (found := _RANGE.fullmatch(part)):
            raise ValueError
        start, end, step = found.groups()
        first = number(start) if start else lowest
        last = number(end) if end else highest
        if start and not end and not step:
            last = first
        if not (lowest <= first <= last <= highest and 1 <= int(step or 1) <= highest):
            raise ValueError
        numbers.update(range(first, last + 1, int(step or 1)))
    return numbers
