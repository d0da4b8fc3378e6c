"""Operations by their words and facets, a page at a time."""

from typing import Any

from sqlalchemy import Select

from router.catalog.versions import OPERATION_COLUMNS, operation_of
from router.facade.inventory.served import PAGE, Served
from router.meaning import words
from router.model.errors import InvalidArguments
from router.model.inventory import InventoryFilters, Paged
from router.model.results import Operation
from router.store.tables import memberships, operations, versions

_MOST_RANKED = 5000


def search(served: Served, filters: InventoryFilters, *, offset: int = 0) -> Paged[Operation]:
    """Operations that have every word of the text, best first; without text, in the catalog's order."""
    check_text(*vars(filters).values())
    query = served.select(*OPERATION_COLUMNS, versions.c.api, versions.c.number).join(operations)
    if filters.api:
        query = query.where(operations.c.version_id == served.revision.require(filters.api).id)
    if filters.effect:
        query = query.where(operations.c.effect == filters.effect)
    if filters.deprecated:
        query = query.where(operations.c.deprecated == (filters.deprecated == "yes"))
    if filters.text.strip() or filters.domain or filters.delivers or filters.supports:
        return _ranked(served, filters, query, offset)
    rows, total = served.page(query.order_by(memberships.c.api, operations.c.name), offset, PAGE)
    found = [operation_of(row, row.api, row.number) for row in rows]
    return Paged(found, offset, PAGE, offset + PAGE < total, total)


def check_text(*texts: str) -> None:
    if any(len(text) > 400 or not " ".join(text.split()).isprintable() for text in texts):
        raise InvalidArguments("A search is at most 400 printable characters.", hint="Use a few plain words.")


def _ranked(served: Served, filters: InventoryFilters, query: Select[Any], offset: int) -> Paged[Operation]:
    stems = set(words.terms(filters.text))
    if not served.revision.number or (filters.text.strip() and not stems):
        return Paged([], offset, PAGE, False, 0)
    lexicon, required = served.services.index.view().lexical, _facets(served, filters, query)
    for count in (min(4 * (offset + PAGE), _MOST_RANKED), _MOST_RANKED):
        hits = lexicon.best(sorted(stems), {}, required, count)
        matches = (hit.profile.operation for hit in hits if stems <= hit.terms.keys())
        found = [one for one in matches if _passes(one, filters)]
        # Beside a facet the words only rank, so hits without any of them come last.
        ended = len(hits) < count or bool(stems and stems.isdisjoint(hits[-1].terms))
        if (more := len(found) > offset + PAGE) or ended:
            break
    total = len(found) if ended else None
    return Paged(found[offset : offset + PAGE], offset, PAGE, more, total, cut=not (more or ended))


def _facets(served: Served, filters: InventoryFilters, query: Select[Any]) -> dict[str, list[str]]:
    vocabulary = served.revision.vocabulary
    required = {kind: [name] for kind in ("api", "delivers", "supports") if (name := getattr(filters, kind))}
    if filters.domain:
        required["domain"] = vocabulary.family(filters.domain)
    if filters.effect or filters.deprecated == "yes":
        # The index knows neither. Rare operations are named to it, or they could lie beyond the bound.
        rows = served.rows(query.with_only_columns(versions.c.api, operations.c.name).limit(_MOST_RANKED + 1))
        if len(rows) <= _MOST_RANKED:
            required["id"] = [f"{api}/{name}" for api, name in rows]
    return required


def _passes(operation: Operation, filters: InventoryFilters) -> bool:
    deprecated = "yes" if operation.deprecated else "no"
    return filters.effect in ("", operation.effect) and filters.deprecated in ("", deprecated)
