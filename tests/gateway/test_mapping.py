"""The mapping language, and what the ontology says of a capability's lists."""

import random
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import pytest

from router.exact import paths
from tests.support.bank import operation, parameter, refused
from tests.support.provider import reply

PATHS = {"/data": {"get": operation("data", parameter("key"), parameter("from"))}}
ENTRY = {"transaction_id": "id", "amount": "amount", "currency": "'EUR'", "booked_on": "day"}


def provide(bank, capability, body, result, name="core", **provision):
    mapping = {"arguments": {"key": "{account_id}"}, "result": result, **provision}
    return bank.add(name, PATHS, operations={"data": {"provides": {capability: mapping}}}).answers(reply(body))


def transactions(bank, **inputs):
    return bank.tools.call_api("Transactions", {"account_id": "a1", **inputs}).data


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("add('0.1', `0.2`)", "0.3"),
        ("divide(`100`, '0.5')", "200"),
        ("divide(`1`, `3`)", "0." + "3" * 28),
        ("divide(`1`, `0`)", "None"),
        ("negate('0.00')", "0.00"),
        ("multiply(absent, `2`)", "None"),
        ("signed('4.20', 'DEBIT', 'Debit', 'Credit')", "-4.20"),
        ("signed('-4.20', 'fee', ['out', 'fee'], 'in')", "-4.20"),
        ("signed('4.20', `false`, `true`, `false`)", "4.20"),
        ("from_minor(`1250`, 'eur')", "12.50"),
        ("from_minor(`1250`, 'JPY')", "1250"),
        ("from_minor(`-1250`, 'KWD')", "-1.250"),
        ("get(rates, input('quote'))", "7"),
    ],
)
def test_a_function_gives_an_exact_value(expression, expected):
    assert str(paths.search(expression, {"rates": {"GBP": 7}}, {"quote": "GBP"})) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "signed(`1`, 'Reversal', 'Debit', 'Credit')",
        "signed(`1`, absent, 'Debit', 'Credit')",
        "add('1,5', `1`)",
        "from_minor(`1`, 'BTC')",
        "`99` | " + "multiply(@, @) | " * 20 + "@",
        "divide('1e90', '1e-90')",
    ],
)
def test_what_cannot_be_calculated_is_an_error(expression):
    with pytest.raises(ValueError, match="does not fit the data"):
        paths.search(expression, {})


def test_arithmetic_agrees_with_fractions():
    chance = random.Random(1)
    for _ in range(200):
        a, b = (f"{chance.randrange(-(10**30), 10**30)}e-{chance.randrange(12)}" for _ in range(2))
        found = paths.search("subtract(multiply(a, b), add(a, b))", {"a": a, "b": b})
        assert Fraction(found) == Fraction(a) * Fraction(b) - Fraction(a) - Fraction(b)


def test_an_item_reads_the_fields_above_it(bank):
    days = [{"day": f"2031-03-0{n}", "entries": [{"id": f"t{n}", "amount": n}]} for n in (2, 1)]
    result = ENTRY | {"currency": "root().currency", "booked_on": "parent(@).day"}
    provide(bank, "Transactions", {"currency": "CHF", "days": days}, result, each="days[].entries[]")

    assert [(one["currency"], one["booked_on"].day) for one in transactions(bank)] == [("CHF", 2), ("CHF", 1)]


@pytest.mark.parametrize("time", [*(1797607807 * 1000**n for n in range(4)), "/Date(1797607807000+0000)/"])
def test_a_time_is_read_in_any_unit(bank, time):
    provide(bank, "AccountBalance", {"t": time}, {"balance": "`1`", "currency": "'EUR'", "as_of": "t"})

    as_of = bank.tools.call_api("AccountBalance", {"account_id": "a1"}).data["as_of"]

    assert as_of == datetime(2026, 12, 18, 15, 30, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("template", "inputs", "sent"),
    [
        ("{since or today-3d}", {}, "2031-03-01"),
        ("{since or today-3d}", {"since": "2030-01-01"}, "2030-01-01"),
        ("{since or 'ever'|upper}", {}, "EVER"),
        ("t{since|unix}", {"since": "1970-01-02"}, "t86400"),
    ],
)
def test_an_absent_input_takes_its_default(bank, template, inputs, sent):
    provider = provide(bank, "Transactions", [], ENTRY, arguments={"key": "{account_id}", "from": template})

    transactions(bank, **inputs)

    assert provider.requests[0].query["from"] == sent


@pytest.mark.parametrize("body", [{"data": {"rows": []}}, {"data": {}}])
def test_no_transactions_is_an_answer(bank, body):
    provide(bank, "Transactions", body, ENTRY, each="data.rows[?id]")

    assert transactions(bank) == []


@pytest.mark.parametrize("body", [{"error": "closed"}, {"data": {"rows": [{"id": "t1"}]}}])
def test_a_reply_of_another_shape_is_not_an_empty_list(bank, body):
    provide(bank, "Transactions", body, ENTRY, each="data.rows[?id]")

    with refused("upstream_failed", "the list is empty"):
        transactions(bank)


def test_the_router_applies_a_bound_that_the_mapping_ignores(bank):
    provide(bank, "Transactions", [{"id": n, "amount": n, "day": f"2031-03-0{n}"} for n in (4, 3, 2, 1)], ENTRY)

    found = transactions(bank, since="2031-03-02", until="2031-03-03")

    assert [one["amount"] for one in found] == [Decimal(3), Decimal(2)]


@pytest.mark.parametrize("namespace", ["urn:bank#", "urn:kg-api-router:finance#"])
def test_a_home_keeps_its_own_account_list(bank, namespace):
    turtle = f"""@prefix r: <urn:kg-api-router:core#> .
    <{namespace}AccountList> a r:Capability ; r:many true ; r:domain <urn:kg-api-router:finance#Accounts> ;
        <http://www.w3.org/2004/02/skos/core#prefLabel> "account list" ;
        r:field [ r:name "account_id" ; r:required true ], [ r:name "branch" ] ."""
    bank.router.onboard(bank.write("own.ttl", turtle))
    provide(bank, "AccountList", [{"id": "a1", "b": "Leeds"}], {"account_id": "id", "branch": "b"}, arguments={})

    [account] = bank.tools.call_api("AccountList", {}).data

    assert (account["account_id"], account["branch"]) == ("a1", "Leeds")
