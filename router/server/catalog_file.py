"""The catalog as one `.rete` file, which a client reads by byte range."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from router.facade.router import services_of
from router.server.access import Anyone, TheRouter, agents_graph

routes = APIRouter(tags=["sparql"])

_MEDIA_TYPE = "application/octet-stream"
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "The whole file.", "content": {_MEDIA_TYPE: {}}},
    206: {"description": "The bytes that `Range` names.", "content": {_MEDIA_TYPE: {}}},
    304: {"description": "The file still has the ETag in `If-None-Match`."},
    416: {"description": "The range begins beyond the end of the file."},
}


@routes.head("/catalog.rete", include_in_schema=False)
@routes.get("/catalog.rete", response_class=Response, responses=_ANSWERS)
def catalog_file(request: Request, router: TheRouter, who: Anyone) -> Response:
    """The graph as a `.rete` file. An agent gets its own view of the graph, and staff get all of it."""
    from router.facade.graph_tools import served_file

    path, digest = served_file(services_of(router), agents_graph(request, router, who))
    etag = f'"{digest}"'
    headers = {"ETag": etag, "Cache-Control": "private, no-cache", "Vary": "Authorization"}
    known = {tag.strip().removeprefix("W/") for tag in request.headers.get("if-none-match", "").split(",")}
    if known & {etag, "*"}:
        return Response(status_code=304, headers=headers)
    if request.headers.get("if-range", etag) != etag:
        # Starlette would also accept a date, which two different views may share.
        request.scope["headers"] = [pair for pair in request.scope["headers"] if pair[0] != b"range"]
    return FileResponse(path, headers=headers, media_type=_MEDIA_TYPE, filename=path.name)
