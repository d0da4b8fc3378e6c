"""Reports and activity charts over a period. Memory grows with the answer, never with the log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from router.audit import AuditLog, Record
from router.catalog import Catalog, Entry
from router.compliance.listing import without_api
from router.model.clock import SECOND, from_micros, to_micros
from router.model.compliance import Activity, Denial, DeprecatedUsage, Spend, Usage
from router.model.units import Money


@dataclass
class _Tally:
    first: datetime
    last: datetime
    requests: int = 0
    succeeded: int = 0


def callers(audit: AuditLog, scope: Mapping[str, Any]) -> list[Usage]:
    """Count the requests of each agent and user to each version of each operation."""
    tallies: dict[tuple[Any, ...], _Tally] = {}
    for intent, outcome in _requests(audit, scope):
        _count(tallies, intent, outcome)
    return [Usage(**values) for values, _ in _rows(tallies)]


def deprecated(audit: AuditLog, catalog: Catalog, scope: Mapping[str, Any]) -> list[DeprecatedUsage]:
    """Count the requests that went to a deprecated operation or a superseded version."""
    tallies: dict[tuple[Any, ...], _Tally] = {}
    for intent, outcome in _requests(audit, scope):
        if why := _why_outdated(intent, catalog):
            entry = recorded_entry(catalog, intent)
            _count(tallies, intent, outcome, why, entry and entry.config.sunset)
    return [DeprecatedUsage(**values, why=why, sunset=sunset) for values, (why, sunset) in _rows(tallies)]


def spend(audit: AuditLog, scope: Mapping[str, Any]) -> list[Spend]:
    """Total the cost of requests by agent, API and currency."""
    micros, requests, unconfirmed = (Counter[tuple[str, str, str]]() for _ in range(3))
    for intent, outcome in _requests(audit, scope):
        cost = Money.parse(price) if (price := intent.details.get("cost")) else Money(0, "")
        key = (intent.agent or "", intent.api or "", cost.currency)
        micros[key] += cost.micros
        requests[key] += 1
        unconfirmed[key] += outcome is None
    return [
        Spend(
            agent=key[0],
            api=key[1],
            amount=Money(micros[key], key[2]).amount if key[2] else None,
            currency=key[2] or None,
            requests=requests[key],
            unconfirmed=unconfirmed[key],
        )
        for key in sorted(requests)
    ]


def denials(audit: AuditLog, scope: Mapping[str, Any]) -> Iterator[Denial]:
    """Yield each denial by the policy, the router or a person."""
    # The record of a capability's call names another API than the one that was denied, or none.
    api = scope.get("api")
    for record in audit.records(kind=("intent", "refusal", "approval"), **without_api(scope)):
        for operation, by, rules, reason in _denials_in(record):
            if api is None or (operation or "").partition("/")[0] == api:
                yield Denial(
                    at=record.at,
                    agent=record.agent or "",
                    user=record.user,
                    operation=operation,
                    by=by,
                    rules=tuple(rules),
                    reason=reason,
                    call_id=record.call_id or "",
                )


def pinned_operation(record: Record) -> str:
    """Return the id of the record's operation, pinned to its version: `api@3/name`."""
    return f"{record.api}@{record.version}/{(record.operation or '').partition('/')[2]}"


def recorded_entry(catalog: Catalog, record: Record) -> Entry | None:
    """Return the record's operation as it was at the record's revision and version."""
    return catalog.at(record.revision or 0).entry(pinned_operation(record))


def _denials_in(record: Record) -> list[tuple[Any, ...]]:
    """Return the denials in one record, each as (operation, who denied it, rules, reason)."""
    details = record.details
    if record.kind == "approval":
        reason = {
            "rejected": f"{record.actor} rejected it: {details.get('reason')}",
            "denied": details.get("refused") or f"{record.actor} may not approve a call made by or for them",
        }.get(record.outcome or "")
        return (
            [(record.operation, "person" if record.outcome == "rejected" else "router", (), reason)] if reason else []
        )
    # A hidden provider counts as a denial only if no other provider served the call.
    is_refused = record.kind == "refusal" and record.outcome in ("denied", "unknown_operation")
    found: dict[str | None, tuple[Any, ...]] = {
        provider["operation"]: ("router", (), provider["reason"])
        for provider in details.get("passed_over", ())
        if provider["outcome"] == "denied"
    }
    for operation, decision in details.get("decisions", {}).items():
        if decision["verdict"] == "denied" or (is_refused and decision["verdict"] == "hidden"):
            found[operation] = ("policy", decision["rules"], decision["reason"])
    if not found and record.outcome == "denied":
        found[record.operation] = ("router", (), "its message is among the record's personal values")
    return [(operation, *rest) for operation, rest in found.items()]


def _requests(audit: AuditLog, scope: Mapping[str, Any]) -> Iterator[tuple[Record, Record | None]]:
    """Yield the intent and outcome of each request that was or may have been sent, in the period when it began."""
    waiting: dict[tuple[str | None, int | None], Record] = {}
    for record in audit.records(kind=("intent", "outcome"), **scope):
        key = (record.call_id, record.attempt)
        if record.kind == "intent":
            waiting[key] = record
        elif (intent := waiting.pop(key, None)) and record.details.get("sent", True):
            yield intent, record
    for (call_id, attempt), intent in waiting.items():
        later = next(
            (record for record in audit.records(call_id=call_id, kind="outcome") if record.attempt == attempt), None
        )
        if later is None or later.details.get("sent", True):
            yield intent, later


