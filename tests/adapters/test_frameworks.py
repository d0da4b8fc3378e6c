"""The tools in other frameworks' agent loops."""

import asyncio
import json
import sys
import threading

import anyio
import pytest

from router import Caller
from router.adapters import Dispatcher, function_definitions, langchain_tools, pydantic_ai_toolset, smolagents_tools
from router.runtime import workers
from tests.adapters import loops
from tests.support.bank import PAY, QUOTE, Bank, refused
from tests.support.provider import hang_up, reply

ONE, TWO = (Caller(agent="advisor", user=user, attributes={"customer": f"c-{user}"}) for user in ("u1", "u2"))
PRICE = ("call_api", '{"name": "quotes/quote", "arguments": {"symbol": "A"}}')
PAYMENT = ("call_api", '{"name": "payments/pay", "arguments": {"body": {"amount": 0.1}}}')
PAID = reply({"id": "p1"}, 201)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("adapters"))
    bank.add("payments", PAY, bind={"body.customer": "{caller.customer}"})
    bank.add_quotes("quotes", QUOTE)
    yield bank
    bank.close()


@pytest.fixture
def bank(shared):
    for provider in shared.providers.values():
        provider.answers(PAID).requests.clear()
    return shared


@pytest.fixture(params=[loops.plain, loops.langchain, loops.pydantic_ai, loops.smolagents])
def run(request, bank):
    return request.param(bank.router)


async def cancel_during_payment(bank, work):
    """Cancel twice while the provider holds the request. Returns whether the task ended before the provider's reply."""
    arrived, release = threading.Event(), threading.Event()
    bank.provider("payments").answers(lambda handler: (arrived.set(), release.wait(20), PAID(handler)), PAID)
    task = asyncio.ensure_future(work)
    assert await asyncio.to_thread(arrived.wait, 20)
    for _ in range(2):
        task.cancel()
        for _ in range(50):
            await asyncio.sleep(0)
    early = task.done()
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    return early


def successes(bank):
    return len(bank.records(operation="payments/pay", outcome="ok"))


def test_replies_are_exact_and_trimmed_and_errors_are_data(bank, run):
    big = f'{{"c": 12345678901234567890.10, "rows": {list(range(9000))}}}'
    bank.provider("quotes").answers(reply(big))
    calls = [("call_api", '{"name": "quotes/qoute"}'), ("describe_tool", '{"name": "quotes/quote"}'), PRICE]

    error, description, price = asyncio.run(run(ONE, *calls))

    assert json.loads(error)["code"] == "unknown_operation"
    assert json.loads(error)["hint"]
    assert "symbol" in description
    assert "12345678901234567890.10" in price
    assert len(price) <= 8000
    assert "left out" in json.loads(price)["data"]["rows"][-1]


def test_two_users_at_once_stay_apart(bank, run):
    both = threading.Barrier(2, timeout=20)
    provider = bank.provider("payments").answers(lambda handler: (both.wait(), reply(handler.received.json)(handler)))

    async def together():
        return await asyncio.gather(run(ONE, PAYMENT), run(TWO, PAYMENT))

    told = [json.loads(text) for (text,) in asyncio.run(together())]

    assert [one["data"] for one in told] == [{"amount": 0.1, "customer": f"c-{user}"} for user in ("u1", "u2")]
    assert [bank.records(call_id=one["audit_id"])[0].user for one in told] == ["u1", "u2"]
    assert len(provider.requests) == 2


@pytest.mark.parametrize("name", ["caller", "context", "config", "self"])
def test_model_cannot_name_the_caller(bank, run, name):
    (told,) = asyncio.run(run(ONE, ("call_api", json.dumps({"name": "payments/pay", name: {"user": "u2"}}))))

    assert name in told
    assert bank.provider("payments").requests == []


def test_unknown_write_is_not_repeated_in_its_run_but_a_wanted_repeat_is_sent(bank, run):
    provider = bank.provider("payments").answers(hang_up, PAID)

    assert [json.loads(text)["code"] for text in asyncio.run(run(ONE, PAYMENT, PAYMENT))] == ["outcome_unknown"] * 2
    assert len(provider.requests) == 1
    asyncio.run(run(ONE, PAYMENT, PAYMENT))
    assert len(provider.requests) == 3


def test_cancelled_write_finishes_and_is_recorded(bank, run):
    before = successes(bank)

    asyncio.run(cancel_during_payment(bank, run(ONE, PAYMENT)))

    assert (len(bank.provider("payments").requests), successes(bank)) == (1, before + 1)


def test_cancellation_waits_and_the_repeat_gets_the_unheard_reply(bank):
    dispatcher = Dispatcher(bank.router.toolbox(ONE))

    assert not asyncio.run(cancel_during_payment(bank, dispatcher.acall(*PAYMENT)))

    assert json.loads(dispatcher.call(*PAYMENT).text)["data"] == {"id": "p1"}
    assert len(bank.provider("payments").requests) == 1


def test_write_cancelled_before_it_begins_is_never_sent(bank, monkeypatch):
    monkeypatch.setattr(workers, "MAX_THREADS", 1)

    async def queued():
        busy = threading.Event()
        workers.Work(lambda: busy.wait(20))
        with anyio.move_on_after(0):
            await Dispatcher(bank.router.toolbox(ONE)).acall(*PAYMENT)
        busy.set()
        await workers.in_thread(lambda: None)

    asyncio.run(queued())

    assert bank.provider("payments").requests == []


