"""Estate: its map, the report on what needs attention, and the personal fields."""

from typing import Any, Literal

from fastapi import APIRouter, Response

from router.model.errors import InvalidArguments, NotFound
from router.model.inventory import EstateMap, MapNode
from router.model.personal import PERSONAL_CLASSES
from router.server.console.diagrams import Arrow, Diagram, Node, in_layers
from router.server.console.pages import AnyStaff, AsAdminOrAuditor, AsAuditor, FormText, Offset, Visit, attachment, link
from router.server.rest.common import json_response

routes = APIRouter(prefix="/estate")
_MOST_ROWS = 200


@routes.get("")
def estate_map(
    visit: AnyStaff, kind: Literal["domain", "api", "capability"] | None = None, name: str = "", offset: Offset = 0
) -> Response:
    inventory = visit.router.inventory
    found = inventory.estate_map(MapNode(kind, name), offset=offset) if kind else inventory.estate_map(offset=offset)
    return visit.page("estate_map.html", found=found, picture=_picture(found), asked={"kind": kind, "name": name})


@routes.get("/report")
def report(visit: AsAdminOrAuditor, since: str = "", until: str = "") -> Response:
    return _report(visit, since, until, None)


@routes.get("/report.json")
def download(visit: AsAdminOrAuditor, since: str = "", until: str = "") -> Response:
    response = json_response(visit.router.inventory.estate(since=since or None, until=until or None))
    response.headers.update(attachment("estate.json"))
    return response


@routes.post("/report")
def reveal(visit: AsAuditor, since: FormText = "", until: FormText = "", reason: FormText = "") -> Response:
    return _report(visit, since, until, reason)


@routes.get("/personal")
def personal(visit: AnyStaff, api: str = "", kind: str = "", offset: Offset = 0) -> Response:
    asked, found, error = {"api": api.strip(), "kind": kind}, None, None
    try:
        found = visit.router.inventory.personal_fields(api=asked["api"], kind=kind, offset=offset)
    except (InvalidArguments, NotFound) as refusal:
        error = refusal
    return visit.page("estate_personal.html", found=found, asked=asked, classes=PERSONAL_CLASSES, error=error)


def _report(visit: Visit, since: str, until: str, reason: str | None) -> Response:
    found, error, revealed = None, None, reason is not None
    try:
        found = visit.router.inventory.estate(
            since=since or None, until=until or None, reveal=revealed, reason=reason, actor=visit.identity.name
        )
    except InvalidArguments as refusal:
        error = refusal
    shown: dict[str, Any] = {"since": since, "until": until, "revealed": revealed, "most": _MOST_ROWS}
    return visit.page("estate_report.html", found=found, error=error, **shown)


def _picture(found: EstateMap) -> Diagram:
    connections = [*found.connections.items, *found.further]
    places = dict.fromkeys([found.focus, *(place for one in connections for place in (one.start, one.end))])
    # The boxes' own captions say what the two commonest relations are.
    arrows = [
        Arrow(str(one.start), str(one.end), "" if one.relation in ("has", "provides") else one.relation)
        for one in connections
    ]
    return in_layers([_node(place, found) for place in places], arrows)


def _node(place: MapNode, found: EstateMap) -> Node:
    size = found.sizes.get(place.name, 0)
    captions = {"domain": f"domain, {size:,} API{'s' * (size != 1)}", "api": "API", "capability": "capability"}
    return Node(
        key=str(place),
        label=place.name,
        caption=captions.get(place.kind, "every domain"),
        href=link("estate") if place.kind == "estate" else link("estate", kind=place.kind, name=place.name),
        tone="focus" if place == found.focus else "",
    )
