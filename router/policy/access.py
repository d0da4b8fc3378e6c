"""What a caller may discover of an earlier revision."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

from router.catalog import Entry, Revision
from router.catalog.lookup import resolve, successors, unknown
from router.exact import exactjson
from router.model.caller import Caller
from router.model.errors import Denied, RouterError, UnknownOperation
from router.model.governance import Decision
from router.model.results import Operation
from router.model.vocabulary import Capability
from router.policy import entities
from router.policy.engine import OUT_OF_RANGE, Policy, policy_of

_STRICTEST_FIRST = ("hidden", "denied", "needs_approval", "allowed")


class CallerAccess:
    def __init__(self, revision: Revision, caller: Caller, environment: str, *, draft: Policy | None = None) -> None:
        """With `draft`, by those rules and not the revision's."""
        self.revision = revision
        self.policy = draft or policy_of(revision, environment)
        self.caller = caller
        self.environment = environment
        # Likenesses depend on what the rules read, so a draft cannot share the revision's.
        self._kept: dict[str, Any] = {} if draft else revision.derived(f"access {environment}", dict)

    def sees(self, operation: Operation) -> bool:
        """For an operation as this revision serves it."""
        return self.sees_id(operation.id, lambda: operation)

    def sees_id(self, operation_id: str, read: Callable[[], Operation]) -> bool:
        """The same, for one that costs something to read."""
        if self.policy.hides_nothing:
            return True
        if (likeness := self._kept.get(operation_id)) is None:
            likeness = self._kept[operation_id] = self._likeness(read())
        return self.policy.discovers(self._viewer, likeness)

    def sees_entry(self, entry: Entry) -> bool:
        if self.policy.hides_nothing:
            return True
        return all(self.policy.discovers(self._viewer, likeness) for _, likeness in self._entities(entry))

    def decide(self, entry: Entry, facts: Mapping[str, Any]) -> Decision:
        try:
            principal = exactjson.dumps(entities.principal(self.caller))
        except ValueError:
            return OUT_OF_RANGE
        decisions = [self.policy.decide(principal, resource, facts) for resource, _ in self._entities(entry)]
        return min(decisions, key=lambda decision: _STRICTEST_FIRST.index(decision.verdict))

    def look_up(self, name: str) -> Entry | Capability:
        """It may be hidden. An error suggests nothing that is."""
        try:
            return resolve(self.revision, name, self.sees)
        except UnknownOperation:
            if self.policy.is_missing and self.revision.number:
                raise self.refusal(name) from None
            raise

    def resolve(self, name: str) -> Entry | Capability:
        target = self.look_up(name)
        if isinstance(target, Entry) and not self.sees_entry(target):
            raise self.refusal(name)
        return target

    def refusal(self, name: str) -> RouterError:
        """The same for what is hidden as for what does not exist."""
        if self.policy.is_missing:
            return Denied("Nothing is permitted, since no policy is loaded.", hint="Run `router policy load FILE`.")
        return unknown(self.revision, name, self.sees)

    def successor(self, entry: Entry) -> str | None:
        return next((one.operation.id for one in successors(self.revision, entry) if self.sees_entry(one)), None)

    def providers(self, capability: str) -> list[Entry]:
        return [entry for entry in self.revision.providers(capability) if self.sees_entry(entry)]

    def apis(self) -> list[str]:
        """Those with an operation that it sees. The first use in a revision reads every API's manifest."""
        if "apis" not in self._kept:
            self._kept["apis"] = lru_cache(maxsize=256)(partial(_apis_seen, self.policy, self._likenesses()))
        return self._kept["apis"](self._viewer)  # type: ignore[no-any-return]

    @cached_property
    def _viewer(self) -> bytes:
        return self.policy.principal_key(self.caller)

    def _entities(self, entry: Entry) -> list[tuple[bytes, bytes]]:
        """Each of its forms in full, and its likeness."""
        key, vocabulary = f"{entry.operation.id} {entry.version.id}", self.revision.vocabulary
        if (found := self._kept.get(key)) is None:
            found = self._kept[key] = [
                (
                    exactjson.dumps(entities.resource(one, entry.config, vocabulary)),
                    self.policy.likeness(one, entry.config, vocabulary),
                )
                for one in self._forms(entry)
            ]
        return found

    def _forms(self, entry: Entry) -> list[Operation]:
        """A pinned operation is judged as it is today too, or its old path or state would get round a rule."""
        served = self.revision.entry(entry.operation.id) if entry.today else None
        return [entry.operation, served.operation] if served else [entry.operation]

    def _likenesses(self) -> dict[str, set[bytes]]:
        found = defaultdict(set)
        # Most operations of an API share their configuration, and most rules read nothing that tells them apart.
        for operation in self.revision.operations() if self.policy.tells_apart else self.revision.representatives():
            found[operation.api].add(self._likeness(operation))
        return found

    def _likeness(self, operation: Operation) -> bytes:
        return self.policy.likeness(operation, self.revision.config(operation), self.revision.vocabulary)


def _apis_seen(policy: Policy, likenesses: Mapping[str, set[bytes]], viewer: bytes) -> list[str]:
    return [api for api, found in likenesses.items() if any(policy.discovers(viewer, one) for one in found)]


class PastRevisionAccess(CallerAccess):
    """By today's rules, and as a pinned id is judged: an API that was reclassified since is hidden in the past too."""

    def __init__(self, revision: Revision, today: CallerAccess, environment: str) -> None:
        super().__init__(revision, today.caller, environment, draft=today.policy)
        self._today = today

    def sees_id(self, operation_id: str, read: Callable[[], Operation]) -> bool:
        if self.policy.hides_nothing:
            return True
        if not super().sees_id(operation_id, read):
            return False
        then = read()
        pinned = self._today.revision.entry(f"{then.api}@{then.version}/{operation_id.partition('/')[2]}")
        return pinned is None or self._today.sees_entry(pinned)
