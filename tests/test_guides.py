"""The guides work as they are written. The one on deploying needs PostgreSQL, and is followed in tests/deploy."""

import json
import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from router import Router
from router.cli import main
from router.testing.mock import serve_mock
from tests.support.provider import reply

DOCS = Path(__file__).parent.parent / "docs"
PRINTED_IDS = {
    "PROPOSAL_ID": r"review (?:show|approve) ([0-9a-f]{8,})",
    "APPROVAL_ID": r"approvals? (?:\w+ )?([0-9a-f-]{32,})",
    "RUN_ID": r"([0-9a-f-]{32,}) +flows/pay-if-funded",
    "CALL_ID": r"intent +treasury .* ([0-9a-f-]{32,})",
}


class Reader:
    """Follows a guide: saves each block whose first line names a file, and runs the others."""

    def __init__(self, monkeypatch, capsys, origin):
        self.monkeypatch, self.capsys, self.origin = monkeypatch, capsys, origin
        self.said = ""

    def follow(self, guide):
        """Each guide gets a new terminal. Returns what was printed."""
        start, names = len(self.said), {}
        with self.monkeypatch.context() as self.terminal, ExitStack() as self.running:
            for language, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / guide).read_text("utf-8"), re.DOTALL):
                if language == "python":
                    exec(text, names)
                    self.said += self.capsys.readouterr().out
                elif language == "sh":
                    for line in text.replace("\\\n", " ").splitlines():
                        self.run(line)
                elif language == "text":
                    self.compare(text)
                else:
                    text = re.sub(r"server: https://\S+", f"server: {self.origin}\nallow_http: true", text)
                    Path(text.split()[1]).write_text(text)
        return self.said[start:]

    def run(self, line):
        for name, pattern in PRINTED_IDS.items():
            if name in line:
                line = line.replace(name, re.findall(pattern, self.said)[-1])
        match shlex.split(line, comments=True):
            case ["export", *pairs]:
                for pair in pairs:
                    self.terminal.setenv(*pair.split("=", 1))
            case ["echo", text, ">>", file]:
                Path(file).write_text(f"{Path(file).read_text()}{text}\n")
            case ["router", "mock", spec]:
                mock = self.running.enter_context(serve_mock(spec))
                mock.write_manifest(Path(f"{mock.manifest['name']}.yaml"))
            case ["router", *arguments, ">", file]:
                Path(file).write_text(self.command(arguments, 0))
            case ["router", *arguments]:
                self.command(arguments, int("exits with 1" in line))
            case _:
                pytest.fail(f"Cannot run: {line}")

    def command(self, arguments, status):
        self.terminal.setattr(sys, "argv", ["router", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        output, errors = self.capsys.readouterr()
        self.said += output + errors
        assert (ended.value.code or 0) == status, f"{arguments}: {output}{errors}"
        return output

    def compare(self, shown):
        """An ellipsis stands for what differs between runs."""
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.strip().split("…"))), self.said), line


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
def test_a_first_workflow(reader):
    said = reader.follow("guides/developer/first-workflow.md")

    assert said.count("bank-mock/createPayment: ok") == 1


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
    assert len(provider.requests) == 1


def test_doctor_warns_until_production_has_rules(bank, cli, monkeypatch):
    def finding():
        return next(one for one in json.loads(cli("doctor", "--json")[1])["findings"] if one["check"] == "policy")

    monkeypatch.setenv("ROUTER_ENVIRONMENT", "prod")
    said = "".join(cli("policy", "load", DOCS.parent / "examples/policies/everyone.cedar", "--actor", "admin")[1:])

    assert finding()["status"] == "warning" and "router policy load" in finding()["hint"]

    cli("review", "approve", re.findall(PRINTED_IDS["PROPOSAL_ID"], said)[-1], "--actor", "reviewer")

    assert finding()["status"] == "ok"
