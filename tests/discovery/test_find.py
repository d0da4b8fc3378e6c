"""From an intent to candidates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.bank import EVERYONE, QUOTE, operation, refused


def ids(selection):
    return [candidate.operation.id for candidate in selection.candidates]


def test_why_gives_the_graph_path_and_the_words(tools):
    selection = tools.find("latest price for AAPL", limit=3)

    assert selection.confident
    assert "PriceTick" in selection.candidates[0].operation.provides
    for part in ('"latest price" → PriceTick', '"AAPL" → Ticker', "words: latest, price"):
        assert part in selection.candidates[0].why


def test_concept_joins_an_intent_to_a_spec_that_shares_no_word_with_it(bank):
    bank.add("research", QUOTE | {"/es": {"get": operation("es", summary="Earnings Surprises")}})

    best = bank.tools.find("did ORCL beat or miss?").candidates[0]

    assert best.operation.id == "research/es"
    assert '"beat or miss" → EarningsSurprise' in best.why
    assert "inferred" in best.why


def test_why_follows_the_graph_to_a_narrower_type(bank):
    bank.add_quotes("quotes")

    why = bank.tools.find("market price").candidates[0].why

    assert '"market price" → MarketPrice → narrower PriceTick ← delivers' in why


@pytest.mark.parametrize(
    ("intent", "confident"),
    [
        ("what is Apple trading at?", True),
        ("news about Microsoft", True),
        (["latest stock price", "company news"], True),
        ("water the office plants", False),
        ("water the office plants with the latest hose", False),
        ("screen a customer against sanctions lists", False),
        (["latest stock price", "water the office plants"], False),
    ],
)
def test_confident_only_if_every_need_is_served(tools, intent, confident):
    assert tools.find(intent).confident is confident


def test_doubt_is_a_warning_beside_the_results(bank, cli):
    bank.add("quotes", QUOTE)

    status, output, errors = cli("find", "latest price", "water the office plants")

    assert (status, "quotes/quote" in output, "warning: nothing seems" in errors) == (0, True, True)
    assert "warning" not in cli("find", "latest price")[2]


def test_what_the_filter_leaves_out_gives_no_confidence(bank):
    bank.add("quotes", QUOTE, allowed_environments=["prod"])
    bank.add("zoo", {"/new": {"get": operation("new", summary="Latest arrivals")}})

    selection = bank.tools.find("latest stock price")

    assert (ids(selection), selection.confident) == (["zoo/new"], False)


def test_a_find_is_recorded_with_its_intent_sealed(bank):
    bank.add("quotes", QUOTE)
    needs = ["latest price for Ms Quennell", "stock quote"]

    selection = bank.toolbox(user="u17").find(needs, api="quotes")

    (record,) = bank.records(kind="find")
    assert (record.id, record.agent, record.user) == (selection.audit_id, "advisor", "u17")
    assert record.revision == selection.revision
    assert record.details == {
        "candidates": ["quotes/quote"],
        "confident": selection.confident,
        "ranker": "lexical",
        "constraints": {"api": "quotes"},
        "include_deprecated": False,
        "roles": [],
        "left_out": {},
        "hidden": [],
    }
    assert "Quennell" not in repr(record)
    assert bank.router.audit.reveal(record.id, reason="complaint") == {record.id: {"intent": needs, "attributes": {}}}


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
        ({"api": ["fmp", "finhub"]}, "no API named 'finhub'. Did you mean 'finnhub'?"),
        ({"limit": 0}, "limit"),
    ],
)
def test_bad_constraint_is_named(tools, options, mentions):
    with refused("invalid_arguments", mentions):
        tools.find("price", **options)


def test_a_hidden_api_is_refused_like_an_absent_one_and_is_never_offered(bank):
    def refusal(name):
        with refused("invalid_arguments", "Did you mean 'quotes'?") as caught:
            bank.tools.find("price", api=name)
        return caught.value.to_dict()

    bank.prod(EVERYONE, 'forbid (principal, action, resource in Api::"quotes-vip");', quotes=QUOTE)
    absent = [refusal("quotes-vip"), refusal("quotes-vi")]
    bank.prod(**{"quotes-vip": QUOTE})

    assert [refusal("quotes-vip"), refusal("quotes-vi")] == absent


@given(st.text(min_size=1, max_size=60).filter(str.strip))
@pytest.mark.slow
def test_any_text_is_only_text(tools, text):
    found = ids(tools.find(f'{text} "}} AND title:* latest price', api="fmp"))

    assert "fmp/quote" in found
    assert all(one.startswith("fmp/") for one in found)


def test_capability_describes_its_inputs_fields_and_providers(tools):
    text = str(tools.describe("PriceTick"))

    assert all(part in text for part in ("ticker: string", "price: decimal", "finnhub/quote"))


@pytest.mark.parametrize("name", ["Quote Works", "Quality Market Prices"])
def test_a_provider_is_named_as_people_write_it(bank, name):
    bank.add_quotes("cheapo", cost_per_request="0.001 USD")
    bank.add_quotes("quoteworks", cost_per_request="1 USD")
    bank.add_quotes("qmp", cost_per_request="1 USD")

    best = bank.tools.find(f"latest price from {name}").candidates[0].operation.api

    assert best == ("quoteworks" if name == "Quote Works" else "qmp")


def test_the_newest_version_leads_unless_another_is_named(bank):
    bank.add("loans", {f"/v{n}/loans": {"get": operation(f"loans{n}", summary="List loans")} for n in (1, 2)})

    assert [ids(bank.tools.find(text)) for text in ("list loans", "list loans v1")] == [
        ["loans/loans2"],
        ["loans/loans1"],
    ]


@pytest.mark.parametrize("name", [5, "\udcff"])
def test_a_constraint_must_be_a_name(bank, name):
    with refused("invalid_arguments", "`api` must be a name"):
        bank.tools.find("price", api=name)


def test_an_intent_that_names_no_action_prefers_reading(bank):
    invoices = {"get": operation("list", summary="Invoices"), "post": operation("create", summary="Invoices")}
    bank.add("books", {"/invoices": invoices})

    assert ids(bank.tools.find("invoice by number"))[0] == "books/list"
    assert ids(bank.tools.find("create an invoice"))[0] == "books/create"
