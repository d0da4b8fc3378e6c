"""`router.inventory`: the catalog's overview, and the sheet of one API, operation or capability."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Any

from sqlalchemy import func, or_, select

from router.admin import catalog_search, estate, inventory_queries, maps, personal_fields, workflow_sheets
from router.admin.inventory_queries import PAGE, ServedCatalog, page_of
from router.catalog import Entry, Revision, Version
from router.catalog.lookup import resolve, successors
from router.compliance.listing import Revealer
from router.compliance.periods import Span
from router.config.access import AccessConfig, in_environment, nested_references
from router.config.manifest import OperationConfig
from router.config.settings import require_actor
from router.controls import approvals, suspensions
from router.discovery.describe import describe_capability, describe_entry
from router.exact import exactjson
from router.gateway.recording import recent_outcomes
from router.model.errors import NotFound, did_you_mean
from router.model.estate import Estate
from router.model.governance import Approval, Suspension
from router.model.graph import ExampleQuery
from router.model.identity import require_reason
from router.model.inventory import (
    ApiSheet,
    CapabilitySheet,
    Condition,
    DependencyMap,
    EstateMap,
    InventoryFilters,
    MapNode,
    Matches,
    OperationSheet,
    Overview,
    Paged,
    PersonalField,
    Surroundings,
    Tie,
    VersionLine,
    VersionSheet,
    WorkflowSheet,
)
from router.model.moments import start_of
from router.model.results import Api, Operation
from router.openapi.indentation import indented
from router.openapi.notation import SchemaRenderer
from router.store.tables import operations, provisions, versions

_MOST_DRAWN_FROM = 500
_MOST_TIES = {"domain": 3, "supports": 5, "delivers": 8}
_MOST_RIVALS = 8
_LONGEST_REPLY = 20_000
_FACTS = (
    *("owner", "domain", "cost_per_request", "typical_latency_ms", "data_delay", "license", "data_classification"),
    *("data_retention", "allowed_environments", "credential_owner", "pool", "sunset", "supersedes", "schedule"),
    "deprecated",
)


class Inventory:
    """The catalog as staff browse it, at the revision that was current when this was made. Browsing is not recorded."""

    def __init__(self, served: ServedCatalog) -> None:
        self._served = served
        self._revision = served.revision

    def overview(self) -> Overview:
        revision = self._revision
        provided = self._served.select(provisions.c.capability).join(provisions).distinct()
        found = revision.derived("provided", lambda: [row.capability for row in self._served.rows(provided)])
        return Overview(
            revision=revision.number,
            apis=len(revision.members),
            domains=sorted(revision.vocabulary.names("domain")),
            capabilities=sorted(
                {capability.name for capability in map(revision.vocabulary.capability, found) if capability}
            ),
            suspended=self._suspended(),
        )

    def estate(
        self,
        *,
        since: str | date | None = None,
        until: str | date | None = None,
        reveal: bool = False,
        reason: str | None = None,
        actor: str | None = None,
    ) -> Estate:
        """Report what needs attention in the catalog, with its use in a period: by default, the last 90 days.

        With `reveal` and a `reason`, the requests that nothing served have their words, and that is recorded.
        """
        served, revealer = self._served, None
        if since is None:
            end = served.clock.now() if until is None else start_of(until, "until")
            since = date.fromordinal(max(end.toordinal() - estate.DEFAULT_DAYS, 1))
        if reveal:
            revealer = Revealer(served.audit, require_reason(reason), require_actor(served.settings.environment, actor))
        return estate.report(served, Span.of(since, until), revealer)

    def apis(self, text: str = "", *, offset: int = 0, size: int = PAGE) -> Paged[Api]:
        """List the APIs by name; with `text`, those whose name, title or owner holds it."""
        inventory_queries.check_text(text)
        query = self._served.select(versions.c.api).order_by(versions.c.api)
        if text := text.strip():
            named = (versions.c[column].icontains(text, autoescape=True) for column in ("api", "title"))
            query = query.where(or_(*named, versions.c.api.in_(catalog_search.owned_by(self._revision, text))))
        rows, total = self._served.page(query, offset, size)
        found = [self._api(self._revision.require(row.api)) for row in rows]
        return Paged(found, offset, size, offset + size < total, total)

    def search(self, filters: InventoryFilters, *, offset: int = 0) -> Matches:
        """Rank operations for a text as `find` does, with nothing hidden. Without a text, list them."""
        return catalog_search.search(self._served, filters, offset)

    def api(self, name: str) -> ApiSheet:
        version = self._revision.require(name)
        called = sorted({outcome.operation for outcome in recent_outcomes(self._served.audit, name)})
        conditions = [self._condition(entry) for entry in map(self._revision.entry, called) if entry]
        limits, warnings = inventory_queries.limits_of(self._served, version)
        return ApiSheet(
            api=self._api(version),
            description=version.description,
            facts=self._facts(version.manifest),
            credentials=sorted(set(self._credentials(version))),
            versions=[
                VersionLine(
                    number=stored.number,
                    created_at=stored.created_at,
                    proposed_by=stored.proposed_by,
                    source=_source(stored),
                )
                for stored in reversed(self._revision.history(name))
            ],
            circuit=self._served.health.status(name, "", None).circuit,
            health=[condition for condition in conditions if condition.reliability is not None],
            quotas=inventory_queries.quotas(self._served, limits),
            spending=inventory_queries.spending(self._served, name),
            suspensions=[suspension for suspension in self._suspensions() if suspension.name.split("/")[0] == name],
            surroundings=surroundings(self._served, "api", name, name),
            warnings=warnings,
        )

    def operation(self, operation_id: str, path: str | None = None) -> OperationSheet:
        """Describe one operation. `path` asks for one part of a large schema, as it does of `describe`."""
        entry = self._entry(operation_id)
        api = entry.operation.api
        unpinned = f"{api}/{entry.operation.id.partition('/')[2]}"
        successor = next((later.operation.id for later in successors(self._revision, entry)), None)
        dependencies = maps.dependencies_of(self._revision, entry.version)
        return OperationSheet(
            condition=self._condition(entry),
            description=describe_entry(entry, path, successor).text,
            facts=self._facts(entry.config),
            successor=successor,
            suspensions=[suspension for suspension in self._suspensions() if suspension.name in (api, unpinned)],
            surroundings=surroundings(self._served, "id", unpinned, api),
            reply=_reply_schema(entry),
            personal=personal_fields.in_reply(entry),
            needs=[one for one in dependencies if one.consumer == unpinned],
            needed_by=[one for one in dependencies if one.producer == unpinned],
            is_workflow=entry.workflow is not None,
        )

    def version(self, api: str, number: int, *, offset: int = 0) -> VersionSheet:
        """Open a stored version of an API, even of a retired one."""
        from router.ingest.authoring.manifest_text import manifest_text

        catalog = self._served.catalog
        version, served = catalog.numbered(api, number), self._revision.version(api)
        return VersionSheet(
            api=self._api(version),
            created_at=version.created_at,
            proposed_by=version.proposed_by,
            served=served.number if served else None,
            was_published=any(one.id == version.id for one in self._revision.history(api)),
            manifest=manifest_text(_without_keys(version), catalog.versions.spec(version.spec_hash)),
            operations=page_of([listing.operation for listing in catalog.versions.listings(version)], offset),
        )

    def spec_text(self, api: str, number: int) -> str:
        """Return a version's spec as it is stored: one JSON document, with its other files and overlays merged in."""
        catalog = self._served.catalog
        return exactjson.text(catalog.versions.document(catalog.numbered(api, number).spec_hash), indent=2)

    def dependencies(self, name: str, *, offset: int = 0) -> DependencyMap:
        """Map the dependencies of an API, or those around one operation, including the ones that cross APIs."""
        if "/" not in name:
            return maps.dependency_map(self._revision, self._revision.require(name), None, offset)
        entry = self._entry(name)
        return maps.dependency_map(self._revision, entry.version, entry.operation.id, offset)

    def estate_map(self, focus: MapNode = maps.ESTATE, *, offset: int = 0) -> EstateMap:
        """Map what surrounds a domain, an API or a capability; by default, the estate's domains."""
        return maps.estate_map(self._served, focus, offset)

    def personal_fields(self, *, api: str = "", kind: str = "", offset: int = 0) -> Paged[PersonalField]:
        """List the paths that manifests mark as personal or unmark, in one API or all, and of one class or all."""
        chosen = [self._revision.require(api)] if api else self._revision.versions()
        return page_of(personal_fields.marked(chosen, kind), offset)

    def workflows(self, *, offset: int = 0) -> Paged[Operation]:
        return page_of(self._revision.workflows, offset)

    def workflow(self, operation_id: str, version: int | None = None) -> WorkflowSheet:
        """Lay out a workflow's steps and the transitions between them, as served or as an earlier version had them."""
        api, _, name = operation_id.partition("/")
        pinned = operation_id if version is None else f"{api.partition('@')[0]}@{version}/{name}"
        return workflow_sheets.sheet(self._revision, self._entry(pinned))

    def capability(self, name: str, *, offset: int = 0) -> CapabilitySheet:
        vocabulary = self._revision.vocabulary
        if (found := vocabulary.capability(name)) is None:
            message = f"There is no capability {name[:200]!r}.{did_you_mean(name, vocabulary.capabilities)}"
            raise NotFound(message, hint="The catalog's first page lists them.")
        providers = self._revision.providers(found.name)
        shown = [self._condition(provider) for provider in providers[offset : offset + PAGE]]
        return CapabilitySheet(
            name=found.name,
            comment=found.comment,
            description=describe_capability(found, providers, vocabulary).text,
            inputs=list(dict.fromkeys(slot.input_type for slot in found.inputs if slot.input_type)),
            providers=Paged(shown, offset, PAGE, offset + PAGE < len(providers), len(providers)),
            suspended=self._suspended(),
        )

    def approval(self, approval_id: str) -> Approval:
        """Return an approval without its request, which only `approvals.show` gives."""
        with self._served.database.read() as connection:
            return approvals.for_approver(
                connection, approvals.row_of(connection, approval_id), self._served.clock.now()
            )

    def example_queries(self) -> list[ExampleQuery]:
        from router.graph.dataset import examples

        return examples()

    def _entry(self, operation_id: str) -> Entry:
        if not isinstance(entry := resolve(self._revision, operation_id), Entry):
            raise NotFound(f"{operation_id} is a capability.", hint="An operation's id has a slash.")
        return entry

    def _condition(self, entry: Entry) -> Condition:
        status = self._served.health.status(entry.operation.api, entry.operation.id, None)
        observed = status.latency_ms is not None or status.reliability < 1
        return Condition(
            operation=entry.operation,
            cost=entry.config.cost_per_request,
            declared_ms=entry.config.typical_latency_ms,
            observed_ms=status.latency_ms,
            reliability=status.reliability if observed else None,
            circuit=status.circuit,
        )

    def _facts(self, config: OperationConfig) -> dict[str, str]:
        found = {"server": in_environment(config.server or config.origin, self._served.settings.environment)}
        found |= {name: getattr(config, name, None) for name in _FACTS}
        return {
            name: ", ".join(value) if isinstance(value, tuple) else str(value)
            for name, value in found.items()
            if value is not None
        }

    def _credentials(self, version: Version) -> Iterator[str]:
        for config in (version.manifest, *version.manifest.operations.values()):
            yield from nested_references(config.model_dump(include=set(AccessConfig.model_fields), exclude_unset=True))

    def _api(self, version: Version) -> Api:
        [(count,)] = self._served.rows(select(func.count()).where(operations.c.version_id == version.id))
        return Api(
            name=version.api,
            version=version.number,
            title=version.title,
            operations=count,
            owner=version.manifest.owner,
            source=_source(version),
        )

    def _suspended(self) -> frozenset[str]:
        return frozenset(suspension.name for suspension in self._suspensions())

    def _suspensions(self) -> list[Suspension]:
        """List the suspended APIs and operations, without the agents."""
        with self._served.database.read() as connection:
            return [suspension for suspension in suspensions.listed(connection) if suspension.kind != "agent"]


