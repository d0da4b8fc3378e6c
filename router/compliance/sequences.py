"""The report of the sequences of calls that runs repeat most, which are the ones worth saving as workflows."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from router.audit import AuditLog
from router.compliance.listing import without_api
from router.model.compliance import RepeatedSequence

_LONGEST = 12
_Calls = tuple[str, ...]


@dataclass
class _Run:
    id: str
    agent: str
    calls: list[str]
    last: datetime


def repeated_sequences(audit: AuditLog, scope: Mapping[str, Any], limit: int) -> list[RepeatedSequence]:
    """Return the sequences that two or more runs made, those of the most runs first.

    A sequence is left out if all of its runs made it as part of one longer sequence.
    """
    runs_of: dict[_Calls, list[_Run]] = defaultdict(list)
    for run in _runs(audit, without_api(scope)):
        for calls in set(_subsequences(run.calls)):
            runs_of[calls].append(run)
    counts = Counter({calls: len(runs) for calls, runs in runs_of.items() if len(runs) > 1})
    covered = {part for calls, count in counts.items() for part in (calls[1:], calls[:-1]) if counts[part] == count}
    api = scope.get("api")
    wanted = [
        calls for calls in counts.keys() - covered if api is None or any(name.startswith(f"{api}/") for name in calls)
    ]
    wanted.sort(key=lambda calls: (-counts[calls], -len(calls), calls))
    return [_row(calls, runs_of[calls]) for calls in wanted[:limit]]


def _runs(audit: AuditLog, scope: Mapping[str, Any]) -> list[_Run]:
    """Return each run's successful calls in order. Pages, and a loop over one operation, count as one call.

    A workflow's steps are left out, since they are saved already.
    """
    runs: dict[tuple[str | None, ...], _Run] = {}
    for record in audit.records(kind="outcome", outcome="ok", **scope):
        if not (record.run_id and record.operation) or "workflow_run" in record.details:
            continue
        key = (record.run_id, record.agent, record.user)
        run = runs.setdefault(key, _Run(record.run_id, record.agent or "", [], record.at))
        run.last = record.at
        if run.calls[-1:] != [record.operation]:
            run.calls.append(sys.intern(record.operation))
    return list(runs.values())


def _subsequences(calls: list[str]) -> Iterator[_Calls]:
    for start in range(len(calls)):
        for end in range(start + 2, min(start + _LONGEST, len(calls)) + 1):
            yield tuple(calls[start:end])


def _row(calls: _Calls, runs: list[_Run]) -> RepeatedSequence:
    latest = max(reversed(runs), key=lambda run: run.last)
    agents = tuple(sorted({run.agent for run in runs}))
    return RepeatedSequence(runs=len(runs), agents=agents, last=latest.last, last_run_id=latest.id, operations=calls)
