"""Conversations: follow-ups, confirmations and approvals across turns and processes, and how they are stored."""

import asyncio
import json
import re
import threading
from contextlib import ExitStack
from decimal import Decimal

import pytest
from sqlalchemy import select

from router import Caller, Router
from router.facade.router import services_of
from router.store.tables import conversations
from tests.support.bank import EVERYONE, EXAMPLES, PAY, operation, refused
from tests.support.models import ChatEndpoint, ScriptedModel
from tests.support.provider import hang_up, reply
from tests.support.server import serving

FACTS = {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}}}
BOOKS = {
    "/spending": {"get": operation("spending", summary="List card spending")},
    "/payees": {"get": operation("payees", summary="List payees")},
}
SPENDING = [{"shop": "Tesco", "amount": 12.5}, {"shop": "Boots", "amount": 4.25}, {"shop": "Tesco", "amount": 30.1}]
PAYEES = [{"name": "John Smith"}, {"name": "John Okafor"}, {"name": "Mary Smith"}]
TOTAL = "final_answer(sum(row['amount'] for row in call_api('books/spending')['data']))"


def pay(amount, to="'rent'"):
    return f"call_api('pay/pay', {{'body': {{'amount': {amount}, 'currency': 'GBP', 'to': {to}}}}})"


def say(chat, question, *script, **options):
    model = ScriptedModel(*script)
    return chat.ask(question, model=model, **options), model


def stored(bank):
    with services_of(bank.router).database.read() as connection:
        return connection.execute(select(conversations)).all()


@pytest.fixture
def payments(bank):
    marks = {"operations": {"payees": {"personal": {"[].name": "Name"}}}}
    pay_manifest = FACTS | {"personal": {"to": "Name"}}
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", pay=(PAY, pay_manifest), books=(BOOKS, marks))
    bank.provider("books").answers(reply(SPENDING))
    bank.provider("pay").answers(reply({"id": "P-77", "to": "Grace Hopper"}))
    return bank.provider("pay")


@pytest.fixture(params=["embedded", pytest.param("remote", marks=pytest.mark.slow)])
def tools(request, bank, payments):
    """A function that gives the same caller's toolbox. The embedded one is of another router each time."""
    if request.param == "embedded":
        yield lambda: bank.open().toolbox(Caller(agent="advisor", user="ada"))
        return
    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        yield remote.toolbox


def test_a_follow_up_uses_the_earlier_reply_in_one_step_in_another_process(bank, tools):
    chat = tools().conversation()
    first, _ = say(chat, "What did I spend?", "describe_tool('books/spending')\n" + TOTAL)

    tesco = "final_answer(sum(row['amount'] for row in call_api('#1')['data'] if row['shop'] == 'Tesco'))"
    answer, model = say(tools().conversation(chat.id), "How much of that was Tesco?", tesco)

    assert (answer.answer, answer.unsupported, answer.sources) == (Decimal("42.6"), (), first.sources)
    assert len(bank.provider("books").requests) == 1
    for told in ("What did I spend?", "46.85", 'call_api("#1")', "Boots", "List card spending"):
        assert told in model.prompts[0]
    assert [turn.answer for turn in chat.history()] == [Decimal("46.85"), Decimal("42.6")]
    assert answer.run_id == first.run_id == chat.run_id


def test_the_model_is_told_the_shape_of_a_long_reply(bank):
    rows = [{"shop": "Tesco", "paid": {"amount": "1.50"}}] * 99 + [{"shop": "Boots", "refund": True}]
    bank.add("books", BOOKS).answers(reply({"rows": rows}))
    chat = bank.tools.conversation()
    say(chat, "List it", "call_api('books/spending')\nfinal_answer('Done.')")

    _, model = say(chat, "And?", "final_answer('No more.')")

    assert "{rows: [100 of {shop: str, paid: {amount: str}, refund: bool}]}" in model.prompts[0]


