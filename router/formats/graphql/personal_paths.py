"""Finds every path to a personal field.

A manifest marks a path, but a caller can reach the same field by another: round a cycle, through `edges` in place of
`nodes`, or from another operation. So a mark is taken to be on the type's field, wherever that type turns up.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from router.formats.graphql.schemas import Root, fields_of, named, object_types, roots_in
from router.formats.protocol import Mark
from router.model.personal import PersonalPath

_WRAPPERS = ("nodes", "node", "edges")
"""Every connection has these keys, so a path through one is told apart by the key before it."""
_LONGEST_PATH = 4


def marks_by_every_path(root: Root, marks: Sequence[Mark]) -> Iterator[Mark]:
    """Yield paths that cover each marked field. Where two types share a path's keys, both are masked."""
    if not marks:
        return
    graph = _Graph(root)
    marked: dict[tuple[str, str, bool], set[str]] = defaultdict(set)
    for mark in marks:
        for holder, field in graph.ends(mark):
            marked[field, mark.kind, mark.is_written].add(holder)
    for (field, kind, is_written), holders in marked.items():
        for path in graph.paths(holders, (field,)):
            yield Mark(root.address, path, kind, is_written)


class _Graph:
    """A schema's object types by name, and the fields that lead from one to another."""

    def __init__(self, root: Root) -> None:
        schema = root.schema
        kinds = {name: {one.name for one in object_types(schema, type_)} for name, type_ in schema.type_map.items()}
        self._targets: dict[str, dict[str, set[str]]] = defaultdict(dict)
        """By a field's name and the type that has it, the types that it can hold."""
        for name, type_ in schema.type_map.items():
            if kinds[name] == {name} and not name.startswith("__"):
                for key, field in fields_of(schema, type_).items():
                    self._targets[key][name] = kinds[named(field.type).name]
        self._starts = {one.address: kinds[named(one.field.type).name] for one in roots_in(schema)}
        self._own_start = self._starts[root.address]

    def ends(self, mark: Mark) -> Iterable[tuple[str, str]]:
        """Return the type and the field that a path ends at, for each way in which the schema has it."""
        keys = mark.path.keys
        if mark.path.at_any_depth:
            types = set(self._targets.get(keys[0], ()))
        else:
            types = self._starts.get(mark.address, set()) if mark.address else set().union(*self._starts.values())
        for key in keys[:-1]:
            types = {target for holder in types for target in self._targets.get(key, {}).get(holder, ())}
        last = keys[-1:] or self._targets
        return [(holder, key) for key in last for holder in types & self._targets.get(key, {}).keys()]

    def paths(self, holders: set[str], keys: tuple[str, ...]) -> Iterator[PersonalPath]:
        """Yield paths that cover these keys wherever they begin at one of these types."""
        is_plain = len(keys) > 1 and keys[0] not in _WRAPPERS
        if is_plain or len(keys) == _LONGEST_PATH or holders >= self._targets[keys[0]].keys():
            yield PersonalPath(True, keys)
            return
        if holders & self._own_start:
            yield PersonalPath(False, keys)
        for key, by_holder in self._targets.items():
            if above := {holder for holder, targets in by_holder.items() if not holders.isdisjoint(targets)}:
                yield from self.paths(above, (key, *keys))
