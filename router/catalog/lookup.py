"""From the name that a caller wrote to an operation or a capability."""

from router.catalog.revision import Revision
from router.catalog.versions import Entry
from router.model.errors import UnknownOperation, did_you_mean
from router.model.vocabulary import Capability

_MOST_COMPARED = 2000


def resolve(revision: Revision, name: str) -> Entry | Capability:
    """An operation's id has a slash; a capability's name has none. Raises UnknownOperation."""
    if not isinstance(name, str) or not name.isprintable() or len(name) > 400:
        raise UnknownOperation("The name of an operation or capability must be a short text.")
    if found := revision.entry(name) if "/" in name else revision.vocabulary.capability(name):
        return found
    if not revision.number:
        raise UnknownOperation(f"There is no {name!r}: the catalog is empty.", hint="Run `router onboard SPEC` first.")
    api = name.partition("/")[0].partition("@")[0]
    known = [operation.id for operation in revision.operations(api)[:_MOST_COMPARED]]
    near = did_you_mean(name, known if "/" in name else revision.vocabulary.capabilities)
    raise UnknownOperation(f"There is no operation or capability {name!r}.{near}")
