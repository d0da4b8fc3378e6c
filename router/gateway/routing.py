"""From the name that was called to the providers that may serve it, best first, and what policy says of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from router.catalog import Entry, issuers
from router.catalog.attributes import inputs_from
from router.config.settings import Settings
from router.exact.exactjson import storable
from router.gateway import customers, files
from router.gateway.admission import Admission
from router.gateway.approvals import ApprovalStore
from router.gateway.call import AuthorizedRequest, Call, Route
from router.gateway.choosing import choose
from router.gateway.facts import read_facts
from router.gateway.idempotency import key_for_provider
from router.gateway.mapping import CapabilityMapping, checked_inputs
from router.gateway.paging import check_position
from router.gateway.preparation import bound_values, meant_arguments, prepare
from router.model.clock import Clock
from router.model.errors import Denied, InvalidArguments, RouterError, UnknownOperation
from router.model.governance import Decision
from router.model.vocabulary import Capability

READ_ONLY = "read_only"
"""The cause of a denial in a run that may change nothing."""
_CALLERS_LIMITS = {"max_cost", "max_latency_ms", "max_data_delay", "licenses"}


@dataclass(frozen=True)
class Routing:
    """Chooses the routes of a call, and puts each route's request to policy."""

    _admission: Admission
    _approvals: ApprovalStore
    _settings: Settings
    _clock: Clock

    def routes(self, call: Call, target: Entry | Capability) -> list[Route]:
        """Return the routes to try, best first."""
        if call.earlier:
            return [_repeated_route(call)]
        if isinstance(target, Capability):
            return self.ordered(call, self._provider_routes(call, target))
        if call.approved_request:
            why = "a person approved this very request" if call.approval else "the user confirmed this very request"
            route = _route_to(call, target, why)
            return [replace(route, stored=call.approved_request, approval=call.approval)]
        named = [Route(entry=entry, why="named by the caller") for entry in of_named_issuer(call, [target])]
        return self.ordered(call, named) if _CALLERS_LIMITS & call.options.model_fields_set else named

    def issuers_to_gather(self, call: Call) -> list[str]:
        """Return the issuers to ask, if the call is for a list of which several have a part. Otherwise return none."""
        vocabulary = call.revision.vocabulary
        capability = vocabulary.capability(call.name) if isinstance(call.name, str) else None
        if capability is None or call.options.issuer or call.approved_request:
            return []
        providers = call.access.providers(capability.name)
        if not (
            isinstance(call.arguments, Mapping) and issuers.gathers(capability, call.arguments, providers, vocabulary)
        ):
            return []
        names = self._possible_issuers(call, providers)
        return names if len(names) > 1 else []

    def authorize(self, call: Call, route: Route) -> AuthorizedRequest:
        """Build and validate a route's request, and ask policy about it. Raises if it is invalid or denied."""
        entry, now = route.entry, self._clock.now()
        if route.writes and call.run.writes == "never":
            raise _no_writes(entry.operation.id)
        if route.stored:
            prepared = prepare(entry, call.access, route.stored.arguments, now, bound=route.stored.bound)
        else:
            arguments = route.mapping.arguments(now) if route.mapping else call.arguments
            if call.run.model_run:
                arguments = files.with_files_encoded(entry.spec, arguments)
            key = key_for_provider(call) if entry.bindings else ""
            try:
                prepared = prepare(entry, call.access, arguments, now, key=key)
            except InvalidArguments as error:
                if route.mapping is None:
                    raise
                raise route.mapping.explain(error) from None
        call.history.note_customers(customers.in_request(entry, prepared.arguments, prepared.bound))
        if entry.config.pagination:
            check_position(entry, prepared, entry.config.pagination)
        decision = require_permission(call, entry, prepared.facts)
        # A user's confirmation is no approval, and a write that is sent again already had any approval it needed.
        needs_approval = not (route.approval or call.earlier) and (
            decision.verdict == "needs_approval" or self._approvals.is_held(call, entry)
        )
        return AuthorizedRequest(route=route, prepared=prepared, decision=decision, needs_approval=needs_approval)

    def authorize_repeat(self, call: Call, entry: Entry) -> None:
        """Raise unless today's policy would let this caller make the call whose stored result it asks for."""
        now, mapping = self._clock.now(), _route_to(call, entry, "").mapping
        arguments = mapping.arguments(now) if mapping else call.arguments
        bound = bound_values(entry, call.caller, now, key_for_provider(call))
        require_permission(call, entry, read_facts(entry, meant_arguments(entry, arguments, bound), bound))

    def ordered(self, call: Call, routes: Sequence[Route]) -> list[Route]:
        """Order routes by the caller's preference, and pass over those outside the caller's limits."""
        offers = self._admission.offers(call, [route.entry for route in routes])
        if holders := call.access.customers_issuers():
            held = {route.entry.operation.id for route in routes if issuers.issuer_of(route.entry) in holders}
            offers = [replace(offer, holds_customer=offer.operation in held) for offer in offers]
        call.history.note_offers(offers, self._settings.exchange_rates)
        by_operation = {route.entry.operation.id: route for route in routes}
        chosen = []
        for choice in choose(offers, call.options, self._settings.exchange_rates):
            if choice.within_limits:
                route = by_operation[choice.operation]
                chosen.append(replace(route, why=route.why or choice.why))
            else:
                error = Denied(choice.why, cause="limits")
                call.history.note_passed_over(choice.operation, error, "outside the caller's limits")
        if not chosen:
            reasons = "; ".join(f"{attempt.operation}: {attempt.reason}" for attempt in call.history.attempts)
            hint = "Relax `max_cost`, `max_latency_ms`, `max_data_delay` or `licenses`."
            raise Denied(f"No provider serves {call.name} within the call's limits. {reasons}.", hint=hint)
        return chosen

    def _provider_routes(self, call: Call, capability: Capability) -> list[Route]:
        inputs = checked_inputs(capability, call.arguments)
        visible = call.access.providers(capability.name)
        for entry in call.revision.providers(capability.name):
            if entry not in visible:
                # This is for the record alone: the caller must not learn of a hidden provider.
                call.decide(entry, {})
        if not visible and call.access.policy.is_missing:
            raise call.access.refusal(capability.name)
        if not visible:
            raise no_provider(capability.name)
        visible = self._of_right_issuer(call, capability, visible)
        allowed_here = [entry for entry in visible if entry.config.allows(self._settings.environment)]
        providers = allowed_here or visible
        return [Route(entry=entry, mapping=_mapping(call, entry, capability, inputs)) for entry in providers]

    def _of_right_issuer(self, call: Call, capability: Capability, providers: list[Entry]) -> list[Entry]:
        """Keep the providers of the issuer that the call names, or needs. Raises if it needs one of several."""
        question = capability, call.arguments, providers, call.revision.vocabulary
        if call.options.issuer or not (issuers.needs_one_issuer(*question) or issuers.gathers(*question)):
            return of_named_issuer(call, providers)
        names = self._possible_issuers(call, providers)
        if len(names) > 1:
            raise InvalidArguments(
                f"{capability.name} is served by several issuers, and the call names none of them: {', '.join(names)}.",
                hint="Give the one that is meant as the call's option `issuer`, or in a plan's `have`.",
                issuers=names,
            )
        possible = self._issuers_of_like_identifiers(call, capability)
        if names[0] in (holders := call.access.customers_issuers()):
            possible &= holders
        if others := sorted(possible - set(names)):
            raise InvalidArguments(
                f"Only {names[0]} serves {capability.name}, but the identifier could be from {', '.join(others)}.",
                hint=f"If {names[0]} issued it, give that as the call's option `issuer`, or in a plan's `have`. "
                "If these APIs are one system, give their manifests the same `issuer`.",
                issuers=names,
            )
        call.history.note_issuer(names[0])
        return [entry for entry in providers if issuers.issuer_of(entry) == names[0]]

    def _issuers_of_like_identifiers(self, call: Call, capability: Capability) -> set[str]:
        """Return the issuers from which the caller could have an identifier that the call sends."""
        vocabulary = call.revision.vocabulary
        return {
            issuers.issuer_of(entry)
            for other in issuers.sharing_identifiers(capability, call.arguments, vocabulary)
            for entry in call.access.providers(other.name)
            if issuers.keeps_issuers_apart(other, [entry], vocabulary)
            and entry.config.allows(self._settings.environment)
            and not self._admission.is_for_other_callers(call, entry)
        }

    def _possible_issuers(self, call: Call, providers: Sequence[Entry]) -> list[str]:
        """Return the issuers that the manifests let this caller reach here, or all of them if there is none.

        If some of the providers hold the caller's customer, only they count.
        A fault, a suspension or a secret that has gone missing does not count: none may move a call to another bank.
        """
        providers = issuers.holding(providers, call.access.customers_issuers())
        allowed_here = [entry for entry in providers if entry.config.allows(self._settings.environment)]
        reachable = [entry for entry in allowed_here if not self._admission.is_for_other_callers(call, entry)]
        return issuers.issuers_of(reachable or allowed_here or providers)


