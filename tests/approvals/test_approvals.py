"""A call that waits for a person, from the request to its one use."""

import hashlib
import hmac
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from router import Caller, RouterError
from tests.support.bank import EVERYONE, EXAMPLES, PAY, PRICE_TICK, QUOTE, operation, refused, secured
from tests.support.models import ScriptedModel
from tests.support.provider import hang_up, reply

RULES = (EVERYONE, EXAMPLES / "payments.cedar")
TERMS = {
    "facts": {"amount": {"money": "body.amount", "currency": "body.currency"}},
    "bind": {"header.X-Request-ID": "{uuid}", "body.at": "{now}"},
}
CALLER = Caller(agent="advisor", user="u17")


@pytest.fixture
def payee(bank):
    bank.prod(*RULES, pay=(PAY, TERMS))
    return bank.provider("pay")


def payment(amount="2500.10"):
    return {"body": {"amount": Decimal(amount), "currency": "GBP", "to": "Okafor"}}


def ask(bank, arguments=None, name="pay/pay", **options):
    with refused("approval_required") as caught:
        bank.router.toolbox(CALLER).call_api(name, arguments or payment(), **options)
    return caught.value.approval_id


def approved(bank, *given, **options):
    return bank.router.approve(ask(bank, *given, **options), actor="sam").id


def resume(bank, approval_id):
    return bank.router.toolbox(CALLER).resume(approval_id)


def test_the_request_that_was_shown_is_the_one_sent(bank, payee):
    arguments = payment()
    payee.answers(reply({"id": "p1"}))
    approval_id = ask(bank, arguments, select="id")
    arguments["body"]["to"] = "someone else"
    shown = bank.router.approvals.show(approval_id, actor="sam").request
    with refused("approval_required"):
        resume(bank, approval_id)
    bank.router.approve(approval_id, actor="sam")
    bank.prod(pay=({"/v2/payments": {"post": operation("pay", body=True)}}, TERMS))
    bank.clock.advance(hours=1)
    bank.restart()
    assert payee.requests == []

    result = resume(bank, approval_id)

    [sent] = payee.requests
    assert (result.data, sent.path) == ("p1", "/payments")
    assert sent.json == payment()["body"] | {"at": shown["bound"]["body.at"]}
    assert b"2500.10" in sent.body
    assert sent.headers["X-Request-ID"] in shown["bound"].values()
    [intent] = bank.records(kind="intent")
    assert (intent.version, intent.details["approval"], intent.details["approved_by"]) == (1, approval_id, "sam")
    assert [one.actor for one in bank.records(kind="reveal")] == ["sam"]


def test_an_approval_covers_no_other_call_or_caller(bank, payee):
    approval_id = approved(bank)

    assert ask(bank) != approval_id
    for other in (Caller(agent="advisor", user="u18"), Caller(agent="advisor"), Caller(agent="bot", user="u17")):
        with refused("not_found"):
            bank.router.toolbox(other).resume(approval_id)
    for nonsense in ("", None, 5, "\x00"):
        with refused("not_found"):
            resume(bank, nonsense)
    assert payee.requests == []


def test_it_works_once_among_threads(bank, payee):
    approval_id, routers = approved(bank), [bank.router, bank.open()]

    def outcome(number):
        try:
            return str(routers[number % 2].toolbox(CALLER).resume(approval_id).status)
        except RouterError as error:
            return error.code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(outcome, range(8))) == ["200", *["denied"] * 7]
    assert len(payee.requests) == 1


@pytest.mark.slow
def test_it_works_once_among_processes(bank, payee):
    bank.prod(settings='[approvals]\nexpire_after = "50 years"')
    command = [sys.executable, "-m", "router", "--home", bank.home, "resume", approved(bank)]
    command += ["--agent", "advisor", "--user", "u17"]

    with ThreadPoolExecutor(3) as pool:
        ended = list(pool.map(lambda _: subprocess.run(command, capture_output=True, text=True), range(3)))

    assert sorted((one.returncode, "is used" in one.stderr) for one in ended) == [(0, False), (1, True), (1, True)]
    assert len(payee.requests) == 1


def test_it_expires(bank, payee):
    pending, granted = ask(bank), approved(bank)
    bank.clock.advance(days=1)

    with refused("denied", "expired"):
        bank.router.approve(pending, actor="sam")
    with refused("denied", "expired") as caught:
        resume(bank, granted)

    assert bank.records(call_id=caught.value.audit_id)[0].details["approval"] == granted
    assert (bank.router.approvals.list(), len(bank.router.approvals.list("expired"))) == ([], 2)


