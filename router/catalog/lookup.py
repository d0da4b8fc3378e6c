"""Looks up an operation or capability by the name that a caller wrote, and finds a deprecated one's successors."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from router.catalog.revision import Revision
from router.catalog.versions import Entry
from router.model.errors import UnknownOperation, did_you_mean
from router.model.results import Operation
from router.model.vocabulary import Capability

_MOST_COMPARED = 2000
Sees = Callable[[Operation], bool]


def resolve(revision: Revision, name: str, sees: Sees = lambda _: True) -> Entry | Capability:
    """Look up an operation's id, which has a slash, or a capability's name. Raises UnknownOperation.

    Even a hidden operation is found. `sees` limits only what the error may suggest.
    """
    if not isinstance(name, str) or not name.isprintable() or len(name) > 400:
        raise UnknownOperation("The name of an operation or capability must be a short text.")
    if found := revision.entry(name) if "/" in name else revision.vocabulary.capability(name):
        return found
    raise unknown(revision, name, sees)


def unknown(revision: Revision, name: str, sees: Sees) -> UnknownOperation:
    """Return the error for an unknown name. It is the same for a hidden operation as for one that does not exist."""
    if not revision.number:
        return UnknownOperation(f"There is no {name!r}: the catalog is empty.", hint="Run `router onboard SPEC` first.")
    api = name.partition("/")[0].partition("@")[0]
    known = [operation.id for operation in revision.operations(api)[:_MOST_COMPARED] if sees(operation)]
    near = did_you_mean(name, known if "/" in name else revision.vocabulary.capabilities)
    return UnknownOperation(f"There is no operation or capability {name!r}.{near}")


def successors(revision: Revision, entry: Entry) -> Iterator[Entry]:
    """Yield replacements, best first: the manifest's `successor`, then matches in an API that supersedes this one."""
    ends = entry.config.sunset
    if not (entry.operation.deprecated or ends or entry.config.successor):
        return
    for other in filter(None, map(revision.entry, _candidates(revision, entry))):
        ends_no_later = ends and other.config.sunset and other.config.sunset <= ends
        if not (other.operation.deprecated or ends_no_later or other.operation.id == entry.operation.id):
            yield other


def _candidates(revision: Revision, entry: Entry) -> Iterator[str]:
    operation = entry.operation
    if named := entry.config.successor:
        yield named if "/" in named else f"{operation.api}/{named}"
    for api in revision.derived("superseding", lambda: _superseding(revision)).get(operation.api, ()):
        yield f"{api}/{operation.id.partition('/')[2]}"
        newer = revision.derived(f"operations/{api}", partial(revision.operations, api))
        yield from (op.id for op in newer if not set(op.provides).isdisjoint(operation.provides))
        yield from (op.id for op in newer if (op.method, op.path) == (operation.method, operation.path))


def _superseding(revision: Revision) -> dict[str, list[str]]:
    found = defaultdict(list)
    for version in revision.versions():
        if version.manifest.supersedes:
            found[version.manifest.supersedes].append(version.api)
    return dict(found)
