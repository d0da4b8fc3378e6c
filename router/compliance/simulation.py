"""Past decisions, made again by a draft policy over today's catalog."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from router.catalog import Catalog
from router.compliance.cases import GONE, NO_FACTS, RecordedCall, recorded_finding, why_caller_unknown
from router.compliance.listing import Revealer, without_api
from router.controls.run_memory import PastRuns, RunMemory
from router.model.compliance import Change, Simulation
from router.policy import Policy, mismatches, policy_of


def simulate(
    revealer: Revealer,
    catalog: Catalog,
    memory: RunMemory,
    environment: str,
    files: Mapping[str, str],
    scope: Mapping[str, Any],
    limit: int,
) -> Simulation:
    """Decide past calls again under the draft policy in `files`, and list those whose verdict would change."""
    today, draft = catalog.current(), Policy(files, environment)
    warnings = mismatches.draft_warnings(draft.rules, today, environment)
    records = (
        record
        for record in revealer.audit.records(kind=("intent", "refusal"), **without_api(scope))
        if _decided(record.details, scope)
    )
    past_runs = PastRuns(memory, revealer.audit, scope.get("since"), scope.get("until"))
    changes: list[Change] = []
    undecided, decisions, changed = Counter[str](), 0, 0
    for record in revealer.reveal(records):
        call = RecordedCall(record, catalog.at(record.revision or 0), environment, past_runs)
        for operation, decision in _decided(record.details, scope).items():
            decisions += 1
            if cause := why_caller_unknown(record):
                undecided[cause] += 1
            elif (drafted := call.decide(draft, today, operation)) in (GONE, NO_FACTS):
                undecided[drafted.why] += 1
            elif drafted.result != decision["verdict"]:
                changed += 1
                if changed > limit:
                    continue
                change = Change(
                    at=record.at,
                    call_id=record.call_id or "",
                    agent=call.caller.agent,
                    user=record.user,
                    operation=operation,
                    recorded=recorded_finding(decision),
                    in_force=call.decide(policy_of(today, environment), today, operation),
                    draft=drafted,
                )
                changes.append(change)
    return Simulation(
        decisions=decisions,
        changed=changed,
        changes=tuple(changes),
        undecided=dict(undecided),
        warnings=tuple(warnings),
    )


def _decided(details: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    decisions = details.get("decisions", {})
    return {
        name: decision for name, decision in decisions.items() if scope.get("api") in (None, name.partition("/")[0])
    }
