"""What depends on what: between operations, and between the estate's domains, APIs and capabilities."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from router.admin.inventory_queries import ServedCatalog, page_of
from router.catalog import Revision, Version
from router.meaning.producers import evidence_for, needs_of
from router.model.errors import NotFound
from router.model.inventory import Dependency, DependencyMap, EstateMap, MapEdge, MapNode
from router.store.tables import provisions, versions

ESTATE = MapNode("estate", "Estate")
_NO_DOMAIN = "No domain"
_DRAWN = 24
"""As many lines as one picture can show clearly."""


def dependencies_of(revision: Revision, version: Version) -> list[Dependency]:
    """Return what a version's operations need, and what other APIs need of them."""
    inward = [one for one in _across_apis(revision) if _api_of(one.producer) == version.api]
    return [*_needed_by(revision, version), *inward]


def dependency_map(revision: Revision, version: Version, focus: str | None, offset: int) -> DependencyMap:
    """Around a `focus`, give its needs, then theirs, then what needs it. Else the most needed operations come first."""
    found = dependencies_of(revision, version)
    if focus is None:
        fed = Counter(one.producer for one in found)
        found.sort(key=lambda one: (-fed[one.producer], one.producer, one.consumer))
    else:
        needs = [one for one in found if one.consumer == focus]
        producers = {one.producer for one in needs}
        earlier = [one for one in found if one.consumer in producers]
        found = list(dict.fromkeys([*needs, *earlier, *(one for one in found if one.producer == focus)]))
    page = page_of(found, offset, _DRAWN)
    names = {name for one in page.items for name in (one.producer, one.consumer)}
    served = {name: entry.operation for name in names if (entry := revision.entry(name))}
    return DependencyMap(dependencies=page, operations=served)


def estate_map(served: ServedCatalog, focus: MapNode, offset: int) -> EstateMap:
    connections = served.revision.derived("connections", lambda: list(dict.fromkeys(_connections(served))))
    own = [one for one in connections if focus in (one.start, one.end)]
    if not own and focus != ESTATE:
        message = f"The map has no {focus.kind} named {focus.name[:200]!r}."
        raise NotFound(message, hint="Start again from the whole estate.")
    page = page_of(own, offset, _DRAWN)
    apis = {one.end for one in page.items if one.start.kind == "domain"} if focus.kind == "domain" else set()
    return EstateMap(
        focus=focus,
        connections=page,
        further=[one for one in connections if one.start in apis],
        sizes=Counter(one.start.name for one in connections if one.start.kind == "domain"),
    )


def _needed_by(revision: Revision, version: Version) -> list[Dependency]:
    return revision.derived(f"dependencies {version.id}", lambda: list(dict.fromkeys(_read_needs(revision, version))))


def _read_needs(revision: Revision, version: Version) -> Iterator[Dependency]:
    """Yield the manifest's `needs`, then what search also uses for other arguments, then a workflow's steps."""
    listings = revision.listings(version)
    # A later version may keep an operation's old id, while `needs` has the name that the spec gives it now.
    ids = {f"{version.api}/{listing.card.spec_id}": listing.operation.id for listing in listings}
    ids |= {listing.operation.id: listing.operation.id for listing in listings}
    for listing, found in zip(listings, needs_of(listings, version.manifest), strict=True):
        dependency, stated = partial(Dependency, consumer=listing.operation.id), listing.config.needs
        for argument, needs in stated.items():
            evidence = evidence_for(argument, listing, version.manifest)
            for need in needs:
                name = need.source if "/" in need.source else f"{version.api}/{need.source}"
                producer = ids.get(name) or _id_in(revision, name)
                yield dependency(producer=producer, argument=argument, evidence=evidence, value=need.value)
        for other in found:
            for producer in other.producers if other.argument not in stated else ():
                yield dependency(producer=producer, argument=other.argument, evidence=other.evidence)
        for step in listing.card.uses or ():
            yield dependency(producer=_id_in(revision, step), argument=None, evidence="step")


def _across_apis(revision: Revision) -> list[Dependency]:
    """Only workflows and written `needs` reach into another API, so the other APIs' operations are never read."""

    def read() -> Iterator[Dependency]:
        with_workflows = {workflow.api for workflow in revision.workflows}
        for version in revision.versions():
            stated = (needs for entry in version.manifest.operations.values() for needs in entry.needs.values())
            sources = (need.source for needs in stated for need in needs if "/" in need.source)
            if version.api in with_workflows or any(_api_of(source) != version.api for source in sources):
                yield from (one for one in _needed_by(revision, version) if _api_of(one.producer) != version.api)

    return revision.derived("dependencies across APIs", lambda: list(read()))


def _connections(served: ServedCatalog) -> Iterator[MapEdge]:
    revision, api = served.revision, partial(MapNode, "api")
    for name, apis in _domains(served).items():
        yield MapEdge(ESTATE, "has", MapNode("domain", name))
        yield from (MapEdge(MapNode("domain", name), "has", api(member)) for member in apis)
    for one in _across_apis(revision):
        if (producer := _api_of(one.producer)) in revision.members:
            yield MapEdge(api(producer), "feeds" if one.argument else "is called by", api(_api_of(one.consumer)))
    for version in revision.versions():
        if (older := version.manifest.supersedes) and older in revision.members:
            yield MapEdge(api(older), "is superseded by", api(version.api))
    provided = served.select(versions.c.api, provisions.c.capability).join(provisions).distinct()
    for name, written in sorted(served.rows(provided)):
        if capability := revision.vocabulary.capability(written):
            yield MapEdge(api(name), "provides", MapNode("capability", capability.name))


def _domains(served: ServedCatalog) -> dict[str, list[str]]:
    """Return the APIs with an operation in each domain, whether declared or inferred."""
    if not served.revision.members:
        return {}
    lexical = served.search_view().lexical
    found = {name: lexical.facet_values("api", {"domain": [name]}) for name in lexical.facet_values("domain", {})}
    if rest := served.revision.members.keys() - {api for apis in found.values() for api in apis}:
        found.setdefault(_NO_DOMAIN, []).extend(sorted(rest))
    return found


def _id_in(revision: Revision, name: str) -> str:
    entry = revision.entry(name)
    return entry.operation.id if entry else name


def _api_of(operation_id: str) -> str:
    return operation_id.partition("/")[0].partition("@")[0]
