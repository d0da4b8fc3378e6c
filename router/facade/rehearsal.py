"""What a caller would find and plan, for an administrator. Nothing is sent, reserved, or put in the agent's name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from router.agent import without_model
from router.audit import Event
from router.exact.exactjson import storable
from router.facade.router import Router
from router.facade.submissions import json_object
from router.facade.toolbox import Toolbox
from router.model.caller import Caller
from router.model.errors import InvalidArguments, RouterError
from router.model.plans import Plan, PlanPreference
from router.model.results import Selection

if TYPE_CHECKING:
    from router.discovery.filtering import EligibilityFilter

_MOST_SHOWN = 50
_UNMET = {
    "deprecation": "It is deprecated.",
    "sunset": "It is past its sunset date.",
    "environment": "Its manifest does not allow it in this environment.",
    "suspended": "It is suspended.",
}


@dataclass(frozen=True, kw_only=True)
class TryForm:
    """As a person types it: names with commas between them, and `attributes` and `have` in JSON."""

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
    operation: str
    reason: str
    hidden: bool = False
    """By policy, so the caller is never told of it."""
    rules: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    selection: Selection | None = None
    """None if a plan was asked for with no intent."""
    left_out: tuple[LeftOut, ...] = ()
    more_left_out: int = 0
    plan: Plan | None = None
    no_plan: RouterError | None = None


def rehearse(router: Router, script: TryForm, *, actor: str) -> Rehearsal:
    """Writes one `rehearsal` record, also when the caller would be refused."""
    if not (script.intent.strip() or _names(script.want)):
        raise InvalidArguments("There is nothing to try.", hint="Type an intent, or what a plan should get.")
    have = json_object(script.have, "known values")
    tools = _StandIn(router.toolbox(script.caller()))
    try:
        found = tools.search(script.intent) if script.intent.strip() else Rehearsal()
    except RouterError as error:
        tools.account(script, Rehearsal(), actor, error.code)
        raise
    try:
        want, read = (_names(script.want), {}) if _names(script.want) else without_model.goal(tools, script.intent)
        done = replace(found, plan=tools.plan(want, {**read, **have}, prefer=script.prefer))
    except RouterError as error:
        done = replace(found, no_plan=error)
    tools.account(script, done, actor, "ok")
    return done


class _StandIn(Toolbox):
    """The caller's own code paths, without their records. It never leaves this module, since it could still call."""

    def __init__(self, tools: Toolbox) -> None:
        super().__init__(tools._services, tools._caller, tools._run, tools._services.catalog.current())

    def search(self, intent: str) -> Rehearsal:
        selection = self.find(intent, explain=True)
        gate = self._last_gate
        unmet = [
            LeftOut(operation=name, reason=_UNMET.get(why, f"It does not meet `{why}`."))
            for name, why in gate.left_out().items()
        ]
        shown = (*unmet[:_MOST_SHOWN], *self._hidden(sorted(gate.hidden)[:_MOST_SHOWN]))
        return Rehearsal(selection=selection, left_out=shown, more_left_out=len(unmet) + len(gate.hidden) - len(shown))

    def account(self, script: TryForm, done: Rehearsal, actor: str, outcome: str) -> None:
        caller = self._caller
        details = {
            "as_agent": caller.agent,
            "roles": sorted(caller.roles),
            "candidates": [one.operation.id for one in done.selection.candidates] if done.selection else [],
            "steps": [step.name for step in done.plan.steps] if done.plan else [],
        }
        typed = {"intent": script.intent, "want": script.want, "have": script.have}
        personal = {name: storable(value) for name, value in typed.items()} | {"attributes": caller.attributes}
        revision = self._access().revision.number
        # The user is named so that their erasure, and a hold on them, reach what was typed.
        event = Event(
            kind="rehearsal", actor=actor, user=caller.user, revision=revision, outcome=outcome, details=details
        )
        self._services.audit.write(event, personal)

    def _hidden(self, names: list[str]) -> Iterator[LeftOut]:
        access = self._access()
        for entry in filter(None, map(access.revision.entry, names)):
            decision = access.decide(entry, {})
            yield LeftOut(operation=entry.operation.id, reason=decision.reason, hidden=True, rules=decision.rules)

    def _gate(self, *arguments: Any, **options: Any) -> "EligibilityFilter":
        self._last_gate = super()._gate(*arguments, **options)
        return self._last_gate

    def _record(self, kind: str, details: Mapping[str, Any], personal: Mapping[str, Any], **more: Any) -> str:
        return ""


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
