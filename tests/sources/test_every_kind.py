"""One catalog with a source of every kind, under one policy."""

import pytest

from tests.support.bank import operation, parameter, refused, spec
from tests.support.graph_server import GraphServer
from tests.support.mcp_server import McpServer, text, tool
from tests.support.provider import reply

POLICY = """
@id("advisors-read") permit (principal in Role::"advisor", action, resource)
when { resource has effect && resource.effect == "read" };
"""
CALLS = {
    "list card transactions": ("cards/listTransactions", {"card": "k1"}, {"total": 3}),
    "look up a customer": ("core/customer", {"id": "c1", "fields": "name"}, {"name": "Ada Quill"}),
    "search complaints": ("support/search_complaints", {"words": "fee"}, {"open": 2}),
    "get a mortgage offer": ("loans/getMortgageOffer", {"id": "m1"}, {"years": 25}),
    "opening hours of a branch": ("branches/getHours", {"code": "b1"}, {"opens": "09:00"}),
}


def write_sources(bank, graph, mcp, *, broken):
    """Write the five sources. Each breaks its callers in a way of its own."""
    inputs = [parameter("card", required=True), parameter("month", required=broken)]
    cards = {"/transactions": {"get": operation("listTransactions", *inputs, summary="List card transactions")}}
    bank.write("apis/cards.json", spec(cards))

    if broken:
        graph.schema = graph.schema.replace("customer(id: ID!)", "customer(id: ID!, realm: String!)")

    mcp.tools = [
        tool("search_complaints", "Search complaints.", ["words"], words="array" if broken else "string"),
        tool("close_complaint", "Close a complaint.", hints={"readOnlyHint": True}),
    ]

    request = {"method": "GET", "url": f"{bank.provider('loans').origin}/offers/:id"}
    example = {"code": 200, "body": '{"years": "twenty"}' if broken else '{"years": 20}'}
    about = {"name": "Loans", "schema": "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"}
    items = [{"name": "Get mortgage offer", "request": request, "response": [example]}]
    bank.write("apis/loans.json", {"info": about, "item": items})

    hours = {"id": "getHours", "summary": "Opening hours of a branch", "reply": {"opens": 9 if broken else "08:30"}}
    manifests = {
        "cards": {"spec": "cards.json", "server": bank.provider("cards").origin},
        "core": {"spec": graph.url},
        "support": {"spec": mcp.url, "operations": {"search_complaints": {"effect": "read"}}},
        "loans": {"spec": "loans.json"},
        "branches": {"endpoints": {"GET /branches/{code}": hours}, "server": bank.provider("branches").origin},
    }
    for name, keys in manifests.items():
        shared = {"credential": f"file:{bank.write(f'keys/{name}', f'key-of-{name}')}", "auth": "bearer"}
        bank.write(
            f"apis/{name}.yaml", {"name": name, "allow_http": True, "publish_safe_changes": True} | shared | keys
        )


@pytest.mark.slow
def test_every_kind_is_found_called_and_synced_under_one_policy(bank):
    graph, mcp = GraphServer(bank.provider("core")), McpServer(bank.provider("support"), streams=True)
    mcp.result = text('{"open": 2}')
    for name, data in {"cards": {"total": 3}, "loans": {"years": 25}, "branches": {"opens": "09:00"}}.items():
        bank.provider(name).answers(reply(data))
    bank.prod(POLICY)
    write_sources(bank, graph, mcp, broken=False)
    bank.approved(bank.router.onboard(bank.folder / "apis", actor="admin"))
    advisor, stranger = bank.toolbox(roles={"advisor"}), bank.toolbox("stranger")

    for intent, (name, arguments, data) in CALLS.items():
        api = name.partition("/")[0]
        requests = bank.provider(api).requests
        assert advisor.find(intent).candidates[0].operation.id == name
        assert next(iter(arguments)) in advisor.describe(name).text
        assert advisor.call_api(name, arguments).data == data
        assert requests[-1].headers["Authorization"] == f"Bearer key-of-{api}"
        assert "ok" in {record.outcome for record in bank.records(operation=name)}
        sent = len(requests)
        assert not stranger.find(intent).candidates
        with refused("unknown_operation"):
            stranger.call_api(name, arguments)
        assert len(requests) == sent
    for write in ("support/close_complaint", "core/getStatementByPost"):
        with refused("unknown_operation"):
            advisor.call_api(write, {})
    assert [source.status for source in bank.router.sync(actor="cron").sources] == ["unchanged"] * 5

    write_sources(bank, graph, mcp, broken=True)
    synced = {source.api: source for source in bank.router.sync(actor="cron").sources}

    for name, *_ in CALLS.values():
        source = synced[name.partition("/")[0]]
        (item,) = bank.router.review.show(source.proposal).items
        assert (source.status, item.level) == ("pending", "breaking")
        assert list(item.impact.agents.values()) == [("advisor",)]
        assert {served.version for served in bank.router.operations(source.api)} == {1}
        bank.approved(source)
        assert {served.version for served in bank.router.operations(source.api)} == {2}
    for name, arguments, _ in list(CALLS.values())[:3]:
        with refused("invalid_arguments"):
            advisor.call_api(name, arguments)
    for name, arguments, _ in list(CALLS.values())[3:]:
        assert advisor.call_api(name, arguments).notes
