"""Chooses the fields that an operation gives when its caller names none.

An object that has an `id` is an entity, and any other is a value, such as an amount or a mutation's payload.
The first entity on each path is given whole, with its values. An entity that it refers to is given by its `id`.
"""

from typing import Any, TypeAlias

import graphql
from graphql import GraphQLField, GraphQLSchema, GraphQLType

from router.formats.graphql.schemas import Root, fields_of, is_connection, is_leaf, is_list, named, object_types

_DEEPEST = 4
_MOST_FIELDS = 150
_MOST_MEMBERS = 8
"""A union with more members than this gives only `__typename`."""

_Tree: TypeAlias = dict[str, "_Tree"]


def default_selection(root: Root) -> str:
    """Return the selection without its outer braces. It is made shallower until it is small enough."""
    if is_leaf(root.field.type):
        return ""
    for depth in range(_DEEPEST, 0, -1):
        tree = _Chooser(root.schema).below(root.field.type, depth, in_entity=False)
        if _size(tree) <= _MOST_FIELDS:
            return _text(tree) or "__typename"
    return _text(_Chooser(root.schema, _MOST_FIELDS).below(root.field.type, 1, in_entity=False))


def fields_in(selection: str) -> _Tree:
    """Return the names in a default selection, with those of a union's members side by side."""

    def add(tree: _Tree, holder: Any) -> _Tree:
        for node in holder.selection_set.selections if holder.selection_set else ():
            add(tree.setdefault(node.name.value, {}) if isinstance(node, graphql.FieldNode) else tree, node)
        return tree

    return add({}, graphql.parse(f"{{ {selection} }}").definitions[0]) if selection else {}


class _Chooser:
    """Stops choosing once it has used its room, since a schema's values can branch without end."""

    def __init__(self, schema: GraphQLSchema, room: int = 4 * _MOST_FIELDS) -> None:
        self._schema = schema
        self._room = room

    def below(self, type_: GraphQLType, depth: int, *, in_entity: bool) -> _Tree:
        fields = {name: field for name, field in fields_of(self._schema, type_).items() if _needs_no_argument(field)}
        if is_connection(type_):
            return self._connection(fields, depth)
        tree: _Tree = {"__typename": {}} if graphql.is_abstract_type(named(type_)) else {}
        if graphql.is_union_type(named(type_)):
            return tree | self._members(type_, depth, in_entity=in_entity)
        if "id" in fields and is_leaf(fields["id"].type):
            tree["id"] = {}
            if in_entity:
                return tree
            in_entity = True
        for name, field in fields.items():
            if self._room <= 0:
                break
            if is_leaf(field.type):
                tree[name] = {}
                self._room -= 1
            elif depth > 1 and not (in_entity and self._lists_entities(field)):
                inner = self.below(field.type, depth - 1, in_entity=in_entity)
                tree |= {name: inner} if inner else {}
        return tree

    def _connection(self, fields: dict[str, GraphQLField], depth: int) -> _Tree:
        tree: _Tree = {"totalCount": {}} if "totalCount" in fields and is_leaf(fields["totalCount"].type) else {}
        if "nodes" in fields:
            return tree | {"nodes": self._items(fields["nodes"].type, depth)}
        if "edges" in fields and (node := fields_of(self._schema, fields["edges"].type).get("node")):
            return tree | {"edges": {"node": self._items(node.type, depth)}}
        return tree

    def _items(self, type_: GraphQLType, depth: int) -> _Tree:
        if is_leaf(type_):
            return {}
        return ({} if is_connection(type_) else self.below(type_, depth, in_entity=False)) or {"__typename": {}}

    def _members(self, union: GraphQLType, depth: int, *, in_entity: bool) -> _Tree:
        members = object_types(self._schema, union)
        tree: _Tree = {}
        taken: dict[str, str] = {}
        for member in members if len(members) <= _MOST_MEMBERS else ():
            chosen = {} if is_connection(member) else self.below(member, depth, in_entity=in_entity)
            # Without aliases, members may share a field's name only if they share its type.
            types = {name: str(member.fields[name].type) for name in chosen}
            kept = {name: inner for name, inner in chosen.items() if taken.setdefault(name, types[name]) == types[name]}
            tree |= {f"... on {member.name}": kept} if kept else {}
        return tree

    def _lists_entities(self, field: GraphQLField) -> bool:
        types = object_types(self._schema, field.type)
        return is_connection(field.type) or (is_list(field.type) and any("id" in one.fields for one in types))


def _needs_no_argument(field: GraphQLField) -> bool:
    return not any(map(graphql.is_required_argument, field.args.values()))


def _size(tree: _Tree) -> int:
    return sum(1 + _size(inner) for inner in tree.values())


def _text(tree: _Tree) -> str:
    return " ".join(f"{name} {{ {_text(inner)} }}" if inner else name for name, inner in tree.items())
