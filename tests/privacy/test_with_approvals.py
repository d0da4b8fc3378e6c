"""Masking, totals, approvals and erasure together, and the second time."""

import json

import pytest

from router import Caller, RouterError
from router.adapters import Dispatcher
from tests.support.bank import EVERYONE, EXAMPLES, operation, refused
from tests.support.models import ScriptedModel
from tests.support.provider import hang_up, reply

pytestmark = pytest.mark.slow

NAME, IBAN = "John Smith", "GB29NWBK60161331926819"
PATHS = {
    "/payees": {"get": operation("list")},
    "/payments": {"post": operation("pay", body=True)},
}
MANIFEST = {
    "personal": {"**.name": "Name", "**.iban": "Iban"},
    "operations": {
        "pay": {
            "facts": {"amount": {"money": "body.amount", "currency": "body.currency"}, "payee": {"string": "body.to"}}
        }
    },
}
TWO_PEOPLE = (
    '@approvers("2") permit (principal, action == Action::"approve", resource) when { resource.kind == "payment" };'
)
SETTINGS = '[audit]\ncustomer_attribute = "customer"\n[[limits]]\nper = "payee"\namounts = ["1000 GBP/day"]\n'
CALLER = Caller(agent="advisor", user="u17", attributes={"customer": "c42"})
LIST = 'john = call_api("bank/list")["data"][0]'


@pytest.fixture
def provider(bank):
    bank.prod(EVERYONE, TWO_PEOPLE, settings=SETTINGS, bank=(PATHS, MANIFEST))

    def answer(handler):
        reply(handler.received.json if handler.received.body else [{"name": NAME, "iban": IBAN}])(handler)

    return bank.provider("bank").answers(answer)


def pay(amount):
    body = f'{{"to": john["iban"], "amount": "{amount}", "currency": "GBP", "text": "For " + john["name"]}}'
    return f'print(call_api("bank/pay", {{"body": {body}}}, intent="Rent for " + john["name"]))'


def ask(bank, *script, run_id=None):
    """Ask in a process of its own, and return what the model was last shown."""
    bank.restart()
    model = ScriptedModel(*script, 'final_answer("done")')
    bank.router.toolbox(CALLER, run_id=run_id).ask("Pay my landlord", model=model)
    assert NAME not in model.prompts[-1] and IBAN not in model.prompts[-1]
    return model.prompts[-1]


def payments(provider):
    return [request.json for request in provider.requests if request.body]


def pending(bank):
    (approval,) = bank.router.approvals.list(state="pending")
    return approval


def approve(bank):
    approval_id = pending(bank).id
    for person in ("ann", "bob"):
        bank.router.approve(approval_id, actor=person)
    return approval_id


def test_two_people_approve_real_values_and_a_later_ask_resumes(bank, provider):
    ask(bank, LIST, pay(600), pay(700))
    shown = bank.router.approvals.show(pending(bank).id, actor="ann")
    assert (shown.payee, shown.intent, shown.question) == (IBAN, f"Rent for {NAME}", "Pay my landlord")
    approval_id = approve(bank)

    assert "For [Name:" in ask(bank, f'print(resume("{approval_id}"))', f'print(resume("{approval_id}"))')

    assert [(one["to"], one["amount"]) for one in payments(provider)] == [(IBAN, "600"), (IBAN, "700")]
    assert [row.applied for row in bank.router.compliance.payments(actor="auditor")] == [1300]


@pytest.mark.parametrize("run_id", [None, "chat"])
def test_a_retried_ask_pays_a_masked_payee_once(bank, provider, run_id):
    with pytest.raises(RouterError) as caught:
        ask(bank, LIST, pay(100), RuntimeError("down"), run_id=run_id)
    ask(bank, LIST, pay(100), run_id=run_id or caught.value.details.get("run_id"))
    assert len(payments(provider)) == 1


def test_a_later_ask_keeps_the_one_approval(bank, provider):
    for _ in range(2):
        ask(bank, LIST, pay(2000), run_id="chat")
    assert len(bank.router.approvals.list(state="pending")) == 1


def test_asking_again_after_a_rejection_shows_it_whatever_the_tokens(bank, provider):
    ask(bank, LIST, pay(2000))
    first = pending(bank).id
    bank.router.approvals.reject(first, actor="ann", reason=f"{NAME} is listed")
    assert "] is listed" in ask(bank, f'print(approval_status("{first}"))')
    ask(bank, LIST, pay(2000))
    assert len(pending(bank).rejected_before) == 1


def test_a_rejections_reason_is_masked_after_the_tokens_are_gone(bank, provider):
    ask(bank, LIST, pay(2000))
    approval_id = pending(bank).id
    bank.router.approvals.reject(approval_id, actor="ann", reason=f"{NAME}, {IBAN}, is listed")
    bank.clock.advance(days=40)
    assert "is listed" in ask(bank, f'print(approval_status("{approval_id}"))', f'resume("{approval_id}")')


@pytest.mark.parametrize("selector", [{"customer": "c42"}, {"value": IBAN}, {"user": "u17"}])
def test_an_erased_customers_approved_payment_is_not_made(bank, provider, selector):
    ask(bank, LIST, pay(2000))
    approval_id = approve(bank)
    bank.router.audit.erase(**selector, actor="dpo", reason="Asked for")
    shown = bank.router.approvals.show(approval_id, actor="ann")
    assert NAME not in repr(shown) and IBAN not in repr(shown)
    with refused("denied"):
        bank.router.toolbox(CALLER).resume(approval_id)
    assert payments(provider) == []


