"""Scoring a pool of operations for one need. Scores are fused, not ranks: a rank hides how good a match is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from router.discovery.intent import Reading
from router.discovery.weights import Weights
from router.search.documents import Stored

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Scored:
    need: Reading
    total: Scores
    by_word: Scores
    """A row for each word of the need: its part of the total."""
    by_concepts: Scores
    similarity: Scores | None


def score(need: Reading, pool: Sequence[Stored], similarity: NDArray[np.float32] | None, weights: Weights) -> Scored:
    by_word = np.array([[one.terms.get(stem, 0) * rarity for one in pool] for stem, rarity in need.rarities.items()])
    by_word = by_word.reshape(len(need.rarities), len(pool))
    by_word *= weights.words / (by_word.sum(axis=0).max() + weights.words_floor)
    by_concepts = np.array([_concepts(need, one) for one in pool])
    by_concepts *= weights.concepts / (by_concepts.max() + weights.concepts_floor)
    total = by_word.sum(axis=0) + by_concepts
    near = None if similarity is None else _completed(similarity.astype(np.float64), total)
    total = total + np.array([_priors(need, one, weights) for one in pool])
    return Scored(need, total if near is None else total + weights.vectors * near, by_word, by_concepts, near)


def _concepts(need: Reading, operation: Stored) -> float:
    total = 0.0
    for routes in need.topics:
        total += max(
            (
                routes[name].weight * weight / (weight + 0.6)
                for name, weight in operation.types.items()
                if name in routes
            ),
            default=0,
        )
    return total


def _priors(need: Reading, operation: Stored, weights: Weights) -> float:
    agreement = (
        0.7 * abs(need.reads) if operation.reads is None else max(0, need.reads if operation.reads else -need.reads)
    )
    return (
        weights.provider * (operation.provider in need.providers)
        + weights.context * any(name in need.contexts for name in operation.contexts)
        + weights.action * (need.action in operation.actions)
        + weights.effect * agreement
        + weights.lookup * operation.lookup * need.has_name
        - weights.placeholder * operation.placeholders
    )


def _completed(similarity: Scores, lexical: Scores) -> Scores | None:
    """An operation that has no vector yet is taken to be as near as the best lexical matches that have one."""
    known = ~np.isnan(similarity)
    if not known.any():
        return None
    best = np.argsort(-lexical[known])[:5]
    return np.where(known, similarity, similarity[known][best].mean())
