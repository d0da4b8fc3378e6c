"""Past decisions, made again by a draft policy over today's catalog."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from router.catalog import Catalog
from router.compliance.cases import GONE, NO_FACTS, RecordedCall, recorded_finding, why_caller_unknown
from router.compliance.listing import Revealer
from router.model.compliance import Change, Simulation
from router.policy import Policy, mismatches, policy_of


def simulate(
    reader: Revealer, catalog: Catalog, environment: str, files: Mapping[str, str], scope: Mapping[str, Any], limit: int
) -> Simulation:
    today, draft = catalog.current(), Policy(files, environment)
    warnings = mismatches.draft_warnings(draft.rules, today, environment)
    filters = {name: value for name, value in scope.items() if name != "api"}
    records = (
        one for one in reader.audit.records(kind=("intent", "refusal"), **filters) if _decided(one.details, scope)
    )
    changes: list[Change] = []
    undecided, decisions, changed = Counter[str](), 0, 0
    for record in reader.reveal(records):
        case = RecordedCall(record, catalog.at(record.revision or 0), environment)
        for operation, decision in _decided(record.details, scope).items():
            decisions += 1
            if cause := why_caller_unknown(record):
                undecided[cause] += 1
            elif (drafted := case.decide(draft, today, operation)) in (GONE, NO_FACTS):
                undecided[drafted.why] += 1
            elif drafted.result != decision["verdict"] and (changed := changed + 1) <= limit:
                change = Change(
                    at=record.at,
                    call_id=record.call_id or "",
                    agent=case.caller.agent,
                    user=record.user,
                    operation=operation,
                    recorded=recorded_finding(decision),
                    in_force=case.decide(policy_of(today, environment), today, operation),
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
    return {name: one for name, one in decisions.items() if scope.get("api") in (None, name.partition("/")[0])}
