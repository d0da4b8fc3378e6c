import json
from datetime import date

import pytest

from tests.support.bank import EVERYONE, PAY, QUOTE, operation, refused

AAPL = {"symbol": "AAPL"}
ENDING = {"deprecated": True, "sunset": "2031-03-10"}
HIDE_SECRET = """forbid (principal, action, resource)
when { resource has classification && resource.classification == "secret" };"""


def found(bank, intent="latest price", **options):
    return [one.operation.id for one in bank.tools.find(intent, **options).candidates]


def test_versions_are_linked_nodes(prod, propose):
    prod.prod(quotes=QUOTE | PAY)
    propose(owner="never approved")
    prod.prod(quotes=(QUOTE, ENDING))

    table = prod.router.sparql("""SELECT ?n ?before ?after ?deprecated ?sunset {
        ?v r:versionNumber ?n ; r:isDeprecated ?deprecated
        OPTIONAL { ?v r:isSuccessorOf/r:versionNumber ?before }
        OPTIONAL { ?v r:isPredecessorOf/r:versionNumber ?after }
        OPTIONAL { ?v r:sunsetDate ?sunset } } ORDER BY ?n""")

    assert [tuple(row.values()) for row in table.rows] == [
        (1, None, 2, False, None),
        (2, 1, 4, False, None),
        (4, 2, None, True, "2031-03-10"),
    ]


@pytest.mark.parametrize("name", ["old/quote", "old@1/quote"])
def test_a_deprecated_call_names_its_successor_until_it_is_refused(bank, name):
    bank.add("old", QUOTE), bank.add("old", QUOTE, deprecated=True), bank.add("new", QUOTE, supersedes="old")

    assert found(bank) == ["new/quote"]
    assert found(bank, api="old", include_deprecated=True) == ["old/quote"]
    assert "Its successor is new/quote." in bank.tools.call_api(name, AAPL).notes[0]

    bank.add("old", QUOTE, **ENDING)
    bank.clock.advance(days=6)
    assert bank.tools.call_api(name, AAPL).status == 200
    bank.clock.advance(days=1)
    with refused("denied", "2031-03-10", "Call new/quote"):
        bank.tools.call_api(name, AAPL)
    assert len(bank.provider("old").requests) == 2


def test_a_hidden_successor_is_never_named(bank):
    new = {"supersedes": "old", "data_classification": "secret"}
    bank.prod(EVERYONE, HIDE_SECRET, old=(QUOTE, ENDING | {"successor": "vip/quote"}), vip=(QUOTE, new))

    said = [bank.tools.call_api("old/quote", AAPL), bank.tools.describe("old/quote")]
    bank.clock.advance(days=30)
    with refused("denied") as caught:
        bank.tools.call_api("old/quote", AAPL)

    assert "vip" not in repr([said, caught.value.to_dict()])


def test_a_successor_outlives_what_it_replaces(bank):
    bank.add("old", QUOTE | {"/v2": {"get": operation("quote2")}}, sunset="2031-03-10", successor="quote2")

    assert "successor" not in bank.tools.call_api("old/quote", AAPL).notes[0]


@pytest.fixture
def changed(bank):
    """`quotes` on 4 March, `payments` beside it on the 5th, and `payments` alone on the 6th."""
    bank.add("quotes", QUOTE)
    bank.clock.advance(days=1)
    bank.add("payments", PAY)
    bank.clock.advance(days=1)
    bank.router.review.retire("quotes")
    return bank


@pytest.mark.parametrize("at", [1, "1", "2031-03-04", date(2031, 3, 4), "2031-03-05T12:30:00+01:00"])
def test_at_a_revision_or_date(changed, at):
    assert found(changed, at=at) == ["quotes/quote"]
    assert changed.router.sparql("SELECT ?name { ?a a r:Api ; r:name ?name }", at=at).rows == ({"name": "quotes"},)


@pytest.mark.slow
def test_looking_back_leaves_today_s_views_alone(changed):
    def files():
        folders = [*changed.home.glob("cache/*/search"), *changed.home.glob("cache/*/graph")]
        return {file: file.stat().st_mtime_ns for one in folders for file in one.rglob("*") if file.name != "lock"}

    changed.router.sparql("ASK {}")
    before = files()

    for at in (1, 2, 1):
        assert found(changed, at=at) == ["quotes/quote"]
        changed.router.sparql("ASK {}", at=at)

    assert found(changed) == []
    assert files() == before != {}
    record = changed.records(kind="find")[0]
    assert (record.revision, record.details["policy_revision"]) == (1, 3)


def test_the_past_is_seen_under_today_s_rules(prod):
    prod.prod(EVERYONE, 'forbid (principal, action, resource in Api::"quotes");')

    assert found(prod, at=2) == []


def test_and_under_today_s_classification(bank):
    bank.prod(EVERYONE, HIDE_SECRET, quotes=QUOTE)
    bank.prod(payments=PAY)
    assert found(bank, at=1) == ["quotes/quote"]

    bank.prod(quotes=(PAY, {"data_classification": "secret"}))

    assert found(bank, at=1) == []


def test_at_in_the_terminal(changed, cli):
    assert json.loads(cli("find", "latest price", "--at", "2031-03-05", "--json")[1])["revision"] == 2
    assert "quotes" in cli("sparql", "SELECT ?name { ?a a r:Api ; r:name ?name }", "--at", "1")[1]
    for at, code in (("9", "not_found"), ("2020-01-01", "not_found"), ("yesterday", "invalid_arguments")):
        status, _, error = cli("find", "price", "--at", at)
        assert (status, code in error) == (1, True)
