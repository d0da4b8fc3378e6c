"""The part of a revision that one caller may discover."""

from collections import defaultdict
from functools import cached_property

from router.catalog import Entry, Revision
from router.catalog.lookup import resolve, unknown
from router.model.caller import Caller
from router.model.errors import Denied, RouterError
from router.model.results import Operation
from router.model.vocabulary import Capability
from router.policy.engine import policy_of


class Sight:
    def __init__(self, revision: Revision, caller: Caller, environment: str) -> None:
        self.revision = revision
        self.policy = policy_of(revision, environment)
        self.caller = caller

    def sees(self, operation: Operation) -> bool:
        """For an operation as this revision serves it."""
        return self.policy.hides_nothing or self.policy.discovers(self._viewer, self._likeness(operation))

    def sees_entry(self, entry: Entry) -> bool:
        if self.policy.hides_nothing:
            return True
        likeness = self.policy.likeness(entry.operation, entry.terms, self.revision.vocabulary)
        return self.policy.discovers(self._viewer, likeness)

    def resolve(self, name: str) -> Entry | Capability:
        target = resolve(self.revision, name, self.sees)
        if isinstance(target, Entry) and not self.sees_entry(target):
            raise self.refusal(name)
        return target

    def refusal(self, name: str) -> RouterError:
        """For something that exists, and is hidden."""
        if self.policy.is_missing:
            return Denied("Nothing is permitted, since no policy is loaded.", hint="Run `router policy load FILE`.")
        return unknown(self.revision, name, self.sees)

    def providers(self, capability: str) -> list[Entry]:
        return [entry for entry in self.revision.providers(capability) if self.sees_entry(entry)]

    def apis(self) -> list[str]:
        """Those with an operation that it sees. The first use in a revision reads the whole catalog."""
        kinds = self.revision.derived("likenesses", self._likenesses)
        return [api for api, found in kinds.items() if any(self.policy.discovers(self._viewer, one) for one in found)]

    @cached_property
    def _viewer(self) -> bytes:
        return self.policy.viewer(self.caller)

    def _likenesses(self) -> dict[str, set[bytes]]:
        found = defaultdict(set)
        for operation in self.revision.operations():
            found[operation.api].add(self._likeness(operation))
        return found

    def _likeness(self, operation: Operation) -> bytes:
        return self.policy.likeness(operation, self.revision.terms(operation), self.revision.vocabulary)
