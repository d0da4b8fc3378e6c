"""What the audit log keeps, in the clear, of a find and of a plan."""

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from router.model.caller import Caller
from router.model.plans import Plan
from router.model.results import Selection

if TYPE_CHECKING:
    from router.discovery.filtering import EligibilityFilter

_LEFT_OUT_RECORDED = 50


def details_of_find(
    selection: Selection,
    gate: "EligibilityFilter",
    stated: Mapping[str, Any],
    caller: Caller,
    *,
    include_deprecated: bool,
) -> dict[str, Any]:
    details = {
        "candidates": [candidate.operation.id for candidate in selection.candidates],
        "confident": selection.confident,
        "ranker": selection.ranker,
        "constraints": {name: names for name, names in stated.items() if names},
        "include_deprecated": include_deprecated,
        "roles": sorted(caller.roles),
        "left_out": dict(islice(gate.left_out().items(), _LEFT_OUT_RECORDED)),
        "hidden": sorted(gate.hidden)[:_LEFT_OUT_RECORDED],
    }
    if folded := {one.operation.id: one.alternatives for one in selection.candidates if one.alternatives}:
        details["alternatives"] = folded
    return details


def details_of_plan(plan: Plan) -> dict[str, Any]:
    return {"plan": plan.id, "want": plan.want, "prefer": plan.prefer, "steps": plan.steps, "cost": plan.cost}
