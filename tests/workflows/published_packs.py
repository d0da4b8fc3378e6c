"""The packs' workflows on the standards' published specs. Every server is on loopback; no spec's host is called."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bank import EVERYONE, EXAMPLES, refused
from tests.support.keys import pem, signing_key
from tests.support.provider import reply

SPECS = Path(os.environ["ROUTER_TEST_SPECS"]).resolve()
UK_4, UK_3 = "obuk-v4-payment-initiation-openapi.json", "obuk-v3.1.7-payment-initiation-swagger.json"
BERLIN = "berlin-psd2-api_v1.3.11-2021-10-01v1.yaml"
PAY = "acme-workflows/payIfFunded"
PAYMENT = {"amount": "1500.00", "payee_name": "Acme Ltd", "payee_account": "08080021325698", "reference": "INV-20"}
CONSENT, STATUS = "/domestic-payment-consents", "/domestic-payment-consents/c1"
FUNDS, PAYMENTS = "/domestic-payment-consents/c1/funds-confirmation", "/domestic-payments"
PAID = {"consent_id": "c1", "payment_id": "p1", "status": "RCVD"}


@pytest.fixture
def onboard(bank):
    def run(spec, answer, **more):
        provider = bank.provider("acme").answers(answer)
        bank.write("acme.token", "the-token")
        manifest = {"name": "acme", "spec": str(SPECS / spec), "server": provider.origin, "infer": True}
        bank.router.onboard(bank.write("acme.yaml", manifest | {"credential": "file:acme.token", **more}))
        bank.router.onboard_pack_workflows("acme")
        return provider

    return run


class OpenBank:
    """Keeps to the standard: one resource for each idempotency key, and a payment only as it was authorised."""

    def __init__(self):
        self.status, self.has_funds = "AUTH", True
        self.consents, self.payments, self.paths = {}, {}, []
        self.before_reply = lambda path: None

    def __call__(self, handler):
        request = handler.received
        self.paths.append(request.path)
        answer = self._answer(request)
        self.before_reply(request.path)
        answer(handler)

    def _answer(self, request):
        key = request.headers["x-idempotency-key"]
        if request.path == CONSENT:
            self.consents.setdefault(key, request.json)
            return reply({"Data": {"ConsentId": f"c{len(self.consents)}", "Status": "AWAU"}}, 201)
        if request.path == STATUS:
            return reply({"Data": {"ConsentId": "c1", "Status": self.status}})
        if request.path == FUNDS:
            return reply({"Data": {"FundsAvailableResult": {"FundsAvailable": self.has_funds}}})
        [consent] = self.consents.values()
        if request.path != PAYMENTS or request.json != consent | {"Data": consent["Data"] | {"ConsentId": "c1"}}:
            return reply({}, 400)
        self.payments.setdefault(key, request.json)
        return reply({"Data": {"DomesticPaymentId": f"p{len(self.payments)}", "Status": "RCVD"}}, 201)


@pytest.fixture
def open_bank(bank, onboard):
    def run(spec=UK_4):
        bank.write("signing.key", pem(signing_key("PS256")))
        signature = {"key": "file:signing.key", "kid": "signing-1", "applies": "where_declared"}
        onboard(spec, acme := OpenBank(), signature=signature)
        return acme

    return run


def pay(bank):
    return bank.tools.call_api(PAY, PAYMENT, idempotency_key="invoice-20")


@pytest.mark.parametrize(
    ("status", "has_funds", "step", "paths"),
    [("AUTH", False, "checkFunds", [CONSENT, STATUS, FUNDS]), ("RJCT", True, "awaitAuthorisation", [CONSENT, STATUS])],
)
def test_nothing_is_paid_if_funds_are_short_or_the_customer_refuses(bank, open_bank, status, has_funds, step, paths):
    acme = open_bank()
    acme.status, acme.has_funds = status, has_funds

    with refused("upstream_failed", step, "acme/CreateDomesticPaymentConsents"):
        pay(bank)

    assert acme.paths == paths


@pytest.mark.parametrize(
    ("spec", "waiting", "authorised", "remittance"),
    [
        (UK_4, "AWAU", "AUTH", {"Unstructured": ["INV-20"]}),
        (UK_3, "AwaitingAuthorisation", "Authorised", {"Reference": "INV-20"}),
    ],
)
def test_a_payment_waits_for_the_customer_and_for_approval(bank, open_bank, spec, waiting, authorised, remittance):
    acme = open_bank(spec)
    acme.status = waiting
    rule = (EXAMPLES / "payments.cedar").read_text()
    rule = rule.replace('resource.effect == "write"', 'resource == Operation::"acme/CreateDomesticPayments"')
    bank.router.policy.load(bank.write("rules.cedar", EVERYONE + rule))

    with refused("workflow_waiting", "awaitAuthorisation") as first:
        pay(bank)
    assert first.value.step_outputs["createConsent"] == {"consent_id": "c1"}
    bank.restart()
    bank.clock.advance(seconds=11)
    assert [(run.state, run.step) for run in bank.router.workflows.run_due()] == [("waiting", "awaitAuthorisation")]
    assert acme.paths == [CONSENT, STATUS, STATUS]

    acme.status = authorised
    bank.clock.advance(seconds=11)
    [run] = bank.router.workflows.run_due()
    assert (run.state, run.step, acme.payments) == ("waiting", "pay", {})

    bank.router.approvals.approve(run.approval_id, actor="officer")
    bank.restart()
    assert bank.tools.resume(run.approval_id).data == pay(bank).data == PAID
    assert acme.paths == [CONSENT, STATUS, STATUS, STATUS, FUNDS, PAYMENTS]
    [initiation] = [payment["Data"]["Initiation"] for payment in acme.payments.values()]
    assert initiation["InstructedAmount"] == {"Amount": "1500.00", "Currency": "GBP"}
    assert initiation["RemittanceInformation"] == remittance


CALLER = """
import json, sys
from datetime import datetime
from router import Caller, Router
from tests.support.bank import FakeClock

