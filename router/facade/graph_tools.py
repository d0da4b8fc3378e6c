"""The tools for questions about the catalog, over the part of the graph that one caller may discover."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from router.catalog import Revision
from router.exact.exactjson import storable
from router.facade.services import Services
from router.graph import dataset, rete_format, sparql
from router.graph.tools import BaseGraphTools, remembered
from router.graph.views import VisibleOperations
from router.model.errors import QueryLimit, RouterError
from router.model.graph import (
    DatasetCard,
    DatasetSchema,
    Serialized,
    ShapeReport,
)
from router.policy import CallerAccess

if TYPE_CHECKING:
    from pyoxigraph import Store

T = TypeVar("T")


class GraphTools(BaseGraphTools):
    """One caller's tools for the graph of one revision. What is hidden from it is absent, as if it did not exist."""

    def __init__(self, services: Services, access: CallerAccess, record: Callable[..., str]) -> None:
        self._record = record
        self._services = services
        self._access = access
        self._revision = access.revision
        self._settings = services.settings.graph

    def sparql_serialized(self, query: str, accept: str | Sequence[str] = (), *, reasoning: bool = False) -> Serialized:
        """Return the whole answer in the first suitable format of `accept` (names or media types), or raise."""
        with self._using("sparql_serialized", query=query):
            return sparql.serialize(self._asker(reasoning), query, accept)

    @contextmanager
    def _using(self, tool: str, **asked: object) -> Iterator[None]:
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

        if type(access) is not CallerAccess:
            # Access to an earlier revision also depends on today's, which the cache's key does not hold.
            return read()
        return self._remembered((access.policy, access.policy.principal_key(access.caller)), read)

    def _store(self) -> "Store":
        return self._services.snapshots(self._revision, whole=self._visible is None).store(
            self._revision, self._visible
        )

    def _asker(self, reasoning: bool) -> sparql.Ask:
        snapshots = self._services.snapshots(self._revision, whole=self._visible is None)
        return self._services.query_workers.over(snapshots.path(self._revision, self._visible, reasoning=reasoning))

    def _card(self) -> DatasetCard:
        return dataset.card(self._store(), self._revision.number)

    def _schema(self) -> DatasetSchema:
        return dataset.schema(self._store())

    def _validate(self, api: str | None) -> ShapeReport:
        from router.graph.shapes import check_here, ontology_of, validate

        store, restricted = self._store(), self._visible is not None
        ontology = ontology_of(store)
        return validate(store, ontology, api, check_here, restricted=restricted, most=self._settings.max_validated)

    def _of_view(self, name: str, make: Callable[[], T]) -> T:
        return self._remembered((name, self._visible and self._visible.digest), make)

    def _remembered(self, key: object, make: Callable[[], T]) -> T:
        return remembered(self._revision.derived("graph", dict), key, make)


def served_file(services: Services, graph: GraphTools | None) -> tuple[Path, str]:
    """Return the `.rete` file of a caller's view, or of the whole graph, and its SHA-256. It is built at first use."""
    if graph is None:
        return _exported(services, services.catalog.current(), None)
    with graph._using("export"):
        return _exported(services, graph._revision, graph._visible)


def _exported(services: Services, revision: Revision, visible: VisibleOperations | None) -> tuple[Path, str]:
    def write(folder: Path) -> None:
        store = services.snapshots(revision, whole=visible is None).store(revision, visible)
        content = rete_format.build(store, revision.number, restricted=visible is not None)
        (folder / "catalog.rete").write_bytes(content)
        (folder / "sha256").write_text(sha256(content).hexdigest())

    most = services.settings.graph.max_file_operations
    if visible:
        size = len(visible.operations)
    else:
        size = revision.derived("operation count", lambda: len(revision.operations()))
    if size > most:
        hint = "Raise graph.max_file_operations if the server has the memory, or use `router export`."
        raise QueryLimit(f"The server builds no file of more than {most:,} operations.", hint=hint, limit="size")
    folder = services.exported_files.folder(revision, visible, rete_format.releases(), write)
    return folder / "catalog.rete", (folder / "sha256").read_text()
