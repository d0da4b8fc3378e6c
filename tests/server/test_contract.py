"""An agent sees the same, embedded or remote."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest

from router import Caller, Router
from router.adapters import Dispatcher
from router.exact.typed import File
from router.model.errors import UpstreamFailed
from router.model.results import Attempt
from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, Bank, operation, refused
from tests.support.models import ScriptedModel
from tests.support.provider import hang_up, reply
from tests.support.server import serving

CALLER = Caller(agent="advisor", user="u17", roles={"payer"})
PRICE = Decimal("12345678901234567890.10")
UPLOAD = {"content": {"image/png": {"schema": {"type": "string", "format": "binary"}}}}
APPROVAL = """@id("second") forbid (principal, action == Action::"call_unattended", resource in Api::"wire");"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("contract"))
    paths = QUOTE | PAY | {"/scan": {"post": operation("scan", requestBody=UPLOAD)}}
    bank.prod(EVERYONE, APPROVAL, a=(paths, {"operations": {"quote": {"provides": PRICE_TICK}}}), wire=PAY)
    with serving(bank.router) as served:
        token = served.token("agent", name="advisor", user="u17", caller_roles=["payer"])
        with Router.connect(served.url, token) as remote:
            yield bank, remote
    bank.close()


@pytest.fixture
def bank(world):
    world[0].provider("a").answers(reply({"c": PRICE, "t": 1700000000}))
    return world[0]


@pytest.fixture(params=["embedded", "remote"])
def router(request, bank, world):
    return world[1] if request.param == "remote" else bank.router


@pytest.fixture
def tools(router):
    return router.toolbox(CALLER)


def test_discovery_gives_the_same_values(bank, tools):
    own = bank.router.toolbox(CALLER)
    assert tools.find("latest price").candidates == own.find("latest price").candidates != ()
    assert tools.browse(api="a") == own.browse(api="a")
    assert tools.describe("a/quote") == own.describe("a/quote")
    assert tools.graph.dataset_card() == own.graph.dataset_card()
    assert tools.graph.dataset_schema() == own.graph.dataset_schema()
    assert tools.graph.example_queries() == own.graph.example_queries()
    assert tools.graph.find_entities("quote") == own.graph.find_entities("quote") != []


def test_a_call_keeps_every_digit_and_is_recorded_under_its_run(bank, router):
    run = uuid4().hex
    result = router.toolbox(CALLER, run_id=run, trace_id=run).call_api("a/pay", {"body": {"amount": PRICE}})
    assert str(bank.provider("a").requests[-1].json["amount"]) == str(result.data["c"]) == str(PRICE)
    assert isinstance(result.attempts[0].latency_ms, float)
    assert {(one.agent, one.trace_id) for one in bank.records(run_id=run)} == {("advisor", run)}


def test_files_go_out_and_bytes_come_back(bank, tools):
    provider = bank.provider("a").answers(reply(b"\xff\x00", headers={"Content-Type": "image/png"}))
    arguments = {"body": File(b"\x89\xfe", "image/png")}
    assert tools.call_api("a/scan", arguments).data == b"\xff\x00"
    assert provider.requests[-1].body == tools.dry_run("a/scan", arguments).body == b"\x89\xfe"


def test_a_plan_runs_and_carries_on(tools):
    execution = tools.execute(tools.plan(["PriceTick"], {"ticker": "AAPL"}))
    data = execution.results["PriceTick"][0].data
    assert (data["price"], data["as_of"]) == (PRICE, datetime.fromtimestamp(1700000000, UTC))
    assert tools.execute(execution).results == execution.results


def test_errors_keep_their_class_and_details(bank, tools):
    bank.provider("a").answers(reply(status=404))
    with pytest.raises(UpstreamFailed) as caught:
        tools.call_api("a/quote", {"symbol": "X"})
    assert [(type(one), one.status) for one in caught.value.attempts] == [(Attempt, 404)]
    with refused("unknown_operation"):
        tools.describe("a/none")
    with refused("invalid_arguments"):
        tools.call_api("a/pay", {"body": {"amount": float("nan")}})
    with refused("invalid_arguments", "colour"):
        tools.call_api("a/pay", {"body": {}}, colour="red")
    bank.provider("a").answers(hang_up)
    with refused("outcome_unknown"):
        tools.call_api("a/pay", {"body": {}})


def test_an_approved_call_is_resumed(bank, tools):
    with refused("approval_required") as caught:
        tools.call_api("wire/pay", {"body": {"to": uuid4().hex}})
    bank.router.approve(caught.value.approval_id, actor="supervisor")
    assert tools.resume(caught.value.approval_id).operation == "wire/pay"


def test_a_model_and_the_adapters_drive_the_tools(bank, tools):
    model = ScriptedModel('final_answer(call_api("a/quote", {"symbol": "AAPL"})["status"])')
    answer = tools.ask("Is it up?", model=model, answer_type=int)
    assert answer.answer == 200
    assert "outcome" in [one.kind for one in bank.records(run_id=answer.run_id)]
    said = Dispatcher(tools).call("call_api", json.dumps({"name": "a/quote", "arguments": {"symbol": "AAPL"}}))
    assert str(PRICE) in said.text


def test_a_models_run_is_recorded_with_its_question_code_and_answer(bank, router):
    def recorded(run):
        records = bank.records(run_id=run, kind=["ask", "answer"])
        values = bank.router.audit.reveal([one.id for one in records], reason="case", actor="officer")
        assert {(one.agent, one.user, one.details["model"]) for one in records} == {("advisor", "u17", "scripted")}
        return [(one.outcome, values[one.id]) for one in records]

    good, bad, code = uuid4().hex, uuid4().hex, 'final_answer("Yes")'
    router.toolbox(CALLER, run_id=good).ask("Is it up?", model=ScriptedModel(code))
    with refused("agent_failed"):
        router.toolbox(CALLER, run_id=bad).ask("Is it up?", model=ScriptedModel("x = 1", OSError()))

    assert recorded(good) == [(None, {"question": "Is it up?"}), ("ok", {"steps": [code], "answer": "Yes"})]
    outcome, values = recorded(bad)[1]
    assert (outcome, values["steps"][0], list(values)) == ("agent_failed", "x = 1", ["steps"])


def test_a_question_is_answered_without_a_model(tools):
    assert str(PRICE) in str(tools.ask("latest price of AAPL").answer)


def test_the_graph_answers_queries(bank, tools):
    own, query = bank.router.toolbox(CALLER).graph, "SELECT (2.0 AS ?n) (NOW() > NOW() AS ?b) {}"
    assert tools.graph.sparql_query(query).rows == own.sparql_query(query).rows != ()
    assert tools.graph.sparql_serialized(query, "csv") == own.sparql_serialized(query, "csv")
    assert tools.graph.sparql_query("nonsense").error["code"] == "invalid_query"
    (entity, *_) = own.find_entities("quote")
    assert tools.graph.describe_entity(entity.iri) == own.describe_entity(entity.iri)
