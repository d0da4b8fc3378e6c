"""The guides work as they are written. The one on deploying needs PostgreSQL, and is followed in tests/deploy."""

import json
import re
from pathlib import Path

import pytest

from router import Caller, Router
from router.demo import SimulatedProviders
from tests.support.bank import EVERYONE, PAY, QUOTE, spec
from tests.support.provider import reply
from tests.support.reader import DOCS, PRINTED_IDS, Reader


@pytest.fixture
def provider(bank):
    return bank.provider("payments").answers(reply({"paymentId": "p1"}, status=201))


@pytest.fixture
def reader(bank, provider, monkeypatch, capsys):
    monkeypatch.chdir(bank.folder)
    return Reader(monkeypatch, capsys, provider.origin)


def test_embedding(reader):
    said = reader.follow("guides/developer/embed.md")

    assert re.search(r"^finnhub/quote \d+\.\d+$", said, re.MULTILINE)
    assert re.search(r"^awaited \d+\.\d+$", said, re.MULTILINE)
    assert re.search(r"^False .*title", said, re.MULTILINE)
    assert "invalid_arguments" in said


@pytest.mark.slow
def test_the_examples_of_plans(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SimulatedProviders() as providers, Router.open("trial") as router:
        router.onboard(providers.write_sources("trial/sources"))
        names = {"router": router, "tools": router.toolbox(Caller(agent="advisor"))}
        for code in re.findall(r"```python\n(.*?)```", (DOCS / "concepts/plans.md").read_text("utf-8"), re.DOTALL):
            exec(code, names)

    assert names["execution"].complete
    assert "431.07" in capsys.readouterr().out


@pytest.mark.slow
def test_a_first_workflow(reader):
    said = reader.follow("guides/developer/first-workflow.md")

    assert said.count("bank-mock/createPayment: ok") == 1


@pytest.mark.slow
def test_onboarding_then_syncing_then_tracing_the_payment(reader, provider, monkeypatch):
    assert "pay-001" in reader.follow("guides/admin/onboard.md")

    [paid] = provider.requests
    assert (paid.json["amount"], paid.headers["X-Key"]) == (5000, "your-secret")

    # The scheduler is told to stop as soon as it starts, as by Ctrl-C.
    schedule = Router.schedule
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(Router, "schedule", lambda self, stop, **rest: stop.set() or schedule(self, stop, **rest))
    monkeypatch.setenv("PAYMENTS_KEY", "your-secret")
    synced = reader.follow("guides/operator/sync.md")

    assert "unchanged" in synced and "pending" in synced
    [checkpoint] = Path().glob("checkpoint-*.json")
    assert json.loads(checkpoint.read_text())["size"] > 0

    traced = reader.follow("guides/compliance/trace-a-payment.md")

    assert '"payee": "Acme"' in traced and "Replayed: same" in traced
    assert reader.follow("guides/compliance/evidence.md").count("Wrote") == 2
    assert "Acme" in Path("case-7.html").read_text() and "Acme" not in Path("payment.html").read_text()

    queries = (DOCS / "guides/compliance/queries.md").read_text("utf-8")
    Path("draft.cedar").write_text(Path("rules.cedar").read_text())
    with monkeypatch.context() as reader.terminal:
        for command in re.findall(r"```sh\n(.*?)\n```", queries, re.DOTALL):
            reader.run(command)

    assert "decision(s) would change" in reader.said
    assert len(provider.requests) == 1


def test_doctor_warns_until_production_has_rules(bank, cli, monkeypatch):
    def finding():
        return next(one for one in json.loads(cli("doctor", "--json")[1])["findings"] if one["check"] == "policy")

    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")
    said = "".join(cli("policy", "load", DOCS.parent / "examples/policies/everyone.cedar", "--actor", "admin")[1:])

    assert finding()["status"] == "warning" and "router policy load" in finding()["hint"]

    cli("review", "approve", re.findall(PRINTED_IDS["PROPOSAL_ID"], said)[-1], "--actor", "reviewer")

    assert finding()["status"] == "ok"


def test_doctor_warns_of_a_server_that_production_would_not_call(bank, cli):
    bank.prod(EVERYONE, payments=PAY)
    manifest = {"name": "quotes", "spec": str(bank.write("quotes.json", spec(QUOTE))), "server": "http://127.0.0.1:9"}
    report = bank.router.onboard(bank.write("quotes.yaml", manifest), actor="admin")
    bank.router.review.approve(report.proposal, actor="reviewer")

    [finding] = [one for one in json.loads(cli("doctor", "--json")[1])["findings"] if one["check"] == "servers"]

    assert finding["status"] == "warning" and "quotes/quote would be called over plain HTTP" in finding["message"]
