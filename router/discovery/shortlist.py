"""From eligible operations in order to a short list: duplicates folded, and prerequisites added."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from router.discovery.intent import ParsedNeed
from router.discovery.ranking import Ranking
from router.discovery.weights import Weights
from router.model.cards import OperationProfile
from router.search.documents import IndexedOperation

_VERSION = re.compile(r"\bv([0-9]{1,4})\b", re.IGNORECASE)


@dataclass
class ShortlistEntry:
    stored: IndexedOperation
    score: float
    need: ParsedNeed
    alternatives: list[str] = field(default_factory=list)
    feeds: tuple[str, str, str] | None = None
    """For a prerequisite: the operation that needs it, the argument, and the evidence."""


def shortlist(
    ranking: Ranking,
    eligible: Sequence[int],
    producers: Callable[[Sequence[str]], list[IndexedOperation]],
    *,
    limit: int,
    weights: Weights,
) -> list[ShortlistEntry]:
    """`eligible` are positions in the pool, best first. `producers` gives the eligible ones among some ids."""
    whole = ranking.needs[0]
    positions, choices = _folded(ranking, eligible, fold=bool(whole.need.text))
    remaining, by_word = np.array([choice.score for choice in choices]), whole.by_word[:, positions]
    best_match, uncovered = by_word.max(axis=1, initial=1e-9), np.ones(len(by_word))
    scores = {one.id: total for one, total in zip(ranking.pool, whole.total, strict=True)}
    served = np.array(ranking.served)[positions]
    chosen: dict[str, ShortlistEntry] = {}
    waiting: list[ShortlistEntry] = []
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
        if len(ranking.needs) > 1:
            remaining[served == served[best]] -= weights.turn
        uncovered *= 1 - weights.covered * by_word[:, best] / best_match
        if whole.need.text and not whole.need.has_identifier and np.isfinite(weights.prerequisite_cost):
            for need in choice.stored.needs:
                if chosen.keys().isdisjoint(need.producers) and (found := producers(need.producers)):
                    producer = max(found, key=lambda one: scores.get(one.id, 0))
                    lag = weights.prerequisite_cost + (ranking.merged.max() - ranking.merged[positions[best]]) / 2
                    feeds = (choice.stored.id, need.argument, need.evidence)
                    waiting.append(
                        ShortlistEntry(producer, choice.score - lag * (1 - producer.lookup), choice.need, feeds=feeds)
                    )
    return list(chosen.values())


def _folded(ranking: Ranking, eligible: Sequence[int], *, fold: bool) -> tuple[list[int], list[ShortlistEntry]]:
    """A family takes its best member's place, and is led by the one named, or else the cheapest, then the newest."""
    families: dict[str, list[int]] = {}
    for position in eligible:
        stored = ranking.pool[position]
        families.setdefault(stored.kin if fold else stored.id, []).append(position)
    choices = []
    for members in families.values():
        need = ranking.needs[ranking.served[members[0]]].need
        kin = [ranking.pool[one] for one in members]
        if len(kin) > 1:
            asking = [need] if ranking.listed else [need, ranking.needs[0].need]
            kin.sort(key=lambda one: _precedence(one, asking))
        choices.append(ShortlistEntry(kin[0], float(ranking.merged[members[0]]), need, [one.id for one in kin[1:]]))
    return [members[0] for members in families.values()], choices


def _precedence(stored: IndexedOperation, asking: Sequence[ParsedNeed]) -> tuple[object, ...]:
    operation = stored.profile.operation
    versions = _VERSION.findall(f"{operation.api} {operation.path}")
    return (
        [stored.provider not in need.providers for need in asking],
        set(versions).isdisjoint(_VERSION.findall(asking[-1].text)),
        stored.preference,
        -max(map(int, versions), default=0),
    )


def why(choice: ShortlistEntry, profile: OperationProfile, required: Mapping[str, list[str]]) -> str:
    parts = [*_paths(choice, profile), *(f"meets {constraint} {names[0]}" for constraint, names in required.items())]
    if matched := [word for stem, word in choice.need.words.items() if stem in choice.stored.terms]:
        parts.append(f"words: {', '.join(matched[:8])}")
    return "; ".join(parts) or "ranked next, with no word or concept in common"


def _paths(choice: ShortlistEntry, profile: OperationProfile) -> Iterator[str]:
    need, stored, declared = choice.need, choice.stored, profile.declared
    if choice.feeds:
        consumer, argument, evidence = choice.feeds
        yield f"gives the {argument} that {consumer} requires ({evidence})"
    best = [
        max(((routes[name], name) for name in stored.types if name in routes), key=lambda pair: pair[0].weight)
        for routes in need.topics
        if not routes.keys().isdisjoint(stored.types)
    ]
    for route, name in sorted(best, key=lambda pair: -pair[0].weight)[:2]:
        yield f"{route.path} ← {'delivers' if name in declared.delivers else 'is about (inferred)'}"
    for value in need.values[:3]:
        if value.concept.name in declared.supports + profile.inferred.supports:
            mark = "" if value.concept.name in declared.supports else " (inferred)"
            yield f'"{value.text}" → {value.concept.name} ← supports{mark}'
    yield from (f'"{need.contexts[name]}" → {name} ← its API' for name in stored.contexts if name in need.contexts)
    if stored.provider in need.providers:
        yield f'"{need.providers[stored.provider]}" names its API'