def test_which_john_is_answered_with_a_token_of_the_turn_before(bank, tools, payments):
    bank.provider("books").answers(reply(PAYEES))
    chat = tools().conversation()
    johns = "johns = matches(call_api('books/payees')['data'], 'John')\n"
    asked, _ = say(chat, "Pay John 50", johns + "ask_user(f\"{johns[0]['name']} or {johns[1]['name']}?\")")
    assert chat.pending().question == asked.answer == "John Smith or John Okafor?"

    answer, model = say(chat, "Smith", pay(50, "matches(call_api('#1')['data'], 'John Smith')[0]['name']"))

    assert (answer.status, payments.requests) == ("needs_confirmation", [])
    assert chat.pending().confirmation == answer.confirmation
    assert "Okafor" not in model.prompts[0]
    sent = tools().conversation(chat.id).confirm(answer.confirmation.id)
    assert [request.json["to"] for request in payments.requests] == ["John Smith"]
    assert [write.outcome for write in sent.writes] == ["applied"]
    _, model = say(chat, "Its id?", "final_answer('P-77')")
    assert "P-77" in model.prompts[0]
    assert not re.search("Hopper|John Smith|Okafor", model.prompts[0])
    with refused("not_found", "No request"):
        chat.confirm()


def test_only_the_host_confirms_and_only_the_latest_request(tools, payments):
    chat = tools().conversation()
    older, _ = say(chat, "Pay 50", pay(50))
    say(chat, "Make it 60", pay(60))
    say(chat, "yes", "final_answer('Press the button.')")

    with refused("conflict"):
        chat.confirm(older.confirmation.id)
    with refused("denied", "rejected"):
        tools().confirm(older.confirmation.id)
    assert payments.requests == []
    chat.confirm()
    say(chat, "And 70", pay(70))
    assert chat.reject().status == "declined"

    assert [request.json["amount"] for request in payments.requests] == [60]
    assert [turn.kind for turn in chat.history()] == ["ask", "ask", "ask", "confirm", "ask", "reject"]
    assert chat.pending().confirmation is None


def test_its_approved_go_ahead(bank, tools, payments):
    chat = tools().conversation()
    say(chat, "Pay 2400", pay(2400))
    held = chat.confirm()
    assert (held.status, chat.pending().approvals) == ("needs_approval", held.approvals)
    bank.router.approve(held.approvals[0], actor="sam")

    resume = f'resume("{held.approvals[0]}")'
    answer, model = say(chat, "It's approved, go ahead", f"{resume}\nfinal_answer('Paid.')")

    assert resume in model.prompts[0]
    assert (answer.status, len(answer.writes), len(payments.requests)) == ("answered", 1, 1)
    assert chat.pending().approvals == ()
    assert "Please confirm" not in held.answer
    assert held.answer.endswith('"rent"')

    say(chat, "Go ahead", f"{resume}\nfinal_answer('Paid.')")
    _, model = say(chat, "How many went?", "final_answer('One.')")
    assert (model.prompts[0].count("pay/pay was applied"), len(payments.requests)) == (1, 1)


@pytest.mark.parametrize(("verdict", "told"), [("confirm", "may have sent it"), ("reject", "It was not sent")])
@pytest.mark.slow
def test_the_model_hears_of_a_verdict_given_outside_the_conversation(bank, payments, verdict, told):
    chat = bank.tools.conversation()
    answer, _ = say(chat, "Pay 5", pay(5))
    getattr(bank.tools, verdict)(answer.confirmation.id)

    assert told in say(chat, "Did it go?", "final_answer('?')")[1].prompts[0]


@pytest.mark.parametrize("amount", [5, 2400], ids=["confirmed", "approved"])
@pytest.mark.slow
def test_the_same_payment_can_be_asked_for_twice(bank, payments, amount):
    chat = bank.tools.conversation()
    for count in (1, 2):
        assert say(chat, "Pay it again", pay(amount))[0].status == "needs_confirmation"
        for approval in chat.confirm().approvals:
            bank.router.approve(approval, actor="sam")
            say(chat, "Go ahead", f"resume('{approval}')\nfinal_answer('Paid.')")

        assert len(payments.requests) == count


