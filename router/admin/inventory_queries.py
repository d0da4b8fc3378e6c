"""Operations by their words and facets, a page at a time."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, func, or_, select

from router.audit.rows import sealed_or_not
from router.catalog import Version
from router.catalog.versions import OPERATION_COLUMNS, operation_of
from router.compliance import reports
from router.controls import ledger
from router.controls.limits import Limit, limits_for
from router.facade.services import Services
from router.meaning import words
from router.model.caller import Caller
from router.model.clock import to_micros
from router.model.errors import InvalidArguments, InvalidSettings
from router.model.inventory import (
    InventoryFilters,
    Paged,
    Quota,
    Spending,
)
from router.model.results import Operation
from router.model.units import Money
from router.store.tables import audit_records, memberships, operations, versions

PAGE = 50


class ServedCatalog:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.revision = services.catalog.current()

    def select(self, *columns: Any) -> Select[Any]:
        number, ends = self.revision.number, memberships.c.to_revision
        query = select(*columns).select_from(memberships).join(versions)
        return query.where(memberships.c.from_revision <= number, or_(ends.is_(None), ends > number))

    def page(self, query: Select[Any], offset: int, size: int) -> tuple[Sequence[Any], int]:
        [(total,)] = self.rows(select(func.count()).select_from(query.order_by(None).subquery()))
        return self.rows(query.offset(offset).limit(size)), total

    def rows(self, query: Select[Any]) -> Sequence[Any]:
        with self.services.database.read() as connection:
            return connection.execute(query).all()


_MOST_RANKED = 5000


def search(served: ServedCatalog, filters: InventoryFilters, *, offset: int = 0) -> Paged[Operation]:
    """Operations that have every word of the text, best first; without text, in the catalog's order."""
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
    lexicon, required = served.services.index.view().lexical, _facets(served, filters, query)
    for count in (min(4 * (offset + PAGE), _MOST_RANKED), _MOST_RANKED):
        hits = lexicon.best(sorted(stems), {}, required, count)
        matches = (hit.profile.operation for hit in hits if stems <= hit.terms.keys())
        found = [one for one in matches if _passes(one, filters)]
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


_SPEND_DAYS, _SPEND_RECORDS = 30, 4000


def limits_of(served: ServedCatalog, version: Version) -> tuple[list[Limit], list[str]]:
    """Those of the API, its pools and its operations. Limits on callers belong to no API."""
    own = [
        key for key, config in version.manifest.operations.items() if config.model_fields_set & {"rate_limits", "pool"}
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


def quotas(served: ServedCatalog, limits: Sequence[Limit]) -> list[Quota]:
    now = to_micros(served.services.clock.now())
    with served.services.database.read() as connection:
        shares = ledger.shares_left(connection, [ledger.Allowance([one], "") for one in limits], now)
    return [
        Quota(label=one.label, used=round((1 - left) * one.most), most=one.most)
        for one, left in zip(limits, shares, strict=True)
    ]


def spending(served: ServedCatalog, api: str) -> Spending:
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
