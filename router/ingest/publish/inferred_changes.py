"""Describes and rates the changes to a manifest's inferred entries."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from router.catalog.versions import bound_name
from router.exact import exactjson
from router.model.changes import INFERRED_GROUPS, Change, Level
from router.openapi import OperationSpec

_NEVER_SAFE = ("effect", "facts", "provides")
"""These decide what may be repeated, what policy sees of a payment, and what answers for a capability."""


@dataclass(frozen=True)
class ManifestKeys:
    """The keys of one operation or of the whole API, with the evidence for those that were inferred."""

    keys: Mapping[str, Any]
    evidence: Mapping[str, str]

    def value(self, key: str) -> Any:
        name, _, member = key.partition(".")
        return self.keys.get(name, {}).get(member) if member else self.keys.get(name)

    def without(self, keys: Collection[str]) -> dict[str, Any]:
        """Return the entry's keys without these keys and members."""
        rest = {name: value for name, value in self.keys.items() if name not in keys}
        for name, _, member in (key.partition(".") for key in keys):
            if member and name in rest:
                rest[name] = {other: value for other, value in rest[name].items() if other != member}
                if not rest[name]:
                    del rest[name]
        return rest


@dataclass(frozen=True)
class Additions:
    """The operations that a version adds to a served API, and those that it keeps."""

    addresses: Collection[str] = ()
    names: Collection[str] = ()
    """The added operations, as `needs` names them."""
    kept: Collection[OperationSpec] = ()

    def account_for(self, operation: str | None, key: str, was: Any, now: Any) -> bool:
        """Say whether a change to an entry affects only the added operations."""
        name, _, member = key.partition(".")
        if name in _NEVER_SAFE or not self.addresses or now is None:
            return False
        if operation in self.addresses:
            return True
        if name == "needs" and member:
            return [need for need in now if need["source"] not in self.names] == list(was or ())
        if operation is None and was is None and name == "bind":
            return not any(bound_name(kept, member) for kept in self.kept)
        return operation is None and was is None and name == "personal"


def group_of(key: str) -> str:
    """Return the heading under which a reviewer reads an inferred entry."""
    return INFERRED_GROUPS.get(key.partition(".")[0], INFERRED_GROUPS["bind"])


def inferred_changes(
    operation: str | None, before: ManifestKeys, after: ManifestKeys, additions: Additions
) -> Iterator[Change]:
    """Yield a change for each entry that is inferred on either side and has another value. Evidence is not compared."""
    for key in sorted(before.evidence.keys() | after.evidence.keys()):
        was, now = before.value(key), after.value(key)
        if was == now:
            continue
        name = key.partition(".")[0]
        level: Level = "safe" if additions.account_for(operation, key, was, now) else "review"
        message = f"`{key}` is {'removed' if now is None else exactjson.text(now)}"
        yield Change(
            level="breaking" if name == "provides" and now is None else level,
            operation=operation,
            message=f"{message}." if was is None else f"{message}, and was {exactjson.text(was)}.",
            inferred=group_of(key),
            evidence=after.evidence.get(key, "It is no longer inferred." if now is None else "It is now written."),
        )
