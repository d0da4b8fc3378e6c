"""examples/assistant.py, tested as its owner would test it: with the public names alone."""

import json
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import pytest

from router import Caller, Router
from router.testing import FakeProvider
from tests.support.bank import PAY, spec

POLICIES = Path(__file__).parents[2] / "examples" / "policies"
PAYMENT = {"name": "bank/pay", "arguments": {"body": {"amount": 2500, "currency": "GBP"}}}


def client_of(router, model, checkpointer):
    from fastapi import Header
    from fastapi.testclient import TestClient

    from examples.assistant import create_app

    def signed_in(user: Annotated[str, Header()]):
        return Caller(agent="assistant", user=user)

    return TestClient(create_app(router, model, checkpointer, signed_in), headers={"user": "u1"})


@pytest.fixture
def home(tmp_path):
    facts = {"amount": {"money": "body.amount", "currency": "body.currency"}}
    (tmp_path / "spec.json").write_text(json.dumps(spec(PAY, servers=[{"url": "https://bank.invalid"}])))
    (tmp_path / "manifest.yaml").write_text(json.dumps({"name": "bank", "spec": "spec.json", "facts": facts}))
    rules = tmp_path / "rules.cedar"
    rules.write_text((POLICIES / "everyone.cedar").read_text() + (POLICIES / "payments.cedar").read_text())
    with Router.open(tmp_path / "home") as router:
        router.onboard(tmp_path / "manifest.yaml")
        router.policy.load(rules, actor="admin")
    return tmp_path / "home"


@pytest.mark.slow
def test_payment_waits_across_a_restart_and_the_run_is_on_the_record(home):
    from langgraph.checkpoint.memory import InMemorySaver

    from router.testing import scripted_chat_model

    checkpointer, thread = InMemorySaver(), f"/threads/{uuid4()}"
    with Router.open(home) as router:
        bank, model = FakeProvider(router, "bank"), scripted_chat_model(("call_api", PAYMENT))
        client = client_of(router, model, checkpointer)
        (approval_id,) = client.post(f"{thread}/messages", json={"text": "Pay 2,500."}).json()["waiting_for"]

        assert client.post(f"{thread}/resume").json() == {"waiting_for": [approval_id]}
        assert client.post(f"{thread}/messages", json={"text": "Well?"}).status_code == 409
        assert bank.requests == []
        assert all(words in model.prompts[0] for words in ("find_tools", "Today is", "two sentences"))

    with Router.open(home) as router:
        bank = FakeProvider(router, "bank")
        client = client_of(router, scripted_chat_model("It is paid."), checkpointer)
        router.approve(approval_id, actor="sam")

        assert client.post(f"{thread}/resume", headers={"user": "u2"}).status_code == 409
        assert client.post(f"{thread}/resume").json() == {"answer": "It is paid."}
        assert client.post(f"{thread}/resume").status_code == 409
        assert len(bank.received("pay")) == 1
        (asked,) = router.audit.records(kind="ask")
        run = list(router.audit.records(run_id=asked.run_id))
        assert [(record.operation, record.outcome) for record in run[-2:]] == [("bank/pay", "ok"), (None, "ok")]
        assert run[-1].kind == "answer"
