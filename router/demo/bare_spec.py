"""The tour's second half: the simulated bank again, onboarded from its spec with no mappings.

The personal fields that are masked, and the amount that the total sums, are both inferred.
"""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from router.adapters import Dispatcher
from router.exact import exactjson
from router.facade.router import Router
from router.facade.toolbox import Toolbox
from router.model.caller import Caller
from router.model.errors import RouterError

PAYMENT = {"customerId": "c42", "accountId": "a1001", "creditorIban": "GB00DEMO00000000001003", "currency": "GBP"}
TOTAL = "2000 GBP/day"
WORKFLOW = "flows/payIfFunded"

_CONNECTION_KEYS = ("name", "spec", "origin", "credential")
_LIMITS = f"""\
[[limits]]
per = "agent"
amounts = ["{TOTAL}"]
"""
_ARAZZO = """\
arazzo: 1.0.1
info: {title: Payments, version: "1"}
sourceDescriptions:
  - {name: corebank, url: ./openapi.yaml, type: openapi}
workflows:
  - workflowId: payIfFunded
    summary: Pay from an account, if it has the funds
    inputs:
      type: object
      required: [payment]
      properties: {payment: {type: object}}
    steps:
      - stepId: check
        operationId: getBalance
        parameters: [{name: accountId, in: path, value: $inputs.payment#/accountId}]
        successCriteria: [{condition: $response.body#/balance >= $inputs.payment#/amount}]
      - stepId: pay
        operationId: createPayment
        requestBody: {payload: $inputs.payment}
        outputs: {status: $response.body#/status}
    outputs: {status: $steps.pay.outputs.status}
"""


@dataclass(frozen=True, kw_only=True)
class Payment:
    """One attempt to pay, with the operations that were sent for it."""

    amount: str
    outcome: str
    sent: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class BareSpecTour:
    """What happened in the second half."""

    home: str
    manifest: dict[str, Any]
    masked: dict[str, Any]
    unmasked: dict[str, Any]
    split_payments: tuple[Payment, ...]
    workflow_runs: tuple[Payment, ...]


def tour_a_bare_spec(home: Path, source: Path) -> BareSpecTour:
    """Onboard the spec in `source` into an empty `home`, keeping only the address and key from its manifest."""
    written = yaml.safe_load((source / "manifest.yaml").read_bytes())
    bare = {key: written[key] for key in _CONNECTION_KEYS} | {"spec": str(source / written["spec"]), "infer": True}
    for name, text in (("corebank.yaml", yaml.safe_dump(bare)), ("limits.toml", _LIMITS), ("flows.yaml", _ARAZZO)):
        (home / name).write_text(text, encoding="utf-8")

    with Router.open(home, variables=False) as router:
        router.onboard(home / "corebank.yaml")
        router.limits.load(home / "limits.toml")
        router.onboard(home / "flows.yaml", name="flows")

        tools = router.toolbox(Caller(agent="demo"))
        masked = _read_as_a_model(tools)
        return BareSpecTour(
            home=str(home),
            manifest=router.manifest("corebank"),
            masked=masked,
            unmasked=tools.unmask(masked),
            split_payments=tuple(
                _pay(router, "demo", "corebank/createPayment", "body", amount) for amount in ["900.00"] * 3
            ),
            workflow_runs=tuple(
                _pay(router, "treasury", WORKFLOW, "payment", amount) for amount in ("50.00", "50000.00")
            ),
        )


def _read_as_a_model(tools: Toolbox) -> dict[str, Any]:
    call = {"name": "corebank/getCustomer", "arguments": {"customerId": "c42"}}
    customer: dict[str, Any] = exactjson.loads(Dispatcher(tools).call("call_api", call).text)["data"]
    return customer


def _pay(router: Router, agent: str, name: str, argument: str, amount: str) -> Payment:
    """Make a payment in a run of its own, and read from the audit log what was sent."""
    run_id = str(uuid.uuid4())
    outcome = "ok"
    try:
        router.toolbox(Caller(agent=agent), run_id=run_id).call_api(name, {argument: PAYMENT | {"amount": amount}})
    except RouterError as error:
        outcome = error.code
    intents = router.audit.records(run_id=run_id, kind="intent")
    return Payment(amount=amount, outcome=outcome, sent=tuple(str(intent.operation) for intent in intents))
