"""The toolbox under asyncio, embedded and remote: results, cancellation and streamed steps."""

import asyncio
import inspect
import threading
from contextlib import aclosing

import anyio
import pytest

from router import Caller, Router, Toolbox
from router.types import Answer, AsyncConversation, AsyncToolbox, Conversation, Step
from tests.support.bank import PAY, QUOTE, Bank, operation, parameter, refused
from tests.support.models import ScriptedModel, turn
from tests.support.provider import hang_up, reply
from tests.support.server import serving

PAID = reply({"id": "p1"}, 201)
PAYS = 'print(call_api("payments/pay", {"body": {"amount": %d}})["data"])'


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("async"))
    bank.add("payments", PAY)
    bank.add_quotes("quotes", QUOTE)
    yield bank
    bank.close()


@pytest.fixture(scope="module")
def remote(shared):
    with serving(shared.router) as served, Router.connect(served.url, served.token("agent")) as connected:
        yield connected


@pytest.fixture
def bank(shared):
    shared.provider("payments").answers(PAID).requests.clear()
    return shared


@pytest.fixture(params=["local", pytest.param("remote", marks=pytest.mark.slow)])
def tools(request, bank):
    if request.param == "local":
        return bank.router.async_toolbox(Caller(agent="advisor"), run_id=request.node.name)
    remote = request.getfixturevalue("remote")
    return remote.async_toolbox(remote.caller, run_id=request.node.name)


@pytest.fixture
def recorded(request, bank):
    return lambda kind: bank.records(run_id=request.node.name, kind=kind)


def cancelled_at_provider(provider, work, answer=PAID):
    """Cancel the work twice while the provider holds its request, and return the CancelledError's outcome."""
    arrived, release = threading.Event(), threading.Event()
    provider.answers(lambda handler: (arrived.set(), release.wait(20), answer(handler)), PAID)

    async def main():
        task = asyncio.ensure_future(work)
        assert await asyncio.to_thread(arrived.wait, 20)
        for _ in range(2):
            task.cancel()
            await asyncio.sleep(0.005)
        assert not task.done()
        release.set()
        with pytest.raises(asyncio.CancelledError) as caught:
            await task
        return caught.value.outcome

    return asyncio.run(main())


@pytest.mark.parametrize(("kind", "awaitable"), [(Toolbox, AsyncToolbox), (Conversation, AsyncConversation)])
def test_every_method_can_be_awaited_with_the_same_parameters(kind, awaitable):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_"):
            twin = getattr(awaitable, name)
            assert inspect.iscoroutinefunction(twin), name
            assert list(inspect.signature(twin).parameters) == list(inspect.signature(method).parameters), name


def test_calls_run_at_once_and_errors_are_the_routers(bank, tools):
    together = threading.Barrier(10, timeout=20)
    bank.provider("quotes").answers(lambda handler: (together.wait(), reply({"c": 7, "t": 1700000000})(handler)))

    async def main():
        return await asyncio.gather(*(tools.call_api("PriceTick", {"ticker": "A"}) for _ in range(10)))

    assert [result.data["price"] for result in asyncio.run(main())] == [7] * 10
    with refused("unknown_operation"):
        asyncio.run(tools.describe("quotes/nothing"))


def test_cancelled_write_keeps_its_outcome_and_its_record(bank, tools):
    outcome = cancelled_at_provider(bank.provider("payments"), tools.call_api("payments/pay", {"body": {}}))

    assert outcome.data == {"id": "p1"}
    assert bank.records(call_id=outcome.audit_id, outcome="ok")


def test_cancelled_write_that_got_no_reply_says_so(bank, tools):
    outcome = cancelled_at_provider(bank.provider("payments"), tools.call_api("payments/pay", {"body": {}}), hang_up)

    assert outcome.code == "outcome_unknown"


@pytest.mark.slow
def test_cancelled_ask_makes_no_further_call_or_step(bank, tools, recorded):
    model = ScriptedModel(f"{PAYS % 1}\n{PAYS % 2}", PAYS % 3)

    outcome = cancelled_at_provider(bank.provider("payments"), tools.ask("Pay.", model=model))

    assert (len(bank.provider("payments").requests), len(model.prompts)) == (1, 1)
    assert [write.outcome for write in outcome.writes] == ["applied"]
    assert [record.outcome for record in recorded("answer")] == ["agent_failed"]


