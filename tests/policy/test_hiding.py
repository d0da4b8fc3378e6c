"""What a caller may not discover shows nowhere."""

import pytest

from router import RouterError
from router.exact import exactjson
from tests.support.bank import EVERYONE, PRICE_TICK, QUOTE, operation, parameter, refused
from tests.support.embeddings import knowing
from tests.support.provider import reply

HIDE = '@id("hide") forbid (principal, action, resource in Api::"covert") unless { principal in Role::"insider" };'
HIDE_LIST = 'forbid (principal, action == Action::"discover", resource == Operation::"shop/listOrders");'
TICKS = {"operations": {"quote": {"provides": PRICE_TICK}}}
ORDER = {"type": "object", "properties": {"orderId": {"type": "string"}}}
LISTED = {"description": "OK", "content": {"application/json": {"schema": {"type": "array", "items": ORDER}}}}
SHOP = {
    "/orders": {"get": operation("listOrders", summary="List orders", responses={"200": LISTED})},
    "/orders/{orderId}/refund": {"post": operation("refund", parameter("orderId", "path"), summary="Give a refund")},
}


def said(action):
    """All that the caller gets, as text."""
    try:
        return exactjson.text(action())
    except RouterError as error:
        return exactjson.text(error.to_dict() | {"audit_id": None})


def found(tools, *intent, **more):
    return [candidate.operation.id for candidate in tools.find(*intent, **more).candidates]


@pytest.fixture
def market(bank):
    covert = TICKS | {"cost_per_request": "0 USD", "domain": "Skunkworks"}
    bank.prod(EVERYONE, HIDE, covert=(QUOTE, covert), plain=(QUOTE, TICKS | {"domain": "MarketData"}))
    bank.provider("plain").answers(reply(status=404))
    bank.provider("covert").answers(reply(status=404))
    return bank


def test_no_tool_names_a_hidden_operation(market):
    uses = [
        lambda tools: tools.find("latest price", explain=True),
        lambda tools: tools.find("latest price", domain="MarketData", explain=True),
        lambda tools: tools.find("", delivers="PriceTick"),
        lambda tools: tools.browse(),
        lambda tools: tools.describe("PriceTick"),
        lambda tools: tools.call_api("PriceTick", {"ticker": "A"}, max_latency_ms=1),
        lambda tools: tools.dry_run("PriceTick", {"ticker": "A"}),
        lambda tools: tools.call_api("PriceTick", {"ticker": "A"}),
    ]

    def telling(tools):
        texts = [said(lambda use=use: use(tools)) for use in uses]
        return ["covert" in text or "Skunkworks" in text for text in texts]

    assert not any(telling(market.tools))
    assert market.provider("covert").requests == []
    assert all(telling(market.toolbox(roles={"insider"})))


def test_hidden_answers_just_as_absent_does(bank):
    def answers():
        tools = bank.tools
        names = ["covert/quote", "covert@1/quote", "covert/quot", "PriceTick"]
        return [
            *(said(lambda use=use, name=name: use(name)) for use in (tools.describe, tools.dry_run) for name in names),
            *(said(lambda name=name: tools.call_api(name, {"ticker": "A"})) for name in names),
            said(lambda: tools.browse(api="covert")),
            said(lambda: tools.browse(domain="Skunkworks")),
            said(lambda: tools.find("price", api="covert").candidates),
        ]

    bank.prod(EVERYONE, HIDE, shop=SHOP)
    absent = answers()
    bank.prod(covert=(QUOTE, TICKS | {"domain": "Skunkworks"}))

    assert answers() == absent


def test_the_record_names_what_was_hidden(market):
    with refused("unknown_operation") as caught:
        market.tools.call_api("covert/quote", {"symbol": "A"})
    market.tools.find("latest price")

    [refusal] = market.records(call_id=caught.value.audit_id)
    assert refusal.details["decisions"]["covert/quote"]["rules"] == ["hide"]
    assert market.records(kind="find")[0].details["hidden"] == ["covert/quote"]


def test_a_hidden_prerequisite_is_not_offered(bank):
    bank.prod(EVERYONE, shop=SHOP)
    assert found(bank.tools, "give a refund") == ["shop/refund", "shop/listOrders"]

    bank.prod(EVERYONE, HIDE_LIST)

    assert found(bank.tools, "give a refund") == ["shop/refund"]
    assert list(bank.tools.browse(api="shop").items) == ["shop/refund"]
    assert "Did you mean 'shop/listOrders'" not in said(lambda: bank.tools.describe("shop/listOrder"))


def test_an_alias_or_an_old_version_gets_round_no_rule(bank):
    bank.prod(EVERYONE, 'forbid (principal, action, resource) when { resource.path like "/admin/*" };', quotes=QUOTE)
    bank.prod(quotes={"/quote": {"get": operation("price")}})
    assert bank.tools.call_api("quotes/price").status == 200

    bank.prod(quotes={"/admin/quote": {"get": operation("price")}})

    for name in ("quotes/quote", "quotes/price", "quotes@1/quote", "quotes@2/price"):
        with refused("unknown_operation"):
            bank.tools.call_api(name)


def test_an_old_version_of_a_deprecated_operation_is_deprecated_to_policy(bank):
    rule = '@id("old") forbid (principal, action == Action::"call", resource) when { resource.deprecated };'
    bank.prod(EVERYONE, rule, quotes=QUOTE)
    bank.prod(quotes=(QUOTE, {"deprecated": True}))

    with refused("denied", "old"):
        bank.tools.call_api("quotes@1/quote", {"symbol": "A"})


@pytest.mark.parametrize("vectors", [False, True])
def test_a_caller_who_sees_one_api_of_many_finds_it(bank, monkeypatch, vectors):
    settings = ""
    if vectors:
        monkeypatch.delenv("ROUTER_SEARCH_MODEL")
        origin = bank.provider("embeddings").answers(knowing(["giraffe", "camelopard"], ["penguin"])).origin
        settings = f'[search]\nmodel = "small"\nbase_url = "{origin}/v1"'
    crowd = {f"/g{n}": {"get": operation(f"g{n}", summary=f"Giraffe okapi {n}")} for n in range(70)}
    mine = {
        "/a": {"get": operation("a", summary="Sightings in the park of a giraffe or another tall animal")},
        "/b": {"get": operation("b", summary="Penguin")},
    }
    rule = 'permit (principal, action, resource in Api::"mine");'
    bank.prod(rule, settings=settings, mine=mine, first=crowd, second=crowd, third=crowd)

    assert found(bank.tools, "camelopard" if vectors else "giraffe", limit=1) == ["mine/a"]
    assert sorted(found(bank.tools, ["giraffe", "penguin"])) == ["mine/a", "mine/b"]
    if not vectors:
        assert found(bank.tools, "okapi") == found(bank.tools, "wombat") == []


def test_outside_dev_nothing_is_permitted_until_rules_are_loaded(bank):
    bank.prod(quotes=(QUOTE, TICKS))

    assert (found(bank.tools, "latest price"), bank.tools.browse().items) == ([], {})
    for name in ("quotes/quote", "quotes/absent", "PriceTick"):
        with refused("denied", "router policy load"):
            bank.tools.call_api(name, {"ticker": "A"})
