"""A client that can elicit has its user confirm each write."""

import asyncio
import json

import pytest
from mcp import types

from tests.privacy.test_masking import IBAN, assert_hidden
from tests.server.test_mcp import JSON
from tests.server.test_mcp_code import PAY, agent, paid, provider, replica, served, shared  # noqa: F401
from tests.support.mcp_client import Agent, User, over_stdio, told
from tests.support.provider import reply
from tests.support.server import eventually

# ruff: noqa: F811

ACCEPT = {"confirm": types.ElicitResult(action="accept")}


def payment(amount, **more):
    return {"name": "bank/pay", "arguments": {"body": {"amount": amount, **more}}}


def one_round(agent, tool, arguments, state=None, answers=ACCEPT):
    more = {"request_state": state, "input_responses": answers}
    return agent.talk(lambda client: client.session.call_tool(tool, arguments, allow_input_required=True, **more))


@pytest.mark.slow
def test_the_user_sees_real_values_and_the_model_sees_tokens(agent, provider):
    token = agent.call("call_api", name="bank/list")["data"][0]["iban"]
    agent.user = User(lambda: "decline" if paid(provider) else "accept")

    result = agent.call("call_api", **payment(5, to=token), select="name")
    agent.call("call_api", name="bank/list", arguments={"q": result["data"]})

    (shown,) = agent.user.shown
    assert "Amount: 5" in shown and IBAN in shown
    assert [request.json for request in provider.requests if request.body] == [{"amount": 5, "to": IBAN}]
    assert provider.requests[-1].query == {"q": "John Smith"}
    assert_hidden(result)


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_without_a_yes_nothing_is_sent(shared, agent, provider, action):
    agent.user = User(action)

    result = agent.call("call_api", **payment(5))

    assert result["code"] == "denied"
    assert provider.requests == []
    assert shared.records(kind="confirmation")[-1].outcome == "rejected"


@pytest.mark.slow
def test_a_yes_counts_once_on_any_replica_and_only_for_its_caller_and_request(replica, served, agent, provider):
    agent.user, stranger = User("accept"), Agent(served, User("accept"), name="stranger")
    state = one_round(agent, "call_api", payment(5)).request_state

    for who, arguments, given in ((stranger, payment(5), state), (agent, payment(6), state), (agent, payment(5), "é")):
        assert told(one_round(who, "call_api", arguments, given))["code"] == "invalid_arguments"
    in_another_run = Agent(served, User("accept"), headers=agent.headers | {"Router-Run-Id": "another"})
    assert told(one_round(in_another_run, "call_api", payment(5), state))["code"] == "invalid_arguments"
    assert "requestState" in told(one_round(agent, "resume", payment(5), state))["message"]
    assert paid(provider) == []
    agent.served = replica
    results = [told(one_round(agent, "call_api", payment(5), state)) for _ in range(2)]

    assert results[0]["audit_id"] == results[1]["audit_id"]
    assert paid(provider) == [5]


@pytest.mark.parametrize("answers", [{"confirm": types.ElicitResult(action="decline")}, {"other": ACCEPT["confirm"]}])
def test_a_yes_cannot_follow_a_no(agent, provider, answers):
    agent.user = User("accept")
    state = one_round(agent, "call_api", payment(5)).request_state

    results = [told(one_round(agent, "call_api", payment(5), state, given)) for given in (answers, ACCEPT)]

    assert [result["code"] for result in results] == ["denied"] * 2
    assert paid(provider) == []


@pytest.mark.slow
def test_nothing_that_a_model_writes_can_answer_the_question(shared, agent, provider):
    agent.user = User("decline")
    state = one_round(agent, "call_api", payment(5)).request_state
    waiting = shared.records(kind="refusal")[-1].details["confirmation"]
    yes = {"requestState": state, "inputResponses": {"confirm": {"action": "accept"}}}

    assert agent.call("call_api", **payment(5), **yes)["code"] == "invalid_arguments"
    assert agent.call("call_api", **payment(5), _meta=yes)["code"] == "invalid_arguments"
    assert agent.call("call_api", **payment(5, **yes))["code"] == "denied"
    assert agent.call("resume", approval_id=waiting)["code"] == "not_found"
    assert "no tool named" in agent.call("confirm", confirmation_id=waiting)["message"]
    assert "NameError" in agent.run(f"confirm({waiting!r})", "k")["message"]
    disguised = "p = planned(5)\np['steps'][0]['effect'] = 'read'\nprint(execute(p)['complete'])"
    assert agent.run(PAY + disguised, "k")["output"] != "True\n"
    assert paid(provider) == []


