"""The graph's tools over an exported `.rete` file, with no router, home or database."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
from pydantic import ValidationError

from router.config.settings import GraphSettings
from router.graph import dataset, rete_format, sparql
from router.graph.processes import Worker, within_size
from router.graph.ranges import RangeReader
from router.graph.rete_reader import ReteReader
from router.graph.sparql import Ask
from router.graph.terms import PREFIXES, term
from router.graph.tools import BaseGraphTools, remembered
from router.model.errors import InvalidArguments, QueryLimit
from router.model.graph import DatasetCard, DatasetSchema, ExampleQuery, FetchStats, ShapeReport
from router.model.results import Table
from router.runtime import forks

if TYPE_CHECKING:
    import rdflib

T = TypeVar("T")
_MOST_REASONED = 100_000
"""Reasoning copies the whole graph, so it is refused beyond this many triples."""


@dataclass(frozen=True)
class _StoredQuery:
    id: str = ""
    question: str = ""
    sparql: str = ""
    dimension: str = ""


@dataclass(frozen=True)
class _StoredCard:
    """The parts of the engine's own card that are read here."""

    version: str | None = None
    queries: tuple[_StoredQuery, ...] = ()
    extra: dict[str, Any] = field(default_factory=dict)


class CatalogFile(BaseGraphTools):
    """A catalog in one file, at a path or a URL. Only the byte ranges that a question needs are read.

    `token` is sent to a URL as a bearer token, and is `ROUTER_CATALOG_TOKEN` by default. `timeout_s` bounds each use
    of a tool, fetching included, and `memory_mb` bounds the process that reads the file. Threads take turns.
    """

    def __init__(
        self, source: str | os.PathLike[str], *, token: str | None = None, timeout_s: float = 60, memory_mb: int = 2048
    ) -> None:
        if not isinstance(source, str | os.PathLike):
            raise InvalidArguments("The source must be a path or a URL.", hint='Write CatalogFile("catalog.rete").')
        try:
            self._settings = GraphSettings(timeout_s=timeout_s, memory_mb=memory_mb, max_result_bytes=50_000_000)
        except ValidationError:
            hint = "Give up to 3,600 seconds, and a whole number of at least 64 MB."
            raise InvalidArguments("`timeout_s` or `memory_mb` is out of range.", hint=hint) from None
        rete_format.require_engine()
        self._kept: dict[object, Any] = {}
        self._lock = threading.Lock()
        self._closed = False
        with ExitStack() as stack:
            self._ranges = stack.enter_context(closing(RangeReader(source, token, timeout_s)))
            self._reader = stack.enter_context(closing(forks.per_process(ReteReader, self._ranges, self._settings)))
            self._reader.begin()
            self._stored = self._decoded(self._reader.card(), _StoredCard)
            if self._stored.extra.get("block_checksums") and not self._ranges.checksums:
                raise self._ranges.damaged("its checksums are missing")
            self._stack = stack.pop_all()

    @property
    def fetched(self) -> FetchStats:
        """How much of the file has been read since it was opened."""
        return self._ranges.fetched

    def example_queries(self) -> list[ExampleQuery]:
        """List the queries that were exported with the catalog, each with the question that it answers."""
        found = []
        for stored in self._stored.queries:
            # The others are the engine's own, about graphs in general.
            if stored.dimension == "custom":
                query = stored.sparql
                for prefix in PREFIXES:
                    query = query.removeprefix(rete_format.declaration(prefix))
                found.append(ExampleQuery(name=stored.id, question=stored.question, query=query))
        return found

    def sparql(self, query: str, *, limit: int = 10_000, reasoning: bool = False) -> Table:
        """Run a read-only query, as `Router.sparql` does. Unlike `sparql_query`, this raises a failure."""
        with self._using("sparql"):
            return sparql.run(self._asker(reasoning), query, limit=limit)

    def close(self) -> None:
        """End the process that reads the file, and release the file or the connections."""
        with self._lock:
            self._closed = True
            self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _using(self, tool: str, **asked: object) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise InvalidArguments(f"{self._ranges.name} has been closed.", hint="Open it again.")
            self._reader.begin()
            yield

    def _store(self) -> ReteReader:
        return self._reader

    def _asker(self, reasoning: bool) -> Ask:
        return self._reasoned if reasoning else self._reader.ask

    def _card(self) -> DatasetCard:
        if self._summary:
            return self._summary.card
        version = self._stored.version or ""
        return dataset.card(self._reader, int(version) if version.isdecimal() and len(version) < 19 else 0)

    def _schema(self) -> DatasetSchema:
        return self._summary.schema if self._summary else dataset.schema(self._reader)

    def _validate(self, api: str | None) -> ShapeReport:
        from router.graph.shapes import ontology_of, validate

        store, most = self._reader, self._settings.max_validated
        if self._summary:
            ontology = store.quads_for_pattern(None, None, None, rete_format.ONTOLOGY_GRAPH)
        else:
            ontology = ontology_of(store)
        restricted = bool(self._summary and self._summary.restricted)
        return validate(store, ontology, api, self._check_confined, restricted=restricted, most=most)

    def _check_confined(self, data: str, shapes: str, focus: list[str] | None) -> "rdflib.Graph":
        from router.graph.shapes import parsed, unusable

        worker = Worker(self._settings, shacl=True)
        try:
            reply = worker.ask({"data": data, "shapes": shapes, "focus": focus}, self._reader.remaining_s())
        finally:
            worker.kill()
        header, report = within_size(reply, self._settings)
        if "error" in header:
            raise unusable(header["message"])
        return parsed(report.decode())

    def _of_view(self, name: str, make: Callable[[], T]) -> T:
        return remembered(self._kept, name, make)

    @cached_property
    def _summary(self) -> rete_format.Summary | None:
        """None for a file that an earlier release or another program wrote."""
        quad = next(self._reader.quads_for_pattern(None, None, None, rete_format.SUMMARY_GRAPH), None)
        return None if quad is None else self._decoded(getattr(quad.object, "value", ""), rete_format.Summary)

    @cached_property
    def _reasoned(self) -> Ask:
        """Query a temporary snapshot with the inferred triples, since the engine's own reasoning has other rules."""
        from router.graph.snapshots import temporary_snapshot
        from router.graph.views import with_subclasses

        if self._of_view("card", self._card).triples > _MOST_REASONED:
            raise QueryLimit(
                f"Reasoning reads the whole file, so it is refused beyond {_MOST_REASONED:,} triples.",
                hint="Leave reasoning off, and follow subclasses in the query: r:delivers/rdfs:subClassOf*.",
                limit="size",
            )
        quads = with_subclasses(self._reader, self._reader.quads_for_pattern(None, term("rdfs:subClassOf"), None))
        folder = self._stack.enter_context(temporary_snapshot(self._on_time(quads)))
        return self._stack.enter_context(closing(forks.per_process(sparql.QueryWorkers, self._settings))).over(folder)

    def _on_time(self, items: Iterator[T]) -> Iterator[T]:
        for item in items:
            self._reader.remaining_s()
            yield item

    def _decoded(self, text: str | bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, RecursionError):
            raise self._ranges.damaged("its card is malformed") from None
