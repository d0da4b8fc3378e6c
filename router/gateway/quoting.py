"""What a call would cost, and whether anything stops it, before its arguments are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from router.catalog import Entry
from router.controls import ledger
from router.controls.limits import Limit
from router.gateway import failures
from router.gateway.call import Call, Route
from router.gateway.choosing import Offer
from router.gateway.preparation import approved_server
from router.gateway.routing import denial, ordered
from router.gateway.sender import Sender
from router.model.clock import to_micros
from router.model.errors import Denied, RouterError, UnknownOperation


def offers(call: Call, sender: Sender) -> Iterator[Offer]:
    """Of the providers that nothing stops, best first. Raises if there is none. Rules on facts are left to the call."""
    target, errors = call.sight.resolve(call.name), []
    providers = [target] if isinstance(target, Entry) else call.sight.providers(target.name)
    if not providers:
        raise UnknownOperation(f"No API provides {call.name}.", hint="Use find to get an operation instead.")
    for route in ordered(call, [Route(entry=entry, why="") for entry in providers], sender):
        try:
            _check(call, route, sender)
        except RouterError as error:
            call.pass_over(route.entry.operation.id, error, route.why)
            errors.append(error)
        else:
            yield next(offer for offer in call.offers if offer.operation == route.entry.operation.id)
    if len(errors) == len(providers):
        raise failures.from_all(call, errors)


@dataclass
class Tally:
    """Adds up requests against the limits. A search asks about thousands of sets, so it keeps what it has learnt."""

    call: Call
    sender: Sender
    _limits: dict[str, list[Limit]] = field(default_factory=dict)
    _room: dict[str, int] = field(default_factory=dict)
    """By limit, the most that is known to fit."""

    def check(self, entries: Sequence[Entry]) -> None:
        """Raise if one request to each would pass a budget, or a rate limit that would not soon lift."""
        summed: dict[str, Limit] = {}
        for limit in (limit for entry in entries for limit in self._lasting(entry)):
            earlier = summed.get(limit.key)
            summed[limit.key] = replace(limit, amount=limit.amount + earlier.amount) if earlier else limit
        if unsure := [limit for key, limit in summed.items() if limit.amount > self._room.get(key, 0)]:
            with self.sender.database.read() as connection:
                ledger.check(connection, ledger.Allowance(unsure, ""), to_micros(self.sender.clock.now()))
            self._room |= {limit.key: limit.amount for limit in unsure}

    def _lasting(self, entry: Entry) -> list[Limit]:
        if (name := entry.operation.id) not in self._limits:
            limits = self.sender.allowance(self.call, Route(entry=entry, why="")).limits
            self._limits[name] = [one for one in limits if one.window_s > self.sender.settings.gateway.max_wait_s]
        return self._limits[name]


def _check(call: Call, route: Route, sender: Sender) -> None:
    entry, environment = route.entry, sender.settings.environment
    if not entry.terms.allows(environment) or entry.is_past_sunset(sender.clock.now().date()):
        raise Denied(f"{entry.operation.id} is retired, or not allowed in {environment}.")
    if not entry.terms.facts and (decision := call.decide(entry, {})).verdict in ("denied", "hidden"):
        raise denial(entry, decision)
    approved_server(entry, environment)
    sender.credentials.plan(entry, call.caller)
    try:
        sender.check(call, route)
    except RouterError as error:
        wait_s = error.details.get("retry_after_s")
        if error.code != "rate_limited" or wait_s is None or wait_s > sender.settings.gateway.max_wait_s:
            raise
