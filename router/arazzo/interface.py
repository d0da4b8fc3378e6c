"""Describes a workflow as an OpenAPI operation: its inputs are the parameters, and its outputs the reply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from router.arazzo.definition import EXTENSION, Workflow, as_data
from router.arazzo.document import Part
from router.arazzo.expressions import EMBEDDED, is_expression, parse, split_name
from router.arazzo.sources import Callee
from router.openapi.lenient import Node, as_mapping, as_text
from router.openapi.refs import Resolver, refs_under
from router.openapi.shapes import Shapes

_SERVER = "https://workflows.invalid"
"""An operation needs a server to be eligible. This name never resolves, and nothing is sent to it."""
_BETWEEN_INPUTS = ("oneOf", "anyOf", "not", "if", "dependentRequired", "dependentSchemas", "minProperties")
_OUTPUT_DEPTH = 2


@dataclass
class Inputs:
    schemas: dict[str, Any] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    defaults: dict[str, Any] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)


def components_of(root: Part) -> Node:
    return {"components": {"inputs": as_mapping(root["components"]["inputs"].value)}}


def check_references(schema: Part) -> None:
    resolver = Resolver(components_of(schema.document.root))
    for ref in refs_under(schema.value):
        if not ref.startswith("#/components/inputs/") or resolver.fault(ref):
            schema.refuse(f"`{ref}` is not a schema under `components.inputs`, and no other place is read.")


def inputs_of(written: Part) -> Inputs:
    if written["reference"].text.startswith("$components."):
        written = written.reused("inputs")
    check_references(written)
    shapes = Shapes(Resolver(components_of(written.document.root)))
    shape, inputs = shapes.of(written.value), Inputs(dict(shapes.members(written.value)))
    if written and (not isinstance(written.value, dict) or shape.types not in ([], ["object"])):
        written.refuse("`inputs` must be the JSON Schema of an object, with each input under `properties`.")
    for keyword in (keyword for keyword in _BETWEEN_INPUTS if keyword in shape.keywords):
        written.warn(f"Each input is checked by itself, so `{keyword}` between inputs is not enforced.")
    for name in sorted(shape.required):
        inputs.schemas.setdefault(name, {})
    for name, schema in inputs.schemas.items():
        keywords = shapes.of(schema).keywords
        inputs.descriptions[name] = as_text(keywords.get("description"))
        if "default" in keywords:
            inputs.defaults[name] = keywords["default"]
    inputs.required = shape.required - inputs.defaults.keys()
    return inputs


def spec_of(root: Part, operations: Mapping[str, Node]) -> Node:
    """Return the OpenAPI document for these operations, which are given by name."""
    info = root["info"]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": info["title"].text or "Workflows",
            "version": info["version"].text,
            "description": info["description"].text or info["summary"].text,
        },
        "servers": [{"url": _SERVER}],
        "security": [],
        "paths": {f"/{name}": {"post": operation} for name, operation in operations.items()},
        **components_of(root),
    }


def operation_of(written: Part, workflow: Workflow, inputs: Inputs, callees: Mapping[str, Callee]) -> Node:
    def content(schema: Any) -> Node:
        return {"content": {"application/json": {"schema": schema}}}

    arguments = {
        name: {"required": name in inputs.required, "description": inputs.descriptions.get(name, ""), **content(schema)}
        for name, schema in inputs.schemas.items()
    }
    # `call_api` keeps this name for a request's body.
    body = {"requestBody": arguments.pop("body")} if "body" in arguments else {}
    check_references(written["x-outputs"])
    outputs = {name: _schema_of(template, workflow, callees) for name, template in workflow.outputs.items()}
    reply = written["x-outputs"].value or ({} if workflow.code else {"type": "object", "properties": outputs})
    return {
        "operationId": workflow.id,
        "summary": written["summary"].text,
        "description": written["description"].text,
        "parameters": [{"name": name, "in": "query", **argument} for name, argument in arguments.items()],
        **body,
        "responses": {"200": {"description": "The workflow's outputs.", **content(reply)}},
        EXTENSION: as_data(workflow),
    }


def _schema_of(template: Any, workflow: Workflow, callees: Mapping[str, Callee]) -> Node:
    """Return an output's type, where it can be followed to the reply of a step."""
    if not (isinstance(template, str) and is_expression(template)):
        return {"type": "string"} if isinstance(template, str) and EMBEDDED.search(template) else {}
    try:
        outer = parse(template)
        step = next(step for step in workflow.steps if outer.root == "steps" and step.id == outer.names[0])
        name, rest = split_name(outer.names[2:], step.outputs)
        inner, callee = parse(str(step.outputs[name or ""])), callees[step.operation]
    except (ValueError, KeyError, StopIteration):
        return {}
    if inner.root != "outputs" and (inner.root, inner.names[:1]) != ("response", ("body",)):
        return {"type": "integer"} if inner.root == "statusCode" else {}
    path = (*inner.names[inner.root == "response" :], *inner.pointer, *rest, *outer.pointer)
    return _outline(callee.spec.reply and callee.spec.reply.written_schema, path, callee.spec.context.shapes)


def _outline(schema: Any, path: Sequence[str], shapes: Shapes, depth: int = 0) -> Node:
    """Copy the types and field names of the part of a schema at a path."""
    for token in path:
        items = shapes.of(schema).keywords.get("items")
        schema = items if items and token.isdigit() else shapes.members(schema).get(token)
    shape = shapes.of(schema)
    found: Node = {"type": shape.types[0] if len(shape.types) == 1 else shape.types} if shape.types else {}
    found |= {"format": shape.keywords["format"]} if "format" in shape.keywords else {}
    if depth <= _OUTPUT_DEPTH and "items" in shape.keywords:
        found["items"] = _outline(shape.keywords["items"], (), shapes, depth + 1)
    if depth < _OUTPUT_DEPTH and shape.properties:
        found["properties"] = {name: _outline(child, (), shapes, depth + 1) for name, child in shape.properties.items()}
    return found
