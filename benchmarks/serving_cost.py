"""What serving costs, each figure beside its baseline. Exits with 1 if a target is missed. Linux only.

processor    the server's processor time for a call, against an embedded call's
workers      calls a second with `--workers 2`, against one
crowd        500 calls at once to a provider that takes 1 s: embedded, async and served
trips        the round trips of a call to PostgreSQL; run it through .ci/with-postgres

Through .ci/with-postgres, the others use PostgreSQL too.
"""

import argparse
import asyncio
import json
import os
import resource
import select
import socket
import socketserver
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import quick_provider
from call_cost import make_home
from find_scale import judge
from serving import a_call, load, replica
from sqlalchemy import create_engine, make_url

from router import Caller, Router

_CALLER = Caller(agent="benchmark", user="u1", roles={"advisor"})
_CROWD = 500
_PLAIN_TRIPS = {"embedded": 20, "served": 25}
"""What this script counts with SQLAlchemy's ping, the driver's BEGIN, and a statement for each table."""


@contextmanager
def deployment(settings="", *, delay_s=0, port=None):
    """A home and a token. `port` stands in for PostgreSQL's own."""
    settings += 'server.rate_limit = "1000000/second"\n'
    if server := os.environ.get("ROUTER_TEST_POSTGRES"):
        name, engine = f"bench{time.time_ns()}", create_engine(server, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        url = engine.url.set(database=name, port=port or engine.url.port)
        settings += f"database_url = {json.dumps(url.render_as_string(hide_password=False))}\n"
    with tempfile.TemporaryDirectory(prefix="router-bench-") as home, quick_provider.running(delay_s) as origin:
        make_home(Path(home), origin, settings)
        with Router.open(home, variables=False) as router:
            token = router.keys.create("benchmark", roles=["agent"], user="u1", caller_roles=["advisor"])[1]
        yield home, token


def call(tools):
    body = a_call()[1]
    return tools.call_api(body["name"], body["arguments"])


def processor_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def processor(options):
    """Each side has one caller. Its time includes sealing, which the pause waits for."""
    with deployment() as (home, token), replica(home) as (port, pid), Router.open(home, variables=False) as router:
        tools = router.toolbox(_CALLER)
        sides = {
            "embedded": (os.getpid(), lambda: len([call(tools) for _ in range(300)])),
            "served": (pid, lambda: load([port], token, a_call, threads=1, seconds=options.seconds)),
        }
        call(tools)
        load([port], token, a_call, threads=1, seconds=2)
        ms = {name: [] for name in sides}
        for _ in range(options.rounds):
            for name, (process, work) in sides.items():
                time.sleep(2)
                before, calls = processor_s(process), work()
                time.sleep(1.2)
                ms[name].append((processor_s(process) - before) * 1000 / calls)
    embedded, served = map(statistics.median, ms.values())
    print(f"Processor time of a call: embedded {embedded:.2f} ms, served {served:.2f} ms")
    return judge("served / embedded", served / embedded, "at most 1.6", served <= 1.6 * embedded)


def workers(options):
    with deployment() as (home, token), replica(home) as (one, _), replica(home, "--workers", "2") as (two, _):
        rounds = [
            [load([port], token, a_call, threads=32, seconds=options.seconds) for port in (one, two)]
            for _ in range(options.rounds + 1)
        ]
    one, two = (statistics.median(side) / options.seconds for side in zip(*rounds[1:], strict=True))
    print(f"Calls a second: one worker {one:,.0f}, two {two:,.0f}, on {os.cpu_count()} cores that the load shares")
    return judge("two workers / one", two / one, "at least 1.6", two >= 1.6 * one)


def crowd(options):
    def threaded(tools, count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(call, [tools] * count))

    async def awaited(tools, count):
        await asyncio.gather(*(call(tools) for _ in range(count)))

    def judged(name, work):
        work(8)
        times = []
        for _ in range(options.rounds):
            started = time.perf_counter()
            work(_CROWD)
            times.append(time.perf_counter() - started)
            time.sleep(2)
        seconds = statistics.median(times)
        return judge(f"{_CROWD} calls, {name} / the provider's 1 s", seconds, "at most 3", seconds <= 3)

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with deployment(f"gateway.connections = {_CROWD}\n", delay_s=1) as (home, token):
        with Router.open(home, variables=False) as router:
            met = [
                judged("embedded", lambda count: threaded(router.toolbox(_CALLER), count)),
                judged("async", lambda count: asyncio.run(awaited(router.async_toolbox(_CALLER), count))),
            ]
        with (
            replica(home, "--workers", "2") as (port, _),
            Router.connect(f"http://127.0.0.1:{port}", token, connections=_CROWD) as remote,
        ):
            met.append(judged("served by two workers", lambda count: threaded(remote.toolbox(), count)))
    return all(met)


class _CountingRelay(socketserver.BaseRequestHandler):
    """Passes bytes to PostgreSQL, and counts a round trip whenever the client speaks after an answer."""

    def handle(self):
        url, is_answered = make_url(os.environ["ROUTER_TEST_POSTGRES"]), True
        with socket.create_connection((url.host, url.port)) as database:
            for end in (database, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([self.request, database], [], [])[0][0]).recv(65536):
                if source is self.request and is_answered:
                    self.server.trips.append(1)
                is_answered = source is database
                (self.request if is_answered else database).sendall(data)


def trips(_):
    """The lower quartile of the calls, which leaves out the sealer's and the probes' own trips."""

    def count(tools):
        before = len(relay.trips)
        call(tools)
        return len(relay.trips) - before

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _CountingRelay) as relay:
        relay.trips, relay.daemon_threads = [], True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        with deployment(port=relay.server_address[1]) as (home, token):
            with Router.open(home, variables=False) as router:
                counts = {"embedded": [count(router.toolbox(_CALLER)) for _ in range(40)]}
            with replica(home) as (port, _), Router.connect(f"http://127.0.0.1:{port}", token) as remote:
                counts["served"] = [count(remote.toolbox()) for _ in range(40)]
    met = []
    for name, plain in _PLAIN_TRIPS.items():
        made = sorted(counts[name])[10]
        met.append(judge(f"{made} round trips, {name} / {plain}", made / plain, "at most 0.5", made * 2 <= plain))
    return all(met)


def main():
    runs = {run.__name__: run for run in (processor, workers, crowd, trips)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", choices=runs)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="how long each round loads the server")
    options = parser.parse_args()
    if "trips" in options.runs and "ROUTER_TEST_POSTGRES" not in os.environ:
        parser.error("run `trips` through .ci/with-postgres")
    met = [runs[name](options) for name in options.runs]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
