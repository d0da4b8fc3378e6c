"""A search in a process of its own, so that each side has its own memory and its own libraries.

The worker writes a line of JSON when it is ready, and one more for each intent that it reads.
This file needs only the standard library, since the peers' venv imports it too.
"""

import json
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def peak_mb():
    """The most memory that this process has held."""
    # Linux's ru_maxrss would count the parent's peak too.
    with suppress(OSError):
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def serve(search, operations):
    """Time `search`, which takes an intent and returns how many results it found."""
    print(json.dumps({"operations": operations}), flush=True)
    for line in sys.stdin:
        intent = json.loads(line)
        started = time.perf_counter()
        found = search(intent)
        elapsed_ms = (time.perf_counter() - started) * 1000
        print(json.dumps({"ms": elapsed_ms, "found": found, "peak_mb": peak_mb()}), flush=True)


class Worker:
    """The other end of `serve`."""

    def __init__(self, label, python, script, *arguments):
        self.label = label
        command = [python, Path(__file__).with_name(script), *arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.operations = self._read()["operations"]

    def search(self, intent):
        print(json.dumps(intent), file=self._process.stdin, flush=True)
        return self._read()

    def close(self):
        self._process.communicate()

    def _read(self):
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"The worker for {self.label} ended with status {self._process.wait()}.")
        return json.loads(line)
