"""The report of money moved. Amounts are personal values, so reading them is recorded and erasure removes them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Context, Decimal
from itertools import islice
from typing import Any

from sqlalchemy import select

from router.audit import Record
from router.catalog import Catalog
from router.compliance.listing import Revealer
from router.compliance.reports import recorded_entry
from router.controls.totals import money_in, moves_money
from router.exact import exactjson
from router.model.compliance import MoneyMoved
from router.model.errors import InvalidArguments
from router.store.audit_tables import audit_records as table
from router.store.database import Database

_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y", "all": "all"}
_PAGE = 500
_EXACT = Context(prec=4 * exactjson.MAX_DIGITS, traps=[])


@dataclass
class _Tally:
    amounts: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    payments: Counter[str] = field(default_factory=Counter)
    erased: int = 0


def money_moved(
    revealer: Revealer, database: Database, catalog: Catalog, period: str, scope: Mapping[str, Any]
) -> list[MoneyMoved]:
    """Total the payments that were or may have been applied, each in the period of its first request."""
    if not isinstance(period, str) or period not in _PERIODS:
        raise InvalidArguments(f"There is no period {period!r}.", hint=f"The periods are {', '.join(_PERIODS)}.")
    tallies: dict[tuple[str, ...], _Tally] = defaultdict(_Tally)
    intents = (intent for intent in revealer.audit.records(kind="intent", **scope) if _begins_payment(intent, catalog))
    while page := list(islice(intents, _PAGE)):
        endings = dict(_endings(database, page))
        for intent in revealer.reveal(intent for intent in page if intent.id in endings):
            facts = (intent.personal or {}).get("facts", {}).get(intent.operation) or {}
            amount, currency = money_in(facts) or (Decimal(0), "")
            when, ending = intent.at.strftime(_PERIODS[period]), endings[intent.id]
            tally = tallies[when, intent.agent or "", intent.user or "", intent.api or "", currency]
            tally.amounts[ending] = _EXACT.add(tally.amounts[ending], amount)
            tally.payments[ending] += 1
            tally.erased += intent.erased
    return [
        MoneyMoved(
            period=when,
            agent=agent,
            user=user or None,
            api=api,
            currency=currency or None,
            applied=tally.amounts["applied"] if currency else None,
            applied_payments=tally.payments["applied"],
            unknown=tally.amounts["unknown"] if currency else None,
            unknown_payments=tally.payments["unknown"],
            erased=tally.erased,
        )
        for (when, agent, user, api, currency), tally in sorted(tallies.items())
    ]


def _begins_payment(intent: Record, catalog: Catalog) -> bool:
    """Say whether this is a payment's first request to its provider. A retry's record holds no decision."""
    details = intent.details
    if details.get("effect") != "write" or "first" in details or intent.operation not in details.get("decisions", ()):
        return False
    entry = recorded_entry(catalog, intent)
    return entry is not None and moves_money(entry)


def _endings(database: Database, intents: Sequence[Record]) -> Iterator[tuple[str, str]]:
    """Yield each intent's id with `applied` or `unknown`, and leave out those that moved nothing."""
    query = select(*table.c["call_id", "kind", "operation", "outcome"])
    by_call = defaultdict(list)
    with database.read() as connection:
        for row in connection.execute(query.where(table.c.call_id.in_({intent.call_id for intent in intents}))):
            by_call[row.call_id].append(row)
    for intent in intents:
        own = [row for row in by_call[intent.call_id] if row.operation == intent.operation]
        outcomes = [row.outcome for row in own if row.kind == "outcome"]
        reconciled = {row.outcome for row in by_call[intent.call_id] if row.kind == "reconcile"}
        was_unknown = "unknown" in outcomes or len(outcomes) < sum(row.kind == "intent" for row in own)
        if "ok" in outcomes or (was_unknown and "applied" in reconciled):
            yield intent.id, "applied"
        elif was_unknown and not reconciled:
            yield intent.id, "unknown"
