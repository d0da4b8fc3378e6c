"""The tools' routes, and what only a remote toolbox meets."""

import json

import pytest

from router import Caller, Router
from tests.support.bank import Bank, refused
from tests.support.keys import Authority
from tests.support.provider import hang_up, reply
from tests.support.server import serving

CALL = {"name": "a/quote", "arguments": {"symbol": "AAPL"}}
WANT = {"want": ["PriceTick"], "have": {"ticker": "AAPL"}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("tools"))
    bank.add_quotes("a").answers(reply({"c": 1, "t": 1700000000}))
    with serving(bank.router) as served:
        served.http.headers.update(served.headers("agent") | {"Content-Type": "application/json"})
        yield served
    bank.close()


@pytest.mark.slow
def test_the_document_declares_results_and_problems(served):
    paths = served.http.get("/openapi.json").json()["paths"]
    tools = [one for path in paths.values() for one in path.values() if one.get("tags") == ["tools"]]
    assert len(tools) > 20
    for one in tools:
        assert "$ref" in one["responses"]["200"]["content"]["application/json"]["schema"]
        assert list(one["responses"]["4XX"]["content"]) == ["application/problem+json"]
        assert one["security"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("call", CALL | {"caller": {"agent": "other"}}),
        ("call", CALL | {"options": {"name": None, "self": 1}}),
        ("call", CALL | {"types": [[["arguments", "symbol"], "file"]]}),
        ("call", CALL | {"types": [[["arguments", "symbol"], "decimal"]]}),
        ("call", CALL | {"types": 3}),
        ("call", '{"name": "a/quote", "arguments": {"symbol": ' + "[" * 500 + "]" * 500 + "}}"),
        ("ask", {"question": "Why?", "model": "other"}),
        ("find", '{"intent": "price", "limit": 1e999999999}'),
        ("find", '{"intent": "\\ud800"}'),
        ("execute", {"plan": []}),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_bad_body_is_a_problem(served, route, body):
    response = served.http.post(f"/v1/{route}", content=body if isinstance(body, str) else json.dumps(body))
    assert (response.status_code, response.json()["code"]) == (400, "invalid_arguments")
    assert response.headers["content-type"] == "application/problem+json"


def test_odd_values_never_break_a_route(served):
    bodies = {
        "find": {"intent": "price", "limit": 1, "api": "a", "at": 1},
        "browse": {"api": "a", "offset": 0},
        "describe": {"name": "a/quote", "path": None},
        "dry-run": CALL,
        "resume": {"approval_id": "x"},
        "approval-status": {"approval_id": "x"},
        "plan": WANT,
        "ask": {"question": "x"},
        "graph/entity": {"name": "x", "limit": 1},
    }
    for route, body in bodies.items():
        for key in body:
            for value in ("", "\0", -1, []):
                assert served.http.post(f"/v1/{route}", json=body | {key: value}).status_code != 500, (route, key)


def test_an_edited_plan_never_breaks_the_route(served):
    plan = served.http.post("/v1/plan", json=WANT).json()
    edge = {"ticker": {"step": "none", "path": "[[", "evidence": "type"}}
    edits = [{"after": ["none"]}, {"after": ["PriceTick"]}, {"takes": edge}, {"name": "\0"}, {"provider": ""}]
    plans = [plan | {"steps": [plan["steps"][0] | edit]} for edit in edits]
    plans += [plan | edit for edit in ({"steps": []}, {"want": ["none"]}, {"id": "\0"}, {"steps": plan["steps"] * 2})]
    done = served.http.post("/v1/execute", json={"plan": plan}).json()
    assert done["complete"]
    plans += [done | {"run_id": ""}, done | {"results": {"none": []}, "types": []}]
    for one in plans:
        assert served.http.post("/v1/execute", json={"plan": one}).status_code != 500, one


def test_identity_comes_only_from_the_token(served):
    with Router.connect(served.url, served.token("agent", name="advisor")) as router:
        assert router.caller == Caller(agent="advisor")
        with refused("denied", "roles"):
            router.toolbox(Caller(agent="advisor", roles={"payer"}))
    for token, code in (("wrong", "unauthenticated"), (served.token("auditor"), "denied")):
        with Router.connect(served.url, token) as router, refused(code):
            router.toolbox().browse()


@pytest.mark.parametrize("answer", [hang_up, reply("Bad gateway", 502), reply("{}")])
def test_a_lost_reply_is_unknown_and_never_retried(bank, answer):
    server = bank.provider("router").answers(answer)
    with Router.connect(server.origin, "token") as router:
        with refused("outcome_unknown"):
            router.toolbox().call_api("a/pay")
        assert len(server.requests) == 1
        with refused("upstream_failed"):
            router.toolbox().browse()


def test_an_unsafe_connection_is_refused_before_it_is_made(tmp_path):
    with refused("invalid_arguments", "loopback"):
        Router.connect("http://router.invalid", "token")
    with refused("invalid_settings", "CA"):
        Router.connect("https://127.0.0.1", "token", ca=tmp_path / "none.pem")


def test_a_private_ca_is_trusted_only_when_given(bank, tmp_path):
    authority = Authority(tmp_path)
    server = bank.provider("router", authority.server(mutual=False)).answers(reply({"id": "a", "text": "Hello"}))
    with Router.connect(server.origin, "token", ca=bank.write("ca.pem", authority.certificate)) as router:
        assert router.toolbox().describe("a").text == "Hello"
    with Router.connect(server.origin, "token") as router, refused("upstream_failed"):
        router.toolbox().call_api("a/pay")
    assert len(server.requests) == 1
