"""The seven tools for questions about a catalog, whether a router serves its graph or a file holds it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

from router.config.settings import GraphSettings
from router.graph import dataset, entities, sparql
from router.graph.terms import Triples, sparql_name
from router.model.errors import RouterError
from router.model.graph import (
    DatasetCard,
    DatasetSchema,
    Entity,
    EntityDescription,
    ExampleQuery,
    QueryAnswer,
    ShapeReport,
)

T = TypeVar("T")
_REMEMBERED = 256


class BaseGraphTools(ABC):
    """The tools themselves. A subclass says where the graph is."""

    _settings: GraphSettings

    def dataset_card(self) -> DatasetCard:
        """Describe the graph: what it holds, its size and its prefixes."""
        with self._using("dataset_card"):
            card = self._of_view("card", self._card)
        return replace(card, domains=dict(card.domains), prefixes=dict(card.prefixes))

    def dataset_schema(self, of: str | None = None, *, limit: int = 60) -> DatasetSchema:
        """List the classes and relations present, with counts; with `of`, the relations from one class."""
        with self._using("dataset_schema", of=of):
            limit, whole = self._limit(limit), self._of_view("schema", self._schema)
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
        with self._using("find_entities", query=text, of=of):
            store = self._store()
            return entities.find(store, text, None if of is None else entities.resolve(store, of), self._limit(limit))

    def describe_entity(self, name: str, *, limit: int = 20) -> EntityDescription:
        """List a node's properties and what points to it, with at most `limit` values for each predicate."""
        with self._using("describe_entity", query=name):
            store = self._store()
            return entities.describe(store, entities.resolve(store, name), self._limit(limit))

    def validate_shacl(self, api: str | None = None, *, limit: int = 20) -> ShapeReport:
        """Check the graph, or one API, against the ontology's shapes."""
        with self._using("validate_shacl", api=api):
            limit, whole = self._limit(limit), self._of_view(f"shapes {api!r}", lambda: self._validate(api))
        return replace(whole, findings=whole.findings[:limit], truncated=len(whole.findings) > limit)

    def sparql_query(self, query: str, *, reasoning: bool = False, limit: int = 100) -> QueryAnswer:
        """Run a read-only query. A failure is not raised: it is the answer's `error`."""
        started = time.monotonic()
        try:
            with self._using("sparql_query", query=query):
                table = sparql.run(self._asker(reasoning), query, limit=self._limit(limit))
        except RouterError as error:
            return QueryAnswer(error=error.to_dict(), elapsed_ms=_since(started))
        return QueryAnswer(
            columns=table.columns,
            rows=table.rows,
            row_count=len(table.rows),
            truncated=table.truncated,
            elapsed_ms=_since(started),
        )

    @abstractmethod
    def _using(self, tool: str, **asked: object) -> AbstractContextManager[None]:
        """Surround one use of a tool."""

    @abstractmethod
    def _store(self) -> Triples: ...

    @abstractmethod
    def _asker(self, reasoning: bool) -> sparql.Ask: ...

    @abstractmethod
    def _card(self) -> DatasetCard: ...

    @abstractmethod
    def _schema(self) -> DatasetSchema: ...

    @abstractmethod
    def _validate(self, api: str | None) -> ShapeReport: ...

    @abstractmethod
    def _of_view(self, name: str, make: Callable[[], T]) -> T:
        """Return what `make` returns, which is the same for as long as the graph is."""

    def _limit(self, limit: int) -> int:
        return min(sparql.checked_limit(limit), self._settings.max_rows)


def remembered(kept: dict[object, Any], key: object, make: Callable[[], T]) -> T:
    """Return the value under a key, making it if need be. The dictionary is emptied when it is full."""
    if (found := kept.get(key)) is None:
        if len(kept) >= _REMEMBERED:
            kept.clear()
        found = kept[key] = make()
    return found


def _since(started: float) -> int:
    return round((time.monotonic() - started) * 1000)
