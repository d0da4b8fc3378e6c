"""Holds the state of one diff, and limits how many schema changes it lists."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from typing import Any

from router.model.changes import LEVELS
from router.openapi.context import SpecContext
from router.openapi.diffing.equivalence import Equivalence, is_ignored
from router.openapi.diffing.findings import AnyFinding, Finding, SharedFinding, place, plain
from router.openapi.diffing.schemas import UNCHANGED, SchemaComparer, SchemaPair
from router.openapi.diffing.views import SchemaViews
from router.openapi.lenient import Node, as_text

_PER_ROOT = {"breaking": 100, "review": 20, "safe": 20}
"""How many changes one parameter, body or reply lists. The impact report needs the breaking ones by name."""

_PER_SCHEMA = {"breaking": 2000, "review": 200, "safe": 200}
"""How many one schema lists, over all that use it."""

_PLACES = 8
"""In how many places under one root a schema is looked at."""

_STEPS = 2000
_ALL_STEPS = 200_000
_FEW_STEPS = 40
"""A walk may take `_STEPS` until all the walks together have taken `_ALL_STEPS`, and only this many afterwards.

This bounds the work on a spec in which every schema leads to every other.
"""


_Found = tuple[SchemaPair, str, str, Finding]
"""A pair of schemas, the path to it, the step from it to the field that changed if one did, and the change."""


class ChangeLister:
    """Lists schema changes by place. What it leaves out is summed up at its worst level, so nothing looks safer."""

    def __init__(self, old: SchemaViews, new: SchemaViews) -> None:
        self._old, self._new = old, new
        self._walks: dict[SchemaPair, tuple[list[_Found], int]] = {}
        self._listed: Counter[tuple[SchemaPair, str]] = Counter()
        self._steps = 0

    def under(self, root: SchemaPair, name: str, suffix: str = "") -> Iterator[AnyFinding]:
        if root.worst == UNCHANGED:
            return
        if root not in self._walks:
            found, left_out, steps = _walk(root, _STEPS if self._steps < _ALL_STEPS else _FEW_STEPS)
            self._walks[root] = found, left_out
            self._steps += steps
        found, left_out = self._walks[root]
        for pair, path, step, (level, text) in found:
            self._listed[pair, level] += 1
            if self._listed[pair, level] <= _PER_SCHEMA[level]:
                message, defined_at = f"{place(name + path + step)} {text}{suffix}.", self._defined_at(pair, step)
                yield SharedFinding(level, message, f"{defined_at} {text}." if defined_at else message)
            else:
                left_out = min(left_out, LEVELS.index(level))
        if left_out != UNCHANGED:
            yield LEVELS[left_out], f"{place(name)} has further changes that are not listed{suffix}."

    def _defined_at(self, pair: SchemaPair, step: str) -> str | None:
        """Name the place in a named schema where a change is written. A field may be written in an inherited part."""
        if step:
            name = step.removeprefix(".")
            is_gone = name in pair.old.properties and name not in pair.new.properties
            owner = self._old.defined_at(pair.old, name) if is_gone else self._new.defined_at(pair.new, name)
            return owner and place(owner + step)
        was, now = self._old.defined_at(pair.old), self._new.defined_at(pair.new)
        if was and now:
            return place(now) if was == now else f"{place(now)} (was {place(was)})"
        return None


def _walk(root: SchemaPair, steps: int) -> tuple[list[_Found], int, int]:
    """Collect findings, worst and shallowest first. Also return the worst level left out, and the steps taken."""
    found: dict[tuple[str, Finding], _Found] = {}
    counts: Counter[str] = Counter()
    visits: Counter[SchemaPair] = Counter()
    seen: set[tuple[SchemaPair, str]] = set()
    left_out, order = UNCHANGED, count()
    queue: list[tuple[int, int, int, str, tuple[SchemaPair, ...]]] = [(root.worst, 0, next(order), "", (root,))]
    while queue and len(seen) < steps:
        _, _, _, path, trail = heapq.heappop(queue)
        pair = trail[-1]
        if (pair, path) in seen:
            continue
        seen.add((pair, path))
        visits[pair] += 1
        if visits[pair] > _PLACES:
            left_out = min(left_out, pair.worst)
            continue
        for step, finding in pair.findings:
            if counts[finding[0]] >= _PER_ROOT[finding[0]]:
                left_out = min(left_out, LEVELS.index(finding[0]))
            elif (path + step, finding) not in found:
                found[path + step, finding] = pair, path, step, finding
                counts[finding[0]] += 1
        for step, child in pair.children:
            if child.worst != UNCHANGED and child not in trail:
                heapq.heappush(
                    queue, (child.worst, len(trail) + child.distance, -next(order), path + step, (*trail, child))
                )
    worst = min(left_out, queue[0][0]) if queue else left_out
    return list(found.values()), worst, len(seen)


class SpecComparison:
    """The old and the new document of one diff, with the caches that their comparison shares."""

    def __init__(self, old: SpecContext, new: SpecContext) -> None:
        self.old, self.new = old, new
        self.old_views, self.new_views = SchemaViews(old.resolver), SchemaViews(new.resolver)
        self.equivalence = Equivalence(old.resolver, new.resolver)
        self._pairs = SchemaComparer(self.old_views, self.new_views, self.equivalence)
        self._lister = ChangeLister(self.old_views, self.new_views)

    def mappings(self, old: Any, new: Any) -> tuple[Node, Node]:
        """Resolve a node of each document. A broken reference stays as written, so that a change to it shows."""
        was, now = self.old.resolver.mapping(old), self.new.resolver.mapping(new)
        return was or (old if _is_broken(self.old, old) else {}), now or (new if _is_broken(self.new, new) else {})

    def schemas(self, old: Any, new: Any, name: str, *, request: bool, suffix: str = "") -> Iterator[AnyFinding]:
        return self._lister.under(self._pairs.of(old, new, request), name, suffix)

    def text_differs(self, old: Any, new: Any) -> bool:
        """Tell whether two texts differ in more than their whitespace."""
        was, now = self.old.resolver.follow(old), self.new.resolver.follow(new)
        if isinstance(was, dict | list) or isinstance(now, dict | list):
            return not self.equivalence.holds("", was, now)
        return was != now and as_text(was).split() != as_text(now).split()

    def texts(self, old: Node, new: Node, keys: Iterable[str], owner: str) -> Iterator[Finding]:
        for key in keys:
            if self.text_differs(old.get(key), new.get(key)):
                yield "review", f"The {key} of {owner} changed."

    def others(self, old: Node, new: Node, known: Collection[str], owner: str) -> Iterator[Finding]:
        """Compare the keys that no rule covers. A key that is empty or false counts as absent."""
        for key in sorted(old.keys() | new.keys()):
            if key in known or is_ignored(key):
                continue
            if not self.equivalence.holds(key, _filled(old.get(key)), _filled(new.get(key))):
                yield "review", f"The {plain(key)!r} of {owner} changed."


def _is_broken(context: SpecContext, node: Any) -> bool:
    return isinstance(node, dict) and context.resolver.follow(node) is None


def _filled(value: Any) -> Any:
    return None if value is False or value in ("", [], {}) else value