@pytest.mark.slow
def test_a_payment_that_was_held_cannot_be_split_over_turns(bank, payments):
    chat = bank.tools.conversation()
    with refused("agent_failed"):
        say(chat, "Pay 2400", pay(2400), RuntimeError("down"), writes="allow")
    assert len(chat.pending().approvals) == 1

    say(chat, "Then pay 800", pay(800))

    assert (chat.confirm().status, payments.requests) == ("needs_approval", [])


@pytest.mark.slow
def test_a_file_of_one_turn_can_be_sent_in_the_next(bank):
    pdf = b"%PDF-1.4\0\xff"
    binary = {"content": {"application/pdf": {"schema": {"type": "string", "format": "binary"}}}}
    paths = {"/file": {"get": operation("fetch"), "put": operation("store", requestBody=binary)}}
    provider = bank.add("files", paths)
    provider.answers(reply(pdf, headers={"Content-Type": "application/pdf"}))
    chat = bank.tools.conversation()
    say(chat, "Get my statement", "call_api('files/fetch')\nfinal_answer('Got it.')")

    say(chat, "File it", "call_api('files/store', {'body': call_api('#1')['file']})")
    chat.confirm()

    assert provider.requests[-1].body == pdf


@pytest.mark.slow
def test_a_failed_turn_tells_the_next_of_its_writes_and_a_write_outdates_readings(tools):
    chat = tools().conversation()
    say(chat, "What did I spend?", TOTAL)
    with refused("agent_failed"):
        say(chat, "Pay 5", pay(5), RuntimeError("down"), writes="allow")

    answer, model = say(chat, "Well?", "call_api('#1')", "final_answer('Paid.')")

    assert "pay/pay was applied" in model.prompts[0]
    assert "Make the call again" in answer.steps[0].error
    assert chat.history()[1].error == "agent_failed"


@pytest.mark.slow
def test_a_confirmed_write_of_unknown_outcome_is_remembered(bank, payments):
    payments.answers(hang_up)
    chat = bank.tools.conversation()
    say(chat, "Pay 5", pay(5))
    with refused("outcome_unknown"):
        chat.confirm()

    assert "may have been applied" in say(chat, "Well?", "final_answer('?')")[1].prompts[0]


@pytest.mark.slow
def test_a_second_turn_is_refused_while_one_runs_and_bad_input_is_no_turn(tools):
    chat = tools().conversation()

    def interrupt(_):
        with refused("conflict", "still running"):
            say(tools().conversation(chat.id), "Second", "final_answer(2)")

    say(chat, "First", "final_answer('one')", on_step=interrupt)
    for question, options in (("", {}), ("x" * 20_001, {}), ("\ud800", {}), ("Hello", {"writes": "maybe"})):
        with refused("invalid_arguments"):
            say(chat, question, **options)
    say(chat, "Third", "final_answer('three')")

    assert [turn.question for turn in chat.history()] == ["First", "Third"]


def test_a_turn_that_outlasts_its_lease_loses_nothing(bank):
    chat = bank.tools.conversation()

    def overtake(_):
        bank.clock.advance(minutes=5)
        say(chat, "Second", "final_answer('two')")

    say(chat, "First", "final_answer('one')", on_step=overtake)

    assert [turn.question for turn in chat.history()] == ["Second", "First"]


def test_it_is_its_callers_alone_encrypted_and_expires(bank):
    ada = bank.toolbox(user="ada")
    chat = ada.conversation()
    bank.clock.advance(hours=20)
    say(chat, "My secret plan", "final_answer('noted')")
    bank.clock.advance(hours=20)

    assert b"secret" not in stored(bank)[0].content
    for other in (bank.toolbox(user="bob"), bank.toolbox("other", user="ada"), bank.tools):
        with refused("not_found"):
            other.conversation(chat.id)
    for junk in ("", "\0", 7):
        with refused("not_found"):
            ada.conversation(junk)
    assert len(ada.conversation(chat.id).history()) == 1
    bank.clock.advance(hours=5)
    with refused("not_found", "expired"):
        say(chat, "Hello?")
    fresh = ada.conversation()
    assert [row.id for row in stored(bank)] == [fresh.id]