def _source(version: Version) -> str:
    return _without_key(version.source)


def _without_key(location: str) -> str:
    """Return a location without a URL's query or user part, which may hold a key."""
    return re.sub(r"(?<=://)[^/]*@", "", location.partition("?")[0])


def _without_keys(version: Version) -> Version:
    manifest = version.manifest
    cleaned: dict[str, Any] = {key: _without_key(at) for key in ("spec", "root") if (at := getattr(manifest, key))}
    if manifest.overlays:
        cleaned["overlays"] = tuple(map(_without_key, manifest.overlays))
    return replace(version, source=_source(version), manifest=manifest.model_copy(update=cleaned))


def _reply_schema(entry: Entry) -> str | None:
    if (reply := entry.spec.reply) is None or reply.written_schema is None:
        return None
    return indented(SchemaRenderer(entry.spec.context.shapes, request=False).fit(reply.written_schema, _LONGEST_REPLY))


def surroundings(served: ServedCatalog, facet: str, name: str, api: str) -> Surroundings:
    """Return the part of the graph around one API or operation, small enough to draw."""
    hits = served.search_view().lexical.with_facet(facet, [name], _MOST_DRAWN_FROM + 1)
    counts: dict[Any, Counter[tuple[str, bool]]] = {relation: Counter() for relation in _MOST_TIES}
    for profile in (hit.profile for hit in hits):
        for tags, inferred in ((profile.declared, False), (profile.inferred, True)):
            named = {"domain": [tags.domain or ""], "supports": tags.supports, "delivers": tags.delivers}
            for relation, concepts in named.items():
                counts[relation].update((concept, inferred) for concept in concepts if concept)
    ties = [tie for relation, counted in counts.items() for tie in _ties(relation, counted, served.revision)]
    rivals = defaultdict(list)
    for capability in (tie.concept for tie in ties if tie.is_capability):
        for other in sorted({provider.operation.api for provider in served.revision.providers(capability)} - {api}):
            rivals[other].append(capability)
    known = sum(len({concept for concept, _ in counted}) for counted in counts.values())
    return Surroundings(
        ties=ties,
        rivals=dict(sorted(rivals.items(), key=lambda pair: -len(pair[1]))[:_MOST_RIVALS]),
        cut=len(hits) > _MOST_DRAWN_FROM or known > len(ties) or len(rivals) > _MOST_RIVALS,
    )


def _ties(relation: Any, counts: Counter[tuple[str, bool]], revision: Revision) -> list[Tie]:
    """List ties, declared first and then the commonest. A declared concept is not drawn again as inferred."""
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
