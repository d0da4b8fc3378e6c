"""A mistake in a manifest is named at onboarding."""

import pytest

from tests.support.bank import QUOTE, operation, parameter, refused
from tests.support.provider import reply


def providing(**changes):
    mapping = {"arguments": {"symbol": "{ticker}"}, "result": {"price": "c"}, **changes}
    return {"operations": {"quote": {"provides": {"PriceTick": mapping}}}}


@pytest.mark.parametrize(
    ("manifest", "mentions"),
    [
        ({"rate_limit": ["1/day"]}, "Did you mean 'rate_limits'"),
        ({"sunset": "03/04/2031"}, "year-month-day"),
        ({"sunset": 0}, "year-month-day"),
        ({"spec_sha256": "abc"}, "64 hexadecimal"),
        ({"schedule": "nightly"}, "five cron fields"),
        ({"ownr": None}, "`ownr`"),
        ({"rate_limits": ["often"]}, "60/minute"),
        ({"cost_per_request": "0,002 EUR"}, "decimal point"),
        ({"server": "https://user:pw@host.example"}, "password"),
        ({"server": "https://host.example:port"}, "server"),
        ({"operations": {"GET /qoute": {}}}, "Did you mean 'GET /quote'"),
        ({"operations": {"quote": {}, "get /quote": {}}}, "two entries"),
        ({"operations": {"quote": {"efect": "read"}}}, "efect"),
        ({"operations": {"quote": {"provides": {"PriceTic": {"result": {}}}}}}, "Did you mean 'PriceTick'"),
        (providing(result={"price": "c..d"}), "`c..d` is not valid JMESPath"),
        (providing(result={"price": "tonumber(c)"}), "no function `tonumber`"),
        (providing(result={"prise": "c"}), "`prise`"),
        (providing(arguments={"symbol": "{tickr}"}), "{tickr}"),
        (providing(arguments={"symbol": "{ticker|loud}"}), "unknown filter"),
        (providing(arguments={"symbl": "{ticker}"}), "`symbl`"),
        (providing(arguments={}), "must give `symbol`"),
        ({"failures": [{"kind": "no_data"}]}, "`when`"),
        (providing(result={"price": "input('tickr')"}), "input('tickr')"),
        ({"bind": {"symbol": "{caller.tenant"}}, "malformed"),
        ({"operations": {"quote": {"facts": {"s": {"string": "symbl"}}}}}, "Did you mean 'symbol'"),
        ({"bind": {"symbl": "x"}}, "`symbl`"),
        ({"bind": {"symbol": "{tenant}"}}, "caller.NAME"),
        ({"delivers": ["Pricetick"]}, "Did you mean 'PriceTick'"),
        ({"facts": {"amount": {"money": "body.amount"}}}, "currency"),
    ],
)
def test_mistake_is_named(bank, manifest, mentions):
    with refused("invalid_spec", "manifest.yaml", mentions):
        bank.add("quotes", QUOTE, **manifest)

    assert bank.router.apis() == []


def test_key_written_twice_is_refused(bank):
    bank.source("quotes", QUOTE)
    file = bank.write("apis/quotes/manifest.yaml", "name: quotes\nspec: spec.json\nowner: a\nowner: b\n")

    with refused("invalid_spec", "owner", "line 4"):
        bank.router.onboard(file)


def test_other_spellings_are_the_same_version(bank):
    bank.add(
        "quotes", QUOTE, rate_limits=["60/minute"], cost_per_request="0.5 EUR", deprecated=False, data_delay="1 hour"
    )

    again = bank.source(
        "quotes", QUOTE, rate_limits="60 per min", cost_per_request="€0.50", deprecated="false", data_delay="60 min"
    )

    assert not bank.router.onboard(again).apis[0].changed


def test_what_would_stop_a_call_is_a_warning(bank):
    report = bank.router.onboard(bank.source("quotes", QUOTE, server=None, domain="Marketdata", credential="env:K"))

    said = " ".join(report.apis[0].warnings)
    assert "Did you mean 'MarketData'" in said
    assert "no server" in said
    assert "where a credential goes" in said


@pytest.mark.parametrize(
    ("environment", "manifest", "warned"),
    [
        ("prod", {}, True),
        ("prod", {"allow_http": True}, False),
        ("prod", {"server": "https://quotes.example"}, False),
        ("dev", {}, False),
    ],
)
def test_a_server_that_would_be_denied_for_plain_http_is_a_warning(bank, environment, manifest, warned):
    bank.configure(f'environment = "{environment}"')

    report = bank.router.onboard(bank.source("quotes", QUOTE, **manifest), actor="admin")

    assert ("allow_http" in " ".join(report.apis[0].warnings)) == warned


def test_binding_to_an_extension_that_an_operation_lacks_is_a_warning(bank):
    needed, optional = parameter("x-v", "header", required=True), parameter("x-v", "header")
    operations = {
        "has": operation("has", needed, **{"x-version": "2"}),
        "lacks": operation("lacks", needed),
        "optional": operation("optional", optional),
        "own": operation("own", needed),
        "undeclared": operation("undeclared"),
        "always": operation("always"),
    }
    own = {"own": {"bind": {"x-v": "1"}}, "always": {"bind": {"header.X-Tier": "t{operation.x-tier}"}}}
    paths = {f"/{name}": {"get": one} for name, one in operations.items()}

    report = bank.router.onboard(bank.source("cdr", paths, bind={"x-v": "{operation.x-version}"}, operations=own))

    lacks, always = report.apis[0].warnings
    assert all(words in lacks for words in ("GET /lacks", "`x-v`", "`x-version`"))
    assert all(words in always for words in ("GET /always", "`x-tier`"))
    for name in ("has", "optional", "own", "undeclared"):
        assert bank.tools.call_api(f"cdr/{name}", {}).status == 200
    for name in ("lacks", "always"):
        with refused("invalid_settings"):
            bank.tools.call_api(f"cdr/{name}", {})


@pytest.mark.parametrize(
    ("schema", "manifest", "sent"),
    [
        ({"type": "string"}, {"auth": "query:mode", "credential": "env:KEY"}, "the-key"),
        ({"allOf": [{"enum": ["live"]}]}, {}, "live"),
        ({"enum": 3}, {}, "3"),
    ],
)
def test_mapping_need_not_give_what_a_call_fills_in(bank, monkeypatch, schema, manifest, sent):
    monkeypatch.setenv("KEY", "the-key")
    mode = parameter("mode", required=True) | {"schema": schema}
    paths = {"/quote": {"get": operation("quote", parameter("symbol"), mode)}}
    provider = bank.add("quotes", paths, **providing(), **manifest).answers(reply({"c": 1}))

    bank.tools.call_api("PriceTick", {"ticker": "A"})

    assert provider.requests[0].query == {"symbol": "A", "mode": sent}
