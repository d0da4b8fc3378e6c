"""Finding the values that `personal` paths lead to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from router.catalog import Entry
from router.config.manifest import Manifest
from router.formats import OPENAPI, Mark, format_of
from router.model.personal import PersonalPath, parse_path
from router.model.vocabulary import Capability

SCALARS = frozenset({str, int, Decimal, date, datetime})
DROPPED: Any = object()
"""As a replacement, it removes a field, and leaves null in a list."""
_WHOLE_API = ""
_FEW_KEYS = 16


class Rule(NamedTuple):
    path: PersonalPath
    mark: str | Literal[False]
    is_written: bool = True

    @property
    def rank(self) -> tuple[bool, ...]:
        """Of the rules that end at one field, the highest decides."""
        return self.is_written, not self.path.at_any_depth, len(self.path.keys) > 1, self.mark is False


class Place(NamedTuple):
    """How far a walk into a reply has come."""

    mark: str | Literal[False] | None
    """The class of all that is here and below. False if it is unmarked, and None if no rule says."""
    begun: frozenset[tuple[Rule, int]]
    """The rules that the keys so far fit, each with the number of its keys that are used up."""


class Marks:
    """One operation's paths, compiled. Each step from a place is worked out once."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self._anywhere = frozenset((rule, 0) for rule in self.rules if rule.path.at_any_depth)
        self._keys = {key for rule in self.rules for key in rule.path.keys}
        self._steps: dict[tuple[Place, str | None], Place] = {}
        self.root = _place_for(None, {(rule, 0) for rule in self.rules if not rule.path.at_any_depth})

    def below(self, place: Place, key: str) -> Place:
        step = place, key if key in self._keys else None
        if step not in self._steps:
            going_on = {(rule, used + 1) for rule, used in place.begun | self._anywhere if rule.path.keys[used] == key}
            self._steps[step] = _place_for(place.mark, going_on)
        return self._steps[step]

    def classes_by_name(self) -> dict[str, str]:
        """Return the class of each path's last key, for replies that have names and no JSON structure."""
        return {rule.path.keys[-1]: rule.mark for rule in self.rules if rule.mark and rule.path.keys}


def _place_for(inherited: str | Literal[False] | None, fitting: set[tuple[Rule, int]]) -> Place:
    ended = [rule for rule, used in fitting if used == len(rule.path.keys)]
    deciding = [rule for rule in ended if rule.is_written or inherited is not False]
    mark = max(deciding, key=lambda rule: (rule.rank, rule.mark or "")).mark if deciding else inherited
    return Place(mark, frozenset((rule, used) for rule, used in fitting if used < len(rule.path.keys)))


NO_MARKS = Marks()
_COMPILED: WeakKeyDictionary[Entry, Marks | None] = WeakKeyDictionary()


def marks_of(entry: Entry) -> Marks | None:
    """Return an operation's marks, or None if its whole API marks nothing.

    An earlier version has today's marks too, so that naming it unmasks nothing.
    """
    if entry not in _COMPILED:
        manifests = [version.manifest for version in (entry.version, entry.today) if version]
        method, path = entry.operation.method, entry.operation.path
        rules = [rule for manifest in manifests for rule in rules_in(manifest, method, path)]
        if entry.today:
            todays = rules_in(entry.today.manifest, method, path)
            rules = [rule for rule in rules if rule.mark or rule in todays]
        if (kind := format_of(entry.spec)) is not OPENAPI:
            further = kind.further_marks(entry.spec, [mark for manifest in manifests for mark in _marks_in(manifest)])
            rules += [Rule(mark.path, mark.kind, mark.is_written) for mark in further]
        _COMPILED[entry] = Marks(rules) if any(map(_marks_anything, manifests)) else None
    return _COMPILED[entry]


def rules_in(manifest: Manifest, method: str, path: str) -> list[Rule]:
    address = f"{method} {path}"
    own = manifest.operations[address].personal if address in manifest.operations else {}
    return [
        Rule(parse_path(text), mark, mark is False or not _is_inferred(manifest, level, text))
        for level, paths in ((_WHOLE_API, manifest.personal), (address, own))
        for text, mark in paths.items()
        if level == address or text not in own or (mark is False and _is_inferred(manifest, address, text))
    ]


