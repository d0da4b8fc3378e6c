"""The order in which providers are tried. It is a pure function of recorded values, so that it can be replayed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from router.catalog import Entry
from router.controls.limits import converted
from router.model.options import Options
from router.model.units import Money

_NEAR_LIMIT = 0.1
_UNKNOWN = float("inf")


@dataclass(frozen=True, kw_only=True, slots=True)
class Offer:
    """One provider, as it stands when a call begins."""

    operation: str
    cost: str | None = None
    latency_ms: float | None = None
    reliability: float = 1
    quota_left: float = 1
    license: str | None = None
    data_delay_s: int | None = None
    deprecated: bool = False
    holds_customer: bool = False


def offer_of(entry: Entry, latency_ms: float | None, reliability: float, quota_left: float) -> Offer:
    """Join what a manifest declares about an operation with what was measured."""
    config = entry.config
    return Offer(
        operation=entry.operation.id,
        cost=str(config.cost_per_request) if config.cost_per_request else None,
        latency_ms=latency_ms,
        reliability=reliability,
        quota_left=quota_left,
        license=config.license,
        data_delay_s=config.data_delay.seconds if config.data_delay else None,
        deprecated=entry.operation.deprecated,
    )


@dataclass(frozen=True)
class Choice:
    """One provider's place in the order, and the reason for it."""

    operation: str
    why: str
    within_limits: bool = True


def choose(offers: Sequence[Offer], options: Options, rates: Mapping[str, Decimal]) -> list[Choice]:
    """List the offers outside the caller's limits, then the rest, best first. A missing figure counts as the worst."""
    unmet = {offer.operation: _unmet(offer, options, rates) for offer in offers}
    within = [offer for offer in offers if not unmet[offer.operation]]
    within.sort(key=lambda offer: _rank(offer, options, rates))
    outside = [Choice(operation, why, within_limits=False) for operation, why in unmet.items() if why]
    ranked = [Choice(offer.operation, _why(offer, rank, within, options)) for rank, offer in enumerate(within, 1)]
    return outside + ranked


def _rank(offer: Offer, options: Options, rates: Mapping[str, Decimal]) -> tuple[object, ...]:
    money = Money.parse(offer.cost) if offer.cost else None
    cost = float(money.micros * rates.get(money.currency, Decimal(1))) if money else _UNKNOWN
    latency = _UNKNOWN if offer.latency_ms is None else offer.latency_ms
    unreliability = -offer.reliability
    order = {"cheapest": (cost, unreliability, latency), "fastest": (latency, unreliability, cost)}.get(options.prefer)
    preference = order or (unreliability, cost, latency)
    named = offer.operation == options.first
    return (
        not named,
        not offer.holds_customer,
        offer.deprecated,
        offer.quota_left <= _NEAR_LIMIT,
        *preference,
        -offer.quota_left,
        offer.operation,
    )


def _why(offer: Offer, rank: int, within: Sequence[Offer], options: Options) -> str:
    figures = [
        offer.cost or "cost unknown",
        "latency unknown" if offer.latency_ms is None else f"{offer.latency_ms:g} ms",
        f"{offer.reliability:.0%} reliable",
        f"{offer.quota_left:.0%} of quota left",
    ]
    behind = [
        f"{other.operation} is {'deprecated' if other.deprecated else 'near its limit'}"
        for other in within
        if other.deprecated or other.quota_left <= _NEAR_LIMIT
    ]
    rule = "named" if offer.operation == options.first else options.prefer.replace("_", " ")
    place = f"choice {rank} of {len(within)}, {rule} first: {', '.join(figures)}"
    return "; ".join([place, *(["it holds this customer"] if offer.holds_customer else []), *behind])


def _unmet(offer: Offer, options: Options, rates: Mapping[str, Decimal]) -> str | None:
    if most := options.max_cost:
        cost = converted(Money.parse(offer.cost), most.currency, rates) if offer.cost else None
        if cost is None or cost > most.micros:
            return f"its cost, {offer.cost or 'undeclared'}, is not within {most}"
    if (most_ms := options.max_latency_ms) is not None and (offer.latency_ms is None or offer.latency_ms > most_ms):
        latency = "unknown" if offer.latency_ms is None else f"{offer.latency_ms:g} ms"
        return f"its latency, {latency}, is not within {most_ms:g} ms"
    if (delay := options.max_data_delay) and (offer.data_delay_s is None or offer.data_delay_s > delay.seconds):
        age = "undeclared" if offer.data_delay_s is None else f"{offer.data_delay_s} seconds"
        return f"its data's delay, {age}, is not within {delay}"
    if options.licenses is not None and (offer.license or "").lower() not in map(str.lower, options.licenses):
        return f"its licence, {offer.license or 'undeclared'}, is not among those accepted"
    return None
