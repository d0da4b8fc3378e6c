"""The examples of the Arazzo specification, run on loopback by the router and by arazzo-runner.

Three of the four have faults of their own. Each is refused with its line, and then runs once a copy is corrected.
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
CORRECTIONS = {
    "pets": {"name: pet_tags": "name: tags", "name: pet_id\n            in:": "name: petId\n            in:"},
    "fapi": {"auth-api.PAR": "auth-api.Par"},
}
REPLIES = {
    "/authorize": reply({"code": "the-code", "access_token": "early"}),
    "/oauth/token": reply({"access_token": "access", "refresh_token": "refresh", "expires_in": 60}),
    "/pet/findByTags": reply([{"id": 7}]),
    "/pet/findByStatus": reply([{"id": 8}]),
    "/pet/7/coupons": reply({"couponCode": "SUMMER"}),
    "/store/order": reply({"id": 41}),
}
CLIENT = {"client_id": "app", "client_secret": "s&cret", "redirect_uri": "https://app.example/back?a=1"}
TOKENS = {"access_token": "access", "refresh_token": "refresh", "expires_in": 60}


@pytest.fixture
def server(bank):
    return bank.provider("source").answers(lambda handler: REPLIES[handler.received.path](handler))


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
    ],
)
def test_the_requests_are_those_of_arazzo_runner(bank, onboard, server, example, workflow, inputs, calls, outputs):
    files = onboard(example)

    result = bank.tools.call_api(f"flows/{workflow}", inputs)
    ours = taken(server)
    subprocess.run([*PEER, *files, workflow, json.dumps(inputs)], check=True, timeout=60)

    assert (result.data, len(ours)) == (outputs, calls)
    assert ours == taken(server)
