"""What to call in place of a deprecated operation."""

from collections import defaultdict
from collections.abc import Iterator

from router.catalog.revision import Revision
from router.catalog.versions import Entry


def successors(revision: Revision, entry: Entry) -> Iterator[Entry]:
    """Best first: the manifest's `successor`, then its like in an API that supersedes its own."""
    operation, named = entry.operation, entry.terms.successor
    if not (operation.deprecated or entry.terms.sunset or named):
        return iter(())
    ids = [named if "/" in named else f"{operation.api}/{named}"] if named else []
    for api in revision.derived("superseding", lambda: _superseding(revision)).get(operation.api, ()):
        ids.append(f"{api}/{operation.id.partition('/')[2]}")
        alike = (one for one in revision.operations(api) if not set(one.provides).isdisjoint(operation.provides))
        ids += [one.id for one in alike]
        ids += [
            one.id for one in revision.operations(api) if (one.method, one.path) == (operation.method, operation.path)
        ]
    found = (revision.entry(one) for one in ids)
    return (one for one in found if one and not one.operation.deprecated)


def _superseding(revision: Revision) -> dict[str, list[str]]:
    found = defaultdict(list)
    for version in revision.versions():
        if version.manifest.supersedes:
            found[version.manifest.supersedes].append(version.api)
    return dict(found)
