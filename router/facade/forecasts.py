"""What would become of a call, as far as that can be told before it is made. Nothing is sent or reserved."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from router.catalog import Entry, Revision
from router.catalog.issuers import issuer_of
from router.exact import exactjson
from router.facade.context import CallerContext
from router.facade.services import Services
from router.gateway.call import Call
from router.model.call_context import CallContext
from router.model.errors import Denied, InvalidArguments, RouterError
from router.model.governance import Decision
from router.model.options import check_options
from router.model.plans import Plan, PlanStep
from router.model.results import Preview
from router.policy import CallerAccess

_PLACEHOLDER = "FROM-"
"""The prefix of the placeholder for a value that an earlier step will give."""
_LONGEST_BODY = 4000


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """The verdict on one call, with the rules behind it."""

    operation: str
    verdict: Literal["allowed", "needs_approval", "denied", "depends", "would_fail"]
    """`depends` if rules read arguments that are not known yet."""
    rules: tuple[str, ...] = ()
    reason: str
    request: str | None = None
    """The request as text, with its secrets masked."""
    note: str = ""


def forecast_of_operation(access: CallerAccess, entry: Entry) -> Forecast:
    """Give policy's verdict on a call whose arguments are not known."""
    decision = access.decide(entry, {}, access.read_so_far())
    undecided = access.policy.rules_reading({"facts", "carries"} if entry.config.facts else {"carries"})
    is_stopped_anyway = decision.verdict != "allowed" and set(decision.rules) - set(undecided)
    if not undecided or is_stopped_anyway:
        return forecast_of_decision(entry.operation.id, decision)
    reason = "Policy reads arguments that are not known yet."
    return Forecast(operation=entry.operation.id, verdict="depends", rules=undecided, reason=reason)


def forecast_of_decision(operation: str, decision: Decision) -> Forecast:
    verdict = "denied" if decision.verdict == "hidden" else decision.verdict
    return Forecast(operation=operation, verdict=verdict, rules=decision.rules, reason=f"By policy, {decision.reason}.")


def forecasts_of_plan(services: Services, context: CallerContext, plan: Plan) -> dict[str, Forecast]:
    """Make a dry run of each step, in a run that has read what the steps before it will."""
    today = context.access()
    revision, already = today.revision, today.read_so_far()
    before: dict[str, set[str]] = {}
    forecasts: dict[str, Forecast] = {}
    for step in plan.steps:
        before[step.name] = set(step.after).union(*(before[name] for name in step.after))
        earlier = [_entry(revision, forecasts[name].operation).operation for name in before[step.name]]
        read = services.run_memory.context_of([(one.id, one.version, revision.number) for one in earlier], revision)
        access = CallerAccess(revision, context.caller, today.environment, recall=partial(_known, already | read))
        forecasts[step.name] = _forecast_of_step(services, context, access, plan, step)
    return forecasts


def request_text(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes | None) -> str:
    """Write a request out for a person to read. A long body is cut short."""
    head = "\n".join([f"{method} {url}", *(f"{name}: {value}" for name, value in headers)])
    if not body:
        return head
    try:
        text = exactjson.text(exactjson.loads(body), indent=2)
    except ValueError:
        text = body.decode(errors="replace")
    return f"{head}\n\n{text[:_LONGEST_BODY]}{'…' if len(text) > _LONGEST_BODY else ''}"


def _forecast_of_step(
    services: Services, context: CallerContext, access: CallerAccess, plan: Plan, step: PlanStep
) -> Forecast:
    arguments, issuer, note = _arguments(access.revision, plan, step)
    entry = _entry(access.revision, step.provider)
    if entry.workflow:
        return replace(forecast_of_operation(access, entry), note="Each step of this workflow gets its own verdict.")
    first = None if step.provider == step.name else step.provider
    options = check_options({"issuer": issuer, "prefer": plan.prefer, "first": first})
    call = services.gateway.begin(access, step.name, arguments, options, context.run)
    try:
        preview = services.gateway.preview(call)
    except RouterError as error:
        if step.takes and (isinstance(error, InvalidArguments) or _depends_on_placeholders(call, step.provider)):
            note = f"Its request cannot be built until {' and '.join(step.after)} has answered."
            return replace(forecast_of_operation(access, entry), note=note)
        return _refused(call, step.provider, error)
    if preview.operation not in call.history.decisions or _depends_on_placeholders(call, preview.operation):
        forecast = forecast_of_operation(access, _entry(access.revision, preview.operation))
    else:
        forecast = _passed(preview, call.history.decisions[preview.operation][0])
    request = request_text(preview.method, preview.url, preview.headers.items(), preview.body)
    return replace(forecast, request=request, note=note)


def _arguments(revision: Revision, plan: Plan, step: PlanStep) -> tuple[dict[str, Any], Any, str]:
    """Return the arguments and the issuer of a step's first call, and a note on how later calls differ."""
    from router.planner.actions import graph_of
    from router.planner.dataflow import arguments_from

    action = graph_of(revision).named(step.name)
    assert action
    given = action.given(plan.have, revision.vocabulary)
    lists = action.lists(given)
    later = {name: f"{_PLACEHOLDER}{edge.step.rpartition('/')[2]}" for name, edge in step.takes.items()}
    later.pop(action.issuer_key, None)
    arguments = arguments_from({**given, **{name: values[0] for name, values in lists.items()}, **later})
    notes = [f"`{name}` will come from {step.takes[name].step}." for name in later]
    notes += [f"One request is made for each `{name}`. This is the first." for name in lists]
    issuer = arguments.pop(action.issuer_key, None)
    if action.issuer_key in step.takes:
        issuer = issuer_of(_entry(revision, step.provider))
    return arguments, issuer, " ".join(notes)


def _depends_on_placeholders(call: Call, operation: str) -> bool:
    """Say whether policy was asked about a placeholder instead of a real value."""
    _, facts = call.history.decisions.get(operation, (None, {}))
    judged: Mapping[str, Any] = call.arguments if call.access.policy.reads_carries else {}
    return _PLACEHOLDER.casefold() in repr((facts, judged)).casefold()


def _passed(preview: Preview, decision: Decision) -> Forecast:
    forecast = forecast_of_decision(preview.operation, decision)
    if not preview.needs_approval or decision.verdict == "needs_approval":
        return forecast
    reason = preview.over_total or "an earlier write of this caller was stopped, so further ones wait for a person"
    return replace(forecast, verdict="needs_approval", rules=(), reason=f"Policy allows it, but {reason}.")


def _refused(call: Call, operation: str, error: RouterError) -> Forecast:
    if not isinstance(error, Denied):
        return Forecast(operation=operation, verdict="would_fail", reason=error.message)
    denials = [decision for decision, _ in call.history.decisions.values() if decision.verdict == "denied"]
    rules = tuple(dict.fromkeys(rule for decision in denials for rule in decision.rules))
    return Forecast(operation=operation, verdict="denied", rules=rules, reason=error.message)


def _entry(revision: Revision, operation: str) -> Entry:
    entry = revision.entry(operation)
    assert entry
    return entry


def _known(context: CallContext, _: Revision) -> CallContext:
    return context
