"""Where a request may go. `elsewhere` is a second loopback server, which must hear nothing."""

from contextlib import suppress

import pytest

from router import RouterError
from tests.support.bank import EVERYONE, PAY, QUOTE, operation, parameter, refused
from tests.support.provider import reply


@pytest.fixture
def elsewhere(bank):
    provider = bank.provider("elsewhere")
    yield provider.origin
    assert provider.requests == []


@pytest.fixture
def add(bank, monkeypatch):
    monkeypatch.setenv("QUOTES_KEY", "the-real-key")

    def add(paths, **manifest):
        config = {"server": f"{bank.provider('api').origin}/v1", "credential": "env:QUOTES_KEY", "auth": "header:X-Key"}
        return bank.add("api", paths, **config | manifest)

    return add


def moved(location, status=307):
    return reply(status=status, headers={"Location": location})


LEAVING = ["{there}/v1/x", "//{there_host}/v1/x", "http://{host}@{there_host}/v1/x", "https://{host}/v1/x"]
LEAVING += ["/admin", "/v1x/y", "../admin", "/v1/%2e%2e/admin", "/v1/..;/admin", "/v1/..%5cadmin", "http://["]


def leaving(provider, there):
    host, there_host = (origin.removeprefix("http://") for origin in (provider.origin, there))
    return [link.format(there=there, host=host, there_host=there_host) for link in LEAVING]


def test_redirect_leaves_neither_origin_nor_base_path(bank, add, elsewhere):
    provider = add(QUOTE)

    for link in leaving(provider, elsewhere):
        provider.answers(moved(link))
        with refused("upstream_failed", "not followed"):
            bank.tools.call_api("api/quote", {"symbol": "A"})

    assert [one.path for one in provider.requests] == ["/v1/quote"] * len(LEAVING)


@pytest.mark.parametrize("place", [{}, {"next": "next"}], ids=["header", "body"])
def test_next_link_leaves_neither_origin_nor_base_path(bank, add, elsewhere, place):
    bank.configure("[gateway]\nbreaker_failures = 99")
    provider = add(QUOTE, operations={"quote": {"pagination": {"style": "link", "items": "items", **place}}})

    for link in leaving(provider, elsewhere):
        provider.answers(reply({"items": [1], "next": link}, headers={"Link": f'<{link}>; rel="next"'}))
        with refused("upstream_failed", "next page") as caught:
            bank.tools.call_api("api/quote", {"symbol": "A"})
        assert caught.value.partial["items"] == [1]

    assert [one.path for one in provider.requests] == ["/v1/quote"] * len(LEAVING)


def test_redirect_inside_the_origin_is_followed_and_recorded(bank, add):
    provider = add(QUOTE).answers(moved("/v1/new?symbol=A"), reply({"c": 1}))

    result = bank.tools.call_api("api/quote", {"symbol": "A"})

    assert (provider.requests[1].target, provider.requests[1].headers["X-Key"]) == ("/v1/new?symbol=A", "the-real-key")
    assert [one.outcome for one in bank.records(call_id=result.audit_id, kind="outcome")] == ["redirected", "ok"]


def test_see_other_is_fetched_with_get(bank, add):
    provider = add({"/search": {"post": operation("search")}}, effect="read").answers(moved("found", 303), reply())

    bank.tools.call_api("api/search")

    assert [(one.method, one.path) for one in provider.requests] == [("POST", "/v1/search"), ("GET", "/v1/found")]


def test_redirects_are_bounded_and_a_write_follows_none(bank, add):
    provider = add(QUOTE | PAY).answers(moved("/v1/again"))

    with refused("outcome_unknown", "redirect"):
        bank.tools.call_api("api/pay", {"body": {}})
    with refused("upstream_failed", "too often"):
        bank.tools.call_api("api/quote", {"symbol": "A"})

    assert [one.method for one in provider.requests] == ["POST"] + ["GET"] * 4


def test_argument_stays_inside_its_path_segment(bank, add, elsewhere):
    provider = add({"/accounts/{id}/balance": {"get": operation("balance", parameter("id", "path"))}})
    values = ["../../admin", elsewhere, "a?b#c", "%2e%2e", "a\\..\\b", "a\r\nHost: b"]

    for value in ("..", ".", ""):
        with refused("invalid_arguments"):
            bank.tools.call_api("api/balance", {"id": value})
    for value in values:
        with suppress(RouterError):
            bank.tools.call_api("api/balance", {"id": value})

    shapes = {(*one.target.split("/")[:3], *one.target.split("/")[4:]) for one in provider.requests}
    assert shapes == {("", "v1", "accounts", "balance")}


@pytest.mark.parametrize("name", ["Authorization", "Proxy-Authorization", "Host", "Cookie", "x-key"])
def test_argument_sets_no_authentication_or_routing_header(bank, add, name):
    auth = "cookie:session" if name == "Cookie" else "header:X-Key"
    provider = add({"/me": {"get": operation("me", parameter(name, "header"))}}, auth=auth)

    for spelling in (name, f"header.{name}"):
        with suppress(RouterError):
            bank.tools.call_api("api/me", {spelling: "session=mine"})
    bank.tools.call_api("api/me")

    assert [one for one in provider.requests if "mine" in str(one.headers)] == []


def test_no_cookie_is_kept_or_shown(bank, add):
    provider = add(QUOTE).answers(reply(headers={"Set-Cookie": "session=u1"}))

    results = [bank.tools.call_api("api/quote", {"symbol": "A"}) for _ in range(2)]

    assert provider.requests[1].headers["Cookie"] is None
    assert "session" not in repr(results)


def test_plain_http_outside_dev_needs_consent(bank):
    bank.prod(EVERYONE, bare=(QUOTE, {"allow_http": False}), agreed=(QUOTE, {"allow_http": True}))

    with refused("denied", "allow_http"):
        bank.tools.call_api("bare/quote", {"symbol": "A"})

    assert bank.provider("bare").requests == []
    assert bank.tools.call_api("agreed/quote", {"symbol": "A"}).status == 200


def test_no_argument_overrides_the_method(bank):
    provider = bank.add("rows", {"/rows": {"get": operation("list", parameter("X-HTTP-Method-Override", "header"))}})

    with refused("invalid_arguments"):
        bank.tools.call_api("rows/list", {"X-HTTP-Method-Override": "DELETE"})

    assert provider.requests == []
