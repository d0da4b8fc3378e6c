import pytest
from rdflib.plugins.stores.sparqlstore import SPARQLStore

from tests.support.bank import PAY, QUOTE, Bank
from tests.support.server import serving

ASK, GRAPH = "ASK { ?s ?p ?o }", "CONSTRUCT WHERE { ?s ?p ?o } LIMIT 1"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("sparql"))
    rule = '@id("reads") permit (principal, action, resource) when { resource in Api::"quotes" };'
    bank.prod(rule, quotes=QUOTE, payments=PAY)
    with serving(bank.router) as served:
        served.http.headers.update(served.headers("auditor"))
        yield served
    bank.close()


@pytest.mark.parametrize("method", ["GET", "POST", "POST_FORM"])
def test_rdflib_reads_the_view_of_its_token(served, method):
    def paths(role):
        store = SPARQLStore(f"{served.url}/sparql", method=method, headers=served.headers(role, name=role + method))
        rows = store.query('SELECT ?o { ?s ?p ?o FILTER(STR(?o) IN ("/quote", "/payments")) }')
        return {str(row[0]) for row in rows}

    assert paths("admin") == {"/quote", "/payments"}
    assert paths("agent") == {"/quote"}


@pytest.mark.parametrize(
    ("query", "accept", "given"),
    [
        (ASK, "*/*", "application/sparql-results+json"),
        (ASK, "text/csv;q=0.2, application/sparql-results+xml;q=0.9", "application/sparql-results+xml"),
        (GRAPH, "text/turtle;q=0, */*", "application/n-triples"),
        (GRAPH, "text/csv", "application/problem+json"),
        (ASK, "image/png", "application/problem+json"),
    ],
)
def test_the_format_is_negotiated(served, query, accept, given):
    reply = served.http.get("/sparql", params={"query": query}, headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(given)
    assert reply.status_code == (406 if "problem" in given else 200)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"update": "CLEAR ALL"}, "read-only"),
        ({"query": "CLEAR ALL"}, "read-only"),
        ({"query": ASK, "default-graph-uri": "urn:x"}, "default-graph-uri"),
        ({"query": [ASK, ASK]}, "exactly one"),
        ({"query": "\0"}, "malformed"),
    ],
)
def test_what_is_no_plain_query_is_refused(served, form, words):
    reply = served.http.post("/sparql", data=form)
    assert reply.status_code == 400
    assert words in reply.json()["detail"]
