"""Requests that the router builds for published specs are valid in the eyes of Prism.

Run with `make conformance SPECS=folder`. Every request goes to Prism on loopback, never to a spec's host.
"""

import json
import os
import shutil
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from router import Caller, Router
from router.model.errors import InvalidArguments, OutcomeUnknown, UpstreamFailed
from tests.conformance.examples import Spec
from tests.conformance.prism import Prism

PRISM = os.environ.get("ROUTER_TEST_PRISM")
SPECS = Path(os.environ.get("ROUTER_TEST_SPECS", "")).resolve()

pytestmark = pytest.mark.skipif(not PRISM, reason="needs Prism and the specs: run `make conformance`")


@pytest.fixture(autouse=True)
def credential(monkeypatch):
    monkeypatch.setenv("PRISM_KEY", "someone:secret")


@contextmanager
def onboarded(file, server, folder):
    shutil.copy(file, folder / f"spec{file.suffix}")
    manifest = {"name": "api", "spec": f"spec{file.suffix}", "server": server}
    if schemes := Spec(file).security_schemes():
        manifest["credential"] = dict.fromkeys(schemes, "env:PRISM_KEY")
    (folder / "manifest.yaml").write_text(json.dumps(manifest))
    # Prism answers 500 where it cannot make up a reply, and each request is to be judged once.
    (folder / "home").mkdir()
    (folder / "home" / "router.toml").write_text("[gateway]\nretries = 0\nbreaker_failures = 10000\n")
    with Router.open(folder / "home") as router:
        router.onboard(folder / "manifest.yaml")
        yield router.operations(api="api"), router.toolbox(Caller(agent="conformance"))


def judge(prism, tools, operation, arguments):
    # Prism's made-up reply may be a failure whether or not the request was valid.
    with suppress(UpstreamFailed, OutcomeUnknown):
        tools.call_api(operation.id, arguments)
    return prism.objections()


@pytest.mark.parametrize(
    "name",
    [
        "adyen-BalancePlatformService-v2.yaml",
        "adyen-CheckoutService-v71.json",
        "alpaca-trading-api.json",
        "berlin-psd2-api_v1.3.11-2021-10-01v1.yaml",
        "cdr-cds_banking.json",
        "finnhub-openapi.yaml",
        "obuk-v3.1.7-payment-initiation-swagger.json",
        "obuk-v4-account-info-openapi.yaml",
        "paypal-invoicing_v2.json",
        "xero-xero_bankfeeds.yaml",
    ],
)
def test_prism_accepts_every_request(name, tmp_path):
    """Each operation is called with its required arguments, and again with the optional ones too."""
    spec, counts, problems = Spec(SPECS / name), Counter(), []
    with (
        Prism(PRISM, SPECS / name, tmp_path / "prism.log") as prism,
        onboarded(SPECS / name, prism.url, tmp_path) as (operations, tools),
    ):
        for operation in operations:
            least, most = (spec.arguments(operation.method, operation.path, optional=o) for o in (False, True))
            for arguments in [least] if least == most else [least, most]:
                where = f"{operation.method} {operation.path}"
                try:
                    objections = judge(prism, tools, operation, arguments)
                except InvalidArguments as error:
                    problems.append(f"{where}: the router refused it: {error}")
                    continue
                problems += [f"{where}: {objection}" for objection in objections]
                counts.update(sent=1, accepted=not objections, bodies="body" in arguments)

    print(
        f"{name}: {len(operations)} operations, {counts['sent']} requests "
        f"({counts['bodies']} with a body), {counts['accepted']} accepted"
    )
    assert not problems, "\n".join(problems)
    assert counts["accepted"] >= len(operations) > 0


def test_prism_rejects_a_bad_request(tmp_path):
    """The control: given a laxer spec than Prism has, the router sends requests that Prism must reject."""
    file = SPECS / "adyen-CheckoutService-v71.json"
    document = Spec(file).document
    document["paths"]["/paymentMethods"]["post"]["requestBody"] = {"content": {"application/json": {"schema": {}}}}
    removal = document["paths"]["/storedPaymentMethods/{storedPaymentMethodId}"]["delete"]
    removal["parameters"] = [parameter for parameter in removal["parameters"] if parameter["in"] == "path"]
    (tmp_path / "lax.json").write_text(json.dumps(document))

    with (
        Prism(PRISM, file, tmp_path / "prism.log") as prism,
        onboarded(tmp_path / "lax.json", prism.url, tmp_path) as (operations, tools),
    ):
        [post] = [operation for operation in operations if operation.path == "/paymentMethods"]
        [delete] = [operation for operation in operations if "{storedPaymentMethodId}" in operation.path]

        assert judge(prism, tools, post, {"body": {"merchantAccount": "shop"}}) == []
        assert "must be string" in str(judge(prism, tools, post, {"body": {"merchantAccount": 7}}))
        assert "shopperreference" in str(judge(prism, tools, delete, {"storedPaymentMethodId": "m1"})).lower()
