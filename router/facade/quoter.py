"""Wires the planner to the gateway."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from router.audit import new_id
from router.gateway import quoting
from router.gateway.gateway import Gateway
from router.model.options import Options
from router.model.plans import Aim
from router.model.runs import Run
from router.model.units import Money
from router.planner.planning import Quote
from router.policy import CallerAccess


@dataclass(frozen=True)
class GatewayQuoter:
    gateway: Gateway
    sight: CallerAccess
    run: Run

    @property
    def _counted(self) -> Run:
        """Executing starts a run if there is none, so the limits of a run hold for every plan."""
        return replace(self.run, id=self.run.id or new_id())

    def quotes(self, name: str, prefer: Aim) -> Iterator[Quote]:
        sender, rates = self.gateway.sender, self.gateway.sender.settings.exchange_rates
        call = self.gateway.begin(self.sight, name, {}, Options(prefer=prefer), self._counted)
        for offer in quoting.offers(call, sender):
            cost = Money.parse(offer.cost) if offer.cost else None
            yield Quote(
                provider=offer.operation,
                cost=cost,
                worth=round(cost.micros * rates.get(cost.currency, Decimal(1))) if cost else None,
                latency_ms=None if offer.latency_ms is None else round(offer.latency_ms),
            )

    def afford(self, providers: Sequence[str]) -> None:
        self._tally.check([entry for name in providers if (entry := self.sight.revision.entry(name))])

    @cached_property
    def _tally(self) -> quoting.Tally:
        return quoting.Tally(self.gateway.begin(self.sight, "", {}, Options(), self._counted), self.gateway.sender)
