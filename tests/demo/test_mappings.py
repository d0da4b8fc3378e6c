"""Every shipped mapping gives the right values, through the real router against its simulator."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
import yaml

from router.exact import exactjson
from router.runtime.resources import shipped

pytestmark = pytest.mark.slow

AAPL = {"ticker": "AAPL"}
MAPPED = {
    "PriceTick": ["alphavantage", "benzinga", "bloomberg", "finnhub", "fmp"],
    "Headlines": ["alphavantage", "benzinga", "finnhub", "fmp", "marketaux", "newsapi", "tickertick"],
    "Sentiment": ["alphavantage", "marketaux"],
    "BalanceSheet": ["alphavantage", "fmp"],
    "InstitutionalData": ["finnhub"],
    "SymbolSearch": ["alphavantage", "finnhub", "fmp", "marketaux", "tickertick"],
    "FxRate": ["alphavantage", "fmp"],
    "CustomerSearch": ["corebank"],
    "CustomerAccounts": ["corebank"],
    "Holdings": ["corebank"],
    "AccountBalance": ["corebank"],
    "Transactions": ["corebank"],
}


def moment(value):
    """A result's time, for comparing as an instant."""
    return value and datetime.fromisoformat(exactjson.plain(value)).astimezone(UTC)


def day(value):
    return date.fromisoformat(exactjson.plain(value))


def test_no_shipped_mapping_goes_untested(providers):
    manifests = [yaml.safe_load(file.read_bytes()) for file in shipped("specs").glob("*/manifest.yaml")]
    declared = {
        (capability, manifest["name"])
        for manifest in manifests
        if not manifest.get("deprecated")
        for operation in manifest["operations"].values()
        for capability in operation.get("provides", ())
    }

    assert declared == {(capability, name) for capability, names in MAPPED.items() for name in names}
    assert {manifest["name"] for manifest in manifests} == set(providers.names)


@pytest.mark.parametrize("name", MAPPED["PriceTick"])
def test_price(tools_for, providers, name):
    tick = tools_for(name).call_api("PriceTick", {"ticker": "aapl"}).data

    times = {
        "finnhub": providers.now,
        "fmp": providers.now,
        "benzinga": providers.now - timedelta(minutes=15),
    }
    assert tick["price"] == Decimal("227.52")
    assert tick["previous_close"] == (None if name in ("benzinga", "bloomberg") else Decimal("225.10"))
    assert moment(tick["as_of"]) == times.get(name)


@pytest.mark.parametrize("name", MAPPED["Headlines"])
def test_headlines(tools_for, providers, name):
    stories = tools_for(name).call_api("Headlines", AAPL).data

    newest = stories[0]
    sources = {
        "alphavantage": None,
        "benzinga": "Benzinga",
        "marketaux": "news.example",
        "tickertick": "news.example",
    }
    zone_is_known = name not in ("alphavantage", "fmp")
    assert len(stories) == 3
    assert newest["title"] == "[simulated] Apple Inc. raises its outlook"
    assert newest["url"] == "https://news.example/aapl/1"
    assert newest["source"] == sources.get(name, "Simulated Wire")
    assert newest["summary"] == (None if name == "alphavantage" else "An invented story about AAPL.")
    assert moment(newest["published_at"]) == (providers.now - timedelta(hours=1) if zone_is_known else None)


@pytest.mark.parametrize("name", MAPPED["Sentiment"])
def test_sentiment_counts_only_the_company_asked_about(tools_for, name):
    assert tools_for(name).call_api("Sentiment", AAPL).data == {"score": Decimal("0.2"), "articles": 3}


@pytest.mark.parametrize("name", MAPPED["BalanceSheet"])
def test_balance_sheet(tools_for, providers, name):
    sheet = tools_for(name).call_api("BalanceSheet", AAPL).data

    assert day(sheet.pop("period_end")) == date(providers.now.year - 1, 12, 31)
    assert sheet == {
        "total_assets": 360_000_000_000,
        "total_liabilities": 290_000_000_000,
        "total_equity": 70_000_000_000,
        "currency": "USD",
    }


