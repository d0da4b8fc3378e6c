"""From the name that a caller wrote to an operation or a capability."""

from collections.abc import Callable

from router.catalog.revision import Revision
from router.catalog.versions import Entry
from router.model.errors import UnknownOperation, did_you_mean
from router.model.results import Operation
from router.model.vocabulary import Capability

_MOST_COMPARED = 2000
Sees = Callable[[Operation], bool]


def resolve(revision: Revision, name: str, sees: Sees = lambda _: True) -> Entry | Capability:
    """An operation's id has a slash; a capability's name has none. Raises UnknownOperation.

    `sees` limits what the error may suggest.
    """
    if not isinstance(name, str) or not name.isprintable() or len(name) > 400:
        raise UnknownOperation("The name of an operation or capability must be a short text.")
    if found := revision.entry(name) if "/" in name else revision.vocabulary.capability(name):
        return found
    raise unknown(revision, name, sees)


def unknown(revision: Revision, name: str, sees: Sees) -> UnknownOperation:
    """The same for a hidden operation as for one that does not exist."""
    if not revision.number:
        return UnknownOperation(f"There is no {name!r}: the catalog is empty.", hint="Run `router onboard SPEC` first.")
    api = name.partition("/")[0].partition("@")[0]
    known = [operation.id for operation in revision.operations(api)[:_MOST_COMPARED] if sees(operation)]
    near = did_you_mean(name, known if "/" in name else revision.vocabulary.capabilities)
    return UnknownOperation(f"There is no operation or capability {name!r}.{near}")
