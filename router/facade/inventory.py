"""Looking through the catalog as staff. Nothing here is recorded, and no page reads the whole catalog."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Select, func, or_, select

from router.catalog import Entry, Revision, Version
from router.catalog.lookup import resolve
from router.catalog.succession import successors
from router.catalog.versions import OPERATION_COLUMNS, operation_of
from router.compliance import reports
from router.discovery.describe import describe_capability, describe_entry
from router.facade.oversight import Suspensions
from router.facade.services import Services
from router.gateway.sender import recent_outcomes
from router.meaning import words
from router.model.access import Access, in_environment, is_reference
from router.model.caller import Caller
from router.model.clock import to_micros
from router.model.errors import InvalidArguments, InvalidSettings, NotFound, did_you_mean
from router.model.graph import ExampleQuery
from router.model.inventory import (
    ApiSheet,
    CapabilitySheet,
    Condition,
    Filters,
    OperationSheet,
    Overview,
    Paged,
    Quota,
    Spending,
    Surroundings,
    Tie,
    VersionLine,
)
from router.model.manifest import Terms
from router.model.results import Api, Operation
from router.model.units import Money
from router.quotas import ledger
from router.quotas.limits import Limit, limits_for
from router.store.tables import audit_records, memberships, operations, provisions, versions

_PAGE = 50
_MOST_RANKED = 5000
_MOST_DRAWN_FROM = 500
_MOST_TIES = {"domain": 3, "supports": 5, "delivers": 8}
_MOST_RIVALS = 8
_SPEND_DAYS, _SPEND_RECORDS = 30, 4000
_FACTS = (
    *("owner", "domain", "cost_per_request", "typical_latency_ms", "data_delay", "license", "data_classification"),
    *("data_retention", "allowed_environments", "credential_owner", "pool", "sunset", "supersedes", "schedule"),
    "deprecated",
)


class Inventory:
    """Bound to the revision that was current when it was made."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._revision = services.catalog.current()

    def overview(self) -> Overview:
        revision = self._revision
        provided = self._served(provisions.c.capability).join(provisions).distinct()
        found = revision.derived("provided", lambda: [row.capability for row in self._rows(provided)])
        return Overview(
            revision=revision.number,
            apis=len(revision.members),
            domains=sorted(revision.vocabulary.names("domain")),
            capabilities=sorted({one.name for one in map(revision.vocabulary.capability, found) if one}),
            suspended=self._suspended(),
        )

    def apis(self, text: str = "", *, offset: int = 0, size: int = _PAGE) -> Paged[Api]:
        """By name; with `text`, those whose name or title holds it."""
        _check(text)
        query = self._served(versions.c.api).order_by(versions.c.api)
        if text := text.strip():
            query = query.where(or_(*(versions.c[one].icontains(text, autoescape=True) for one in ("api", "title"))))
        rows, total = self._page(query, offset, size)
        found = [self._api(self._revision.require(row.api)) for row in rows]
        return Paged(found, offset, size, offset + size < total, total)

    def search(self, filters: Filters, *, offset: int = 0) -> Paged[Operation]:
        """Operations that have every word of the text, best first; without text, in the catalog's order."""
        _check(*vars(filters).values())
        query = self._served(*OPERATION_COLUMNS, versions.c.api, versions.c.number).join(operations)
        if filters.api:
            query = query.where(operations.c.version_id == self._revision.require(filters.api).id)
        if filters.effect:
            query = query.where(operations.c.effect == filters.effect)
        if filters.deprecated:
            query = query.where(operations.c.deprecated == (filters.deprecated == "yes"))
        if filters.text.strip() or filters.domain or filters.delivers or filters.supports:
            return self._ranked(filters, query, offset)
        rows, total = self._page(query.order_by(memberships.c.api, operations.c.name), offset, _PAGE)
        found = [operation_of(row, row.api, row.number) for row in rows]
        return Paged(found, offset, _PAGE, offset + _PAGE < total, total)

    def api(self, name: str) -> ApiSheet:
        services, version = self._services, self._revision.require(name)
        called = sorted({one.operation for one in recent_outcomes(services.audit, name)})
        conditions = [self._condition(entry) for entry in map(self._revision.entry, called) if entry]
        limits, warnings = self._limits(version)
        return ApiSheet(
            api=self._api(version),
            description=version.description,
            facts=self._facts(version.manifest),
            credentials=sorted(set(self._credentials(version))),
            versions=[
                VersionLine(
                    number=one.number, created_at=one.created_at, proposed_by=one.proposed_by, source=_source(one)
                )
                for one in reversed(self._revision.history(name))
            ],
            circuit=services.health.standing(name, "", None).circuit,
            health=[one for one in conditions if one.reliability is not None],
            quotas=self._quotas(limits),
            spending=self._spending(name),
            suspensions=[
                one for one in Suspensions(services).list() if one.kind != "agent" and one.name.split("/")[0] == name
            ],
            surroundings=self._surroundings("api", name, name),
            warnings=warnings,
        )

    def operation(self, operation_id: str, path: str | None = None) -> OperationSheet:
        """`path` asks for one part of a large schema, as it does of `describe`."""
        if not isinstance(entry := resolve(self._revision, operation_id), Entry):
            raise NotFound(f"{operation_id} is a capability.", hint="An operation's id has a slash.")
        api = entry.operation.api
        unpinned = f"{api}/{entry.operation.id.partition('/')[2]}"
        successor = next((one.operation.id for one in successors(self._revision, entry)), None)
        return OperationSheet(
            condition=self._condition(entry),
            description=describe_entry(entry, path, successor).text,
            facts=self._facts(entry.terms),
            successor=successor,
            suspensions=[
                one for one in Suspensions(self._services).list() if one.kind != "agent" and one.name in (api, unpinned)
            ],
            surroundings=self._surroundings("id", unpinned, api),
        )

    def capability(self, name: str, *, offset: int = 0) -> CapabilitySheet:
        vocabulary = self._revision.vocabulary
        if (found := vocabulary.capability(name)) is None:
            message = f"There is no capability {name[:200]!r}.{did_you_mean(name, vocabulary.capabilities)}"
            raise NotFound(message, hint="The catalog's first page lists them.")
        providers = self._revision.providers(found.name)
        shown = [self._condition(one) for one in providers[offset : offset + _PAGE]]
        return CapabilitySheet(
            name=found.name,
            comment=found.comment,
            description=describe_capability(found, providers).text,
            inputs=list(dict.fromkeys(slot.input_type for slot in found.inputs if slot.input_type)),
            providers=Paged(shown, offset, _PAGE, offset + _PAGE < len(providers), len(providers)),
            suspended=self._suspended(),
        )

    def example_queries(self) -> list[ExampleQuery]:
        from router.graph.profile import examples

        return examples()

    def _ranked(self, filters: Filters, query: Select[Any], offset: int) -> Paged[Operation]:
        stems = set(words.terms(filters.text))
        if not self._revision.number or (filters.text.strip() and not stems):
            return Paged([], offset, _PAGE, False, 0)
        lexicon, required = self._services.index.view().lexicon, self._facets(filters, query)
        for count in (min(4 * (offset + _PAGE), _MOST_RANKED), _MOST_RANKED):
            hits = lexicon.best(sorted(stems), {}, required, count)
            matches = (hit.profile.operation for hit in hits if stems <= hit.terms.keys())
            found = [one for one in matches if _passes(one, filters)]
            # Beside a facet the words only rank, so hits without any of them come last.
            ended = len(hits) < count or bool(stems and stems.isdisjoint(hits[-1].terms))
            if (more := len(found) > offset + _PAGE) or ended:
                break
        total = len(found) if ended else None
        return Paged(found[offset : offset + _PAGE], offset, _PAGE, more, total, cut=not (more or ended))

    def _facets(self, filters: Filters, query: Select[Any]) -> dict[str, list[str]]:
        vocabulary = self._revision.vocabulary
        required = {kind: [name] for kind in ("api", "delivers", "supports") if (name := getattr(filters, kind))}
        if filters.domain:
            required["domain"] = vocabulary.family(filters.domain)
        if filters.effect or filters.deprecated == "yes":
            # The index knows neither. Rare operations are named to it, or they could lie beyond the bound.
            rows = self._rows(query.with_only_columns(versions.c.api, operations.c.name).limit(_MOST_RANKED + 1))
            if len(rows) <= _MOST_RANKED:
                required["id"] = [f"{api}/{name}" for api, name in rows]
        return required

    def _surroundings(self, facet: str, name: str, api: str) -> Surroundings:
        hits = self._services.index.view().lexicon.with_facet(facet, [name], _MOST_DRAWN_FROM + 1)
        counts: dict[Any, Counter[tuple[str, bool]]] = {relation: Counter() for relation in _MOST_TIES}
        for profile in (hit.profile for hit in hits):
            for tags, inferred in ((profile.declared, False), (profile.inferred, True)):
                named = {"domain": [tags.domain or ""], "supports": tags.supports, "delivers": tags.delivers}
                for relation, concepts in named.items():
                    counts[relation].update((one, inferred) for one in concepts if one)
        ties = [tie for relation, counted in counts.items() for tie in _ties(relation, counted, self._revision)]
        rivals = defaultdict(list)
        for capability in (tie.concept for tie in ties if tie.is_capability):
            for other in sorted({one.operation.api for one in self._revision.providers(capability)} - {api}):
                rivals[other].append(capability)
        known = sum(len({concept for concept, _ in counted}) for counted in counts.values())
        return Surroundings(
            ties=ties,
            rivals=dict(sorted(rivals.items(), key=lambda pair: -len(pair[1]))[:_MOST_RIVALS]),
            cut=len(hits) > _MOST_DRAWN_FROM or known > len(ties) or len(rivals) > _MOST_RIVALS,
        )

    def _condition(self, entry: Entry) -> Condition:
        standing = self._services.health.standing(entry.operation.api, entry.operation.id, None)
        observed = standing.latency_ms is not None or standing.reliability < 1
        return Condition(
            operation=entry.operation,
            cost=entry.terms.cost_per_request,
            declared_ms=entry.terms.typical_latency_ms,
            observed_ms=standing.latency_ms,
            reliability=standing.reliability if observed else None,
            circuit=standing.circuit,
        )

    def _limits(self, version: Version) -> tuple[list[Limit], list[str]]:
        """Those of the API, its pools and its operations. Limits on callers belong to no API."""
        own = [
            key
            for key, terms in version.manifest.operations.items()
            if terms.model_fields_set & {"rate_limits", "pool"}
        ]
        names = select(operations.c.name).where(operations.c.version_id == version.id)
        has_own = (operations.c.method + " " + operations.c.path).in_(own)
        rows = [*self._rows(names.where(~has_own).limit(1)), *self._rows(names.where(has_own))]
        settings = self._services.settings.model_copy(update={"limits": ()})
        limits: dict[str, Limit] = {}
        warnings = []
        for entry in filter(None, (self._revision.entry(f"{version.api}/{row.name}") for row in rows)):
            try:
                limits |= {one.key: one for one in limits_for(entry, Caller(agent="console"), None, settings)}
            except InvalidSettings as error:
                warnings.append(f"{error.message} {error.hint}")
        return sorted(limits.values(), key=lambda one: (one.key.partition("\t")[0], one.window_s)), warnings

    def _quotas(self, limits: Sequence[Limit]) -> list[Quota]:
        now = to_micros(self._services.clock.now())
        with self._services.database.read() as connection:
            shares = ledger.shares_left(connection, [ledger.Allowance([one], "") for one in limits], now)
        return [
            Quota(label=one.label, used=round((1 - left) * one.most), most=one.most)
            for one, left in zip(limits, shares, strict=True)
        ]

    def _spending(self, api: str) -> Spending:
        since, log = self._services.clock.now() - timedelta(days=_SPEND_DAYS), audit_records.c
        beyond = select(log.seq).where(log.api == api, log.at >= to_micros(since), log.kind.in_(("intent", "outcome")))
        lines = reports.spend(self._services.audit, {"api": api, "since": since, "last": _SPEND_RECORDS})
        micros = Counter[str]()
        for line in lines:
            if line.currency and line.amount:
                micros[line.currency] += int(line.amount.scaleb(6))
        return Spending(
            days=_SPEND_DAYS,
            requests=sum(line.requests for line in lines),
            amounts=[Money(amount, currency) for currency, amount in sorted(micros.items())],
            cut=bool(self._rows(beyond.offset(_SPEND_RECORDS).limit(1))),
        )

    def _facts(self, terms: Terms) -> dict[str, str]:
        found = {"server": in_environment(terms.server or terms.origin, self._services.settings.environment)}
        found |= {name: getattr(terms, name, None) for name in _FACTS}
        return {
            name: ", ".join(value) if isinstance(value, tuple) else str(value)
            for name, value in found.items()
            if value is not None
        }

    def _credentials(self, version: Version) -> Iterator[str]:
        for terms in (version.manifest, *version.manifest.operations.values()):
            yield from _references(terms.model_dump(include=set(Access.model_fields), exclude_unset=True))

    def _api(self, version: Version) -> Api:
        [(count,)] = self._rows(select(func.count()).where(operations.c.version_id == version.id))
        return Api(
            name=version.api,
            version=version.number,
            title=version.title,
            operations=count,
            owner=version.manifest.owner,
            source=_source(version),
        )

    def _suspended(self) -> frozenset[str]:
        return frozenset(one.name for one in Suspensions(self._services).list() if one.kind != "agent")

    def _served(self, *columns: Any) -> Select[Any]:
        number, ends = self._revision.number, memberships.c.to_revision
        query = select(*columns).select_from(memberships).join(versions)
        return query.where(memberships.c.from_revision <= number, or_(ends.is_(None), ends > number))

    def _page(self, query: Select[Any], offset: int, size: int) -> tuple[Sequence[Any], int]:
        [(total,)] = self._rows(select(func.count()).select_from(query.order_by(None).subquery()))
        return self._rows(query.offset(offset).limit(size)), total

    def _rows(self, query: Select[Any]) -> Sequence[Any]:
        with self._services.database.read() as connection:
            return connection.execute(query).all()


