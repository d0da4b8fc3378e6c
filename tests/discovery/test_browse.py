"""The catalog by domain and API, for when search fails."""

import json

import pytest

from tests.support.bank import QUOTE, operation, refused

MANY = {f"/p{n}": {"get": operation(f"p{n}", summary=f"Item {n}")} for n in range(100)}


def test_domains_lead_to_apis_and_apis_to_operations(bank):
    bank.add("quotes", QUOTE, domain="MarketData")
    bank.add("wire", {"/news": {"get": operation("news", summary="Headlines")}}, domain="News")

    domains, apis, operations = (bank.tools.browse(**level) for level in ({}, {"domain": "News"}, {"api": "wire"}))

    assert (domains.kind, set(domains.items), domains.next_offset) == ("domains", {"MarketData", "News"}, None)
    assert (apis.kind, apis.items) == ("apis", {"wire": "Test"})
    assert (operations.kind, operations.items) == ("operations", {"wire/news": "Headlines"})


def test_an_api_that_fits_no_domain_can_be_reached(bank):
    bank.add("odd", {"/zork": {"get": operation("zork")}})

    (domain,) = bank.tools.browse().items

    assert list(bank.tools.browse(domain=domain).items) == ["odd"]


def test_pages_hold_each_operation_once(bank):
    bank.add("big", MANY)

    first = bank.tools.browse(api="big")
    last = bank.tools.browse(api="big", offset=first.next_offset)

    assert (len(first.items), last.next_offset) == (50, None)
    assert sorted([*first.items, *last.items]) == sorted(one.id for one in bank.router.operations())
    assert bank.tools.browse(api="big", offset=100).items == {}


def test_it_lists_only_what_find_could_return(bank):
    bank.add("quotes", QUOTE | {"/old": {"get": operation("old", deprecated=True)}}, domain="MarketData")
    bank.add("elsewhere", QUOTE, domain="MarketData", allowed_environments=["prod"])
    bank.add("wire", {"/news": {"get": operation("news")}}, domain="News", allowed_environments=["prod"])

    assert list(bank.tools.browse().items) == ["MarketData"]
    assert list(bank.tools.browse(domain="MarketData").items) == ["quotes"]
    assert list(bank.tools.browse(api="quotes").items) == ["quotes/quote"]
    assert bank.tools.browse(api="elsewhere").items == {}


def test_an_empty_catalog_has_no_domains(bank):
    assert bank.tools.browse().items == {}


@pytest.mark.parametrize(
    ("options", "mentions"),
    [({"offset": -1}, "offset"), ({"offset": "5"}, "offset"), ({"domain": "Newz"}, "News"), ({"api": "fmq"}, "no API")],
)
def test_a_bad_argument_is_named(tools, options, mentions):
    with refused("invalid_arguments", mentions):
        tools.browse(**options)


def test_the_command_says_how_to_get_the_next_page(bank, cli):
    bank.add("big", MANY)

    status, output, errors = cli("browse", "--api", "big")
    last = json.loads(cli("browse", "--api", "big", "--offset", 50, "--json")[1])

    assert (status, output.count("big/p"), "--offset 50" in errors) == (0, 50, True)
    assert (len(last["items"]), last["next_offset"]) == (50, None)
