"""Time a governed call beside bare httpx and FastMCP, alone and from 16 threads. Exits with 1 if a target is missed.

Each call is validated, decided by policy on a fact that differs each time, counted against two quotas and a budget,
given its credential, and recorded twice, durably.
"""

import argparse
import itertools
import json
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx
import quick_provider
from find_scale import TOOLS, judge
from workers import Worker

from router import Caller, Router

_THREADS = 16
_SLOW_COMMIT_S = 0.002
_SETTINGS = """\
environment = "dev"
search.model = "none"
limits = [{per = "agent", budgets = ["1000000 USD/day"]}]
"""
_POLICY = """\
permit (principal in Role::"advisor", action, resource);
forbid (principal, action == Action::"call", resource) when { context.facts has symbol && context.facts.symbol == "X" };
forbid (principal, action == Action::"call_unattended", resource) when { resource.effect == "write" };
"""
_SYMBOLS = (f"S{number}" for number in itertools.count())


class _SlowDisk(sqlite3.Connection):
    def execute(self, sql, *values):
        if sql == "COMMIT":
            time.sleep(_SLOW_COMMIT_S)
        return super().execute(sql, *values)


def make_home(home, origin, settings=""):
    os.environ["BENCHMARK_KEY"] = "benchmark-key"
    manifest = {
        "name": "quotes",
        "spec": "spec.json",
        "credential": "env:BENCHMARK_KEY",
        "rate_limits": ["1000000/minute", "100000000/day"],
        "cost_per_request": "0.001 USD",
        "facts": {"symbol": {"string": "symbol"}},
    }
    files = {"spec.json": json.dumps(quick_provider.spec(origin)), "manifest.yaml": json.dumps(manifest)}
    for name, text in (files | {"router.toml": _SETTINGS + settings, "rules.cedar": _POLICY}).items():
        (home / name).write_text(text)
    with Router.open(home, variables=False) as router:
        router.onboard(home / "manifest.yaml")
        router.policy.load(home / "rules.cedar")


def governed(stack, origin, folder):
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="router-bench-", dir=folder)))
    make_home(home, origin)
    router = stack.enter_context(Router.open(home, variables=False))
    tools = router.toolbox(Caller(agent="benchmark", user="u1", roles={"advisor"}))
    return lambda symbol: tools.call_api("quotes/quote", {"symbol": symbol}).data["c"]


def bare(stack, origin):
    client = stack.enter_context(httpx.Client(base_url=origin, headers={"X-Key": "benchmark-key"}, trust_env=False))
    return lambda symbol: client.get("/quote", params={"symbol": symbol}).json()["c"]


def floor(stack, call, folder):
    """The least that a call with two durable records can cost: httpx, and two commits of one row."""
    scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="router-bench-", dir=folder))
    database = stack.enter_context(closing(sqlite3.connect(Path(scratch, "floor.db"), isolation_level=None)))
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE records (body BLOB)")

    def recorded(symbol):
        database.execute("INSERT INTO records VALUES (randomblob(700))")
        call(symbol)
        database.execute("INSERT INTO records VALUES (randomblob(700))")

    return recorded


def timed_ms(call, symbol):
    started = time.perf_counter()
    call(symbol)
    return (time.perf_counter() - started) * 1000


def medians(sides, rounds):
    """The sides take turns, so that drift falls on all. The first round is a warm-up."""
    times = {name: [] for name in sides}
    for number in range(rounds + 1):
        for name, side in sides.items():
            measured = [side(next(_SYMBOLS)) for _ in range(200)]
            times[name] += measured if number else []
    return {name: statistics.median(measured) for name, measured in times.items()}


def rates(sides, rounds):
    measured = {name: [] for name in sides}
    with ThreadPoolExecutor(_THREADS) as pool:
        for _ in range(rounds):
            for name, call in sides.items():
                started = time.perf_counter()
                done = list(pool.map(call, itertools.islice(_SYMBOLS, 1500)))
                measured[name].append(len(done) / (time.perf_counter() - started))
    return {name: statistics.median(found) for name, found in measured.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="where the database goes; its disk is part of the figure")
    parser.add_argument("--peers", type=Path, default=TOOLS / "peers", help="the venv that holds FastMCP")
    options = parser.parse_args()
    with ExitStack() as stack:
        origin = stack.enter_context(quick_provider.running())
        calls = {"httpx": bare(stack, origin), "router": governed(stack, origin, options.folder)}
        sides = {name: partial(timed_ms, call) for name, call in calls.items()}
        sides["router, same arguments"] = lambda _: timed_ms(calls["router"], "AAPL")
        sides["httpx and two commits"] = partial(timed_ms, floor(stack, calls["httpx"], options.folder))
        for way in ("client", "direct"):
            peer = stack.enter_context(
                closing(Worker(way, options.peers / "bin/python", "call_fastmcp.py", origin, way))
            )
            sides[f"FastMCP {way}"] = lambda symbol, peer=peer: peer.search(symbol)["ms"]
        ms = medians(sides, options.rounds)
        with patch.object(sqlite3.dbapi2, "connect", partial(sqlite3.connect, factory=_SlowDisk)):
            calls["router, slow disk"] = governed(stack, origin, options.folder)
        per_s = rates(calls, min(options.rounds, 3))
    print("One call, median:", "; ".join(f"{name} {value:.2f} ms" for name, value in ms.items()))
    print(f"From {_THREADS} threads:", ", ".join(f"{name} {value:,.0f}/s" for name, value in per_s.items()))
    slowed = per_s["router, slow disk"] / per_s["httpx"]
    print(f"With {_SLOW_COMMIT_S * 1000:g} ms added to each commit: {slowed:.2f} of httpx")
    met = [
        judge("call / httpx", ratio := ms["router"] / ms["httpx"], "at most 3", ratio <= 3),
        judge("call / FastMCP", ratio := ms["router"] / ms["FastMCP client"], "under 1", ratio < 1),
        judge("rate / httpx", ratio := per_s["router"] / per_s["httpx"], "at least 0.4", ratio >= 0.4),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
