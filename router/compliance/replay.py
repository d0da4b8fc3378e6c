"""Replay: what a call recorded, beside what its own revision decides again and what today's would decide."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from router.catalog import Catalog, Entry, Revision
from router.catalog.issuers import issuer_of
from router.compliance.cases import GONE, RecordedCall, recorded_finding, why_caller_unknown
from router.compliance.listing import Revealed
from router.compliance.story import offered_by
from router.controls.run_memory import PastRuns
from router.controls.suspensions import Suspended
from router.discovery.filtering import expand
from router.gateway.choosing import Offer, choose, offer_of
from router.gateway.preparation import why_unavailable
from router.graph import eligibility
from router.meaning.linker import linker_for
from router.meaning.tagging import tag_api
from router.model.cards import OperationProfile
from router.model.compliance import Check, Finding, Replay
from router.model.errors import InvalidArguments
from router.model.options import check_options
from router.model.results import Operation
from router.policy import CallerAccess, PastRevisionAccess, policy_of

ELIGIBLE = Finding(result="eligible")
HIDDEN = Finding(result="hidden")
NO_PROVIDER = Finding(result="none", why="no provider is both allowed and within the call's limits")


def ineligible(why: str) -> Finding:
    return Finding(result="ineligible", why=why)


@dataclass(frozen=True, kw_only=True)
class ReplayContext:
    """Decides eligibility, policy and the choice of provider as one revision does on one day. Nothing is sent."""

    call: RecordedCall
    revision: Revision
    date: date
    suspended: Suspended
    exchange_rates: Mapping[str, Decimal]
    seen_from: Revision | None = None
    """For a find in a past `revision`, the revision whose policy was in force when it ran."""

    def policy(self, operation: str) -> Finding:
        return self.call.decide(policy_of(self.revision, self.call.environment), self.revision, operation)

    def eligibility(self, operation: str) -> Finding:
        if (entry := self.call.entry(self.revision, operation)) is None:
            return GONE
        if cause := why_unavailable(entry, self.call.environment, self.date):
            return ineligible(cause)
        return ineligible("suspended") if self._is_suspended(operation) else ELIGIBLE

    def candidates(self, operations: Collection[str]) -> dict[str, Finding]:
        """Apply a find's eligibility filter to the operations that it recorded."""
        details, profiles = self.call.record.details, self._profiles(operations)
        try:
            required = expand(details.get("constraints", {}), self.revision)
        except InvalidArguments as error:
            return dict.fromkeys(operations, Finding(result="unknown", why=error.message))
        constraints = eligibility.Constraints(
            environment=self.call.environment,
            today=self.date,
            required=required,
            include_deprecated=details.get("include_deprecated", False),
        )
        unmet = {name: "suspended" for name in operations if self._is_suspended(name)}
        for workflow in (profile.operation for profile in profiles if self.suspended):
            if any(map(self._is_suspended, self.revision.steps_of(workflow))):
                unmet[workflow.id] = "suspended"
        unmet |= eligibility.ineligible(profiles, constraints, self.revision.vocabulary)
        sees, found = self._sees(), dict.fromkeys(operations, GONE)
        for operation in (profile.operation for profile in profiles):
            why = unmet.get(operation.id)
            found[operation.id] = HIDDEN if not sees(operation) else ineligible(why) if why else ELIGIBLE
        return found

    def provider(self, names: Sequence[str], verdicts: Mapping[str, Finding]) -> Finding:
        """Return the first provider that is allowed. `verdicts` are those that the call's other records give."""
        details = self.call.record.details
        measured = {offer["operation"]: offer for offer in details["offers"]}
        entries = filter(None, (self.call.entry(self.revision, name) for name in names))
        offers = [_offer(entry, measured.get(entry.operation.id)) for entry in entries]
        options = {
            name: float(value) if isinstance(value, Decimal) else value for name, value in details["options"].items()
        }
        for place in choose(offers, check_options(options), self.exchange_rates):
            if place.within_limits and self.eligibility(place.operation) == ELIGIBLE:
                verdict = verdicts.get(place.operation) or self.policy(place.operation)
                if verdict.result == "unknown":
                    return replace(verdict, why=f"{place.operation} comes first, and {verdict.why}")
                if verdict.result in ("allowed", "needs_approval"):
                    return Finding(result=place.operation, why=place.why)
        return NO_PROVIDER

    def _sees(self) -> Callable[[Operation], bool]:
        """Return the test of what the caller may discover. A find in a past revision also obeys the later policy."""
        caller, environment = self.call.caller, self.call.environment
        later = CallerAccess(self.seen_from or self.revision, caller, environment)
        if later.revision.number == self.revision.number:
            return later.sees
        return PastRevisionAccess(self.revision, later, environment).sees

    def _is_suspended(self, operation: str) -> bool:
        names = [("agent", self.call.record.agent), ("api", operation.partition("/")[0]), ("operation", operation)]
        return any(name in self.suspended for name in names)

    def _profiles(self, operations: Collection[str]) -> list[OperationProfile]:
        revision, linker = self.revision, linker_for(self.revision)
        versions = filter(None, map(revision.version, {name.partition("/")[0] for name in operations}))
        readings = (
            tagged for version in versions for tagged in tag_api(version, revision.listings(version), linker).operations
        )
        return [tagged.profile for tagged in readings if tagged.profile.operation.id in operations]


