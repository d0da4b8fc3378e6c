"""The graph's tools over MCP."""

import pytest

from tests.support.bank import EVERYONE, PAY, QUOTE
from tests.support.mcp_client import Agent
from tests.support.server import serving

HIDE = '@id("guests") forbid (principal in Role::"guest", action, resource) when { resource.effect == "write" };'
ASKED = {
    "dataset_card": {},
    "dataset_schema": {},
    "example_queries": {},
    "find_entities": {"text": "payment"},
    "describe_entity": {"name": "prices/quote"},
    "validate_shacl": {},
    "sparql_query": {"query": "SELECT ?operation { ?operation a r:Operation }"},
}


@pytest.mark.slow
def test_they_show_only_what_the_caller_may_see(bank):
    bank.prod(EVERYONE, HIDE, settings="[mcp]\ngraph_tools = true", prices=QUOTE, hushed=PAY)
    with serving(bank.router) as served:
        staff, guest = Agent(served), Agent(served, name="guest", caller_roles=["guest"])
        seen = {tool: guest.call(tool, **arguments) for tool, arguments in ASKED.items()}

        assert ASKED.keys() <= set(guest.tools())
        assert not any("code" in result for result in seen.values())
        assert "prices/quote" in repr(seen["sparql_query"]) and "hushed" not in repr(seen)
        assert [one["query"] for one in seen["example_queries"]] == [
            one.query for one in bank.tools.graph.example_queries()
        ]
        assert "hushed/pay" in repr(staff.call("sparql_query", **ASKED["sparql_query"]))
        assert guest.call("describe_entity", name="hushed/pay")["code"] == "not_found"
        assert guest.call("sparql_query", query="DELETE WHERE { ?s ?p ?o }")["hint"]
        assert guest.call("find_entities", text=7)["code"] == "invalid_arguments"
    assert bank.records(kind="graph", agent="guest")
