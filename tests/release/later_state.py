"""Fills a fixture home with the kinds of state that the first release did not have.

All of it is made through a second API, `ledger`, so that what the first release's home holds is the same in every home.
"""

import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from router import Caller, Router
from router.adapters import Dispatcher
from router.errors import ApprovalRequired, WorkflowWaiting
from router.testing import ScriptedModel
from tests.support.bank import FakeClock
from tests.support.server import serving, signed_in

TELLER = Caller(agent="teller", user="u23", attributes={"customer": "c77"})
PAYMENT = {
    "customerId": "c77",
    "accountId": "a2001",
    "creditorIban": "DE89370400440532013000",
    "amount": "120.00",
    "currency": "EUR",
}
DRAFT = "name: unfinished\n"
SETTINGS = """
[audit]
customer_attribute = "customer"

[[ingest.grantable]]
credential = "env:FIXTURE_{API}_KEY"
origin = "http://127.0.0.1:*"

[[destinations]]
name = "on-call"
url = "env:FIXTURE_EVENTS_URL"
events = ["verification_failed"]
"""
LIMITS = '[[limits]]\nper = "agent"\napi = "ledger"\namounts = ["2000 EUR/day"]\n'
PACK = """\
name: Group Ledger
operations:
  - match: GET /accounts/{account}/balance
    fields: [accountId, balance, asOf]
    provides:
      AccountBalance:
        arguments: {account: "{account_id}"}
        result: {balance: balance, currency: currency}
"""
WORKFLOW = """\
arazzo: 1.0.1
info: {title: Funds, version: "1"}
sourceDescriptions: [{name: ledger, url: ./ledger.yaml, type: openapi}]
workflows:
  - workflowId: awaitFunds
    steps:
      - stepId: check
        operationId: getBalance
        parameters: [{name: accountId, in: path, value: a2001}]
        successCriteria: [{condition: $response.body#/balance >= 1000000}]
        onFailure: [{name: later, type: retry, retryAfter: 3600, retryLimit: 5}]
"""
GRAPHQL = 'type Query {\n  "The opening hours of a branch."\n  openingHours(branch: ID!): String\n}\n'
ENDPOINTS = {"GET /rates/{currency}": {"id": "getRate", "reply": {"currency": "EUR", "rate": 1}}}


def archive_and_rotate(home):
    """Begin the log two years ago, so that its first records can be archived, and then rotate the keys."""
    (home / "packs").mkdir()
    (home / "packs/ledger.yaml").write_text(PACK)
    os.environ["FIXTURE_EVENTS_URL"] = "http://127.0.0.1:9/never-posted-to"
    clock, now = FakeClock(), datetime.now(UTC)
    clock.moment = now - timedelta(days=730)
    with Router.open(home, variables=False, clock=clock) as router:
        key, revoked_token = router.keys.create("former", roles=["admin"], expires_in="5 years", actor="ops")
        router.keys.revoke(key.id, actor="ops")
        router.toolbox(Caller(agent="teller", user="u1"), run_id="old").record_question("A question that is archived")
    with Router.open(home, variables=False) as router:
        archived = router.audit.archives.add(now - timedelta(days=365), actor="ops").records
        router.audit.rotate_key(actor="ops")
    return {"archived": archived, "revoked_token": revoked_token}


def add(router, sources, url, providers):
    """Return what a test needs to find it all again."""
    _fill_catalog(router, sources, url, providers)
    found = _leave_calls_waiting(router) | _use_the_console(router)
    router.suspensions.add("agent", "retired-bot", reason="Replaced", actor="ops")
    router.audit.holds.add(customer="c77", reason="A dispute", actor="counsel")
    router.toolbox(Caller(agent="teller", user="u2"), run_id="erased").record_question("A question that is erased")
    router.audit.erase(user="u2", reason="A request", actor="dpo")
    router.events.deliver()
    return found


def _fill_catalog(router, sources, url, providers):
    def publish(report):
        router.review.approve(report.proposal, actor="reviewer")

    os.environ["FIXTURE_LEDGER_KEY"] = providers.key("corebank")
    local = {"origin": providers.origin("corebank"), "allow_http": True}
    ledger = {"name": "ledger", "infer": True, "issuer": "group", "credential": "env:FIXTURE_LEDGER_KEY"} | local
    spec = (sources / "corebank/openapi.yaml").read_text()
    publish(router.submissions.submit(yaml.safe_dump(ledger), spec, actor="admin", request_grants=True))

    branches = {"name": "branches", "spec": "branches.graphql", "server": "https://branches.invalid/graphql"}
    rates = {"name": "rates", "server": "https://rates.invalid", "endpoints": ENDPOINTS}
    (sources / "branches.graphql").write_text(GRAPHQL)
    for manifest in (branches, rates, {"name": "flows", "spec": "flows.arazzo.yaml"}):
        (sources / "flows.arazzo.yaml").write_text(WORKFLOW)
        (sources / f"{manifest['name']}.json").write_text(json.dumps(manifest))
        publish(router.onboard(f"{url}/{manifest['name']}.json", actor="admin"))

    (sources / "limits.toml").write_text(LIMITS)
    publish(router.limits.load(sources / "limits.toml", actor="admin"))


def _leave_calls_waiting(router):
    tools = router.toolbox(TELLER)
    with pytest.raises(ApprovalRequired) as paid:
        tools.call_api("ledger/createPayment", {"body": PAYMENT}, idempotency_key="invoice-7")
    router.approve(paid.value.approval_id, actor="supervisor")
    tools.resume(paid.value.approval_id)

    chat = tools.conversation()
    read = 'final_answer(call_api("ledger/getCustomer", {"customerId": "c77"})["data"]["name"])'
    model = ScriptedModel(read, f'call_api("ledger/createPayment", {{"body": {PAYMENT | {"amount": "5.00"}}}})')
    chat.ask("What is my name?", model=model)
    confirmation = chat.ask("Pay 5.00 EUR", model=model).confirmation

    with pytest.raises(WorkflowWaiting) as waiting:
        tools.call_api("flows/awaitFunds")

    # A write that a model asks for also holds its caller's further writes.
    held = Dispatcher(tools).call("call_api", {"name": "ledger/createPayment", "arguments": {"body": PAYMENT}})
    return {
        "approval": json.loads(held.text)["approval_id"],
        "conversation": chat.id,
        "confirmation": confirmation.id,
        "name_token": re.search(r"\[Name:\w+\]", model.prompts[-1].rpartition("What is my name?")[2])[0],
        "workflow_run": waiting.value.workflow_run,
    }


def _use_the_console(router):
    _, token = router.keys.create("teller", roles=["agent", "approver"], user="u23", expires_in="5 years", actor="ops")
    with serving(router) as served, signed_in(served, "admin", name="writer") as console:
        served.http.post("/v1/find", json={"intent": "balance"}, headers={"Authorization": f"Bearer {token}"})
        files = [("spec", ("branches.graphql", GRAPHQL))]
        page = console.submit("/console/onboard", files=files, name="unfinished")
        draft = re.search(r'type="hidden" name="id" value="(\w+)"', page.text)[1]
        console.submit("/console/onboard/draft", id=draft, manifest=DRAFT, step="check")
        console.submit("/console/sign-out")
    return {"token": token, "draft": draft}
