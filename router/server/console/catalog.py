"""Catalog: search, the pages of an API, an operation and a capability, and the map of dependencies."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Response

from router.model.errors import InvalidArguments, NotFound
from router.model.inventory import CapabilitySheet, DependencyMap, InventoryFilters, Surroundings, Tie
from router.model.results import Operation
from router.openapi.indentation import with_schemas_indented
from router.server.console.diagrams import Arrow, Diagram, Node, in_columns, in_layers
from router.server.console.pages import AnyStaff, Offset, link

routes = APIRouter(prefix="/catalog")
_MOST_DRAWN = 10
_MOST_NAMED = 20
_CAPTIONS = {"domain": "domain", "supports": "input", "delivers": "data type"}


def _filters(
    q: str = "",
    domain: str = "",
    api: str = "",
    effect: Literal["", "read", "write"] = "",
    deprecated: Literal["", "yes", "no"] = "",
    delivers: str = "",
    supports: str = "",
    owner: str = "",
) -> InventoryFilters:
    found = InventoryFilters(text=q.strip(), domain=domain, api=api.strip(), effect=effect, deprecated=deprecated)
    return replace(found, delivers=delivers, supports=supports, owner=owner.strip())


@routes.get("")
def search(visit: AnyStaff, filters: Annotated[InventoryFilters, Depends(_filters)], offset: Offset = 0) -> Response:
    inventory, asked = visit.router.inventory, asdict(filters)
    asked["q"] = asked.pop("text")
    shown: dict[str, Any] = {"overview": inventory.overview(), "asked": asked, "apis": None, "found": None}
    try:
        if filters == InventoryFilters():
            shown["apis"] = inventory.apis(offset=offset)
        else:
            shown["found"] = inventory.search(filters, offset=offset)
            if filters == InventoryFilters(text=filters.text) and not offset:
                shown["apis"] = inventory.apis(filters.text, size=_MOST_NAMED)
    except (InvalidArguments, NotFound) as error:
        return visit.page("catalog.html", error=error, **shown)
    return visit.page("catalog.html", error=None, **shown)


@routes.get("/api")
def api(visit: AnyStaff, name: str, offset: Offset = 0) -> Response:
    inventory = visit.router.inventory
    sheet = inventory.api(name)
    focus = Node(key="focus", label=name, caption="API", href=link("catalog", "api", name=name), tone="focus")
    found = inventory.search(InventoryFilters(api=name), offset=offset)
    return visit.page("catalog_api.html", sheet=sheet, found=found, picture=_around(focus, sheet.surroundings))


@routes.get("/operation")
def operation(visit: AnyStaff, id: str, path: str = "") -> Response:
    inventory, error = visit.router.inventory, None
    try:
        sheet = inventory.operation(id, path.strip() or None)
    except InvalidArguments as refusal:
        sheet, error = inventory.operation(id), refusal
    picture = _around(replace(_operation(sheet.condition.operation), key="focus", tone="focus"), sheet.surroundings)
    described = with_schemas_indented(sheet.description)
    return visit.page(
        "catalog_operation.html", id=id, sheet=sheet, described=described, picture=picture, path=path, error=error
    )


@routes.get("/map")
def dependencies(visit: AnyStaff, name: str, offset: Offset = 0) -> Response:
    found = visit.router.inventory.dependencies(name, offset=offset)
    return visit.page("catalog_map.html", name=name, found=found, picture=_dependencies(found, name))


@routes.get("/capability")
def capability(visit: AnyStaff, name: str, offset: Offset = 0) -> Response:
    sheet = visit.router.inventory.capability(name, offset=offset)
    return visit.page("catalog_capability.html", sheet=sheet, picture=_providers(sheet), drawn=_MOST_DRAWN)


def _around(focus: Node, around: Surroundings) -> Diagram:
    before = [_concept(tie) for tie in around.ties if tie.relation != "delivers"]
    after = [_concept(tie) for tie in around.ties if tie.relation == "delivers"]
    rivals = [
        Node(key=f"api {name}", label=name, caption="another provider", href=link("catalog", "api", name=name))
        for name in around.rivals
    ]
    arrows = [Arrow(focus.key, node.key, dashed=node.tone == "guess") for node in (*before, *after)]
    arrows += [
        Arrow(f"api {name}", f"delivers {concept}") for name, shared in around.rivals.items() for concept in shared
    ]
    return in_columns([before, [focus], after, rivals], arrows)


def _providers(sheet: CapabilitySheet) -> Diagram:
    href = link("catalog", "capability", name=sheet.name)
    focus = Node(key="focus", label=sheet.name, caption="capability", href=href, tone="focus")
    providers = [_operation(provider.operation) for provider in sheet.providers.items[:_MOST_DRAWN]]
    inputs = [
        Node(key=f"input {name}", label=name, caption="input", href=link("catalog", supports=name))
        for name in sheet.inputs
    ]
    arrows = [Arrow(node.key, focus.key) for node in providers] + [
        Arrow(focus.key, node.key, "takes") for node in inputs
    ]
    return in_columns([providers, [focus], inputs], arrows)


def _dependencies(found: DependencyMap, focus: str) -> Diagram:
    shown = found.dependencies.items
    names = dict.fromkeys(name for one in shown for name in (one.producer, one.consumer))
    arrows = [Arrow(one.producer, one.consumer, dashed=one.evidence == "inferred") for one in shown]
    return in_layers([_dependent(found, name, focus) for name in names], arrows)


def _dependent(found: DependencyMap, name: str, focus: str) -> Node:
    """Name the arguments in the box, since labels on a fan of arrows would cover one another."""
    if (operation := found.operations.get(name)) is None:
        return Node(key=name, label=name, caption="no longer served", tone="gone")
    node = replace(_operation(operation), key=name)
    if operation.api == focus.partition("/")[0]:
        needed = {one.argument for one in found.dependencies.items if one.consumer == name and one.argument}
        caption = f"needs {', '.join(sorted(needed))}" if needed else f"{operation.method} {operation.path}"
        node = replace(node, caption=caption)
    return replace(node, tone="focus") if name == focus else replace(node, href=link("catalog", "map", name=name))


def _concept(tie: Tie) -> Node:
    kind = "capability" if tie.is_capability else _CAPTIONS[tie.relation]
    matches = link("catalog", **{tie.relation: tie.concept})
    return Node(
        key=f"{tie.relation} {tie.concept}",
        label=tie.concept,
        caption=f"{kind}, {'inferred' if tie.inferred else 'declared'}"
        + (f" ({tie.operations})" if tie.operations > 1 else ""),
        href=link("catalog", "capability", name=tie.concept) if tie.is_capability else matches,
        tone="guess" if tie.inferred else "",
    )


def _operation(operation: Operation) -> Node:
    href, tone = link("catalog", "operation", id=operation.id), "write" if operation.effect == "write" else ""
    return Node(key=operation.id, label=operation.id.partition("/")[2], caption=operation.api, href=href, tone=tone)