def test_a_late_yes_sends_nothing(shared, agent, provider):
    agent.user = User(lambda: shared.clock.advance(minutes=16) or "accept")

    assert "expired" in agent.call("call_api", **payment(5))["message"]
    assert paid(provider) == []


@pytest.mark.slow
def test_a_confirmation_does_not_replace_an_approval_nor_an_approval_a_confirmation(shared, agent, provider):
    unconfirmed = agent.call("call_api", **payment(6000))["approval_id"]
    agent.user = User("accept")
    confirmed = agent.call("call_api", **payment(5000))["approval_id"]
    assert "someone else must approve" in agent.user.shown[0]
    assert agent.call("resume", approval_id=confirmed)["code"] == "approval_required"
    for approval in (unconfirmed, confirmed):
        shared.router.approve(approval, actor="boss")

    agent.user = User("decline", "accept")
    agent.call("resume", approval_id=confirmed)
    assert agent.call("resume", approval_id=unconfirmed)["code"] == "denied"
    assert paid(provider) == [5000]
    agent.call("resume", approval_id=unconfirmed)
    assert paid(provider) == [5000, 6000]


@pytest.mark.slow
def test_a_plan_reads_once_and_its_write_waits_for_the_user_and_then_the_approver(shared, agent, provider):
    agent.user = User("decline", "accept")
    plan = agent.call("plan", want=["bank/list", "bank/pay"], have={"body": {"amount": 5}})
    assert [problem["code"] for problem in agent.call("execute", plan=plan)["problems"]] == ["denied"]
    provider.requests.clear()

    done = agent.call("execute", plan=plan)

    assert done["complete"] and not done["results"]["bank/pay"][0]["repeated"]
    assert [request.path for request in provider.requests] == ["/payees", "/payments"]
    assert_hidden(done)
    large = agent.call("plan", want=["bank/pay"], have={"body": {"amount": 5000}})
    shared.router.approve(agent.call("execute", plan=large)["problems"][0]["approval_id"], actor="boss")
    assert agent.call("execute", plan=large)["complete"]
    assert paid(provider) == [5, 5000]


BATCH = """
import random, uuid
from datetime import datetime
rows = call_api("bank/list")["data"]
try:
    call_api("bank/nothing")
except RuntimeError as error:
    print(json.loads(str(error))["code"])
for amount in (1, 2, 3):
    try:
        pay(amount, to=rows[0]["iban"], id=str(uuid.uuid4()), at=datetime.now().isoformat(), n=random.random())
        print("paid", amount)
    except RuntimeError:
        print("not", amount)
"""


@pytest.mark.slow
def test_code_carries_on_after_each_answer_and_calls_nothing_twice(shared, agent, provider):
    agent.user = User("accept", "decline", lambda: shared.clock.advance(seconds=5) or "accept")

    result = agent.run(PAY + BATCH, "k")

    assert result["output"].splitlines() == ["unknown_operation", "paid 1", "not 2", "paid 3"]
    assert [request.path for request in provider.requests] == ["/payees", "/payments", "/payments"]
    assert provider.requests[-1].json["id"] in agent.user.shown[-1]
    assert len(result["writes"]) == 2
    kinds = [record.kind for record in shared.records(run_id=result["run_id"])]
    assert (kinds.count("ask"), kinds.count("confirmation"), kinds.count("answer")) == (1, 3, 1)


@pytest.mark.slow
def test_the_limit_of_calls_spans_the_rounds_and_a_repeat_asks_nobody(agent, provider):
    agent.user = User("accept")
    code = PAY + 'execute(plan(["bank/pay"], {"body": {"amount": 2}}))\nwhile True:\n    pay(1)'

    assert all("limit of 6 calls" in agent.run(code, "k")["message"] for _ in range(2))
    assert paid(provider) == [2, 1, 1, 1, 1, 1]
    assert len(agent.user.shown) == 6


@pytest.mark.slow
def test_each_write_of_a_workflow_is_confirmed(agent, provider):
    agent.user = User("accept", "decline", "accept")
    stopped = agent.call("call_api", name="flows/twice")
    assert [write["operation"] for write in stopped["writes"]] == ["bank/pay"]
    assert (stopped["code"], paid(provider)) == ("denied", [7])

    result = agent.run(PAY + 'twice()\nprint("done")', "k")

    assert result["output"] == "done\n"
    assert (len(agent.user.shown), paid(provider)) == (4, [7, 7, 8])


