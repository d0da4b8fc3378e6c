"""The inventory's queries: operations by their words and facets, and an API's quotas and spend."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from sqlalchemy import Select, func, or_, select

from router.audit import AuditLog
from router.audit.rows import sealed_or_not
from router.catalog import Revision, Version
from router.catalog.versions import OPERATION_COLUMNS, operation_of
from router.compliance import reports
from router.config.settings import Settings
from router.controls import ledger
from router.controls.health import Health
from router.controls.limits import Limit, limits_for
from router.meaning import words
from router.model.caller import Caller
from router.model.clock import Clock, to_micros
from router.model.errors import InvalidArguments, InvalidSettings
from router.model.inventory import (
    InventoryFilters,
    Paged,
    Quota,
    Spending,
)
from router.model.results import Operation
from router.model.runs import RunScope
from router.model.units import Money
from router.store.audit_tables import audit_records
from router.store.database import Database
from router.store.tables import memberships, operations, versions

if TYPE_CHECKING:
    from router.search.index import SearchView

PAGE = 50
_MOST_RANKED = 5000
_SPEND_DAYS = 30
_SPEND_RECORDS = 4000


@dataclass(frozen=True, kw_only=True)
class ServedCatalog:
    """The versions that one revision serves, and the parts of the router that know their state."""

    revision: Revision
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


def search(served: ServedCatalog, filters: InventoryFilters, *, offset: int = 0) -> Paged[Operation]:
    """List the operations that have every word of the text, best first; without text, in the catalog's order."""
    check_text(*vars(filters).values())
    query = served.select(*OPERATION_COLUMNS, versions.c.api, versions.c.number).join(operations)
    if filters.api:
        query = query.where(operations.c.version_id == served.revision.require(filters.api).id)
    if filters.effect:
        query = query.where(operations.c.effect == filters.effect)
    if filters.deprecated:
        query = query.where(operations.c.deprecated == (filters.deprecated == "yes"))
    if filters.text.strip() or filters.domain or filters.delivers or filters.supports:
        return _ranked(served, filters, query, offset)
    rows, total = served.page(query.order_by(memberships.c.api, operations.c.name), offset, PAGE)
    found = [operation_of(row, row.api, row.number) for row in rows]
    return Paged(found, offset, PAGE, offset + PAGE < total, total)


def check_text(*texts: str) -> None:
    if any(len(text) > 400 or not " ".join(text.split()).isprintable() for text in texts):
        raise InvalidArguments("A search is at most 400 printable characters.", hint="Use a few plain words.")


def _ranked(served: ServedCatalog, filters: InventoryFilters, query: Select[Any], offset: int) -> Paged[Operation]:
    stems = set(words.terms(filters.text))
    if not served.revision.number or (filters.text.strip() and not stems):
        return Paged([], offset, PAGE, False, 0)
    lexicon, required = served.search_view().lexical, _facets(served, filters, query)
    for count in (min(4 * (offset + PAGE), _MOST_RANKED), _MOST_RANKED):
        hits = lexicon.best(sorted(stems), {}, required, count)
        matches = (hit.profile.operation for hit in hits if stems <= hit.terms.keys())
        found = [operation for operation in matches if _passes(operation, filters)]
        # Beside a facet the words only rank, so hits without any of them come last.
        ended = len(hits) < count or bool(stems and stems.isdisjoint(hits[-1].terms))
        if (more := len(found) > offset + PAGE) or ended:
            break
    total = len(found) if ended else None
    return Paged(found[offset : offset + PAGE], offset, PAGE, more, total, cut=not (more or ended))


def _facets(served: ServedCatalog, filters: InventoryFilters, query: Select[Any]) -> dict[str, list[str]]:
    vocabulary = served.revision.vocabulary
    required = {kind: [name] for kind in ("api", "delivers", "supports") if (name := getattr(filters, kind))}
    if filters.domain:
        required["domain"] = vocabulary.family(filters.domain)
    if filters.effect or filters.deprecated == "yes":
        # The index knows neither. Rare operations are named to it, or they could lie beyond the bound.
        rows = served.rows(query.with_only_columns(versions.c.api, operations.c.name).limit(_MOST_RANKED + 1))
        if len(rows) <= _MOST_RANKED:
            required["id"] = [f"{api}/{name}" for api, name in rows]
    return required


def _passes(operation: Operation, filters: InventoryFilters) -> bool:
    deprecated = "yes" if operation.deprecated else "no"
    return filters.effect in ("", operation.effect) and filters.deprecated in ("", deprecated)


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
            limits |= {
                limit.key: limit for limit in limits_for(entry, Caller(agent="console"), RunScope(None, None), settings)
            }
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
