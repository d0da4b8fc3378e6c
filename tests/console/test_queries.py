import html
import re

import pytest

from tests.support.bank import Bank
from tests.support.server import serving, signed_in


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("queries"))
    bank.add_quotes("alpha")
    with serving(bank.router) as served, signed_in(served, "approver") as client:
        yield client
    bank.close()


def edited(page):
    return html.unescape(re.search(r"<textarea[^>]*>(.*?)</textarea>", page.text, re.DOTALL)[1])


def test_an_example_fills_the_editor_and_runs(client):
    address = re.search(r'href="([^"]+example=apis-that[^"]+)', client.get("/console/sparql").text)[1]
    page = client.submit("/console/sparql", query=edited(client.get(address)))
    assert re.search(r"1 row in [\d,]+ ms", page.text)
    assert "alpha" in page.text


def test_reasoning_adds_facts_and_stays_chosen(client):
    query = "SELECT (COUNT(*) AS ?n) WHERE { ?s ?p ?o }"
    off, on = (client.submit("/console/sparql", query=query, reasoning=one).text for one in ("false", "true"))
    assert int(re.search(r'"mono">(\d+)', on)[1]) > int(re.search(r'"mono">(\d+)', off)[1])
    assert 'value="true" selected' in on


@pytest.mark.parametrize("query", ["SELECT </textarea> {", "DELETE WHERE { ?s ?p ?o }", ""])
def test_an_error_is_shown_with_the_query_kept(client, query):
    page = client.submit("/console/sparql", query=query)
    assert page.is_client_error
    assert 'role="alert"' in page.text
    assert edited(page) == query


def test_a_long_answer_says_that_it_is_cut(client):
    page = client.submit("/console/sparql", query="SELECT * WHERE { ?s ?p ?o }").text
    assert "500 rows" in page
    assert "There are more rows" in page
