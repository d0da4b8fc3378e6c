"""Our manifests over published specs. Server and token endpoint are on loopback; no spec's host is called."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.support.bank import EVERYONE, EXAMPLES, refused
from tests.support.forking import in_child
from tests.support.keys import common_name, pem, signing_key, verified
from tests.support.provider import reply
from tests.support.secrecy import everything_said, form, tokens

SPECS = Path(os.environ.get("ROUTER_TEST_SPECS", "")).resolve()
UK = "http://openbanking.org.uk"
INITIATION = {
    "InstructionIdentification": "ACME412",
    "EndToEndIdentification": "INVOICE.20",
    "InstructedAmount": {"Amount": "165.88", "Currency": "GBP"},
    "CreditorAccount": {
        "SchemeName": "UK.OBIE.SortCodeAccountNumber",
        "Identification": "08080021325698",
        "Name": "Café Ltd",
    },
}

pytestmark = pytest.mark.skipif("ROUTER_TEST_SPECS" not in os.environ, reason="ROUTER_TEST_SPECS names no folder")


@pytest.fixture
def onboard(bank, authority):
    certificate, key = authority.issue("tpp")
    files = {"ca.pem": authority.certificate, "transport.pem": certificate, "transport.key": key}
    files |= {"signing.key": pem(signing_key("PS256")), "consents/c42": "consent-token", "client-secret": "xero-secret"}
    for name, text in files.items():
        bank.write(name, text)

    def run(name, spec, mutual=True, **more):
        api, issuer = (bank.provider(one, authority.server(mutual)) for one in ("api", "issuer"))
        manifest = yaml.safe_load((Path(__file__).parent / "manifests" / name).read_text())
        manifest |= {"spec": str(SPECS / spec), "origin": api.origin, **more}
        if "oauth" in manifest:
            manifest["oauth"]["token_url"] = f"{issuer.origin}/token"
        bank.router.onboard(bank.write(name, manifest))
        return api, issuer.answers(tokens())

    return run


def test_open_banking_payment(bank, onboard, caplog):
    api, issuer = onboard("open-banking.yaml", "obuk-v4-payment-initiation-openapi.json")
    api.answers(reply({"Data": {"ConsentId": "58923"}}, 201))
    tools, order = bank.toolbox(attributes={"customer": "c42"}), {"Data": {"Initiation": INITIATION}, "Risk": {}}

    consent = tools.call_api("payments/CreateDomesticPaymentConsents", {"body": order})
    order["Data"]["ConsentId"] = consent.data["Data"]["ConsentId"]
    paid = tools.call_api("payments/CreateDomesticPayments", {"body": order}, idempotency_key="invoice-20")
    tools.call_api("payments/GetDomesticPaymentsDomesticPaymentId", {"DomesticPaymentId": "p1"})

    [asked], (first, payment, status) = issuer.requests, api.requests
    assert form(asked)["scope"] == "payments"
    assert json.loads(verified(form(asked)["client_assertion"], "PS256")[1])["iss"] == "tpp-client"
    assert {common_name(one) for one in (asked, *api.requests)} == {"tpp"}
    assert (payment.path, payment.json) == ("/open-banking/v4.0/pisp/domestic-payments", order)
    assert first.headers["Authorization"] == status.headers["Authorization"] == "Bearer access-token-1"
    assert payment.headers["Authorization"] == "Bearer consent-token"
    assert first.headers["x-idempotency-key"] != payment.headers["x-idempotency-key"]
    assert 0 < len(payment.headers["x-idempotency-key"]) <= 40
    assert verified(payment.headers["x-jws-signature"], "PS256", payment.body)[0] == {
        "alg": "PS256",
        "kid": "signing-1",
        f"{UK}/iat": bank.clock.now().timestamp(),
        f"{UK}/iss": "org-id/software-id",
        f"{UK}/tan": "openbanking.org.uk",
        "crit": [f"{UK}/iat", f"{UK}/iss", f"{UK}/tan"],
    }
    assert "x-jws-signature" not in status.headers
    described = str(tools.describe("payments/CreateDomesticPayments"))
    assert "x-jws-signature" not in described
    assert "x-idempotency-key" not in described
    said = everything_said(bank, caplog, consent, paid)
    assert [one for one in ("access-token", "consent-token", "PRIVATE KEY") if one in said] == []


def test_open_banking_payment_is_found_held_approved_sent_once_from_a_fork_and_explained(bank, onboard, cli):
    amount = "body.Data.Initiation.InstructedAmount"
    facts = {"amount": {"money": f"{amount}.Amount", "currency": f"{amount}.Currency"}}
    api, _ = onboard("open-banking.yaml", "obuk-v4-payment-initiation-openapi.json", facts=facts)
    api.answers(reply({"Data": {"DomesticPaymentId": "p1"}}, 201))
    rules = bank.write("rules.cedar", EVERYONE + (EXAMPLES / "payments.cedar").read_text())
    bank.router.policy.load(rules, actor="admin")
    tools = bank.toolbox(user="u17", attributes={"customer": "c42"})
    initiation = INITIATION | {"InstructedAmount": {"Amount": "2400.00", "Currency": "GBP"}}
    order = {"Data": {"ConsentId": "58923", "Initiation": initiation}, "Risk": {}}

    found = [candidate.operation.id for candidate in tools.find("make a domestic payment").candidates]
    assert "payments/CreateDomesticPayments" in found
    with refused("approval_required") as held:
        tools.call_api("payments/CreateDomesticPayments", {"body": order}, idempotency_key="invoice-20")
    approval_id = bank.router.approve(held.value.approval_id, actor="sam").id
    assert api.requests == []
    audit_id = in_child(lambda: tools.resume(approval_id).audit_id)

    assert tools.resume(approval_id).repeated
    assert [request.json for request in api.requests] == [order]
    status, story, _ = cli("audit", "explain", audit_id)
    assert status == 0
    assert all(words in story for words in ("payments/CreateDomesticPayments", "sam", "201"))
    assert cli("audit", "verify")[0] == 0


def test_cdr_read(bank, onboard):
    api, _ = onboard("cdr.yaml", "cdr-cds_banking.json")
    tools = bank.toolbox(attributes={"customer": "c42", "authenticated_at": "Tue, 04 Mar 2031 11:00:00 GMT"})

    tools.call_api("cdr/listBankingAccounts", {"open-status": "OPEN"})

    [request] = api.requests
    assert (request.target, common_name(request)) == ("/cds-au/v1/banking/accounts?open-status=OPEN", "tpp")
    assert (request.headers["x-v"], request.headers["Authorization"]) == ("3", "Bearer consent-token")
    assert request.headers["x-fapi-auth-date"] == "Tue, 04 Mar 2031 11:00:00 GMT"


def test_xero_read(bank, onboard):
    api, issuer = onboard("xero.yaml", "xero-xero_accounting.yaml", mutual=False)
    tools = bank.toolbox(attributes={"tenant": "tenant-7"})

    tools.call_api("xero/getAccounts", {"order": "Name ASC"})
    with refused("invalid_arguments", "set by the router"):
        tools.call_api("xero/getAccounts", {"xero-tenant-id": "another"})

    [request] = api.requests
    assert (request.path, request.query) == ("/api.xro/2.0/Accounts", {"order": "Name ASC"})
    assert (request.headers["xero-tenant-id"], request.headers["Authorization"]) == (
        "tenant-7",
        "Bearer access-token-1",
    )
    assert form(issuer.requests[0])["scope"] == "accounting.settings accounting.settings.read"
