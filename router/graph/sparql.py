"""Free SPARQL queries: read-only, bounded, and kept off the network. No query is even parsed in this process."""

import json
import os
import queue
import re
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyoxigraph

from router.config.settings import GraphSettings
from router.graph import syntax_errors
from router.graph.terms import PREFIXES, python_value, shortened
from router.model.errors import InvalidArguments, InvalidQuery, QueryLimit, StoreUnavailable
from router.model.graph import GRAPH_FORMATS, RESULT_FORMATS, Serialized
from router.model.results import Table
from router.store import checksums

_WorkerReply = tuple[dict[str, Any], bytes]
_START_S = 120
_LONGEST = 20_000
_SERVICE = re.compile("service", re.IGNORECASE)
_ESCAPED_LETTER = re.compile(r"\\(?:u|U0000)00[4-7][0-9A-Fa-f]")


class _Worker:
    def __init__(self, snapshot: Path) -> None:
        self.snapshot = snapshot
        self.stamp = checksums.stamp(snapshot)
        # No variable is passed on: they hold credentials.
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

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def exchange(self, request: dict[str, Any], timeout_s: float) -> _WorkerReply:
        """Send a request and read the reply. Raises TimeoutError, or another OSError if the process has ended."""
        deadline, received = time.monotonic() + timeout_s, bytearray()
        self._input.write(json.dumps(request).encode() + b"\n")
        self._input.flush()
        while b"\n" not in received:
            received += self._read(deadline)
        line, _, body = received.partition(b"\n")
        header = json.loads(line)
        while len(body) < header["size"]:
            body += self._read(deadline)
        return header, bytes(body)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
        with suppress(OSError):
            self._input.close()

    def _read(self, deadline: float) -> bytes:
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            if not selector.select(max(0, deadline - time.monotonic())):
                raise TimeoutError
        if chunk := os.read(self._output.fileno(), 1 << 16):
            return chunk
        raise BrokenPipeError("the process ended")


class QueryWorkers:
    """A pool of confined query processes. Each serves one snapshot, so it never holds what its callers may not see."""

    def __init__(self, settings: GraphSettings, *, seccomp: bool = True) -> None:
        """Without `seccomp`, processes are confined as on a system that has none."""
        self._settings = settings
        self._seccomp = seccomp
        # A Semaphore is written in Python, so Ctrl-C can leave it locked.
        self._turns: queue.SimpleQueue[int] = queue.SimpleQueue()
        for turn in range(settings.workers):
            self._turns.put(turn)
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._closed = False

    def ask(self, snapshot: Path, query: str, **options: Any) -> _WorkerReply:
        """Send a query to a free worker, without vetting its text, and return the header and body of the reply."""
        settings = self._settings
        request = {"query": query, "prefixes": PREFIXES, "timeout_s": settings.timeout_s, **options}
        taken: list[int] = []
        try:
            # No Python code runs between taking the turn and noting it, so no interrupt can lose it.
            taken.extend(map(self._turns.get, [True], [settings.timeout_s]))
            worker = self._take(snapshot) or self._start(snapshot)
            header, body = self._exchange(worker, request | {"max_bytes": settings.max_result_bytes})
            self._keep(worker)
        except queue.Empty:
            hint = "Try again, or raise graph.workers."
            raise QueryLimit("Every query process is busy.", hint=hint, limit="workers") from None
        finally:
            if taken:
                self._turns.put(taken[0])
        if header.get("error") == "size":
            raise QueryLimit(f"The answer is larger than {settings.max_result_bytes:,} bytes.", limit="size")
        return header, body

    def dismiss(self, snapshot: Path) -> None:
        """End the idle processes of a snapshot that will not be asked again."""
        with self._lock:
            for worker in [idle for idle in self._idle if idle.snapshot == snapshot]:
                self._idle.remove(worker)
                worker.kill()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().kill()

    def _exchange(self, worker: _Worker, request: dict[str, Any]) -> _WorkerReply:
        settings = self._settings
        try:
            return worker.exchange(request, settings.timeout_s)
        except BaseException as error:
            worker.kill()
            if isinstance(error, TimeoutError):
                raise QueryLimit(f"The query was stopped after {settings.timeout_s:g} s.", limit="time") from None
            if isinstance(error, OSError):
                message = f"The query's process ended: it needs over {settings.memory_mb} MB, or is nested too deeply."
                raise QueryLimit(message, limit="memory") from None
            raise

    def _take(self, snapshot: Path) -> _Worker | None:
        with self._lock:
            for worker in [idle for idle in reversed(self._idle) if idle.snapshot == snapshot]:
                self._idle.remove(worker)
                # If the snapshot was rebuilt, the process still has the damaged files open.
                if worker.alive and worker.stamp == checksums.stamp(snapshot):
                    return worker
                worker.kill()
        return None

    def _keep(self, worker: _Worker) -> None:
        with self._lock:
            self._idle.append(worker)
            while len(self._idle) > (0 if self._closed else self._settings.workers):
                self._idle.pop(0).kill()

    def _start(self, snapshot: Path) -> _Worker:
        setup = {
            "path": str(snapshot),
            "packages": str(Path(pyoxigraph.__file__).parents[1]),
            "memory_bytes": self._settings.memory_mb << 20,
            "seccomp": self._seccomp,
        }
        worker = None
        try:
            if os.name != "posix":
                raise OSError("this system cannot keep a process off the network")
            worker = _Worker(snapshot)
            if cause := worker.exchange(setup, _START_S)[0].get("message"):
                raise OSError(cause)
        except BaseException as error:
            if worker:
                worker.kill()
            if not isinstance(error, OSError):
                raise
            hint = "docs/reference/ontology.md says what free SPARQL needs. `router export` works without it."
            raise StoreUnavailable(f"No query process can be started: {error}.", hint=hint) from None
        return worker


