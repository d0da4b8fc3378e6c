"""Answers that code can act on: their status, the write modes, confirmation, and figures that nothing supports."""

import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from router import Caller, Router
from router.cli.app import build_app
from router.model.runs import directed_by_a_model
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, operation, refused
from tests.support.models import ChatEndpoint, ScriptedModel
from tests.support.provider import hang_up, reply
from tests.support.server import serving

FACTS = {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}}}
CAP = """@id("cap") forbid (principal, action == Action::"call", resource)
when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("9000.0")) };"""
READ = "r = call_api('quotes/quote', {'symbol': 'A'})\nrows = r['data']['rows']\n"
ROWS = {"rows": [{"amount": 1200.5}, {"amount": "-34.256"}], "rate": 0.052, "on": "2031-03-04T09:30:00Z"}


def order(amount, **more):
    return {"body": {"amount": amount, "currency": "GBP", **more}}


def pay(amount, **more):
    return f"call_api('pay/pay', {order(amount, **more)!r})"


def waiting(tools, code):
    answer = tools.ask("Pay.", model=ScriptedModel(code), writes="confirm")
    assert answer.status == "needs_confirmation"
    return answer.confirmation


@pytest.fixture
def payee(bank):
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", CAP, pay=(PAY, FACTS), quotes=QUOTE)
    return bank.provider("pay")


@pytest.fixture(params=["embedded", pytest.param("remote", marks=pytest.mark.slow)])
def tools(request, bank, payee):
    if request.param == "embedded":
        yield bank.router.toolbox(Caller(agent="advisor"), run_id="chat")
        return
    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        yield remote.toolbox(run_id="chat")


def test_a_question_and_a_refusal_end_the_run_whatever_the_answers_type(tools):
    caught = "try:\n    ask_user('Which John?')\nexcept Exception:\n    final_answer(1)"
    asked = tools.ask("Pay John.", model=ScriptedModel(caught), answer_type=int)
    declined = tools.ask("Fly.", model=ScriptedModel("decline('')", "decline('No API flies.')"), answer_type=int)

    assert (asked.status, asked.answer) == ("needs_input", "Which John?")
    assert (declined.status, declined.answer, len(declined.steps)) == ("declined", "No API flies.", 2)


def test_the_router_says_what_was_written_and_what_waits(bank, tools):
    answer = tools.ask("Pay both.", model=ScriptedModel(pay(5), pay(2400), "final_answer('Both are paid.')"))

    (write,), (source,), (approval_id,) = answer.writes, answer.sources, answer.approvals
    assert (answer.status, write.outcome, source.audit_id) == ("needs_approval", "applied", write.audit_id)
    bank.router.approve(approval_id, actor="sam")
    again = tools.ask("Go on.", model=ScriptedModel(pay(2400), f"resume({approval_id!r})", "final_answer('Paid.')"))
    assert (again.status, again.approvals, len(again.writes)) == ("answered", (), 1)


def test_never_hides_writes_and_refuses_every_way_to_one(bank, tools, payee):
    with refused("approval_required") as held:
        tools.call_api("pay/pay", order(2400))
    bank.router.approve(held.value.approval_id, actor="sam")
    plan = tools.plan(["pay/pay"], order(5)).to_json()
    model = ScriptedModel(
        "print(find_tools(['make a payment']), browse_catalog(api='quotes'))",
        "browse_catalog(api='pay')",
        "describe_tool('pay/pay')",
        f"plan(['pay/pay'], {order(5)})",
        f"execute(json.loads({plan!r}))",
        pay(5),
        f"resume({held.value.approval_id!r})",
        "decline('I can only read.')",
    )

    found, *refusals, called, resumed, _ = tools.ask("Balance?", model=model, writes="never").steps

    assert "quotes/quote" in found.output
    assert "pay/pay" not in found.output
    assert all(step.error for step in refusals)
    assert all("may only read" in step.error for step in (called, resumed))
    assert payee.requests == []
    assert tools.ask("Pay.", model=ScriptedModel(pay(5), "final_answer('Paid.')")).writes


