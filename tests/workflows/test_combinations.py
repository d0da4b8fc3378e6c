"""Workflows together with the rest of the router: limits, suspensions, erasure, masking, review, REST and MCP."""

import json

import pytest

from router.model.runs import directed_by_a_model
from tests.server.test_mcp import call
from tests.support.bank import EVERYONE, refused
from tests.support.provider import hang_up, reply
from tests.support.server import serving
from tests.workflows.test_runs import NAME, OF_PAYMENTS, PAY, Payments, criteria, made, paying, step, waits

pytestmark = pytest.mark.slow


@pytest.fixture
def payments(bank):
    return Payments(bank)


def body(returned):
    code = f'def run():\n    read = call_api("bank/status", {{"id": "c1"}})["data"]\n    return {returned}'
    return {"workflowId": "read", "x-python": code, "x-operations": ["bank/status"]}


def test_a_model_gets_no_part_of_a_personal_value_from_a_body(payments):
    parts = '"first": read["owner"].split()[0], "turned": read["owner"][::-1], "code": ord(read["owner"][0])'
    tools = payments.serve(workflows=[body(f'{{{parts}, "said": read["owner"] + " is " + read["status"]}}')])
    real = tools.call_api("flows/read").data

    with directed_by_a_model("chat"):
        first, again = (tools.call_api("flows/read", idempotency_key="k").data for _ in range(2))

    assert first == again
    assert all(first[name] != real[name] for name in real)
    assert first["said"].endswith(" is Authorised")
    assert tools.unmask(first)["first"] == real["first"] == "Ottoline"
    assert len(payments.provider.requests) == 2


def test_a_body_that_fails_on_altered_values_has_its_outputs_masked(payments):
    tools = payments.serve(workflows=[body('read["owner"][read["owner"].index("F"):]')])

    with directed_by_a_model("chat"):
        outputs = tools.call_api("flows/read").data

    assert "Farquhar" not in repr(outputs)
    assert tools.unmask(outputs) == {"answer": "Farquhar"}


def test_find_leaves_out_a_workflow_while_its_step_is_suspended(bank, payments):
    tools = payments.serve()
    assert "flows/pay" in [one.operation.id for one in tools.find("pay").candidates]

    bank.router.suspensions.add("operation", "bank/funds", reason="Incident", actor="ops")
    found = tools.find("pay")

    assert [one.operation.id for one in found.candidates if "pay" in one.operation.id] == ["bank/pay"]
    assert bank.router.compliance.replay(found.audit_id, actor="auditor").verdict == "same"


def test_a_limit_on_a_workflows_own_api_is_refused(bank, payments):
    payments.serve()
    manifest = {"name": "flows", "spec": "flows.arazzo.json"}
    for limit in ({"rate_limits": "1/day"}, {"operations": {"pay": {"rate_limits": "1/day"}}}):
        with refused("invalid_spec", "sends none of its own"):
            bank.router.onboard(bank.write("flows.yaml", manifest | limit), actor="admin")

    bank.configure('environment = "prod"\n[[limits]]\nper = "agent"\napi = "flows"\namounts = ["5 GBP/day"]')
    with refused("denied", "names flows"):
        bank.tools.call_api(*PAY)
    assert payments.provider.requests == []


def test_a_required_workflow_and_one_that_is_handed_over_to_run_once_across_a_wait(bank, payments):
    first = {"workflowId": "first", "steps": [step("consent", {"amount": "1"})]}
    last = {"workflowId": "last", "steps": [step("pay", {"amount": "1"}, outputs={"id": "$response.body#/id"})]}
    last["outputs"] = {"id": "$steps.pay.outputs.id"}
    onwards = [{"name": "on", "type": "goto", "workflowId": "last"}]
    main = {"workflowId": "main", "dependsOn": ["first"], "steps": [step("funds", onSuccess=onwards)]}
    tools = payments.serve(OF_PAYMENTS, workflows=[first, last, main])

    error = waits(tools, "approval_required", "flows/main")
    bank.router.approve(error.approval_id, actor="boss")

    assert tools.resume(error.approval_id).data == {"id": "p1"}
    assert [request.path for request in payments.provider.requests] == ["/consents", "/funds", "/payments"]


def test_a_failed_step_that_jumps_to_itself_never_repeats_a_write_that_was_applied(payments):
    again = [{"name": "again", "type": "goto", "stepId": "pay", "criteria": criteria("$statusCode == 200")}]
    tools = payments.serve(workflows=[paying(successCriteria=criteria("$statusCode == 201"), onFailure=again)])

    assert made(waits(tools, "upstream_failed"))[-1] == ("bank/pay", "applied")
    assert len(payments.sent()) == 1


def test_a_write_that_passes_its_timeout_is_unknown_and_is_not_sent_again(payments):
    tools = payments.serve(workflows=[paying(timeout=300)])
    payments.faults["/payments"] = lambda handler: (handler.rfile.read(1), hang_up(handler))

    error = waits(tools, "outcome_unknown")
    with refused("outcome_unknown"):
        tools.resume(error.workflow_run)

    assert (made(error)[-1], len(payments.sent())) == (("bank/pay", "unknown"), 1)


def test_erasing_a_customer_ends_a_run_whose_step_named_them(bank, payments):
    tools = payments.serve(OF_PAYMENTS, customer={"reply": "customer"})
    payments.faults["/consents/c1"] = reply({"status": "Authorised", "owner": NAME, "customer": "C1042"})
    error = waits(tools, "approval_required")
    bank.router.approve(error.approval_id, actor="boss")

    bank.router.audit.erase(customer="C1042", reason="Asked", actor="dpo")

    with refused("denied", "expired"):
        tools.resume(error.workflow_run)
    assert payments.sent() == []


def test_a_run_over_mcp_is_masked_and_only_an_admin_lists_and_cancels_it(bank, payments):
    payments.serve(OF_PAYMENTS)
    with serving(bank.router) as served:
        agent, admin = served.headers("agent"), served.headers("admin")
        one, two = (call(served, agent, "call_api", name=PAY[0], arguments={"amount": n}) for n in ("1", "2"))
        cancel = f"/v1/workflow-runs/{two['workflow_run']}/cancel"

        assert served.http.get("/v1/workflow-runs", headers=agent).status_code == 403
        assert served.http.post(cancel, headers=agent).status_code == 403
        assert served.http.post(cancel, headers=admin).json()["state"] == "cancelled"
        listed = served.http.get("/v1/workflow-runs?state=waiting", headers=admin).json()
        bank.router.approve(one["approval_id"], actor="boss")
        done = call(served, agent, "resume", approval_id=one["approval_id"])

    assert [run["id"] for run in listed["items"]] == [one["workflow_run"]]
    assert NAME not in json.dumps([one, two, done, listed])
    assert (done["data"]["payment"], len(payments.sent())) == ("p1", 1)


def test_a_submitted_workflow_runs_only_after_review(bank, payments):
    bank.prod(EVERYONE, bank=({"/funds": {"get": {"operationId": "funds", "responses": {}}}}, {}))
    document = {
        "arazzo": "1.0.1",
        "info": {"title": "Flows", "version": "1"},
        "sourceDescriptions": [{"name": "bank", "url": "bank.json"}],
        "workflows": [{"workflowId": "check", "steps": [step("funds")]}],
    }
    report = bank.router.submissions.submit(spec_text=json.dumps(document), name="flows", actor="admin")

    with refused("unknown_operation"):
        bank.tools.call_api("flows/check")
    bank.approved(report)
    bank.tools.call_api("flows/check")
    assert len(payments.sent("/funds")) == 1
