"""Wires the planner to the gateway."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from router.audit import new_id
from router.gateway.gateway import Gateway
from router.model.options import Options, check_options
from router.model.plans import PlanPreference
from router.model.runs import RunScope
from router.model.units import Money
from router.planner.planning import Quote
from router.policy import CallerAccess


class GatewayQuoter:
    """Gives a planner the costs of providers, and checks a plan's total against the limits."""

    def __init__(
        self, gateway: Gateway, access: CallerAccess, run: RunScope, exchange_rates: Mapping[str, Decimal]
    ) -> None:
        # Executing starts a run if there is none, so the limits of a run hold for every plan.
        counted = replace(run, id=run.id or new_id())
        self._begin = partial(gateway.begin, access, arguments={}, run=counted)
        self._quoting = gateway.quoting()
        self._totalling_call = self._begin("", options=Options())
        self._revision = access.revision
        self._exchange_rates = exchange_rates

    def quotes(self, name: str, prefer: PlanPreference, issuer: str | None) -> Iterator[Quote]:
        call = self._begin(name, options=check_options({"prefer": prefer, "issuer": issuer}))
        for offer in self._quoting.offers(call):
            cost = Money.parse(offer.cost) if offer.cost else None
            comparable = round(cost.micros * self._exchange_rates.get(cost.currency, Decimal(1))) if cost else None
            yield Quote(
                provider=offer.operation,
                cost=cost,
                comparable_cost=comparable,
                latency_ms=None if offer.latency_ms is None else round(offer.latency_ms),
            )

    def check_limits(self, providers: Sequence[str]) -> None:
        entries = [entry for name in providers if (entry := self._revision.entry(name))]
        self._quoting.check_total(self._totalling_call, entries)