def test_a_figure_given_as_the_word_none_is_null(tools_for):
    sheet = tools_for("alphavantage").call_api("BalanceSheet", {"ticker": "SAP.DE"}).data

    assert (sheet["total_assets"], sheet["total_equity"], sheet["currency"]) == (74_000_000_000, None, "EUR")


def test_institutional_holders(tools_for, providers):
    _, seller = tools_for("finnhub").call_api("InstitutionalData", AAPL).data

    assert day(seller.pop("filed_on")) == date(providers.now.year - 1, 12, 31)
    assert seller == {"holder": "Sample Pension Trust", "shares": 410_000_000, "change": -950_000}


@pytest.mark.parametrize("name", MAPPED["SymbolSearch"])
def test_symbol_search(tools_for, name):
    matches = tools_for(name).call_api("SymbolSearch", {"company_name": "Microsoft Corp"}).data

    assert matches == [{"ticker": "MSFT", "name": "Microsoft Corp."}]


@pytest.mark.parametrize("name", MAPPED["FxRate"])
def test_exchange_rate(tools_for, providers, name):
    rate = tools_for(name).call_api("FxRate", {"base": "gbp", "quote": "USD"}).data

    assert (rate["rate"], moment(rate["as_of"])) == (Decimal("1.25"), providers.now)


def test_a_name_leads_to_accounts_and_their_money(tools_for, providers):
    tools = tools_for("corebank")

    [customer] = tools.call_api("CustomerSearch", {"customer_name": "maria"}).data
    current, _ = tools.call_api("CustomerAccounts", {"customer_id": customer["customer_id"]}).data
    account = {"account_id": current["account_id"]}
    balance = tools.call_api("AccountBalance", account).data
    entries = tools.call_api("Transactions", account).data

    assert customer == {"customer_id": "c42", "name": "Maria Okafor", "segment": "private"}
    assert current == {
        "account_id": "a1001",
        "type": "current",
        "iban": "GB00DEMO00000000001001",
        "currency": "GBP",
    }
    assert (balance["balance"], balance["currency"]) == (Decimal("9957.90"), "GBP")
    assert moment(balance["as_of"]) == providers.now
    assert sum(entry["amount"] for entry in entries) == balance["balance"]


def test_transactions_since_a_day(tools_for, providers):
    since = providers.now.date() - timedelta(days=2)

    [entry] = tools_for("corebank").call_api("Transactions", {"account_id": "a1001", "since": str(since)}).data

    assert day(entry.pop("booked_on")) == since
    assert entry == {
        "transaction_id": "a1001-t2",
        "amount": Decimal("-42.10"),
        "currency": "GBP",
        "description": "Card purchase",
        "counterparty": None,
        "status": None,
    }


def test_holdings_feed_prices(tools_for):
    tools = tools_for("corebank", "finnhub")

    holdings = tools.call_api("Holdings", {"customer_id": "c42"}).data
    prices = [tools.call_api("PriceTick", {"ticker": each["ticker"]}).data["price"] for each in holdings]

    assert holdings[2] == {
        "ticker": "NVDA",
        "quantity": Decimal("15.5"),
        "average_cost": Decimal("88.10"),
        "currency": "USD",
    }
    assert prices == [Decimal("227.52"), Decimal("431.07"), Decimal("138.25")]


@pytest.mark.parametrize(
    ("operation", "arguments", "key"),
    [
        ("finnhub/news-sentiment", {"symbol": "AAPL"}, "sentiment"),
        ("finnhub/financials", {"symbol": "AAPL", "statement": "bs", "freq": "annual"}, "financials"),
        ("finnhub/forex-rates", {"base": "USD"}, "quote"),
        ("finnhub/market-news", {"category": "general"}, 0),
        ("benzinga/balanceSheet", {"symbols": "AAPL"}, "ok"),
        ("newsapi/topHeadlines", {"country": "us"}, "articles"),
        ("corebank/getCustomer", {"customerId": "c42"}, "name"),
        ("corebank/listAllAccounts", {"limit": 3}, "nextCursor"),
    ],
)
def test_an_operation_without_a_mapping_answers_in_its_own_shape(tools_for, operation, arguments, key):
    assert tools_for(operation.partition("/")[0]).call_api(operation, arguments).data[key]
