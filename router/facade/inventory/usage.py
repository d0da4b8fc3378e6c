"""What one API has used: its quotas and its spend."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select

from router.audit.rows import sealed_or_not
from router.catalog import Version
from router.compliance import reports
from router.controls import ledger
from router.controls.limits import Limit, limits_for
from router.facade.inventory.served import Served
from router.model.caller import Caller
from router.model.clock import to_micros
from router.model.errors import InvalidSettings
from router.model.inventory import (
    Quota,
    Spending,
)
from router.model.units import Money
from router.store.tables import audit_records, operations

_SPEND_DAYS, _SPEND_RECORDS = 30, 4000


def limits_of(served: Served, version: Version) -> tuple[list[Limit], list[str]]:
    """Those of the API, its pools and its operations. Limits on callers belong to no API."""
    own = [
        key for key, terms in version.manifest.operations.items() if terms.model_fields_set & {"rate_limits", "pool"}
    ]
    names = select(operations.c.name).where(operations.c.version_id == version.id)
    has_own = (operations.c.method + " " + operations.c.path).in_(own)
    rows = [*served.rows(names.where(~has_own).limit(1)), *served.rows(names.where(has_own))]
    settings = served.services.settings.model_copy(update={"limits": ()})
    limits: dict[str, Limit] = {}
    warnings = []
    for entry in filter(None, (served.revision.entry(f"{version.api}/{row.name}") for row in rows)):
        try:
            limits |= {one.key: one for one in limits_for(entry, Caller(agent="console"), None, settings)}
        except InvalidSettings as error:
            warnings.append(f"{error.message} {error.hint}")
    return sorted(limits.values(), key=lambda one: (one.key.partition("\t")[0], one.window_s)), warnings


def quotas(served: Served, limits: Sequence[Limit]) -> list[Quota]:
    now = to_micros(served.services.clock.now())
    with served.services.database.read() as connection:
        shares = ledger.shares_left(connection, [ledger.Allowance([one], "") for one in limits], now)
    return [
        Quota(label=one.label, used=round((1 - left) * one.most), most=one.most)
        for one, left in zip(limits, shares, strict=True)
    ]


def spending(served: Served, api: str) -> Spending:
    since, log = served.services.clock.now() - timedelta(days=_SPEND_DAYS), audit_records.c
    beyond = select(log.seq).where(log.api == api, log.at >= to_micros(since), log.kind.in_(("intent", "outcome")))
    beyond = select(sealed_or_not(beyond).subquery())
    lines = reports.spend(served.services.audit, {"api": api, "since": since, "last": _SPEND_RECORDS})
    micros = Counter[str]()
    for line in lines:
        if line.currency and line.amount:
            micros[line.currency] += int(line.amount.scaleb(6))
    return Spending(
        days=_SPEND_DAYS,
        requests=sum(line.requests for line in lines),
        amounts=[Money(amount, currency) for currency, amount in sorted(micros.items())],
        cut=bool(served.rows(beyond.offset(_SPEND_RECORDS).limit(1))),
    )
