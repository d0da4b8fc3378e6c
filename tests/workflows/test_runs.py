"""A workflow's run: its steps, its waits, and what survives a restart or a crash."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from router import Caller, Router
from router.gateway.gateway import Gateway
from router.model.runs import directed_by_a_model
from router.store.database import Database
from router.testing import ScriptedModel
from tests.support.bank import EVERYONE, EXAMPLES, operation, parameter, refused
from tests.support.provider import hang_up, reply
from tests.support.server import eventually, serving

NAME = "Ottoline Farquhar"
PATHS = {
    "/consents": {"post": operation("consent", body=True)},
    "/consents/{id}": {"get": operation("status", parameter("id", "path"))},
    "/funds": {"get": operation("funds")},
    "/payments": {"post": operation("pay", body=True)},
}
AMOUNT = {"facts": {"amount": {"money": "body.amount", "currency": "'GBP'"}}}
MANIFEST = {"personal": {"**.owner": "Name"}, "operations": {"pay": AMOUNT}}
HOLD_PAYMENTS = '@id("hold") forbid (principal, action == Action::"call_unattended", resource) when { %s };'
OF_PAYMENTS = HOLD_PAYMENTS % "context.facts has amount"
PAY = "flows/pay", {"amount": "10.00"}


def step(name, payload=None, **more):
    body = {"requestBody": {"contentType": "application/json", "payload": payload}} if payload else {}
    return {"stepId": name, "operationId": name, **body, **more}


def criteria(*conditions):
    return [{"condition": condition} for condition in conditions]


def retry(after_s=60, limit=2):
    return [{"name": "again", "type": "retry", "retryAfter": after_s, "retryLimit": limit}]


def paying(**last_step):
    steps = [
        step("consent", {"amount": "$inputs.amount"}, outputs={"id": "$response.body#/id"}),
        step(
            "status",
            parameters=[{"name": "id", "in": "path", "value": "$steps.consent.outputs.id"}],
            successCriteria=criteria("$response.body#/status == 'Authorised'"),
            onFailure=retry(),
            outputs={"who": "$response.body#/owner"},
        ),
        step("funds", successCriteria=criteria("$response.body#/enough == true"), outputs={"n": "$response.body#/n"}),
        step(
            "pay",
            {"amount": "$inputs.amount", "by": "$steps.status.outputs.who", "check": "$steps.funds.outputs.n"},
            outputs={"id": "$response.body#/id"},
            **last_step,
        ),
    ]
    return {
        "workflowId": "pay",
        "inputs": {"type": "object", "required": ["amount"], "properties": {"amount": {"type": "string"}}},
        "steps": steps,
        "outputs": {"payment": "$steps.pay.outputs.id", "payer": "$steps.status.outputs.who"},
    }


class Payments:
    """A bank whose funds check never gives the same reply twice."""

    def __init__(self, bank):
        self.bank, self.provider = bank, bank.provider("bank").answers(self.answer)
        self.status, self.enough, self.faults = "Authorised", True, {}

    def serve(self, *policies, workflows=None, **manifest):
        self.bank.prod(EVERYONE, *policies, bank=(PATHS, MANIFEST | manifest))
        return self.onboard(*workflows or [paying()])

    def onboard(self, *workflows):
        document = {
            "arazzo": "1.0.1",
            "info": {"title": "Flows", "version": "1"},
            "sourceDescriptions": [{"name": "bank", "url": "bank.json", "type": "openapi"}],
            "workflows": workflows,
        }
        file = self.bank.write("flows.arazzo.json", document)
        self.bank.approved(self.bank.router.onboard(file, name="flows", actor="admin"))
        return self.bank.toolbox(user="u1")

    def answer(self, handler):
        path = handler.received.path
        bodies = {
            "/consents": {"id": "c1"},
            "/consents/c1": {"status": self.status, "owner": NAME},
            "/funds": {"enough": self.enough, "n": len(self.provider.requests)},
            "/payments": {"id": "p1"},
        }
        self.faults.get(path, reply(bodies[path]))(handler)

    def sent(self, path="/payments"):
        return [request for request in self.provider.requests if request.path == path]


@pytest.fixture
def payments(bank):
    return Payments(bank)


def waits(tools, code, *arguments, **options):
    with refused(code) as caught:
        tools.call_api(*arguments or PAY, **options)
    return caught.value


def made(error):
    return [(write.operation, write.outcome) for write in error.writes]


def test_each_run_pays_and_a_key_makes_a_repeat_the_same_run(bank, payments):
    tools = payments.serve()

    tools.call_api(*PAY)
    first, again = (tools.call_api(*PAY, idempotency_key="k") for _ in range(2))

    assert first.data == again.data == {"payment": "p1", "payer": NAME}
    assert (again.repeated, again.audit_id, len(payments.sent())) == (True, first.audit_id, 2)
    with refused("invalid_arguments", "other arguments"):
        tools.call_api("flows/pay", {"amount": "11.00"}, idempotency_key="k")
    with refused("invalid_arguments", "amount"):
        tools.call_api("flows/pay")
    story = bank.router.compliance.explain(first.writes[0].audit_id)
    assert (story.operation, story.result) == ("flows/pay", "ok")
    called = [chapter.operation for chapter in story.chapters if chapter.kind == "intent"]
    assert called == ["bank/consent", "bank/status", "bank/funds", "bank/pay"]


def test_a_failure_says_which_writes_were_made_and_stays_failed(payments):
    tools = payments.serve()
    payments.enough = False

    error = waits(tools, "upstream_failed", idempotency_key="k")
    payments.enough = True
    again = waits(tools, "upstream_failed", idempotency_key="k")

    assert (error.step, error.kind, made(error)) == ("funds", "criteria", [("bank/consent", "applied")])
    assert "bank/consent was applied" in error.message
    assert (again.message, payments.sent()) == (error.message, [])


@pytest.mark.slow
def test_it_waits_for_the_customer_and_for_approval_across_restarts_at_its_own_version(bank, payments):
    tools = payments.serve(OF_PAYMENTS)
    payments.status = "Pending"

    error = waits(tools, "workflow_waiting")
    assert (error.retry_after_s, error.step_outputs, bank.clock.slept) == (60, {"consent": {"id": "c1"}}, [])
    for _ in range(4):
        with refused("workflow_waiting"):
            tools.resume(error.workflow_run)
    payments.onboard(paying() | {"outputs": {"changed": "$inputs.amount"}})
    payments.status = "Authorised"
    bank.restart()
    with refused("not_found"):
        bank.toolbox(user="u2").resume(error.workflow_run)
    with refused("approval_required", "bank/consent was applied") as held:
        bank.toolbox(user="u1").resume(error.workflow_run)
    bank.router.approve(held.value.approval_id, actor="boss")
    bank.restart()

    for _ in range(2):
        assert bank.toolbox(user="u1").resume(held.value.approval_id).data == {"payment": "p1", "payer": NAME}
    assert [len(payments.sent(path)) for path in ("/consents", "/funds", "/payments")] == [1, 1, 1]
    assert bank.router.compliance.explain(held.value.approval_id).result == "ok"


@pytest.mark.slow
def test_the_scheduler_carries_on_what_is_due_and_ends_at_the_retry_limit(bank, payments):
    tools = payments.serve(OF_PAYMENTS)
    payments.status = "Pending"
    waits(tools, "workflow_waiting")

    assert bank.router.workflows.run_due() == []
    for state in ("waiting", "failed"):
        bank.clock.advance(seconds=61)
        assert [run.state for run in bank.router.workflows.run_due()] == [state]
    payments.status = "Authorised"
    bank.router.approve(waits(tools, "approval_required").approval_id, actor="boss")
    stop = threading.Event()
    scheduler = threading.Thread(target=bank.router.schedule, args=[stop], kwargs={"actor": "cron"})
    scheduler.start()
    try:
        eventually(lambda: tools.workflow_runs("succeeded"))
    finally:
        stop.set()
        scheduler.join()
    assert len(payments.sent()) == 1


@pytest.mark.parametrize("ending", ["rejected", "cancelled", "expired", "user", "value"])
def test_a_run_that_was_ended_never_pays(bank, payments, ending):
    tools = payments.serve(OF_PAYMENTS)
    error = waits(tools, "approval_required", idempotency_key="k")
    bank.router.approve(error.approval_id, actor="boss")

    if ending == "rejected":
        bank.router.approvals.reject(error.approval_id, actor="boss", reason="No")
    elif ending == "cancelled":
        tools.cancel(error.workflow_run)
    elif ending == "expired":
        bank.clock.advance(days=8)
    else:
        bank.router.audit.erase(**{ending: {"user": "u1", "value": NAME}[ending]}, reason="Asked", actor="dpo")

    assert made(waits(tools, "denied", idempotency_key="k")) == [("bank/consent", "applied")]
    with refused("denied"):
        tools.resume(error.approval_id)
    assert (bank.router.workflows.run_due(), payments.sent()) == ([], [])


def test_an_unknown_outcome_is_not_retried_until_a_person_settles_it(bank, payments):
    tools = payments.serve(workflows=[paying(onFailure=retry(0))])
    payments.faults["/payments"] = hang_up

    error = waits(tools, "outcome_unknown")
    payments.faults.clear()
    with refused("outcome_unknown"):
        tools.resume(error.workflow_run)

    assert (made(error)[-1], len(payments.sent())) == (("bank/pay", "unknown"), 1)
    bank.router.audit.reconcile(error.writes[-1].audit_id, applied=False, reason="Not at the bank", actor="ops")
    assert tools.resume(error.workflow_run).data["payment"] == "p1"


def test_a_retry_never_repeats_a_write_that_was_applied(payments):
    tools = payments.serve(workflows=[paying(successCriteria=criteria("$statusCode == 201"), onFailure=retry(0))])

    assert made(waits(tools, "upstream_failed"))[-1] == ("bank/pay", "applied")
    assert len(payments.sent()) == 1


def test_an_outage_stops_a_run_at_its_step(payments):
    tools = payments.serve()
    payments.faults["/funds"] = reply(status=503)

    error = waits(tools, "upstream_failed")
    payments.faults.clear()

    assert [run.state for run in tools.workflow_runs()] == ["stopped"]
    assert tools.resume(error.workflow_run).data["payment"] == "p1"
    assert len(payments.sent("/consents")) == 1


def test_a_model_sees_no_personal_value_of_a_step_though_the_next_step_gets_it(payments):
    tools = payments.serve()

    with directed_by_a_model("chat"):
        results = [tools.call_api(*PAY, idempotency_key="k") for _ in range(2)]
        payments.faults["/payments"] = reply({"error": f"{'x' * 280} {NAME} is blocked"}, 400)
        errors = [waits(tools, "upstream_failed", idempotency_key="other") for _ in range(2)]

    assert "Ottol" not in repr([results, [error.to_dict() for error in errors]])
    assert tools.unmask(results[1].data)["payer"] == payments.sent()[0].json["by"] == NAME


@pytest.mark.slow
def test_a_rule_about_all_writes_holds_the_steps_and_one_about_the_workflow_holds_it(bank, payments):
    over_1000 = next(EXAMPLES.glob("*pay*"))
    tools = payments.serve(over_1000, operations={"pay": AMOUNT, "consent": AMOUNT})
    assert tools.call_api(*PAY).data["payment"] == "p1"

    bank.prod(EVERYONE, over_1000, HOLD_PAYMENTS % 'resource.api == "flows"')
    error = waits(tools, "approval_required")
    assert len(payments.sent("/consents")) == 1
    bank.router.approve(error.approval_id, actor="boss")
    assert [tools.resume(error.approval_id).repeated for _ in range(2)] == [False, True]
    assert len(payments.sent()) == 2


def test_a_workflow_lends_no_rights(bank, payments):
    tools = payments.serve(OF_PAYMENTS.replace("call_unattended", "call"))

    assert (waits(tools, "denied").step, payments.sent()) == ("pay", [])


@pytest.mark.slow
def test_nested_workflows_and_jumps_run_within_one_bounded_run(payments):
    given = [{"name": "amount", "value": "5"}]
    inner = {"stepId": "inner", "workflowId": "pay", "parameters": given, "outputs": {"id": "$outputs.payment"}}
    outer = {"workflowId": "outer", "steps": [inner], "outputs": {"id": "$steps.inner.outputs.id"}}
    back = {"name": "back", "type": "goto", "stepId": "funds", "criteria": criteria("$response.body#/n < 3")}
    loop = {"workflowId": "loop", "steps": [step("funds", onSuccess=[back])]}
    tools = payments.serve(OF_PAYMENTS, workflows=[paying(), outer, loop])

    tools.call_api("flows/loop")
    assert (len(payments.sent("/funds")), tools.workflow_runs()) == (3, [])
    error = waits(tools, "approval_required", "flows/outer")
    payments.bank.router.approve(error.approval_id, actor="boss")
    assert tools.resume(error.approval_id).data == {"id": "p1"}


@pytest.mark.slow
def test_the_user_confirms_each_write_of_a_conversation(payments):
    chat = payments.serve().conversation()
    model = ScriptedModel('call_api("flows/pay", {"amount": "10.00"})')

    first = chat.ask("Pay 10.00", model=model, writes="confirm")
    second = chat.confirm()
    assert (first.confirmation.operation, second.confirmation.operation) == ("bank/consent", "bank/pay")
    assert payments.sent() == []

    assert [write.operation for write in chat.confirm().writes] == ["bank/consent", "bank/pay"]
    assert Decimal(payments.sent()[0].json["amount"]) == 10


@pytest.mark.slow
def test_the_budget_and_the_write_mode_of_an_ask_cover_the_steps(bank, payments):
    payments.serve()
    bank.configure('environment = "prod"\n[agent]\nmax_calls = 3')
    code = 'try:\n    call_api("flows/pay", {"amount": "1"})\nexcept Exception:\n    pass\nfinal_answer("No")'

    assert bank.tools.ask("Pay 1", model=ScriptedModel(code), writes="never").writes == ()
    assert payments.provider.requests == []
    answer = bank.tools.ask("Pay 1", model=ScriptedModel(code))
    assert (made(answer), len(payments.provider.requests)) == ([("bank/consent", "applied")], 3)


@pytest.mark.slow
def test_runs_are_listed_resumed_and_cancelled_from_afar_and_in_the_terminal(bank, payments, cli):
    payments.serve()
    payments.status = "Pending"
    key = bank.router.keys.create("app", roles=["agent"], actor="admin")[1]
    with serving(bank.router) as served, Router.connect(served.url, key) as remote:
        tools = remote.toolbox()
        one, two, three = (waits(tools, "workflow_waiting") for _ in range(3))
        payments.status = "Authorised"
        assert made(tools.resume(one.workflow_run)) == [*made(one), ("bank/pay", "applied")]
        assert tools.cancel(two.workflow_run).state == "cancelled"
        assert [run.id for run in tools.workflow_runs("waiting")] == [three.workflow_run]

    assert three.workflow_run in cli("workflows", "runs", "--state", "waiting")[1]
    assert "bank/consent was applied" in cli("workflows", "cancel", three.workflow_run, "--actor", "ops")[1]
    assert "has succeeded" in cli("workflows", "cancel", one.workflow_run, "--actor", "ops")[2]
    assert "ops cancelled" in cli("audit", "explain", three.workflow_run)[1]


@pytest.mark.slow
def test_two_routers_that_resume_at_once_pay_once(bank, payments):
    error = waits(payments.serve(OF_PAYMENTS), "approval_required")
    bank.router.approve(error.approval_id, actor="boss")
    results = []

    def resume(router):
        results.append(router.toolbox(Caller(agent="advisor", user="u1")).resume(error.workflow_run).repeated)

    threads = [threading.Thread(target=resume, args=[bank.open()]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert (sorted(results), len(payments.sent())) == ([False, True], 1)


def test_two_calls_that_begin_at_once_under_one_key_are_one_run(payments):
    tools = payments.serve(workflows=[{"workflowId": "pay", "steps": [step("funds"), step("pay", {"amount": "1"})]}])
    both_read = threading.Barrier(2, timeout=10)
    payments.faults["/funds"] = lambda handler: (both_read.wait(), reply()(handler))

    with ThreadPoolExecutor(2) as pool:
        runs = set(pool.map(lambda _: tools.call_api("flows/pay", idempotency_key="k").audit_id, range(2)))

    assert (len(runs), len(payments.sent())) == (1, 1)


@pytest.mark.slow
def test_a_loop_without_an_end_is_stopped(payments, monkeypatch):
    monkeypatch.setattr("router.workflows.turn.MAX_STEPS_RUN", 5)
    back = {"name": "back", "type": "goto", "stepId": "funds", "criteria": criteria("$statusCode == 200")}
    tools = payments.serve(workflows=[{"workflowId": "loop", "steps": [step("funds", onSuccess=[back])]}])

    assert "at most 5 steps" in waits(tools, "invalid_spec", "flows/loop").message
    assert len(payments.sent("/funds")) == 5


def _die_at(bank, moment, key):
    """Pay, and exit without warning after that many commits and requests."""
    left = iter(range(moment, -1, -1))

    def fatal(work):
        def do(*arguments):
            done = work(*arguments)
            if threading.current_thread() is threading.main_thread() and not next(left):
                os._exit(9)
            return done

        return do

    tools = bank.open().toolbox(Caller(agent="advisor", user="u1"))
    Database.commit, Gateway._send = fatal(Database.commit), fatal(Gateway._send)
    tools.call_api(*PAY, idempotency_key=key)
    os._exit(0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_after_any_commit_or_request_pays_once(bank, payments):
    tools = payments.serve(idempotency_header="Idempotency-Key", idempotency_window="1 hour")
    for moment in range(40):
        payments.provider.requests.clear()
        child = multiprocessing.get_context("fork").Process(target=_die_at, args=[bank, moment, f"k{moment}"])
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == 9
        assert bank.router.workflows.run_due() == []
        bank.clock.advance(minutes=2)
        if moment % 2:
            bank.router.workflows.run_due()

        assert tools.call_api(*PAY, idempotency_key=f"k{moment}").data["payment"] == "p1"
        for path in ("/consents", "/payments"):
            assert len({(sent.headers["Idempotency-Key"], sent.body) for sent in payments.sent(path)}) == 1
    assert 15 < moment < 39
