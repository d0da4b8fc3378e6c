"""The SPARQL 1.1 Protocol."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from router.facade.router import Router
from router.model.errors import Denied, InvalidArguments, InvalidQuery
from router.model.graph import GRAPH_FORMATS, RESULT_FORMATS
from router.model.identity import Identity
from router.server.access import Anyone, TheRouter, agents_graph
from router.server.problems import problem

routes = APIRouter(tags=["sparql"])

_FORM, _DIRECT, _UPDATE = "application/x-www-form-urlencoded", "application/sparql-query", "application/sparql-update"
_OFFERED = (*RESULT_FORMATS.values(), *GRAPH_FORMATS.values())
_DATASET = ("default-graph-uri", "named-graph-uri")
_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]*)?|\.[0-9]+)\s*(?:;|$)")
_TEXT = {"type": "string"}
_ANSWERS: dict[int | str, dict[str, Any]] = {200: {"content": {offered: {} for offered in _OFFERED}}}
_PARAMETER = {"name": "query", "in": "query", "required": True, "schema": _TEXT}
_PERIOD = [
    {"name": "audit-since", "in": "query", "schema": _TEXT, "description": "Adds the audit's records, for an auditor."},
    {"name": "audit-until", "in": "query", "schema": _TEXT, "description": "The end of that period, left out of it."},
]
_BODIES = {_DIRECT: {"schema": _TEXT}, _FORM: {"schema": {"type": "object", "properties": {"query": _TEXT}}}}


class _Query(NamedTuple):
    text: str
    audit_since: str | None
    audit_until: str | None


@routes.get(
    "/sparql", response_class=Response, responses=_ANSWERS, openapi_extra={"parameters": [_PARAMETER, *_PERIOD]}
)
def sparql_by_get(request: Request, router: TheRouter, who: Anyone) -> Response:
    """A read-only query. An agent sees its own view of the graph, and staff see all of it."""
    return _answer(request, router, who, _query(request.scope["query_string"]))


@routes.post(
    "/sparql",
    response_class=Response,
    responses=_ANSWERS,
    openapi_extra={"parameters": _PERIOD, "requestBody": {"content": _BODIES}},
)
async def sparql_by_post(request: Request, router: TheRouter, who: Anyone) -> Response:
    """Run a read-only query, sent as a form or as the query's own text."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    in_url = request.scope["query_string"]
    if kind == _UPDATE:
        raise _read_only()
    if kind not in (_FORM, _DIRECT):
        return problem(
            InvalidArguments(
                "The request's Content-Type is not one that carries a SPARQL query.", hint=f"Send {_DIRECT} or {_FORM}."
            ),
            415,
        )
    body = await request.body()
    query = _query(in_url + b"&" + body) if kind == _FORM else _query(in_url, body)
    return await run_in_threadpool(_answer, request, router, who, query)


def _query(encoded: bytes, direct: bytes | None = None) -> _Query:
    try:
        given = parse_qs(encoded.decode(), errors="strict", max_num_fields=100)
        queries = given.get("query", []) + ([direct.decode()] if direct else [])
    except ValueError:
        raise InvalidQuery("The request is not UTF-8, or has too many parameters.", hint="Send one query.") from None
    if "update" in given:
        raise _read_only()
    if named := [name for name in _DATASET if name in given]:
        raise InvalidQuery(f"`{named[0]}` is not supported: there is one default graph.", hint="Leave it out.")
    if len(queries) != 1:
        raise InvalidQuery(
            "A request must have exactly one query.", hint="Send it as `query`, or as the body of a POST."
        )
    since, until = given.get("audit-since", [None])[-1], given.get("audit-until", [None])[-1]
    if until and not since:
        raise InvalidQuery("`audit-until` needs `audit-since`.", hint="Give the start of the period too.")
    return _Query(queries[0], since, until)


def _answer(request: Request, router: Router, who: Identity, query: _Query) -> Response:
    accept = _acceptable(request.headers.get("accept") or "*/*")
    if not accept:
        return problem(InvalidArguments("No acceptable format is offered.", hint=f"Accept {', '.join(_OFFERED)}."), 406)
    graph = agents_graph(request, router, who) or router
    try:
        if query.audit_since is None:
            found = graph.sparql_serialized(query.text, accept)
        elif "auditor" in who.roles:
            since, until = query.audit_since, query.audit_until
            found = router.compliance.sparql_serialized(query.text, accept, since=since, until=until)
        else:
            raise Denied("Only an auditor may join the audit with the graph.", hint="Leave `audit-since` out.")
    except InvalidArguments as error:
        return problem(error, 406 if "acceptable" in error.details else None)
    return Response(found.content, media_type=found.media_type, headers={"Vary": "Accept, Authorization"})


def _acceptable(header: str) -> list[str]:
    """Return the offered media types, best first. The most specific range that covers a type gives its quality."""
    ranges = {}
    for place, part in enumerate(header.lower().split(",")):
        quality = _QUALITY.search(part)
        ranges[part.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0, -place
    ranks = {}
    for offered in _OFFERED:
        covering = (offered, f"{offered.partition('/')[0]}/*", "*/*")
        ranks[offered] = next((ranges[pattern] for pattern in covering if pattern in ranges), (0.0, 0))
    return sorted((offered for offered in _OFFERED if ranks[offered][0] > 0), key=ranks.__getitem__, reverse=True)


def _read_only() -> InvalidQuery:
    return InvalidQuery("The graph is read-only.", hint="Change a manifest or the ontology, and onboard it.")