def test_resumed_graph_does_not_send_a_cancelled_write_again(bank):
    from langgraph.checkpoint.memory import InMemorySaver

    agent = loops.langchain_agent(bank.router.toolbox, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    asyncio.run(cancel_during_payment(bank, agent.ainvoke({"messages": json.dumps([PAYMENT])}, config, context=ONE)))

    (told,) = loops.langchain_told(agent.invoke(None, config, context=ONE)["messages"])

    assert json.loads(told)["data"] == {"id": "p1"}
    assert len(bank.provider("payments").requests) == 1


def test_resumed_history_does_not_send_a_cancelled_write_again(bank):
    from pydantic_ai import capture_run_messages
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    agent = loops.pydantic_agent(bank.router.toolbox)
    with capture_run_messages() as messages:
        asyncio.run(cancel_during_payment(bank, agent.run(json.dumps([PAYMENT]), deps=ONE)))
    history = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages[:2]))

    (told,) = json.loads(asyncio.run(agent.run(message_history=history, deps=ONE)).output)

    assert json.loads(told)["data"] == {"id": "p1"}
    assert len(bank.provider("payments").requests) == 1


@pytest.mark.parametrize("loop", [loops.plain, loops.pydantic_ai])
def test_amount_reaches_the_provider_with_every_digit(bank, loop):
    asyncio.run(loop(bank.router)(ONE, ("call_api", PAYMENT[1].replace("0.1", "12345678901234567890.10"))))

    assert b"12345678901234567890.10" in bank.provider("payments").requests[0].body


def test_description_tells_reads_from_writes(bank):
    names = ["payments/pay", "quotes/quote", "PriceTick"]

    assert [bank.router.toolbox(ONE).describe(name).effect for name in names] == ["write", "read", "read"]


def test_call_id_keys_writes_and_not_reads(bank):
    bank.provider("quotes").answers(reply({"c": 7, "t": 1700000000}))
    for call in [PAYMENT, PRICE, ("call_api", {"name": "PriceTick", "arguments": {"ticker": "A"}})] * 2:
        assert not Dispatcher(bank.router.toolbox(ONE)).call(*call, call_id="once").failed

    assert [len(bank.provider(name).requests) for name in ("payments", "quotes")] == [1, 4]


@pytest.mark.parametrize("call", [("nothing", "{}"), ("call_api", "{"), ("call_api", "[1]"), ("call_api", None)])
def test_malformed_call_is_data(bank, call):
    told = Dispatcher(bank.tools).call(*call)

    assert (told.failed, json.loads(told.text)["code"]) == (True, "invalid_arguments")


def test_frameworks_offer_the_same_definitions(bank):
    from langchain_core.utils.function_calling import convert_to_openai_function

    definitions = json.loads(json.dumps(function_definitions()))

    assert [convert_to_openai_function(tool) for tool in langchain_tools(bank.tools)] == definitions
    assert [tool.name for tool in smolagents_tools(bank.tools)] == [one["name"] for one in definitions]


@pytest.mark.parametrize(("loop", "parameter"), [(loops.langchain, "context="), (loops.pydantic_ai, "deps=")])
def test_run_without_a_caller_is_refused(bank, loop, parameter):
    with refused("invalid_arguments", parameter):
        asyncio.run(loop(bank.router)(None, PAYMENT))


@pytest.mark.parametrize(
    ("adapter", "module", "extra"),
    [(langchain_tools, "langgraph", "[langchain]"), (pydantic_ai_toolset, "pydantic_ai", "[pydantic-ai]")],
)
def test_missing_extra_says_what_to_install(bank, monkeypatch, adapter, module, extra):
    monkeypatch.setitem(sys.modules, module, None)

    with refused("invalid_settings", extra):
        adapter(bank.tools)


def test_plan_is_executed_and_its_write_is_sent_once(bank, run):
    (plan,) = asyncio.run(run(ONE, ("plan", '{"want": ["payments/pay"], "have": {"body": {"amount": 0.1}}}')))
    execute = ("execute", f'{{"plan": {plan}}}')

    told = [json.loads(text) for text in asyncio.run(run(ONE, execute, execute))]

    assert [one["results"]["payments/pay"][0]["data"] for one in told] == [{"id": "p1"}] * 2
    assert len(bank.provider("payments").requests) == 1


def test_stopped_plan_carries_on_without_redoing_a_trimmed_step(bank):
    quotes = bank.provider("quotes").answers(reply({"rows": list(range(9000))}))
    bank.provider("payments").answers(reply(status=400), PAID)
    dispatcher = Dispatcher(bank.router.toolbox(ONE))
    goal = {"want": ["quotes/quote", "payments/pay"], "have": {"symbol": "A", "body": {"amount": 1}}}
    plan = json.loads(dispatcher.call("plan", goal).text)

    first, second = (json.loads(dispatcher.call("execute", {"plan": plan}).text) for _ in range(2))

    assert (first["complete"], second["complete"], len(quotes.requests)) == (False, True, 1)
    assert "same plan" in dispatcher.call("execute", {"plan": first}).text
