"""MCP, over HTTP and stdio, through real clients."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from tests.support.bank import PAY, QUOTE, Bank
from tests.support.mcp_client import Agent, over_http
from tests.support.provider import hang_up, reply
from tests.support.server import serving

AMOUNT = "12345678901234567.10"
PAYMENT = (
    '{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "call_api", '
    f'"arguments": {{"name": "payments/pay", "arguments": {{"body": {{"amount": {AMOUNT}}}}}}}}}}}'
)
QUOTING = {"name": "prices/quote", "arguments": {"symbol": "ACME"}}
JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("mcp"))
    bank.add_quotes("prices", QUOTE)
    bank.add("payments", PAY)
    yield bank
    bank.close()


@pytest.fixture(scope="module")
def served(shared):
    with serving(shared.router) as served:
        yield served


def call(served, headers, tool, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    result = served.http.post("/mcp", json=message, headers=headers | JSON).json()["result"]
    told = json.loads(result["content"][0]["text"])
    assert result["isError"] == ("code" in told)
    return told


@pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_sdks_client_finds_and_calls(shared, served, mode, protocol):
    prices, headers = shared.provider("prices"), served.headers("agent")
    prices.answers(reply({"c": 187.5}))

    async def talk():
        async with over_http(served, headers, mode) as client:
            assert client.protocol_version == protocol
            assert "find_tools, describe_tool, call_api" in client.instructions
            found = await client.call_tool("find_tools", {"needs": ["latest price"]})
            name = json.loads(found.content[0].text)["candidates"][0]["name"]
            return (await client.list_tools()).tools, await client.call_tool("call_api", QUOTING | {"name": name})

    tools, result = asyncio.run(talk())
    assert json.loads(result.content[0].text)["data"] == {"c": 187.5}
    assert len(tools) == 12
    assert {one.name for one in tools if not one.annotations.read_only_hint} == {
        "call_api",
        "execute",
        "resume",
        "run_code",
    }
    assert all(one.annotations.destructive_hint != one.annotations.read_only_hint for one in tools)
    assert headers["Authorization"].split()[1] not in str(dict(prices.requests[-1].headers))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_that_declares_no_elicitation_writes_unasked(shared, served, mode):
    shared.provider("payments").answers(reply({"id": "p1"}))

    result = Agent(served, mode=mode).call("call_api", name="payments/pay", arguments={"body": {"amount": 1}})

    assert result["data"] == {"id": "p1"}
    assert not shared.records(kind="confirmation")


def test_the_graphs_tools_are_off_by_default(served):
    agent = Agent(served)

    assert not {"dataset_card", "sparql_query"} & set(agent.tools())
    assert "no tool named" in agent.call("dataset_card")["message"]


@pytest.mark.slow
def test_pydantic_ai_finds_reads_and_writes_unasked(shared, served):
    import pydantic_ai
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, _):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("find_tools", {"needs": ["latest price"]})])
        told = messages[-1].parts[0].content
        told = json.loads(told) if isinstance(told, str) else told
        if "candidates" in told:
            return ModelResponse([ToolCallPart("call_api", QUOTING | {"name": told["candidates"][0]["name"]})])
        if "c" in told["data"]:
            payment = {"name": "payments/pay", "arguments": {"body": {"amount": told["data"]["c"]}}}
            return ModelResponse([ToolCallPart("call_api", payment)])
        return ModelResponse([TextPart(told["data"]["id"])])

    shared.provider("prices").answers(reply({"c": 42}))
    payments = shared.provider("payments").answers(reply({"id": "p1"}))
    toolset = MCPToolset(f"{served.url}/mcp", headers=served.headers("agent"))
    assert asyncio.run(pydantic_ai.Agent(FunctionModel(model), toolsets=[toolset]).run("Buy one")).output == "p1"
    assert payments.requests[-1].json == {"amount": 42}


def test_two_callers_at_once_are_each_who_their_token_says(shared, served):
    both = threading.Barrier(2, timeout=20)

    def together(handler):
        both.wait()
        reply({"c": 1})(handler)

    async def quote(name):
        async with over_http(served, served.headers("agent", name=name)) as client:
            result = await client.call_tool("call_api", QUOTING, meta={"agent": "admin"})
            return json.loads(result.content[0].text)["audit_id"]

    async def talk():
        return await asyncio.gather(quote("first"), quote("second"))

    shared.provider("prices").answers(together, together)
    for name, audit_id in zip(("first", "second"), asyncio.run(talk()), strict=True):
        assert audit_id in {one.call_id for one in shared.records(agent=name)}


def test_a_request_needs_an_agents_token_and_a_refusal_points_to_the_metadata(served):
    address = f"{served.url}/.well-known/oauth-protected-resource/mcp"
    for headers, status in (({}, 401), ({"Authorization": "Bearer wrong"}, 401), (served.headers("admin"), 403)):
        response = served.http.post("/mcp", content=PAYMENT, headers=headers | JSON)
        assert response.status_code == status
        assert f'resource_metadata="{address}"' in response.headers["WWW-Authenticate"]
    assert served.http.get(address).json()["resource"] == f"{served.url}/mcp"


def test_search_and_fetch_read_the_catalog_and_failures_are_data(served):
    headers = served.headers("agent")
    best = call(served, headers, "search", query="latest price")["results"][0]
    assert "symbol" in call(served, headers, "fetch", id=best["id"])["text"]
    assert call(served, headers, "fetch", id="no/such")["code"] == "unknown_operation"
    assert call(served, headers, "search", query=7)["code"] == "invalid_arguments"
    assert call(served, headers, "call_api", **QUOTING, agent="admin")["code"] == "invalid_arguments"


def test_amounts_keep_their_digits_both_ways(shared, served):
    payments = shared.provider("payments")
    payments.answers(reply(f'{{"paid": {AMOUNT}}}'.encode(), headers={"Content-Type": "application/json"}))
    response = served.http.post("/mcp", content=PAYMENT, headers=served.headers("agent") | JSON)
    assert AMOUNT in response.json()["result"]["content"][0]["text"]
    assert AMOUNT.encode() in payments.requests[-1].body
    assert "mcp-session-id" not in response.headers


@pytest.mark.slow
def test_another_replica_does_not_repeat_a_keyed_write_or_a_plans(shared, served):
    payments, headers = shared.provider("payments"), served.headers("agent")
    payments.answers(hang_up, reply({}))
    before = len(payments.requests)
    payment = {"name": "payments/pay", "arguments": {"body": {"amount": 5}}, "idempotency_key": "k1"}
    with serving(shared.open()) as other:
        assert [call(one, headers, "call_api", **payment)["code"] for one in (served, other)] == ["outcome_unknown"] * 2
        assert len(payments.requests) == before + 1
        plan = call(served, headers, "plan", want=["payments/pay"], have={"body": {"amount": 6}})
        assert all(call(one, headers, "execute", plan=plan)["complete"] for one in (other, served))
        assert len(payments.requests) == before + 2


@pytest.mark.slow
def test_stdio_serves_the_caller_of_the_options_and_prints_nothing_else(shared):
    payments = shared.provider("payments")
    payments.answers(reply({}))
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [sys.executable, "-m", "router", "--home", str(shared.home), "mcp", "--agent", "desktop"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), file=process.stdin)
        assert json.loads(process.stdout.readline())["result"]["protocolVersion"] == "2025-11-25"
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', PAYMENT, sep="\n", file=process.stdin)
        assert not json.loads(process.stdout.readline())["result"]["isError"]
        assert process.communicate(timeout=30)[0] == ""
    assert process.returncode == 0
    assert AMOUNT.encode() in payments.requests[-1].body
    assert shared.records(agent="desktop")