def _why_outdated(intent: Record, catalog: Catalog) -> str | None:
    if intent.details.get("deprecated"):
        return "deprecated"
    if "@" not in intent.details.get("requested", "") and "approval" not in intent.details:
        return None
    served = catalog.at(intent.revision or 0).version(intent.api or "")
    return "superseded" if served and served.number != intent.version else None


def _count(tallies: dict[tuple[Any, ...], _Tally], intent: Record, outcome: Record | None, *more: Any) -> None:
    key = (intent.agent, intent.user or "", intent.operation, intent.version, more)
    tally = tallies.setdefault(key, _Tally(intent.at, intent.at))
    tally.first, tally.last = min(tally.first, intent.at), max(tally.last, intent.at)
    tally.requests += 1
    tally.succeeded += bool(outcome and outcome.outcome == "ok")


def _rows(tallies: Mapping[tuple[Any, ...], _Tally]) -> Iterator[tuple[dict[str, Any], Any]]:
    for key in sorted(tallies, key=lambda key: key[:4]):
        agent, user, operation, version, more = key
        yield (
            {"agent": agent, "user": user or None, "operation": operation, "version": version} | vars(tallies[key]),
            more,
        )


_MINUTE, _HOUR, _DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
_STEPS = {_MINUTE: "minute", 10 * _MINUTE: "10 minutes", _HOUR: "hour", 6 * _HOUR: "6 hours", _DAY: "day"}
_MIN_BARS, _MAX_BARS = 24, 62
_NARROWEST_FIRST = ("user", "agent", "api")


@dataclass(frozen=True)
class _Axis:
    start: int
    end: int

    @property
    def step(self) -> int:
        least = (self.end - self.start) // _MAX_BARS
        return next((step for step in _STEPS if step > least), (least // _DAY + 1) * _DAY)

    def totals(self, amounts: Iterable[tuple[datetime, int]]) -> dict[str, int]:
        step, sums = self.step, Counter[int]()
        for at, amount in amounts:
            sums[to_micros(at) // step] += amount
        shape = "%Y-%m-%d %H:%M" if step < _DAY else "%Y-%m-%d"
        places = range(self.start // step, self.end // step + 1)
        return {from_micros(place * step).strftime(shape): sums[place] for place in places}


def activity(audit: AuditLog, scope: Mapping[str, Any], now: datetime, limit: int) -> Activity:
    """Total the calls, denials and spend of the newest `limit` records, by period."""
    who = [(name, scope[name]) for name in _NARROWEST_FIRST if name in scope]
    # The log gets one filter only: with two that seldom meet, it could pass over millions of rows to fill the limit.
    asked: dict[str, Any] = dict(who[:1], since=scope.get("since"), until=scope.get("until"))
    read = list(audit.records(**asked, newest_first=True, limit=limit + 1, mark_damaged=True))
    cut_at = read[limit - 1].at if len(read) > limit else None
    records = [record for record in read[:limit] if all(getattr(record, name) == value for name, value in who)]
    axis = _axis(records, cut_at or scope.get("since"), scope.get("until"), now)
    names = _shared_ids(records)
    calls = {
        names.get(record.call_id, record.call_id): record.at
        for record in records
        if record.kind in ("intent", "refusal", "repeat")
    }
    denials = {
        names.get(record.call_id, record.call_id): record.at
        for record in records
        if record.kind in ("intent", "refusal", "approval") and _denials_in(record)
    }
    return Activity(
        step=_STEPS.get(axis.step, f"{axis.step // _DAY} days"),
        calls=axis.totals((at, 1) for at in calls.values()),
        denials=axis.totals((at, 1) for at in denials.values()),
        spend={
            currency: {label: Money(micros, currency).amount for label, micros in axis.totals(costs).items()}
            for currency, costs in sorted(_costs(records).items())
        },
        cut_at=cut_at,
    )


def _shared_ids(records: Sequence[Record]) -> dict[str | None, str]:
    """Name calls by the confirmation or approval that they share, since a call that waited resumes under a new id."""
    approvals = {record.call_id: record.details["approval"] for record in records if record.details.get("approval")}
    confirmed = {
        approvals.get(record.call_id, record.call_id): record.details["confirmation"]
        for record in records
        if record.call_id and record.details.get("confirmation")
    }
    return confirmed | {call_id: confirmed.get(approval, approval) for call_id, approval in approvals.items()}


def _axis(newest_first: Sequence[Record], since: datetime | None, until: datetime | None, now: datetime) -> _Axis:
    end = to_micros(max(now, newest_first[0].at) if newest_first else now)
    end = max(min(end, to_micros(until) - 1) if until else end, 0)
    oldest = to_micros(newest_first[-1].at) if newest_first else end
    start = to_micros(since) if since else min(oldest, end - _MIN_BARS * _MINUTE)
    return _Axis(max(min(start, end), 0), end)


def _costs(records: Sequence[Record]) -> dict[str, list[tuple[datetime, int]]]:
    """Return each request's time and cost, by currency. A request counts unless it is known not to have been sent."""
    unsent = {
        (record.call_id, record.attempt)
        for record in records
        if record.kind == "outcome" and not record.details.get("sent", True)
    }
    costs = defaultdict(list)
    for record in records:
        if record.kind == "intent" and record.details.get("cost") and (record.call_id, record.attempt) not in unsent:
            cost = Money.parse(record.details["cost"])
            if cost.micros:
                costs[cost.currency].append((record.at, cost.micros))
    return costs
