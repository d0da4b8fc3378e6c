"""A question, end to end: the real CodeAgent, sandbox and gateway, and providers on loopback."""

import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from router import Caller, Router
from router.demo import SimulatedProviders
from router.model import exactjson
from router.model.errors import AgentFailed
from tests.support.models import ChatEndpoint, ScriptedModel

PRICE = "final_answer(call_api('finnhub/quote', {'symbol': 'AAPL'})['data']['c'])"


@pytest.fixture
def providers():
    with SimulatedProviders() as providers:
        yield providers


@pytest.fixture
def router(providers, tmp_path):
    with Router.open(tmp_path / "home") as router:
        router.onboard(providers.write_sources(tmp_path / "sources"))
        yield router


@pytest.fixture
def tools(router):
    return router.toolbox(Caller(agent="advisor", user="u17"))


def received(providers):
    return {name: requests for name in providers.names if (requests := providers.requests(name))}


def router_ask(home, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ROUTER_")}
    return subprocess.run(
        [Path(sys.executable).with_name("router"), "ask", "How did Apple close?", *arguments],
        env={**environment, "ROUTER_HOME": str(home), **variables},
        capture_output=True,
        text=True,
    )


def test_the_agent_finds_describes_and_calls_with_fallback(router, tools, providers):
    first = tools.call_api("PriceTick", {"ticker": "MSFT"}).operation
    throttled = first.partition("/")[0]
    providers.throttle(throttled)
    model = ScriptedModel(
        "found = find_tools('latest price for AAPL')\nprint(found)",
        "name = found['candidates'][0]['capabilities'][0]\nprint(describe_tool(name))",
        "reply = call_api(name, {'ticker': 'AAPL'})\nprint(reply)",
        "final_answer({'price': reply['data']['price'], 'by': reply['operation'], 'id': reply['audit_id']})",
    )

    answer = tools.ask("How did Apple close?", model=model)

    assert [step.error for step in answer.steps] == [None] * 4
    assert isinstance(answer.answer["price"], Decimal)
    assert str(tools.describe("PriceTick")) in model.prompts[2]

    second = answer.answer["by"]
    fallback = second.partition("/")[0]
    assert {name: len(requests) for name, requests in received(providers).items()} == {
        throttled: 2,
        fallback: 1,
    }
    for name in (throttled, fallback):
        request = providers.requests(name)[-1]
        assert request.method == "GET"
        assert "AAPL" in f"{request.path} {request.query}"
        assert providers.key(name) in repr(request)
        assert providers.key(name) not in model.prompts[-1]

    asked, find, *records, answered = router.audit.records(run_id=answer.run_id)
    assert (asked.kind, find.kind, answered.kind, answered.details["model"]) == ("ask", "find", "answer", "scripted")
    assert [(record.kind, record.operation) for record in records] == [
        ("intent", first),
        ("outcome", first),
        ("intent", second),
        ("outcome", second),
    ]
    assert [record.outcome for record in records if record.kind == "outcome"] == ["throttled", "ok"]
    assert {(record.agent, record.call_id) for record in records} == {("advisor", answer.answer["id"])}


def test_the_agent_finds_several_needs_at_once_and_hears_of_doubt(router, tools):
    needs = ["latest stock price", "company news"]
    model = ScriptedModel(f"final_answer([find_tools(needs={needs}, limit=2), find_tools(['water the plants'])])")

    answer = tools.ask("What is going on at Apple?", model=model)

    served, unserved = answer.answer
    assert (served["confident"], unserved["confident"]) == (True, False)
    assert sorted(one["capabilities"] for one in served["candidates"]) == [["Headlines"], ["PriceTick"]]
    assert all(one["why"] and one["effect"] == "read" for one in served["candidates"])
    assert "find_tools(needs, limit=8)" in model.prompts[0]
    record, _ = router.audit.records(run_id=answer.run_id, kind="find")
    assert router.audit.reveal(record.id, reason="review")[record.id]["intent"] == needs


def test_the_agent_browses_from_domains_to_operations(tools):
    model = ScriptedModel(
        "browse_catalog(domain='Newz')",
        "final_answer([browse_catalog(), browse_catalog('News'), browse_catalog(api='fmp', offset=1)])",
    )

    domains, apis, operations = tools.ask("What is there?", model=model).answer

    assert "Did you mean 'News'" in model.prompts[1]
    assert "News" in domains["domains"]
    assert "marketaux" in apis["apis"]
    assert operations == {"operations": dict(list(tools.browse(api="fmp").items.items())[1:]), "next_offset": None}


def test_a_refused_call_is_recorded_and_the_model_can_correct_it(router, tools, providers):
    model = ScriptedModel("call_api('finnhub/quote', {'ticker': 'AAPL'})\nfinal_answer('done')", PRICE)

    answer = tools.ask("How did Apple close?", model=model)

    assert '"code": "invalid_arguments"' in model.prompts[1]
    assert isinstance(answer.answer, Decimal)
    assert {name: len(requests) for name, requests in received(providers).items()} == {"finnhub": 1}
    kinds = [record.kind for record in router.audit.records(run_id=answer.run_id)]
    assert kinds == ["ask", "refusal", "intent", "outcome", "answer"]


def test_a_failed_run_leads_to_its_own_records(router, tools):
    answered = tools.ask("How did Apple close?", model=ScriptedModel(PRICE))

    with pytest.raises(AgentFailed) as failure:
        tools.ask("And now?", model=ScriptedModel("call_api('finnhub/quote', {'symbol': 'AAPL'})", OSError()))

    assert failure.value.run_id != answered.run_id
    records = router.audit.records(run_id=failure.value.run_id)
    assert [record.kind for record in records] == ["ask", "intent", "outcome", "answer"]


def test_the_command_uses_the_model_in_the_settings(router, tools, providers, tmp_path):
    with ChatEndpoint(PRICE) as endpoint:
        run = router_ask(
            tmp_path / "home",
            "--json",
            ROUTER_AGENT_MODEL="small",
            ROUTER_AGENT_BASE_URL=endpoint.base_url,
            ROUTER_AGENT_CREDENTIAL="env:MODEL_KEY",
            MODEL_KEY="the-key",
        )

    assert (run.returncode, run.stderr) == (0, "")
    assert len(providers.requests("finnhub")) == 1
    answer = exactjson.loads(run.stdout)
    assert answer["answer"] == tools.call_api("finnhub/quote", {"symbol": "AAPL"}).data["c"]
    assert [record.kind for record in router.audit.records(run_id=answer["run_id"])] == [
        "ask",
        "intent",
        "outcome",
        "answer",
    ]
    [request] = endpoint.requests
    assert request["authorization"] == "Bearer the-key"
    assert "How did Apple close?" in str(request["body"]["messages"])


def test_the_command_reports_a_refused_key_without_showing_it(tmp_path):
    with ChatEndpoint(401) as endpoint:
        run = router_ask(
            tmp_path / "home",
            ROUTER_AGENT_MODEL="small",
            ROUTER_AGENT_BASE_URL=endpoint.base_url,
            ROUTER_AGENT_CREDENTIAL="env:MODEL_KEY",
            MODEL_KEY="the-key",
        )

    assert run.returncode == 1
    assert "401" in run.stderr
    assert "the-key" not in run.stdout + run.stderr
    assert "Traceback" not in run.stderr


def test_the_command_says_how_to_set_a_model(tmp_path):
    run = router_ask(tmp_path / "home")

    assert run.returncode == 1
    assert "ROUTER_AGENT_MODEL" in run.stderr
