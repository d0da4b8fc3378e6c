"""An API's stored versions: opening one, comparing two, downloading, and rolling back."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response

from router.server.console.pages import AnyStaff, AsAdmin, FormText, Offset, attachment

routes = APIRouter(prefix="/catalog")
Number = Annotated[int, Query(ge=1, le=10**9)]


@routes.get("/version")
def version(visit: AnyStaff, name: str, number: Number, offset: Offset = 0) -> Response:
    return visit.page("catalog_version.html", sheet=visit.router.inventory.version(name, number, offset=offset))


@routes.get("/compare")
def compare(visit: AnyStaff, name: str, old: Number, new: Number) -> Response:
    router = visit.router
    item, target = router.review.compare(name, old, new), router.inventory.version(name, new)
    return visit.page("catalog_compare.html", item=item, target=target, versions=router.review.versions(name))


@routes.get("/download")
def download(visit: AnyStaff, name: str, number: Number, part: Literal["spec", "manifest"]) -> Response:
    inventory = visit.router.inventory
    if part == "spec":
        text, suffix, media_type = inventory.spec_text(name, number), "json", "application/json"
    else:
        text, suffix, media_type = inventory.version(name, number).manifest, "yaml", "application/yaml"
    return Response(
        text.encode(errors="replace"), media_type=media_type, headers=attachment(f"{name}-{number}.{part}.{suffix}")
    )


@routes.post("/rollback")
def roll_back(visit: AsAdmin, name: FormText, to: Annotated[int, Form(ge=1, le=10**9)]) -> Response:
    done = visit.router.review.rollback(name, to=to, actor=visit.identity.name)
    if done.proposal:
        message = f"The rollback of {name} to version {to} waits for a reviewer."
        return visit.go("review", "changes", done.proposal, message=message)
    return visit.go("catalog", "api", name=name, message=f"Version {to} of {name} is served.")
