"""Seeded faults under load. `pytest -s` prints the figures."""

import json
import logging
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from router import Router
from tests.support import campaign
from tests.support.bank import PAY

SECRETS = {name: f"planted{name}9f3c71d2" for name in ("free", "paid", "steady", "keyed", "plain")}
LIMITS = {"free": 1200, "paid_each": 75, "plain": 90}
PLACES = {"free": "query:apikey", "paid": "header:X-Key"}


def prepare(bank, monkeypatch, *, free, paid_each, plain):
    """Two faulty providers of a price with a steady one behind them, and two faulty takers of payments."""
    bank.configure(
        f'limits = [{{per = "user", api = "paid", budgets = "{paid_each / 100} USD/day"}},'
        f' {{per = "agent", api = "free", rate_limits = "{free}/day"}}]\n'
        "[gateway]\nbreaker_failures = 8\nbreaker_rest_s = 0.05\n"
    )
    config = {
        "free": {"cost_per_request": "0 USD"},
        "paid": {"cost_per_request": "0.01 USD"},
        "steady": {"cost_per_request": "0.02 USD"},
        "keyed": {"idempotency_header": "Idempotency-Key"},
        "plain": {"rate_limits": f"{plain}/day"},
    }
    answers = {}
    for name, own in config.items():
        monkeypatch.setenv(f"KEY_{name}", SECRETS[name])
        own |= {"credential": f"env:KEY_{name}", "auth": PLACES.get(name, "bearer")}
        own["failures"] = [{"when": "Note", "kind": "unavailable"}]
        provider = bank.add_quotes(name, **own) if "cost_per_request" in own else bank.add(name, PAY, **own)
        answers[name] = campaign.Faulty(name, 0 if name == "steady" else 0.3)
        provider.answers(answers[name])
    bank.restart()
    return answers


def verify(bank, answers, results, logs, *, free, paid_each, plain):
    outcomes = Counter((kind, outcome) for kind, _, outcome, _ in results)
    requests = {name: len(provider.requests) for name, provider in bank.providers.items()}
    faults = sum((one.faults for one in answers.values()), Counter())
    print(f"\noutcomes {dict(outcomes)}\nrequests {requests}\n{faults.total()} faults {dict(faults)}")

    assert {outcome for kind, outcome in outcomes if kind == "read"} == {"ok"}
    for name in ("keyed", "plain"):
        applied = answers[name].applied
        ended = [(subject, outcome) for kind, subject, outcome, _ in results if kind == name]
        assert set(applied.values()) == {1}
        assert {subject for subject, outcome in ended if outcome == "ok"} <= set(applied)
        assert set(applied) <= {subject for subject, outcome in ended if outcome in ("ok", "outcome_unknown")}

    assert (requests["free"], requests["plain"]) == (free, plain)
    spent = Counter(campaign.user_of(int(one.query["symbol"])) for one in bank.provider("paid").requests)
    assert list(spent.values()) == [paid_each] * campaign.USERS
    assert len(bank.records(kind="intent")) == len(bank.records(kind="outcome")) >= sum(requests.values())

    told = " ".join(text for *_, text in results)
    revealed = bank.router.audit.reveal([one.id for one in bank.records()], reason="test")
    files = [file.read_bytes() for file in bank.folder.rglob("*") if file.is_file()]
    assert "[secret]" in told
    searched = b" ".join([told.encode(), logs.encode(), repr(revealed).encode(), *files])
    found = searched.find(b"planted")
    assert found < 0, searched[max(found - 200, 0) : found + 50]
    return faults


@pytest.mark.slow
def test_two_thousand_calls_from_sixteen_threads(bank, monkeypatch, caplog):
    answers = prepare(bank, monkeypatch, **LIMITS)
    caplog.set_level(logging.INFO, "filelock")  # It knows only the lock's path, and would triple the log.
    caplog.set_level(logging.DEBUG)

    with Router.open(bank.home) as router:
        results = campaign.run(router, range(2000), 16)

    assert set(verify(bank, answers, results, caplog.text, **LIMITS)) == set(campaign.FAULTS)


@pytest.mark.slow
def test_the_same_from_four_processes(bank, monkeypatch):
    answers = prepare(bank, monkeypatch, **LIMITS)

    with ExitStack() as stack:
        processes = [stack.enter_context(start(bank, first, stack)) for first in range(4)]
        assert [one.stdout.readline() for one in processes] == ["ready\n"] * 4
        for process in processes:
            process.stdin.close()
        results = [result for one in processes for result in json.load(one.stdout)]

    verify(bank, answers, results, "", **LIMITS)


def start(bank, first, stack):
    """Its log goes to a file, which is searched with the others."""
    return subprocess.Popen(
        [sys.executable, "-m", campaign.__name__, bank.home, str(first), "4", "2000"],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stack.enter_context((bank.folder / f"{first}.log").open("w")),
        text=True,
    )
