"""What has been used of each total. Counts are stored under keyed hashes, so their holders come from the audit log."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

from sqlalchemy import Connection, select

from router.config.settings import CallerLimit
from router.controls import totals
from router.controls.limits import matches
from router.model.caller import Caller
from router.model.governance import TotalUsage
from router.model.identity import folded_name
from router.model.runs import RunScope
from router.model.units import Budget, Money
from router.store.audit_tables import audit_records
from router.store.tables import counted_amounts

_Payer = tuple[Caller, str | None]
"""A caller that has paid, and its run."""


def used(
    connection: Connection, rules: Iterable[CallerLimit], name: str | None, now: int, pseudonym: Callable[[str], str]
) -> list[TotalUsage]:
    """Return the use of each total by `name`, or by every holder that can be listed."""
    payers = _payers(connection) if name is None else []
    found = []
    for rule in rules:
        for most in rule.amounts:
            sums = totals.sums_by_key(connection, most, now)
            uses = []
            for owner, holder in _holders(rule, name or rule.name, payers).items():
                counted = sums.get(pseudonym(totals.count_name(rule, owner, most.money.currency)))
                if counted or name or rule.name:
                    uses.append(_use(rule, most, holder, *(counted or (0, 0))))
            if not (uses or name):
                uses.append(_use(rule, most, None, 0, 0))
            found += sorted(uses, key=lambda use: (-use.used, use.holder))
    return found


def _payers(connection: Connection) -> list[_Payer]:
    records = audit_records.c
    query = select(records.agent, records.user_id, records.run_id).distinct()
    query = query.where(records.call_id.in_(select(counted_amounts.c.call_id)), records.agent.is_not(None))
    return [(Caller(agent=agent, user=user), run_id) for agent, user, run_id in connection.execute(query)]


def _holders(rule: CallerLimit, name: str | None, payers: Sequence[_Payer]) -> dict[str, str]:
    """Return the names under which a rule may have counted, each with the way to show it."""
    if name and rule.per == "payee":
        payee = totals.folded_payee(name)
        return {payee: name} if totals.folded_payee(rule.name or name) == payee else {}
    if name:
        return {folded_name(name): name} if matches(rule.name, name) else {}
    holders = {}
    for caller, run_id in payers:
        own = {"agent": caller.agent, "user": caller.user, "run": run_id}.get(rule.per)
        # A record does not say whether the host named its run, so both counts are looked for.
        for owner in filter(None, totals.owners_of(rule, {}, caller, RunScope())):
            holders[owner] = " for ".join(filter(None, (caller.agent, caller.user))) + f", with no {rule.per}"
        if own:
            holders[folded_name(own)] = own
    return holders


def _use(rule: CallerLimit, most: Budget, holder: str | None, micros: int, unsettled: int) -> TotalUsage:
    def amount(micros: int) -> Decimal:
        return Money(micros, most.money.currency).amount

    return TotalUsage(
        limit=str(most),
        per=rule.per,
        api=rule.api,
        beyond=rule.beyond,
        holder=holder,
        currency=most.money.currency,
        most=most.money.amount,
        used=amount(micros),
        unsettled=amount(unsettled),
        left=amount(max(most.money.micros - micros, 0)),
    )
