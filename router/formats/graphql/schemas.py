"""Reads a schema from a server, a file or a stored version, and answers questions about its types."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import graphql
from graphql import GraphQLError, GraphQLField, GraphQLNamedType, GraphQLObjectType, GraphQLSchema, GraphQLType
from graphql.utilities import get_default_value_ast

from router.exact import exactjson
from router.exact.text import NotText, decode_text
from router.formats.protocol import Send
from router.model.errors import InvalidSpec
from router.openapi import HttpRequest, OperationSpec
from router.openapi.context import SpecContext
from router.openapi.lenient import as_mapping, shorten

SCHEMA_KEY = "x-graphql-schema"
"""Holds the whole schema in a generated document."""
SELECTION_KEY = "x-graphql-selection"
"""Holds an operation's default selection, so that it is reviewed with its version and never changes under it."""
HEADERS = (("Accept", "application/graphql-response+json, application/json"), ("Content-Type", "application/json"))
MAX_SCHEMA_BYTES = 20_000_000

_FROM_A_FILE = "If the server has introspection turned off, name its schema file in `spec`, and its URL in `server`."
_NAMESPACE = re.compile(r"(Mutations|MutationNamespace|MutationRoot)$")
_BUILT: WeakKeyDictionary[SpecContext, GraphQLSchema] = WeakKeyDictionary()


def introspect(send: Send, source: str) -> bytes:
    """Return a server's answer to the introspection query. An older server is asked again, with an older query."""
    for newer in ({"input_value_deprecation": True, "one_of": True}, {"input_value_deprecation": True}, {}):
        body = exactjson.dumps({"query": graphql.get_introspection_query(**newer)})
        reply = send(HttpRequest("POST", "", "", HEADERS, body))
        if reply.status in (401, 403):
            hint = "Give the API's `credential` in its manifest, or one under [[ingest.credentials]] in router.toml."
            raise InvalidSpec(f"{source} cannot be read: the server answered HTTP {reply.status}.", hint=hint)
        answer = _object_in(reply.body)
        if reply.status == 200 and _introspection_in(answer):
            return reply.body
        if not answer.get("errors"):
            break
    errors = answer.get("errors")
    first = errors[0].get("message") if isinstance(errors, list) and errors and isinstance(errors[0], dict) else None
    said = f" It said: {shorten(str(first), 200)!r}" if first else ""
    message = f"{source} gave no GraphQL schema: the server answered HTTP {reply.status}.{said}"
    raise InvalidSpec(message, hint=_FROM_A_FILE, redirected=300 <= reply.status < 400)


def read_schema(data: bytes, source: str) -> GraphQLSchema:
    """Read the schema language or the result of an introspection. Raises InvalidSpec."""
    if len(data) > MAX_SCHEMA_BYTES:
        raise InvalidSpec(f"{source} is larger than the limit of {MAX_SCHEMA_BYTES // 1_000_000} MB for a schema.")
    try:
        text = decode_text(data)
        if introspection := _introspection_in(_object_in(text.encode())):
            schema = graphql.build_client_schema(introspection, assume_valid=True)
        else:
            # Gateways and federation leave their own directives undeclared.
            schema = graphql.build_schema(text, assume_valid=True, no_location=True)
        # Some servers list their fields in another order each time.
        schema = graphql.lexicographic_sort_schema(schema)
    except NotText as error:
        raise InvalidSpec(f"{source} cannot be read: {error.cause}.", line=error.line) from None
    except GraphQLError as error:
        line = error.locations[0].line if error.locations else None
        where = f" (line {line})" if line else ""
        raise InvalidSpec(f"{source} is not a GraphQL schema{where}: {error.message[:300]}", line=line) from None
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError) as error:
        raise InvalidSpec(f"{source} is not a complete GraphQL schema: {shorten(str(error), 300)}") from None
    if not any(root and root.fields for root in (schema.query_type, schema.mutation_type)):
        hint = "Name the server's schema, and not a file of queries or one part of the schema."
        raise InvalidSpec(f"{source} defines no query or mutation field.", hint=hint)
    return schema


