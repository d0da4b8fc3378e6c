"""The evidence that an operation serves a need. Each signal runs from 0 to about 1, and a score is their sum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from router.discovery.answers import HALF_ABOUT, best_answer
from router.discovery.intent import ParsedNeed
from router.discovery.weights import Weights
from router.search.documents import IndexedOperation

Scores = NDArray[np.float64]
# A floor is added to what a signal is divided by, so that the best of some poor matches stays poor.
_WORDS_FLOOR = 6.0
_FLOOR = 3.0
_UNKNOWN_EFFECT = 0.7
# These two bonuses give documented behaviour that labelled intents do not measure, so they are not tuned.
_NAMED_PROVIDER = 0.15
_CUSTOMERS_API = 0.3


@dataclass(frozen=True)
class NeedScores:
    """The pool's scores for one need: the total, and the signals that make it up."""

    need: ParsedNeed
    total: Scores
    signals: dict[str, Scores]
    """By the name of its weight."""
    similarity: Scores | None


def score(
    need: ParsedNeed, pool: Sequence[IndexedOperation], similarity: NDArray[np.float32] | None, weights: Weights
) -> NeedScores:
    """Score the pool for one need by adding up the weighted signals and the similarity of vectors."""
    signals = _word_signals(need, pool) | _graph_signals(need, pool)
    total = np.sum([getattr(weights, name) * signal for name, signal in signals.items()], axis=0)
    near = None if similarity is None else _fill_missing(similarity.astype(np.float64), total)
    if need.customer_apis:
        evidence = weights.words * signals["words"] + weights.concepts * signals["concepts"]
        total += _CUSTOMERS_API * _at_customers_apis(need, pool, evidence + weights.meaning * signals["meaning"])
    total += _NAMED_PROVIDER * np.array([hit.provider in need.providers for hit in pool])
    return NeedScores(need, total if near is None else total + near, signals, near)


def _word_signals(need: ParsedNeed, pool: Sequence[IndexedOperation]) -> dict[str, Scores]:
    rarities = np.array(list(need.rarities.values()))[:, None]
    matches = np.array([[hit.terms.get(stem, 0.0) for hit in pool] for stem in need.rarities]).reshape(-1, len(pool))
    bm25 = (rarities * matches).sum(axis=0)
    asked = set(need.words)
    return {
        "words": bm25 / (bm25.max() + _WORDS_FLOOR),
        # The share of the need's words that the operation has, and the share of its title that the need has.
        "coverage": (rarities * (matches > 0)).sum(axis=0) / (rarities.sum() + _FLOOR),
        "title": np.array([len(asked.intersection(hit.title)) / (len(hit.title) + 1) for hit in pool]),
    }


def _graph_signals(need: ParsedNeed, pool: Sequence[IndexedOperation]) -> dict[str, Scores]:
    def each(wanted: object, measure: Callable[[IndexedOperation], float]) -> Scores:
        """Most needs have nothing for most signals, and the pool is not read for those."""
        return np.fromiter(map(measure, pool), np.float64, len(pool)) if wanted else np.zeros(len(pool))

    values = {value.concept.name for value in need.values}
    concepts = each(need.topics, lambda hit: _concepts(need, hit))
    return {
        "concepts": concepts / (concepts.max() + _FLOOR),
        "meaning": each(need.answers, lambda hit: best_answer(need.answers, hit)[0]),
        # The operation takes a value that the need holds, such as a ticker.
        "inputs": each(values, lambda hit: not values.isdisjoint(hit.supports)),
        "context": each(need.contexts, lambda hit: not need.contexts.keys().isdisjoint(hit.contexts)),
        "action": each(need.action, lambda hit: need.action in hit.actions),
        "effect": each(need.reads, lambda hit: _agreement(need, hit)),
        # The need holds a name, and the operation turns names into the identifiers that others require.
        "lookup": each(need.has_name, lambda hit: hit.lookup),
    }


def _concepts(need: ParsedNeed, operation: IndexedOperation) -> float:
    """Add up, for each topic of the need, the best path to a data type that the operation is about."""
    total, types = 0.0, operation.types
    for paths in need.topics:
        if shared := types.keys() & paths.keys():
            total += max(paths[name].weight * types[name] / (types[name] + HALF_ABOUT) for name in shared)
    return total


def _agreement(need: ParsedNeed, operation: IndexedOperation) -> float:
    """Return how far the need and the operation agree on reading or writing."""
    if operation.reads is None:
        return _UNKNOWN_EFFECT * abs(need.reads)
    return max(0, need.reads if operation.reads else -need.reads)


def _at_customers_apis(need: ParsedNeed, pool: Sequence[IndexedOperation], evidence: Scores) -> Scores:
    """Return from 0 to 1 for each operation of an API that holds the customer, by how well it matches.

    A flat bonus would put the customer's bank before a market data API for a share price. A need that names a
    provider, or a context such as a country, means that one.
    """
    if any(hit.provider in need.providers for hit in pool):
        return np.zeros(len(pool))
    holds = np.array([hit.id.partition("/")[0] in need.customer_apis for hit in pool])
    in_context = np.array([not need.contexts.keys().isdisjoint(hit.contexts) for hit in pool])
    if in_context.any():
        holds &= in_context
    return np.asarray(holds * evidence / max(float(evidence.max()), 1e-9))


def _fill_missing(similarity: Scores, lexical: Scores) -> Scores | None:
    """An operation that has no vector yet is taken to be as near as the best lexical matches that have one."""
    known = ~np.isnan(similarity)
    if not known.any():
        return None
    best = np.argsort(-lexical[known])[:5]
    return np.where(known, similarity, similarity[known][best].mean())
