"""Calls, spend and denials over time, at a cost that does not grow with the log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from router.audit import AuditLog, Record
from router.compliance.reports import denials_in
from router.model.clock import from_micros, to_micros
from router.model.compliance import Activity
from router.model.units import Money

_MINUTE, _HOUR, _DAY = 60 * 10**6, 3600 * 10**6, 86400 * 10**6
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
    asked = dict(who[:1], since=scope.get("since"), until=scope.get("until"))
    read = list(audit.records(**asked, newest_first=True, limit=limit + 1))
    cut_at = read[limit - 1].at if len(read) > limit else None
    records = [record for record in read[:limit] if all(getattr(record, name) == value for name, value in who)]
    axis = _axis(records, cut_at or scope.get("since"), scope.get("until"), now)
    calls = {record.call_id: record.at for record in records if record.kind in ("intent", "refusal", "repeat")}
    denials = {
        record.call_id: record.at
        for record in records
        if record.kind in ("intent", "refusal", "approval") and denials_in(record)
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