def test_a_resumed_payment_of_unknown_outcome_counts_until_it_is_reconciled(bank, provider):
    ask(bank, LIST, pay(2000))
    tools, approval_id = bank.router.toolbox(CALLER), approve(bank)
    provider.answers(hang_up)
    with refused("outcome_unknown") as caught:
        tools.resume(approval_id)
    small = {"body": {"to": IBAN, "amount": "5", "currency": "GBP"}}
    assert tools.dry_run("bank/pay", small).needs_approval
    bank.router.audit.reconcile(caught.value.audit_id, applied=False, actor="ops", reason="Not on the statement")
    assert not tools.dry_run("bank/pay", small).needs_approval


def test_a_plan_with_tokens_goes_on_after_its_approval(bank, provider):
    tools = Dispatcher(bank.router.toolbox(CALLER))
    iban = json.loads(tools.call("call_api", {"name": "bank/list"}).text)["data"][0]["iban"]
    have = {"body": {"to": iban, "amount": "2000", "currency": "GBP"}}
    plan = tools.call("plan", {"want": ["bank/pay"], "have": have}).text
    stopped = tools.call("execute", {"plan": json.loads(plan)}).text
    approve(bank)
    done = Dispatcher(bank.open().toolbox(CALLER)).call("execute", {"plan": json.loads(plan)}).text
    assert json.loads(done)["complete"], done
    assert [one["to"] for one in payments(provider)] == [IBAN]
    assert IBAN not in plan + stopped + done


def test_a_rejections_reason_is_kept_from_the_model_after_an_erasure(bank, provider):
    ask(bank, LIST, pay(2000))
    approval_id = pending(bank).id
    bank.router.approvals.reject(approval_id, actor="ann", reason=f"{NAME}, {IBAN}, is listed")
    bank.router.audit.erase(customer="c42", actor="dpo", reason="Asked for")
    assert "rejected" in ask(bank, f'print(approval_status("{approval_id}"))', f'resume("{approval_id}")')


def test_a_limit_that_names_a_payee_does_not_tell_the_model(bank, provider):
    bank.prod(settings=f'[[limits]]\nper = "payee"\nname = "{IBAN}"\namounts = ["10 GBP/day"]\n')
    assert "10 GBP/day" in ask(bank, LIST, pay(20))
    assert IBAN not in pending(bank).why


def test_a_rule_loaded_after_the_approval_sees_what_the_request_carries(bank, provider):
    ask(bank, LIST, pay(2000))
    approval_id = approve(bank)
    bank.prod(
        EVERYONE, 'forbid (principal, action == Action::"call", resource) when { context.carries.contains("Name") };'
    )
    with refused("denied"):
        bank.router.toolbox(CALLER).resume(approval_id)
    assert payments(provider) == []


def test_a_resumed_payment_is_explained_replayed_exported_and_erased(bank, provider):
    ask(bank, LIST, pay(2000))
    approval_id = approve(bank)
    ask(bank, f'print(resume("{approval_id}"))')
    compliance = bank.router.compliance
    (paid,) = compliance.records(value=IBAN, outcome="ok", operation="bank/pay")
    story = str(compliance.explain(paid.call_id))
    assert "ann" in story and "bob" in story and IBAN not in story
    assert compliance.replay(paid.call_id, actor="auditor").verdict == "same"
    assert IBAN in repr(compliance.subject_access("c42", reason="Asked for", actor="dpo"))

    bank.router.audit.erase(customer="c42", actor="dpo", reason="Asked for")

    left = repr(bank.router.audit.reveal([record.id for record in bank.records()], reason="Check", actor="dpo"))
    assert IBAN not in left and NAME not in left
    small = {"body": {"to": IBAN, "amount": "5", "currency": "GBP"}}
    assert bank.router.toolbox(CALLER).dry_run("bank/pay", small).needs_approval
    assert bank.router.audit.verify().ok


def test_an_erasure_between_two_approvals_stops_the_second(bank, provider):
    ask(bank, LIST, pay(2000))
    approval_id = pending(bank).id
    bank.router.approve(approval_id, actor="ann")
    bank.router.audit.erase(customer="c42", actor="dpo", reason="Asked for")
    with refused("denied", "erased"):
        bank.router.approve(approval_id, actor="bob")
    assert payments(provider) == []


def test_a_providers_refusal_on_resuming_is_masked_after_the_tokens_are_gone(bank, provider):
    bank.prod(settings=f'[approvals]\nexpire_after = "60d"\n{SETTINGS}')
    ask(bank, LIST, pay(2000))
    approval_id = approve(bank)
    bank.clock.advance(days=40)
    provider.answers(reply({"error": f"{NAME} has closed {IBAN}"}, status=400))
    assert "] has closed [" in ask(bank, f'resume("{approval_id}")')


def test_one_approval_serves_a_total_and_the_runs_history(bank, provider):
    bank.prod(EVERYONE, TWO_PEOPLE, EXAMPLES / "untrusted-text.cedar", bank=(PATHS, MANIFEST | {"untrusted": True}))
    ask(bank, LIST, pay(2000))
    assert "untrusted" in pending(bank).why and "1000 GBP/day" in pending(bank).why
    ask(bank, f'resume("{approve(bank)}")')
    assert len(payments(provider)) == 1


def test_an_erasure_sheds_no_history(bank, provider):
    bank.prod(EVERYONE, EXAMPLES / "untrusted-text.cedar", bank=(PATHS, MANIFEST | {"untrusted": True}))
    ask(bank, LIST, run_id="chat")
    bank.router.audit.erase(user="u17", actor="dpo", reason="Asked for")
    small = {"body": {"to": IBAN, "amount": "5", "currency": "GBP"}}
    assert bank.router.toolbox(CALLER, run_id="chat").dry_run("bank/pay", small).needs_approval
    assert not bank.router.toolbox(CALLER, run_id="another").dry_run("bank/pay", small).needs_approval