def test_neither_the_agent_nor_its_user_nor_nobody_may_approve(bank, payee):
    approval_id = ask(bank)

    for actor in ("advisor", "u17", " U17 ", "\uff5517", "", None):
        with refused("denied"):
            bank.router.approve(approval_id, actor=actor)

    assert [one.id for one in bank.router.approvals.list()] == [approval_id]
    assert [one.outcome for one in bank.records(kind="approval")] == ["denied"] * 4


def test_it_can_be_withdrawn_until_it_is_used(bank, payee):
    approval_id = approved(bank)

    bank.router.approvals.reject(approval_id, actor="kim", reason="wrong payee")

    with refused("denied", "wrong payee"):
        resume(bank, approval_id)
    with refused("denied", "rejected"):
        bank.router.approve(approval_id, actor="sam")


@pytest.mark.parametrize("action", ["call", "discover"])
def test_policy_is_checked_again(bank, payee, action):
    approval_id = approved(bank)
    bank.prod(*RULES, f'@id("freeze") forbid (principal, action == Action::"{action}", resource);')

    with refused("denied", "freeze"):
        resume(bank, approval_id)

    assert payee.requests == []
    bank.prod(*RULES)
    assert resume(bank, approval_id).status == 200


def test_it_is_spent_only_by_a_request_that_left(bank, monkeypatch):
    bank.prod(*RULES, pay=(secured(PAY, {"type": "http", "scheme": "bearer"}), TERMS | {"credential": "env:PAY_KEY"}))
    payee, approval_id = bank.provider("pay").answers(hang_up), approved(bank)
    with refused("credential_unavailable"):
        resume(bank, approval_id)
    monkeypatch.setenv("PAY_KEY", "a-long-enough-key")

    with refused("outcome_unknown"):
        resume(bank, approval_id)
    with refused("denied", "is used"):
        resume(bank, approval_id)

    assert len(payee.requests) == 1


def test_one_idempotency_key_is_one_approval_and_one_payment(bank, payee):
    first, changed = ask(bank, idempotency_key="k"), approved(bank, payment("9000"), idempotency_key="k")
    assert ask(bank, idempotency_key="k") == first != changed
    bank.router.approve(first, actor="sam")
    with refused("approval_required", "approved already"):
        bank.router.toolbox(CALLER).call_api("pay/pay", payment(), idempotency_key="k")

    assert not resume(bank, first).repeated

    assert resume(bank, first).repeated
    assert bank.router.toolbox(CALLER).call_api("pay/pay", payment(), idempotency_key="k").repeated
    with refused("invalid_arguments", "another call"):
        resume(bank, changed)
    assert len(payee.requests) == 1


def test_a_lost_reply_is_settled_under_the_key_with_no_second_approval(bank):
    bank.prod(*RULES, settings="[gateway]\nretries = 0", pay=(PAY, TERMS | {"idempotency_header": "Key"}))
    payee, approval_id = bank.provider("pay").answers(hang_up, reply()), approved(bank, idempotency_key="k")
    with refused("outcome_unknown"):
        resume(bank, approval_id)

    assert resume(bank, approval_id).status == 200

    first, second = payee.requests
    assert (first.body, first.headers.items()) == (second.body, second.headers.items())


def test_a_read_asks_a_person_only_when_no_other_provider_serves_it(bank):
    ticks = {"operations": {"quote": {"provides": PRICE_TICK}}, "cost_per_request": "0.01 USD"}
    rule = 'forbid (principal, action == Action::"call_unattended", resource in Api::"a");'
    bank.prod(EVERYONE, rule, a=(QUOTE, ticks), b=(QUOTE, ticks))
    bank.provider("a").answers(reply({"c": 1}))
    bank.provider("b").answers(reply({"c": 2}), reply(status=404))
    assert bank.tools.dry_run("a/quote", {"symbol": "A"}).needs_approval
    assert bank.tools.dry_run("PriceTick", {"ticker": "A"}).operation == "b/quote"
    assert bank.tools.call_api("PriceTick", {"ticker": "A"}).data["price"] == 2

    approval_id = approved(bank, {"ticker": "A"}, "PriceTick", max_cost="1 USD")

    assert bank.records(kind="refusal")[-1].details["decisions"]["a/quote"]["verdict"] == "needs_approval"
    assert resume(bank, approval_id).data["price"] == 1


