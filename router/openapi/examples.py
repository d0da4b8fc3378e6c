"""Finds a spec's own examples of requests and replies. Those of requests are cut down to show to a model."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from router.exact import exactjson
from router.openapi import media
from router.openapi.lenient import as_list, as_text
from router.openapi.notation import Path, SchemaRenderer
from router.openapi.operation import OperationSpec
from router.openapi.shapes import Shapes
from router.openapi.values import Parameter

_MOST_TRIED = 20
_DEEPEST = 12
_HAS_SYNTAX = re.compile(r"(?=.*[=<> ]).{3,60}")


def body_example(operation: OperationSpec, notation: SchemaRenderer, room: int) -> str:
    """Return the first example that fits, as JSON, without the fields that the caller may not send; or nothing."""
    if operation.body is None:
        return ""
    schema, shapes = operation.body.written_schema, operation.context.shapes
    for example in list(_body_examples(operation, operation.body.media_type, schema))[:_MOST_TRIED]:
        # An example that is not JSON, or is nested without end, is passed over.
        with suppress(ValueError, TypeError, RecursionError):
            data = exactjson.loads(example) if isinstance(example, str) else example
            if isinstance(data, dict | list) and (sendable := _sendable(data, schema, ("body",), shapes, notation)):
                text = exactjson.text(sendable)
                if len(text) <= room:
                    return text
    return ""


def syntax_example(operation: OperationSpec, parameter: Parameter) -> str:
    """Return a query parameter's example if it shows a syntax that its type does not, as a filter's does."""
    if operation.context.shapes.of(parameter.written_schema).types != ["string"]:
        return ""
    for level in reversed(operation.levels):
        for node in map(operation.context.resolver.mapping, as_list(level.get("parameters"))):
            if node.get("name") == parameter.name and node.get("in") == parameter.location == "query":
                example = node.get("example", operation.context.shapes.of(node.get("schema")).keywords.get("example"))
                text = html.unescape(as_text(example))
                # Some specs give the whole `name=value` pair, which a model would copy into the value.
                is_pair = text.lower().startswith(f"{parameter.name.lower()}=")
                return text if _HAS_SYNTAX.fullmatch(text) and not is_pair else ""
    return ""


def reply_examples(operation: OperationSpec) -> list[Any]:
    """List the examples that the success response gives, from wherever OpenAPI 3 or Swagger 2 keeps them."""
    if (reply := operation.reply) is None:
        return []
    mapping = operation.context.resolver.mapping
    response = mapping(operation.responses.get(reply.status))
    content = mapping(mapping(response.get("content")).get(reply.media_type or ""))
    return [
        content.get("example"),
        *(mapping(named).get("value") for named in mapping(content.get("examples")).values()),
        mapping(response.get("examples")).get(reply.media_type or media.JSON),
    ]


def _body_examples(operation: OperationSpec, media_type: str, schema: Any) -> Iterator[Any]:
    mapping = operation.context.resolver.mapping
    content = mapping(mapping(operation.node.get("requestBody")).get("content"))
    holder = mapping(content.get(media_type))
    keywords = operation.context.shapes.of(schema).keywords
    yield holder.get("example")
    for named in map(mapping, mapping(holder.get("examples")).values()):
        yield named.get("dataValue", named.get("value"))
    yield keywords.get("example")
    yield from as_list(keywords.get("examples"))


def _sendable(value: Any, schema: Any, path: Path, shapes: Shapes, notation: SchemaRenderer) -> Any:
    """Keep the first item of each list, and drop the fields that are bound or read-only."""
    if len(path) > _DEEPEST:
        raise ValueError("The example is too deep.")
    if isinstance(value, list):
        return [_sendable(item, shapes.of(schema).keywords.get("items"), path, shapes, notation) for item in value[:1]]
    if not isinstance(value, dict):
        return value
    members = shapes.members(schema)
    return {
        name: _sendable(child, members.get(name), (*path, name), shapes, notation)
        for name, child in value.items()
        if notation.shows((*path, name), members.get(name))
    }
