"""The metrics that describe the whole deployment. They are read from the database, so every replica gives the same."""

import logging
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from router.events import vitals
from router.facade.events import Events
from router.facade.services import Services
from router.model.errors import RouterError

_log = logging.getLogger("router.server")


class DeploymentGauges(Collector):
    """Reads its gauges at each scrape. Without the database, the process's own metrics are still served."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            gauges = list(self._read())
        except RouterError as error:
            _log.warning("The deployment's metrics could not be read. %s", error)
            gauges = []
        yield _gauge("database_up", "Whether the database answered this scrape.", bool(gauges))
        yield from gauges

    def _read(self) -> Iterator[GaugeMetricFamily]:
        services = self._services
        revision = services.catalog.current()
        with services.database.read() as connection:
            found = vitals.read(connection, services.settings, revision, services.clock.now())
        if found.sync_age_s is not None:
            yield _gauge("sync_age_seconds", "Time since the last sync ended.", found.sync_age_s)
        yield _gauge("sources_failing", "Sources whose last reading failed.", found.failing_sources)
        yield _gauge("approvals_waiting", "Calls that wait for approval.", found.waiting_approvals)
        yield _gauge("approval_wait_seconds", "How long the oldest of them has waited.", found.oldest_approval_s)
        yield _gauge("changes_waiting", "Proposals that wait for review.", found.waiting_changes)
        yield _labelled("budget_used_ratio", "The highest share of a budget that is used.", "budget", found.budgets)
        yield _gauge("sealing_lag_seconds", "The age of the oldest unsealed record.", found.sealing_lag_s)
        destinations = Events(services).status()
        lags = {one.name: one.lag_s for one in destinations}
        yield _labelled("delivery_lag_seconds", "The age of the oldest record not yet passed.", "destination", lags)
        failures = {one.name: one.failures for one in destinations}
        yield _labelled("delivery_failures", "Tries in a row that have failed.", "destination", failures)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"router_{name}", meaning, value=value)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"router_{name}", meaning, labels=[label])
    for text, value in values.items():
        family.add_metric([text], value)
    return family
