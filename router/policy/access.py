"""What one caller may discover and call in one revision of the catalog."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

from router.catalog import Entry, Revision
from router.catalog.ids import pinned_id
from router.catalog.lookup import resolve, successors, unknown
from router.exact import exactjson
from router.model.call_context import EMPTY_CONTEXT, CallContext
from router.model.caller import Caller
from router.model.errors import Denied, RouterError, UnknownOperation
from router.model.governance import Decision
from router.model.personal import PERSONAL_CLASSES
from router.model.results import Operation
from router.model.vocabulary import Capability
from router.policy import entities
from router.policy.engine import OUT_OF_RANGE, Policy, policy_of

_STRICTEST_FIRST = ("hidden", "denied", "needs_approval", "allowed")


class CallerAccess:
    """One caller's access to one revision under its policy. Every tool looks operations up through this."""

    def __init__(
        self,
        revision: Revision,
        caller: Caller,
        environment: str,
        *,
        draft: Policy | None = None,
        recall: Callable[[Revision], CallContext] | None = None,
        hides_writes: bool = False,
    ) -> None:
        """Judge by the revision's rules, or by those of `draft`. `recall` says what the caller's run has read."""
        self._recall = recall
        self.hides_writes = hides_writes
        """True in a run that may change nothing, whatever policy allows."""
        self.revision = revision
        self.policy = draft or policy_of(revision, environment)
        self.caller = caller
        self.environment = environment
        # Resource keys depend on what the rules read, so a draft cannot share the revision's cache.
        self._cache: dict[str, Any] = {} if draft else revision.derived(f"access {environment}", dict)

    def sees(self, operation: Operation) -> bool:
        """Return whether the caller may discover an operation as this revision serves it."""
        return self.sees_id(operation.id, lambda: operation)

    def sees_id(self, operation_id: str, read: Callable[[], Operation]) -> bool:
        """Do what `sees` does, but call `read` for the operation only if its resource key is not cached."""
        if self.hides_writes and read().effect == "write":
            return False
        if self.policy.hides_nothing:
            return True
        if (resource_key := self._cache.get(operation_id)) is None:
            resource_key = self._cache[operation_id] = self._resource_key(read())
        if not self.policy.discovers(self._principal_key, resource_key):
            return False
        return self._sees_steps(f"steps {operation_id}", read)

    def sees_entry(self, entry: Entry) -> bool:
        """Return whether the caller may discover an entry, which may be pinned to an older version."""
        return not (self.hides_writes and entry.operation.effect == "write") and self.policy_shows(entry)

    def policy_shows(self, entry: Entry) -> bool:
        """Return whether policy lets the caller discover an entry, even if its run does not."""
        if self.policy.hides_nothing:
            return True
        return all(
            self.policy.discovers(self._principal_key, resource_key) for _, resource_key in self._entities(entry)
        ) and self._sees_steps(f"steps {entry.operation.id} {entry.version.id}", lambda: entry.operation)

    def decide(self, entry: Entry, facts: Mapping[str, Any], known: CallContext = EMPTY_CONTEXT) -> Decision:
        """Decide a call with these facts. For a pinned entry, the stricter of its old and present form holds."""
        try:
            principal = exactjson.dumps(entities.principal(self.caller))
        except ValueError:
            return OUT_OF_RANGE
        decisions = [self.policy.decide(principal, resource, facts, known) for resource, _ in self._entities(entry)]
        return min(decisions, key=lambda decision: _STRICTEST_FIRST.index(decision.verdict))

    def customers_issuers(self) -> set[str]:
        """Return the issuers of the APIs that the host says hold the caller's customer."""
        versions = {api: self.revision.version(api) for api in self.caller.customer_apis}
        return {version.manifest.issuer or api for api, version in versions.items() if version}

    def read_so_far(self) -> CallContext:
        """Return what the caller's run has read. The database is asked only if a rule can use the answer."""
        return self._recall(self.revision) if self._recall and self.policy.reads_run else EMPTY_CONTEXT

    def withheld_classes(self, entry: Entry) -> frozenset[str]:
        """Return the personal classes that policy keeps from the caller in this operation's replies."""
        if self.policy.withholds_nothing:
            return frozenset()
        try:
            principal = exactjson.dumps(entities.principal(self.caller))
        except ValueError:
            return frozenset(PERSONAL_CLASSES)
        forms = (self.policy.withheld(principal, resource) for resource, _ in self._entities(entry))
        return frozenset[str]().union(*forms)

    def look_up(self, name: str) -> Entry | Capability:
        """Look up an operation or capability, even a hidden one. Suggestions in the error name only visible ones."""
        try:
            return resolve(self.revision, name, self.sees)
        except UnknownOperation:
            if self.policy.is_missing and self.revision.number:
                raise self.refusal(name) from None
            raise

    def resolve(self, name: str) -> Entry | Capability:
        """Look up an operation or capability, and refuse an operation that is hidden from the caller."""
        target = self.look_up(name)
        if isinstance(target, Entry) and not self.sees_entry(target):
            raise self.refusal(name)
        return target

    def refusal(self, name: str) -> RouterError:
        """Return the error for a name, which is the same for what is hidden as for what does not exist."""
        if self.policy.is_missing:
            return Denied("Nothing is permitted, since no policy is loaded.", hint="Run `router policy load FILE`.")
        return unknown(self.revision, name, self.sees)

    def successor(self, entry: Entry) -> str | None:
        return next((newer.operation.id for newer in successors(self.revision, entry) if self.sees_entry(newer)), None)

    def providers(self, capability: str) -> list[Entry]:
        return [entry for entry in self.revision.providers(capability) if self.sees_entry(entry)]

    def apis(self) -> list[str]:
        """Return the APIs with a visible operation. The first use in a revision reads every API's manifest."""
        if "apis" not in self._cache:
            self._cache["apis"] = lru_cache(maxsize=256)(partial(_apis_seen, self.policy, self._resource_keys_by_api()))
        return self._cache["apis"](self._principal_key)  # type: ignore[no-any-return]

    @cached_property
    def _principal_key(self) -> bytes:
        return self.policy.principal_key(self.caller)

    def _sees_steps(self, key: str, read: Callable[[], Operation]) -> bool:
        """Return whether the caller may discover all that a workflow calls. Nobody may discover a step that is gone."""
        if (steps := self._cache.get(key)) is None:
            steps = self._cache[key] = tuple(self.revision.steps_of(read()).values())
        return all(
            step and all(self.policy.discovers(self._principal_key, form) for _, form in self._entities(step))
            for step in steps
        )

    def _entities(self, entry: Entry) -> list[tuple[bytes, bytes]]:
        """Return the full Cedar entity and the resource key of each form of the entry."""
        key, vocabulary = f"{entry.operation.id} {entry.version.id}", self.revision.vocabulary
        if (found := self._cache.get(key)) is None:
            found = self._cache[key] = [
                (
                    exactjson.dumps(entities.resource(form, entry.config, vocabulary)),
                    self.policy.resource_key(form, entry.config, vocabulary),
                )
                for form in self._forms(entry)
            ]
        return found

    def _forms(self, entry: Entry) -> list[Operation]:
        """A pinned operation is judged as it is today too, or its old path or state would get round a rule."""
        served = self.revision.entry(entry.operation.id) if entry.today else None
        return [entry.operation, served.operation] if served else [entry.operation]

    def _resource_keys_by_api(self) -> dict[str, set[bytes]]:
        found = defaultdict(set)
        # Most operations of an API share their configuration, and most rules read nothing that tells them apart.
        for operation in (
            self.revision.operations() if self.policy.discovery_reads_names else self.revision.representatives()
        ):
            found[operation.api].add(self._resource_key(operation))
        return found

    def _resource_key(self, operation: Operation) -> bytes:
        return self.policy.resource_key(operation, self.revision.config(operation), self.revision.vocabulary)


class PastRevisionAccess(CallerAccess):
    """A caller's access to an earlier revision, by today's rules. An API hidden since is hidden in the past too."""

    def __init__(self, revision: Revision, today: CallerAccess, environment: str) -> None:
        super().__init__(revision, today.caller, environment, draft=today.policy, hides_writes=today.hides_writes)
        self._today = today

    def sees_id(self, operation_id: str, read: Callable[[], Operation]) -> bool:
        if not super().sees_id(operation_id, read):
            return False
        if self.policy.hides_nothing:
            return True
        then = read()
        steps = (step.operation for step in self.revision.steps_of(then).values() if step)
        return all(map(self._is_visible_today, [then, *steps]))

    def _is_visible_today(self, then: Operation) -> bool:
        pinned = self._today.revision.entry(pinned_id(then.id, then.version))
        return pinned is None or self._today.sees_entry(pinned)


def _apis_seen(policy: Policy, resource_keys: Mapping[str, set[bytes]], principal_key: bytes) -> list[str]:
    return [api for api, keys in resource_keys.items() if any(policy.discovers(principal_key, key) for key in keys)]
