"""Searching the catalog as staff: the ranking that agents get, over every operation, with no record."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import Select

from router.admin.inventory_queries import PAGE, ServedCatalog, check_text
from router.catalog import Revision
from router.catalog.versions import OPERATION_COLUMNS, operation_of
from router.meaning import words
from router.model.inventory import InventoryFilters, Matches
from router.store.tables import memberships, operations, versions

if TYPE_CHECKING:
    from router.search.documents import IndexedOperation
    from router.search.index import SearchView

_MOST_LISTED = 5000
_AGENTS_LIMIT, _MOST_RANKED = 10, 200


def search(served: ServedCatalog, filters: InventoryFilters, offset: int) -> Matches:
    check_text(*vars(filters).values())
    query = served.select(*OPERATION_COLUMNS, versions.c.api, versions.c.number).join(operations)
    if (apis := _apis(served.revision, filters)) is not None:
        query = query.where(memberships.c.api.in_(apis))
    if filters.effect:
        query = query.where(operations.c.effect == filters.effect)
    if filters.deprecated:
        query = query.where(operations.c.deprecated == (filters.deprecated == "yes"))
    text = filters.text.strip()
    if not (text or filters.domain or filters.delivers or filters.supports):
        rows, total = served.page(query.order_by(memberships.c.api, operations.c.name), offset, PAGE)
        found = [operation_of(row, row.api, row.number) for row in rows]
        return Matches(found, offset, PAGE, offset + PAGE < total, total)
    if not served.revision.number or (text and not words.terms(text)):
        return Matches([], offset, PAGE, False, 0)
    view = served.search_view()
    staff_filter = _StaffFilter(view, filters, _facets(served, filters, query, apis))
    return _ranked(view, text, staff_filter, offset) if text else _listed(view, staff_filter, offset)


def owned_by(revision: Revision, owner: str) -> list[str]:
    """Return the APIs whose manifest names an owner that has this text, for the whole API or for one operation."""

    def owners() -> dict[str, set[str]]:
        manifests = {version.api: version.manifest for version in revision.versions()}
        return {
            api: {level.owner.casefold() for level in (manifest, *manifest.operations.values()) if level.owner}
            for api, manifest in manifests.items()
        }

    wanted = owner.strip().casefold()
    return [api for api, names in revision.derived("owners", owners).items() if any(wanted in name for name in names)]


class _StaffFilter:
    """Lets through what meets the search's own filters. Policy, suspensions and deprecation hide nothing."""

    customer_apis: frozenset[str] = frozenset()

    def __init__(self, view: "SearchView", filters: InventoryFilters, facets: dict[str, list[str]]) -> None:
        # With constraints here, a find would pad its answer with operations that match no word.
        self.required: dict[str, list[str]] = {}
        self._view, self._filters, self._facets = view, filters, facets

    def scope(self) -> dict[str, list[str]]:
        return self._facets

    def visible(self, operations: Sequence["IndexedOperation"]) -> list["IndexedOperation"]:
        if self._facets and operations:
            # Matches by embedding, and prerequisites, may be outside the scope.
            ids = {hit.id for hit in operations}
            ids = ids.intersection(self._facets["id"]) if "id" in self._facets else ids
            within = self._view.lexical.best((), {}, {**self._facets, "id": sorted(ids)}, len(operations))
            keys = {hit.key for hit in within}
            operations = [hit for hit in operations if hit.key in keys]
        return [hit for hit in operations if self._passes(hit)]

    def filter(self, operations: Sequence["IndexedOperation"]) -> list["IndexedOperation"]:
        """A find filters only what is visible, and staff may have all of that."""
        return list(operations)

    def among(self, ids: Sequence[str]) -> list["IndexedOperation"]:
        return self.visible(self._view.lexical.with_facet("id", ids, len(ids)))

    def explanation(self) -> None:
        return None

    def _passes(self, hit: "IndexedOperation") -> bool:
        filters = self._filters
        if not (filters.effect or filters.deprecated):
            return True
        operation = hit.profile.operation
        deprecated = "yes" if operation.deprecated else "no"
        return filters.effect in ("", operation.effect) and filters.deprecated in ("", deprecated)


def _ranked(view: "SearchView", text: str, staff_filter: _StaffFilter, offset: int) -> Matches:
    """Begin with what an agent would get, since a wider search may order it differently. List alternatives too."""
    from router.discovery.finder import find

    short, wide = (
        find(view, text, staff_filter, limit=limit, explain=False) for limit in (_AGENTS_LIMIT, _MOST_RANKED)
    )
    why: dict[str, str] = {}
    for selection in (short, wide):
        for candidate in selection.candidates:
            why.setdefault(candidate.operation.id, candidate.why)
        for candidate in selection.candidates:
            for other in candidate.alternatives:
                why.setdefault(other, f"an alternative to {candidate.operation.id}")
    shown = list(why)[offset : offset + PAGE]
    by_id = {hit.id: hit.profile.operation for hit in staff_filter.among(shown)}
    more, is_whole = offset + PAGE < len(why), len(wide.candidates) < _MOST_RANKED
    return Matches(
        [by_id[name] for name in shown],
        offset,
        PAGE,
        more,
        total=len(why) if is_whole else None,
        cut=not (more or is_whole),
        why={name: why[name] for name in shown},
        confident=short.confident,
    )


def _listed(view: "SearchView", staff_filter: _StaffFilter, offset: int) -> Matches:
    hits = view.lexical.best((), {}, staff_filter.scope(), _MOST_LISTED)
    found = sorted(staff_filter.visible(hits), key=lambda hit: hit.id)
    more, is_whole = offset + PAGE < len(found), len(hits) < _MOST_LISTED
    shown = [hit.profile.operation for hit in found[offset : offset + PAGE]]
    return Matches(shown, offset, PAGE, more, len(found) if is_whole else None, cut=not (more or is_whole))


def _apis(revision: Revision, filters: InventoryFilters) -> list[str] | None:
    """Return the APIs to search within, or None for all."""
    named = [revision.require(filters.api).api] if filters.api else None
    if not filters.owner:
        return named
    return [api for api in owned_by(revision, filters.owner) if named is None or api in named]


def _facets(
    served: ServedCatalog, filters: InventoryFilters, query: Select[Any], apis: list[str] | None
) -> dict[str, list[str]]:
    required = {kind: [name] for kind in ("delivers", "supports") if (name := getattr(filters, kind))}
    if apis is not None:
        required["api"] = apis
    if filters.domain:
        required["domain"] = served.revision.vocabulary.family(filters.domain)
    if filters.effect or filters.deprecated == "yes":
        # The index has neither field. If few operations match, pass their ids, or the limit on hits could cut them.
        rows = served.rows(query.with_only_columns(versions.c.api, operations.c.name).limit(_MOST_LISTED + 1))
        if len(rows) <= _MOST_LISTED:
            required["id"] = [f"{api}/{name}" for api, name in rows]
    return required
