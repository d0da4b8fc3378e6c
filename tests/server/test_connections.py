import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpcore
import pytest

from router import Caller, Router
from tests.support.bank import QUOTE, refused
from tests.support.provider import reply
from tests.support.server import eventually, serving

CALL = "quotes/quote", {"symbol": "ACME"}


def add_provider_that_waits_for(bank, calls):
    """It answers nobody until that many requests are there at once."""
    provider, everyone = bank.add("quotes", QUOTE), threading.Barrier(calls, timeout=25)
    provider.answers(lambda handler: (everyone.wait(), reply({"c": 1})(handler)))
    return provider


async def call_at_once(tools, calls):
    results = await asyncio.gather(*(tools.call_api(*CALL) for _ in range(calls)))
    return [result.data for result in results]


@pytest.mark.slow
def test_the_async_toolbox_has_a_thread_for_each_connection(bank):
    bank.configure("gateway.connections = 70")
    provider = add_provider_that_waits_for(bank, 70)
    assert asyncio.run(call_at_once(bank.router.async_toolbox(Caller(agent="a")), 70)) == [{"c": 1}] * 70
    assert len(provider.requests) == 70


@pytest.mark.slow
def test_the_server_and_its_client_have_one_too(bank):
    bank.configure("gateway.connections = 210")
    provider = add_provider_that_waits_for(bank, 210)
    token = bank.router.keys.create("a", roles=["agent"])[1]
    with serving(bank.router) as served, Router.connect(served.url, token, connections=210) as remote:
        assert asyncio.run(call_at_once(remote.async_toolbox(), 210)) == [{"c": 1}] * 210
    assert len(provider.requests) == 210


@pytest.mark.slow
@pytest.mark.parametrize("connections", [2, 35])
def test_a_call_beyond_the_connections_is_not_sent(bank, connections):
    bank.configure(f"gateway.connections = {connections}\ngateway.retries = 0")
    provider, release = bank.add("quotes", QUOTE), threading.Event()
    provider.answers(lambda handler: (release.wait(25), reply({"c": 1})(handler)))
    tools = bank.router.toolbox(Caller(agent="a"))
    with ThreadPoolExecutor(connections) as pool:
        calls = [pool.submit(tools.call_api, *CALL) for _ in range(connections)]
        try:
            eventually(lambda: len(provider.requests) == connections)
            with refused("upstream_failed", "busy"):
                tools.call_api(*CALL, timeout_s=0.5)
        finally:
            release.set()
    assert all(call.result().data for call in calls) and len(provider.requests) == connections


@pytest.mark.parametrize("connections", [0, 5001, "many"])
def test_a_wrong_number_of_connections_is_explained(connections):
    with refused("invalid_arguments", "`connections`"):
        Router.connect("http://127.0.0.1", "token", connections=connections)


def test_a_connection_that_expires_as_it_is_taken_is_not_closed_by_another_call(bank, monkeypatch):
    bank.add("quotes", QUOTE).answers(reply({"c": 1}))
    bank.tools.call_api(*CALL)
    handle_request, closed_meanwhile = httpcore.HTTPConnection.handle_request, []

    def overtaken(connection, request):
        monkeypatch.setattr(httpcore.HTTPConnection, "handle_request", handle_request)
        connection._connection._expire_at = 0
        with ThreadPoolExecutor(1) as other:
            other.submit(bank.tools.call_api, *CALL).result()
        closed_meanwhile.append(connection.is_closed())
        return handle_request(connection, request)

    monkeypatch.setattr(httpcore.HTTPConnection, "handle_request", overtaken)

    assert bank.tools.call_api(*CALL).data == {"c": 1}
    assert closed_meanwhile == [False]
