"""What to call in place of a deprecated operation."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from router.catalog.revision import Revision
from router.catalog.versions import Entry


def successors(revision: Revision, entry: Entry) -> Iterator[Entry]:
    """Best first: the manifest's `successor`, then its like in an API that supersedes its own."""
    ends = entry.terms.sunset
    if not (entry.operation.deprecated or ends or entry.terms.successor):
        return
    for one in filter(None, map(revision.entry, _candidates(revision, entry))):
        ends_no_later = ends and one.terms.sunset and one.terms.sunset <= ends
        if not (one.operation.deprecated or ends_no_later or one.operation.id == entry.operation.id):
            yield one


def _candidates(revision: Revision, entry: Entry) -> Iterator[str]:
    operation = entry.operation
    if named := entry.terms.successor:
        yield named if "/" in named else f"{operation.api}/{named}"
    for api in revision.derived("superseding", lambda: _superseding(revision)).get(operation.api, ()):
        yield f"{api}/{operation.id.partition('/')[2]}"
        newer = revision.derived(f"operations/{api}", partial(revision.operations, api))
        yield from (one.id for one in newer if not set(one.provides).isdisjoint(operation.provides))
        yield from (one.id for one in newer if (one.method, one.path) == (operation.method, operation.path))


def _superseding(revision: Revision) -> dict[str, list[str]]:
    found = defaultdict(list)
    for version in revision.versions():
        if version.manifest.supersedes:
            found[version.manifest.supersedes].append(version.api)
    return dict(found)
