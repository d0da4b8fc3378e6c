"""The estate report, and SPARQL over the audit."""

import json
from decimal import Decimal

import pytest

from router.compliance import triples, unserved
from tests.support.bank import PAY, PRICE_TICK, QUOTE, operation, refused
from tests.support.provider import reply
from tests.support.server import serving

AAPL = {"symbol": "AAPL"}
BY_OWNER = """SELECT ?name ?agent (COUNT(*) AS ?n) (SUM(?cost) AS ?spent) {
    ?r audit:kind "intent" ; audit:agent ?agent ; audit:cost ?cost ; audit:operation/r:api/r:name ?name
} GROUP BY ?name ?agent"""
ANY_RECORD = "ASK { ?r a audit:Record }"


def listing(path, fields, summary="List accounts"):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields.split()}}
    responses = {"200": {"description": "OK", "content": {"application/json": {"schema": schema}}}}
    return {path: {"get": operation("list", summary=summary) | {"responses": responses}}}


def test_duplicates_need_more_than_a_path_in_common(bank):
    fields = "iban holder opened_on branch currency"
    bank.add("a-core", listing("/v1/accounts", fields) | PAY)
    bank.add("copy", listing("/v1/accounts", fields) | PAY)
    bank.add("later", listing("/api/v2/accounts", "IBAN holder openedOn branch nickname", "Accounts"))
    bank.add("moved", listing("/retail/ledgers", fields))
    bank.add("unrelated", listing("/accounts", "login email avatar"))

    found = bank.router.inventory.estate().duplicates

    assert {(one.api, one.other, one.shared) for one in found} == {
        ("copy", "a-core", 2),
        ("later", "a-core", 1),
        ("moved", "a-core", 1),
    }


def test_use_is_counted_in_the_period_against_todays_catalog(bank):
    for name in ("old", "idle"):
        bank.add(name, QUOTE, owner="markets").answers(reply({}))
    bank.tools.call_api("idle/quote", AAPL)
    long_ago = bank.clock.now()
    bank.clock.advance(days=100)
    bank.tools.call_api("old/quote", AAPL)
    bank.router.audit.checkpoint()
    bank.add("old", QUOTE, owner="markets", deprecated=True, successor="idle/quote")
    bank.toolbox("batch").call_api("old@1/quote", AAPL)
    bank.add("people", PAY, deprecated=True, personal={"**.email": "Email", "name": False})

    estate = bank.router.inventory.estate()

    assert [(one.api, one.last_called) for one in estate.unused] == [("idle", long_ago), ("people", None)]
    assert estate.ownerless == ("people",)
    assert [(one.operation, one.requests, set(one.agents), one.successor) for one in estate.deprecated] == [
        ("old/quote", 2, {"advisor", "batch"}, "idle/quote")
    ]
    assert [(one.api, one.classes) for one in estate.personal] == [("people", ("Email",))]
    assert [one.api for one in bank.router.inventory.estate(until="2031-04-01").unused] == ["old", "people"]
    assert "no record from before 2031-03-04" in bank.router.inventory.estate(since="2020-01-01").caveats[0]


@pytest.mark.parametrize("lapsed", [{"sunset": "2030-01-01"}, {"allowed_environments": ["prod"]}])
def test_a_provider_that_cannot_be_called_is_no_fallback(bank, lapsed):
    bank.add_quotes("first")
    bank.add_quotes("second")
    assert bank.router.inventory.estate().sole_providers == ()

    bank.add("second", QUOTE, operations={"quote": {"provides": PRICE_TICK}}, **lapsed)

    assert [(one.capability, one.api) for one in bank.router.inventory.estate().sole_providers] == [
        ("PriceTick", "first")
    ]


def test_unserved_requests_keep_their_words_until_revealed_and_lose_them_when_erased(bank, cli, monkeypatch):
    bank.add("quotes", QUOTE).answers(reply({}))
    tools = bank.toolbox(user="u17")
    assert not tools.find("price of tulip bulbs delivered to Leiden").confident
    tools.call_api("quotes/quote", AAPL)
    tools.find("Book a flight")
    tools.find("book a  flight")
    with refused("unknown_operation"):
        tools.call_api("travel/book", {})
    with refused("no_plan"):
        tools.ask("Water my plants")

    def wanted(**options):
        return {(one.kind, one.count, one.wanted) for one in bank.router.inventory.estate(**options).unserved}

    assert wanted() == {("find", 2, None), ("call", 1, None), ("ask", 1, None)}
    assert "flight" not in cli("estate", "--since", "2031-01-01")[1] and not bank.records(kind="reveal")
    assert wanted(reveal=True, reason="gaps") == {
        ("find", 2, "book a flight"),
        ("call", 1, "travel/book"),
        ("ask", 1, "Water my plants"),
    }
    assert [record.details["reason"] for record in bank.records(kind="reveal")] == ["gaps"]
    assert "book a flight" in cli("estate", "--since", "2031-01-01", "--reveal", "--reason", "gaps")[1]

    bank.router.audit.erase(user="u17", reason="asked")
    monkeypatch.setattr(unserved, "MOST", 2)

    assert wanted(reveal=True, reason="gaps") == {("call", 1, None), ("ask", 1, None)}
    assert "newest 2" in bank.router.inventory.estate().caveats[-1]


def test_an_empty_catalog_and_bad_options(cli):
    assert json.loads(cli("estate", "--json")[1])["apis"] == 0
    assert "not a date" in cli("estate", "--since", "spring")[2]
    assert "ends before" in cli("estate", "--since", "2031-02-01", "--until", "2031-01-01")[2]
    assert "reason" in cli("estate", "--reveal")[2]


@pytest.mark.slow
def test_sparql_joins_a_period_for_auditors_alone(bank, cli, monkeypatch):
    bank.add("quotes", QUOTE, cost_per_request="0.25 USD").answers(reply({}))
    bank.toolbox("earlier").call_api("quotes/quote", AAPL)
    bank.clock.advance(days=2)
    for name in ("quotes/quote", "quotes@1/quote"):
        bank.tools.call_api(name, {"symbol": "SECRET"})
    compliance = bank.router.compliance

    assert compliance.sparql(BY_OWNER, since="2031-03-05").rows == (
        {"name": "quotes", "agent": "advisor", "n": 2, "spent": Decimal("0.5")},
    )
    assert "earlier" in cli("sparql", BY_OWNER, "--audit-since", "2031-03-01", "--audit-until", "2031-03-05")[1]
    assert not compliance.sparql('SELECT * { ?s ?p ?o FILTER CONTAINS(STR(?o), "SECRET") }', since="2031-01-01").rows
    with serving(bank.router) as served:

        def ask(role, **period):
            return served.http.get("/sparql", params={"query": ANY_RECORD, **period}, headers=served.headers(role))

        period = {"audit-since": "2031-01-01"}
        assert ask("auditor", **period).json()["boolean"] is True
        assert [ask(role, **period).status_code for role in ("agent", "admin", "approver")] == [403] * 3
        assert [ask(role).json()["boolean"] for role in ("agent", "admin")] == [False] * 2
    monkeypatch.setattr(triples, "MOST_RECORDS", 3)
    with refused("query_limit", "shorter period"):
        compliance.sparql(ANY_RECORD, since="2031-01-01")
