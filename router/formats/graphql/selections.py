"""Checks the fields that a caller names, and writes the query. No text of the caller's goes into it.

Aliases are refused, because masking, mappings and the audit find a value by its field's name.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

import graphql
from graphql import FieldNode, GraphQLError, GraphQLField, GraphQLSchema, GraphQLType, InlineFragmentNode

from router.config.manifest import Pagination
from router.formats.graphql.schemas import Root, fields_of, is_connection, is_leaf, named, needs_page_size, object_types
from router.model.errors import InvalidArguments, did_you_mean
from router.openapi.lenient import shorten

PAGE_SIZE = 50
NESTED_PAGE_SIZE = 20
MAX_DEPTH = 8
MAX_FIELDS = 200
MAX_CHARACTERS = 10_000
MAX_NESTED_ITEMS = 1000
"""What the connections inside one result may ask for, multiplied along each path."""

_PAGING = ("first", "last", "after", "before")
_PAGE_INFO = "pageInfo { hasNextPage endCursor }"
_PATH = re.compile(r"\w+(\.\w+)+")
_HINT = "Write a selection such as `id balance { amount }`. Describe the operation's `reply` to see its fields."
_QUERIES_KEPT = 256
_WRITTEN: WeakKeyDictionary[GraphQLSchema, dict[Any, "Query"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Query:
    """A checked selection, ready for the root field's arguments."""

    kind: str
    name: str
    argument_types: Mapping[str, str]
    selection: str
    variables: Mapping[str, Any]
    """The values of the arguments inside the selection."""
    declared: Sequence[str]
    pagination: Pagination | None

    def text(self, arguments: Iterable[str]) -> str:
        declared = [*(f"${name}: {self.argument_types[name]}" for name in arguments), *self.declared]
        passed = [f"{name}: ${name}" for name in arguments]
        return f"{self.kind}{_listed(declared)} {{ {self.name}{_listed(passed)}{self.selection} }}"


def query_for(root: Root, fields: str | Sequence[str] | None, bound: frozenset[str]) -> Query:
    """Return the query for these fields, or for the default ones. Raises InvalidArguments."""
    text = _as_text(fields) if fields else root.default_selection
    written, key = _WRITTEN.setdefault(root.schema, {}), (root.address, text, bound)
    if (query := written.get(key)) is None:
        query = _Writer(root, bound, is_default=not fields).query(text)
        if len(written) >= _QUERIES_KEPT:
            written.clear()
        written[key] = query
    return query


def _as_text(fields: str | Sequence[str]) -> str:
    """Read a list of names and dotted paths as a selection."""
    if isinstance(fields, str):
        return fields
    paths = (item.replace("[]", "") if _PATH.fullmatch(item.replace("[]", "")) else None for item in fields)
    return "\n".join(
        path.replace(".", " { ") + " }" * path.count(".") if path else item
        for item, path in zip(fields, paths, strict=True)
    )


def _listed(items: Sequence[str]) -> str:
    return f"({', '.join(items)})" if items else ""


