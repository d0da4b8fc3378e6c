"""The changes under a pair of schemas, by place, and never too many of them."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import count

from router.model.changes import LEVELS
from router.openapi.diffing.findings import Finding, place
from router.openapi.diffing.pairs import UNCHANGED, Pair

_PER_ROOT = {"breaking": 100, "review": 20, "safe": 20}
"""How many changes one parameter, body or reply lists. The impact report needs the breaking ones by name."""

_PER_SCHEMA = {"breaking": 2000, "review": 200, "safe": 200}
"""How many one schema lists, over all that use it."""

_PLACES = 8
"""In how many places under one root a schema is looked at."""

_STEPS = 2000
_ALL_STEPS = 200_000
_FEW_STEPS = 40
"""Where every schema leads to every other, each walk takes all its steps; after so many, they are cut short."""


class Listing:
    """What is left out is summed up at its worst level, so that no limit makes a change look safer."""

    def __init__(self) -> None:
        self._walks: dict[Pair, tuple[list[tuple[Pair, str, Finding]], int]] = {}
        self._listed: Counter[tuple[Pair, str]] = Counter()
        self._steps = 0

    def under(self, root: Pair, name: str, suffix: str = "") -> Iterator[Finding]:
        if root.worst == UNCHANGED:
            return
        if root not in self._walks:
            found, left_out, steps = _walk(root, _STEPS if self._steps < _ALL_STEPS else _FEW_STEPS)
            self._walks[root] = found, left_out
            self._steps += steps
        found, left_out = self._walks[root]
        for pair, path, (level, text) in found:
            self._listed[pair, level] += 1
            if self._listed[pair, level] <= _PER_SCHEMA[level]:
                yield level, f"{place(name + path)} {text}{suffix}."
            else:
                left_out = min(left_out, LEVELS.index(level))
        if left_out != UNCHANGED:
            yield LEVELS[left_out], f"{place(name)} has further changes that are not listed{suffix}."


def _walk(root: Pair, steps: int) -> tuple[list[tuple[Pair, str, Finding]], int, int]:
    """The worst and then the shallowest first. Also gives the worst level of what is left out, and the steps taken."""
    found: dict[tuple[str, Finding], Pair] = {}
    counts: Counter[str] = Counter()
    visits: Counter[Pair] = Counter()
    seen: set[tuple[Pair, str]] = set()
    left_out, order = UNCHANGED, count()
    queue: list[tuple[int, int, int, str, tuple[Pair, ...]]] = [(root.worst, 0, next(order), "", (root,))]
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
                found[path + step, finding] = pair
                counts[finding[0]] += 1
        for step, child in pair.children:
            if child.worst != UNCHANGED and child not in trail:
                heapq.heappush(
                    queue, (child.worst, len(trail) + child.distance, -next(order), path + step, (*trail, child))
                )
    worst = min(left_out, queue[0][0]) if queue else left_out
    return [(pair, path, finding) for (path, finding), pair in found.items()], worst, len(seen)
