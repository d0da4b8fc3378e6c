"""The SPARQL editor. A query that was run is kept for its author, so its pages and downloads have addresses."""

import sys
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Response

from router.compliance.formats import table_as_csv
from router.model.errors import InvalidQuery, NotFound, RouterError
from router.server.console.pages import AnyStaff, FormText, Visit, attachment

routes = APIRouter(prefix="/sparql")
_ROWS = 500


@routes.get("")
def editor(
    visit: AnyStaff, example: str = "", run: str = "", offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    if run:
        return _results(visit, run, offset)
    queries = {query.name: query.query for query in visit.router.inventory.example_queries()}
    if example and example not in queries:
        return _editor(visit, NotFound("There is no such example.", hint="Choose one from the list."))
    return _editor(visit, query=queries.get(example, ""))


@routes.post("")
def submit(visit: AnyStaff, query: FormText = "", reasoning: Annotated[bool, Form()] = False) -> Response:
    if not query.strip():
        return _editor(visit, InvalidQuery("The query is empty.", hint="Write one, or choose an example."))
    return visit.go("sparql", run=visit.drafts.save("query", {"query": query, "reasoning": reasoning}))


@routes.get("/download")
def download(visit: AnyStaff, run: str, format: Literal["csv", "json"]) -> Response:
    asked = _asked(visit, run)
    try:
        if format == "csv":
            content, media_type = table_as_csv(visit.router.sparql(**asked, limit=sys.maxsize)), "text/csv"
        else:
            whole = visit.router.sparql_serialized(**asked, accept=("json", "jsonld"))
            content, media_type = whole.content, whole.media_type
    except RouterError as error:
        return _editor(visit, error, **asked)
    return Response(content, 200, attachment(f"results.{format}"), media_type)


def _asked(visit: Visit, run: str) -> dict[str, Any]:
    if (asked := visit.drafts.read("query", run)) is None:
        hint = "Your last 50 queries are kept for 30 days, for you alone. Write it again under SPARQL."
        raise NotFound("This query is no longer kept.", hint=hint)
    return dict(asked)


def _results(visit: Visit, run: str, offset: int) -> Response:
    asked, started = _asked(visit, run), time.monotonic()
    try:
        table = visit.router.sparql(**asked, limit=offset + _ROWS)
    except RouterError as error:
        return _editor(visit, error, **asked)
    elapsed_ms = round((time.monotonic() - started) * 1000)
    return _editor(visit, **asked, table=table, run=run, offset=offset, size=_ROWS, elapsed_ms=elapsed_ms)


def _editor(visit: Visit, error: RouterError | None = None, **values: Any) -> Response:
    blank: dict[str, Any] = {
        "query": "",
        "reasoning": False,
        "table": None,
        "examples": visit.router.inventory.example_queries(),
    }
    return visit.page("sparql.html", error=error, **(blank | values))
