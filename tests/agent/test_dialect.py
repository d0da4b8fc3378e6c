"""Ordinary Python either gives in the sandbox what it gives here, or fails with advice."""

from decimal import Decimal

import pytest

from router.agent.limits import RunDeadline
from router.agent.sandbox import Sandbox


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(RunDeadline(300)) as sandbox:
        yield sandbox


@pytest.mark.parametrize(
    "code",
    [
        "print(next(n for n in [1, 2, 3] if n > 1), next((n for n in [] if n), None))",
        "print(next(reversed([1, 2])), next(enumerate('ab')))",
        "it = iter([1, 2])\nprint(next(it), next(it))",
        "import calendar\nprint([[int(n) for n in calendar.monthrange(y, 2)] for y in (1900, 2000, 2023, 2024)])",
        "from calendar import month_name, day_abbr as days\nprint(month_name[3], days[0])",
        "import json, uuid as u\nmade = u.uuid4()\nprint(str(made)[14], len(made.hex), len(f'{made}'))",
        "from uuid import UUID\nprint(UUID('0123456789ABCDEF0123456789abcdef'))",
        "from operator import itemgetter\nprint(sorted([(2, 1), (1, 2)], key=itemgetter(0)), itemgetter(1, 0)('ab'))",
        "totals = {'a': 1, 'b': 2}\nprint(max(totals, key=totals.get), sorted('bA', key=str.lower))",
        "print(list(map(str.strip, [' a '])))",
        "d = {'a': [1, 2], (1, 2): 3}\ndel d['a'][0], d[1, 2]\nprint(d)",
        "from datetime import UTC, datetime\nprint(datetime(2026, 1, 2, tzinfo=UTC).isoformat())",
        "import datetime\nprint(datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC).isoformat())",
        "from collections import Counter, OrderedDict\nprint(list(OrderedDict(a=1)), Counter('aa')['a'])",
        "import string\nprint(string.ascii_letters, string.digits)",
        "import csv\nprint([dict(row) for row in csv.DictReader('a,b\\n1,2'.splitlines())])",
        "from datetime import date\nprint(date(2027, 1, 1).strftime('%G-%V'))",
        "print('import uuid; del d[0]', f\"{next(n for n in [Decimal('1234.5')]):,.2f}\")",
    ],
)
def test_an_idiom_prints_what_python_prints(sandbox, capsys, code):
    exec(code, {"Decimal": Decimal})

    result = sandbox.run(code, {})

    assert (result.error, result.output) == (None, capsys.readouterr().out)


def test_each_sandbox_makes_its_own_uuids(sandbox):
    code = "import uuid\nprint(uuid.uuid4(), uuid.uuid4())"
    made = []
    for _ in range(2):
        with Sandbox(RunDeadline(60)) as fresh:
            made += fresh.run(code, {}).output.split()

    assert len(set(made)) == 4


def test_json_keeps_the_digits_of_a_decimal(sandbox):
    assert sandbox.run("json.dumps([Decimal('1.10')])", {}).output == '["1.10"]'


@pytest.mark.parametrize(
    ("moment", "local"),
    [
        ("2026-06-30T23:30:00Z", "2026-07-01T00:30:00+01:00"),
        ("2026-12-31T23:30:00Z", "2026-12-31T23:30:00+00:00"),
        ("2026-07-01T00:00:00", "2026-07-01T00:00:00+01:00"),
    ],
)
def test_a_moment_gets_the_offset_of_its_season(sandbox, moment, local):
    code = f"from datetime import datetime\nin_zone(datetime.fromisoformat('{moment}'), 'Europe/London').isoformat()"

    assert sandbox.run(code, {}).output == local


@pytest.mark.parametrize(
    ("code", "cure"),
    [
        ("from zoneinfo import ZoneInfo", "in_zone("),
        ("in_zone('today', 'Europe/London')", "takes a datetime"),
        ("import datetime\nin_zone(datetime.datetime.now(), 'Mars/Olympus')", "not a known time zone"),
        ("import datetime\nin_zone(datetime.datetime.now(), 'Europe')", "not a known time zone"),
        ("rows = (n for n in [1])\nnext(rows)", "next(iter("),
        ("next(n for n in [])", "Nothing matched"),
        ("from dateutil.relativedelta import relativedelta", "monthrange"),
        ("sum(['1.50'])", "Decimal(it)"),
        ("timedelta(days=1)", "from datetime import"),
        ("def rows():\n  yield 1", "Build a list"),
        ("rows = [1]\ndel rows[:1]", "new list"),
        ("import uuid\ndef (", "SyntaxError"),
    ],
)
def test_what_cannot_work_says_what_to_write(sandbox, code, cure):
    assert cure in sandbox.run(code, {}).error


@pytest.mark.parametrize(
    "code",
    [
        "for name in 'abc':\n  print(describe_tool(name))",
        "print(describe_tool('a'), describe_tool('b'), describe_tool('c'))",
        "print({name: describe_tool(name) for name in 'abc'})",
    ],
)
def test_several_descriptions_in_one_step_are_shown_whole(sandbox, code):
    output = sandbox.run(code, {"describe_tool": lambda name: name * 6000}).output

    assert all(name * 6000 in output for name in "abc")


def test_descriptions_without_end_are_still_bounded(sandbox):
    output = sandbox.run("for _ in range(30): print(describe_tool())", {"describe_tool": lambda: "a" * 6000}).output

    assert "left out" in output and len(output) < 32_200


def test_a_long_line_that_fails_is_not_underlined(sandbox):
    error = sandbox.run(f"int('{'x' * 80}')", {}).error

    assert "ValueError" in error
    assert "~~~" not in error
