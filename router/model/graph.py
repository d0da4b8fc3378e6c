"""Questions about the catalog's graph: their limits, their answers, and the tools that give them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

RESULT_FORMATS = {
    "json": "application/sparql-results+json",
    "xml": "application/sparql-results+xml",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
}
GRAPH_FORMATS = {
    "turtle": "text/turtle",
    "ntriples": "application/n-triples",
    "jsonld": "application/ld+json",
    "rdfxml": "application/rdf+xml",
}


@dataclass(frozen=True, kw_only=True)
class QueryAnswer:
    """Rows, or with `error` (code, message and hint) none."""

    columns: tuple[str, ...] = ()
    rows: tuple[dict[str, Any], ...] = ()
    row_count: int = 0
    truncated: bool = False
    elapsed_ms: int
    error: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Serialized:
    """A whole answer in a standard format."""

    media_type: str
    content: bytes


@dataclass(frozen=True, kw_only=True)
class DatasetCard:
    title: str
    description: str
    revision: int
    triples: int
    apis: int
    operations: int
    capabilities: int
    """Those that an operation provides."""
    domains: dict[str, int]
    """Operations in each of the largest domains."""
    prefixes: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Relation:
    """How often a predicate leads from a class to a class or a datatype."""

    subject: str
    predicate: str
    object: str
    count: int


@dataclass(frozen=True, kw_only=True)
class DatasetSchema:
    classes: dict[str, int]
    relations: tuple[Relation, ...]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class ExampleQuery:
    name: str
    question: str
    query: str


@dataclass(frozen=True, kw_only=True)
class Entity:
    iri: str
    """As a query may write it."""
    label: str
    types: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class EntityDescription:
    iri: str
    properties: dict[str, list[Any]]
    referenced_by: dict[str, list[Any]]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class ShapeFinding:
    severity: str
    focus: str
    path: str | None
    message: str


@dataclass(frozen=True, kw_only=True)
class ShapeReport:
    conforms: bool
    """Warnings do not count against it."""
    violations: int
    warnings: int
    findings: tuple[ShapeFinding, ...]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class FetchStats:
    """How much of a catalog file has been read. A range that is read twice counts twice."""

    bytes: int
    requests: int
    file_bytes: int
    """The size of the whole file."""


class CatalogTools(Protocol):
    """The graph, as one caller may see it."""

    def dataset_card(self) -> DatasetCard: ...

    def dataset_schema(self, of: str | None = None, *, limit: int = 60) -> DatasetSchema: ...

    def example_queries(self) -> Sequence[ExampleQuery]: ...

    def find_entities(self, text: str, *, of: str | None = None, limit: int = 10) -> Sequence[Entity]: ...

    def describe_entity(self, name: str, *, limit: int = 20) -> EntityDescription: ...

    def validate_shacl(self, api: str | None = None, *, limit: int = 20) -> ShapeReport: ...

    def sparql_query(self, query: str, *, reasoning: bool = False, limit: int = 100) -> QueryAnswer: ...
