"""Cron expressions as crontab reads them, in UTC.

APScheduler's own reading counts Monday as 0, and wants both the day of the month and the weekday to match.
"""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RANGE = re.compile(r"(?:\*|(\d)(?:-(\d))?)(?:/([1-7]))?")


def check(expression: str) -> str:
    """Return the expression if it ever fires, or raise ValueError."""
    expression = " ".join(expression.lower().split())
    next_after(expression, datetime(2000, 1, 1, tzinfo=UTC))
    return expression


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
        days = [{"day": day, "day_of_week": _weekdays(weekday)}]
        if not day.startswith("*") and not weekday.startswith("*"):
            days = [{key: value} for key, value in days[0].items()]
        return [CronTrigger(minute=minute, hour=hour, month=month, timezone=UTC, **one) for one in days]
    except ValueError:
        raise ValueError("write five cron fields, such as `0 2 * * 1-5`; Sunday is 0 or 7") from None


def _weekdays(field: str) -> str:
    field = field.replace("sun-sun", "0").replace("-sun", "-7")
    for number, name in enumerate(_DAYS):
        field = field.replace(name, str(number))
    days = set()
    for part in field.split(","):
        if not (found := _RANGE.fullmatch(part)):
            raise ValueError
        first = int(found[1] or 0)
        last = int(found[2] or (first if found[1] and not found[3] else 7))
        if not first <= last <= 7:
            raise ValueError
        days |= {_DAYS[number % 7] for number in range(first, last + 1, int(found[3] or 1))}
    return ",".join(sorted(days))
