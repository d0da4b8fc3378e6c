"""From an intent to candidates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router import Caller, Router
from router.model.resources import shipped
from tests.support.bank import QUOTE, operation, refused


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    with Router.open(tmp_path_factory.mktemp("home")) as router:
        router.onboard(shipped("specs"))
        yield router.toolbox(Caller(agent="advisor"))


def ids(selection):
    return [candidate.operation.id for candidate in selection.candidates]


def test_why_gives_the_graph_path_and_the_words(tools):
    selection = tools.find("latest price for AAPL", limit=3)

    assert selection.confident
    assert all("PriceTick" in candidate.operation.provides for candidate in selection.candidates)
    for part in ('"latest price" → PriceTick', '"AAPL" → Ticker', "words: latest, price"):
        assert part in selection.candidates[0].why


def test_concept_joins_an_intent_to_a_spec_that_shares_no_word_with_it(bank):
    bank.add("research", QUOTE | {"/es": {"get": operation("es", summary="Earnings Surprises")}})

    best = bank.tools.find("did ORCL beat or miss?").candidates[0]

    assert best.operation.id == "research/es"
    assert '"beat or miss" → EarningsSurprise' in best.why
    assert "inferred" in best.why


def test_unserved_intent_is_doubted(tools):
    assert not tools.find("water the office plants with the latest hose").confident


def test_stated_constraints_all_hold(tools):
    found = ids(tools.find("", domain="News", supports="Ticker", limit=50))

    assert {"finnhub/company-news", "tickertick/feed"} <= set(found)
    assert "finnhub/market-news" not in found
    assert "finnhub/quote" not in found
    assert {one.partition("/")[0] for one in ids(tools.find("price", api=["fmp", "benzinga"]))} == {"fmp", "benzinga"}


def test_constraint_is_met_by_a_subclass(tools):
    assert "finnhub/quote" in ids(tools.find("", delivers="MarketPrice", limit=50))


def test_search_widens_past_what_the_filter_leaves_out(bank):
    old = {f"/old{n}": {"get": operation(f"old{n}", summary="Latest price", deprecated=True)} for n in range(30)}
    bank.add("a", old | {"/new": {"get": operation("new", summary="Something with a price, among other things")}})
    bank.add("elsewhere", QUOTE, allowed_environments=["prod"])

    assert ids(bank.tools.find("latest price", limit=2)) == ["a/new"]
    assert len(ids(bank.tools.find("latest price", limit=50, include_deprecated=True))) == 31


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"delivers": "Pricetick"}, "'PriceTick'"),
        ({"domain": "News> } UNION { ?s ?p ?o"}, "domain"),
        ({"limit": 0}, "limit"),
    ],
)
def test_bad_constraint_is_named(tools, options, mentions):
    with refused("invalid_arguments", mentions):
        tools.find("price", **options)


@given(st.text(min_size=1, max_size=60).filter(str.strip))
def test_any_text_is_only_text(tools, text):
    found = ids(tools.find(f'{text} "}} AND title:* latest price', api="fmp"))

    assert "fmp/quote" in found
    assert all(one.startswith("fmp/") for one in found)


def test_capability_describes_its_inputs_fields_and_providers(tools):
    text = str(tools.describe("PriceTick"))

    assert all(part in text for part in ("ticker: string", "price: decimal", "finnhub/quote"))
