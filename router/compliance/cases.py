"""Decides a recorded call again, under a given revision and policy. Replay and simulation share this."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from router.catalog import Entry, Revision
from router.compliance.listing import Revealed
from router.compliance.reports import pinned_operation
from router.controls.run_memory import PastRuns
from router.gateway.preparation import prepare
from router.model.call_context import CallContext
from router.model.caller import Caller
from router.model.compliance import Finding
from router.model.errors import Denied, RouterError
from router.policy import CallerAccess, Policy
from router.privacy import classes_in

ERASED = "its personal values were erased"
GONE = Finding(result="absent", why="the catalog no longer has the operation")
NO_FACTS = Finding(result="unknown", why="the facts that the policy needs were not recorded")


def recorded_finding(decision: Mapping[str, Any]) -> Finding:
    return Finding(result=decision["verdict"], rules=tuple(decision["rules"]), why=decision["reason"])


def why_caller_unknown(record: Revealed) -> str | None:
    """Return why the record's caller cannot be reconstructed, or None if it can."""
    if record.erased:
        return ERASED
    return "the caller's attributes were not recorded" if (record.personal or {}).get("attributes") is None else None


@dataclass(frozen=True)
class RecordedCall:
    """One audit record, with the revision that it was decided under."""

    record: Revealed
    then: Revision
    environment: str
    past_runs: PastRuns

    @cached_property
    def caller(self) -> Caller:
        record, roles = self.record, set(self.record.details.get("roles", ()))
        return Caller(agent=record.agent or "", user=record.user, roles=roles, attributes=self._personal["attributes"])

    def entry(self, revision: Revision, operation: str) -> Entry | None:
        """Look up the operation in a revision. A later one gives the served version, unless the caller pinned one."""
        is_pinned = revision is self.then or "@" in self.record.details.get("requested", "")
        return revision.entry(
            pinned_operation(self.record) if is_pinned and operation == self.record.operation else operation
        )

    def decide(self, policy: Policy, revision: Revision, operation: str) -> Finding:
        if (entry := self.entry(revision, operation)) is None:
            return GONE
        access = CallerAccess(revision, self.caller, self.environment, draft=policy)
        try:
            facts = self._facts(entry, access)
        except Denied as error:
            facts, fallback = None, Finding(result="denied", why=error.message.rstrip("."))
        else:
            fallback = NO_FACTS
        decision = access.decide(entry, facts or {}, self._context(policy, revision))
        # The verdict `hidden` does not depend on facts, so it holds without them.
        return fallback if facts is None and decision.verdict != "hidden" else Finding.of(decision)

    @property
    def _personal(self) -> Mapping[str, Any]:
        return self.record.personal or {}

    def _context(self, policy: Policy, revision: Revision) -> CallContext:
        """Return the recorded context, and work out any part that the rules of that day did not read."""
        recorded = self.record.details.get("context", {})
        context = CallContext(**recorded)
        if policy.reads_run and "apis" not in recorded:
            context |= self.past_runs.before(self.record, revision)
        if policy.reads_carries and "carries" not in recorded:
            context |= CallContext(carries=classes_in(self._personal.get("arguments")))
        return context

    def _facts(self, entry: Entry, access: CallerAccess) -> Mapping[str, Any] | None:
        """Return the recorded facts if the manifest still defines the same ones; otherwise derive them again."""
        if not entry.config.facts:
            return {}
        operation, personal = entry.operation.id, self._personal
        earlier, facts = self.entry(self.then, operation), (personal.get("facts") or {}).get(operation)
        if facts and earlier and earlier.config.facts == entry.config.facts:
            return dict(facts)
        if operation != self.record.operation or not isinstance(arguments := personal.get("arguments"), Mapping):
            return None
        try:
            return prepare(entry, access, arguments, self.record.at, bound=personal.get("bound")).facts
        except Denied:
            raise
        except RouterError:
            return None
