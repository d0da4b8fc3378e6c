"""Choosing actions so that every goal is met. Knowledge only grows, so a plan is a set of actions."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

Fact = Hashable
_MAX_SETS = 5000
"""Twelve actions have 4,096 subsets, so up to twelve the search always ends by itself."""


@dataclass(frozen=True, eq=False)
class SearchAction:
    """An action as the search sees it, called a move below. What is known at the start is left out of `needs`."""

    name: str
    needs: frozenset[Fact]
    gives: frozenset[Fact]
    cost: int
    time: int
    choice: int = 0
    """Tells apart the ways to make one action, which need and give the same."""


Fits = Callable[[Collection[SearchAction]], bool]
"""Whether these may be in one plan. A set that does not fit never fits with more actions added."""


@dataclass(frozen=True)
class Solution:
    supporters: dict[Fact, SearchAction] | None
    """The action that gives each fact which a goal or a chosen action needs. None if no plan was found."""
    optimal: bool
    """False if the search reached `_MAX_SETS` first."""


def relevant(goals: Iterable[Fact], achievers: Callable[[Fact], Iterable[SearchAction]]) -> list[SearchAction]:
    """Return the actions that lead to a goal, without looking at the rest of the catalog."""
    waiting = list(goals)
    seen, found = set(waiting), {}
    while waiting:
        for move in achievers(waiting.pop()):
            found[move.name, move.choice] = move
            waiting += move.needs - seen
            seen |= move.needs
    return [found[key] for key in sorted(found)]


def earliest(moves: Collection[SearchAction], *, by_cost: bool = False) -> dict[Fact, SearchAction]:
    """Map each reachable fact to the action that gives it soonest, or with `by_cost` by the cheapest chain."""
    unmet, readers = {move: len(move.needs) for move in moves}, defaultdict(list)
    for move in moves:
        for fact in move.needs:
            readers[fact].append(move)
    reached: dict[Fact, tuple[int, int]] = {}

    def entry(move: SearchAction) -> tuple[tuple[int, int], str, int, tuple[int, int], SearchAction]:
        time = move.time + max((reached[fact][0] for fact in move.needs), default=0)
        cost = move.cost + sum(reached[fact][1] for fact in move.needs)
        return (cost, time) if by_cost else (time, cost), move.name, move.choice, (time, cost), move

    queue, supporters = sorted(entry(move) for move in moves if not move.needs), {}
    while queue:
        *_, figures, move = heapq.heappop(queue)
        for fact in move.gives - reached.keys():
            reached[fact], supporters[fact] = figures, move
            for reader in readers[fact]:
                unmet[reader] -= 1
                if not unmet[reader]:
                    heapq.heappush(queue, entry(reader))
    return supporters


def solve(
    goals: Collection[Fact], moves: Sequence[SearchAction], *, fastest: bool, fits: Fits = lambda _: True
) -> Solution:
    """Find the cheapest or the fastest plan that `fits` accepts."""
    supporters = earliest(moves, by_cost=not fastest)
    if not all(goal in supporters for goal in goals):
        return Solution(None, optimal=True)
    first = _needed(goals, supporters)
    known = frozenset(first.values()) if fits(set(first.values())) else None
    if fastest and known is not None:
        return Solution(first, optimal=True)
    usable = [move for move in moves if all(fact in supporters for fact in move.needs)]
    objective = _fastest(goals, usable, supporters) if fastest else _CHEAPEST
    best, finished = _branch_and_bound(goals, usable, objective, fits, known)
    return Solution(None if best is None else _needed(goals, earliest(best)), optimal=finished)


@dataclass(frozen=True)
class _Objective:
    value: Callable[[Collection[SearchAction]], int]
    """Of a whole plan. Less is better."""
    lower_bound: Callable[[Collection[SearchAction]], int]
    """The least that a plan could have which needs all these actions."""


def _cost(moves: Collection[SearchAction]) -> int:
    return sum(move.cost for move in moves)


_CHEAPEST = _Objective(value=_cost, lower_bound=_cost)


def _fastest(
    goals: Collection[Fact], moves: Sequence[SearchAction], supporters: dict[Fact, SearchAction]
) -> _Objective:
    soonest = _times(supporters)
    ends = {move: move.time + max((soonest[fact] for fact in move.needs), default=0) for move in moves}
    ideal = max((soonest[goal] for goal in goals), default=0)

    def value(chosen: Collection[SearchAction]) -> int:
        return max(map(_times(earliest(chosen)).__getitem__, goals), default=0)

    return _Objective(value=value, lower_bound=lambda chosen: max([ideal, *(ends[move] for move in chosen)]))


def _times(supporters: dict[Fact, SearchAction]) -> dict[Fact, int]:
    """When each fact is known. `earliest` lists a fact after those that it needs."""
    times: dict[Fact, int] = {}
    for fact, move in supporters.items():
        times[fact] = move.time + max((times[need] for need in move.needs), default=0)
    return times


def _needed(goals: Iterable[Fact], supporters: dict[Fact, SearchAction]) -> dict[Fact, SearchAction]:
    waiting, needed = list(goals), {}
    while waiting:
        if (fact := waiting.pop()) not in needed:
            needed[fact] = supporters[fact]
            waiting += needed[fact].needs
    return needed


def _branch_and_bound(
    goals: Collection[Fact],
    moves: Sequence[SearchAction],
    objective: _Objective,
    fits: Fits,
    best: frozenset[SearchAction] | None,
) -> tuple[frozenset[SearchAction] | None, bool]:
    """Return the best set of actions, and whether the search finished.

    Taking the best chain to each goal is not enough, since goals can share an action or a limit.
    """
    moves = sorted(moves, key=lambda move: (-objective.lower_bound([move]), -move.choice, -move.cost, move.name))
    givers = defaultdict(list)
    for move in moves:
        for fact in move.gives:
            givers[fact].append(move)
    best_value = math.inf if best is None else objective.value(best)
    seen: set[frozenset[SearchAction]] = set()
    waiting: list[frozenset[SearchAction]] = [frozenset()]
    while waiting and len(seen) < _MAX_SETS:
        chosen = waiting.pop()
        if chosen in seen or objective.lower_bound(chosen) >= best_value:
            continue
        seen.add(chosen)
        if not fits(chosen):
            continue
        needed = set(goals).union(*(move.needs for move in chosen))
        if unsupported := needed.difference(*(move.gives for move in chosen)):
            options = min(
                (givers[fact] for fact in unsupported),
                key=lambda candidates: (len(candidates), [move.name for move in candidates]),
            )
        else:
            stuck = needed - earliest(chosen).keys()
            if not stuck and (value := objective.value(chosen)) < best_value:
                best_value, best = value, chosen
            # One more action may break a circle of actions that wait for one another, or give a fact sooner.
            options = [move for move in moves if move not in chosen and not move.gives.isdisjoint(stuck or needed)]
        waiting += [chosen | {move} for move in options]
    return best, not waiting
