"""The SPARQL editor."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Form, Response

from router.model.errors import InvalidQuery, NotFound, RouterError
from router.server.console.pages import AnyStaff, Visit

routes = APIRouter(prefix="/sparql")
_ROWS = 500


@routes.get("")
def editor(visit: AnyStaff, example: str = "") -> Response:
    queries = {query.name: query.query for query in visit.router.inventory.example_queries()}
    if example and example not in queries:
        return _editor(visit, NotFound("There is no such example.", hint="Choose one from the list."))
    return _editor(visit, query=queries.get(example, ""))


@routes.post("")
def run(visit: AnyStaff, query: Annotated[str, Form()] = "", reasoning: Annotated[bool, Form()] = False) -> Response:
    if not query.strip():
        return _editor(visit, InvalidQuery("The query is empty.", hint="Write one, or choose an example."))
    started = time.monotonic()
    try:
        table = visit.router.sparql(query, limit=_ROWS, reasoning=reasoning)
    except RouterError as error:
        return _editor(visit, error, query=query, reasoning=reasoning)
    elapsed_ms = round((time.monotonic() - started) * 1000)
    return _editor(visit, query=query, reasoning=reasoning, table=table, elapsed_ms=elapsed_ms)


def _editor(visit: Visit, error: RouterError | None = None, **values: Any) -> Response:
    blank: dict[str, Any] = {
        "query": "",
        "reasoning": False,
        "table": None,
        "examples": visit.router.inventory.example_queries(),
    }
    return visit.page("sparql.html", error=error, **(blank | values))
