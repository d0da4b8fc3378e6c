"""The catalog as RDF."""

import io
from decimal import Decimal

import pyshacl
import pytest
import rdflib
from pyoxigraph import RdfFormat, parse

from router.runtime.resources import shipped
from tests.support.bank import QUOTE, operation, parameter, refused
from tests.support.provider import reply

pytestmark = pytest.mark.slow

R = rdflib.Namespace("urn:kg-api-router:core#")
OURS = """
@prefix r: <urn:kg-api-router:core#> . @prefix ours: <https://bank.example/ontology#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""


def column(router, query):
    return [next(iter(row.values())) for row in router.sparql(query).rows]


def test_which_apis_deliver_a_type(shipped_catalog):
    found = column(shipped_catalog, "SELECT ?n { ?a r:name ?n ; r:delivers fin:PriceTick } ORDER BY ?n")

    assert found == ["alphavantage", "benzinga", "bloomberg", "finnhub", "fmp", "fmp-v3"]


def test_which_apis_are_in_news_and_support_ticker(shipped_catalog):
    found = column(shipped_catalog, "SELECT ?n { ?a r:name ?n ; r:domain fin:News ; r:supports fin:Ticker }")

    assert {"marketaux", "tickertick"} <= set(found)
    assert "corebank" not in found


@pytest.mark.parametrize("file", sorted((shipped("ontology") / "queries").iterdir()), ids=lambda file: file.name)
def test_example_query_has_answers(shipped_catalog, file):
    assert shipped_catalog.sparql(file.read_text()).rows


def test_graph_fits_its_shapes_and_uses_only_defined_terms(shipped_catalog):
    graph = shipped_catalog.graph()
    shapes = rdflib.Graph().parse(shipped("ontology") / "shapes.ttl")

    conforms, _, text = pyshacl.validate(graph, shacl_graph=shapes, allow_warnings=True)
    assert conforms, text
    assert not {term for term in graph.predicates() if term in R and (term, rdflib.RDFS.comment, None) not in graph}
    graph.remove((None, R.effect, None))
    assert not pyshacl.validate(graph, shacl_graph=shapes, allow_warnings=True)[0]


@pytest.mark.parametrize(
    ("name", "syntax"),
    [("turtle", RdfFormat.TURTLE), ("ntriples", RdfFormat.N_TRIPLES), ("json-ld", RdfFormat.JSON_LD)],
)
def test_export_holds_every_triple(shipped_catalog, name, syntax):
    output = io.BytesIO()

    shipped_catalog.export(output, format=name)

    assert [len(list(parse(output.getvalue(), syntax)))] == column(
        shipped_catalog, "SELECT (COUNT(*) AS ?n) {?s ?p ?o}"
    )


def test_manifests_metadata_is_in_the_graph_and_its_credential_is_not(bank):
    config = {"owner": "markets", "rate_limits": ["30/second", "60/minute"], "cost_per_request": "0.002 USD"}
    config |= {
        "license": "enterprise",
        "data_retention": "30 days",
        "data_delay": "15 minutes",
        "typical_latency_ms": 120,
    }
    bank.add("quotes", QUOTE, credential="env:QUOTES_KEY", auth="bearer", allowed_environments="dev", **config)

    rows = bank.router.sparql('SELECT ?p ?o { ?op r:id "quotes/quote" ; ?p ?o }').rows

    said = {row["p"]: row["o"] for row in rows}
    expected = {"r:rateLimitPerMinute": 60, "r:costPerRequest": Decimal("0.002"), "r:costCurrency": "USD"}
    expected |= {"r:licenseRequired": True, "r:requiresApiKey": True, "r:apiKeyOwner": "markets"}
    expected |= {"r:dataRetentionPolicy": "30 days", "r:dataDelaySeconds": 900, "r:allowedEnvironments": "dev"}
    assert {name: said[name] for name in expected} == expected
    assert "QUOTES_KEY" not in bank.router.graph().serialize()


def test_untagged_spec_gets_inferred_facts_kept_apart_from_declared_ones(bank):
    news = operation("news", parameter("symbol"), summary="Company news headlines")
    bank.add("bare", {"/news": {"get": news}})
    bank.add("odd", {"/zork": {"get": operation("zork")}})

    rows = bank.router.sparql("SELECT * { ?op r:id ?id ; r:inferredDomain ?domain ; r:inferredDelivers ?type }").rows

    found = {(row["id"], row["domain"], row["type"]) for row in rows}
    assert {("bare/news", "fin:News", "fin:Headlines"), ("odd/zork", "r:General", "r:Resource")} <= found
    assert column(bank.router, "SELECT ?id { ?op r:id ?id ; r:inferredSupports fin:Ticker }") == ["bare/news"]
    assert column(bank.router, "ASK { ?op r:id ?id ; r:domain|r:delivers|r:supports ?any }") == [False]


def test_versions_are_chained(bank):
    bank.add("a b", QUOTE)
    bank.add("a b", QUOTE, owner="markets")

    query = 'SELECT ?n { ?a r:name "a b" ; r:currentVersion/r:isSuccessorOf/r:versionNumber ?n }'
    assert column(bank.router, query) == [1]


@pytest.mark.parametrize(
    "pattern",
    [
        "SERVICE <URL> { ?s ?p ?o }",
        "# comment\rsErViCe SILENT<URL>{?s ?p ?o}\n",
        '# "\nSERVICE <URL> {?s ?p ?o} # "\n',
        "\\u0053ERVICE <URL> {}",
    ],
)
def test_query_cannot_reach_another_server(bank, pattern):
    provider = bank.add("quotes", QUOTE)

    with refused("invalid_query"):
        bank.router.sparql(f"SELECT * {{ {pattern.replace('URL', provider.origin)} }}")

    assert provider.requests == []


def test_the_word_service_is_otherwise_harmless(shipped_catalog):
    assert len(column(shipped_catalog, "SELECT ?service { ?service a dcat:DataService } # service")) == 10


@pytest.mark.parametrize(("query", "mentions"), [("SELECT * {", "malformed"), ("DELETE WHERE {?s ?p ?o}", "read-only")])
def test_bad_query_is_explained(shipped_catalog, query, mentions):
    with refused("invalid_query", mentions):
        shipped_catalog.sparql(query)


def test_new_domain_needs_only_turtle_and_a_renamed_type_keeps_its_old_name(bank):
    bank.write(
        "home/ontology/ours.ttl",
        OURS
        + """ours:DeskVacancy a r:Capability ; skos:prefLabel "somewhere to sit" ; owl:equivalentClass ours:Desks ;
        r:input [ r:name "building" ] ; r:field [ r:name "free" ; r:datatype xsd:integer ] .""",
    )
    mapping = {"Desks": {"arguments": {"symbol": "{building}"}, "result": {"free": "n"}}}
    bank.add("desks", QUOTE, operations={"quote": {"provides": mapping}}).answers(reply({"n": "4"}))

    assert "DeskVacancy" in bank.tools.find("somewhere to sit").candidates[0].why
    assert bank.tools.call_api("DeskVacancy", {"building": "B"}).data == {"free": 4}
    assert bank.tools.call_api("Desks", {"building": "B"}).data == {"free": 4}
    assert "reply: {free" in bank.tools.describe("DeskVacancy", "signature").text


@pytest.mark.parametrize(
    ("turtle", "mentions"),
    [
        ("ours:A a r:DataType", "ours.ttl"),
        ("ours:PriceTick a r:DataType .", "share a name"),
        ("ours:A a r:DataType ; r:domain ours:Nowhere .", "Nowhere"),
        ("ours:A a r:DataType ; rdfs:subClassOf ours:B . ours:B a r:DataType ; rdfs:subClassOf ours:A .", "cycle"),
    ],
)
def test_faulty_turtle_is_named(bank, turtle, mentions):
    bank.write("home/ontology/ours.ttl", OURS + turtle)

    with refused("invalid_ontology", mentions):
        bank.add("quotes", QUOTE)
