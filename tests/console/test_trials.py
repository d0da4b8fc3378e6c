import re

import pytest

from router.facade.rehearsal import TryForm
from router.facade.router import services_of
from router.facade.trials import Trial, take_turn
from router.testing import ScriptedModel
from tests.events.world import RULES, TERMS, destination, heard, pay
from tests.support.bank import EVERYONE, PAY, PRICE_TICK, QUOTE, refused, secured
from tests.support.server import serving, signed_in

pytestmark = pytest.mark.slow
PAGE = "/console/try/conversation"
SETTINGS = '[agent]\nmodel = "scripted"\n[[limits]]\nper = "agent"\namounts = ["100 GBP/day"]\n'


def paying(amount):
    return f'final_answer(call_api("pay/pay", {{"body": {{"amount": {amount}, "currency": "GBP", "to": "Okafor"}}}}))'


def script(router, *code):
    model = ScriptedModel(*code)
    services_of(router).language_model = lambda: model
    return model


def test_a_trial_pays_only_fakes_counts_only_its_own_totals_and_moves_between_replicas(bank):
    key = bank.write("key", "the-real-secret")
    api = secured(PAY, {"type": "apiKey", "in": "header", "name": "X-Key"}), TERMS | {"credential": f"file:{key}"}
    bank.prod(*RULES, pay=api)
    bank.prod(settings=SETTINGS + destination(bank, "hook"))
    first, second = bank.router, bank.open()
    before = len(bank.records())
    script(first, paying(60), paying(70))

    trial = Trial(form=TryForm(agent="advisor", user="u17"))
    for amount in (60, 70):
        trial = take_turn(first, trial, "ask", f"Pay Okafor {amount} GBP", actor="admin")
        asked = Trial.from_plain(trial.to_plain())
        trial = take_turn(second, asked, "confirm", asked.waiting.id, actor="admin")

    statuses = ["needs_confirmation", "answered", "needs_confirmation", "needs_approval"]
    assert [turn.status for turn in trial.turns] == statuses
    (request,) = trial.turns[1].requests
    assert ("Okafor" in request, "X-Key" in request) == (True, False)
    assert trial.turns[1].decisions[0].verdict == "allowed"
    with refused("conflict"):
        take_turn(first, trial, "confirm", asked.waiting.id, actor="admin")
    assert {(one.kind, one.actor, one.user) for one in bank.records()[before:]} == {("rehearsal", "admin", "u17")}
    assert not (bank.provider("pay").requests or first.approvals.list(None) or heard(bank, "approval_required"))

    pay(bank.toolbox(user="u17"), 100)
    (real,) = bank.provider("pay").requests
    assert "the-real-secret" in str(real.headers)


def test_a_suspension_holds_in_a_trial_until_it_is_lifted(bank):
    bank.prod(EVERYONE, settings=SETTINGS, quotes=QUOTE)
    call = 'call_api("quotes/quote", {"symbol": "AAPL"})'
    done = 'final_answer("Done")'
    model = script(bank.router, call, done, f'find_tools(["latest price"])\n{call}', done)
    bank.router.suspensions.add("api", "quotes", reason="incident", actor="admin")
    trial = take_turn(bank.router, Trial(form=TryForm(agent="advisor")), "ask", "Price of AAPL?", actor="admin")
    assert "suspended" in trial.turns[0].steps[0].error
    bank.router.suspensions.lift("api", "quotes", actor="admin")
    trial = take_turn(bank.router, trial, "ask", "And now?", actor="admin")
    assert [len(turn.requests) for turn in trial.turns] == [0, 1]
    assert "Price of AAPL?" in model.prompts[-1]


def test_a_conversation_needs_no_model_and_belongs_to_its_session(bank):
    bank.prod(EVERYONE, quotes=(QUOTE, {"operations": {"quote": {"provides": PRICE_TICK}}}))
    with serving(bank.router) as served, signed_in(served, "admin") as admin:
        wrong = admin.submit(PAGE, agent="advisor", attributes="{", question="<price>")
        assert (wrong.status_code, 'value="&lt;price&gt;"' in wrong.text) == (400, True)
        page = admin.submit(PAGE, agent="advisor", question="latest price for AAPL")
        assert re.search(r"GET \S+/quote\?symbol=AAPL", page.text)
        here = page.url.path
        page = admin.submit(here, question="<hello>").text
        assert ("latest price for AAPL</h2>" in page, "&lt;hello&gt;" in page) == (True, True)
        with signed_in(served, "admin", name="other") as other, signed_in(served, "auditor") as auditor:
            assert (other.get(here).status_code, auditor.get(PAGE).status_code) == (404, 403)
    assert not bank.provider("quotes").requests


def test_the_steps_of_a_workflow_reach_only_fakes(bank):
    bank.configure(SETTINGS)
    real = bank.add("pay", PAY, **TERMS)
    payload = {"amount": 5, "currency": "GBP", "to": "Okafor"}
    step = {"stepId": "pay", "operationId": "pay", "requestBody": {"payload": payload}}
    flows = {
        "arazzo": "1.0.1",
        "info": {"title": "Flows", "version": "1"},
        "sourceDescriptions": [{"name": "pay", "url": "apis/pay/spec.json", "type": "openapi"}],
        "workflows": [{"workflowId": "tip", "steps": [step]}],
    }
    bank.router.onboard(bank.write("flows.arazzo.json", flows), name="flows")
    script(bank.router, 'final_answer(call_api("flows/tip", {}))')
    trial = take_turn(bank.router, Trial(form=TryForm(agent="advisor")), "ask", "Leave a tip", actor="admin")
    trial = take_turn(bank.router, trial, "confirm", trial.waiting.id, actor="admin")
    assert [(turn.status, len(turn.requests)) for turn in trial.turns] == [("needs_confirmation", 0), ("answered", 1)]
    assert not (real.requests or bank.tools.workflow_runs())
