"""A model's writes: held together once one is held, listed when the run fails, and not repeated by a retry."""

import json

import pytest

from router import Caller, Router, RouterError
from router.adapters import Dispatcher
from tests.support.bank import EVERYONE, EXAMPLES, PAY, PRICE_TICK, QUOTE, refused
from tests.support.forking import in_child
from tests.support.models import ScriptedModel
from tests.support.provider import hang_up, reply
from tests.support.server import serving

FACTS = {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}}}
CAP = """@id("cap") forbid (principal, action == Action::"call", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("9000.0")) };"""
BROKEN = RuntimeError("The model is down.")


def order(amount):
    return {"body": {"amount": amount, "currency": "GBP"}}


def pay(amount):
    return f"call_api('pay/pay', {order(amount)})"


@pytest.fixture
def payee(bank):
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", CAP, pay=(PAY, FACTS))
    return bank.provider("pay")


@pytest.fixture(params=["embedded", "remote"])
def toolbox(request, bank, payee):
    """A function from a run id to a toolbox."""
    if request.param == "embedded":
        yield lambda run_id=None: bank.router.toolbox(Caller(agent="advisor"), run_id=run_id)
        return
    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        yield lambda run_id=None: remote.toolbox(run_id=run_id)


@pytest.mark.parametrize("stopped", [2400, 9600], ids=["held", "denied"])
def test_a_payment_that_was_stopped_cannot_be_split(toolbox, payee, stopped):
    planned = f"print(execute(plan(['pay/pay'], {order(700)}))['problems'])"
    model = ScriptedModel(pay(stopped), pay(800), planned, "final_answer(0)")

    steps = toolbox().ask("Pay the invoice.", model=model).steps

    assert "approval_required" in steps[1].error
    assert "approval_required" in steps[2].output
    assert "different approach" not in model.prompts[-1]
    assert payee.requests == []
    assert toolbox().ask("Pay the rent.", model=ScriptedModel(pay(800), "final_answer(0)")).steps[0].error is None


def test_an_adapter_holds_the_split_too_and_a_person_can_release_it(bank, toolbox, payee):
    dispatcher = Dispatcher(toolbox())
    dispatcher.call("call_api", {"name": "pay/pay", "arguments": order(2400)})

    held = json.loads(dispatcher.call("call_api", {"name": "pay/pay", "arguments": json.dumps(order(800))}).text)

    assert (held["code"], payee.requests) == ("approval_required", [])
    bank.router.approve(held["approval_id"], actor="sam")
    assert not dispatcher.call("resume", {"approval_id": held["approval_id"]}).failed
    assert [request.json["amount"] for request in payee.requests] == [800]


def test_a_hosts_own_calls_are_not_held_by_each_other(bank, payee):
    tools = bank.router.toolbox(Caller(agent="batch"), run_id="night")
    with refused("approval_required"):
        tools.call_api("pay/pay", order(2400))

    assert tools.call_api("pay/pay", order(800)).status == 200


def test_a_failed_run_lists_its_writes_and_a_retry_repeats_none(toolbox, payee):
    with refused("agent_failed", "pay/pay was applied", "request-7") as caught:
        toolbox("request-7").ask("Pay twice.", model=ScriptedModel(pay(5), pay(5), BROKEN))
    first_ids = [write.audit_id for write in caught.value.writes]

    script = f"final_answer([{pay(5)}['audit_id'] for _ in range(3)])"
    ids = toolbox("request-7").ask("Pay thrice.", model=ScriptedModel(script)).answer

    assert (sorted(ids[:2]), len(set(ids)), len(payee.requests)) == (sorted(first_ids), 3, 3)


def test_the_same_write_after_an_answer_is_a_new_write(toolbox, payee):
    for _ in range(2):
        toolbox("chat").ask("Pay.", model=ScriptedModel(pay(5), "final_answer(0)"))

    assert len(payee.requests) == 2


def test_a_write_of_unknown_outcome_is_listed_and_is_not_sent_by_the_retry(toolbox, payee):
    payee.answers(hang_up, reply())
    with refused("agent_failed", "may have been applied") as caught:
        toolbox("request-8").ask("Pay.", model=ScriptedModel(pay(5), BROKEN))

    steps = toolbox("request-8").ask("Pay.", model=ScriptedModel(pay(5), "final_answer(0)")).steps

    assert [write.outcome for write in caught.value.writes] == ["unknown"]
    assert "outcome_unknown" in steps[0].error
    assert len(payee.requests) == 1


def failed_steps(tools, *scripts):
    with refused("agent_failed") as caught:
        tools.ask("Pay.", model=ScriptedModel(*scripts, BROKEN))
    return caught.value.steps


def test_a_write_reconciled_as_applied_is_not_sent_however_often_the_retry_asks(bank, toolbox, payee):
    payee.answers(hang_up, reply())
    failed_steps(toolbox("request-9"), pay(5))
    bank.clock.advance(minutes=10)
    [unknown] = bank.records(kind="outcome")
    bank.router.audit.reconcile(unknown.call_id, applied=True, reason="It is on the statement.", actor="ops")

    steps = failed_steps(toolbox("request-9"), pay(5), pay(5))

    assert ["was made" in step.error for step in steps] == [True, True]
    assert len(payee.requests) == 1


