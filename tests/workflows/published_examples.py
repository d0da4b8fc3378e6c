"""The examples of the Arazzo specification, run on loopback by the router and by arazzo-runner.

Three of the four are refused with their lines, and in the fourth one step omits a required field.
All but the loan example, whose payloads fit its spec in few places, run whole once a copy is corrected.
"""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from tests.support.bank import refused
from tests.support.provider import reply

EXAMPLES = Path(os.environ["ROUTER_TEST_ARAZZO"]).resolve()
PEER = [os.environ["ROUTER_TEST_ARAZZO_RUNNER"], str(Path(__file__).with_name("peer.py"))]
FILES = {
    "oauth": ("apim-auth", "oauth.arazzo.yaml", "oauth.openapi.yaml"),
    "pets": ("pet-coupons", "pet-coupons.arazzo.yaml", "pet-coupons.openapi.yaml"),
    "fapi": ("auth-api", "FAPI-PAR.arazzo.yaml", "FAPI-PAR.openapi.yaml"),
    "bnpl": ("BnplApi", "bnpl-arazzo.yaml", "bnpl-openapi.yaml"),
}
REFRESH = "grant_type: refresh_token"
CORRECTIONS = {
    "oauth": {REFRESH: f"{REFRESH}\n            client_id: $inputs.my_client_id"},
    "pets": {"name: pet_tags": "name: tags", "name: pet_id\n            in:": "name: petId\n            in:"},
    # The second is no fault, but arazzo-runner finds no operation that is named with its source.
    "fapi": {"auth-api.PAR": "auth-api.Par", "$sourceDescriptions.auth-api.": ""},
}
REPLIES = {
    "/authorize": reply({"code": "the-code", "access_token": "early"}),
    "/oauth/token": reply({"access_token": "access", "refresh_token": "refresh", "expires_in": 60}),
    "/pet/findByTags": reply([{"id": 7}]),
    "/pet/findByStatus": reply([{"id": 8}]),
    "/pet/7/coupons": reply({"couponCode": "SUMMER"}),
    "/store/order": reply({"id": 41}),
    "/as/par.oauth2": reply({"request_uri": "urn:request:1"}),
    "/as/token.oauth2": reply({"access_token": "access"}),
}
CLIENT = {"client_id": "app", "client_secret": "s&cret", "redirect_uri": "https://app.example/back?a=1"}
GRANT = {"grant_type": "authorization_code", "code": "c", "redirect_uri": "https://app.example", "code_verifier": "v"}
PUSHED = {"client_id": "app", "client_assertion": {"iss": "app"}, "redirect_uri": "https://app.example"}
PUSHED |= {"code_verifier": "v", "PARrequestBody": {"scope": "openid"}, "TokenRequestBody": GRANT}
NULL_FROM_PEER = {"apply-coupon": ["quantity"], "buy-available-pet": ["quantity", "couponCode"]}
TOKENS = {"access_token": "access", "refresh_token": "refresh", "expires_in": 60}


@pytest.fixture
def server(bank):
    back = {"Location": f"{bank.provider('app').origin}/back"}
    replies = REPLIES | {"/as/authorize.oauth2": reply({"code": "the-code"}, 302, back)}
    return bank.provider("source").answers(lambda handler: replies[handler.received.path](handler))


@pytest.fixture
def onboard(bank, server):
    def run(example, corrected=True):
        source, file, spec = FILES[example]
        manifest = {"name": source, "spec": str(EXAMPLES / spec), "server": server.origin, "credential": "none"}
        bank.router.onboard(bank.write("source.yaml", manifest))
        text = (EXAMPLES / file).read_text()
        for fault, correction in CORRECTIONS.get(example, {}).items() if corrected else ():
            assert fault in text
            text = text.replace(fault, correction)
        bank.router.onboard(copy := bank.write(file, text), name="flows")
        return [str(copy), str(EXAMPLES / spec), server.origin]

    return run