home, now, name, payment = sys.argv[1:]
clock = FakeClock()
clock.moment = datetime.fromisoformat(now)
with Router.open(home, clock=clock) as router:
    router.toolbox(Caller(agent="advisor")).call_api(name, json.loads(payment), idempotency_key="invoice-20")
"""


def test_a_payment_survives_a_kill_at_each_step_and_is_made_once(bank, open_bank):
    acme = open_bank()

    for step in (CONSENT, STATUS, FUNDS, PAYMENTS):
        arguments = [str(bank.home), bank.clock.now().isoformat(), PAY, json.dumps(PAYMENT)]
        with subprocess.Popen([sys.executable, "-c", CALLER, *arguments], cwd=Path(__file__).parents[2]) as process:
            # The bank has acted, and the caller dies before it hears so.
            acme.before_reply = lambda path, step=step: path == step and (process.kill(), process.wait())
            assert process.wait(60) == -signal.SIGKILL
        assert acme.paths[-1] == step
        # The dead process's hold on the run lapses.
        bank.clock.advance(minutes=30)
    acme.before_reply = lambda path: None

    assert [run.state for run in bank.router.workflows.run_due()] == ["succeeded"]
    assert pay(bank).data == PAID
    assert (len(acme.consents), len(acme.payments)) == (1, 1)
    assert (acme.paths.count(CONSENT), acme.paths.count(PAYMENTS)) == (2, 2)


def in_turn(replies):
    """Answer each path with its replies in turn, and with the last from then on."""

    def answer(handler):
        bodies = replies[handler.received.path]
        reply(bodies.pop(0) if bodies[1:] else bodies[0])(handler)

    return answer


def after_one_wait(bank, name, arguments):
    with refused("workflow_waiting", "awaitAuthorisation") as waiting:
        bank.tools.call_api(f"acme-workflows/{name}", arguments)
    bank.clock.advance(seconds=11)
    return bank.tools.resume(waiting.value.workflow_run).data


def test_berlin_group(bank, onboard):
    transfers = "/v1/payments/sepa-credit-transfers"
    replies = {
        "/v1/funds-confirmations": [{"fundsAvailable": False}, {"fundsAvailable": True}],
        transfers: [{"paymentId": "p1", "transactionStatus": "RCVD"}],
        f"{transfers}/p1/status": [{"transactionStatus": one} for one in ("RCVD", "ACSC", "RJCT")],
        "/v1/consents": [{"consentId": "c1"}],
        "/v1/consents/c1/status": [{"consentStatus": "received"}, {"consentStatus": "valid"}],
    }
    acme = onboard(BERLIN, in_turn(replies), bind={"PSU-IP-Address": "192.0.2.1"})
    transfer = {"amount": "10.00", "payee_name": "Acme"}
    transfer |= {"payer_account": "DE40100100103307118608", "payee_account": "DE02100100109307118603"}

    with refused("upstream_failed", "checkFunds"):
        bank.tools.call_api(PAY, transfer)
    assert after_one_wait(bank, "payIfFunded", transfer) == {"payment_id": "p1", "status": "ACSC"}
    assert [one.json["creditorName"] for one in acme.requests if one.path == transfers] == ["Acme"]
    with refused("upstream_failed", "awaitAuthorisation"):
        bank.tools.call_api("acme-workflows/pay", transfer)
    access = {"access": {"allPsd2": "allAccounts"}, "valid_until": "2031-06-01"}
    assert after_one_wait(bank, "authoriseAccountAccess", access) == {"consent_id": "c1"}


def uk_consent(path):
    statuses = [{"Data": {"Status": status}} for status in ("AWAU", "AUTH")]
    return {path: [{"Data": {"ConsentId": "c1"}}], f"{path}/c1": statuses}


def test_open_banking_account_access(bank, onboard):
    onboard("obuk-v4-account-info-openapi.yaml", in_turn(uk_consent("/account-access-consents")))

    assert after_one_wait(bank, "authoriseAccountAccess", {"permissions": ["ReadBalances"]}) == {"consent_id": "c1"}


def test_open_banking_confirmation_of_funds(bank, onboard):
    replies = uk_consent("/funds-confirmation-consents") | {
        "/funds-confirmations": [{"Data": {"FundsAvailable": False}}]
    }
    onboard("obuk-v4-confirmation-funds-openapi.json", in_turn(replies))
    question = {"account": "08080021325698", "amount": "10.00", "reference": "R1"}

    assert after_one_wait(bank, "confirmFunds", question) == {"consent_id": "c1", "funds_available": False}


def test_brasil_account_access(bank, onboard):
    statuses = [{"data": {"status": status}} for status in ("AWAITING_AUTHORISATION", "AUTHORISED")]
    replies = {"/consents": [{"data": {"consentId": "urn:acme:c1"}}], "/consents/urn%3Aacme%3Ac1": statuses}
    onboard("brasil-consents-3.3.1.yml", in_turn(replies))
    access = {"cpf": "11111111111", "permissions": ["ACCOUNTS_READ", "RESOURCES_READ"]}

    assert after_one_wait(bank, "authoriseAccountAccess", access) == {"consent_id": "urn:acme:c1"}