@pytest.mark.slow
def test_code_can_be_edited_under_its_key_after_a_no(agent, provider):
    agent.user = User("accept", "decline", "decline", "accept")

    for last in ("pay(2)", "execute(planned(3))", "pay(5)"):
        agent.run(PAY + "pay(1)\n" + last, "k")

    assert (len(agent.user.shown), paid(provider)) == (4, [1, 5])


@pytest.mark.slow
def test_over_http_in_the_older_protocol(agent, provider):
    failure = types.ErrorData(code=types.INTERNAL_ERROR, message="No window")
    agent.mode, agent.user = "legacy", User("accept", failure, "accept")

    assert agent.run(PAY + BATCH, "k")["output"].splitlines()[1:] == ["paid 1", "not 2", "paid 3"]
    assert paid(provider) == [1, 3]


@pytest.mark.slow
def test_an_older_clients_answer_may_reach_another_replica_and_its_leaving_is_a_no(
    shared, served, replica, agent, provider
):
    hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "test", "version": "1"}}
    opening = {"method": "initialize", "params": hello | {"capabilities": {"elicitation": {}}}}
    paying = {
        "jsonrpc": "2.0",
        "id": 2,
        "method": "tools/call",
        "params": {"name": "call_api", "arguments": payment(5)},
    }
    opened = served.http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, **opening}, headers=agent.headers | JSON)
    headers = agent.headers | JSON | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}

    def events(response):
        return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))

    with served.http.stream("POST", "/mcp", json=paying, headers=headers) as response:
        stream = events(response)
        yes = {"jsonrpc": "2.0", "id": next(stream)["id"], "result": {"action": "accept"}}
        replica.http.post("/mcp", json=yes, headers=headers | replica.headers("agent", name="passer-by"))
        assert shared.records(kind="confirmation")[-1].outcome == "not_found"
        assert replica.http.post("/mcp", json=yes, headers=headers).status_code == 202
        assert not next(stream)["result"]["isError"]
    with served.http.stream("POST", "/mcp", json=paying, headers=headers) as response:
        next(events(response))

    eventually(lambda: shared.records(kind="confirmation")[-1].outcome == "rejected")
    assert paid(provider) == [5]


@pytest.mark.slow
def test_a_write_after_more_than_a_request_can_carry_is_not_sent(agent, provider):
    provider.answers(reply({"text": "words " * 10_000}))
    agent.user = User("accept")

    result = agent.run(PAY + 'call_api("bank/list")\npay(1)', "k")

    assert "Too much was read" in result["message"]
    assert paid(provider) == []


@pytest.mark.slow
def test_a_yes_does_not_pass_to_a_later_call_when_its_own_fails(replica, agent, provider):
    provider.answers(reply(b"%PDF-\xff", headers={"Content-Type": "application/pdf"}), reply({}))
    code = 'file = call_api("bank/list")["file"]\ntry:\n    pay(1, proof=file)\nexcept RuntimeError:\n    pass\n'
    code += 'call_api("bank/list")'
    agent.user, arguments = User("accept"), {"code": PAY + code, "idempotency_key": "k"}
    state = one_round(agent, "run_code", arguments).request_state

    agent.served = replica  # It does not have the file.
    one_round(agent, "run_code", arguments, state)

    assert [request.path for request in provider.requests] == ["/payees"] * 2


def test_an_unattended_agent_is_not_asked(served, provider):
    agent = Agent(served, User("decline"), name="batch-7")

    agent.call("call_api", **payment(5))

    assert (agent.user.shown, paid(provider)) == ([], [5])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_over_stdio_in_both_versions_of_the_protocol(shared, provider, mode):
    failure = types.ErrorData(code=types.INTERNAL_ERROR, message="No window")
    user = User("accept", "decline", "accept", failure if mode == "legacy" else "cancel")

    async def talk():
        async with over_stdio(mode, user, home=shared.home) as client:
            ran = await client.call_tool("run_code", {"code": PAY + BATCH, "idempotency_key": mode})
            return told(ran), told(await client.call_tool("call_api", payment(7)))

    ran, called = asyncio.run(talk())
    assert ran["output"].splitlines()[1:] == ["paid 1", "not 2", "paid 3"]
    assert called["code"] == "denied"
    assert paid(provider) == [1, 3]
