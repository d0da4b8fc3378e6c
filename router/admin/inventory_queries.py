"""The inventory's queries: what a revision serves, and an API's quotas and spend."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Select, func, or_, select

from router.audit import AuditLog
from router.audit.rows import sealed_or_not
from router.catalog import Catalog, Revision, Version
from router.compliance import reports
from router.config.settings import Settings
from router.controls import ledger
from router.controls.health import Health
from router.controls.limits import Limit, limits_for
from router.model.caller import Caller
from router.model.clock import Clock, to_micros
from router.model.errors import InvalidArguments, InvalidSettings
from router.model.inventory import Paged, Quota, Spending
from router.model.runs import RunScope
from router.model.units import Money
from router.store.audit_tables import audit_records
from router.store.database import Database
from router.store.tables import memberships, operations, versions

if TYPE_CHECKING:
    from router.search.index import SearchView

T = TypeVar("T")
PAGE = 50
_SPEND_DAYS = 30
_SPEND_RECORDS = 4000


@dataclass(frozen=True, kw_only=True)
class ServedCatalog:
    """The versions that one revision serves, and the parts of the router that know their state."""

    revision: Revision
    catalog: Catalog
    settings: Settings
    database: Database
    audit: AuditLog
    health: Health
    clock: Clock
    search_view: Callable[[], "SearchView"]

    def select(self, *columns: Any) -> Select[Any]:
        number, ends = self.revision.number, memberships.c.to_revision
        query = select(*columns).select_from(memberships).join(versions)
        return query.where(memberships.c.from_revision <= number, or_(ends.is_(None), ends > number))

    def page(self, query: Select[Any], offset: int, size: int) -> tuple[Sequence[Any], int]:
        [(total,)] = self.rows(select(func.count()).select_from(query.order_by(None).subquery()))
        return self.rows(query.offset(offset).limit(size)), total

    def rows(self, query: Select[Any]) -> Sequence[Any]:
        with self.database.read() as connection:
            return connection.execute(query).all()


def page_of(items: Sequence[T], offset: int, size: int = PAGE) -> Paged[T]:
    return Paged(items[offset : offset + size], offset, size, offset + size < len(items), len(items))


def check_text(*texts: str) -> None:
    if any(len(text) > 400 or not " ".join(text.split()).isprintable() for text in texts):
        raise InvalidArguments("A search is at most 400 printable characters.", hint="Use a few plain words.")


def limits_of(served: ServedCatalog, version: Version) -> tuple[list[Limit], list[str]]:
    """Return the limits of an API, its pools and its operations, and warnings. Limits on callers are left out."""
    own = [
        key for key, config in version.manifest.operations.items() if config.model_fields_set & {"rate_limits", "pool"}
    ]
    names = select(operations.c.name).where(operations.c.version_id == version.id)
    has_own = (operations.c.method + " " + operations.c.path).in_(own)
    rows = [*served.rows(names.where(~has_own).limit(1)), *served.rows(names.where(has_own))]
    settings = served.settings.model_copy(update={"limits": ()})
    limits: dict[str, Limit] = {}
    warnings = []
    for entry in filter(None, (served.revision.entry(f"{version.api}/{row.name}") for row in rows)):
        try:
            limits |= {limit.key: limit for limit in limits_for(entry, Caller(agent="console"), RunScope(), settings)}
        except InvalidSettings as error:
            warnings.append(f"{error.message} {error.hint}")
    return sorted(limits.values(), key=lambda limit: (limit.key.partition("\t")[0], limit.window_s)), warnings


def quotas(served: ServedCatalog, limits: Sequence[Limit]) -> list[Quota]:
    now = to_micros(served.clock.now())
    with served.database.read() as connection:
        shares = ledger.shares_left(connection, [ledger.Allowance([limit], "") for limit in limits], now)
    return [
        Quota(label=limit.label, used=round((1 - left) * limit.most), most=limit.most)
        for limit, left in zip(limits, shares, strict=True)
    ]


def spending(served: ServedCatalog, api: str) -> Spending:
    since, log = served.clock.now() - timedelta(days=_SPEND_DAYS), audit_records.c
    beyond = select(log.seq).where(log.api == api, log.at >= to_micros(since), log.kind.in_(("intent", "outcome")))
    beyond = select(sealed_or_not(beyond).subquery())
    lines = reports.spend(served.audit, {"api": api, "since": since, "last": _SPEND_RECORDS})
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
