"""Describes a schema as an OpenAPI document, which is what search, the graph, policy and inference read."""

import re
from typing import Any

import graphql
from graphql import GraphQLField, GraphQLNamedType, GraphQLSchema
from graphql.utilities import get_default_value_ast

from router.formats.graphql import schemas
from router.formats.graphql.defaults import default_selection
from router.formats.graphql.schemas import SCHEMA_KEY, SELECTION_KEY, Root
from router.formats.protocol import Generated
from router.openapi.lenient import Node

PATH_KEY = "x-graphql-path"
"""Holds the slash that ends some endpoints, which a server's URL does not keep."""

_TEXT_OR_NUMBER = ["string", "number"]
_BUILT_IN: dict[str, Node] = {
    "Boolean": {"type": ["boolean"]},
    "Float": {"type": ["number"]},
    "ID": {"type": ["string", "integer"]},
    "Int": {"type": ["integer"]},
    "String": {"type": ["string"]},
}
_CUSTOM: dict[str, Node] = {
    "date": {"type": ["string"], "format": "date"},
    "datetime": {"type": _TEXT_OR_NUMBER, "format": "date-time"},
    **{name: {"type": ["string"], "format": "email"} for name in ("email", "emailaddress")},
    **{name: {"type": _TEXT_OR_NUMBER} for name in ("bigdecimal", "bigint", "decimal", "long")},
}
"""A schema does not say what its own scalars hold. These names are customary, and any other takes any value."""
_SELECTOR = {
    "description": "The fields to return, as a GraphQL selection such as `id owner { name }`, or as a list of paths.",
    "schema": {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
}
_FEDERATION = ("_entities", "_service")
"""These are for a federation's gateway. The first would fetch any object, past the rules on its own operation."""
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|_+")


def generate(schema: GraphQLSchema, name: str, endpoint: str | None) -> Generated:
    writer = _Writer(schema)
    paths: dict[str, Node] = {}
    warnings = []
    for root in schemas.roots_in(schema):
        if schemas.holds_operations(schema, root.field.type):
            warnings.append(
                f"`{root.name}` is left out: it holds further operations, which policy could not tell apart."
            )
        elif root.name not in _FEDERATION:
            paths.setdefault(f"/{root.name}", {})[root.method.lower()] = writer.operation(root)
    if schema.subscription_type:
        warnings.append("Subscriptions are not supported, and are left out.")
    document = {
        "openapi": "3.2.0",
        "info": {"title": name, "version": "", **_described(schema.description)},
        **({"servers": [{"url": endpoint}]} if endpoint else {}),
        **({PATH_KEY: "/"} if endpoint and endpoint.endswith("/") else {}),
        "paths": paths,
        "components": {
            "schemas": writer.components(),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
        SCHEMA_KEY: graphql.print_schema(schema),
    }
    return Generated(document, tuple(warnings))


class _Writer:
    def __init__(self, schema: GraphQLSchema) -> None:
        self._schema = schema
        self._used: list[GraphQLNamedType] = []
        self._names: set[str] = set()

    def operation(self, root: Root) -> Node:
        field = root.field
        parameters = [
            {
                "name": name,
                "in": "query",
                "required": graphql.is_required_argument(argument),
                "schema": self._reference(graphql.get_nullable_type(argument.type), takes_null=False),
                **_described(argument.description, _default_of(argument)),
            }
            for name, argument in field.args.items()
        ]
        if selection := default_selection(root):
            parameters.append({"name": root.selector, "in": "query", **_SELECTOR})
        first_sentence = " ".join((field.description or "").split()).partition(". ")[0]
        reply = {"application/json": {"schema": self._reference(field.type, takes_null=False)}}
        return {
            "operationId": root.name,
            "summary": first_sentence or _WORD_START.sub(" ", root.name).strip().capitalize(),
            **_described(field.description, field.deprecation_reason and f"Deprecated: {field.deprecation_reason}"),
            **({"deprecated": True} if field.deprecation_reason is not None else {}),
            "parameters": parameters,
            "responses": {"200": {"description": "The field's value.", "content": reply}},
            SELECTION_KEY: selection,
        }

    def components(self) -> Node:
        """Return the schemas of all the types that the operations lead to. The list grows as it is read."""
        return {type_.name: self._component(type_) | _described(type_.description) for type_ in self._used}

    def _reference(self, type_: Any, *, takes_null: bool) -> Node:
        """Return a type's schema. Null is spelt out only for inputs, since a reply is not checked against it."""
        inner: Any = graphql.get_nullable_type(type_)
        null = ["null"] if takes_null and inner is type_ else []
        if graphql.is_list_type(inner):
            items = self._reference(inner.of_type, takes_null=takes_null)
            return {"type": ["array", *null], "items": items}
        if graphql.is_scalar_type(inner) and (known := _BUILT_IN.get(inner.name) or _CUSTOM.get(inner.name.lower())):
            return known | {"type": [*known["type"], *null]}
        if inner.name not in self._names:
            self._names.add(inner.name)
            self._used.append(inner)
        reference = {"$ref": f"#/components/schemas/{inner.name}"}
        return {"anyOf": [reference, {"type": "null"}]} if null and not graphql.is_scalar_type(inner) else reference

    def _component(self, type_: Any) -> Node:
        if graphql.is_scalar_type(type_):
            return {}
        if graphql.is_enum_type(type_):
            return {"type": "string", "enum": list(type_.values)}
        if graphql.is_input_object_type(type_):
            return self._input(type_)
        fields = schemas.fields_of(self._schema, type_)
        node: Node = {"type": "object", "properties": {name: self._output(field) for name, field in fields.items()}}
        if graphql.is_abstract_type(type_) and (members := schemas.object_types(self._schema, type_)):
            node["anyOf"] = [self._reference(member, takes_null=False) for member in members]
        return node

    def _input(self, type_: Any) -> Node:
        properties = {
            name: self._reference(field.type, takes_null=True) | _described(field.description, _default_of(field))
            for name, field in type_.fields.items()
        }
        return {
            "type": "object",
            "properties": properties,
            "required": [name for name, field in type_.fields.items() if graphql.is_required_input_field(field)],
            "additionalProperties": False,
            **({"minProperties": 1, "maxProperties": 1} if type_.is_one_of else {}),
        }

    def _output(self, field: GraphQLField) -> Node:
        takes = ", ".join(f"{name}: {argument.type}" for name, argument in field.args.items())
        described = _described(field.description, takes and f"It takes ({takes}).")
        return self._reference(field.type, takes_null=False) | described


def _default_of(argument: Any) -> str | None:
    """Put a default in words. It is the server's to apply, so it is never sent."""
    written = get_default_value_ast(argument)
    return f"The default is {graphql.print_ast(written)}." if written else None


def _described(*sentences: str | None) -> Node:
    text = " ".join(filter(None, sentences))
    return {"description": text} if text else {}