def _marks_in(manifest: Manifest) -> list[Mark]:
    return [
        Mark(address, parse_path(text), mark, not _is_inferred(manifest, address, text))
        for address, level in {_WHOLE_API: manifest, **manifest.operations}.items()
        for text, mark in level.personal.items()
        if mark
    ]


def _is_inferred(manifest: Manifest, address: str, path: str) -> bool:
    return f"personal.{path}" in manifest.evidence.get(address, ())


def _marks_anything(manifest: Manifest) -> bool:
    return any(any(level.personal.values()) for level in (manifest, *manifest.operations.values()))


def marks_of_capability(capability: Capability) -> Marks:
    fields = capability.fields
    return Marks(Rule(PersonalPath(False, (field.name,)), field.personal) for field in fields if field.personal)


class Column(NamedTuple):
    """The values that several objects have under one key, or with no key, the items of several lists.

    A reply is mostly a list of like records. Taking it a column at a time leaves the loops to C.
    """

    holders: list[Any]
    key: str | None
    values: list[Any]
    scalars: set[Any]
    """The distinct texts and numbers among the values."""
    types: set[type]
    mark: str | Literal[False] | None

    def replace(self, changes: Mapping[Any, Any]) -> None:
        """Change values in place."""
        key = self.key
        if key is None:
            for items in self.holders:
                changed = (changes.get(item, item) if type(item) in SCALARS else item for item in items)
                items[:] = [None if item is DROPPED else item for item in changed]
            return
        values = self.values
        if not self.types <= SCALARS:
            values = [value if type(value) in SCALARS else None for value in values]
        for holder, shown in zip(self.holders, map(changes.get, values), strict=True):
            if shown is DROPPED:
                del holder[key]
            elif shown is not None:
                holder[key] = shown


def columns(boxed: list[Any], marks: Marks) -> Iterator[Column]:
    """Yield every column of the data. It comes in a list of one, so that even a single value can be replaced."""
    waiting: list[tuple[list[Any], str | None, list[Any], Place]] = [([boxed], None, boxed, marks.root)]
    while waiting:
        holders, key, values, place = waiting.pop()
        types, scalars = _distinct(values)
        yield Column(holders, key, values, scalars, types, place.mark)
        if list in types:
            lists = [value for value in values if type(value) is list]
            waiting.append((lists, None, list(chain.from_iterable(lists)), place))
        if dict in types:
            objects = values if len(types) == 1 else [value for value in values if type(value) is dict]
            for name, having in _by_key(objects).items():
                waiting.append((having, name, list(map(dict.get, having, repeat(name))), marks.below(place, name)))


def _distinct(values: list[Any]) -> tuple[set[type], set[Any]]:
    """Return the types of the values, and the distinct texts and numbers among them."""
    # Most columns hold only text, which is quicker to tell from their distinct values.
    with suppress(TypeError):
        if (types := set(map(type, distinct := set(values)))) == {str}:
            return types, distinct
    types = set(map(type, values))
    return types, {value for value in values if type(value) in SCALARS} if types & SCALARS else set()


def _by_key(objects: list[dict[str, Any]]) -> Mapping[str, list[dict[str, Any]]]:
    """Return, for each key, the objects to look it up in: all of them, unless they have few keys in common."""
    keys: set[str] = set(chain.from_iterable(objects))
    if len(keys) <= _FEW_KEYS or len(keys) * len(objects) <= 4 * sum(map(len, objects)):
        return dict.fromkeys(keys, objects)
    having = defaultdict(list)
    for holder in objects:
        for key in holder:
            having[key].append(holder)
    return having


def marked_values(data: Any, marks: Marks) -> list[tuple[str, Any]]:
    """Return the class and the value of everything in the data that is marked."""
    return [(column.mark, value) for column in columns([data], marks) if column.mark for value in column.scalars]
