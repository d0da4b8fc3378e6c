import html
import re

import pytest

from tests.support.bank import PAY, Bank, operation
from tests.support.server import serving, signed_in

LEDGERS = {f"/ledgers/l{n}": {"get": operation(f"l{n}", summary="Read a ledger")} for n in range(60)}
OLD = {"/old": {"get": operation("old", summary="Old <b>ledger</b>", deprecated=True)}}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    made = Bank(tmp_path_factory.mktemp("catalog"))
    made.add_quotes("alpha", rate_limits=["10/minute"], cost_per_request="0.25 USD", domain="News")
    made.add_quotes("beta", credential="env:BETA_KEY", auth="bearer", owner="Market Data")
    made.add("books", LEDGERS | OLD | PAY)
    made.router.suspensions.add("api", "beta", reason="Contract ended")
    made.tools.call_api("alpha/quote", {"symbol": "IBM"})
    yield made
    made.close()


@pytest.fixture(scope="module")
def client(bank):
    with serving(bank.router) as served, signed_in(served, "auditor") as client:
        yield client


def listed(page):
    return re.findall(r'<td><a href="/console/catalog/operation[^"]*">([^<]+)', page.text)


def test_without_a_query_the_apis_are_listed(client):
    page = client.get("/console/catalog").text
    assert re.findall(r'catalog/api\?name=(\w+)"', page) == ["alpha", "beta", "books"]
    assert page.count(">suspended<") == 1
    assert "capability?name=PriceTick" in page


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("q=latest+prices", ["alpha/quote", "beta/quote"]),
        ("q=price&api=beta", ["beta/quote"]),
        ("q=price&api=books", []),
        ("q=please+show+the+latest+price+of+a+share", ["alpha/quote", "beta/quote"]),
        ("q=price&domain=News", ["alpha/quote"]),
        ("owner=MARKET", ["beta/quote"]),
        ("owner=market&q=price", ["beta/quote"]),
        ("owner=market&api=alpha", []),
        ("owner=nobody&q=price", []),
        ("domain=News", ["alpha/quote"]),
        ("effect=write", ["books/pay"]),
        ("q=ledger&effect=write", []),
        ("deprecated=yes", ["books/old"]),
        ("q=ledger&deprecated=yes", ["books/old"]),
        ("q=old&deprecated=no", []),
        ("delivers=PriceTick", ["alpha/quote", "beta/quote"]),
        ("q=%25", []),
    ],
)
def test_filters_narrow_the_operations_and_leave_no_record(bank, client, query, expected):
    before = len(bank.records())
    page = client.get(f"/console/catalog?{query}")
    assert (page.status_code, sorted(listed(page))) == (200, expected)
    assert "<b>" not in page.text
    assert len(bank.records()) == before


@pytest.mark.parametrize(("start", "count"), [("?q=ledger", 61), ("?effect=read", 63), ("/api?name=books", 62)])
def test_pages_hold_each_operation_once(client, start, count):
    first = client.get(f"/console/catalog{start}")
    second = client.get(html.unescape(re.search(r'rel="next" href="([^"]+)', first.text)[1]))
    found = listed(first) + listed(second)
    assert len(found) == len(set(found)) == count
    assert 'rel="next"' not in second.text


@pytest.mark.parametrize("text", ["read a ledger for an account", "make a payment and then get the latest price"])
def test_a_search_begins_with_what_an_agent_is_offered(bank, client, text):
    offered = [one.operation.id for one in bank.tools.find(text, include_deprecated=True).candidates]
    page = client.get("/console/catalog", params={"q": text})
    assert offered and listed(page)[: len(offered)] == offered
    assert "Why: " in page.text


def test_an_owners_name_finds_their_apis(client):
    assert re.findall(r'catalog/api\?name=(\w+)"', client.get("/console/catalog?q=market+data").text) == ["beta"]


def test_a_wrong_filter_is_explained_with_the_input_kept(client):
    page = client.get("/console/catalog?q=price&api=alpah")
    assert page.status_code == 404
    assert 'value="price"' in page.text
    assert "alpha" in re.search(r'role="alert">(.*)', page.text)[1]
    assert client.get("/console/catalog?q=%00").status_code in (400, 422)


def test_an_api_shows_what_it_used_and_a_graph_of_links(client):
    page = client.get("/console/catalog/api?name=alpha").text
    assert all(words in page for words in ("1 of 10", "<dd>0.25 USD", "100%", "domain, declared"))
    links = re.findall(r'class="node[^"]*" href="([^"]+)', page)
    assert "/console/catalog/api?name=beta" in links
    assert {client.get(html.unescape(one)).status_code for one in links} == {200}


def test_an_api_shows_suspension_references_and_inferred_facts(client, monkeypatch):
    monkeypatch.setenv("BETA_KEY", "very-secret")
    page = client.get("/console/catalog/api?name=beta").text
    assert all(words in page for words in ("Contract ended", "env:BETA_KEY", "domain, inferred", "arrow dashed"))
    assert "very-secret" not in page


@pytest.mark.parametrize(("address", "name"), [("operation?id", "alpha/quote"), ("capability?name", "PriceTick")])
def test_descriptions_are_the_agents(bank, client, address, name):
    page = client.get(f"/console/catalog/{address}={name}")
    shown = html.unescape(re.search(r"<pre[^>]*>(.*?)</pre>", page.text, re.DOTALL)[1])
    assert shown.splitlines()[:-1] == bank.tools.describe(name).text.splitlines()[:-1]
    assert "alpha/quote" in listed(page)


@pytest.mark.parametrize("address", ["api?name=no", "operation?id=a/b", "operation?id=PriceTick", "capability?name=No"])
def test_unknown_names_are_not_found(client, address):
    assert client.get(f"/console/catalog/{address}").status_code == 404


@pytest.mark.slow
def test_an_empty_catalog_offers_onboarding(tmp_path):
    with Bank(tmp_path).router as router, serving(router) as served, signed_in(served, "admin") as client:
        assert "Onboard an API" in client.get("/console/catalog").text
        assert "No operation matches" in client.get("/console/catalog?q=price").text
