"""`router serve` under load: a soak of one process, or two replicas against one.

serving.py soak [--minutes 10]    exits with 1 unless memory, threads and descriptors stay flat (Linux)
serving.py replicas               needs PostgreSQL: .ci/with-postgres python benchmarks/serving.py replicas
"""

import argparse
import http.client
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import quick_provider
from call_cost import make_home
from find_scale import judge

from router import Router

_SERVER = '\nserver.rate_limit = "1000000/second"\n'
_NUMBERS = itertools.count()


def a_call():
    return "/v1/call", {"name": "quotes/quote", "arguments": {"symbol": f"S{next(_NUMBERS)}"}}, 200


def a_mixture():
    """Each request differs from all before it, so that a cache without a bound would show."""
    number = next(_NUMBERS)
    others = [
        ("/v1/find", {"intent": f"latest stock price of firm{number}"}, 200),
        ("/v1/describe", {"name": "quotes/quote"}, 200),
        ("/v1/call", {"name": f"quotes/none{number}"}, 404),
        ("/v1/plan", {"want": ["quotes/quote"], "have": {"symbol": f"S{number}"}}, 200),
    ]
    return others[turn] if (turn := number // 2 % 12) < len(others) else a_call()


@contextmanager
def replica(home, *options):
    command = [sys.executable, "-m", "router", "--home", home, "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield urlsplit(process.stdout.readline().split()[-1]).port, process.pid
        finally:
            process.terminate()


def load(ports, token, request, *, threads, seconds, pause_s=0):
    """The number of requests made. One with an unexpected status ends the run."""
    ends = time.monotonic() + seconds
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def work(port):
        count = 0
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while time.monotonic() < ends:
                path, body, expected = request()
                connection.request("POST", path, json.dumps(body), headers)
                reply = connection.getresponse()
                text = reply.read()
                if reply.status != expected:
                    raise SystemExit(f"{path} answered {reply.status}: {text[:300]}")
                count += 1
                time.sleep(pause_s)
        return count

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, itertools.islice(itertools.cycle(ports), threads)))


def usage(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return {"MB": int(status["VmRSS"].split()[0]) / 1000, "threads": int(status["Threads"]), "descriptors": descriptors}


def soak(home, token, options):
    samples, made = [], 0
    with replica(home) as (port, pid):
        for _ in range(20):
            made += load([port], token, a_mixture, threads=8, seconds=options.minutes * 3, pause_s=options.pause)
            samples.append(usage(pid))
            print(
                f"{made:>8,} requests:",
                ", ".join(f"{value:.0f} {name}" for name, value in samples[-1].items()),
                flush=True,
            )
    print("The last quarter against the second:")
    met = []
    for name, most in (("MB", 1.05), ("threads", 1.25), ("descriptors", 1.25)):
        early, late = (statistics.mean(one[name] for one in part) for part in (samples[5:10], samples[15:]))
        met.append(judge(name, late / early, f"at most {most}", late <= most * early))
    return all(met)


def replicas(home, token, options):
    with replica(home) as (first, _), replica(home) as (second, _):
        sides = {"one": [first], "two": [first, second]}
        load(sides["two"], token, a_call, threads=16, seconds=2)
        rounds = [
            {name: load(ports, token, a_call, threads=16, seconds=5) / 5 for name, ports in sides.items()}
            for _ in range(3)
        ]
    one, two = (statistics.median(found[name] for found in rounds) for name in sides)
    print(f"One replica: {one:,.0f} calls a second. Two: {two:,.0f}, or {two / one:.2f} times as many.")
    print(f"They share {os.cpu_count()} cores with PostgreSQL, the provider and the load.")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=("soak", "replicas"))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between the requests of each of 8 clients")
    options = parser.parse_args()
    settings = _SERVER
    if options.run == "replicas":
        if "ROUTER_TEST_POSTGRES" not in os.environ:
            parser.error("run it through .ci/with-postgres")
        settings += f"database_url = {json.dumps(os.environ['ROUTER_TEST_POSTGRES'])}\n"
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="router-bench-")))
        make_home(home, stack.enter_context(quick_provider.running()), settings)
        with Router.open(home, variables=False) as router:
            token = router.keys.create("benchmark", roles=["agent"], user="u1", caller_roles=["advisor"])[1]
        return 0 if {"soak": soak, "replicas": replicas}[options.run](home, token, options) else 1


if __name__ == "__main__":
    sys.exit(main())
