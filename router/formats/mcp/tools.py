"""Describes a server's tools as an OpenAPI document, and says which of their changes a person must read."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from router.exact import exactjson
from router.formats.protocol import Generated
from router.model.changes import Change
from router.model.errors import InvalidSpec, first_few
from router.openapi import OperationSpec, Spec, parse_document
from router.openapi.inputs import TOKEN
from router.openapi.lenient import Node, as_list, as_mapping, as_text, shorten
from router.openapi.refs import MISSING, follow_pointer, mappings_under, ref_of, tokens_of

TOOL = "x-router-tool"
"""The extension that holds a tool's own name, the server's hints, and what else a call needs."""
_MOST_LEVELS = 8
_MOST_NAMED = 20


def document_for(data: bytes, source: str, name: str, endpoint: str | None) -> Generated:
    """Turn a server's list of tools, or a saved result of `tools/list`, into a document. Raises InvalidSpec."""
    listing = as_mapping(parse_document(data, source))
    listing = as_mapping(listing.get("result")) or listing
    if not isinstance(listing.get("tools"), list):
        hint = "Name the server's URL, or a file that holds its answer to `tools/list`."
        raise InvalidSpec(f"{source} is not a list of MCP tools: it has no `tools`.", hint=hint)
    paths: Node = {}
    schemas: Node = {}
    warnings = []
    for tool in sorted(map(as_mapping, listing["tools"]), key=lambda tool: as_text(tool.get("name"))):
        own = tool.get("name")
        if not (isinstance(own, str) and own.strip() and own.isprintable()):
            warnings.append("A tool that has no usable name was left out.")
        elif (path := f"/{quote(own, safe='')}") in paths:
            hint = "Have the server give each tool a name of its own."
            raise InvalidSpec(f"{source} lists two tools named {shorten(own, 80)!r}.", hint=hint)
        else:
            paths[path] = {"post": _operation(tool, schemas, ends_in_slash=bool(endpoint and endpoint[-1] == "/"))}
            if as_mapping(tool.get("inputSchema")).get("additionalProperties") not in (None, False):
                warnings.append(f"{own} takes arguments that it does not name. Only those that it names can be given.")
    server = as_mapping(listing.get("serverInfo"))
    document = {
        "openapi": "3.1.0",
        "info": {
            "title": as_text(server.get("title") or server.get("name")) or name,
            "version": as_text(server.get("version")),
            "description": as_text(listing.get("instructions")),
        },
        "servers": [{"url": endpoint.rstrip("/")}] if endpoint else [],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }
    return Generated(document, tuple(warnings))


def read_only_advice(operations: Sequence[OperationSpec]) -> list[str]:
    tools = [operation.extensions[TOOL] for operation in operations]
    names = [tool["name"] for tool in tools if tool["hints"].get("readOnlyHint") is True]
    if not names:
        return []
    return [
        f"The server marks these tools as read-only: {first_few(names, _MOST_NAMED)}. "
        "Each is a write unless the manifest gives it `effect: read` under `operations`."
    ]


def _operation(tool: Node, schemas: Node, *, ends_in_slash: bool) -> Node:
    name, annotations = tool["name"], as_mapping(tool.get("annotations"))
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f"tool.{name.encode().hex()}"
    written = as_mapping(tool.get("inputSchema"))
    inputs = _relocated(written, f"{key}.input", schemas)
    properties, required = _members(inputs, {"components": {"schemas": schemas}}, set())
    properties |= {one: {} for one in required if one not in properties}
    reply = _relocated(as_mapping(tool.get("outputSchema")), f"{key}.output", schemas)
    details = {"name": name, "hints": {hint: value for hint, value in annotations.items() if hint.endswith("Hint")}}
    if ends_in_slash:
        details["path"] = "/"
    if headers := dict(_mirrored(written, ())):
        details["headers"] = headers
    return {
        "operationId": name,
        "summary": as_text(tool.get("title") or annotations.get("title")),
        "description": as_text(tool.get("description")),
        "parameters": [
            {
                "name": argument,
                "in": "query",
                "required": argument in required,
                "description": as_text(as_mapping(schema).get("description")),
                "schema": schema,
            }
            for argument, schema in properties.items()
        ],
        "responses": {"200": {"description": "The tool's result.", "content": {"application/json": {"schema": reply}}}},
        TOOL: details,
    }


