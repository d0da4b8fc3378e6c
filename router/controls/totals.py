"""Totals of the money that writes move, kept in SQL so that they hold across threads, processes and restarts.

A payment has one row for each total that it counts in. The row is written with the payment's intent, and counts
whatever its age until the payment is settled. From then on it counts until its window has passed.
"""

import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, tuple_, update

from router.catalog import Entry
from router.config.manifest import NO_CURRENCY, Manifest, OperationConfig
from router.config.settings import CallerLimit
from router.controls.ledger import is_nearly_reached
from router.controls.limits import matches, window_s_of
from router.model.caller import Caller
from router.model.clock import SECOND
from router.model.errors import ApprovalRequired, Denied, RouterError
from router.model.identity import folded_name
from router.model.runs import RunScope
from router.model.units import Budget
from router.store.database import take_lock
from router.store.tables import counted_amounts as table

CAUSE = "total"
"""The `cause` of an error that a total gives."""

_MICROS = 1_000_000
_MOST_MICROS = 10**18
"""More than any limit that can be written, and within a 64-bit column."""
_HALF = 10**9
_SUM_IN_HALVES = func.sum(table.c.micros // _HALF), func.sum(table.c.micros % _HALF)
"""The high and low digits are summed apart. SQLite fails on a sum beyond 64 bits, which payments could reach."""


@dataclass(frozen=True, kw_only=True)
class Total:
    """One entry of a limit's `amounts`, and what one payment would add to it."""

    key: str
    """A keyed hash that names the count. It leaves out the limit's size, so that changing that forgets nothing."""
    rule: CallerLimit
    most: Budget
    micros: int
    problem: str | None
    """Why the payment cannot be counted, if it cannot."""

    @property
    def window(self) -> int:
        return window_s_of(self.most) * SECOND

    @property
    def reason(self) -> str:
        """Say why this total stops the payment. It goes on the record in the clear, so it names no amount or payee."""
        limit = label_of(self.rule, self.most)
        return f"{limit} cannot count it, since {self.problem}" if self.problem else f"it would exceed {limit}"


def label_of(rule: CallerLimit, most: Budget) -> str:
    return f"the limit of {most} per {rule.per}" + (f" on {rule.api}" if rule.api else "")


def count_name(rule: CallerLimit, owner: str, currency: str) -> str:
    """Return the text whose keyed hash is the key of one owner's count."""
    return "\t".join(["total", rule.per, owner, folded_name(rule.api or ""), currency])


def is_consent(config: OperationConfig, manifest: Manifest) -> bool:
    """Say whether an operation only sets up a consent, whose amount the payment that follows will carry again.

    What a whole API delivers does not count, since its payments would inherit that.
    """
    names = [name.rpartition(":")[2] for name in config.delivers]
    return names == ["PaymentConsent"] and config.delivers != manifest.delivers


def moves_money(entry: Entry) -> bool:
    """Say whether totals count the calls of this operation."""
    if entry.operation.effect != "write" or "amount" not in entry.config.facts:
        return False
    return not is_consent(entry.config, (entry.today or entry.version).manifest)


def money_in(facts: Mapping[str, Any]) -> tuple[Decimal, str] | None:
    """Return the size and currency of the fact `amount`. Some APIs write money that leaves as a negative amount."""
    fact = facts.get("amount")
    return (Decimal(fact["amount"]).copy_abs(), fact["currency"]) if isinstance(fact, Mapping) else None


def totals_for(
    rules: Iterable[CallerLimit],
    facts: Mapping[str, Any],
    caller: Caller,
    run: RunScope,
    *,
    rates: Mapping[str, Decimal],
    pseudonym: Callable[[str], str],
) -> list[Total]:
    """Return the totals that a payment with these facts counts in, among the rules that cover its API."""
    found = []
    for rule in rules:
        for owner in owners_of(rule, facts, caller, run):
            for most in rule.amounts:
                currency = most.money.currency
                micros, problem = _counted(facts, currency, rates) if owner else (0, "the call names no payee")
                key = pseudonym(count_name(rule, owner or "", currency))
                found.append(Total(key=key, rule=rule, most=most, micros=micros, problem=problem))
    return found


def check(connection: Connection, totals: Sequence[Total], now: int) -> None:
    """Raise Denied or ApprovalRequired unless every total has room for a payment that nobody has approved."""
    _require_room(connection, totals, now, approved=False)


def reserve(connection: Connection, totals: Sequence[Total], payment: str, now: int, *, approved: bool) -> list[Total]:
    """Count a payment in all its totals, or in none and raise as `check` does. Returns those now nearly reached.

    An approved payment may exceed the totals that ask for approval, but not those that deny.
    """
    # In one order, so that two payments cannot deadlock.
    for lock in sorted({int(total.key[:15], 16) for total in totals}):
        take_lock(connection, lock)
    sums = _require_room(connection, totals, now, approved=approved)
    # Where several windows share a count, the longest comes last and says how long the row is kept.
    rows = {
        total.key: {"key": total.key, "micros": total.micros, "expires_at": now + total.window}
        for total in sorted(totals, key=lambda total: total.window)
        if total.micros
    }
    if rows:
        connection.execute(insert(table).values(call_id=payment, at=now, settled=False), list(rows.values()))
    return [total for total, micros in sums if is_nearly_reached(micros, total.most.money.micros)]


def note_repeat(connection: Connection, payment: str, now: int) -> None:
    """Start the windows of an unsettled payment anew, since this may be the request that moves the money."""
    later = {"at": now, "expires_at": table.c.expires_at - table.c.at + now}
    connection.execute(update(table).where(table.c.call_id == payment, ~table.c.settled).values(later))


def sums_by_key(connection: Connection, most: Budget, now: int) -> dict[str, tuple[int, int]]:
    """Return the millionths that count under each key within this limit's window, and how many are unsettled."""
    groups = table.c.key, table.c.settled
    query = select(*groups, *_SUM_IN_HALVES).where(_counts_now(most, now)).group_by(*groups)
    sums: dict[str, tuple[int, int]] = {}
    for key, is_settled, high, low in connection.execute(query):
        micros, (used, unsettled) = int(high) * _HALF + int(low), sums.get(key, (0, 0))
        sums[key] = used + micros, unsettled if is_settled else micros
    return sums


def prune(connection: Connection, now: int) -> None:
    """Delete the settled payments whose windows have passed."""
    lapsed = select(table.c.call_id, table.c.key).where(table.c.expires_at < now, table.c.settled)
    locked = lapsed.with_for_update(skip_locked=True)
    connection.execute(delete(table).where(tuple_(table.c.call_id, table.c.key).in_(locked)))


def _counts_now(most: Budget, now: int) -> ColumnElement[bool]:
    return or_(table.c.at > now - window_s_of(most) * SECOND, ~table.c.settled)


def _require_room(
    connection: Connection, totals: Sequence[Total], now: int, *, approved: bool
) -> list[tuple[Total, int]]:
    """Return each total that can count the payment, with its sum after it. Raises if one that applies is exceeded."""
    sums = [(total, 0 if total.problem else _sum_with_payment(connection, total, now)) for total in totals]
    binding = [(total, micros) for total, micros in sums if total.rule.beyond == "deny" or not approved]
    if full := [total for total, micros in binding if total.problem or micros > total.most.money.micros]:
        raise _refusal(full)
    return [(total, micros) for total, micros in sums if not total.problem]


def _sum_with_payment(connection: Connection, total: Total, now: int) -> int:
    query = select(*_SUM_IN_HALVES).where(table.c.key == total.key, _counts_now(total.most, now))
    high, low = connection.execute(query).one()
    return int(high or 0) * _HALF + int(low or 0) + total.micros


def _refusal(full: Sequence[Total]) -> RouterError:
    if denying := next((total for total in full if total.rule.beyond == "deny"), None):
        hint = "Nothing was sent. Do not split the payment or try another way. An administrator can change the limit."
        return Denied(f"The payment is denied: {denying.reason}.", hint=hint, cause=CAUSE)
    reason = ", and ".join(dict.fromkeys(total.reason for total in full))
    return ApprovalRequired(f"The payment needs a person's approval: {reason}.", cause=CAUSE, over_total=reason)


def owners_of(rule: CallerLimit, facts: Mapping[str, Any], caller: Caller, run: RunScope) -> Sequence[str | None]:
    """Return the names under which a rule counts a payment. None stands for a payee that the call does not name."""
    if rule.per == "payee":
        if not (payee := folded_payee(facts.get("payee", ""))):
            return [None]
        return [payee] if rule.name is None or folded_payee(rule.name) == payee else []
    run_ids = {run.id} if run.id and not run.is_unnamed else set()
    names = {"agent": caller.agent_names, "user": caller.user_names, "run": run_ids}[rule.per]
    if names or rule.name:
        return sorted({folded_name(name) for name in names if matches(rule.name, name)})
    # Leaving out the user or the run must not avoid the limit, so all such calls of one caller share a count.
    users = sorted(caller.user_names) or [""]
    return [f"\t{folded_name(caller.agent)}\t{folded_name(user)}" for user in users]


def folded_payee(payee: object) -> str:
    """Keep only letters and digits, so that no spelling of an account makes it another payee."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(payee)).upper().casefold()))


def _counted(facts: Mapping[str, Any], currency: str, rates: Mapping[str, Decimal]) -> tuple[int, str | None]:
    """Return the payment's amount in millionths of a currency, rounded up, or else what prevents that."""
    if (money := money_in(facts)) is None:
        return 0, "the call gives no amount"
    amount, own = Fraction(money[0]), money[1]
    if own == NO_CURRENCY:
        return 0, "the call does not say its currency"
    if own != currency:
        if own not in rates or currency not in rates:
            return 0, f"[exchange_rates] does not convert its currency to {currency}"
        amount *= Fraction(rates[own]) / Fraction(rates[currency])
    return min(math.ceil(amount * _MICROS), _MOST_MICROS), None
