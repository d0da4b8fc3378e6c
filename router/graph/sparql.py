"""Free SPARQL queries: read-only, bounded, and kept off the network. No query is even parsed in this process."""

import json
import queue
import re
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from router.config.settings import GraphSettings
from router.graph import syntax_errors
from router.graph.processes import Worker, WorkerReply, within_size
from router.graph.terms import PREFIXES, python_value, shortened
from router.model.errors import InvalidArguments, InvalidQuery, QueryLimit
from router.model.graph import GRAPH_FORMATS, RESULT_FORMATS, Serialized
from router.model.results import Table
from router.store import checksums

Ask = Callable[..., WorkerReply]
"""Sends a query, with options as keywords, to a process that serves one graph."""
_LONGEST_QUERY = 20_000
_SERVICE = re.compile("service", re.IGNORECASE)
_ESCAPED_LETTER = re.compile(r"\\(?:u|U0000)00[4-7][0-9A-Fa-f]")


class _SnapshotWorker(Worker):
    def __init__(self, settings: GraphSettings, snapshot: Path, *, seccomp: bool) -> None:
        self.snapshot = snapshot
        self.stamp = checksums.stamp(snapshot)
        super().__init__(settings, seccomp=seccomp, path=str(snapshot))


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
        self._idle: list[_SnapshotWorker] = []
        self._closed = False

    def ask(self, snapshot: Path, query: str, **options: Any) -> WorkerReply:
        """Send a query to a free worker, without checking its text, and return the header and body of the reply."""
        settings = self._settings
        request = {"query": query, "prefixes": PREFIXES, **options}
        taken: list[int] = []
        try:
            # No Python code runs between taking the turn and noting it, so no interrupt can lose it.
            taken.extend(map(self._turns.get, [True], [settings.timeout_s]))
            worker = self._take(snapshot) or _SnapshotWorker(settings, snapshot, seccomp=self._seccomp)
            reply = worker.ask(request, settings.timeout_s)
            self._keep(worker)
        except queue.Empty:
            hint = "Try again, or raise graph.workers."
            raise QueryLimit("Every query process is busy.", hint=hint, limit="workers") from None
        finally:
            if taken:
                self._turns.put(taken[0])
        return within_size(reply, settings)

    def over(self, snapshot: Path) -> Ask:
        """Return the function that asks about one snapshot."""
        return partial(self.ask, snapshot)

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

    def _take(self, snapshot: Path) -> _SnapshotWorker | None:
        with self._lock:
            for worker in [idle for idle in reversed(self._idle) if idle.snapshot == snapshot]:
                self._idle.remove(worker)
                # If the snapshot was rebuilt, the process still has the damaged files open.
                if worker.alive and worker.stamp == checksums.stamp(snapshot):
                    return worker
                worker.kill()
        return None

    def _keep(self, worker: _SnapshotWorker) -> None:
        with self._lock:
            self._idle.append(worker)
            while len(self._idle) > (0 if self._closed else self._settings.workers):
                self._idle.pop(0).kill()


def run(ask: Ask, query: str, *, limit: int) -> Table:
    """Run a query for a table. SELECT gives its rows, ASK one row, and CONSTRUCT or DESCRIBE a row for each triple."""
    header, body = _ask_checked(ask, query, rows=min(checked_limit(limit) + 1, sys.maxsize))
    if "answer" in header:
        return Table(columns=("answer",), rows=({"answer": header["answer"]},), truncated=False)
    columns, lines = tuple(header["columns"]), body.splitlines()
    rows = (dict(zip(columns, map(_value, json.loads(line)), strict=True)) for line in lines[:limit])
    return Table(columns=columns, rows=tuple(rows), truncated=len(lines) > limit)


def serialize(ask: Ask, query: str, accept: str | Sequence[str]) -> Serialized:
    """Run a query, and write its answer in the first format of `accept` (a name or media type) that suits it."""
    wanted = [accept] if isinstance(accept, str) else list(accept) or ["*/*"]
    formats = [_first(wanted, RESULT_FORMATS), _first(wanted, GRAPH_FORMATS)]
    header, body = _ask_checked(ask, query, formats=formats)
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


def _ask_checked(ask: Ask, query: str, **options: Any) -> WorkerReply:
    _check_text(ask, query)
    header, body = ask(query, **options)
    _raise_if_failed(ask, query, header)
    return header, body


def _check_text(ask: Ask, query: str) -> None:
    """Refuse SERVICE with a clear message. It is the worker's confinement that keeps a query off the network.

    A second parser could read the text differently, so Oxigraph's own decides: with the word misspelt
    everywhere, the query still parses only if the word was never the keyword.
    """
    if not isinstance(query, str):
        raise InvalidQuery("The query must be a string.")
    if len(query) > _LONGEST_QUERY:
        raise InvalidQuery(f"A query may have at most {_LONGEST_QUERY:,} characters.", hint="Write a shorter query.")
    if _ESCAPED_LETTER.search(query):
        raise InvalidQuery("The query writes an ASCII letter as an escape.", hint="Write the letter itself.")
    if _SERVICE.search(query):
        header, _ = ask(_without_service(query), parse_only=True)
        if header.get("error") == "syntax" and re.search(r"(?<![\w?$:])service", query, re.IGNORECASE):
            message = "SERVICE is not allowed; if the query has none, it is malformed."
            raise InvalidQuery(message, hint="Query this catalog alone.")
        _raise_if_failed(ask, query, header)


def _raise_if_failed(ask: Ask, query: str, header: dict[str, Any]) -> None:
    if header.get("error") == "failed":
        raise InvalidQuery(f"The query failed: {header['message']}")
    if header.get("error") != "syntax":
        return
    if re.search(r"(?:^|>)\s*(INSERT|DELETE|LOAD|CLEAR|DROP|CREATE|WITH)\b", query, re.IGNORECASE | re.MULTILINE):
        raise InvalidQuery("The graph is read-only.", hint="Change a manifest or the ontology, and onboard it.")

    def complaint_about(corrected: str) -> str | None:
        reply, _ = ask(_without_service(corrected), parse_only=True)
        return str(reply["message"]) if reply.get("error") == "syntax" else None

    raise syntax_errors.explained(query, header["message"], complaint_about)


def _without_service(query: str) -> str:
    return _SERVICE.sub(lambda found: found[0][:-1] + "q", query)


def _value(cell: list[str] | None) -> Any:
    if cell is None:
        return None
    kind, text = cell
    return shortened(text) if kind == "iri" else python_value(text, kind)