@pytest.mark.slow
def test_policy_remembers_what_any_turn_read(bank):
    rule = """@id("no-mixing") forbid (principal, action == Action::"call", resource)
    when { context.run.apis.contains("books") };"""
    bank.prod(EVERYONE, rule, pay=PAY, books=BOOKS)
    bank.provider("books").answers(reply(SPENDING))
    chat = bank.router.toolbox(Caller(agent="advisor"), run_id="first").conversation()
    say(chat, "What did I spend?", TOTAL)
    bank.clock.advance(hours=20)

    later = bank.open().toolbox(Caller(agent="advisor"), run_id="second").conversation(chat.id)
    answer, _ = say(later, "Pay 5", pay(5), "final_answer('no')", writes="allow")

    assert "denied" in answer.steps[0].error


@pytest.mark.slow
def test_old_turns_shrink_and_then_go(bank):
    chat, sizes = bank.tools.conversation(), []
    for number in range(24):
        _, model = say(chat, f"Question {number}. " + "why " * 500, "final_answer('so ' * 900)")
        sizes.append(len(model.prompts[0]))

    assert max(sizes) - sizes[0] < 6500
    assert "Question 18." in model.prompts[0]
    assert "earlier turns are left out" in model.prompts[0]
    assert len(chat.history()) == 24


@pytest.fixture
def two_chats(bank):
    bank.configure('[audit]\ncustomer_attribute = "customer"')
    chats = [bank.toolbox(user=user, attributes={"customer": f"C-{user}"}).conversation() for user in ("ada", "bob")]
    for chat, word in zip(chats, ("marmalade", "porridge"), strict=True):
        say(chat, f"About {word}", "final_answer('noted')")
    return chats


@pytest.mark.parametrize("subject", [{"user": "ada"}, {"customer": "C-ada"}, {"value": "marmalade"}], ids=str)
def test_erasure_removes_it_whole(bank, two_chats, subject):
    assert bank.router.audit.erase(**subject, dry_run=True).stored_calls == 1
    assert bank.router.audit.erase(**subject, reason="asked").stored_calls == 1

    assert [row.id for row in stored(bank)] == [two_chats[1].id]


def test_a_turn_does_not_bring_back_what_was_erased_meanwhile(bank):
    chat = bank.toolbox(user="ada").conversation()

    say(chat, "Hello", "final_answer('hi')", on_step=lambda _: bank.router.audit.erase(user="ada", reason="asked"))

    assert stored(bank) == []


@pytest.mark.parametrize("subject", [{"user": "ada"}, {"customer": "C-ada"}], ids=str)
def test_a_hold_keeps_it_past_erasure_and_expiry(bank, two_chats, subject):
    audit = bank.router.audit
    hold = audit.holds.add(**subject, reason="case 9")
    audit.erase(value="marmalade", reason="asked")
    bank.clock.advance(days=2)
    fresh = bank.tools.conversation()
    audit.expire()
    assert {row.id for row in stored(bank)} == {two_chats[0].id, fresh.id}

    audit.holds.release(hold.id, reason="closed")
    audit.expire()
    assert [row.id for row in stored(bank)] == [fresh.id]


@pytest.fixture
def server_model(bank, monkeypatch):
    """A function that gives the server a model with this script."""

    def configure(*script):
        endpoint = stack.enter_context(ChatEndpoint(*script))
        monkeypatch.setenv("MODEL_KEY", "k")
        bank.configure(f'[agent]\nmodel = "m"\nbase_url = "{endpoint.base_url}"\ncredential = "env:MODEL_KEY"')

    with ExitStack() as stack:
        yield configure


