"""Turns the `endpoints` of a manifest that has no spec into an OpenAPI document."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from router.exact import exactjson
from router.formats.samples import schema_of
from router.model.errors import InvalidManifest
from router.model.strict import Many, StrictModel, explain_errors
from router.openapi.values import PLACEHOLDER

_ADDRESS = re.compile(r"(GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE)\s+(/[^\s?#]*)", re.IGNORECASE)
_HINT = "Write each endpoint as `GET /rates/{currency}`, with its `summary`, `query`, `body` and an example `reply`."


def _parsed(example: Any) -> Any:
    """Read an example that was pasted as a block of JSON text."""
    if not (isinstance(example, str) and example.lstrip().startswith(("{", "["))):
        return example
    try:
        return exactjson.loads(example)
    except ValueError:
        raise ValueError("it begins like JSON, but is not valid JSON") from None


_Example = Annotated[Any, BeforeValidator(_parsed)]


class Endpoint(StrictModel):
    """One operation, with examples in place of schemas."""

    id: str | None = None
    """The operationId."""
    summary: str | None = None
    """What the operation does, in one line. Search finds the operation by these words."""
    description: str | None = None
    """A longer description, which search reads too."""
    query: dict[str, Any] = Field(default_factory=dict)
    """An example value for each query parameter. Path parameters need no entry."""
    headers: dict[str, Any] = Field(default_factory=dict)
    """An example value for each header."""
    body: _Example = None
    """An example request body, as YAML or as a block of JSON text. Other text stands for XML or plain text."""
    required: Many[str] = ()
    """The query parameters, headers and fields of the body that a call must give."""
    reply: _Example = None
    """An example reply, written like `body`."""


class _Described(StrictModel):
    endpoints: dict[str, Endpoint | None] = Field(min_length=1)


def document_of(written: dict[str, Any], source: str) -> dict[str, Any]:
    """Return the OpenAPI document for a manifest's `endpoints`. Raises InvalidManifest."""
    try:
        endpoints = _Described(endpoints=written["endpoints"]).endpoints
    except ValidationError as error:
        raise InvalidManifest(f"{source}: {explain_errors(error, _Described)}", hint=_HINT) from None
    paths: dict[str, dict[str, Any]] = {}
    taken: set[str] = set()
    for address, given in endpoints.items():
        endpoint, where = given or Endpoint(), f"{source}: `endpoints > {address.partition('?')[0]}`"
        if not (found := _ADDRESS.fullmatch(address.strip())):
            raise InvalidManifest(f"{where} must be a method and a path, without a host or a query.", hint=_HINT)
        method, path = found[1].lower(), re.sub(r"(?<=/):(\w+)", r"{\1}", found[2])
        names = {f"{method} {re.sub('{.*?}', '{}', path)}", *filter(None, [endpoint.id])}
        if names & taken:
            raise InvalidManifest(f"{where} has the address or the `id` of another endpoint.", hint="Change one.")
        taken |= names
        paths.setdefault(path, {})[method] = _operation(endpoint, path, where)
    return {"openapi": "3.1.0", "info": {"title": str(written.get("name", "API")), "version": "1"}, "paths": paths}


def _operation(endpoint: Endpoint, path: str, where: str) -> dict[str, Any]:
    fields = endpoint.body if isinstance(endpoint.body, dict) else {}
    parameters = list(_parameters(endpoint, path))
    if unknown := set(endpoint.required) - {parameter["name"] for parameter in parameters} - fields.keys():
        message = f"{where}: `required` names `{min(unknown)}`, which is not in its `query`, `headers` or `body`."
        raise InvalidManifest(message, hint="Give an example of it there.")
    texts = {"operationId": endpoint.id, "summary": endpoint.summary, "description": endpoint.description}
    operation: dict[str, Any] = {key: text for key, text in texts.items() if text}
    operation["parameters"] = parameters
    if endpoint.body is not None:
        required = [name for name in endpoint.required if name in fields]
        operation["requestBody"] = {"required": True, "content": _content(endpoint.body, required)}
    reply = {} if endpoint.reply is None else {"content": _content(endpoint.reply, [])}
    return operation | {"responses": {"2XX": {"description": "Success", **reply}}}


def _parameters(endpoint: Endpoint, path: str) -> Iterator[dict[str, Any]]:
    for name in dict.fromkeys(PLACEHOLDER.findall(path)):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for place, examples in (("query", endpoint.query), ("header", endpoint.headers)):
        for name, example in examples.items():
            yield {"name": name, "in": place, "required": name in endpoint.required, "schema": schema_of([example])}


def _content(example: Any, required: list[str]) -> dict[str, Any]:
    media_type = "application/json"
    if isinstance(example, str):
        media_type = "application/xml" if example.lstrip().startswith("<") else "text/plain"
    return {media_type: {"schema": schema_of([example]) | ({"required": required} if required else {})}}
