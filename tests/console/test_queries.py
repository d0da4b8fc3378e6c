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
    assert "rows 1 to 500" in page
    assert "There are more rows" in page


def linked(page, text):
    return html.unescape(re.search(rf'href="([^"]+)">{text}', page.text)[1])


def test_the_pages_and_the_downloads_hold_every_row(client):
    numbers = " ".join(map(str, range(35)))
    query = f"SELECT ?n {{ VALUES ?a {{ {numbers} }} VALUES ?b {{ {numbers} }} BIND(?a * 35 + ?b AS ?n) }} ORDER BY ?n"
    pages = [client.submit("/console/sparql", query=query)]
    while "Next page" in pages[-1].text:
        pages.append(client.get(linked(pages[-1], "Next page")))
    every = [str(number) for number in range(35 * 35)]

    assert [cell for page in pages for cell in re.findall(r'"mono">(\d+)', page.text)] == every
    assert client.get(linked(pages[1], "Download CSV")).text.replace('"', "").split()[1:] == every
    bindings = client.get(linked(pages[1], "Download JSON")).json()["results"]["bindings"]
    assert [row["n"]["value"] for row in bindings] == every


def test_a_spreadsheet_gets_accents_and_no_formula(client):
    page = client.submit("/console/sparql", query='SELECT ?a ?b ?c { BIND("=1+1" AS ?a) BIND("Zoë" AS ?b) }')
    assert client.get(linked(page, "Download CSV")).content.decode() == '\ufeff"a","b","c"\n"\'=1+1","Zoë",""\n'


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT * { ?s rdsf:label ?o }", "line 1, column 15: the prefix rdsf: is not declared. Did you mean"),
        ("PREFIX x: <urn:x:> # y:z\nSELECT * { ?s x:a 'b:c' . ?s q:a ?o }", "column 30: the prefix q: is not"),
        ("SELECT * {\r\n ?s r:id ?o\r\n ?s r:path ?p }", "line 3, column 2: a . is missing before ?s"),
        ("SELECT * { ?s r:id 'é' ?operation a r:Api ?s r:path ?p }", "a . is missing before ?operation"),
        ("SELECT * { ?s r:id ?o FILTER(?o < 3 }", "column 29: this ( is never closed"),
        ("SELECT * { ?s r:id ?o } }", "this } closes nothing"),
        ("SELECT * { ?s r:id 'a }", "a string is never closed"),
        ("SELCT * {}", "it begins with SELCT"),
        ("SELECT ?s (COUNT(*) AS ?n) { ?s ?p ?o }", "not grouped"),
        ("SELECT * { ?s r:id }", "cannot be read near"),
        ("# nothing", "incomplete"),
    ],
)
def test_a_syntax_error_names_the_mistake(client, query, said):
    alert = re.search(r'role="alert">(.*?)</div>', client.submit("/console/sparql", query=query).text, re.DOTALL)[1]
    text = html.unescape(re.sub("<.*?>", "", alert))
    assert said in text
    assert "expected" not in text