class _Writer:
    def __init__(self, root: Root, bound: frozenset[str], *, is_default: bool) -> None:
        self._root = root
        self._schema = root.schema
        self._bound = bound - set(_PAGING)
        self._is_default = is_default
        self._count = 0
        self._lists: set[str] = set()
        self._variables: dict[str, Any] = {}
        self._declared: list[str] = []

    def query(self, text: str) -> Query:
        root, field = self._root, self._root.field
        selection = "" if is_leaf(field.type) else self._set(field.type, self._parsed(text), 1, 1)
        if len(self._lists) > 1:
            raise self._refusal("select `nodes` or `edges`, not both, since only one list is gathered across pages")
        rule = None
        for items in self._lists:
            more, cursor = "pageInfo.hasNextPage", "pageInfo.endCursor"
            rule = Pagination(style="cursor", items=items, argument="after", next=cursor, more=more)
        types = {name: str(argument.type) for name, argument in field.args.items()}
        kind = "mutation" if root.is_mutation else "query"
        query = Query(kind, root.name, types, selection, self._variables, self._declared, rule)
        if "..." in selection:
            document = graphql.parse(query.text(()), no_location=True)
            if errors := graphql.validate(self._schema, document, [graphql.OverlappingFieldsCanBeMergedRule]):
                raise self._refusal(f"{errors[0].message.partition('. Use')[0][:300]}. Ask for one of them")
        return query

    def _parsed(self, text: str) -> Sequence[Any]:
        if len(text) > MAX_CHARACTERS:
            raise self._refusal(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
        try:
            whole = text if text.lstrip().startswith("{") else f"{{ {text}\n}}"
            first, *others = graphql.parse(whole, no_location=True).definitions
        except GraphQLError as error:
            raise self._refusal(f"it is not a selection. {error.message[:200].rstrip('.')}") from None
        except RecursionError:
            raise self._too_deep() from None
        if others or not isinstance(first, graphql.OperationDefinitionNode):
            raise self._refusal("it must be one selection, with no further operation or named fragment")
        return first.selection_set.selections or ()

    def _set(self, type_: GraphQLType, nodes: Sequence[Any], depth: int, items: int) -> str:
        """Write a selection set. `items` is how many times the connections above it may repeat it."""
        if depth > MAX_DEPTH and not self._is_default:
            raise self._too_deep()
        if not nodes:
            raise self._refusal(f"name at least one field of {named(type_).name}")
        fields: dict[str, list[FieldNode]] = {}
        parts = []
        for node in nodes:
            self._count += 1
            if self._count > MAX_FIELDS:
                raise self._refusal(f"it names more than the limit of {MAX_FIELDS} fields")
            if node.directives:
                raise self._refusal("directives are not allowed")
            if isinstance(node, InlineFragmentNode):
                parts.append(self._fragment(type_, node, depth, items))
            elif not isinstance(node, FieldNode):
                raise self._refusal("named fragments are not allowed, so write `... on Type { field }`")
            elif node.alias:
                raise self._refusal("aliases are not allowed, so write each field under its own name")
            else:
                fields.setdefault(node.name.value, []).append(node)
        parts = [*(self._field(type_, name, same, depth, items) for name, same in fields.items()), *parts]
        if is_connection(type_) and (lists := fields.keys() & {"nodes", "edges"}):
            parts.append(_PAGE_INFO)
            self._lists |= lists if depth == 1 else set()
        return f" {{ {' '.join(parts)} }}"

    def _fragment(self, type_: GraphQLType, node: InlineFragmentNode, depth: int, items: int) -> str:
        name = node.type_condition.name.value if node.type_condition else ""
        possible = object_types(self._schema, type_) if graphql.is_abstract_type(named(type_)) else []
        inner = self._schema.get_type(name)
        if inner is None or not set(possible) & set(object_types(self._schema, inner)):
            names = shorten(", ".join(one.name for one in possible), 400) or "none, so name its fields directly"
            raise self._refusal(f"{name[:80]!r} is not one of the types of {named(type_).name}. It has {names}")
        return f"... on {inner.name}{self._set(inner, node.selection_set.selections or (), depth + 1, items)}"

    def _field(self, holder: GraphQLType, name: str, nodes: Sequence[FieldNode], depth: int, items: int) -> str:
        if name == "__typename":
            return name
        known = fields_of(self._schema, holder)
        if (field := known.get(name)) is None:
            near = did_you_mean(name, known) or f" It has {shorten(', '.join(known), 400) or 'only `... on Type`'}."
            message = f"{named(holder).name} has no field {name[:80]!r} that can be selected.{near}"
            raise self._refusal(message.rstrip("."))
        values = dict(self._arguments(name, field, nodes))
        if needs_page_size(field, values):
            values["first"] = NESTED_PAGE_SIZE
        for argument, wanted in field.args.items():
            if graphql.is_required_argument(wanted) and argument not in values:
                raise self._refusal(f"`{name}` needs the argument `{argument}: {wanted.type}`")
        items *= max([1, *(size for size in map(values.get, ("first", "last")) if isinstance(size, int))])
        if items > MAX_NESTED_ITEMS and not self._is_default:
            raise self._refusal(f"its connections ask for more than {MAX_NESTED_ITEMS:,} items, so lower `first`")
        passed = _listed([f"{key}: ${self._variable(field.args[key].type, value)}" for key, value in values.items()])
        inner = [one for node in nodes if node.selection_set for one in node.selection_set.selections or ()]
        if not is_leaf(field.type):
            return f"{name}{passed}{self._set(field.type, inner, depth + 1, items)}"
        if inner:
            raise self._refusal(f"`{name}` is a single value, and has no fields")
        return f"{name}{passed}"

    def _arguments(self, name: str, field: GraphQLField, nodes: Sequence[FieldNode]) -> Iterator[tuple[str, Any]]:
        given = [argument for node in nodes for argument in node.arguments or ()]
        if len({argument.name.value for argument in given}) < len(given):
            raise self._refusal(f"`{name}` is given one argument twice")
        for argument in given:
            key = argument.name.value
            if key not in field.args:
                takes = shorten(", ".join(field.args), 400) or "none"
                raise self._refusal(f"`{name}` has no argument {key[:80]!r}. It takes {takes}")
            if self._root.is_mutation and key not in _PAGING:
                # Some schemas do their work in such a field, where no fact would see the values.
                raise self._refusal(f"inside a mutation, `{name}` takes only the arguments of paging")
            value = self._value(argument.value)
            if taken := self._bound.intersection([key, *_keys_in(value)]):
                raise self._refusal(f"`{min(taken)}` is set by the router, so `{name}` cannot be given it")
            if graphql.coerce_input_literal(argument.value, field.args[key].type) is graphql.Undefined:
                raise self._refusal(f"the argument `{key}` of `{name}` must be of the type {field.args[key].type}")
            yield key, value

    def _value(self, node: Any) -> Any:
        """Return a literal as data. graphql-core would round a fraction to a float."""
        if isinstance(node, graphql.VariableNode):
            raise self._refusal("write an argument's value in its place, and no variable")
        if isinstance(node, graphql.ObjectValueNode):
            return {member.name.value: self._value(member.value) for member in node.fields or ()}
        if isinstance(node, graphql.ListValueNode):
            return [self._value(item) for item in node.values or ()]
        if isinstance(node, graphql.FloatValueNode | graphql.IntValueNode) and not _is_short_number(node.value):
            raise self._refusal("a number in it is too long")
        return Decimal(node.value) if isinstance(node, graphql.FloatValueNode) else graphql.value_from_ast_untyped(node)

    def _variable(self, type_: GraphQLType, value: Any) -> str:
        """Name a value. Equal ones share a name, or a field that two fragments select would conflict with itself."""
        for name, known in self._variables.items():
            if repr(known) == repr(value) and f"${name}: {type_}" in self._declared:
                return name
        name = f"v{len(self._variables) + 1}"
        while name in self._root.field.args:
            name = f"_{name}"
        self._variables[name] = value
        self._declared.append(f"${name}: {type_}")
        return name

    def _too_deep(self) -> InvalidArguments:
        return self._refusal(f"it is nested deeper than the limit of {MAX_DEPTH} levels")

    def _refusal(self, cause: str) -> InvalidArguments:
        selector = self._root.selector
        ending = "" if cause.endswith("?") else "."
        return InvalidArguments(f"`{selector}` cannot be used: {cause}{ending}", hint=_HINT, argument=selector)


def _is_short_number(text: str) -> bool:
    return len(text) <= 100 and len(text.lower().partition("e")[2].lstrip("+-")) <= 2


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys_in(item)
