"""`browse`: the catalog by domain and API, for when search fails."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from router.discovery.filtering import ALL_HITS, EligibilityFilter
from router.model.errors import InvalidArguments
from router.model.results import Page
from router.runtime.batches import batches
from router.search.documents import IndexedOperation
from router.search.index import SearchView

_PAGE = 50


def browse(view: SearchView, eligibility: EligibilityFilter, offset: int) -> Page:
    """List one page of domains, APIs or operations, holding only what `find` could return to this caller."""
    if not isinstance(offset, int) or not 0 <= offset < ALL_HITS:
        raise InvalidArguments("`offset` must be a whole number from 0.", hint="Pass the last page's `next_offset`.")
    kind: Literal["domains", "apis", "operations"]
    if "api" in eligibility.required:
        kind, items = "operations", _operations(view, eligibility)
    elif "domain" in eligibility.required:
        kind, items = "apis", _groups(view, eligibility, "api")
    else:
        kind, items = "domains", _groups(view, eligibility, "domain")
    taken = list(islice(items, offset, offset + _PAGE + 1))
    return Page(kind=kind, items=dict(taken[:_PAGE]), next_offset=offset + _PAGE if len(taken) > _PAGE else None)


def _operations(view: SearchView, eligibility: EligibilityFilter) -> Iterator[tuple[str, str]]:
    found = sorted(view.lexical.best((), {}, eligibility.required, ALL_HITS), key=lambda hit: hit.key)
    return ((hit.id, hit.profile.operation.summary) for hit in _eligible(found, eligibility))


def _groups(view: SearchView, eligibility: EligibilityFilter, kind: str) -> Iterator[tuple[str, str]]:
    """Yield the name and a short description of each domain or API that has an eligible operation."""
    for name in view.lexical.facet_values(kind, eligibility.required):
        within = {**eligibility.scope(), kind: [name]}
        if kind == "api" and name not in eligibility.scope().get("api", [name]):
            continue
        # The first few hits usually settle it, so the rest are fetched only if they do not.
        if any(next(_eligible(view.lexical.best((), {}, within, count), eligibility), None) for count in (5, ALL_HITS)):
            concept = view.linker.vocabulary.concept(name, "domain")
            version = view.revision.version(name)
            about = version.title if kind == "api" and version else ", ".join(concept.labels[:4] if concept else ())
            yield name, about


def _eligible(operations: list[IndexedOperation], eligibility: EligibilityFilter) -> Iterator[IndexedOperation]:
    for batch in batches(operations, _PAGE):
        yield from eligibility.filter(batch)
