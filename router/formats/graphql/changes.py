"""Compares two schemas with graphql-core, and says which operations each change can reach."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import graphql
from graphql import GraphQLSchema
from graphql.utilities import BreakingChange, DangerousChange, find_schema_changes

from router.formats.graphql import schemas
from router.formats.graphql.documents import PATH_KEY
from router.formats.graphql.schemas import SCHEMA_KEY, Root
from router.model.changes import LEVELS, Change, Level
from router.model.errors import first_few
from router.openapi import Spec

_MEMBER = re.compile(r"(\w+)\.(\w+)")
_TYPE = re.compile(r"(?:union type|implemented by|^Description of|^Standard scalar) (\w+)|^(\w+) ")
_OPTIONAL = ("OPTIONAL_ARG_ADDED", "OPTIONAL_INPUT_FIELD_ADDED")
"""graphql-core calls these dangerous. They change no call that the router makes, so here they are safe."""
_NAMED = 5


def diff(old: Spec, new: Spec) -> list[Change]:
    found = list(_endpoint_changes(old, new))
    if old.context.document[SCHEMA_KEY] != new.context.document[SCHEMA_KEY]:
        before, after = ({root.address: root for root in map(schemas.root_of, one.operations())} for one in (old, new))
        listed = [*_schema_changes(schemas.schema_of(old.context), schemas.schema_of(new.context), before)]
        listed += _operation_changes(before, after)
        found += listed or [
            Change(level="review", operation=None, message="The schema changed in another way, such as a deprecation.")
        ]
    return sorted(dict.fromkeys(found), key=lambda change: LEVELS.index(change.level))


def _endpoint_changes(old: Spec, new: Spec) -> Iterator[Change]:
    if any(old.context.document.get(key) != new.context.document.get(key) for key in ("servers", PATH_KEY)):
        yield Change(level="review", operation=None, message="The endpoint changed.")


def _schema_changes(old: GraphQLSchema, new: GraphQLSchema, served: dict[str, Root]) -> Iterator[Change]:
    methods = {root.name: method for root, method in ((old.query_type, "QUERY"), (old.mutation_type, "POST")) if root}
    reach = _Reach(old, served)
    for change in find_schema_changes(old, new):
        kind, message = change.type.name, change.description
        if "@" in message.partition(" has changed")[0]:
            # The router sends no directive.
            continue
        if kind == "DESCRIPTION_CHANGED":
            message = f"{message.partition(' has changed')[0]} changed."
        member, whole = _MEMBER.search(message), _TYPE.search(message)
        subject = member[1] if member else whole and (whole[1] or whole[2])
        level = _level(change)
        if member and subject in methods:
            address = f"{methods[subject]} /{member[2]}"
            addresses = [address] if address in served and kind != "FIELD_REMOVED" else []
        elif level == "safe":
            addresses = [""]
        else:
            addresses = reach.operations_with(subject or "")
            # A type that no operation leads to affects no caller.
            level, addresses = (level, addresses) if addresses else ("safe", [""])
        for address in addresses:
            yield Change(level=level, operation=address or None, message=message, shared=message)


def _level(change: Any) -> Level:
    if isinstance(change, BreakingChange):
        return "breaking"
    # A model reads the descriptions.
    needs_review = isinstance(change, DangerousChange) or change.type.name == "DESCRIPTION_CHANGED"
    return "review" if needs_review and change.type.name not in _OPTIONAL else "safe"


class _Reach:
    """Finds the operations whose arguments, or any selection, can hold a type."""

    def __init__(self, schema: GraphQLSchema, served: dict[str, Root]) -> None:
        self._starts = {address: _types_in(root.field) for address, root in served.items()}
        self._holders: dict[str, set[str]] = defaultdict(set)
        for name, type_ in schema.type_map.items():
            held = [_types_in(field) for field in schemas.fields_of(schema, type_).values()]
            for inner in set().union(*held, (one.name for one in schemas.object_types(schema, type_))):
                self._holders[inner].add(name)

    def operations_with(self, name: str) -> list[str]:
        above, fresh = {name}, {name}
        while fresh:
            fresh = {holder for inner in fresh for holder in self._holders[inner]} - above
            above |= fresh
        return [address for address, types in self._starts.items() if types & above]


def _types_in(field: Any) -> set[str]:
    return {schemas.named(part.type).name for part in (field, *getattr(field, "args", {}).values())}


def _operation_changes(before: dict[str, Root], after: dict[str, Root]) -> Iterator[Change]:
    for address in sorted(after.keys() - before.keys()):
        yield Change(level="safe", operation=address, message="The operation was added.")
    for address, was in before.items():
        if (now := after.get(address)) is None:
            yield Change(level="breaking", operation=address, message="The operation was removed.")
            continue
        if was.field.deprecation_reason != now.field.deprecation_reason:
            yield Change(level="review", operation=address, message="The operation's deprecation changed.")
        if was.selector != now.selector:
            message = f"The argument that selects fields changed from `{was.selector}` to `{now.selector}`."
            yield Change(level="breaking", operation=address, message=message)
        if lost := sorted(_paths(was.default_selection) - _paths(now.default_selection)):
            message = f"The default selection loses {first_few([f'`{path}`' for path in lost], _NAMED)}."
            yield Change(level="breaking", operation=address, message=message)


def _paths(selection: str) -> set[str]:
    def below(node: Any, above: str) -> Iterator[str]:
        for one in node.selection_set.selections:
            path = f"{above}{one.name.value}." if isinstance(one, graphql.FieldNode) else above
            yield from below(one, path) if one.selection_set else [path[:-1]]

    return set(below(graphql.parse(f"{{ {selection} }}").definitions[0], "")) - {"__typename"} if selection else set()
