"""Time a sync with nothing changed against the first reading of a folder of specs: as files, and over loopback.

Exits with 1 if it costs 5% or more. No operation is called. The first reading makes vectors only with --model.
"""

import argparse
import hashlib
import multiprocessing
import os
import platform
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote

from router import Router

LIMIT = 0.05
RUNS = 5


def serve(folder, etags, pipe):
    pages = {f"/{one.relative_to(folder).as_posix()}": one.read_bytes() for one in folder.rglob("*") if one.is_file()}
    tags = {path: f'"{hashlib.sha256(page).hexdigest()}"' for path, page in pages.items()} if etags else {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            path = unquote(self.path)
            same = path in tags and self.headers["If-None-Match"] == tags[path]
            body = b"" if same else pages.get(path, b"")
            self.send_response(304 if same else 200 if path in pages else 404)
            if path in tags:
                self.send_header("ETag", tags[path])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        pipe.send(server.server_port)
        server.serve_forever()


@contextmanager
def serving(folder, etags):
    """In a process of its own, so that the server does not wait for the router's interpreter lock."""
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(folder, etags, theirs))
    server.start()
    theirs.close()
    try:
        yield f"http://127.0.0.1:{ours.recv()}"
    finally:
        server.terminate()
        server.join()


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def measure(label, source, model):
    """Each sync is by a router just opened, as under cron. Returns its share of the first reading, and a report."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "router.toml").write_text(f"[search]\nmodel = '{model}'\n")
        with Router.open(home, variables=False) as router:
            first, _ = timed(lambda: router.onboard(source))
        times = []
        for _ in range(RUNS):
            with Router.open(home, variables=False) as router:
                seconds, report = timed(router.sync)
            if others := [one for one in report.sources if one.status != "unchanged"]:
                sys.exit(f"Not everything was unchanged: {others[0]}")
            times.append(seconds)
    again = statistics.median(times)
    print(f"{label:<20} {len(report.sources):>4} {first:>10.2f} s {again * 1000:>8.0f} ms {again / first:>7.1%}")
    return again / first, report


def over_http(label, folder, report, model, *, etags):
    """One manifest for each spec, so that the first reading is one run and one revision here too."""
    with serving(folder, etags) as origin, tempfile.TemporaryDirectory() as manifests:
        for one in report.sources:
            path = Path(one.source).resolve().relative_to(folder).as_posix()
            Path(manifests, f"{one.api}.yaml").write_text(f"name: {one.api}\nspec: {origin}/{quote(path)}\n")
        return measure(label, manifests, model)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", type=Path, help="a folder of specs")
    parser.add_argument("--model", default="none", help="an embedding model, as for search.model")
    arguments = parser.parse_args()
    folder, model = arguments.specs.resolve(), arguments.model
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores; median of {RUNS} syncs")
    print(f"{'Source':<20} {'APIs':>4} {'First':>12} {'Unchanged':>11} {'Share':>7}")
    share, report = measure("files", folder, model)
    shares = [share, over_http("HTTP with ETags", folder, report, model, etags=True)]
    shares.append(over_http("HTTP without ETags", folder, report, model, etags=False))
    return int(max(shares) >= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
