"""Settings that match nothing in the catalog, and so look like a control without being one."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from router.catalog import Revision
from router.config.manifest import NO_CURRENCY, Manifest, OperationConfig
from router.config.settings import CallerLimit, Settings
from router.controls import totals
from router.controls.limits import converted, matches
from router.model.errors import did_you_mean
from router.model.units import Money

_PAYMENT_WORD = re.compile(
    r"(?<![a-z])(?:pay|payment|payout|transfer|refund|withdrawal|charge|disbursement|standing.?order)s?(?![a-z])"
)
_NAMES_SHOWN = 50


@dataclass(frozen=True)
class UnmatchedSetting:
    message: str
    hint: str
    refuses_calls: bool = False
    """Calls fail because of it. Otherwise the setting only does nothing."""


def unmatched_settings(settings: Settings, revision: Revision) -> list[UnmatchedSetting]:
    """Compare the limits, budgets and pools with the catalog. Operations are read only if a limit has `amounts`."""
    manifests = {version.api: version.manifest for version in revision.versions()}
    rules = (*settings.limits, *revision.limits)
    found = [*unmatched_limits(rules, settings, manifests), *_uncounted(rules, revision), *_pools(settings, manifests)]
    if settings.agent.max_cost:
        found += _budget("`agent.max_cost`", settings.agent.max_cost, manifests.values(), settings)
    return list(dict.fromkeys(found))


def unmatched_limits(
    rules: Iterable[CallerLimit], settings: Settings, manifests: Mapping[str, Manifest]
) -> Iterator[UnmatchedSetting]:
    """Yield what these limits cannot match or count, among the APIs with these manifests."""
    for rule in rules:
        covered = [manifest for api, manifest in manifests.items() if matches(rule.api, api)]
        if rule.api is not None and not covered:
            yield UnmatchedSetting(
                f"The limit on the API {rule.api!r} does nothing: the catalog has no such API."
                f"{did_you_mean(rule.api.partition('/')[0], manifests)}",
                "Correct `api` under [[limits]], or onboard the API. `router apis` lists the names.",
            )
            continue
        for budget in rule.budgets:
            name = f"The budget of {budget} per {rule.per}" + (f" on {rule.api}" if rule.api else "")
            yield from _budget(name, budget.money, covered, settings)
        if rule.amounts:
            yield from _total(rule, covered)


def _total(rule: CallerLimit, manifests: Iterable[Manifest]) -> Iterator[UnmatchedSetting]:
    label = totals.label_of(rule, rule.amounts[0])
    counted = {}
    for manifest in manifests:
        for address in ("", *manifest.operations):
            method, _, path = address.partition(" ")
            config = manifest.config_for(method, path)
            if "amount" in config.facts and config.effect != "read" and not totals.is_consent(config, manifest):
                counted[f"{manifest.name} {address}".strip()] = config.facts
    if not counted:
        yield UnmatchedSetting(
            f"Nothing counts towards {label}: no write that it covers has the fact `amount`.",
            "Give `facts.amount` in the manifests, or onboard the APIs with `infer`.",
        )
    lacking = {
        "a currency": [
            name for name, facts in counted.items() if facts["amount"].currency in (None, f"'{NO_CURRENCY}'")
        ],
        "a payee": [name for name, facts in counted.items() if rule.per == "payee" and "payee" not in facts],
    }
    for what, names in lacking.items():
        if names:
            result = "is denied" if rule.beyond == "deny" else "waits for approval"
            yield UnmatchedSetting(
                f"Every call of {_listed(names)} {result}, since {label} cannot count it without {what}.",
                "Give it under `facts` in the manifest, or narrow the limit with `api`.",
            )


def _uncounted(rules: Sequence[CallerLimit], revision: Revision) -> Iterator[UnmatchedSetting]:
    """Name the writes whose paths look like payments, but which have no amount for a total to count."""
    names = []
    for version in revision.versions():
        if not any(rule.amounts and matches(rule.api, version.api) for rule in rules):
            continue
        for operation in revision.operations(version.api):
            if operation.effect != "write" or operation.method == "DELETE":
                continue
            config, words = revision.config(operation), re.sub("(?<=[a-z])(?=[A-Z])", " ", operation.path).lower()
            is_outside = "amount" not in config.facts and not totals.is_consent(config, version.manifest)
            if is_outside and ("payee" in config.facts or _PAYMENT_WORD.search(words)):
                names.append(operation.id)
    if names:
        yield UnmatchedSetting(
            f"These writes look like payments but have no fact `amount`, so no total counts them: {_listed(names)}.",
            "Give `facts.amount` to those that move money, or have policy forbid them.",
        )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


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
