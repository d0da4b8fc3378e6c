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


class Listing:
    """What is left out is summed up at its worst level, so that no limit makes a change look safer."""

    def __init__(self) -> None:
        self._walks: dict[Pair, tuple[list[tuple[Pair, str, Finding]], int]] = {}
        self._listed: Counter[tuple[Pair, str]] = Counter()

    def under(self, root: Pair, name: str, suffix: str = "") -> Iterator[Finding]:
        if root.worst == UNCHANGED:
            return
        if root not in self._walks:
            self._walks[root] = _walk(root)
        found, left_out = self._walks[root]
        for pair, path, (level, text) in found:
            self._listed[pair, level] += 1
            if self._listed[pair, level] <= _PER_SCHEMA[level]:
                yield level, f"{place(name + path)} {text}{suffix}."
            else:
                left_out = min(left_out, LEVELS.index(level))
        if left_out != UNCHANGED:
            yield LEVELS[left_out], f"{place(name)} has further changes that are not listed{suffix}."


def _walk(root: Pair) -> tuple[list[tuple[Pair, str, Finding]], int]:
    """The worst and then the shallowest first. Also gives the worst level of what is left out."""
    found: dict[tuple[str, Finding], Pair] = {}
    counts: Counter[str] = Counter()
    visits: Counter[Pair] = Counter()
    seen: set[tuple[Pair, str]] = set()
    left_out, order = UNCHANGED, count()
    queue: list[tuple[int, int, str, tuple[Pair, ...]]] = [(root.worst, next(order), "", (root,))]
    while queue and len(seen) < _STEPS:
        _, _, path, trail = heapq.heappop(queue)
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
                heapq.heappush(queue, (child.worst, next(order), path + step, (*trail, child)))
    worst = min(left_out, queue[0][0]) if queue else left_out
    return [(pair, path, finding) for (path, finding), pair in found.items()], worst
