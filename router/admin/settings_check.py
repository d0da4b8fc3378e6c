"""Settings that match nothing in the catalog, and so look like a control without being one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from router.catalog import Revision
from router.config.manifest import Manifest, OperationConfig
from router.config.settings import Settings
from router.controls.limits import converted
from router.model.errors import did_you_mean
from router.model.units import Money


@dataclass(frozen=True)
class UnmatchedSetting:
    message: str
    hint: str
    refuses_calls: bool = False
    """Calls fail because of it. Otherwise the setting only does nothing."""


def unmatched_settings(settings: Settings, revision: Revision) -> list[UnmatchedSetting]:
    """Compare the limits, budgets and pools with the catalog. It reads each API's manifest, and no operation."""
    manifests = {version.api: version.manifest for version in revision.versions()}
    found = [*_limits(settings, manifests), *_pools(settings, manifests)]
    if settings.agent.max_cost:
        found += _budget("`agent.max_cost`", settings.agent.max_cost, manifests.values(), settings)
    return list(dict.fromkeys(found))


def _limits(settings: Settings, manifests: Mapping[str, Manifest]) -> Iterator[UnmatchedSetting]:
    for rule in settings.limits:
        covered = [
            manifest for api, manifest in manifests.items() if rule.api is None or rule.api.casefold() == api.casefold()
        ]
        if rule.api is not None and not covered:
            yield UnmatchedSetting(
                f"The limit on the API {rule.api!r} does nothing: the catalog has no such API."
                f"{did_you_mean(rule.api.partition('/')[0], manifests)}",
                "Correct `api` under [[limits]] in router.toml, or onboard the API. `router apis` lists the names.",
            )
            continue
        for budget in rule.budgets:
            name = f"The budget of {budget} per {rule.per}" + (f" on {rule.api}" if rule.api else "")
            yield from _budget(name, budget.money, covered, settings)


def _budget(name: str, most: Money, manifests: Iterable[Manifest], settings: Settings) -> Iterator[UnmatchedSetting]:
    prices = [config.cost_per_request for manifest in manifests for config in _all_configs(manifest)]
    costs = [price for price in prices if price and price.micros]
    if not costs:
        yield UnmatchedSetting(
            f"{name} does nothing: no operation that it covers has a cost.",
            "Give `cost_per_request` in the manifests. A budget counts what providers charge, not what is paid out.",
        )
    for cost in costs:
        if converted(cost, most.currency, settings.exchange_rates) is None:
            yield UnmatchedSetting(
                f"{name} cannot count costs in {cost.currency}, so those calls are refused.",
                f"Give both {most.currency} and {cost.currency} under [exchange_rates] in router.toml.",
                refuses_calls=True,
            )


def _pools(settings: Settings, manifests: Mapping[str, Manifest]) -> Iterator[UnmatchedSetting]:
    named: set[str] = set()
    for api, manifest in manifests.items():
        for config in _all_configs(manifest):
            if not config.pool:
                continue
            named.add(config.pool)
            if config.pool not in settings.pools and manifest.allows(settings.environment):
                yield UnmatchedSetting(
                    f"{api} is in the pool {config.pool!r}, which the settings do not define, so its calls are refused."
                    f"{did_you_mean(config.pool, settings.pools)}",
                    "Give its rate limits under [pools] in router.toml, or correct `pool` in the manifest.",
                    refuses_calls=True,
                )
    for pool in settings.pools:
        if pool not in named:
            yield UnmatchedSetting(
                f"The pool {pool!r} does nothing: no manifest names it.{did_you_mean(pool, named)}",
                "Give `pool` in the manifests of the APIs that share it, or correct its name under [pools].",
            )


def _all_configs(manifest: Manifest) -> list[OperationConfig]:
    return [manifest, *manifest.operations.values()]