def _offer(entry: Entry, measured: Mapping[str, Any] | None) -> Offer:
    """Build an offer from the revision's declared values and the record's measured ones."""
    if measured is None:
        return offer_of(entry, entry.config.typical_latency_ms, reliability=1, quota_left=1)
    latency_ms = None if measured["latency_ms"] is None else float(measured["latency_ms"])
    offer = offer_of(entry, latency_ms, float(measured["reliability"]), float(measured["quota_left"]))
    return replace(offer, holds_customer=measured.get("holds_customer", False))


DECIDING = ("find", "intent", "refusal")
_NO_DECISION = "It cannot be replayed: it holds no decision of eligibility, policy or provider."
_INELIGIBLE = ("environment", "sunset", "suspended")


@dataclass(frozen=True, kw_only=True)
class Replayer:
    """Replays the records of one call. Its fields describe today."""

    catalog: Catalog
    past_runs: PastRuns
    environment: str
    revision: Revision
    date: date
    suspended: Suspended
    exchange_rates: Mapping[str, Decimal]

    def replay(self, records: Sequence[Revealed]) -> Replay:
        calls = [record for record in records if record.kind != "find"]
        if calls and not any(
            record.details.get("decisions")
            or record.operation
            or record.details.get("offers")
            or _is_stopped_repeat(record)
            for record in calls
        ):
            return self._impossible(_NO_DECISION)
        if cause := next(filter(None, map(why_caller_unknown, calls or records)), None):
            return self._impossible(f"It cannot be replayed: {cause}.")
        checks, notes = list[Check](), []
        for record in records:
            if cause := why_caller_unknown(record):
                notes.append(f"The find {record.id} cannot be replayed: {cause}.")
            elif record.kind == "find":
                checks += self._find(record)
            elif _is_stopped_repeat(record):
                checks.append(self._repeat(record))
            else:
                checks += self._admission(record)
                if record.details.get("offers"):
                    checks.append(self._provider(record, [other for other in calls if other.call_id == record.call_id]))
        if not any(check.stage != "find" for check in checks) and (calls or not checks):
            return self._impossible(_NO_DECISION)
        if unknown := next((check for check in checks if check.replayed.result == "unknown"), None):
            return self._impossible(f"It cannot be replayed: {unknown.replayed.why}.")
        today = {check.today.result for check in checks if check.today.result != check.recorded.result}
        return Replay(
            verdict="same" if all(check.same for check in checks) else "different",
            today="different" if today - {"unknown"} else "unknown" if today else "same",
            today_revision=self.revision.number,
            checks=tuple(checks),
            notes=tuple(notes),
        )

    def _impossible(self, why: str) -> Replay:
        return Replay(verdict="cannot_be_replayed", today="unknown", today_revision=self.revision.number, notes=(why,))

    def _contexts(self, record: Revealed, left_out: Mapping[str, str]) -> tuple[ReplayContext, ReplayContext]:
        """Return the contexts of the record's day and of today.

        Suspensions and exchange rates are not part of a revision, so that day's are taken from the record.
        """
        call = RecordedCall(record, self.catalog.at(record.revision or 0), self.environment, self.past_runs)
        suspended = {("operation", name) for name, why in left_out.items() if why == "suspended"}
        rates = {code: Decimal(rate) for code, rate in record.details.get("exchange_rates", {}).items()}
        return (
            ReplayContext(
                call=call, revision=call.then, date=record.at.date(), suspended=suspended, exchange_rates=rates
            ),
            ReplayContext(
                call=call,
                revision=self.revision,
                date=self.date,
                suspended=self.suspended,
                exchange_rates=self.exchange_rates,
            ),
        )

    def _find(self, record: Revealed) -> Iterator[Check]:
        details = record.details
        recorded = dict.fromkeys(offered_by(record), ELIGIBLE) | dict.fromkeys(details.get("hidden", ()), HIDDEN)
        recorded |= {name: ineligible(why) for name, why in details.get("left_out", {}).items()}
        first, last = self._contexts(record, details.get("left_out", {}))
        if (number := details.get("policy_revision")) is not None:
            # The find asked for a past revision, and would search that same revision today.
            first = replace(first, seen_from=self.catalog.at(number))
            last = replace(last, revision=first.revision, seen_from=self.revision)
        then, today = first.candidates(recorded), last.candidates(recorded)
        return (_check("find", name, record, recorded[name], then[name], today[name]) for name in recorded)

    def _admission(self, record: Revealed) -> Iterator[Check]:
        left_out, decisions = _left_out(record), record.details.get("decisions", {})
        contexts = self._contexts(record, left_out)
        for name in dict.fromkeys([*decisions, *left_out]):
            decision = decisions.get(name)
            # The gateway looks for a suspension only once policy has let the call through.
            if name in left_out or decision["verdict"] in ("allowed", "needs_approval"):
                recorded = ineligible(left_out[name]) if name in left_out else ELIGIBLE
                yield _check(
                    "eligibility", name, record, recorded, *(context.eligibility(name) for context in contexts)
                )
            if decision:
                yield _check(
                    "policy", name, record, recorded_finding(decision), *(context.policy(name) for context in contexts)
                )

    def _repeat(self, record: Revealed) -> Check:
        """Check a repeat that was refused because its agent was suspended. Only the record shows that suspension."""
        recorded = ineligible("suspended")
        today = recorded if ("agent", record.agent) in self.suspended else ELIGIBLE
        return _check(
            "eligibility", record.operation or record.details.get("requested", ""), record, recorded, recorded, today
        )

    def _provider(self, record: Revealed, call: Sequence[Revealed]) -> Check:
        requested = record.details.get("requested", "")
        offered = [offer["operation"] for offer in record.details["offers"]]
        contexts = self._contexts(record, {name: why for other in call for name, why in _left_out(other).items()})
        turns = [turn for other in call for turn in _turns(other)]
        first = next((name for name, outcome in turns if outcome not in ("denied", "undecided")), None)
        # Their requests could not be built from the arguments, which replay takes as recorded.
        unbuilt = {name for name, outcome in dict(reversed(turns)).items() if outcome == "undecided"}
        capability = self.revision.vocabulary.capability(requested)
        providers = offered
        if capability:
            entries, issuer = self.revision.providers(capability.name), record.details.get("issuer")
            providers = [entry.operation.id for entry in entries if issuer in (None, issuer_of(entry))]
        found = []
        for index, names in enumerate((offered, providers)):
            verdicts = {
                name: self._contexts(other, {})[index].policy(name)
                for other in call
                for name in other.details.get("decisions", {})
            }
            found.append(contexts[index].provider([name for name in names if name not in unbuilt], verdicts))
        return _check("provider", requested, record, Finding(result=first) if first else NO_PROVIDER, *found)


def _check(stage: Any, subject: str, record: Revealed, *findings: Finding) -> Check:
    recorded, then, today = findings
    return Check(
        stage=stage, subject=subject, revision=record.revision or 0, recorded=recorded, replayed=then, today=today
    )


def _is_stopped_repeat(record: Revealed) -> bool:
    """Recognise a repeat that a suspension stopped. It is the only such call that considered no provider."""
    details = record.details
    return details.get("cause") == "suspended" and not (details.get("decisions") or details.get("passed_over"))


def _left_out(record: Revealed) -> dict[str, str]:
    passed_over = record.details.get("passed_over", ())
    return {
        provider["operation"]: provider["cause"] for provider in passed_over if provider.get("cause") in _INELIGIBLE
    }


def _turns(record: Revealed) -> Iterator[tuple[str, str]]:
    """Yield the providers that were tried, in order. `undecided` marks one whose request could not be built."""
    decisions, left_out = record.details.get("decisions", {}), _left_out(record)
    for provider in record.details.get("passed_over", ()):
        name, is_limit = provider["operation"], provider.get("cause") == "limits"
        yield name, provider["outcome"] if name in decisions or name in left_out or is_limit else "undecided"
    if record.kind == "intent" and record.operation:
        yield record.operation, "sent"
