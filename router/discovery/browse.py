"""`browse`: the catalog by domain and API, for when search fails."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from router.discovery.filtering import ALL_HITS, EligibilityFilter
from router.model.errors import InvalidArguments
from router.model.results import Page
from router.search.documents import IndexedOperation
from router.search.index import SearchView

_PAGE = 50


def browse(view: SearchView, gate: EligibilityFilter, offset: int) -> Page:
    """Lists only what `find` could return to this caller."""
    if not isinstance(offset, int) or not 0 <= offset < ALL_HITS:
        raise InvalidArguments("`offset` must be a whole number from 0.", hint="Pass the last page's `next_offset`.")
    kind: Literal["domains", "apis", "operations"]
    if "api" in gate.required:
        kind, items = "operations", _operations(view, gate)
    elif "domain" in gate.required:
        kind, items = "apis", _groups(view, gate, "api")
    else:
        kind, items = "domains", _groups(view, gate, "domain")
    taken = list(islice(items, offset, offset + _PAGE + 1))
    return Page(kind=kind, items=dict(taken[:_PAGE]), next_offset=offset + _PAGE if len(taken) > _PAGE else None)


def _operations(view: SearchView, gate: EligibilityFilter) -> Iterator[tuple[str, str]]:
    found = sorted(view.lexical.best((), {}, gate.required, ALL_HITS), key=lambda one: one.key)
    return ((one.id, one.profile.operation.summary) for one in _eligible(found, gate))


def _groups(view: SearchView, gate: EligibilityFilter, kind: str) -> Iterator[tuple[str, str]]:
    for name in view.lexical.facet_values(kind, gate.required):
        within = {**gate.scope(), kind: [name]}
        if kind == "api" and name not in gate.scope().get("api", [name]):
            continue
        if any(next(_eligible(view.lexical.best((), {}, within, count), gate), None) for count in (5, ALL_HITS)):
            concept, version = view.linker.vocabulary.concept(name, "domain"), view.revision.version(name)
            about = version.title if kind == "api" and version else ", ".join(concept.labels[:4] if concept else ())
            yield name, about


def _eligible(operations: list[IndexedOperation], gate: EligibilityFilter) -> Iterator[IndexedOperation]:
    for start in range(0, len(operations), _PAGE):
        yield from gate.filter(operations[start : start + _PAGE])
