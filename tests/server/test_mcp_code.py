"""A client's Python over MCP: what it can reach, what bounds it, and what a repeat of it sends."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from decimal import Decimal

import pytest

from router.server import mcp_tools
from tests.privacy.test_masking import IBAN, MARKS, PATHS, PAYEES, assert_hidden
from tests.support.bank import EVERYONE, EXAMPLES, Bank
from tests.support.mcp_client import Agent
from tests.support.postgres import new_database
from tests.support.provider import hang_up, reply
from tests.support.server import serving
from tests.workflows.test_runs import Payments, step

FACTS = {"operations": {"pay": {"facts": {"amount": {"money": "body.amount", "currency": "'GBP'"}}}}}
SETTINGS = """
[agent]
max_calls = 6
max_cost = "0.02 USD"
[privacy]
match_words = 2
[server]
max_request_bytes = 110_000
[mcp]
sandboxes = 1
unattended_agents = "batch-*"
[[limits]]
per = "run"
api = "savings"
amounts = ["10 GBP"]
"""
PAY = """
def pay(amount, **more):
    return call_api("bank/pay", {"body": {"amount": amount, **more}})
def planned(amount, api="bank"):
    return plan([api + "/pay"], {"body": {"amount": amount}})
def twice():
    return call_api("flows/twice", {})
"""
STEPS = [step("pay", {"amount": 7}), step("list"), step("pay", {"amount": 8}, stepId="again")]


def answer(handler):
    if handler.received.path == "/payees":
        reply(PAYEES)(handler)
    elif handler.received.json["amount"] == 13:
        hang_up(handler)
    else:
        reply({"name": "John Smith", "id": "p1"}, 400 if handler.received.json["amount"] == 4 else 200)(handler)


def paid(provider):
    return [request.json["amount"] for request in provider.requests if request.path == "/payments"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A bank on SQLite, or on the PostgreSQL server that ROUTER_TEST_POSTGRES names."""
    postgres = os.environ.get("ROUTER_TEST_POSTGRES")
    with new_database(postgres) if postgres else nullcontext() as url:
        bank = Bank(tmp_path_factory.mktemp("code"))
        bank.prod(
            EVERYONE,
            EXAMPLES / "payments.cedar",
            settings=f'database_url = "{url}"{SETTINGS}' if url else SETTINGS,
            bank=(PATHS, {"personal": MARKS, **FACTS}),
            savings=(PATHS, {"server": bank.provider("bank").origin, "cost_per_request": "0.01 USD", **FACTS}),
        )
        Payments(bank).onboard({"workflowId": "twice", "steps": STEPS})
        yield bank
        bank.close()


@pytest.fixture(scope="module")
def replica(shared):
    with serving(shared.open()) as served:
        yield served


@pytest.fixture(scope="module")
def served(shared):
    with serving(shared.router) as served:
        yield served


@pytest.fixture
def provider(shared):
    shared.provider("bank").requests.clear()
    return shared.provider("bank").answers(answer)


@pytest.fixture
def agent(served, provider, request):
    return Agent(served, name=request.node.originalname[5:45])


def test_code_computes_over_masked_replies_and_only_what_it_prints_comes_back(agent):
    code = 'rows = call_api("bank/list")["data"]\nprint(rows[0]["name"])\nfinal_answer(sum(r["limit"] for r in rows))'

    result = agent.run(code)

    assert result.keys() == {"output", "answer", "run_id"}
    assert result["output"].startswith("[Name:")
    assert str(result["answer"]) == str(Decimal("15.50"))
    assert_hidden(result)


def test_tokens_pass_between_code_and_the_other_tools(agent, provider):
    token = agent.call("call_api", name="bank/list")["data"][0]["iban"]

    printed = agent.run(f'print(call_api("bank/list", {{"q": "{token}"}})["data"][0]["iban"])')["output"]

    assert provider.requests[-1].query == {"q": IBAN}
    assert printed.strip() == token


def test_the_audit_log_has_the_code_and_its_calls_as_one_run(shared, agent):
    code = 'print(call_api("bank/list")["audit_id"])'
    result = agent.run(code)

    run = shared.router.compliance.run(result["run_id"], reveal=True, reason="Review", actor="auditor")
    story = shared.router.compliance.explain(result["output"].strip())

    assert [chapter.kind for chapter in run.chapters] == ["ask", "intent", "outcome", "answer"]
    assert run.chapters[0].personal["steps"] == run.chapters[-1].personal["steps"] == [code]
    assert "sent Python over MCP" in run.chapters[0].sentences[0]
    assert story.run_id == result["run_id"]
    assert code not in repr(shared.router.compliance.run(result["run_id"]))


