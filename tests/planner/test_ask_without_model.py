"""Questions that need no model, and what the catalog says for plans."""

from decimal import Decimal

import pytest

from router import Caller, Router
from router.demo import SimulatedProviders
from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, operation, refused
from tests.support.provider import reply


def goal(tools, intent):
    return tools._context.goal(intent)


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unaided")
    with SimulatedProviders() as providers, Router.open(folder / "home") as router:
        sources = providers.write_sources(folder / "sources")
        for name in ("finnhub", "alphavantage", "corebank"):
            router.onboard(sources / name / "manifest.yaml")
        yield router.toolbox(Caller(agent="tester"))


def test_price_and_news_need_no_model(tools):
    answer = tools.ask("latest price and news for AAPL")

    assert list(answer.answer) == ["PriceTick", "Headlines"]
    assert answer.answer["PriceTick"]["price"] == Decimal("227.52")
    assert "Apple" in answer.answer["Headlines"][0]["title"]


@pytest.mark.parametrize(
    ("intent", "want", "have"),
    [
        ("What is MSFT's share price?", ["PriceTick"], {"ticker": "MSFT"}),
        ("price of BRK.B", ["PriceTick"], {"ticker": "BRK.B"}),
        ("show me the news about AAPL, please", ["Headlines"], {"ticker": "AAPL"}),
        ("exchange rate from EUR to USD", ["FxRate"], {"base": "EUR", "quote": "USD"}),
        ("FX rate for GBP/JPY", ["FxRate"], {"base": "GBP", "quote": "JPY"}),
        ("price and news for AAPL, MSFT, and IBM", ["PriceTick", "Headlines"], {"ticker": ["AAPL", "MSFT", "IBM"]}),
        ("price of AAPL and news for AAPL", ["PriceTick", "Headlines"], {"ticker": "AAPL"}),
        ('latest price for "AAPL"', ["PriceTick"], {"ticker": "AAPL"}),
        ('news for "Price & Co, Inc."', ["Headlines"], {"company_name": "Price & Co, Inc."}),
        ("price of 'Apple' and 'McDonald's'?", ["PriceTick"], {"company_name": ["Apple", "McDonald's"]}),
        ('holdings of "Okafor"', ["Holdings"], {"customer_name": "Okafor"}),
    ],
)
def test_a_goal_is_recognised(tools, intent, want, have):
    assert goal(tools, intent) == (want, have)


@pytest.mark.parametrize(
    ("intent", "said"),
    [
        ("latest price for Apple", "`Apple`"),
        ("latest price for AAPL yesterday", "`yesterday`"),
        ("latest price for AAPL on 2020-01-02", "`2020-01-02`"),
        ("latest price for AAPL in EUR", "`in`"),
        ("price of AAPL and news for MSFT", "each in turn"),
        ("news for AAPL and MSFT price", "each in turn"),
        ("latest price for P&G", "each in turn"),
        ("latest price for VOD LN", "each in turn"),
        ('latest price for "Apple" and MSFT', "`Apple`"),
        ('price and holdings for "Okafor"', "both"),
        ("latest price for AAPL and ON", "`ON`"),
        ("news but not the latest price for AAPL", "`not`"),
        ("market news for AAPL", "`market`"),
        ("exchange rate to EUR from USD", "`base`"),
        ("cancel the news for AAPL", "asks for a change"),
        ("latest price", "`ticker`"),
        ("AAPL", "names no data"),
    ],
)
def test_nothing_is_guessed(tools, intent, said):
    with refused("no_plan", said):
        goal(tools, intent)


def test_several_tickers_give_a_result_each(tools):
    found = tools.ask("price of AAPL and MSFT").answer

    assert [one["inputs"] for one in found["PriceTick"]] == [{"ticker": "AAPL"}, {"ticker": "MSFT"}]
    assert found["PriceTick"][0]["data"]["price"] == Decimal("227.52")


def test_a_name_is_looked_up_only_if_it_is_quoted_and_several_matches_are_a_question(tools):
    with refused("no_plan", "`Microsoft`") as caught:
        tools.ask("latest price for Microsoft")
    [found] = tools.ask('latest price for "Microsoft"').answer["PriceTick"]
    asked = tools.ask('holdings of "Okafor"').answer

    assert '"Microsoft"' in caught.value.hint and found["inputs"] == {"ticker": "MSFT"}
    assert list(asked) == ["questions"] and asked["questions"][0]["options"] == ["c42", "c43"]


def test_what_is_hidden_or_writes_is_refused_like_what_is_absent(bank):
    def refusal():
        with refused("no_plan") as caught:
            goal(bank.tools, "latest price for AAPL")
        return caught.value.to_dict()

    quotes = {"operations": {"quote": {"provides": PRICE_TICK}}}
    bank.prod(EVERYONE, payments=PAY)
    absent = refusal()
    bank.prod(quotes=(QUOTE, quotes | {"effect": "write"}))
    assert refusal() == absent
    bank.prod(quotes=(QUOTE, quotes))
    assert goal(bank.tools, "latest price for AAPL")[0] == ["PriceTick"]
    bank.prod(EVERYONE, '@id("hide") forbid (principal, action == Action::"discover", resource);')
    assert refusal() == absent


def test_a_plan_with_no_result_is_an_error(bank):
    bank.add_quotes("quotes").answers(reply({}, status=404))

    with refused("agent_failed", "PriceTick"):
        bank.tools.ask("latest price for AAPL")


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"needs": {"symbl": {"source": "get_symbols", "value": "a"}}}, "`symbl`, which is not an argument"),
        ({"needs": {"body.a": {"source": "SymbolSearch", "value": "a"}}}, "`body.a`, which is not an argument"),
        ({"needs": {"symbol": {"source": "get_symbol", "value": "a"}}}, "get_symbols"),
        ({"excludes": ["other/pay", "quotes/pay"]}, "`excludes` names `quotes/pay`"),
    ],
)
def test_needs_and_excludes_are_checked(bank, config, said):
    with refused("invalid_spec", said) as caught:
        bank.add("quotes", QUOTE | {"/symbols": {"get": operation("get symbols")}}, operations={"quote": config})

    assert caught.value.message.count(" names `") == 1
