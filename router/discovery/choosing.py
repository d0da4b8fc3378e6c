"""From eligible operations in order to a short list: duplicates folded, and prerequisites added."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from router.discovery.intent import Reading
from router.discovery.ranking import Ranking
from router.discovery.weights import Weights
from router.search.documents import Stored


@dataclass
class Choice:
    stored: Stored
    score: float
    need: Reading
    alternatives: list[str] = field(default_factory=list)
    feeds: tuple[str, str, str] | None = None
    """For a prerequisite: the operation that needs it, the argument, and the evidence."""


def choose(
    ranking: Ranking,
    eligible: Sequence[int],
    producers: Callable[[Sequence[str]], list[Stored]],
    *,
    limit: int,
    weights: Weights,
) -> list[Choice]:
    """`eligible` are positions in the pool, best first. `producers` gives the eligible ones among some ids."""
    whole = ranking.needs[0]
    positions, choices = _folded(ranking, eligible, fold=bool(whole.need.text))
    remaining, by_word = np.array([choice.score for choice in choices]), whole.by_word[:, positions]
    best_match, uncovered = by_word.max(axis=1, initial=1e-9), np.ones(len(by_word))
    scores = {one.id: total for one, total in zip(ranking.pool, whole.total, strict=True)}
    chosen: dict[str, Choice] = {}
    waiting: list[Choice] = []
    while len(chosen) < limit and (waiting or np.isfinite(remaining).any()):
        # Words that the list answers already count for less, so that the rest of the intent gets its turn.
        values = remaining - ((1 - uncovered)[:, None] * by_word).sum(axis=0)
        best = int(values.argmax())
        waiting.sort(key=lambda choice: choice.score)
        if waiting and waiting[-1].score > values[best]:
            choice = waiting.pop()
            chosen.setdefault(choice.stored.id, choice)
            continue
        choice, remaining[best] = choices[best], -np.inf
        choice.score = float(values[best])
        chosen.setdefault(choice.stored.id, choice)
        uncovered *= 1 - weights.covered * by_word[:, best] / best_match
        if whole.need.text and not whole.need.has_identifier and np.isfinite(weights.prerequisite_cost):
            for need in choice.stored.needs:
                if chosen.keys().isdisjoint(need.producers) and (found := producers(need.producers)):
                    producer = max(found, key=lambda one: scores.get(one.id, 0))
                    lag = weights.prerequisite_cost + (ranking.merged.max() - ranking.merged[positions[best]]) / 2
                    feeds = (choice.stored.id, need.argument, need.evidence)
                    waiting.append(
                        Choice(producer, choice.score - lag * (1 - producer.lookup), choice.need, feeds=feeds)
                    )
    return list(chosen.values())


def _folded(ranking: Ranking, eligible: Sequence[int], *, fold: bool) -> tuple[list[int], list[Choice]]:
    """A family takes its best member's place, and is led by the provider named, or else the one a call tries first."""
    families: dict[str, list[int]] = {}
    for position in eligible:
        stored = ranking.pool[position]
        families.setdefault(stored.kin if fold else stored.id, []).append(position)
    named = set().union(*(one.need.providers for one in ranking.needs))
    choices = []
    for members in families.values():
        kin = sorted(
            (ranking.pool[one] for one in members), key=lambda one: (one.provider not in named, one.preference)
        )
        need = ranking.needs[ranking.served[members[0]]].need
        choices.append(Choice(kin[0], float(ranking.merged[members[0]]), need, [one.id for one in kin[1:]]))
    return [members[0] for members in families.values()], choices
