"""Which limits one request counts against."""

import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

import msgspec

from router.catalog import Entry
from router.config.settings import CallerLimit, Settings
from router.model.caller import Caller
from router.model.errors import InvalidSettings, OverBudget
from router.model.identity import folded_name
from router.model.runs import RunScope
from router.model.units import Budget, Money, Rate

_RUN_WINDOW_S = 30 * 86400
"""How long a run's spending is remembered."""


class Limit(msgspec.Struct, frozen=True, kw_only=True):
    """One rate limit or budget, and how much of it one request takes."""

    key: str
    """Names the count. It leaves out the limit's size, so that changing the size forgets nothing."""
    rule: Rate | Budget
    owner: str
    most: int
    window_s: int
    amount: int = 1

    @property
    def label(self) -> str:
        return f"{self.rule} for {self.owner}"

    @property
    def is_budget(self) -> bool:
        return isinstance(self.rule, Budget)


def limits_for(
    entry: Entry, caller: Caller, run: RunScope, settings: Settings, reviewed: Iterable[CallerLimit] = ()
) -> list[Limit]:
    """Return the limits of one request: its API's, its pool's, its caller's and its run's.

    The catalog's rules, `reviewed`, apply beside those of the settings.
    Raises InvalidSettings for an unknown pool, and OverBudget for a cost that a budget cannot count.
    """
    operation, config = entry.operation, entry.config
    shared = (entry.today or entry.version).manifest.rate_limits
    found = [*_rates(f"api {operation.api}", operation.api, shared)]
    found += _rates(f"operation {operation.id}", operation.id, config.rate_limits[len(shared) :])
    if config.pool:
        if config.pool not in settings.pools:
            message = f"{operation.id} is in the pool {config.pool!r}, which the settings do not define."
            raise InvalidSettings(message, hint="Give its rate limits under [pools] in router.toml.")
        found += _rates(f"pool {config.pool}", f"the pool {config.pool}", settings.pools[config.pool])
    run_budget = [CallerLimit(per="run", budgets=(Budget(run.max_cost, None),))] if run.max_cost else []
    for rule in (*settings.limits, *reviewed, *run_budget):
        if not (rule.rate_limits or rule.budgets):
            continue
        names = {"agent": caller.agent_names, "user": caller.user_names, "run": {run.id} if run.id else set()}[rule.per]
        # It counts under each name, so that one person's tokens and keys meet in the name that they share.
        for who in sorted(names):
            if matches(rule.name, who) and matches(rule.api, operation.api):
                found += _of_caller(rule, who, entry, settings.exchange_rates)
    strictest = {limit.key: limit for limit in sorted(found, key=lambda limit: -limit.most)}
    return list(strictest.values())


def window_s_of(budget: Budget) -> int:
    """Return the seconds over which a budget or a total counts. One with no window is for a whole run."""
    return budget.window.seconds if budget.window else _RUN_WINDOW_S


def converted(money: Money, currency: str, rates: Mapping[str, Decimal]) -> int | None:
    """Convert money to millionths of `currency`, rounded up. Returns None if a rate is missing."""
    if money.currency == currency or not money.micros:
        return money.micros
    if money.currency not in rates or currency not in rates:
        return None
    return math.ceil(money.micros * rates[money.currency] / rates[currency])


def matches(written: str | None, name: str) -> bool:
    """Say whether a setting picks this name. Case and spacing do not switch a limit off."""
    return written is None or folded_name(written) == folded_name(name)


def _rates(scope: str, owner: str, rates: Iterable[Rate]) -> Iterator[Limit]:
    for rate in rates:
        seconds = rate.window.seconds
        yield Limit(key=f"{scope}\t{seconds}", rule=rate, owner=owner, most=rate.calls, window_s=seconds)


def _of_caller(rule: CallerLimit, who: str, entry: Entry, rates: Mapping[str, Decimal]) -> Iterator[Limit]:
    scope, owner = f"{rule.per} {who}\t{rule.api or ''}", f"this {rule.per}{f' on {rule.api}' if rule.api else ''}"
    yield from _rates(scope, owner, rule.rate_limits)
    cost = entry.config.cost_per_request
    if cost is None or not cost.micros:
        return
    for budget in rule.budgets:
        currency, seconds = budget.money.currency, window_s_of(budget)
        if (amount := converted(cost, currency, rates)) is None:
            raise OverBudget(
                f"{entry.operation.id} costs {cost}, which the budget of {budget} cannot count.",
                hint="Give both currencies under [exchange_rates] in router.toml.",
            )
        yield Limit(
            key=f"{scope}\t{currency}\t{seconds}",
            rule=budget,
            owner=owner,
            most=budget.money.micros,
            window_s=seconds,
            amount=amount,
        )
