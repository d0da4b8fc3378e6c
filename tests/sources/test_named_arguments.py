"""What GraphQL and MCP sources share: how their URLs are recognised, and arguments that go by name."""

from decimal import Decimal

import pytest

from router import Router
from tests.support.bank import EVERYONE, QUOTE, refused, spec
from tests.support.graph_server import GraphServer
from tests.support.mcp_server import McpServer, answer, text, tool
from tests.support.provider import reply
from tests.support.server import serving

ASK_FIRST = '@id("ask") forbid (principal, action == Action::"call_unattended", resource);'


def add(bank, name, url, **keys):
    manifest = bank.write(f"{name}.yaml", {"name": name, "spec": url, "allow_http": True, **keys})
    bank.approved(bank.router.onboard(manifest, actor="admin"))


@pytest.fixture
def crm(bank):
    kinds = {"amount": "number", "body": "string", "payee": {"properties": {"branch": {"type": "integer"}}}}
    currency = {"type": ["string", "null"], "default": "GBP"}
    return McpServer(bank.provider("crm"), tool("refund", "Refund a fee.", ["currency"], currency=currency, **kinds))


@pytest.mark.parametrize("ending", ["mcp", "graphql"])
def test_a_spec_is_read_as_one_whatever_its_url_ends_in(bank, monkeypatch, ending):
    monkeypatch.setenv("BANK_KEY", "secret-key-123")
    host = bank.provider("specs").answers(reply(spec(QUOTE, servers=[{"url": bank.provider("quotes").origin}])))
    url = f"{host.origin}/specs/{ending}"

    bank.router.onboard(url, name="bare")
    add(bank, "named", url, credential="env:BANK_KEY", auth="bearer")

    assert {one.id for api in ("bare", "named") for one in bank.router.operations(api)} == {"bare/quote", "named/quote"}
    assert len(host.requests) == 2
    assert [source.status for source in bank.router.sync().sources] == ["unchanged"] * 2
    for given, words in [(reply(status=503), "HTTP 503"), (reply("openapi: 3.0.3\npaths: [\n"), "line")]:
        host.answers(given)
        with refused("invalid_spec", words):
            add(bank, "named", url, credential="env:BANK_KEY", auth="bearer")
    assert {(one.method, one.headers["Authorization"]) for one in host.requests} == {("GET", None)}


def test_an_argument_is_read_as_meant_but_not_the_fields_inside_it(bank, crm):
    add(bank, "crm", crm.url)

    bank.tools.call_api("crm/refund", {"amount": "2.50", "body": 7, "payee": '{"branch": 1}'})
    bank.tools.call_api("crm/refund", {"currency": None})

    assert [one.json["params"]["arguments"] for one in crm.calls] == [
        {"amount": Decimal("2.50"), "body": "7", "payee": {"branch": 1}, "currency": "GBP"},
        {"currency": None},
    ]
    for arguments in ({"amount": "1e3"}, {"payee": {"branch": "1"}}):
        with refused("invalid_arguments"):
            bank.tools.call_api("crm/refund", arguments)


@pytest.mark.parametrize("name", ["body", "query.body"])
def test_an_argument_called_body_is_one_like_any_other(bank, crm, name):
    rude = 'when { context.facts has words && context.facts.words == "No" };'
    bank.prod(EVERYONE, '@id("polite") forbid (principal, action == Action::"call", resource) ' + rude)
    add(bank, "crm", crm.url, operations={"refund": {"facts": {"words": {"string": "body", "optional": True}}}})
    add(bank, "fixed", crm.url, bind={name: "Sorry"})

    assert "  body?: string" in bank.tools.describe("crm/refund").text
    assert "body" not in bank.tools.describe("fixed/refund").text
    with refused("denied"):
        bank.tools.call_api("crm/refund", {name: "No"})
    with refused("invalid_arguments", "set by the router"):
        bank.tools.call_api("fixed/refund", {name: "No"})
    bank.tools.call_api("crm/refund", {name: "Yes"})
    bank.tools.call_api("fixed/refund", {})
    assert [one.json["params"]["arguments"]["body"] for one in crm.calls] == ["Yes", "Sorry"]


@pytest.mark.parametrize("status", [400, 404])
def test_a_tool_that_has_run_is_not_taken_for_a_lost_session(bank, crm, status):
    add(bank, "crm", crm.url)
    failed = text("The trading session is closed.", isError=True)
    crm.result = lambda handler: reply(answer(handler, result=failed), status)(handler)

    with refused("outcome_unknown"):
        bank.tools.call_api("crm/refund", {"amount": 5})
    assert len(crm.calls) == 1


@pytest.mark.slow
def test_an_approved_write_is_sent_once_as_it_was_shown_after_a_restart(bank, crm):
    graph = GraphServer(bank.provider("core"))
    graph.schema = graph.schema.replace("(body: String)", "(months: Int)")
    bank.prod(EVERYONE, ASK_FIRST)
    add(bank, "crm", crm.url)
    add(bank, "core", graph.url)
    asked = len(graph.provider.requests)

    for name, argument in [("crm/refund", "amount"), ("core/getStatementByPost", "months")]:
        with refused("approval_required") as held:
            bank.tools.call_api(name, {argument: "25"})
        approval = held.value.approval_id
        assert bank.router.approvals.show(approval, actor="reviewer").request["arguments"][argument] == 25
        bank.router.approvals.approve(approval, actor="reviewer")
        bank.restart()
        with serving(bank.router) as served, Router.connect(served.url, served.token("agent", name="advisor")) as far:
            assert far.toolbox().resume(approval).data
        with refused("denied", "is used"):
            bank.tools.resume(approval)

    assert [one.json["params"]["arguments"]["amount"] for one in crm.calls] == [25]
    assert [one.json["variables"] for one in graph.provider.requests[asked:]] == [{"months": 25}]


@pytest.mark.slow
@pytest.mark.parametrize(("takes", "is_inferred"), [("", True), ("(venue: String!)", False)])
def test_a_mapping_is_inferred_only_from_fields_that_a_call_gives(bank, takes, is_inferred):
    graph = GraphServer(bank.provider("market"))
    graph.schema = f"""
    type Quote {{ symbol: String! "The latest price." price{takes}: Float! currency: String! timestamp: DateTime! }}
    scalar DateTime
    type Query {{ "Get a stock quote." quote(symbol: String!): Quote }}
    """
    graph.root = {"quote": {"symbol": "A", "price": 1.5, "currency": "USD", "timestamp": "2031-03-04T12:00:00Z"}}

    add(bank, "market", graph.url, infer=True)

    assert bool(bank.router.operations("market")[0].provides) == is_inferred
