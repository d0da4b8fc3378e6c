"""`router demo`, run as a user runs it."""

import io
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from rich.console import Console

from router.demo import SimulatedProviders
from router.demo.run import show
from router.demo.tour import take_tour
from router.exact import exactjson
from tests.support.server import sign_in

DEMO = [sys.executable, "-m", "router", "demo"]


@pytest.fixture
def shell(tmp_path):
    """The shell of a user who has a deployment of their own, in `tmp_path / "own"`."""
    own = tmp_path / "own"
    own.mkdir()
    variables = {
        "TMPDIR": str(tmp_path),
        "COLUMNS": "100",
        "ROUTER_HOME": str(own),
        "ROUTER_ENVIRONMENT": "prod",
        "ROUTER_DATABASE_URL": f"sqlite:///{own}/own.db",
    }
    return {"env": os.environ | variables, "cwd": own, "text": True}


@pytest.fixture
def tour(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with SimulatedProviders() as providers:
        return take_tour(providers, serving=False)


def screen(tour):
    output = io.StringIO()
    show(tour, Console(file=output, width=100, force_terminal=False))
    return output.getvalue()


def run(command, shell):
    done = subprocess.run(command, capture_output=True, timeout=120, **shell)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_story_is_short_and_in_order(tour):
    text = screen(tour)

    story = [
        "Simulated",
        tour.intent,
        "finnhub/quote",
        "alternatives:",
        "alphavantage/globalQuote",
        "429",
        "fmp/quote",
        "227.52",
        tour.result.audit_id,
        "no-restricted-data",
        "approval_required",
        "p1 is settled",
        "SymbolSearch",
        "ticker: AAPL",
        "price: 227.52",
        "title: ",
        "AccountBalance",
        "[Name:",
        "Maria Okafor",
        "nothing was sent",
        "flows/payIfFunded",
        "--serve",
    ]
    rest = text
    for part in story:
        assert part in rest
        rest = rest.partition(part)[2]
    assert len(text.splitlines()) <= 60
    assert tour.execution.complete
    assert [one.outcome for one in tour.bare_spec.split_payments] == ["ok", "ok", "approval_required"]
    assert [one.sent for one in tour.bare_spec.workflow_runs] == [
        ("corebank/getBalance", "corebank/createPayment"),
        ("corebank/getBalance",),
    ]


def test_provider_text_is_never_markup_or_a_terminal_command(tour):
    attempt = replace(tour.result.attempts[0], reason="[/bold] [red]no\x1b[2J")
    result = replace(tour.result, attempts=(attempt,), data={"title": "[link=x]:smile:"})

    text = screen(replace(tour, result=result))

    assert "[/bold] [red]no" in text
    assert "[link=x]:smile:" in text
    assert "\x1b" not in text


@pytest.mark.slow
def test_json_has_the_facts_and_the_users_deployment_is_untouched(shell, tmp_path):
    facts = exactjson.loads(run([*DEMO, "--json"], shell))

    sent = [(each["operation"], each["outcome"]) for each in facts["result"]["attempts"] if each["sent"]]
    assert facts["simulated"] is True
    assert len(facts["apis"]) == 10
    assert "PriceTick" in facts["candidates"][0]["operation"]["provides"]
    assert "alphavantage/globalQuote" in facts["candidates"][0]["alternatives"]
    assert all(each["why"] for each in facts["candidates"])
    assert sent == [("finnhub/quote", "throttled"), ("fmp/quote", "ok")]
    assert facts["result"]["data"]["price"] == Decimal("227.52")
    assert [line["status"] for line in facts["audit"] if line["status"]] == [429, 200]
    assert [one["outcome"] for one in facts["rulings"]] == ["denied", "approval_required", "ok"]
    assert Path(facts["home"]).parent == tmp_path
    assert list(shell["cwd"].iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_serving_ends_cleanly_on_a_signal(shell, stop):
    with subprocess.Popen([*DEMO, "--serve"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **shell) as demo:
        try:
            assert any(" call Holdings " in line for line in demo.stdout)
            address = next(line for line in demo.stdout if "/console/" in line).strip()
            key = next(demo.stdout).strip()
            with httpx.Client(base_url=address.partition("/console")[0], trust_env=False, timeout=30) as client:
                assert sign_in(client, key).status_code == 303
                assert "breaking" in client.get("/console/review").text
            demo.send_signal(stop)
            assert (demo.wait(timeout=30), demo.stderr.read()) == (0, "")
        finally:
            demo.kill()


@pytest.mark.slow
def test_the_next_commands_work_even_after_a_second_demo(shell):
    with subprocess.Popen([*DEMO, "--serve", "--json"], stdout=subprocess.PIPE, **shell) as demo:
        try:
            lines = []
            while (line := demo.stdout.readline()) not in ("}\n", ""):
                lines.append(line)
            commands = exactjson.loads("".join(lines) + "}")["next_commands"]
            run(DEMO, shell)

            found, described, queried, audited, called = (run(shlex.split(each), shell) for each in commands)
        finally:
            demo.kill()

    assert "Headlines" in found
    assert "symbol" in described
    assert "finnhub" in queried
    assert "throttled" in audited
    assert "NVDA" in called
    assert list(shell["cwd"].iterdir()) == []
