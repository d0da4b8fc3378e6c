"""Choosing actions so that every goal is met. Knowledge only grows, so a plan is a set of actions."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

Fact = Hashable
_MOST_SETS = 5000
"""Twelve actions have 4,096 subsets, so up to twelve the search always ends by itself."""


@dataclass(frozen=True, eq=False)
class Move:
    """An action, as the search sees it. What is known at the start is left out of `needs`."""

    name: str
    needs: frozenset[Fact]
    gives: frozenset[Fact]
    cost: int
    time: int


@dataclass(frozen=True)
class Solution:
    supporters: dict[Fact, Move]
    """The action that gives each fact which a goal or a chosen action needs."""
    optimal: bool


def relevant(goals: Iterable[Fact], achievers: Callable[[Fact], Iterable[Move]]) -> list[Move]:
    """The actions that lead to a goal. Nothing else of the catalog is looked at."""
    waiting = list(goals)
    seen, found = set(waiting), {}
    while waiting:
        for move in achievers(waiting.pop()):
            found[move.name] = move
            waiting += move.needs - seen
            seen |= move.needs
    return [found[name] for name in sorted(found)]


def earliest(moves: Sequence[Move], *, by_cost: bool = False) -> dict[Fact, Move]:
    """Each fact that can be reached, with the action that gives it soonest, or by the cheapest chain."""
    unmet, readers = {move: len(move.needs) for move in moves}, defaultdict(list)
    for move in moves:
        for fact in move.needs:
            readers[fact].append(move)
    reached: dict[Fact, tuple[int, int]] = {}

    def entry(move: Move) -> tuple[tuple[int, int], str, tuple[int, int], Move]:
        time = move.time + max((reached[fact][0] for fact in move.needs), default=0)
        cost = move.cost + sum(reached[fact][1] for fact in move.needs)
        return (cost, time) if by_cost else (time, cost), move.name, (time, cost), move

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


def solve(goals: Collection[Fact], moves: Sequence[Move], *, fastest: bool) -> Solution | None:
    """None only if no plan exists."""
    supporters = earliest(moves, by_cost=not fastest)
    if not all(goal in supporters for goal in goals):
        return None
    first = _needed(goals, supporters)
    if fastest:
        return Solution(first, optimal=True)
    usable = [move for move in moves if all(fact in supporters for fact in move.needs)]
    best, finished = _cheapest(goals, usable, frozenset(first.values()))
    return Solution(_needed(goals, earliest(list(best))), optimal=finished)


def _needed(goals: Iterable[Fact], supporters: dict[Fact, Move]) -> dict[Fact, Move]:
    waiting, needed = list(goals), {}
    while waiting:
        if (fact := waiting.pop()) not in needed:
            needed[fact] = supporters[fact]
            waiting += needed[fact].needs
    return needed


def _cheapest(goals: Collection[Fact], moves: Sequence[Move], best: frozenset[Move]) -> tuple[frozenset[Move], bool]:
    """Branch and bound. The cheapest chain to each goal is not enough, since goals can share an action."""
    givers = defaultdict(list)
    for move in sorted(moves, key=lambda move: (-move.cost, move.name)):
        for fact in move.gives:
            givers[fact].append(move)
    least = sum(move.cost for move in best)
    seen: set[frozenset[Move]] = set()
    waiting: list[tuple[int, frozenset[Move]]] = [(0, frozenset())]
    while waiting and len(seen) < _MOST_SETS:
        cost, chosen = waiting.pop()
        if cost >= least or chosen in seen:
            continue
        seen.add(chosen)
        needed = set(goals).union(*(move.needs for move in chosen))
        if bare := needed.difference(*(move.gives for move in chosen)):
            options = min((givers[fact] for fact in bare), key=lambda some: (len(some), [one.name for one in some]))
        elif stuck := needed - earliest(list(chosen)).keys():
            # The chosen actions wait for one another, so one more must break the circle.
            options = [move for move in moves if move not in chosen and not stuck.isdisjoint(move.gives)]
        else:
            least, best, options = cost, chosen, []
        waiting += [(cost + move.cost, chosen | {move}) for move in options]
    return best, not waiting
