"""Starting and talking to one confined process. `worker.py` is the other side."""

import json
import os
import selectors
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyoxigraph

from router.config.settings import GraphSettings
from router.model.errors import QueryLimit, StoreUnavailable

WorkerReply = tuple[dict[str, Any], bytes]
"""A header and a body."""
ReadAt = Callable[[int, int], bytes]
"""Takes an offset and a length, and returns those bytes of a file."""
_START_S = 120


class Worker:
    """A process that cannot reach the network, and has a limit on its memory."""

    def __init__(self, settings: GraphSettings, *, seccomp: bool = True, **setup: Any) -> None:
        """Start the process, and wait until it is confined. `setup` tells it what to serve."""
        self._settings = settings
        setup |= {
            "packages": str(Path(pyoxigraph.__file__).parents[1]),
            "memory_bytes": settings.memory_mb << 20,
            "seccomp": seccomp,
        }
        try:
            self._start(setup)
        except OSError as error:
            hint = "docs/reference/ontology.md says what free SPARQL needs. `router export` works without it."
            raise StoreUnavailable(f"No query process can be started: {error}.", hint=hint) from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: dict[str, Any], timeout_s: float, read_at: ReadAt | None = None) -> WorkerReply:
        """Send a request and return the reply. Any failure ends the process.

        The process opens no `.rete` file itself. It asks for each range, and `read_at` supplies it.
        """
        settings = self._settings
        bounds = {"timeout_s": timeout_s, "max_bytes": settings.max_result_bytes}
        try:
            return self._exchange(request | bounds, timeout_s, read_at)
        except BaseException as error:
            self.kill()
            if isinstance(error, TimeoutError):
                raise timed_out(settings) from None
            if isinstance(error, OSError):
                message = f"The query's process ended: it needs over {settings.memory_mb} MB, or is nested too deeply."
                raise QueryLimit(message, limit="memory") from None
            raise

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
        with suppress(OSError):
            self._input.close()

    def _start(self, setup: dict[str, Any]) -> None:
        if os.name != "posix":
            raise OSError("this system cannot keep a process off the network")
        # The environment is not passed on, because it holds credentials.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            start_new_session=True,
        )
        self._input: Any = self._process.stdin
        self._output: Any = self._process.stdout
        try:
            if cause := self._exchange(setup, _START_S, None)[0].get("message"):
                raise OSError(cause)
        except BaseException:
            self.kill()
            raise

    def _exchange(self, request: dict[str, Any], timeout_s: float, read_at: ReadAt | None) -> WorkerReply:
        """Raises TimeoutError, or another OSError if the process has ended."""
        deadline, message = time.monotonic() + timeout_s, json.dumps(request).encode() + b"\n"
        while True:
            self._input.write(message)
            self._input.flush()
            header, body = self._receive(deadline)
            if not (read_at and "read" in header):
                return header, body
            message = read_at(*header["read"])

    def _receive(self, deadline: float) -> WorkerReply:
        received = bytearray()
        while b"\n" not in received:
            received += self._read(deadline)
        line, _, body = received.partition(b"\n")
        header = json.loads(line)
        while len(body) < header["size"]:
            body += self._read(deadline)
        return header, bytes(body)

    def _read(self, deadline: float) -> bytes:
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            if not selector.select(max(0, deadline - time.monotonic())):
                raise TimeoutError
        if chunk := os.read(self._output.fileno(), 1 << 16):
            return chunk
        raise BrokenPipeError("the process ended")


def timed_out(settings: GraphSettings) -> QueryLimit:
    return QueryLimit(f"The query was stopped after {settings.timeout_s:g} s.", limit="time")


def within_size(reply: WorkerReply, settings: GraphSettings) -> WorkerReply:
    """Return a reply, unless the process gave up because the answer was too large."""
    if reply[0].get("error") == "size":
        raise QueryLimit(f"The answer is larger than {settings.max_result_bytes:,} bytes.", limit="size")
    return reply
