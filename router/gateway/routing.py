"""From the name that was called to the routes that may serve it, best first, and whether policy lets each go."""

from collections.abc import Sequence
from dataclasses import replace

from router.catalog import Entry
from router.controls import ledger
from router.gateway.call import Call, Route
from router.gateway.choosing import Offer, choose
from router.gateway.facts import read_facts
from router.gateway.idempotency import key_for_provider
from router.gateway.mapping import CapabilityMapping, checked_inputs
from router.gateway.paging import check_position
from router.gateway.preparation import PreparedRequest, StoredRequest, bound_values, prepare
from router.gateway.sender import Sender
from router.model.clock import to_micros
from router.model.errors import Denied, RouterError, UnknownOperation
from router.model.governance import Decision
from router.model.vocabulary import Capability

_LIMITS = {"max_cost", "max_latency_ms", "max_data_delay", "licenses"}


def routes_for(call: Call, target: Entry | Capability, sender: Sender) -> list[Route]:
    if isinstance(target, Entry):
        named = [Route(entry=target, why="named by the caller")]
        return ordered(call, named, sender) if _LIMITS & call.options.model_fields_set else named
    inputs, providers = checked_inputs(target, call.arguments), call.sight.providers(target.name)
    for entry in call.revision.providers(target.name):
        if entry not in providers:
            # For the record alone: the caller must not learn of it.
            call.decide(entry, {})
    providers = [entry for entry in providers if entry.terms.allows(sender.settings.environment)] or providers
    if not providers and call.sight.policy.is_missing:
        raise call.sight.refusal(target.name)
    if not providers:
        raise UnknownOperation(f"No API provides {target.name}.", hint="Use find to get an operation instead.")
    return ordered(call, [route_through(call, entry, target, inputs) for entry in providers], sender)


def approved_route(call: Call, entry: Entry, frozen: StoredRequest, sender: Sender) -> Route:
    route = _as_before(call, entry, "a person approved this very request")
    route.approval = call.approval
    try:
        route.prepared = permitted(call, route, sender, frozen)
    except RouterError as error:
        call.pass_over(entry.operation.id, error, route.why)
        raise
    return route


def repeated_route(call: Call, earlier: StoredRequest, sender: Sender) -> Route:
    """An unsettled write goes again only as it was, and only to a provider that honours its key."""
    assert call.unsettled
    entry = call.revision.entry(earlier.operation)
    if entry is None or not entry.terms.idempotency_header or not earlier.keyed:
        raise call.unsettled
    try:
        route = _as_before(call, entry, "an earlier call with this key went here")
        route.repeats = True
        route.prepared = permitted(call, route, sender, earlier)
    except RouterError:
        raise call.unsettled from None
    return route


def permitted(call: Call, route: Route, sender: Sender, frozen: StoredRequest | None = None) -> PreparedRequest:
    """The route's request, unless policy denies it. The route keeps the decision, which may be to ask a person."""
    entry, now, environment = route.entry, sender.clock.now(), sender.settings.environment
    if entry.is_past_sunset(now.date()):
        successor = call.sight.successor(entry)
        hint = f"Call {successor} instead." if successor else "Use find to get its replacement."
        raise Denied(
            f"{entry.operation.id} was retired on {entry.terms.sunset}.", hint=hint, successor=successor, cause="sunset"
        )
    if frozen:
        prepared = prepare(entry, call.caller, frozen.arguments, environment, now, bound=frozen.bound)
    else:
        arguments = route.translation.arguments(now) if route.translation else call.arguments
        key = key_for_provider(call) if entry.bindings else ""
        prepared = prepare(entry, call.caller, arguments, environment, now, key=key)
    if entry.terms.pagination:
        check_position(entry, prepared, entry.terms.pagination)
    route.decision = call.decide(entry, prepared.facts)
    if route.decision.verdict in ("denied", "hidden"):
        raise denial(entry, route.decision)
    route.held = sender.is_held(call, entry)
    return prepared


def authorize_repeat(call: Call, sender: Sender, entry: Entry) -> None:
    """Raise unless today's policy would let this caller make the call whose stored result it asks for."""
    now, translation = sender.clock.now(), _as_before(call, entry, "").translation
    arguments = translation.arguments(now) if translation else call.arguments
    facts = read_facts(entry, arguments, bound_values(entry, call.caller, now, key_for_provider(call)))
    if (decision := call.decide(entry, facts)).verdict in ("denied", "hidden"):
        raise denial(entry, decision)


def denial(entry: Entry, decision: Decision) -> Denied:
    return Denied(f"{entry.operation.id} is denied: {decision.reason}.", rules=decision.rules)


def _as_before(call: Call, entry: Entry, why: str) -> Route:
    capability = call.revision.vocabulary.capability(call.name)
    if capability is None:
        return Route(entry=entry, why=why)
    return replace(route_through(call, entry, capability, checked_inputs(capability, call.arguments)), why=why)


def route_through(call: Call, entry: Entry, capability: Capability, inputs: dict[str, object]) -> Route:
    vocabulary = call.revision.vocabulary
    for name, provision in entry.terms.provides.items():
        if vocabulary.capability(name) is capability:
            return Route(entry=entry, why="", translation=CapabilityMapping(capability, provision, inputs))
    raise Denied(f"{entry.operation.id} no longer provides {capability.name}.", hint="Use find to get a provider.")


def ordered(call: Call, routes: Sequence[Route], sender: Sender) -> list[Route]:
    call.offers, call.exchange_rates = _offers(call, routes, sender), sender.settings.exchange_rates
    by_id, chosen = {route.entry.operation.id: route for route in routes}, []
    for place in choose(call.offers, call.options, call.exchange_rates):
        if place.within_limits:
            chosen.append(by_id[place.operation])
            chosen[-1].why = chosen[-1].why or place.why
        else:
            call.pass_over(place.operation, Denied(place.why, cause="limits"), "outside the caller's limits")
    if not chosen:
        story = "; ".join(f"{one.operation}: {one.reason}" for one in call.attempts)
        raise Denied(f"Nothing serves {call.name} within the call's limits. {story}.", hint="Relax the limits.")
    return chosen


def _offers(call: Call, routes: Sequence[Route], sender: Sender) -> list[Offer]:
    allowances = []
    for route in routes:
        try:
            allowances.append(sender.allowance(call, route))
        except RouterError:
            # It is refused, with this error, if its turn comes.
            allowances.append(ledger.Allowance((), route.entry.operation.api))
    with sender.database.read() as connection:
        left = ledger.shares_left(connection, allowances, to_micros(sender.clock.now()))
    offers = []
    for route, share in zip(routes, left, strict=True):
        operation, terms = route.entry.operation, route.entry.terms
        standing = sender.health.status(operation.api, operation.id, terms.typical_latency_ms)
        offers.append(
            Offer(
                operation=operation.id,
                cost=str(terms.cost_per_request) if terms.cost_per_request else None,
                latency_ms=standing.latency_ms,
                reliability=standing.reliability,
                quota_left=round(share, 3),
                license=terms.license,
                data_delay_s=terms.data_delay.seconds if terms.data_delay else None,
                deprecated=operation.deprecated,
            )
        )
    return offers