def test_cancelled_plan_starts_no_further_step(bank):
    paths = {"/a": {"post": operation("a")}, "/b": {"post": operation("b", parameter("id", required=True))}}
    provider = bank.add("chain", paths, operations={"b": {"needs": {"id": [{"source": "a", "value": "id"}]}}})
    tools = bank.router.async_toolbox(Caller(agent="advisor"))

    outcome = cancelled_at_provider(provider, tools.execute(tools.sync.plan(["chain/a", "chain/b"])))

    assert [(problem.step, problem.code) for problem in outcome.problems] == [("chain/b", "cancelled")]
    assert len(provider.requests) == 1
    assert asyncio.run(tools.execute(outcome)).complete
    assert len(provider.requests) == 2


@pytest.mark.slow
def test_cancellation_does_not_wait_for_the_model(bank, tools):
    asked, release = threading.Event(), threading.Event()
    model = ScriptedModel(lambda: (asked.set(), release.wait(20), release.set(), turn(PAYS % 1))[-1])

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: tools.ask("Pay.", model=model))
            await asyncio.to_thread(asked.wait, 20)
            group.cancel_scope.cancel()

    asyncio.run(main())

    assert not release.is_set()
    release.set()


@pytest.mark.slow
def test_steps_are_streamed_as_they_end_and_then_the_answer(tools):
    model = ScriptedModel(PAYS % 1, 'final_answer("Paid.")')

    async def main():
        return [(event, len(model.prompts)) async for event in tools.stream("Pay.", model=model)]

    events = asyncio.run(main())

    assert [(type(event), turns) for event, turns in events] == [(Step, 1), (Step, 2), (Answer, 2)]
    assert events[-1][0].answer == "Paid."


@pytest.mark.slow
@pytest.mark.parametrize("closes", [True, False])
def test_reader_who_leaves_ends_the_run(bank, tools, recorded, closes):
    stream = tools.stream("Pay.", model=ScriptedModel(PAYS % 1, PAYS % 2))

    async def main():
        await anext(stream)
        if closes:
            async with aclosing(stream):
                await asyncio.sleep(0.05)

    asyncio.run(main())

    assert len(bank.provider("payments").requests) == 1
    assert [record.outcome for record in recorded("answer")] == ["agent_failed"]


@pytest.mark.slow
def test_cancelled_confirmation_is_sent_once_and_is_a_turn(bank, tools):
    async def ask():
        chat = await tools.conversation()
        return chat.id, [event async for event in chat.stream("Pay 1.", model=ScriptedModel(PAYS % 1))][-1]

    chat_id, answer = asyncio.run(ask())
    chat = asyncio.run(tools.conversation(chat_id))

    outcome = cancelled_at_provider(bank.provider("payments"), chat.confirm())

    assert (answer.status, [write.outcome for write in outcome.writes]) == ("needs_confirmation", ["applied"])
    assert len(asyncio.run(chat.history())) == 2
    assert asyncio.run(tools.confirm(answer.confirmation.id)).data == {"id": "p1"}
    assert len(bank.provider("payments").requests) == 1


@pytest.mark.slow
def test_conversation_carries_on_after_a_cancelled_turn_and_knows_its_write(bank, tools):
    chat = asyncio.run(tools.conversation())
    model = ScriptedModel(PAYS % 1, 'final_answer("Yes.")')
    cancelled_at_provider(bank.provider("payments"), chat.ask("Pay 1.", model=model, writes="allow"))

    assert asyncio.run(chat.ask("Did it go?", model=model)).answer == "Yes."
    assert "payments/pay" in model.prompts[1]


def test_failure_of_a_stream_is_raised_to_its_reader(tools):
    async def main():
        await anext(tools.stream(" ", model=ScriptedModel()))

    with refused("invalid_arguments", "empty"):
        asyncio.run(main())
    with refused("invalid_arguments", "stream"):
        asyncio.run(tools.ask("Pay.", on_step=main))


def test_hosts_own_run_is_recorded(bank, tools, recorded):
    ids = [asyncio.run(tools.record_question("Pay John.", model="ours")), asyncio.run(tools.record_answer("Paid."))]

    asked, answered = recorded(("ask", "answer"))

    assert [asked.id, answered.id] == ids
    assert (asked.details["model"], answered.outcome) == ("ours", "ok")
    assert asked.details["reported_by"] in ("host", "client")
    revealed = bank.router.audit.reveal(ids, reason="A complaint", actor="auditor")
    assert (revealed[asked.id]["question"], revealed[answered.id]["answer"]) == ("Pay John.", "Paid.")
    with refused("invalid_arguments", "outcome"):
        asyncio.run(tools.record_answer(None, outcome="fine"))
    with refused("invalid_arguments", "run_id="):
        bank.tools.record_question("Pay John.")