@pytest.mark.slow
@pytest.mark.parametrize("in_conversation", [True, False])
def test_the_servers_steps_reach_the_client_while_the_run_goes_on(bank, server_model, in_conversation):
    server_model("print('first')", TOTAL)
    first_seen, steps = threading.Event(), []
    bank.add("books", BOOKS).answers(lambda handler: reply(SPENDING if first_seen.wait(5) else [])(handler))

    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        asked = remote.toolbox().conversation() if in_conversation else remote.toolbox()
        answer = asked.ask("What did I spend?", on_step=lambda step: (steps.append(step), first_seen.set()))

    assert (answer.answer, tuple(steps)) == (Decimal("46.85"), answer.steps)


@pytest.mark.slow
def test_rest_streams_events_and_keeps_the_status_of_a_refusal(bank, server_model):
    server_model(pay(5), "print(1)", 400)
    provider = bank.add("pay", PAY)
    with serving(bank.router) as served:
        headers = served.headers("agent") | {"Accept": "text/event-stream"}
        path = "/v1/conversations/" + served.http.post("/v1/conversations", headers=headers).json()["id"]

        def events():
            text = served.http.post(f"{path}/ask", json={"question": "Pay 5"}, headers=headers).text
            return {name: json.loads(data) for name, data in re.findall("event: (.*)\ndata: (.*)\n\n", text)}

        waiting = events()
        assert (list(waiting), waiting["answer"]["status"]) == (["step", "answer"], "needs_confirmation")
        as_model = headers | {"Router-Model-Run": "m"}
        assert served.http.post(f"{path}/confirm", headers=as_model).status_code == 403
        assert served.http.get(path, headers=as_model).status_code == 403
        assert served.http.post(f"{path}/confirm", headers=served.headers("agent", name="other")).status_code == 404
        assert provider.requests == []
        assert served.http.post(f"{path}/confirm", headers=headers).json()["writes"]
        assert events()["error"]["code"] == "agent_failed"
        assert served.http.post(f"{path}/ask", json={"question": " "}, headers=headers).status_code == 400


@pytest.mark.slow
def test_the_chat_command_confirms_only_by_its_own_command(bank, server_model):
    from typer.testing import CliRunner

    from router.cli.app import build_app

    server_model(pay(5), "final_answer('Use the command.')")
    provider = bank.add("pay", PAY)

    def chat(typed, *arguments):
        return CliRunner().invoke(build_app(), ["--home", str(bank.home), "chat", *arguments], input=typed)

    first = chat("Pay 5\n\nyes\n")
    assert (first.exit_code, provider.requests) == (0, [])
    second = chat("/confirm\n/history\n/nothing\n", re.search(r"conversation: (\S+)", first.stderr)[1])

    assert (second.exit_code, len(provider.requests)) == (1, 1)
    assert "> yes\nUse the command." in second.stdout


@pytest.mark.slow
def test_a_masked_payee_is_paid_once_over_the_async_client_and_then_erased(bank, payments):
    bank.provider("books").answers(reply(PAYEES))
    code = pay(2400, "matches(call_api('books/payees')['data'], 'Okafor')[0]['name']")

    async def converse(tools):
        chat = await tools.conversation()
        await chat.ask("Pay Okafor", model=ScriptedModel(code))
        await asyncio.gather(*(chat.confirm() for _ in range(4)), return_exceptions=True)
        (approval,) = (await chat.pending()).approvals
        bank.router.approve(approval, actor="sam")
        model = ScriptedModel(f"print(resume('{approval}'))", "final_answer('Paid.')")
        await chat.ask("Go ahead", model=model)
        assert not re.search("John|Hopper", " ".join(model.prompts))

        waiting = (await chat.ask("Pay Okafor", model=ScriptedModel(code))).confirmation
        bank.router.audit.erase(value="John Okafor", reason="asked", actor="sam")
        with refused("not_found"):
            await chat.confirm()
        with refused("denied"):
            await tools.confirm(waiting.id)

    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        asyncio.run(converse(remote.async_toolbox()))

    assert [request.json["to"] for request in payments.requests] == ["John Okafor"]
