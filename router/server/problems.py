"""Errors as RFC 9457 problem details."""

import math
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from router.exact import exactjson, typed
from router.model import iris
from router.model.errors import InvalidArguments, NotFound, RouterError

_STATUS = {
    "unauthenticated": 401,
    "denied": 403,
    "approval_required": 403,
    "confirmation_required": 403,
    "not_found": 404,
    "unknown_operation": 404,
    "conflict": 409,
    "workflow_waiting": 409,
    "invalid_settings": 409,
    "no_plan": 422,
    "query_limit": 422,
    "rate_limited": 429,
    "over_budget": 429,
    # Not a 5xx: clients and proxies repeat those, and the write may have been applied.
    "outcome_unknown": 424,
    "upstream_failed": 502,
    "agent_failed": 502,
    "credential_unavailable": 503,
    "audit_unavailable": 503,
    "store_unavailable": 503,
    "model_unavailable": 503,
}
_TEXT = {"type": "string"}
_PROPERTIES = {
    **dict.fromkeys(("type", "title", "detail", "code", "hint"), _TEXT),
    "status": {"type": "integer"},
    "details": {"type": "object", "description": "The error's own facts, such as `attempts` and `approval_id`."},
    "types": {"type": "array", "items": {"type": "array"}, "description": "Marks, as in a result."},
}
_SCHEMA = {"title": "Problem details", "type": "object", "properties": _PROPERTIES, "required": list(_PROPERTIES)}
RESPONSES: dict[int | str, dict[str, Any]] = {
    statuses: {"description": description, "content": {"application/problem+json": {"schema": _SCHEMA}}}
    for statuses, description in (("4XX", "Refused, or of unknown outcome."), ("5XX", "A dependency failed."))
}


def status_of(error: RouterError) -> int:
    return _STATUS.get(error.code, 400)


def problem(error: RouterError, status: int | None = None) -> Response:
    """Return an error as a response. Its facts go under `details`, since a provider's `status` may be among them."""
    status, headers = status or status_of(error), {}
    details = {name: exactjson.storable(value) for name, value in error.details.items()}
    body = {
        "type": f"{iris.BASE}error:{error.code}",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": error.message.encode(errors="replace").decode(),
        "code": error.code,
        "hint": error.hint.encode(errors="replace").decode(),
        "details": details,
        "types": list(typed.marks(details, ("details",))),
    }
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if (wait_s := error.details.get("retry_after_s")) and math.isfinite(wait_s):
        headers["Retry-After"] = str(math.ceil(wait_s))
    return Response(exactjson.dumps(body), status, headers, "application/problem+json")


def _cause(fault: dict[str, Any]) -> str:
    return str(fault["msg"] if fault["type"] != "json_invalid" else f"not JSON ({fault['ctx']['error']})")


def install(app: FastAPI) -> None:
    @app.exception_handler(RouterError)
    async def refused(_: Request, error: RouterError) -> Response:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        # FastAPI leaves a body unparsed when its media type is not JSON.
        if isinstance(error.body, bytes):
            hint = "Send `Content-Type: application/json`."
            return problem(InvalidArguments("The body is not declared as JSON.", hint=hint))
        causes = (f"`{'.'.join(map(str, fault['loc']))[:100]}`: {_cause(fault)}" for fault in error.errors()[:5])
        return problem(InvalidArguments(f"{'; '.join(causes)}.", hint="/openapi.json describes each request."))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        refusal: RouterError = InvalidArguments(f"{error.detail}.", hint="/openapi.json lists the routes.")
        if error.status_code == 404:
            hint = "/openapi.json lists the routes. `Router.connect` takes the server's address without /v1 or /mcp."
            refusal = NotFound("The server has no such route.", hint=hint)
        response = problem(refusal, error.status_code)
        response.headers.update(error.headers or {})
        return response
