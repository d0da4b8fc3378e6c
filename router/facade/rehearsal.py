"""What a caller would find and plan, for an administrator. Nothing is sent, reserved, or recorded as the agent's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from router.admin.forms import json_object
from router.audit import Event
from router.exact.exactjson import storable
from router.facade.context import CallerContext
from router.facade.forecasts import Forecast, forecast_of_operation, forecasts_of_plan
from router.facade.router import Router, services_of
from router.facade.services import Services
from router.model.caller import Caller
from router.model.errors import InvalidArguments, NoPlan, RouterError
from router.model.plans import Plan, PlanPreference
from router.model.results import Selection
from router.model.runs import RunScope

_MOST_SHOWN = 50
_UNMET = {
    "deprecation": "It is deprecated.",
    "sunset": "It is past its sunset date.",
    "environment": "Its manifest does not allow it in this environment.",
    "suspended": "It is suspended.",
}


@dataclass(frozen=True, kw_only=True)
class TryForm:
    """The console's Try form as typed: names have commas between them, and `attributes` and `have` are JSON."""

    intent: str = ""
    agent: str = ""
    user: str = ""
    roles: str = ""
    attributes: str = ""
    want: str = ""
    have: str = ""
    prefer: PlanPreference = "cheapest"

    def caller(self) -> Caller:
        return Caller(
            agent=self.agent.strip(),
            user=self.user.strip() or None,
            roles=set(_names(self.roles)),
            attributes=json_object(self.attributes, "attributes"),
        )


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """An operation that the search did not offer, and why."""

    operation: str
    reason: str
    hidden: bool = False
    """Whether policy hides it, so that the caller is never told of it."""
    rules: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """What the caller would have been offered and would have planned."""

    selection: Selection | None = None
    """None if a plan was asked for with no intent."""
    left_out: tuple[LeftOut, ...] = ()
    more_left_out: int = 0
    plan: Plan | None = None
    no_plan: RouterError | None = None
    """Why there is no plan. None also if the intent names no goal, as most questions do not."""
    steps: Mapping[str, Forecast] = field(default_factory=dict)
    """What would become of each step of the plan, by its name."""
    candidates: Mapping[str, Forecast] = field(default_factory=dict)
    """What would become of a call to each candidate, by its id."""


def rehearse(router: Router, form: TryForm, *, actor: str) -> Rehearsal:
    """Find and plan as the form's caller. It writes one `rehearsal` record, also when the caller is refused."""
    if not (form.intent.strip() or _names(form.want)):
        raise InvalidArguments("There is nothing to try.", hint="Type an intent, or what a plan should get.")
    have = json_object(form.have, "known values")
    services = services_of(router)
    context = CallerContext(services, form.caller(), RunScope(None, None), services.catalog.current())
    try:
        rehearsal = _find(services, context, form.intent) if form.intent.strip() else Rehearsal()
    except RouterError as error:
        record_rehearsal(services, form, actor, outcome=error.code)
        raise
    try:
        if plan := _plan(context, form, have):
            rehearsal = replace(rehearsal, plan=plan, steps=forecasts_of_plan(services, context, plan))
    except RouterError as error:
        rehearsal = replace(rehearsal, no_plan=error)
    record_rehearsal(services, form, actor, rehearsal)
    return rehearsal


def _find(services: Services, context: CallerContext, intent: str) -> Rehearsal:
    from router.discovery.finder import find

    view = services.index.view()
    eligibility = context.eligibility(view, context.check_suspensions(), {})
    selection = find(view, intent, eligibility, limit=10, explain=True)
    unmet = [
        LeftOut(operation=name, reason=_UNMET.get(why, f"It does not meet `{why}`."))
        for name, why in eligibility.left_out().items()
    ]
    shown = unmet[:_MOST_SHOWN]
    access = context.access()
    for entry in filter(None, map(access.revision.entry, sorted(eligibility.hidden)[:_MOST_SHOWN])):
        decision = access.decide(entry, {})
        shown.append(LeftOut(operation=entry.operation.id, reason=decision.reason, hidden=True, rules=decision.rules))
    not_shown = len(unmet) + len(eligibility.hidden) - len(shown)
    entries = (access.revision.entry(candidate.operation.id) for candidate in selection.candidates)
    forecasts = {entry.operation.id: forecast_of_operation(access, entry) for entry in entries if entry}
    return Rehearsal(selection=selection, left_out=tuple(shown), more_left_out=not_shown, candidates=forecasts)


def _plan(context: CallerContext, form: TryForm, have: Mapping[str, Any]) -> Plan | None:
    from router.planner.intents import recognise

    context.check_suspensions()
    access = context.access()
    try:
        want, recognised = (_names(form.want), {}) if _names(form.want) else recognise(access, form.intent)
    except NoPlan:
        return None
    return context.planner(access, want, {**recognised, **have}, form.prefer).plan()


def record_rehearsal(
    services: Services,
    form: TryForm,
    actor: str,
    rehearsal: Rehearsal | None = None,
    *,
    outcome: str = "ok",
    turn: str | None = None,
) -> None:
    """Record what an administrator tried. `turn` is the kind of turn, if it was one of a trial conversation."""
    caller, rehearsal = form.caller(), rehearsal or Rehearsal()
    candidates = rehearsal.selection.candidates if rehearsal.selection else ()
    details = {
        "as_agent": caller.agent,
        "roles": sorted(caller.roles),
        "candidates": [candidate.operation.id for candidate in candidates],
        "steps": [step.name for step in rehearsal.plan.steps] if rehearsal.plan else [],
        **({"turn": turn} if turn else {}),
    }
    typed = {"intent": form.intent, "want": form.want, "have": form.have}
    personal = {name: storable(value) for name, value in typed.items()} | {"attributes": caller.attributes}
    revision = services.catalog.current().number
    # The user is named so that their erasure, and a hold on them, reach what was typed.
    event = Event(kind="rehearsal", actor=actor, user=caller.user, revision=revision, outcome=outcome, details=details)
    services.audit.write(event, personal)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