@pytest.mark.parametrize("have", [{"pay/pay.body": order(5)["body"]}, order(5) | {"ticker": "ACME"}])
def test_a_write_of_unknown_outcome_is_not_sent_again_by_a_plan(toolbox, payee, have):
    payee.answers(hang_up, reply())
    dispatcher = Dispatcher(toolbox())
    dispatcher.call("call_api", {"name": "pay/pay", "arguments": order(5)})

    plan = dispatcher.call("plan", {"want": ["pay/pay"], "have": have}).text

    assert json.loads(dispatcher.call("execute", {"plan": plan}).text)["code"] == "outcome_unknown"
    assert len(payee.requests) == 1


def test_a_retry_with_other_attributes_does_not_repeat_a_write(bank, payee):
    def tools(session):
        return bank.router.toolbox(Caller(agent="advisor", attributes={"session": session}), run_id="request-10")

    failed_steps(tools("first"), pay(5))

    assert "attributes" in failed_steps(tools("second"), pay(5))[0].error
    assert failed_steps(tools("first"), pay(5))[0].error is None
    assert len(payee.requests) == 1


def test_a_planned_write_keeps_its_one_approval_across_retries(bank, toolbox, payee):
    planned = f"print(execute(plan(['pay/pay'], {order(2400)}))['complete'])"
    for _ in range(2):
        failed_steps(toolbox("request-11"), planned)
    [approval] = bank.router.approvals.list()
    bank.router.approve(approval.id, actor="sam")

    outputs = [failed_steps(toolbox("request-11"), planned)[0].output.strip() for _ in range(2)]

    assert (outputs, len(payee.requests)) == (["True", "True"], 1)


@pytest.mark.parametrize("rejected", [False, True], ids=["pending", "rejected"])
def test_a_payment_whose_approval_cannot_be_resumed_cannot_be_split(bank, toolbox, payee, rejected):
    with refused("approval_required") as caught:
        toolbox().call_api("pay/pay", order(2400))
    if rejected:
        bank.router.approvals.reject(caught.value.approval_id, actor="sam", reason="Unknown payee.")

    steps = failed_steps(toolbox(), f"resume({caught.value.approval_id!r})", pay(800))

    assert "approval_required" in steps[1].error
    assert payee.requests == []


def test_a_child_forked_after_a_question_fails_at_once_and_says_why(bank, payee):
    def ask():
        try:
            return bank.tools.ask("Pay.", model=ScriptedModel(pay(5), "final_answer('paid')")).answer
        except RouterError as error:
            return error.message

    assert ask() == "paid"
    assert "forked after" in in_child(ask)
    assert ask() == "paid"


def test_a_denial_holds_further_writes_though_another_provider_gave_the_error(bank):
    rule = """forbid (principal, action == Action::"call", resource in Api::"a")
    when { context.facts has size && context.facts.size == "BIG" };"""
    config = {"provides": PRICE_TICK, "facts": {"size": {"string": "symbol"}}}
    api = QUOTE, {"effect": "write", "operations": {"quote": config}}
    bank.prod(EVERYONE, rule, a=api, b=api)
    bank.provider("b").answers(reply(status=400))

    steps = failed_steps(bank.tools, *(f"call_api('PriceTick', {{'ticker': '{size}'}})" for size in ("BIG", "SMALL")))

    assert "upstream_failed" in steps[0].error
    assert "approval_required" in steps[1].error
    assert bank.provider("a").requests == []


PAY_WITH_UUID = "import uuid\ncall_api('pay/pay', {'body': {'amount': %d, 'currency': 'GBP', 'to': str(uuid.uuid4())}})"


def pay_with_uuid(tools, *then, amount=5, question="Pay the rent."):
    return tools.ask(question, model=ScriptedModel(PAY_WITH_UUID % amount, *then))


@pytest.mark.slow
def test_a_uuid_repeats_only_for_the_retry_of_a_failed_question(toolbox, payee):
    for question in ("Pay the rent.", "Pay the gas."):
        with refused("agent_failed"):
            pay_with_uuid(toolbox("run-1"), BROKEN, question=question)
    pay_with_uuid(toolbox("run-1"), "final_answer(0)")
    assert len(payee.requests) == 2

    for run_id in ("run-1", "run-2"):
        pay_with_uuid(toolbox(run_id), "final_answer(0)")

    assert len({request.json["to"] for request in payee.requests}) == 4


@pytest.mark.slow
def test_a_uuid_repeats_after_an_answer_that_left_the_payment_open(toolbox, payee):
    held = [pay_with_uuid(toolbox("run-1"), "final_answer(0)", amount=2400).approvals for _ in range(2)]
    assert held[0] == held[1] != ()

    payee.answers(hang_up)
    for _ in range(2):
        pay_with_uuid(toolbox("run-2"), "final_answer('It may have been paid.')")

    assert len(payee.requests) == 1