@pytest.mark.slow
def test_audit_explain_tells_the_run(bank, cli):
    bank.add("bank", PATHS)
    with serving(bank.router) as served:
        run_id = Agent(served).run('for _ in range(100):\n    call_api("bank/list")')["run_id"]

    _, told, _ = cli("audit", "explain", run_id, "--reveal", "--reason", "Review")

    assert "for _ in range(100)" in told and "ran to its end" in told
    assert told.count("called bank/list") == 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('while True:\n    call_api("bank/list")', "limit of 6 calls"),
        ('rows = call_api("bank/list")["data"]\nfor word in "abc":\n    matches(rows, word)', "2 different words"),
        ("x = 'a' * 10**9", "MemoryError"),
        ("open('router.toml').read()", "Error"),
        ("print(", "SyntaxError"),
        ('for _ in range(3):\n    call_api("savings/list")', "over_budget"),
        (PAY + "pay(1)", "idempotency_key"),
        ('execute(plan(["bank/pay"], {"body": {"amount": 1}}))', "idempotency_key"),
        ('call_api("bank/nothing")', "unknown_operation"),
    ],
)
def test_a_fault_or_a_limit_is_told_and_recorded(shared, agent, provider, code, words):
    result = agent.run(code)

    assert result["code"] == "agent_failed"
    assert words in result["message"]
    assert paid(provider) == []
    assert shared.records(run_id=result["run_id"])[-1].outcome == "agent_failed"


@pytest.mark.slow
def test_output_is_bounded_and_bad_arguments_are_refused(agent):
    assert len(agent.run("for n in range(100_000):\n    print(n)")["output"]) < 8200
    for arguments in ({"code": " "}, {"code": 1}, {"code": "1", "idempotency_key": 7}, {"code": "1" * 100_001}):
        assert agent.call("run_code", **arguments)["code"] == "invalid_arguments"


@pytest.mark.slow
def test_a_repeat_on_any_replica_pays_nothing_twice(replica, agent, provider):
    code = PAY + "import uuid\npay(1, id=str(uuid.uuid4()))\npay(2)\npay(2)\n"
    code += 'execute(plan(["bank/pay"], {"body": {"amount": 3}}))'
    first = agent.run(code, "k1")
    agent.served = replica
    again = agent.run(code, "k1")

    assert paid(provider) == [1, 2, 2, 3]
    assert len(first["writes"]) == 4 and again["writes"] == first["writes"]
    agent.run(code, "k2")
    assert paid(provider) == [1, 2, 2, 3] * 2


@pytest.mark.slow
def test_corrected_code_carries_on_and_changed_writes_are_refused(agent, provider):
    failed = agent.run(PAY + "try:\n    pay(4)\nexcept RuntimeError:\n    pay(1)\n1 / 0", "k")
    assert [write["outcome"] for write in failed["writes"]] == ["applied"]

    assert "another write at this point" in agent.run(PAY + "pay(1, reference='new')", "k")["message"]
    assert len(agent.run(PAY + "pay(1)\npay(2)", "k")["writes"]) == 2
    assert paid(provider) == [4, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "edited"),
    [
        ("execute(planned(1))\nexecute(planned(2, 'savings'))", "execute(planned(2, 'savings'))\nexecute(planned(1))"),
        ("execute(planned(1))\nexecute(planned(2))", "execute(planned(2))"),
        ("pay(1)", "execute(planned(1))"),
        ("execute(planned(1))", "pay(1)"),
        ("pay(1)\ntwice()", "twice()\npay(1)"),
    ],
    ids=["plans swapped", "plan dropped", "call to plan", "plan to call", "workflow moved"],
)
def test_edited_code_that_moves_a_write_is_refused(shared, agent, provider, first, edited):
    assert "code" not in agent.run(PAY + first, key=first)
    made = paid(provider)

    refused = agent.run(PAY + edited, key=first)

    assert paid(provider) == made
    assert "another write at this point" in refused["message"]
    assert [record.kind for record in shared.records(run_id=refused["run_id"])][-2:] == ["refusal", "answer"]