def test_the_webhook_is_signed_holds_no_arguments_and_may_fail(bank, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", "hook-key")
    hook = bank.provider("hook").answers(reply(), hang_up)
    bank.prod(*RULES, settings=f'[webhook]\nurl = "{hook.origin}/in"\nsecret = "env:HOOK_KEY"', pay=(PAY, TERMS))

    approval_id = ask(bank, idempotency_key="k")
    ask(bank, idempotency_key="k")
    bank.restart()

    [sent] = hook.requests
    assert (sent.json["event"], sent.json["approval"]["id"]) == ("approval_required", approval_id)
    assert sent.headers["Router-Signature"] == f"sha256={hmac.digest(b'hook-key', sent.body, hashlib.sha256).hex()}"
    assert b"Okafor" not in sent.body
    assert ask(bank) in [one.id for one in bank.router.approvals.list()]


def test_the_agent_is_told_the_id_and_cannot_ask_twice(bank, payee):
    call = "call_api('pay/pay', {'body': {'amount': '2500', 'currency': 'GBP'}})"
    report = f"import json\ntry: {call}\nexcept Exception as e: final_answer(json.loads(str(e))['approval_id'])"
    model = ScriptedModel(call, call, report)

    answer = bank.tools.ask("Pay 2,500 pounds.", model=model)

    assert [one.id for one in bank.router.approvals.list()] == [answer.answer]
    assert "approval_required, do not try again" in model.prompts[0]
    assert payee.requests == []


def test_from_the_terminal(bank, payee, cli):
    call = ["call", "pay/pay", "--args", '{"body": {"amount": "2500", "currency": "GBP"}}', "--json"]
    first, second = (json.loads(cli(*call)[1])["error"]["approval_id"] for _ in range(2))
    assert first in cli("approvals", "list")[1]
    assert "--actor" in cli("approvals", "show", first)[2]
    shown = cli("approvals", "show", first, "--actor", "sam")[1]
    assert "payments-over-1000-GBP" in shown
    assert '"2500"' in shown

    assert "is approved" in cli("approvals", "approve", first, "--actor", "sam")[1]
    assert "is rejected" in cli("approvals", "reject", second, "--actor", "sam", "--reason", "twice")[1]

    assert [cli("resume", one)[0] for one in (first, first, second)] == [0, 1, 1]
    assert len(payee.requests) == 1


def test_a_request_whose_values_were_erased_can_only_be_rejected(bank, payee):
    approval = ask(bank)
    bank.router.audit.erase(user="u17", reason="asked", actor="dpo")

    with refused("denied", "erased"):
        bank.router.approve(approval, actor="sam")

    assert bank.router.approvals.reject(approval, actor="sam", reason="erased").state == "rejected"


@pytest.mark.parametrize("actor", [" ", "a\nb", "a" * 301, 7])
def test_the_audit_and_approvals_refuse_the_same_actors(bank, actor):
    with refused("denied", "must name the person"):
        bank.router.audit.holds.add(reason="case", actor=actor)
    with refused("denied", "must name the person"):
        bank.router.approve("any", actor=actor)


def test_a_rejected_payment_stays_rejected_under_its_key(bank, payee):
    bank.router.approvals.reject(ask(bank, idempotency_key="k"), actor="sam", reason="unknown payee")

    with refused("denied", "rejected"):
        bank.router.toolbox(CALLER).call_api("pay/pay", payment(), idempotency_key="k")

    assert (bank.router.approvals.list(), payee.requests) == ([], [])


def test_the_approver_is_shown_that_the_payment_was_rejected_before(bank, payee, cli):
    first = ask(bank, idempotency_key="k")
    bank.router.approvals.reject(first, actor="sam", reason="unknown payee")
    reworded = {"body": payment()["body"] | {"reference": "urgent"}}

    again, other = ask(bank, reworded, idempotency_key="new"), ask(bank, payment("7000"))

    [rejection] = bank.router.approvals.show(again, actor="kim").rejected_before
    assert (rejection.id, rejection.decided_by, rejection.reason) == (first, "sam", "unknown payee")
    assert "unknown payee" in cli("approvals", "show", again, "--actor", "kim")[1]
    assert bank.router.approvals.show(other, actor="kim").rejected_before == ()


def test_every_try_of_an_approved_payment_names_its_approval(bank):
    bank.prod(*RULES, settings="[gateway]\nretries = 0", pay=(PAY, TERMS | {"idempotency_header": "Key"}))
    bank.provider("pay").answers(hang_up, hang_up, reply())
    approval_id = approved(bank, idempotency_key="k")
    with refused("outcome_unknown") as first:
        resume(bank, approval_id)
    with refused("outcome_unknown"):
        bank.router.toolbox(CALLER).call_api("pay/pay", payment(), idempotency_key="k")
    assert len(bank.router.audit.unsettled()) == 1

    resume(bank, approval_id)

    intents = bank.records(kind="intent")
    assert [record.details["approval"] for record in intents] == [approval_id] * 3
    assert [record.details.get("first") for record in intents] == [None, *[first.value.audit_id] * 2]
    assert bank.router.audit.unsettled() == []
