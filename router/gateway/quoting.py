"""What a call would cost, and whether anything stops it, before its arguments are known. Plans are made from this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from router.catalog import Entry, issuers
from router.controls.ledger import Allowance
from router.controls.limits import Limit
from router.gateway import failures
from router.gateway.admission import Admission
from router.gateway.call import Call, Route
from router.gateway.choosing import Offer
from router.gateway.preparation import approved_server, require_available
from router.gateway.routing import Routing, no_provider, of_named_issuer, require_permission
from router.model.clock import Clock
from router.model.errors import RateLimited, RouterError


@dataclass(frozen=True)
class Quoting:
    """Answers a planner's questions. A search asks about thousands of sets, so this keeps what it has learnt."""

    _routing: Routing
    _admission: Admission
    _max_wait_s: float
    _clock: Clock
    _long_limits: dict[str, list[Limit]] = field(default_factory=dict)
    _known_to_fit: dict[str, int] = field(default_factory=dict)
    """By limit, the largest amount that is known to fit."""

    def offers(self, call: Call) -> Iterator[Offer]:
        """Yield the providers that nothing stops, best first. Raises if there is none.

        Rules that read facts are left to the call itself.
        """
        target = call.access.resolve(call.name)
        providers = [target] if isinstance(target, Entry) else call.access.providers(target.name)
        if not providers:
            raise no_provider(call.name)
        providers = of_named_issuer(call, providers)
        if not (call.options.issuer or isinstance(target, Entry)) and issuers.keeps_issuers_apart(
            target, providers, call.revision.vocabulary
        ):
            providers = issuers.holding(providers, call.access.customers_issuers())
        errors = []
        for route in self._routing.ordered(call, [Route(entry=entry) for entry in providers]):
            operation_id = route.entry.operation.id
            try:
                self._check(call, route.entry)
            except RouterError as error:
                call.history.note_passed_over(operation_id, error, route.why)
                errors.append(error)
            else:
                yield next(offer for offer in call.history.offers if offer.operation == operation_id)
        if len(errors) == len(providers):
            raise failures.for_all_providers(call, errors)

    def check_total(self, call: Call, entries: Sequence[Entry]) -> None:
        """Raise if one request to each operation would exceed a budget, or a rate limit too long to wait out."""
        totals: dict[str, Limit] = {}
        for entry in entries:
            for limit in self._long_limits_of(call, entry):
                earlier = totals.get(limit.key)
                totals[limit.key] = replace(limit, amount=limit.amount + earlier.amount) if earlier else limit
        if unchecked := [limit for key, limit in totals.items() if limit.amount > self._known_to_fit.get(key, 0)]:
            self._admission.check_limits(Allowance(unchecked, ""))
            self._known_to_fit.update({limit.key: limit.amount for limit in unchecked})

    def _long_limits_of(self, call: Call, entry: Entry) -> list[Limit]:
        if (operation_id := entry.operation.id) not in self._long_limits:
            limits = self._admission.allowance(call, entry).limits
            self._long_limits[operation_id] = [limit for limit in limits if limit.window_s > self._max_wait_s]
        return self._long_limits[operation_id]

    def _check(self, call: Call, entry: Entry) -> None:
        require_available(entry, call.access, self._clock.now().date())
        policy = call.access.policy
        if not entry.config.facts or (policy.reads_run and policy.rests_on_run(call.decide(entry, {}))):
            require_permission(call, entry, {})
        approved_server(entry, call.access.environment)
        self._admission.check_credential(call, entry)
        try:
            self._admission.check(call, entry)
        except RateLimited as error:
            wait_s = error.details.get("retry_after_s")
            if wait_s is None or wait_s > self._max_wait_s:
                raise
