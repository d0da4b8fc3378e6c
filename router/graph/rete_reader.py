"""The triples of a `.rete` file. The file is untrusted, so the engine reads it only in a confined process."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from pyoxigraph import BlankNode, Literal, NamedNode, Quad, RdfFormat, parse

from router.config.settings import GraphSettings
from router.graph.processes import Worker, WorkerReply, timed_out, within_size
from router.graph.ranges import RangeReader
from router.graph.terms import PREFIXES


class ReteReader:
    """Reads one file, for one thread at a time. The process keeps the ranges that it has been given."""

    def __init__(self, ranges: RangeReader, settings: GraphSettings) -> None:
        self._ranges = ranges
        self._settings = settings
        self._worker: Worker | None = None
        self._deadline = 0.0

    def begin(self) -> None:
        """Start the clock of one use of a tool, which may make many requests."""
        if not (self._worker and self._worker.alive):
            self.close()
            self._worker = Worker(self._settings, file_size=self._ranges.size)
        self._deadline = time.monotonic() + self._settings.timeout_s

    def remaining_s(self) -> float:
        if (remaining := self._deadline - time.monotonic()) <= 0:
            raise timed_out(self._settings)
        return remaining

    def ask(self, query: str, **options: Any) -> WorkerReply:
        """Send a query without checking its text, as `QueryWorkers.ask` does."""
        return self._request({"query": query, "prefixes": PREFIXES, **options})

    def card(self) -> bytes:
        """Return the file's own card, as JSON."""
        return self._read({})[1]

    def quads_for_pattern(
        self, subject: Any, predicate: Any, value: Any, /, graph: NamedNode | None = None
    ) -> Iterator[Quad]:
        """Return the matches in the default graph, or in a named one."""
        pattern = [None if node is None else str(node) for node in (subject, predicate, value)]
        _, triples = self._read({"pattern": pattern, "graph": graph and graph.value})
        try:
            return iter(list(parse(triples, RdfFormat.N_TRIPLES)))
        except SyntaxError:
            raise self._ranges.damaged("it holds a malformed triple") from None

    def query(self, query: str, *, prefixes: dict[str, str]) -> Iterator[list[Any]]:
        """Run one of the router's own SELECT queries. Its literals lose their datatypes, which none of them reads."""
        _, lines = self._read({"query": query, "prefixes": prefixes, "rows": sys.maxsize})
        try:
            return iter([[_node(*cell) for cell in json.loads(line)] for line in lines.splitlines()])
        except (ValueError, TypeError):
            raise self._ranges.damaged("it holds a malformed triple") from None

    def __iter__(self) -> Iterator[Quad]:
        return self.quads_for_pattern(None, None, None)

    def __len__(self) -> int:
        return int(next(self.query("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }", prefixes={}))[0].value)

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
        self._worker = None

    def _read(self, request: dict[str, Any]) -> WorkerReply:
        """Make a request of the router's own, which can fail only through the file."""
        header, body = self._request(request)
        if "error" in header:
            raise self._ranges.damaged(f"the engine cannot read it ({header['message']})")
        return header, body

    def _request(self, request: dict[str, Any]) -> WorkerReply:
        assert self._worker is not None
        read_at = partial(self._ranges.read_at, deadline=self._deadline)
        return within_size(self._worker.ask(request, self.remaining_s(), read_at), self._settings)


def _node(kind: str, text: str) -> NamedNode | BlankNode | Literal:
    if kind == "iri":
        return NamedNode(text)
    return BlankNode(text[2:]) if kind == "bnode" else Literal(text)
