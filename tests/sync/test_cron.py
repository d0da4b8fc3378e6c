"""Names, ranges and steps mean what they do in crontab."""

from datetime import UTC, datetime

import pytest

from router.config import cron
from tests.support.bank import refused
from tests.sync.site import api


def firings(expression, start, end):
    checked, moment = cron.check(expression), start
    while (moment := cron.next_after(checked, moment)) < end:
        yield moment


@pytest.mark.parametrize(
    ("field", "months"),
    [
        ("jan-dec/3", [1, 4, 7, 10]),
        ("FEB-Aug/2", [2, 4, 6, 8]),
        ("mar/4", [3, 7, 11]),
        ("oct-12", [10, 11, 12]),
        ("2-apr", [2, 3, 4]),
        ("jan-dec/12", [1]),
        ("jan,jun-sep/3", [1, 6, 9]),
        ("*/5", [1, 6, 11]),
    ],
)
def test_months(field, months):
    year = datetime(2031, 1, 1, tzinfo=UTC), datetime(2032, 1, 1, tzinfo=UTC)

    assert [moment.month for moment in firings(f"0 2 1 {field} *", *year)] == months


@pytest.mark.parametrize(
    ("field", "days"),
    [
        ("mon-fri/2", "Mon Wed Fri"),
        ("sun-sat/3", "Sun Wed Sat"),
        ("fri-sun/2", "Sun Fri"),
        ("sun-sun/2", "Sun"),
        ("tue-4", "Tue Wed Thu"),
        ("*/2", "Sun Tue Thu Sat"),
    ],
)
def test_weekdays(field, days):
    week = datetime(2031, 3, 2, tzinfo=UTC), datetime(2031, 3, 9, tzinfo=UTC)

    assert [f"{moment:%a}" for moment in firings(f"0 2 * * {field}", *week)] == days.split()


@pytest.mark.parametrize("field", ["jan;jul", "jan-dec/0", "jan-13", "jan-dec/x"])
def test_a_month_that_would_be_misread_is_refused_though_a_stored_one_still_loads(bank, field):
    schedule = f"0 2 1 {field} *"

    with refused("invalid_spec", "schedule", "month"):
        bank.add("a", api("one"), schedule=schedule)
    assert cron.check(schedule) == schedule
