"""Approvals as LangGraph interrupts and Pydantic AI deferred calls. Every turn has a new router and a new agent."""

import asyncio
import json

import pytest

from router import Caller, Router
from router.adapters import Dispatcher, langchain_tools, system_prompt
from tests.adapters import loops
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, refused
from tests.support.provider import reply
from tests.support.server import serving

pytestmark = pytest.mark.slow
CALLER = Caller(agent="advisor", user="u1")
HELD_READS = (
    '@id("held") forbid (principal, action == Action::"call_unattended", resource) when { resource.effect == "read" };'
)


def payment(amount):
    return "call_api", f'{{"name": "pay/pay", "arguments": {{"body": {{"amount": {amount}, "currency": "GBP"}}}}}}'


class Graph:
    """Keeps only LangGraph's own checkpoints. A turn returns the approvals that wait, or what the model was told."""

    def __init__(self, bank):
        from langgraph.checkpoint.memory import InMemorySaver

        self.bank, self.saver = bank, InMemorySaver()

    def start(self, *calls):
        return self._turn({"messages": json.dumps(calls)})

    def carry_on(self):
        from langgraph.types import Command

        return self._turn(Command(resume=True))

    def _turn(self, given):
        self.bank.restart()
        agent = loops.langchain_agent(self.bank.router.async_toolbox, pause=True, checkpointer=self.saver)
        state = asyncio.run(agent.ainvoke(given, {"configurable": {"thread_id": "t"}}, context=CALLER))
        if "__interrupt__" in state:
            return state["__interrupt__"][0].value
        return [json.loads(text) for text in loops.langchain_told(state["messages"])]


class Deferring:
    """Keeps only Pydantic AI's messages, as JSON."""

    def __init__(self, bank):
        self.bank = bank

    def start(self, *calls):
        return self._turn(json.dumps(calls))

    def carry_on(self):
        from pydantic_ai import DeferredToolResults
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        history = ModelMessagesTypeAdapter.validate_json(self.messages)
        results = DeferredToolResults(approvals={"call_0": True})
        return self._turn(message_history=history, deferred_tool_results=results)

    def _turn(self, *prompt, **options):
        self.bank.restart()
        agent = loops.pydantic_agent(self.bank.router.toolbox, pause=True)
        result = asyncio.run(agent.run(*prompt, deps=CALLER, **options))
        self.messages = result.all_messages_json()
        if isinstance(result.output, str):
            return [json.loads(text) for text in json.loads(result.output)]
        return result.output.metadata["call_0"]


@pytest.fixture
def sent(bank):
    facts = {"amount": {"money": "body.amount", "currency": "body.currency"}}
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", pay=(PAY, {"facts": facts}))
    return bank.provider("pay").answers(reply({"id": "p1"}, 201)).requests


@pytest.fixture(params=[Graph, Deferring])
def host(request, bank):
    return request.param(bank)


def approve(bank, waiting):
    (approval_id,) = waiting["approval_ids"]
    bank.router.approve(approval_id, actor="sam")


def test_only_the_routers_approval_lets_a_paused_payment_go_and_it_goes_once(bank, sent, host):
    waiting = host.start(payment("2500.25"))

    assert "needs a person's approval" in waiting["message"]
    assert [host.carry_on(), host.carry_on()] == [waiting] * 2
    assert sent == []
    approve(bank, waiting)
    assert [told["data"] for told in host.carry_on()] == [{"id": "p1"}]
    assert [request.json["amount"] for request in sent] == [2500.25]


def test_rejection_reaches_the_model_and_a_smaller_payment_still_waits_after_restarts(bank, sent, host):
    first = host.start(payment(2500), payment(900))
    bank.router.approvals.reject(first["approval_ids"][0], actor="sam", reason="Unknown payee")

    second = host.carry_on()

    assert host.carry_on() == second != first
    assert sent == []
    approve(bank, second)
    rejected, paid = host.carry_on()
    assert (rejected["code"], paid["data"], len(sent)) == ("denied", {"id": "p1"}, 1)
    assert "Unknown payee" in rejected["message"]


def test_plan_pauses_at_its_write(bank, sent, host):
    plan = bank.router.toolbox(CALLER).plan(["pay/pay"], {"body": {"amount": 2500, "currency": "GBP"}})

    approve(bank, host.start(("execute", f'{{"plan": {plan.to_json()}}}')))

    assert [told["complete"] for told in host.carry_on()] == [True]
    assert len(sent) == 1


def test_expired_approval_is_asked_for_anew(bank, sent):
    def run():
        return Dispatcher(bank.router.toolbox(CALLER)).call(*payment(2500), call_id="c", thread_id="t").approval_ids

    first = run()
    bank.clock.advance(days=60)

    assert len({*first, *run()}) == 2
    assert sent == []


def test_held_read_is_told_to_the_model_and_pauses_when_it_resumes(bank):
    bank.prod(EVERYONE, HELD_READS, quotes=QUOTE)
    bank.provider("quotes").answers(reply({"c": 7}))
    read = {"name": "quotes/quote", "arguments": {"symbol": "A"}}
    told = Dispatcher(bank.router.toolbox(CALLER)).call("call_api", read, call_id="c", thread_id="t")
    host = Graph(bank)

    approve(bank, host.start(("resume", json.dumps({"approval_id": json.loads(told.text)["approval_id"]}))))

    assert told.approval_ids == ()
    assert host.carry_on()[0]["data"] == {"c": 7}


def test_graph_without_a_thread_is_refused_before_anything_is_sent(bank, sent):
    with refused("invalid_arguments", "checkpointer"):
        loops.langchain_agent(bank.router.toolbox, pause=True).invoke(
            {"messages": json.dumps([payment(5)])}, context=CALLER
        )

    assert sent == []


def test_prompt_ends_with_the_hosts_instructions_as_they_were_written():
    assert system_prompt("Say {nothing}.").endswith("\nSay {nothing}.")
    assert "Today is" in system_prompt()
    assert "Today is" not in system_prompt(context="It is a holiday.")
    with refused("invalid_arguments", "instructions"):
        system_prompt(CALLER)


def test_deferred_payment_keeps_every_digit(bank, sent):
    host = Deferring(bank)

    approve(bank, host.start(payment("123456789012.123456789010")))

    assert host.carry_on()[0]["data"] == {"id": "p1"}
    assert b"123456789012.123456789010" in sent[0].body


def test_parallel_calls_in_one_node_pause_over_a_remote_router_and_each_is_sent_once(bank, sent):
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command

    calls = [
        {"name": "call_api", "args": json.loads(payment(amount)[1]), "id": f"c{amount}"} for amount in (2000, 3000)
    ]
    config = {"configurable": {"thread_id": "t"}}
    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        node = ToolNode(langchain_tools(remote.toolbox(), pause_for_approval=True))
        graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(InMemorySaver())
        state = graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, config)
        for _ in calls:
            approve(bank, state["__interrupt__"][0].value)
            state = graph.invoke(Command(resume=True), config)

    assert [json.loads(text)["data"] for text in loops.langchain_told(state["messages"])] == [{"id": "p1"}] * 2
    assert [request.json["amount"] for request in sent] == [2000, 3000]
