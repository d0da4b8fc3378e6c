"""Each provider's way of failing is recognised for what it is, and the next provider answers."""

import pytest
import yaml

from router import Caller, Router, RouterError
from router.exact import exactjson

pytestmark = pytest.mark.slow

AAPL = {"ticker": "AAPL"}
UNKNOWN = {"ticker": "NOSUCH"}


@pytest.fixture
def first_attempt(tools_for, sources):
    """Call with a dearer provider behind the named one; give how the named one's attempt ended."""

    def call(name, capability):
        backup = "benzinga" if name == "finnhub" else "finnhub"
        file = sources / backup / "manifest.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"cost_per_request": "1 USD"}))
        result = tools_for(name, backup).call_api(capability, AAPL)
        failed, answered = result.attempts
        assert failed.operation.startswith(f"{name}/")
        assert answered.operation == result.operation
        assert result.operation.startswith(f"{backup}/")
        return failed.status, failed.outcome

    return call


def refusal(tools, name, arguments):
    """The status and outcome of each request of a call that fails."""
    with pytest.raises(RouterError) as raised:
        tools.call_api(name, arguments)
    attempts = exactjson.plain(raised.value.attempts)
    return [(attempt["status"], attempt["outcome"]) for attempt in attempts if attempt["sent"]]


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("finnhub", 429),
        ("alphavantage", 200),
        ("fmp", 429),
        ("benzinga", 429),
        ("newsapi", 429),
        ("marketaux", 402),
        ("tickertick", 429),
    ],
)
def test_throttling(providers, first_attempt, name, status):
    providers.throttle(name)

    assert first_attempt(name, "Headlines") == (status, "throttled")


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("finnhub", 401),
        ("alphavantage", 200),
        ("fmp", 401),
        ("benzinga", 401),
        ("newsapi", 401),
        ("marketaux", 401),
    ],
)
def test_a_wrong_key(sources, first_attempt, name, status):
    (sources / name / "demo.key").write_text("not-the-right-one")

    assert first_attempt(name, "Headlines") == (status, "unauthorized")


@pytest.mark.parametrize(
    ("name", "status"),
    [("finnhub", 403), ("alphavantage", 200), ("fmp", 402), ("benzinga", 403), ("marketaux", 403)],
)
def test_an_endpoint_outside_the_plan(providers, first_attempt, name, status):
    providers.restrict(name)

    assert first_attempt(name, "Headlines") == (status, "unauthorized")


def test_bloomberg_reports_an_error_inside_an_ok(providers, first_attempt):
    providers.restrict("bloomberg")

    assert first_attempt("bloomberg", "PriceTick") == (200, "unavailable")


@pytest.mark.parametrize(
    ("capability", "names"),
    [
        ("PriceTick", ["finnhub", "fmp", "alphavantage", "benzinga", "bloomberg"]),
        ("Headlines", ["finnhub", "fmp", "alphavantage", "benzinga", "newsapi", "marketaux", "tickertick"]),
        ("Sentiment", ["alphavantage", "marketaux"]),
        ("BalanceSheet", ["alphavantage", "fmp"]),
        ("InstitutionalData", ["finnhub"]),
    ],
)
def test_an_unknown_symbol_is_no_data_at_every_provider(tools_for, capability, names):
    assert refusal(tools_for(*names), capability, UNKNOWN) == [(200, "no_data")] * len(names)


@pytest.mark.parametrize("operation", ["finnhub/quote", "fmp/quote", "alphavantage/globalQuote"])
def test_an_empty_quote_fails_when_called_directly_too(tools_for, operation):
    tools = tools_for(operation.partition("/")[0])

    assert refusal(tools, operation, {"symbol": "NOSUCH"}) == [(200, "no_data")]


def test_one_barred_symbol_is_not_held_against_the_key(tools_for):
    result = tools_for("fmp", "alphavantage").call_api("PriceTick", {"ticker": "SAP.DE"})

    assert [(each.status, each.outcome) for each in result.attempts] == [(402, "no_data"), (200, "ok")]


def test_alpha_vantage_refuses_a_bad_parameter_with_a_200(tools_for):
    assert refusal(tools_for("alphavantage"), "FxRate", {"base": "XXX", "quote": "USD"}) == [(200, "invalid")]


def test_a_key_that_the_provider_echoes_reaches_neither_the_caller_nor_the_home(tools_for, providers, tmp_path):
    providers.throttle("alphavantage")
    key = providers.key("alphavantage")

    with pytest.raises(RouterError) as raised:
        tools_for("alphavantage").call_api("PriceTick", AAPL)

    assert key not in exactjson.text(raised.value.to_dict())
    files = [file for file in (tmp_path / "home").rglob("*") if file.is_file()]
    assert not [file for file in files if key.encode() in file.read_bytes()]


def test_the_retired_version_is_not_called(tools_for, providers):
    with pytest.raises(RouterError, match="retired on 2025-08-31"):
        tools_for("fmp-v3").call_api("fmp-v3/quote", {"symbol": "AAPL"})

    assert providers.requests("fmp-v3") == []


def test_without_its_sunset_the_retired_version_refuses_a_new_subscription(tools_for, sources):
    file = sources / "fmp-v3" / "manifest.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"sunset": None}))

    assert refusal(tools_for("fmp-v3"), "fmp-v3/quote", {"symbol": "AAPL"}) == [(403, "unauthorized")]


def test_prices_are_tried_cheapest_first_and_never_from_the_retired_or_the_keyless(providers, tmp_path):
    with Router.open(tmp_path / "home") as router:
        router.onboard(providers.write_sources(tmp_path / "sources"))
        with pytest.raises(RouterError) as raised:
            router.toolbox(Caller(agent="tester")).call_api("PriceTick", UNKNOWN)

    sent = [each["operation"] for each in exactjson.plain(raised.value.attempts) if each["sent"]]
    assert sent == ["finnhub/quote", "fmp/quote", "alphavantage/globalQuote", "benzinga/delayedQuote"]
    assert providers.requests("fmp-v3") == providers.requests("bloomberg") == []


def test_alpha_vantage_s_invalid_inputs_are_no_throttling(tools_for):
    tools = tools_for("alphavantage")

    assert refusal(tools, "Headlines", {"ticker": "SAP.DE"}) == [(200, "invalid")]


def test_tickertick_gets_no_sixth_call_in_30_seconds(bank, sources, providers):
    bank.router.onboard(sources / "tickertick" / "manifest.yaml")
    for _ in range(5):
        bank.tools.call_api("Headlines", AAPL)

    assert refusal(bank.tools, "Headlines", AAPL) == []
    assert len(providers.requests("tickertick")) == 5
    bank.clock.advance(seconds=31)
    assert bank.tools.call_api("Headlines", AAPL).operation == "tickertick/feed"


def test_benzinga_is_asked_for_its_teasers(tools_for):
    tools = tools_for("benzinga")

    assert not tools.call_api("benzinga/news", {"tickers": "AAPL"}).data[0]["teaser"]
    assert tools.call_api("Headlines", AAPL).data[0]["summary"]