def with_attributes(call: Call) -> Call:
    """Return a capability's call with the caller's attributes for the inputs that it leaves out."""
    if not (call.caller.attributes and isinstance(call.name, str) and isinstance(call.arguments, Mapping)):
        return call
    if "/" in call.name or not (capability := call.revision.vocabulary.capability(call.name)):
        return call
    matched = inputs_from(call.caller, capability, call.revision.vocabulary)
    filled = {name: value for name, value in matched.items() if call.arguments.get(name) is None}
    return replace(call, arguments={**call.arguments, **filled}, filled=tuple(filled.values()))


def of_named_issuer(call: Call, providers: list[Entry]) -> list[Entry]:
    """Keep the providers of the issuer that the call names, if it names one. Raises if that has none."""
    if (named := call.options.issuer) is None:
        return providers
    if not (own := [entry for entry in providers if issuers.issuer_of(entry) == named]):
        names = issuers.issuers_of(providers)
        raise InvalidArguments(
            f"The issuer `{named}` does not serve {call.name}. Those that do: {', '.join(names)}.",
            hint="An identifier is valid only where it was issued. If two APIs are one system, give their manifests "
            "the same `issuer`.",
            issuers=names,
        )
    call.history.note_issuer(named)
    return own


def check_call(call: Call, target: Entry | Capability) -> None:
    """Refuse a call to an operation that is hidden from its caller, or with arguments that cannot be recorded."""
    if call.run.writes == "never":
        entries = [target] if isinstance(target, Entry) else call.revision.providers(target.name)
        if {entry.operation.effect for entry in entries if call.access.policy_shows(entry)} == {"write"}:
            raise _no_writes(call.name)
    if isinstance(target, Entry) and not call.access.sees_entry(target):
        decision = call.decide(target, {})
        # Whoever resumes an approval has been told of the operation already.
        raise _denial(target, decision) if call.approved_request else call.access.refusal(call.name)
    if not isinstance(call.arguments, Mapping) or not all(isinstance(name, str) for name in call.arguments):
        raise InvalidArguments("The arguments must be a mapping of names to values.")
    for name, value in call.arguments.items():
        if value is not None and storable(value) is None:
            raise InvalidArguments(f"`{name[:80]}` holds a value that has no JSON form.")