def _object_in(data: bytes) -> dict[str, Any]:
    try:
        return as_mapping(exactjson.loads(data))
    except ValueError:
        return {}


def _introspection_in(answer: dict[str, Any]) -> Any:
    found = answer.get("data", answer)
    return found if isinstance(found, dict) and isinstance(found.get("__schema"), dict) else None


def schema_of(context: SpecContext) -> GraphQLSchema:
    """Return the schema of a generated document. It is built once, when it is first needed."""
    if (schema := _BUILT.get(context)) is None:
        built = graphql.build_schema(context.document[SCHEMA_KEY], assume_valid=True, no_location=True)
        schema = _BUILT.setdefault(context, built)
    return schema


@dataclass(frozen=True)
class Root:
    """One field of the query or the mutation type."""

    schema: GraphQLSchema
    is_mutation: bool
    name: str
    default_selection: str = ""

    @property
    def field(self) -> GraphQLField:
        holder = self.schema.mutation_type if self.is_mutation else self.schema.query_type
        assert holder
        found: GraphQLField = holder.fields[self.name]
        return found

    @property
    def method(self) -> str:
        """The method in the generated document, which makes a query a read. Both travel as a POST."""
        return "POST" if self.is_mutation else "QUERY"

    @property
    def address(self) -> str:
        return f"{self.method} /{self.name}"

    @property
    def selector(self) -> str:
        """The argument by which a caller names fields."""
        name = "fields"
        while name in self.field.args:
            name = f"_{name}"
        return name


def root_of(operation: OperationSpec) -> Root:
    selection = operation.extensions.get(SELECTION_KEY, "")
    return Root(schema_of(operation.context), operation.method == "POST", operation.path[1:], selection)


def roots_in(schema: GraphQLSchema) -> list[Root]:
    holders = (schema.query_type, False), (schema.mutation_type, True)
    return [Root(schema, is_mutation, name) for holder, is_mutation in holders if holder for name in holder.fields]


def named(type_: GraphQLType) -> GraphQLNamedType:
    """Return a type without its list and non-null wrappers."""
    found: GraphQLNamedType = graphql.get_named_type(type_)
    return found


def holds_operations(schema: GraphQLSchema, type_: GraphQLType) -> bool:
    """Say whether selecting a type's fields would run operations that policy was not asked about."""
    inner = named(type_)
    is_root = inner in (schema.query_type, schema.mutation_type, schema.subscription_type)
    return is_root or (isinstance(inner, GraphQLObjectType) and bool(_NAMESPACE.search(inner.name)))


def fields_of(schema: GraphQLSchema, type_: GraphQLType) -> dict[str, GraphQLField]:
    """Return the fields that may be selected on a type. A union has none of its own."""
    fields: dict[str, GraphQLField] = getattr(named(type_), "fields", {})
    return {name: field for name, field in fields.items() if not holds_operations(schema, field.type)}


def object_types(schema: GraphQLSchema, type_: GraphQLType) -> list[GraphQLObjectType]:
    """Return the object types that a value of this type can have."""
    inner = named(type_)
    found = schema.get_possible_types(inner) if graphql.is_abstract_type(inner) else [inner]
    return [one for one in found if isinstance(one, GraphQLObjectType) and not holds_operations(schema, one)]


def is_leaf(type_: GraphQLType) -> bool:
    return graphql.is_leaf_type(named(type_))


def is_list(type_: Any) -> bool:
    return graphql.is_list_type(graphql.get_nullable_type(type_))


def is_connection(type_: GraphQLType) -> bool:
    """Say whether a type is a Relay connection."""
    fields = getattr(named(type_), "fields", {})
    if is_list(type_) or "pageInfo" not in fields or not fields.keys() & {"nodes", "edges"}:
        return False
    return {"hasNextPage", "endCursor"} <= getattr(named(fields["pageInfo"].type), "fields", {}).keys()


def needs_page_size(field: GraphQLField, given: Collection[str]) -> bool:
    """Say whether a connection is asked for with no size, which many servers refuse."""
    first = field.args.get("first")
    if first is None or get_default_value_ast(first) or not is_connection(field.type):
        return False
    return not {"first", "last", "before"}.intersection(given)