def _check(*texts: str) -> None:
    if any(len(text) > 400 or not " ".join(text.split()).isprintable() for text in texts):
        raise InvalidArguments("A search is at most 400 printable characters.", hint="Use a few plain words.")


def _passes(operation: Operation, filters: Filters) -> bool:
    deprecated = "yes" if operation.deprecated else "no"
    return filters.effect in ("", operation.effect) and filters.deprecated in ("", deprecated)


def _ties(relation: Any, counts: Counter[tuple[str, bool]], revision: Revision) -> list[Tie]:
    """Declared first, then the commonest. What is declared of some operations is not drawn again as inferred."""
    kept = [(name, inferred) for name, inferred in counts if not (inferred and (name, False) in counts)]
    kept.sort(key=lambda pair: (pair[1], -counts[pair], pair[0]))
    return [
        Tie(
            relation=relation,
            concept=name,
            inferred=inferred,
            operations=counts[name, inferred],
            is_capability=relation == "delivers" and name in revision.vocabulary.capabilities,
        )
        for name, inferred in kept[: _MOST_TIES[relation]]
    ]


def _references(value: object) -> Iterator[str]:
    if isinstance(value, str) and is_reference(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _references(item)


def _source(version: Version) -> str:
    """A URL's query or user part may hold a key."""
    return re.sub(r"(?<=://)[^/]*@", "", version.source.partition("?")[0])
