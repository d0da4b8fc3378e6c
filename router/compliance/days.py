"""Eligibility and the choice of provider, as one revision decides them on one day. Nothing is ranked or sent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from router.catalog import Entry, Revision
from router.compliance.cases import GONE, Case
from router.controls.suspensions import Suspended
from router.discovery.filtering import expand
from router.gateway.choosing import Offer, choose, offer_of
from router.gateway.preparation import why_unavailable
from router.graph import eligibility
from router.meaning.linker import linker_for
from router.meaning.tagging import tag_api
from router.model.cards import Profile
from router.model.compliance import Finding
from router.model.errors import InvalidArguments
from router.model.options import checked
from router.model.results import Operation
from router.policy import CallerAccess, PastRevisionAccess, policy_of

ELIGIBLE = Finding(result="eligible")
HIDDEN = Finding(result="hidden")
NO_PROVIDER = Finding(result="none", why="no provider is both allowed and within the call's limits")


def ineligible(why: str) -> Finding:
    return Finding(result="ineligible", why=why)


@dataclass(frozen=True, kw_only=True)
class ReplayContext:
    case: Case
    revision: Revision
    date: date
    suspended: Suspended
    exchange_rates: Mapping[str, Decimal]
    seen_from: Revision | None = None
    """For a find that looked back at `revision`, the one whose policy was in force."""

    def policy(self, operation: str) -> Finding:
        return self.case.decide(policy_of(self.revision, self.case.environment), self.revision, operation)

    def eligibility(self, operation: str) -> Finding:
        if (entry := self.case.entry(self.revision, operation)) is None:
            return GONE
        if cause := why_unavailable(entry, self.case.environment, self.date):
            return ineligible(cause)
        return ineligible("suspended") if self._is_suspended(operation) else ELIGIBLE

    def candidates(self, operations: Collection[str]) -> dict[str, Finding]:
        """A find's filter, over the operations that it met."""
        details, profiles = self.case.record.details, self._profiles(operations)
        try:
            required = expand(details.get("constraints", {}), self.revision)
        except InvalidArguments as error:
            return dict.fromkeys(operations, Finding(result="unknown", why=error.message))
        constraints = eligibility.Constraints(
            environment=self.case.environment,
            today=self.date,
            required=required,
            include_deprecated=details.get("include_deprecated", False),
        )
        unmet = {name: "suspended" for name in operations if self._is_suspended(name)}
        unmet |= eligibility.ineligible(profiles, constraints, self.revision.vocabulary)
        sees, found = self._sees(), dict.fromkeys(operations, GONE)
        for operation in (profile.operation for profile in profiles):
            why = unmet.get(operation.id)
            found[operation.id] = HIDDEN if not sees(operation) else ineligible(why) if why else ELIGIBLE
        return found

    def provider(self, names: Sequence[str], verdicts: Mapping[str, Finding]) -> Finding:
        """The first choice that is let through. `verdicts` are those that other records of the call give."""
        details = self.case.record.details
        measured = {offer["operation"]: offer for offer in details["offers"]}
        entries = filter(None, (self.case.entry(self.revision, name) for name in names))
        offers = [_offer(entry, measured.get(entry.operation.id)) for entry in entries]
        options = {name: float(one) if isinstance(one, Decimal) else one for name, one in details["options"].items()}
        for place in choose(offers, checked(options), self.exchange_rates):
            if place.within_limits and self.eligibility(place.operation) == ELIGIBLE:
                verdict = verdicts.get(place.operation) or self.policy(place.operation)
                if verdict.result == "unknown":
                    return replace(verdict, why=f"{place.operation} comes first, and {verdict.why}")
                if verdict.result in ("allowed", "needs_approval"):
                    return Finding(result=place.operation, why=place.why)
        return NO_PROVIDER

    def _sees(self) -> Callable[[Operation], bool]:
        """A look back shows only what the later policy lets the caller see both as it was and as a pinned id."""
        caller, environment = self.case.caller, self.case.environment
        later = CallerAccess(self.seen_from or self.revision, caller, environment)
        if later.revision.number == self.revision.number:
            return later.sees
        return PastRevisionAccess(self.revision, later, environment).sees

    def _is_suspended(self, operation: str) -> bool:
        names = [("agent", self.case.record.agent), ("api", operation.partition("/")[0]), ("operation", operation)]
        return any(name in self.suspended for name in names)

    def _profiles(self, operations: Collection[str]) -> list[Profile]:
        revision, linker = self.revision, linker_for(self.revision)
        versions = filter(None, map(revision.version, {name.partition("/")[0] for name in operations}))
        readings = (
            one for version in versions for one in tag_api(version, revision.listings(version), linker).operations
        )
        return [one.profile for one in readings if one.profile.operation.id in operations]


def _offer(entry: Entry, measured: Mapping[str, Any] | None) -> Offer:
    """What is declared comes from the revision, and what was measured from the record."""
    if measured is None:
        return offer_of(entry, entry.terms.typical_latency_ms, reliability=1, quota_left=1)
    latency_ms = None if measured["latency_ms"] is None else float(measured["latency_ms"])
    return offer_of(entry, latency_ms, float(measured["reliability"]), float(measured["quota_left"]))
