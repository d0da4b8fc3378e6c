"""Planning against the catalog's size, and independent slow steps against one. Exits 1 if a target is missed.

Run `python benchmarks/planning.py`. It calls only a loopback server of its own.
"""

import json
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from router import Caller, Router

PER_API = 100
CHAIN = 5
SLOW_S = 0.5


class Slow(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(SLOW_S)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def write_catalog(folder, size, origin):
    """Chains of five operations, in which each can take its input from either of the two before it."""
    paths, operations = {}, {}
    for n in range(PER_API):
        sources = [{"source": f"op{n - back}", "value": "id"} for back in (1, 2) if back <= n % CHAIN]
        parameters = [{"name": "id", "in": "query", "required": bool(sources), "schema": {"type": "string"}}]
        responses = {"204": {"description": "OK"}}
        paths[f"/op{n}"] = {"get": {"operationId": f"op{n}", "parameters": parameters, "responses": responses}}
        operations[f"op{n}"] = {"needs": {"id": sources} if sources else {}}
    for name in (f"api{n}" for n in range(size // PER_API)):
        (folder / name).mkdir(parents=True)
        spec = {"openapi": "3.0.3", "info": {"title": name, "version": "1"}, "paths": paths}
        manifest = {"name": name, "spec": "spec.json", "server": origin, "operations": operations}
        (folder / name / "spec.json").write_text(json.dumps(spec))
        (folder / name / "manifest.yaml").write_text(json.dumps(manifest | {"cost_per_request": "0.01 USD"}))


def timed_ms(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - started) * 1000


def toolbox(stack, size, origin):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    write_catalog(folder / "apis", size, origin)
    (folder / "home").mkdir()
    (folder / "home" / "router.toml").write_text('environment = "dev"\n[search]\nmodel = "none"\n')
    router = stack.enter_context(Router.open(folder / "home", variables=False))
    router.onboard(folder / "apis")
    assert sum(api.operations for api in router.apis()) == size
    return router.toolbox(Caller(agent="benchmark"))


def execute(tools, plan):
    assert tools.execute(plan).complete


def compare(label, rounds, target):
    """Each round times both sides, so that a busy machine slows them alike."""
    base, other = (statistics.median(side) for side in zip(*rounds, strict=True))
    print(f"{label}: {other:.1f} ms against {base:.1f} ms, ratio {other / base:.2f} (target {target})")
    return other / base <= target


def main():
    with ExitStack() as stack:
        server = stack.enter_context(Server(("127.0.0.1", 0), Slow))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        both = [toolbox(stack, size, f"http://127.0.0.1:{server.server_port}") for size in (1000, 10_000)]
        wants = [[f"api{n}/op4", f"api{n}/op9"] for n in range(10)]
        met = [
            compare(
                f"Planning among 10,000 against 1,000, {label}",
                [[timed_ms(tools.plan, want) for tools in both] for want in wants * repeats],
                2,
            )
            for label, repeats in (("first use of a goal", 1), ("again", 5))
        ]
        plans = [both[0].plan([f"api0/op{n * CHAIN}" for n in range(count)]) for count in (1, 8)]
        rounds = [[timed_ms(execute, both[0], plan) for plan in plans] for _ in range(5)]
        met.append(compare("Eight slow steps against one", rounds, 1.5))
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