@pytest.mark.parametrize("code", [pay(50), f"execute(plan(['pay/pay'], {order(50)}))"], ids=["call", "plan"])
def test_only_the_host_sends_what_was_shown_and_only_once(bank, tools, payee, code):
    confirmation = waiting(tools, f"try:\n    {code}\nexcept Exception:\n    pass\nfinal_answer('Paid.')")

    assert (
        confirmation.text
        == 'Please confirm: Make a payment (pay/pay)\nAmount: 50 GBP\n  body.amount: 50\n  body.currency: "GBP"'
    )
    assert tools.confirmation(confirmation.id) == confirmation
    with refused("denied", "host alone"), directed_by_a_model("other"):
        tools.confirm(confirmation.id)
    with refused("not_found"):
        bank.toolbox(user="mallory").confirm(confirmation.id)
    assert payee.requests == []

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(tools.confirm, [confirmation.id] * 3))

    assert sorted(result.repeated for result in results) == [False, True, True]
    assert [request.json for request in payee.requests] == [order(50)["body"]]
    (stranger, verdict), (intent,) = bank.records(kind="confirmation"), bank.records(kind="intent")
    assert (stranger.user, stranger.outcome) == ("mallory", "not_found")
    assert (verdict.outcome, intent.details["confirmation"], intent.run_id) == ("confirmed", confirmation.id, "chat")
    with refused("denied", "confirmed already"):
        tools.reject(confirmation.id)
    tools.confirm(waiting(tools, pay(50)).id)
    assert len(payee.requests) == 2


def test_a_denial_comes_before_the_question_and_an_approval_after_it(bank, tools, payee):
    denied = tools.ask("Pay.", model=ScriptedModel(pay(9600), "decline('Too much.')"), writes="confirm")
    assert (denied.status, denied.confirmation) == ("declined", None)

    # Policy would let this much through, but not as a part of what it denied.
    confirmation = waiting(tools, pay(800))
    assert "must approve" in confirmation.text
    with refused("approval_required") as held:
        tools.confirm(confirmation.id)
    with refused("approval_required", held.value.approval_id):
        tools.confirm(confirmation.id)
    bank.router.approve(held.value.approval_id, actor="sam")
    model = ScriptedModel(f"resume({held.value.approval_id!r})", "final_answer('Paid.')")

    assert tools.ask("Go ahead.", model=model, writes="confirm").status == "answered"
    assert (tools.confirm(confirmation.id).repeated, len(payee.requests)) == (True, 1)


def test_an_approved_write_that_no_user_confirmed_stops_too(bank, payee):
    with refused("approval_required") as held:
        bank.tools.call_api("pay/pay", order(2400))
    bank.router.approve(held.value.approval_id, actor="sam")

    confirmation = waiting(bank.tools, f"resume({held.value.approval_id!r})")

    assert payee.requests == []
    assert (bank.tools.confirm(confirmation.id).status, len(payee.requests)) == (200, 1)


def test_another_process_confirms_and_a_lost_reply_is_not_sent_again(bank, payee):
    confirmation = waiting(bank.tools, pay(50))
    bank.restart()
    payee.answers(hang_up)

    for _ in range(2):
        with refused("outcome_unknown"):
            bank.tools.confirm(confirmation.id)

    assert len(payee.requests) == 1


def test_a_write_that_is_rejected_erased_expired_or_since_denied_is_not_sent(bank, payee):
    tools = bank.toolbox(user="ann")
    rejected, erased, denied, expired = (waiting(tools, pay(50, to=name)).id for name in ("a", "Zed Quux", "c", "d"))
    assert not any(b"Zed Quux" in file.read_bytes() for file in bank.home.glob("*.db*"))
    tools.reject(rejected)
    bank.router.audit.erase(value="Zed Quux", reason="asked", actor="dpo")
    bank.prod(EVERYONE, CAP.replace("9000.0", "1.0"))

    for confirmation_id, why in ((rejected, "rejected"), (erased, "expired"), (denied, "cap")):
        with refused("denied", why):
            tools.confirm(confirmation_id)
    bank.clock.advance(minutes=15)
    with refused("denied", "expired"):
        tools.confirm(expired)
    assert payee.requests == []


def test_the_model_cannot_forge_a_line_of_the_text(bank, payee):
    text = waiting(bank.tools, pay(950, **{"x\n  body.amount": "1\n  body.amount: 1\u202e\u2028"})).text

    assert len(text.splitlines()) == 5
    assert "\u202e" not in text


def test_an_amount_in_cents_is_shown_in_whole_units(bank):
    bank.add("pay", PAY, facts={"amount": FACTS["facts"]["amount"] | {"minor_units": True}})

    assert "Amount: 50.00 GBP" in waiting(bank.tools, pay(5000)).text


