"""Setting what was recorded beside what that day's revision decides again, and what today's would."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from router.catalog import Catalog, Revision
from router.compliance.cases import Case, lacking, recorded
from router.compliance.days import ELIGIBLE, HIDDEN, NO_PROVIDER, ReplayContext, ineligible
from router.compliance.listing import Revealed
from router.compliance.threads import offered_by
from router.controls.suspensions import Suspended
from router.model.compliance import Check, Finding, Replay

DECIDING = ("find", "intent", "refusal")
_NO_DECISION = "It cannot be replayed: it holds no decision of eligibility, policy or provider."
_INELIGIBLE = ("environment", "sunset", "suspended")


@dataclass(frozen=True, kw_only=True)
class Replayer:
    catalog: Catalog
    environment: str
    revision: Revision
    """This and the rest are today's."""
    date: date
    suspended: Suspended
    exchange_rates: Mapping[str, Decimal]

    def replay(self, records: Sequence[Revealed]) -> Replay:
        calls = [record for record in records if record.kind != "find"]
        if calls and not any(
            one.details.get("decisions") or one.operation or one.details.get("offers") or _is_stopped_repeat(one)
            for one in calls
        ):
            return self._impossible(_NO_DECISION)
        if cause := next(filter(None, map(lacking, calls or records)), None):
            return self._impossible(f"It cannot be replayed: {cause}.")
        checks, notes = list[Check](), []
        for record in records:
            if cause := lacking(record):
                notes.append(f"The find {record.id} cannot be replayed: {cause}.")
            elif record.kind == "find":
                checks += self._find(record)
            elif _is_stopped_repeat(record):
                checks.append(self._repeat(record))
            else:
                checks += self._admission(record)
                if record.details.get("offers"):
                    checks.append(self._provider(record, [one for one in calls if one.call_id == record.call_id]))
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

    def _days(self, record: Revealed, left_out: Mapping[str, str]) -> tuple[ReplayContext, ReplayContext]:
        """Suspensions and exchange rates are outside revisions, so that day's are taken from the record."""
        case = Case(record, self.catalog.at(record.revision or 0), self.environment)
        suspended = {("operation", name) for name, why in left_out.items() if why == "suspended"}
        rates = {code: Decimal(rate) for code, rate in record.details.get("exchange_rates", {}).items()}
        return (
            ReplayContext(
                case=case, revision=case.then, date=record.at.date(), suspended=suspended, exchange_rates=rates
            ),
            ReplayContext(
                case=case,
                revision=self.revision,
                date=self.date,
                suspended=self.suspended,
                exchange_rates=self.exchange_rates,
            ),
        )

    def _find(self, record: Revealed) -> Iterator[Check]:
        details = record.details
        said = dict.fromkeys(offered_by(record), ELIGIBLE) | dict.fromkeys(details.get("hidden", ()), HIDDEN)
        said |= {name: ineligible(why) for name, why in details.get("left_out", {}).items()}
        first, last = self._days(record, details.get("left_out", {}))
        if (number := details.get("policy_revision")) is not None:
            # It looked back, and would today search that same catalog.
            first = replace(first, seen_from=self.catalog.at(number))
            last = replace(last, revision=first.revision, seen_from=self.revision)
        then, today = first.candidates(said), last.candidates(said)
        return (_check("find", name, record, said[name], then[name], today[name]) for name in said)

    def _admission(self, record: Revealed) -> Iterator[Check]:
        left_out, decisions = _left_out(record), record.details.get("decisions", {})
        days = self._days(record, left_out)
        for name in dict.fromkeys([*decisions, *left_out]):
            decision = decisions.get(name)
            # The gateway looks for a suspension only once policy has let the call through.
            if name in left_out or decision["verdict"] in ("allowed", "needs_approval"):
                said = ineligible(left_out[name]) if name in left_out else ELIGIBLE
                yield _check("eligibility", name, record, said, *(day.eligibility(name) for day in days))
            if decision:
                yield _check("policy", name, record, recorded(decision), *(day.policy(name) for day in days))

    def _repeat(self, record: Revealed) -> Check:
        """Only the agent's own suspension keeps it from a finished call's result, and only the record tells of it."""
        said = ineligible("suspended")
        today = said if ("agent", record.agent) in self.suspended else ELIGIBLE
        return _check("eligibility", record.operation or record.details.get("requested", ""), record, said, said, today)

    def _provider(self, record: Revealed, call: Sequence[Revealed]) -> Check:
        requested, offered = record.details.get("requested", ""), [one["operation"] for one in record.details["offers"]]
        days = self._days(record, {name: why for one in call for name, why in _left_out(one).items()})
        turns = [turn for one in call for turn in _turns(one)]
        first = next((name for name, outcome in turns if outcome not in ("denied", "undecided")), None)
        # Their requests could not be built from the arguments, which replay takes as recorded.
        unbuilt = {name for name, outcome in dict(reversed(turns)).items() if outcome == "undecided"}
        capability = self.revision.vocabulary.capability(requested)
        providers = (
            [entry.operation.id for entry in self.revision.providers(capability.name)] if capability else offered
        )
        found = []
        for index, names in enumerate((offered, providers)):
            verdicts = {
                name: self._days(one, {})[index].policy(name)
                for one in call
                for name in one.details.get("decisions", {})
            }
            found.append(days[index].provider([name for name in names if name not in unbuilt], verdicts))
        return _check("provider", requested, record, Finding(result=first) if first else NO_PROVIDER, *found)


def _check(stage: Any, subject: str, record: Revealed, *findings: Finding) -> Check:
    said, then, today = findings
    return Check(stage=stage, subject=subject, revision=record.revision or 0, recorded=said, replayed=then, today=today)


def _is_stopped_repeat(record: Revealed) -> bool:
    """Any other call that a suspension stops has given a provider its turn."""
    details = record.details
    return details.get("cause") == "suspended" and not (details.get("decisions") or details.get("passed_over"))


def _left_out(record: Revealed) -> dict[str, str]:
    passed_over = record.details.get("passed_over", ())
    return {one["operation"]: one["cause"] for one in passed_over if one.get("cause") in _INELIGIBLE}


def _turns(record: Revealed) -> Iterator[tuple[str, str]]:
    """The providers that had a turn, in order. `undecided` marks one whose request could not be built."""
    decisions, left_out = record.details.get("decisions", {}), _left_out(record)
    for one in record.details.get("passed_over", ()):
        name, is_limit = one["operation"], one.get("cause") == "limits"
        yield name, one["outcome"] if name in decisions or name in left_out or is_limit else "undecided"
    if record.kind == "intent" and record.operation:
        yield record.operation, "sent"