def run(workers: QueryWorkers, snapshot: Path, query: str, *, limit: int) -> Table:
    """Run a query for a table. SELECT gives its rows, ASK one row, and CONSTRUCT or DESCRIBE a row for each triple."""
    header, body = _ask(workers, snapshot, query, rows=min(checked_limit(limit) + 1, sys.maxsize))
    if "answer" in header:
        return Table(columns=("answer",), rows=({"answer": header["answer"]},), truncated=False)
    columns, lines = tuple(header["columns"]), body.splitlines()
    rows = (dict(zip(columns, map(_value, json.loads(line)), strict=True)) for line in lines[:limit])
    return Table(columns=columns, rows=tuple(rows), truncated=len(lines) > limit)


def serialize(workers: QueryWorkers, snapshot: Path, query: str, accept: str | Sequence[str]) -> Serialized:
    """Run a query, and write its answer in the first format of `accept` (a name or media type) that suits it."""
    wanted = [accept] if isinstance(accept, str) else list(accept) or ["*/*"]
    formats = [_first(wanted, RESULT_FORMATS), _first(wanted, GRAPH_FORMATS)]
    header, body = _ask(workers, snapshot, query, formats=formats)
    if header.get("error") == "format":
        offered = GRAPH_FORMATS if header["is_graph"] else RESULT_FORMATS
        raise InvalidArguments(
            f"This query's answer cannot be written as {', '.join(wanted)[:200]}.",
            hint=f"Use one of {', '.join(offered)}.",
            acceptable=list(offered.values()),
        )
    return Serialized(media_type=header["media_type"], content=body)


def checked_limit(limit: int) -> int:
    if type(limit) is not int or limit < 1:
        raise InvalidArguments(f"The limit {limit!r} is not a positive whole number.", hint="Pass limit=20.")
    return limit


def _first(wanted: Sequence[str], offered: dict[str, str]) -> str | None:
    for accepted in wanted:
        for name, media_type in offered.items():
            if accepted.lower() in (name, media_type, "*/*", f"{media_type.partition('/')[0]}/*"):
                return media_type
    return None


def _ask(workers: QueryWorkers, snapshot: Path, query: str, **options: Any) -> _WorkerReply:
    _vet(workers, snapshot, query)
    header, body = workers.ask(snapshot, query, **options)
    _raise_fault(workers, snapshot, query, header)
    return header, body


def _vet(workers: QueryWorkers, snapshot: Path, query: str) -> None:
    """Refuse SERVICE with a clear message. It is the worker's confinement that keeps a query off the network.

    A second parser could read the text differently, so Oxigraph's own decides: with the word misspelt
    everywhere, the query still parses only if the word was never the keyword.
    """
    if not isinstance(query, str):
        raise InvalidQuery("The query must be a string.")
    if len(query) > _LONGEST:
        raise InvalidQuery(f"A query may have at most {_LONGEST:,} characters.", hint="Write a shorter query.")
    if _ESCAPED_LETTER.search(query):
        raise InvalidQuery("The query writes an ASCII letter as an escape.", hint="Write the letter itself.")
    if _SERVICE.search(query):
        header, _ = workers.ask(snapshot, _without_service(query), parse_only=True)
        if header.get("error") == "syntax" and re.search(r"(?<![\w?$:])service", query, re.IGNORECASE):
            message = "SERVICE is not allowed; if the query has none, it is malformed."
            raise InvalidQuery(message, hint="Query this catalog alone.")
        _raise_fault(workers, snapshot, query, header)


def _raise_fault(workers: QueryWorkers, snapshot: Path, query: str, header: dict[str, Any]) -> None:
    if header.get("error") == "failed":
        raise InvalidQuery(f"The query failed: {header['message']}")
    if header.get("error") != "syntax":
        return
    if re.search(r"(?:^|>)\s*(INSERT|DELETE|LOAD|CLEAR|DROP|CREATE|WITH)\b", query, re.IGNORECASE | re.MULTILINE):
        raise InvalidQuery("The graph is read-only.", hint="Change a manifest or the ontology, and onboard it.")

    def complaint_about(mended: str) -> str | None:
        reply, _ = workers.ask(snapshot, _without_service(mended), parse_only=True)
        return str(reply["message"]) if reply.get("error") == "syntax" else None

    raise syntax_errors.explained(query, header["message"], complaint_about)


def _without_service(query: str) -> str:
    return _SERVICE.sub(lambda found: found[0][:-1] + "q", query)


def _value(cell: list[str] | None) -> Any:
    if cell is None:
        return None
    kind, text = cell
    return shortened(text) if kind == "iri" else python_value(text, kind)
