"""The tools for questions about the catalog, over the part of the graph that one caller may discover."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from router.exact.exactjson import storable
from router.facade.services import Services
from router.graph import dataset, entities, sparql
from router.graph.terms import sparql_name
from router.graph.views import VisibleOperations
from router.model.errors import RouterError
from router.model.graph import (
    DatasetCard,
    DatasetSchema,
    Entity,
    EntityDescription,
    ExampleQuery,
    QueryAnswer,
    Serialized,
    ShapeReport,
)
from router.policy import CallerAccess

if TYPE_CHECKING:
    from pyoxigraph import Store

T = TypeVar("T")
_REMEMBERED = 256


class GraphTools:
    """One caller's tools for the graph of one revision. What is hidden from it is absent, as if it did not exist."""

    def __init__(self, services: Services, access: CallerAccess, record: Callable[..., str]) -> None:
        self._record = record
        self._services = services
        self._access = access
        self._revision = access.revision
        self._settings = services.settings.graph

    def dataset_card(self) -> DatasetCard:
        """Describe the graph: what it holds, its size and its prefixes."""
        with self._recorded("dataset_card"):
            card = self._of_view("card", lambda: dataset.card(self._store(), self._revision.number))
        return replace(card, domains=dict(card.domains), prefixes=dict(card.prefixes))

    def dataset_schema(self, of: str | None = None, *, limit: int = 60) -> DatasetSchema:
        """List the classes and relations present, with counts; with `of`, the relations from one class."""
        with self._recorded("dataset_schema", of=of):
            limit, whole = self._limit(limit), self._of_view("schema", lambda: dataset.schema(self._store()))
            kind = None if of is None else sparql_name(entities.resolve(self._store(), of).value)
        classes = [(name, count) for name, count in whole.classes.items() if kind in (None, name)]
        relations = tuple(relation for relation in whole.relations if kind in (None, relation.subject))
        return DatasetSchema(
            classes=dict(classes[:limit]),
            relations=relations[:limit],
            truncated=max(len(classes), len(relations)) > limit,
        )

    def example_queries(self) -> list[ExampleQuery]:
        """List queries that work, each with the question that it answers."""
        return dataset.examples()

    def find_entities(self, text: str, *, of: str | None = None, limit: int = 10) -> list[Entity]:
        """Find nodes whose name or label has these words; with `of`, only those of one class."""
        with self._recorded("find_entities", query=text, of=of):
            store = self._store()
            return entities.find(store, text, None if of is None else entities.resolve(store, of), self._limit(limit))

    def describe_entity(self, name: str, *, limit: int = 20) -> EntityDescription:
        """List a node's properties and what points to it, with at most `limit` values for each predicate."""
        with self._recorded("describe_entity", query=name):
            store = self._store()
            return entities.describe(store, entities.resolve(store, name), self._limit(limit))

    def validate_shacl(self, api: str | None = None, *, limit: int = 20) -> ShapeReport:
        """Check the graph, or one API, against the ontology's shapes."""
        from router.graph.shapes import validate

        with self._recorded("validate_shacl", api=api):
            limit, restricted, most = self._limit(limit), self._visible is not None, self._settings.max_validated
            whole = self._of_view(
                f"shapes {api!r}", lambda: validate(self._store(), api, restricted=restricted, most=most)
            )
        return replace(whole, findings=whole.findings[:limit], truncated=len(whole.findings) > limit)

    def sparql_query(self, query: str, *, reasoning: bool = False, limit: int = 100) -> QueryAnswer:
        """Run a read-only query. A failure is not raised: it is the answer's `error`."""
        started = time.monotonic()
        try:
            with self._recorded("sparql_query", query=query):
                table = sparql.run(self._services.query_workers, self._path(reasoning), query, limit=self._limit(limit))
        except RouterError as error:
            return QueryAnswer(error=error.to_dict(), elapsed_ms=_since(started))
        return QueryAnswer(
            columns=table.columns,
            rows=table.rows,
            row_count=len(table.rows),
            truncated=table.truncated,
            elapsed_ms=_since(started),
        )

    def sparql_serialized(self, query: str, accept: str | Sequence[str] = (), *, reasoning: bool = False) -> Serialized:
        """Return the whole answer in the first suitable format of `accept` (names or media types), or raise."""
        with self._recorded("sparql_serialized", query=query):
            return sparql.serialize(self._services.query_workers, self._path(reasoning), query, accept)

    @contextmanager
    def _recorded(self, tool: str, **asked: object) -> Iterator[None]:
        """Record each use of a tool. What was asked is personal: a query may name a customer."""
        outcome = RouterError.code
        try:
            yield
            outcome = "ok"
        except RouterError as error:
            outcome = error.code
            raise
        finally:
            personal = {name: storable(value) for name, value in asked.items() if value is not None}
            personal["attributes"] = self._access.caller.attributes
            details = {"tool": tool, "roles": sorted(self._access.caller.roles)}
            self._record("graph", details, personal, outcome=outcome, revision=self._revision.number)

    @cached_property
    def _visible(self) -> VisibleOperations | None:
        access = self._access
        if access.policy.hides_nothing:
            return None
        if access.policy.is_missing:
            raise access.refusal("graph")

        def read() -> VisibleOperations:
            found = VisibleOperations(
                frozenset(operation.id for operation in self._revision.operations() if access.sees(operation))
            )
            return self._remembered(found.digest, lambda: found)

        # A look back also depends on today's revision, which the key does not hold.
        return (
            self._remembered((access.policy, access.policy.principal_key(access.caller)), read)
            if type(access) is CallerAccess
            else read()
        )

    def _store(self) -> "Store":
        return self._services.snapshots(self._revision, whole=self._visible is None).store(
            self._revision, self._visible
        )

    def _path(self, reasoning: bool) -> Path:
        snapshots = self._services.snapshots(self._revision, whole=self._visible is None)
        return snapshots.path(self._revision, self._visible, reasoning=reasoning)

    def _limit(self, limit: int) -> int:
        return min(sparql.checked_limit(limit), self._settings.max_rows)

    def _of_view(self, name: str, make: Callable[[], T]) -> T:
        return self._remembered((name, self._visible and self._visible.digest), make)

    def _remembered(self, key: object, make: Callable[[], T]) -> T:
        kept: dict[object, Any] = self._revision.derived("graph", dict)
        if (found := kept.get(key)) is None:
            if len(kept) >= _REMEMBERED:
                kept.clear()
            found = kept[key] = make()
        return found


def _since(started: float) -> int:
    return round((time.monotonic() - started) * 1000)
