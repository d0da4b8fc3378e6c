"""The search against brute force, on seeded random action graphs."""

import math
import random
from itertools import combinations

import pytest

from router.planner import search
from router.planner.search import SearchAction, Solution


def graph(seed, size, facts):
    """With circles, shared actions, and actions that cost nothing."""
    rng = random.Random(seed)

    def some(*counts):
        return frozenset(rng.sample(range(facts), rng.choice(counts)))

    moves = [
        SearchAction(f"m{n}", some(0, 1, 1, 2), some(1, 1, 2, 3), rng.randrange(9), rng.randrange(9))
        for n in range(size)
    ]
    return some(1, 2, 3), moves


def finish(goals, moves):
    """When the last goal is known, if every action starts as soon as it can."""
    known, before = {}, None
    while known != before:
        before = dict(known)
        for move in moves:
            if move.needs <= known.keys():
                end = move.time + max((known[fact] for fact in move.needs), default=0)
                known |= {fact: min(end, known.get(fact, math.inf)) for fact in move.gives}
    return max(known.get(goal, math.inf) for goal in goals)


def rules(seed, moves):
    """Two shared quotas, a budget, and pairs that exclude each other."""
    rng = random.Random(seed)
    quotas = [(set(rng.sample(moves, len(moves) // 2)), rng.randrange(1, 3)) for _ in range(2)]
    pairs = [(set(rng.sample(moves, 2)), 1) for _ in range(len(moves) // 2)]
    budget = rng.randrange(6, 25)
    return lambda some: (
        sum(move.cost for move in some) <= budget and all(len(own & set(some)) <= most for own, most in quotas + pairs)
    )


def solved(goals, moves, fastest, fits=lambda _: True):
    relevant = search.relevant(goals, lambda fact: [move for move in moves if fact in move.gives])
    return search.solve(goals, relevant, fastest=fastest, fits=fits)


def ready_at(fact, supporters):
    move = supporters[fact]
    assert fact in move.gives
    return move.time + max((ready_at(need, supporters) for need in move.needs), default=0)


def test_it_equals_brute_force_up_to_twelve_actions():
    solvable = 0
    for seed in range(120):
        goals, moves = graph(seed, size=5 + seed % 8, facts=7)
        cheapest, fastest = solved(goals, moves, False), solved(goals, moves, True)
        if finish(goals, moves) == math.inf:
            assert cheapest == fastest == Solution(None, optimal=True), seed
            continue
        solvable += 1
        subsets = (some for count in range(len(moves) + 1) for some in combinations(moves, count))
        by_cost = sorted(((sum(move.cost for move in some), some) for some in subsets), key=lambda pair: pair[0])
        least = next(cost for cost, some in by_cost if finish(goals, some) < math.inf)
        assert cheapest.optimal and fastest.optimal
        assert max(ready_at(goal, cheapest.supporters) for goal in goals) < math.inf
        assert sum(move.cost for move in set(cheapest.supporters.values())) == least, seed
        # No subset can be faster than all the actions together.
        assert max(ready_at(goal, fastest.supporters) for goal in goals) == finish(goals, moves), seed
    assert 40 < solvable < 115


@pytest.mark.parametrize("fastest", [False, True])
def test_it_equals_brute_force_under_quotas_budgets_and_exclusions(fastest):
    steered = stopped = 0
    for seed in range(200):
        goals, moves = graph(seed, size=5 + seed % 8, facts=6)
        fits, allowed = rules(seed, moves), [()]
        for move in moves:
            allowed += [(*some, move) for some in allowed if fits((*some, move))]
        plans = [some for some in allowed if finish(goals, some) < math.inf]
        solution, free = solved(goals, moves, fastest, fits), solved(goals, moves, fastest)
        assert solution.optimal and (solution.supporters is not None) == bool(plans), seed
        stopped += free.supporters is not None and not plans
        if plans:
            chosen = set(solution.supporters.values())
            ready = max(ready_at(goal, solution.supporters) for goal in goals)
            least = min(finish(goals, some) if fastest else sum(move.cost for move in some) for some in plans)
            assert fits(chosen) and (ready if fastest else sum(move.cost for move in chosen)) == least, seed
            steered += not fits(set(free.supporters.values()))
    assert steered > 10 and stopped > 10


@pytest.mark.parametrize("fastest", [False, True])
def test_a_plan_is_found_whenever_one_exists_in_larger_graphs(fastest):
    for seed in range(30):
        goals, moves = graph(seed, size=40, facts=35)
        solution = solved(goals, moves, fastest)
        assert (solution.supporters is None) == (finish(goals, moves) == math.inf), seed
        assert solution.supporters is None or finish(goals, set(solution.supporters.values())) < math.inf


def test_a_search_that_stops_at_its_bound_says_so():
    moves = [SearchAction(f"{goal}{n}", frozenset(), frozenset([goal]), 1, 1) for goal in range(10) for n in "abcd"]

    solution = solved(range(10), moves, False)

    assert (solution.optimal, set(solution.supporters)) == (False, set(range(10)))
    assert solved(range(10), moves, False, lambda some: len(some) < 10) == Solution(None, optimal=False)