@pytest.mark.slow
def test_edited_code_may_drop_a_plan_that_failed_and_make_its_plans_in_another_order(agent, provider):
    agent.run(PAY + "execute(planned(4))\none = planned(1)\nexecute(one)\nexecute(one)\nexecute(planned(2))", "k")

    result = agent.run(PAY + "two, one = planned(2), planned(1)\nexecute(one)\nexecute(two)\npay(3)", "k")

    assert len(result["writes"]) == 3
    assert paid(provider) == [4, 1, 2, 3]


@pytest.mark.slow
def test_a_repeat_in_another_run_knows_its_writes_by_their_real_values(agent, provider):
    code = PAY + 'to = call_api("bank/list")["data"][0]["iban"]\npay(1, to=to)\n'
    code += 'execute(plan(["bank/pay"], {"body": {"amount": 2, "to": to}}))\nprint(to)'
    results = []
    for run_id in ("before the restart", "after it"):
        agent.headers["Router-Run-Id"] = run_id
        results.append(agent.run(code, "k"))

    assert results[0]["output"] != results[1]["output"]
    assert results[0]["writes"] == results[1]["writes"]
    assert paid(provider) == [1, 2]


@pytest.mark.slow
def test_the_limit_on_cost_spans_the_code_of_one_run_id(agent, provider):
    for run_id, is_refused in (("one", False), ("one", False), ("one", True), ("two", False)):
        agent.headers["Router-Run-Id"] = run_id
        assert ("over_budget" in str(agent.run('call_api("savings/list")'))) == is_refused
    assert len(provider.requests) == 3


@pytest.mark.slow
def test_code_is_refused_while_every_sandbox_is_in_use_and_other_tools_are_not(agent, provider, monkeypatch):
    monkeypatch.setattr(mcp_tools, "_SANDBOX_WAIT_S", 0.05)
    arrived, released = threading.Event(), threading.Event()
    provider.answers(lambda handler: (arrived.set(), released.wait(30), answer(handler)), answer)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.run, 'call_api("bank/list")')
        assert arrived.wait(30)
        refused, listed = agent.run(PAY + "pay(1)", "k"), agent.call("call_api", name="bank/list")
        released.set()

    assert (refused["code"], listed["status"], paid(provider)) == ("rate_limited", 200, [])
    assert "code" not in running.result()
    assert len(agent.run(PAY + "pay(1)", "k")["writes"]) == 1


@pytest.mark.slow
def test_a_write_of_unknown_outcome_is_not_sent_again(agent, provider):
    code = PAY + "for _ in range(2):\n    try:\n        pay(13)\n    except RuntimeError:\n        pass"

    results = [agent.run(code, "k") for _ in range(2)]

    assert [result["writes"][0]["outcome"] for result in results] == ["unknown"] * 2
    assert paid(provider) == [13]


@pytest.mark.slow
def test_a_held_write_holds_the_next_and_is_made_once_after_approval(shared, agent, provider):
    code = PAY + "pay(1)\npay(5000)\nprint('done')"
    (approval,) = agent.run(code, "k")["approvals"]

    assert agent.run(code, "k")["approvals"] == [approval]
    assert agent.call("call_api", name="bank/pay", arguments={"body": {"amount": 9}})["code"] == "approval_required"
    shared.router.approve(approval, actor="boss")
    agent.call("resume", approval_id=approval)

    assert agent.run(code, "k")["output"] == "done\n"
    assert paid(provider) == [1, 5000]


@pytest.mark.slow
def test_a_total_per_run_cannot_be_split_over_calls_of_code(agent, provider):
    for number in range(3):
        agent.run(PAY + "execute(planned(6, 'savings'))", f"k{number}")
    assert paid(provider) == [6]


@pytest.mark.slow
def test_the_time_limit_ends_code_and_a_setting_removes_the_tool(bank):
    bank.configure("[agent]\ntimeout_s = 0.3")
    with serving(bank.router) as served:
        assert "0.3 seconds" in Agent(served).run("while True:\n    pass")["message"]
    bank.configure("[mcp]\nrun_code = false")
    with serving(bank.router) as served:
        agent = Agent(served, name="other")
        assert "run_code" not in agent.tools()
        assert "no tool named" in agent.run("1")["message"]
