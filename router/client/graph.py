"""The graph tools over HTTP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from router.model import graph
from router.model.errors import RouterError

T = TypeVar("T")


class SendRequest(Protocol):
    def __call__(self, route: str, kind: type[T], body: Mapping[str, Any] | None = None) -> T: ...


@dataclass(frozen=True)
class _Examples:
    items: list[graph.ExampleQuery]


@dataclass(frozen=True)
class _Entities:
    items: list[graph.Entity]


class RemoteGraph:
    """The graph tools of a remote router. Unlike the embedded ones, each request reads the current revision."""

    def __init__(self, request: SendRequest) -> None:
        self._request = request

    def dataset_card(self) -> graph.DatasetCard:
        return self._request("graph/card", graph.DatasetCard)

    def dataset_schema(self, of: str | None = None, *, limit: int = 60) -> graph.DatasetSchema:
        return self._request("graph/schema", graph.DatasetSchema, {"of": of, "limit": limit})

    def example_queries(self) -> list[graph.ExampleQuery]:
        return self._request("graph/examples", _Examples).items

    def find_entities(self, text: str, *, of: str | None = None, limit: int = 10) -> list[graph.Entity]:
        return self._request("graph/entities", _Entities, {"text": text, "of": of, "limit": limit}).items

    def describe_entity(self, name: str, *, limit: int = 20) -> graph.EntityDescription:
        return self._request("graph/entity", graph.EntityDescription, {"name": name, "limit": limit})

    def validate_shacl(self, api: str | None = None, *, limit: int = 20) -> graph.ShapeReport:
        return self._request("graph/validate", graph.ShapeReport, {"api": api, "limit": limit})

    def sparql_query(self, query: str, *, reasoning: bool = False, limit: int = 100) -> graph.QueryAnswer:
        body = {"query": query, "reasoning": reasoning, "limit": limit}
        try:
            return self._request("graph/query", graph.QueryAnswer, body)
        except RouterError as error:
            return graph.QueryAnswer(error=error.to_dict(), elapsed_ms=0)

    def sparql_serialized(
        self, query: str, accept: str | Sequence[str] = (), *, reasoning: bool = False
    ) -> graph.Serialized:
        body = {"query": query, "accept": accept, "reasoning": reasoning}
        return self._request("graph/serialized", graph.Serialized, body)
