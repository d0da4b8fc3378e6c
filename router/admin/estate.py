"""The estate report: today's catalog, read once, beside a period of the audit log."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import func, select

from router.admin.duplicates import Outline, duplicates
from router.admin.inventory_queries import ServedCatalog
from router.catalog import Version
from router.catalog.lookup import successors
from router.catalog.versions import Listing
from router.compliance import unserved
from router.compliance.listing import Revealer
from router.compliance.periods import Span
from router.model.clock import from_micros
from router.model.estate import ApiWithPersonalData, DeprecatedInUse, Estate, SoleProvider, UnusedApi
from router.store.audit_tables import audit_records

DEFAULT_DAYS = 90
_USES = ("intent", "workflow")
"""A workflow sends no request of its own, so its runs count as its use."""


@dataclass
class _Use:
    by_agent: Counter[str] = field(default_factory=Counter)
    last_micros: int = 0


def report(served: ServedCatalog, span: Span, revealer: Revealer | None) -> Estate:
    """Make the report. With a `revealer`, the unserved requests have their words."""
    revision, uses = served.revision, _uses(served, span)
    versions = sorted(revision.versions(), key=lambda version: version.api)
    outlines: dict[str, list[Outline]] = {}
    providers: dict[str, list[Listing]] = defaultdict(list)
    ownerless: list[str] = []
    deprecated: list[DeprecatedInUse] = []
    for version in versions:
        listings = revision.listings(version)
        outlines[version.api] = [Outline.of(listing) for listing in listings if listing.card.uses is None]
        if not all([listing.config.owner for listing in listings] or [version.manifest.owner]):
            ownerless.append(version.api)
        for listing in listings:
            if _is_ending(listing) and (use := uses.get(listing.operation.id)):
                deprecated.append(_deprecated(served, listing, use))
            for capability in _served_capabilities(served, listing):
                providers[capability].append(listing)
    used = {operation.partition("/")[0] for operation in uses}
    requests, is_cut = unserved.requests(served.audit, span, revealer)
    return Estate(
        revision=revision.number,
        apis=len(versions),
        since=span.since,
        until=span.until,
        duplicates=tuple(duplicates(outlines)),
        unused=tuple(_unused(served, version) for version in versions if version.api not in used),
        ownerless=tuple(ownerless),
        deprecated=tuple(sorted(deprecated, key=lambda one: (-one.requests, one.operation))),
        personal=tuple(filter(None, map(_personal, versions))),
        sole_providers=tuple(_sole_providers(providers)),
        unserved=tuple(requests),
        caveats=tuple(_caveats(served, span, versions, is_cut)),
    )


def _uses(served: ServedCatalog, span: Span) -> dict[str, _Use]:
    """Count each operation's requests in the database, which spares parsing their records."""
    column = audit_records.c
    groups = (column.api, column.operation, column.agent)
    query = select(*groups, func.count(), func.max(column.at)).where(column.kind.in_(_USES)).group_by(*groups)
    uses: dict[str, _Use] = defaultdict(_Use)
    with served.database.snapshot() as connection:
        for part in span.parts(query.where(column.operation.is_not(None))):
            for api, operation, agent, count, last in connection.execute(part):
                use = uses[f"{api}/{operation.partition('/')[2]}"]
                use.by_agent[agent or ""] += count
                use.last_micros = max(use.last_micros, last)
    return dict(uses)


def _is_ending(listing: Listing) -> bool:
    return listing.operation.deprecated or listing.config.sunset is not None


def _deprecated(served: ServedCatalog, listing: Listing, use: _Use) -> DeprecatedInUse:
    entry = served.revision.entry(listing.operation.id)
    successor = next(successors(served.revision, entry), None) if entry else None
    return DeprecatedInUse(
        operation=listing.operation.id,
        owner=listing.config.owner,
        sunset=listing.config.sunset,
        successor=successor.operation.id if successor else None,
        requests=use.by_agent.total(),
        agents=tuple(agent for agent, _ in use.by_agent.most_common()),
        last_called=from_micros(use.last_micros),
    )


def _served_capabilities(served: ServedCatalog, listing: Listing) -> list[str]:
    """Return what an operation provides, unless it is past its sunset or not allowed in this environment."""
    config = listing.config
    if config.sunset and config.sunset < served.clock.now().date():
        return []
    if not config.allows(served.settings.environment):
        return []
    return [found.name for found in map(served.revision.vocabulary.capability, listing.operation.provides) if found]


def _sole_providers(providers: Mapping[str, Sequence[Listing]]) -> Iterator[SoleProvider]:
    for capability, listings in sorted(providers.items()):
        if len({listing.operation.api for listing in listings}) == 1:
            yield SoleProvider(
                capability=capability,
                api=listings[0].operation.api,
                owner=listings[0].config.owner,
                is_ending=all(map(_is_ending, listings)),
            )


def _unused(served: ServedCatalog, version: Version) -> UnusedApi:
    latest = next(served.audit.records(api=version.api, kind=_USES, last=1), None)
    return UnusedApi(
        api=version.api,
        owner=version.manifest.owner,
        added=served.revision.history(version.api)[0].created_at,
        last_called=latest.at if latest else None,
    )


def _personal(version: Version) -> ApiWithPersonalData | None:
    manifest = version.manifest
    classes = {mark for level in (manifest, *manifest.operations.values()) for mark in level.personal.values() if mark}
    if not classes:
        return None
    return ApiWithPersonalData(
        api=version.api,
        owner=manifest.owner,
        classes=tuple(sorted(classes)),
        classification=manifest.data_classification,
    )


def _caveats(served: ServedCatalog, span: Span, versions: Sequence[Version], is_cut: bool) -> Iterator[str]:
    oldest = next(served.audit.records(limit=1), None)
    if oldest and oldest.at > span.since:
        yield f"The database has no record from before {oldest.at:%F}, so earlier use is not counted."
    if unread := sum(not (version.manifest.infer or _personal(version)) for version in versions):
        yield f"APIs with neither `infer` nor `personal` may hold personal data unseen: {unread} of {len(versions)}."
    if is_cut:
        yield f"Only the newest {unserved.MOST:,} unserved requests are counted. Give a shorter period."
