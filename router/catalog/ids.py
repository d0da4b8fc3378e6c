"""Operation ids: assigned once, kept across versions, and never reused."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from router.exact.text import without_accents
from router.model.results import Operation
from router.openapi import OperationSpec

_LONGEST = 100


@dataclass(frozen=True, slots=True)
class OperationIdentity:
    """The fields by which an operation is recognised in a later version."""

    method: str
    path: str
    key: str
    spec_id: str | None


_MATCHES: tuple[Callable[[OperationIdentity], Hashable], ...] = (
    lambda op: (op.method, op.path),
    lambda op: op.key,
    # An operation may move or change its method. One that did both is taken to be another.
    lambda op: op.spec_id and (op.spec_id, op.method),
    lambda op: op.spec_id and (op.spec_id, op.key.removeprefix(op.method)),
)


def identity_of(operation: OperationSpec) -> OperationIdentity:
    return OperationIdentity(operation.method, operation.path, operation.key, operation.operation_id)


def address_of(operation: Operation | OperationSpec | OperationIdentity) -> str:
    """Return `METHOD path`, which is how a stored manifest and a diff name an operation."""
    return f"{operation.method} {operation.path}"


def pinned_id(operation_id: str, version: int) -> str:
    """Return an operation's id pinned to one version of its API, as in `api@3/name`."""
    return operation_id.replace("/", f"@{version}/", 1)


def first_names(operations: Sequence[OperationIdentity]) -> list[str]:
    """Return the names that these operations get in an API's first version."""
    return assign(operations, {}, {})[0]


def assign(
    new: Sequence[OperationIdentity], known: dict[str, OperationIdentity], aliases: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Return a name for each new operation, and any new aliases. `known` has every name ever given, newest first."""
    names: dict[int, str] = {}
    free = dict(known)
    for match in _MATCHES:
        by_key = {match(identity): name for name, identity in reversed(free.items())}
        for index, identity in enumerate(new):
            key = match(identity)
            if index not in names and key is not None and key in by_key:
                names[index] = by_key.pop(key)
                del free[names[index]]

    matched, taken = set(names), {*known, *aliases}
    # Authors' own ids come first, so that a name made from a path never displaces one.
    for index in sorted(set(range(len(new))) - matched, key=lambda i: (not new[i].spec_id, i)):
        names[index] = _unused(new[index], taken)
        taken.add(names[index])

    added = {}
    for index in sorted(matched):
        alias = _slug(new[index].spec_id or "")
        if alias and alias not in taken:
            added[alias] = names[index]
            taken.add(alias)
    return [names[index] for index in range(len(new))], added


def _unused(identity: OperationIdentity, taken: set[str]) -> str:
    from_path = _slug(f"{identity.method.lower()} {identity.path.replace('{', 'by ')}")
    own = _slug(identity.spec_id or "")
    name = base = own if own and own not in taken else from_path
    count = 1
    while name in taken:
        count += 1
        name = f"{base}_{count}"
    return name


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", without_accents(text)).strip("_.")[:_LONGEST]