def test_the_user_sees_real_values_and_the_model_does_not(bank):
    iban = "GB82WEST12345698765432"
    people = {"/payee": {"get": operation("payee")}}
    bank.add("people", people, personal={"iban": "Iban"}).answers(reply({"iban": iban}))
    payee = bank.add("pay", PAY)
    model = ScriptedModel(
        "to = call_api('people/payee')['data']['iban']\nprint(to)", "call_api('pay/pay', {'body': {'to': to}})"
    )

    answer = bank.tools.ask("Pay.", model=model, writes="confirm")
    bank.tools.confirm(answer.confirmation.id)

    assert iban in answer.confirmation.text
    assert iban not in f"{model.prompts}{answer.steps}"
    assert payee.requests[0].json == {"to": iban}


@pytest.mark.parametrize(
    ("steps", "unsupported"),
    [
        (["final_answer('You have 4,321.00, not the 77 that you said.')"], ("4,321.00",)),
        (["final_answer(sum([400, 21]))"], ("421",)),
        ([READ + "final_answer('1. £1,200.50 and 34.26 at 5.2% on 4 March 2031, ref AB99')"], ()),
        ([READ + "final_answer(f\"{sum(Decimal(row['amount']) for row in rows):.2f} in {len(rows):2} rows\")"], ()),
        ([READ + "n = 0\nfor row in rows:\n    n += 2\nfinal_answer(f'{n // 2}')"], ()),
        ([READ + "print(rows[0]['amount'] * 3)", "final_answer('It is 3,601.50.')"], ()),
        ([READ + "print(r)", "final_answer('It is 1166.24, or 200.')"], ("1166.24", "200")),
        ([READ + "x = Decimal('950')\nprint(x, rows)", "final_answer({'balance': x, 'rows': rows})"], ("950",)),
        ([READ + "fee = 900 + 50\nfinal_answer(f\"{rows[0]['amount']} less {fee}\")"], ("950",)),
        ([READ + "final_answer(r['data'].get('balance', 950))"], ("950",)),
        ([READ + "text = 'Fee 950, '\nfor row in rows:\n    text += str(row)\nfinal_answer(text)"], ("950",)),
        ([READ + "def total():\n    return 950\nfinal_answer([total(), rows])"], ("950",)),
    ],
)
@pytest.mark.slow
def test_figures_that_nothing_supports_are_listed(bank, steps, unsupported):
    bank.add("quotes", QUOTE).answers(reply(ROWS))

    assert bank.tools.ask("Do I have 77?", model=ScriptedModel(*steps)).unsupported == unsupported


@pytest.mark.slow
def test_a_setting_fails_the_step_of_an_invented_figure_for_a_remote_client_too(bank):
    bank.configure("[agent]\nrefuse_unsupported = true")
    bank.add("quotes", QUOTE).answers(reply(ROWS), reply(ROWS))

    with serving(bank.router) as served, Router.connect(served.url, served.token("agent")) as remote:
        for tools in (bank.tools, remote.toolbox()):
            model = ScriptedModel(
                "final_answer(950)", "ask_user('Is it 950?')", READ + "final_answer(rows[0]['amount'])"
            )
            answer = tools.ask("Balance?", model=model)

            assert all("came from no reply" in step.error for step in answer.steps[:2])
            assert (answer.answer, answer.unsupported) == (Decimal("1200.5"), ())


@pytest.mark.slow
def test_the_terminal_asks_and_confirms(bank):
    payee = bank.add("pay", PAY)

    def run(*arguments):
        return CliRunner().invoke(build_app(), ["--home", str(bank.home), *arguments])

    with ChatEndpoint(pay(50)) as endpoint:
        bank.configure(f'[agent]\nmodel = "scripted"\nbase_url = "{endpoint.base_url}"')
        asked = run("ask", "Pay 50.", "--writes", "confirm")
    confirmation_id = re.search(r"router confirm (\S+)`", asked.stderr)[1]

    assert ("body.amount: 50" in asked.stdout, payee.requests) == (True, [])
    assert (run("confirm", confirmation_id).exit_code, len(payee.requests)) == (0, 1)
    (sent,) = bank.records(kind="intent")
    assert "confirmed it" in run("audit", "explain", sent.call_id).stdout


def test_an_unknown_mode_is_refused(bank):
    with refused("invalid_arguments", "confirm"):
        bank.tools.ask("Pay.", model=ScriptedModel(), writes="ask")