def require_permission(call: Call, entry: Entry, facts: Mapping[str, Any]) -> Decision:
    """Return policy's decision, which may be to ask a person. Raises Denied if the call is not permitted."""
    decision = call.decide(entry, facts)
    if decision.verdict in ("denied", "hidden"):
        raise _denial(entry, decision)
    return decision


def is_left_to_steps(call: Call, request: AuthorizedRequest) -> bool:
    """Say whether every rule that holds a workflow would hold one of its operations in its place.

    Such a rule, as one about all writes, is applied to the steps, whose facts are known. Nobody approves twice.
    """
    workflow = request.route.entry.workflow
    assert workflow
    used = (entry for name in workflow.uses if (entry := call.revision.entry(name)) and not entry.workflow)
    decisions = (call.access.decide(entry, request.prepared.facts, call.context) for entry in used)
    holding = [set(decision.rules) for decision in decisions if decision.verdict == "needs_approval"]
    if not request.decision.rules:
        return set() in holding
    return set(request.decision.rules) <= set[str]().union(*holding)


def no_provider(capability: str) -> RouterError:
    return UnknownOperation(f"No API provides {capability}.", hint="Use find to get an operation instead.")


def _no_writes(name: str) -> Denied:
    hint = "Tell the user that nothing can be changed here. The host chooses that, with `writes`."
    return Denied(f"{name} is a write, and this run may only read.", hint=hint, cause=READ_ONLY)


def _denial(entry: Entry, decision: Decision) -> Denied:
    return Denied(f"{entry.operation.id} is denied: {decision.reason}.", rules=decision.rules)


def _repeated_route(call: Call) -> Route:
    """Return the route of an unsettled write. It goes again only as it was, to a provider that honours its key."""
    assert call.earlier
    stored = call.earlier.request
    entry = call.revision.entry(stored.operation) if stored and stored.keyed else None
    if entry is None or not entry.config.idempotency_header:
        raise call.earlier.error
    try:
        return replace(_route_to(call, entry, "an earlier call with this key went here"), stored=stored)
    except RouterError:
        raise call.earlier.error from None


def _route_to(call: Call, entry: Entry, why: str) -> Route:
    """Return the route to an operation that was chosen earlier, by its id or as a capability's provider."""
    capability = call.revision.vocabulary.capability(call.name)
    if capability is None:
        return Route(entry=entry, why=why)
    inputs = checked_inputs(capability, call.arguments)
    return Route(entry=entry, why=why, mapping=_mapping(call, entry, capability, inputs))


def _mapping(call: Call, entry: Entry, capability: Capability, inputs: Mapping[str, Any]) -> CapabilityMapping:
    for name, provision in entry.config.provides.items():
        if call.revision.vocabulary.capability(name) is capability:
            return CapabilityMapping(capability, provision, inputs)
    raise Denied(f"{entry.operation.id} no longer provides {capability.name}.", hint="Use find to get a provider.")
