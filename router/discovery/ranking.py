"""Gathering a pool of operations for an intent, scoring it for each need, and judging whether anything fits.

Scores are fused, not ranks, because a rank hides how good a match is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from router.discovery.answers import best_answer
from router.discovery.filtering import Eligibility
from router.discovery.intent import ParsedNeed
from router.discovery.weights import Weights
from router.search.documents import IndexedOperation
from router.search.index import SearchView
from router.search.vectors import Floats

Scores = NDArray[np.float64]
_JUDGED = 5
_THRESHOLD_WITH_VECTORS = 0.44
_THRESHOLD_BY_WORDS = 0.23


@dataclass(frozen=True)
class NeedScores:
    """The pool's scores for one need: the total, and the signals that make it up."""

    need: ParsedNeed
    total: Scores
    by_word: Scores
    """A row for each word of the need, with that word's part of the total."""
    by_concepts: Scores
    similarity: Scores | None


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """A pool of visible operations with their scores. Every array has one column for each operation of the pool."""

    pool: list[IndexedOperation]
    needs: list[NeedScores]
    """The scores for a whole sentence and then its clauses, or for each item of a list."""
    listed: bool
    merged: Scores
    served: list[int]
    """For each operation, the need that it scores best for."""
    exhausted: bool
    """True if a wider search would bring nothing more."""


def rank(
    view: SearchView,
    needs: Sequence[ParsedNeed],
    queries: Floats | None,
    eligibility: Eligibility,
    *,
    listed: bool,
    width: int,
    weights: Weights,
) -> Ranking | None:
    """Gather and score a pool, or return None if nothing matches. Each index gives `width` hits for a need."""
    scope = eligibility.scope()
    found, exhausted = _gather(view, needs, queries, scope, width, padded=bool(eligibility.required))
    # What is hidden is not scored, so that it takes no need's first place and sets no other's score.
    pool = eligibility.visible(found)
    if eligibility.scope() != scope and not (exhausted and queries is None):
        return rank(view, needs, queries, eligibility, listed=listed, width=width, weights=weights)
    if not pool:
        return (
            None
            if exhausted
            else rank(view, needs, queries, eligibility, listed=listed, width=width * 4, weights=weights)
        )
    keys = [hit.key for hit in pool]
    scored = []
    for index, need in enumerate(needs):
        similarity = (
            None if queries is None or view.vectors is None else view.vectors.similarities(queries[index], keys)
        )
        scored.append(score(need, pool, similarity, weights))
    rows = _level(scored) if listed else _below_whole(scored, weights)
    return Ranking(
        pool=pool,
        needs=scored,
        listed=listed,
        merged=rows.max(axis=0),
        served=rows.argmax(axis=0).tolist(),
        exhausted=exhausted,
    )


def is_confident(ranking: Ranking, eligible: Sequence[int], *, listed: bool) -> bool:
    """Return whether the best matches seem to serve the intent: each listed need, or a sentence as a whole."""
    if not eligible:
        return False
    served = [not scores.need.text or _margin(scores, eligible) >= 0 for scores in ranking.needs]
    return all(served) if listed else served[0]


def _gather(
    view: SearchView,
    needs: Sequence[ParsedNeed],
    queries: Floats | None,
    required: Mapping[str, Sequence[str]],
    width: int,
    *,
    padded: bool,
) -> tuple[list[IndexedOperation], bool]:
    """Return the hits of both indexes for all needs, and whether a wider search would find nothing more.

    Within facets, the word index also returns operations that match no word. Those are kept only if `padded`, or if
    there are vectors to score them by.
    """
    lexical = view.lexical
    found: list[IndexedOperation] = []
    exhausted = True
    for index, need in enumerate(needs):
        types = {name: 1.0 if path.direct else 0.4 for paths in need.topics for name, path in paths.items()}
        # Where constraints narrow the catalog, the vectors' nearest may all lie outside it.
        count = width * 4 if required else width
        lists = [lexical.best(need.rarities, types, required, count)]
        if types:
            lists.append(lexical.best((), types, required, width))
        if need.answers:
            answering = {name: max(path.weight for path in paths) for name, paths in need.answers.items()}
            lists.append(lexical.best((), answering, required, width))
            types = answering | types
        if required and not padded and queries is None:
            lists = [[hit for hit in hits if _matches(hit, need, types)] for hits in lists]
        exhausted &= len(lists[0]) < count
        if own := [api for api in required.get("api", sorted(need.customer_apis)) if api in need.customer_apis]:
            # In a large catalog, other banks' operations could fill the pool.
            hits = lexical.best(need.rarities, types, {**required, "api": own}, width)
            lists.append([hit for hit in hits if _matches(hit, need, types)])
        if queries is not None and view.vectors is not None:
            lists.append(lexical.by_keys(view.vectors.nearest(queries[index], width)))
            exhausted &= bool(required) or len(lists[-1]) < width // 2
        found += [hit for hits in lists for hit in hits]
    if any(need.has_name for need in needs):
        found += lexical.with_facet("lookup", list({hit.id.partition("/")[0] for hit in found}), width)
    return sorted({hit.key: hit for hit in found}.values(), key=lambda hit: hit.id), exhausted