def taken(server):
    """Return what the server was sent, apart from headers, spacing and the order of fields, and forget it."""
    requests = []
    for request in server.requests:
        kind = request.headers.get_content_type() if request.body else None
        body = request.json if kind == "application/json" else sorted(parse_qsl(request.body.decode()))
        requests.append((request.method, request.path, sorted(request.pairs), kind, body))
    server.requests.clear()
    return requests


@pytest.mark.parametrize(
    ("example", "mentions"),
    [
        ("pets", ["line 26", "'pet_tags'", "line 40", "'petId'"]),
        ("fapi", ["line 102", "'PAR'", "'Par'"]),
        ("bnpl", ["line 229", "'redirectAuthToken'", "line 242", "'loanTransactionId'"]),
    ],
)
def test_a_file_that_is_at_fault_is_refused_with_its_lines(onboard, example, mentions):
    with refused("invalid_spec", *mentions):
        onboard(example, corrected=False)


@pytest.mark.parametrize(
    ("example", "workflow", "inputs", "calls", "outputs"),
    [
        ("oauth", "client-credentials-flow", {"client_id": "a", "client_secret": "s"}, 1, {"access_token": "access"}),
        ("oauth", "authorization-code-flow", CLIENT, 2, TOKENS),
        ("oauth", "refresh-token-flow", {f"my_{name}": value for name, value in CLIENT.items()}, 3, TOKENS),
        ("pets", "place-order", {"pet_id": 7, "quantity": 2, "coupon_code": "SUMMER"}, 1, {"workflow_order_id": 41}),
        ("pets", "apply-coupon", {"my_pet_tags": ["puppy", "small"]}, 3, {"apply_coupon_pet_order_id": 41}),
        ("pets", "buy-available-pet", {}, 2, {"buy_pet_order_id": 41}),
        ("fapi", "OIDC-PAR-AuthzCode", PUSHED, 3, {"access_token": {"access_token": "access"}}),
    ],
)
def test_the_requests_are_those_of_arazzo_runner(bank, onboard, server, example, workflow, inputs, calls, outputs):
    files = onboard(example, corrected=workflow not in ("client-credentials-flow", "authorization-code-flow"))

    result = bank.tools.call_api(f"flows/{workflow}", inputs)
    ours = taken(server)
    subprocess.run([*PEER, *files, workflow, json.dumps(inputs)], check=True, timeout=60)

    assert (result.data, len(ours)) == (outputs, calls)
    theirs = taken(server)
    # Version 0.9.6 sends null for an input that was not given, which the spec's schema forbids.
    for name in NULL_FROM_PEER.get(workflow, ()):
        assert theirs[-1][-1].pop(name) is None
    # It also leaves out a nested workflow's `$outputs`, and a parameter that is given by `reference`.
    if workflow == "refresh-token-flow":
        theirs[-1][-1].append(("refresh_token", "refresh"))
    if workflow == "buy-available-pet":
        theirs[0][2][:0] = [("page", "1"), ("pageSize", "10")]
    # Where a step names no media type it does not take the spec's, and it sends an object in a query as its keys.
    if example == "fapi":
        assert (ours[0][4], ours[2][4]) == ({"scope": "openid"}, GRANT | {"code": "the-code"})
        assert json.loads(dict(ours[0][2])["client_assertion"]) == {"iss": "app"}
        assert dict(theirs[0][2])["client_assertion"] == "iss"
        ours, theirs = (
            [(*one[:2], dict(one[2]) | {"client_assertion": ""}) for one in sent] for sent in (ours, theirs)
        )
    assert ours == theirs


def test_a_published_step_that_omits_a_required_field_is_not_sent(bank, onboard, server):
    onboard("oauth", corrected=False)

    with refused("invalid_arguments", "do-the-refresh", "body.client_id"):
        bank.tools.call_api("flows/refresh-token-flow", {f"my_{name}": value for name, value in CLIENT.items()})

    assert [request.path for request in server.requests] == ["/authorize", "/oauth/token"]
