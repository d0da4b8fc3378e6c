"""Exact numbers and written units."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import router
from router.exact import exactjson, paths
from router.model.units import Duration, Money, Rate
from tests.support.bank import refused

AMOUNTS = st.decimals(min_value=0, max_value=10**11, places=6)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("to_number(a)", Decimal("1.5")),
        ("to_number('0.10')", Decimal("0.10")),
        ("sum(b)", Decimal("0.3")),
        ("avg(b)", Decimal("0.15")),
        ("b[?@ == `0.1`]", [Decimal("0.1")]),
        ("max_by(c, &n).n", Decimal("2.5")),
        ("sort_by(c, &n)[0].n", 1),
        ("to_string(a)", "1.5"),
        ("type(a)", "number"),
        ("upper(input('ticker'))", "AAPL"),
    ],
)
def test_jmespath_is_exact(expression, expected):
    data = exactjson.loads('{"a": 1.5, "b": [0.1, 0.2], "c": [{"n": 2.5}, {"n": 1}]}')

    assert repr(paths.search(expression, data, {"ticker": "aapl"})) == repr(expected)


@given(AMOUNTS)
def test_money_keeps_every_digit(amount):
    money = Money.parse(f"{amount:f} usd")

    assert money.amount == amount
    assert Money.parse(str(money)) == money
    assert exactjson.loads(exactjson.dumps([amount])) == [amount]


@given(st.integers(0, 10**9), st.integers(1, 10**8))
def test_rate_reads_its_own_spelling(calls, seconds):
    rate = Rate(calls, Duration(seconds))

    assert Rate.parse(str(rate)) == rate


def test_every_exported_name_exists():
    assert [getattr(router, name).__name__ for name in router.__all__] == router.__all__


@pytest.mark.parametrize("fields", [{"agent": ""}, {"agent": "a\nb"}, {"agent": "a", "roles": "admin"}])
def test_malformed_caller_is_refused(fields):
    with refused("invalid_arguments"):
        router.Caller(**fields)