def _relocated(schema: Node, key: str, schemas: Node) -> Node:
    """Return a tool's schema for use in the document. One that refers to its own parts is put among `schemas`."""
    schema = {name: value for name, value in copy.deepcopy(schema).items() if name not in ("$schema", "$id")}
    for node in mappings_under(schema):
        if (ref := ref_of(node)) and (ref == "#" or ref.startswith("#/")):
            node["$ref"] = f"#/components/schemas/{key}{ref[1:]}"
            schemas[key] = schema
    return schema


def _members(schema: Any, document: Node, followed: set[str]) -> tuple[Node, list[str]]:
    """Return the arguments that a schema names, through references and compositions, and those that it requires."""
    schema = as_mapping(schema)
    properties = dict(as_mapping(schema.get("properties")))
    required = [name for name in as_list(schema.get("required")) if isinstance(name, str)]
    parts = list(as_list(schema.get("allOf")))
    if (ref := ref_of(schema)) and ref not in followed and len(followed) < 100:
        followed.add(ref)
        target = follow_pointer(document, tokens_of(ref))
        parts += [] if target is MISSING else [target]
    for part in parts:
        more, needed = _members(part, document, followed)
        properties, required = more | properties, required + needed
    choices: dict[str, list[Any]] = {}
    for option in (*as_list(schema.get("anyOf")), *as_list(schema.get("oneOf"))):
        for name, member in _members(option, document, followed)[0].items():
            choices.setdefault(name, []).append(member)
    either = {name: members[0] if len(members) == 1 else {"anyOf": members} for name, members in choices.items()}
    return either | properties, required


def _mirrored(schema: Node, path: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Yield each header that an argument is to be repeated in, with the path to the argument."""
    for name, member in as_mapping(schema.get("properties")).items() if len(path) < _MOST_LEVELS else ():
        if TOKEN.fullmatch(header := as_text(as_mapping(member).get("x-mcp-header"))):
            yield header, [*path, name]
        yield from _mirrored(as_mapping(member), (*path, name))


def with_tool_changes(changes: list[Change], old: Spec, new: Spec) -> list[Change]:
    """Add to the changes of the two documents what matters only for tools, whose texts a model reads as guidance."""
    before = {operation.path: operation for operation in old.operations()}
    added = {f"POST {operation.path}" for operation in new.operations() if operation.path not in before}
    changes = [
        replace(change, level="review") if change.level == "safe" and change.operation in added else change
        for change in changes
    ]
    described = {change.operation for change in changes if change.level != "safe" and "description" in change.message}
    found = [
        (one, "A description changed.")
        for one in tools_with_changed_text(old, new)
        if f"POST {one.path}" not in described
    ]
    for operation in new.operations():
        now = operation.extensions[TOOL]
        was = before[operation.path].extensions[TOOL] if operation.path in before else now
        if was["hints"] != now["hints"]:
            hints = [shorten(exactjson.text(tool["hints"]), 200) for tool in (now, was)]
            found.append((operation, f"The server's hints are {hints[0]}, and were {hints[1]}. Check its `effect`."))
        if was.get("headers") != now.get("headers"):
            found.append((operation, "The tool changed which of its arguments are repeated in headers."))
    return changes + [Change(level="review", operation=f"POST {one.path}", message=text) for one, text in found]


def tools_with_changed_text(old: Spec, new: Spec) -> list[OperationSpec]:
    """Return the tools in which any title or description differs, by so much as a character."""
    before = {operation.path: operation for operation in old.operations()}
    return [now for now in new.operations() if (was := before.get(now.path)) and _texts(was) != _texts(now)]


def _texts(operation: OperationSpec) -> tuple[str, str, set[str]]:
    pending, seen, texts = [operation.node], set(), set()
    while pending:
        for node in mappings_under(pending.pop()):
            texts |= {text for key in ("title", "description") if isinstance(text := node.get(key), str) and text}
            if (ref := ref_of(node)) and ref not in seen:
                seen.add(ref)
                pending.append(operation.context.resolver.target(ref))
    return operation.summary, operation.description, texts