def _matches(hit: IndexedOperation, need: ParsedNeed, types: Mapping[str, float]) -> bool:
    return not (hit.terms.keys().isdisjoint(need.rarities) and hit.types.keys().isdisjoint(types))


def score(
    need: ParsedNeed, pool: Sequence[IndexedOperation], similarity: NDArray[np.float32] | None, weights: Weights
) -> NeedScores:
    """Score the pool for one need by adding up words, concepts, priors and vector similarity."""
    by_word = np.array([[hit.terms.get(stem, 0) * rarity for hit in pool] for stem, rarity in need.rarities.items()])
    by_word = by_word.reshape(len(need.rarities), len(pool))
    by_word *= weights.words / (by_word.sum(axis=0).max() + weights.words_floor)
    by_concepts = np.array([_concepts(need, hit) for hit in pool])
    by_concepts *= weights.concepts / (by_concepts.max() + weights.concepts_floor)
    total = by_word.sum(axis=0) + by_concepts
    total += weights.meaning * np.array([best_answer(need.answers, hit)[0] for hit in pool])
    near = None if similarity is None else _completed(similarity.astype(np.float64), total)
    if need.customer_apis:
        total = total + weights.customer * _at_customers_apis(need, pool, total)
    total = total + np.array([_priors(need, hit, weights) for hit in pool])
    return NeedScores(need, total if near is None else total + weights.vectors * near, by_word, by_concepts, near)


def _at_customers_apis(need: ParsedNeed, pool: Sequence[IndexedOperation], evidence: Scores) -> Scores:
    """Return from 0 to 1 for each operation of an API that holds the customer, by how well it matches.

    A flat bonus would put the customer's bank before a market data API for a share price. A need that names a
    provider, or a context such as a country, means that one.
    """
    if any(hit.provider in need.providers for hit in pool):
        return np.zeros(len(pool))
    holds = np.array([hit.profile.operation.api in need.customer_apis for hit in pool])
    in_context = np.array([not need.contexts.keys().isdisjoint(hit.contexts) for hit in pool])
    if in_context.any():
        holds &= in_context
    return np.asarray(holds * evidence / max(float(evidence.max()), 1e-9))


def _concepts(need: ParsedNeed, operation: IndexedOperation) -> float:
    """Add up, for each topic of the need, the best path to a data type that the operation is about."""
    total, types = 0.0, operation.types.items()
    for paths in need.topics:
        matches = (paths[name].weight * weight / (weight + 0.6) for name, weight in types if name in paths)
        total += max(matches, default=0)
    return total


def _priors(need: ParsedNeed, operation: IndexedOperation, weights: Weights) -> float:
    """Add up the small signals: a named provider or context, the action, reading or writing, and lookups by name."""
    if operation.reads is None:
        agreement = 0.7 * abs(need.reads)
    else:
        agreement = max(0, need.reads if operation.reads else -need.reads)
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


def _level(scored: Sequence[NeedScores]) -> Scores:
    """Merge listed needs as equals, so that the best match of each comes first. Behind it, a weak need stays weak."""
    top = max(scores.total.max() for scores in scored)
    rows = np.array([scores.total + (top - scores.total.max()) / 2 for scores in scored])
    for row, scores in zip(rows, scored, strict=True):
        if scores.similarity is not None or scores.by_word.any() or scores.by_concepts.any():
            row[row.argmax()] = top + 1e-4
    return rows


def _below_whole(scored: Sequence[NeedScores], weights: Weights) -> Scores:
    """Merge clauses below the whole sentence, since a clause may be no need. A weaker clause starts lower."""
    whole, top = scored[0].total, scored[0].total.max()
    rows = [whole]
    for clause in scored[1:]:
        row = (clause.total + weights.whole * whole) / (1 + weights.whole)
        cost = weights.clause_cost + weights.one_word_cost * (len(clause.need.words) < 2)
        rows.append(row - row.max() + top - cost - weights.clause_gap * max(0, top - row.max()))
    return np.array(rows)


def _margin(scored: NeedScores, eligible: Sequence[int]) -> float:
    """Return how far the evidence for the best few lies above what an intent that nothing serves usually finds."""
    need = scored.need
    best = sorted(eligible, key=lambda position: -scored.total[position])[:_JUDGED]
    by_word = scored.by_word[:, best]
    concepts, words = float(scored.by_concepts[best].max()), float(by_word.sum(axis=0).max())
    if scored.similarity is not None:
        nearest = float(scored.similarity[best].max())
        return nearest + (concepts + words) / 2 - 0.18 * need.absent - _THRESHOLD_WITH_VECTORS
    rarities = list(need.rarities.values())
    known = len(rarities) / max(len(need.words), 1)
    covered = known * float((rarities @ (by_word > 0)).max()) / sum(rarities) if rarities else 0
    return concepts + words / 2 + 0.4 * covered - 0.15 * need.absent - 0.2 * (1 - known) - _THRESHOLD_BY_WORDS
