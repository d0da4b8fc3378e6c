"""Gathering a pool of operations for an intent, and ordering it over all of the intent's needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from router.discovery.filtering import EligibilityFilter
from router.discovery.intent import ParsedNeed
from router.discovery.weights import Weights
from router.search.documents import IndexedOperation
from router.search.index import SearchView
from router.search.vectors import Floats

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class NeedScores:
    need: ParsedNeed
    total: Scores
    by_word: Scores
    """A row for each word of the need: its part of the total."""
    by_concepts: Scores
    similarity: Scores | None


def score(
    need: ParsedNeed, pool: Sequence[IndexedOperation], similarity: NDArray[np.float32] | None, weights: Weights
) -> NeedScores:
    by_word = np.array([[one.terms.get(stem, 0) * rarity for one in pool] for stem, rarity in need.rarities.items()])
    by_word = by_word.reshape(len(need.rarities), len(pool))
    by_word *= weights.words / (by_word.sum(axis=0).max() + weights.words_floor)
    by_concepts = np.array([_concepts(need, one) for one in pool])
    by_concepts *= weights.concepts / (by_concepts.max() + weights.concepts_floor)
    total = by_word.sum(axis=0) + by_concepts
    near = None if similarity is None else _completed(similarity.astype(np.float64), total)
    total = total + np.array([_priors(need, one, weights) for one in pool])
    return NeedScores(need, total if near is None else total + weights.vectors * near, by_word, by_concepts, near)


def _concepts(need: ParsedNeed, operation: IndexedOperation) -> float:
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


def _priors(need: ParsedNeed, operation: IndexedOperation, weights: Weights) -> float:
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


@dataclass(frozen=True, kw_only=True)
class Ranking:
    pool: list[IndexedOperation]
    needs: list[NeedScores]
    """For one sentence: the whole, then its clauses. For a list: its items."""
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
    gate: EligibilityFilter,
    *,
    listed: bool,
    width: int,
    weights: Weights,
) -> Ranking | None:
    """None if nothing matches. `width` is how many operations each way of searching brings for a need."""
    scope = gate.scope()
    found, exhausted = _gather(view, needs, queries, scope, width, padded=bool(gate.required))
    # What is hidden is not scored, so that it takes no need's first place and sets no other's score.
    pool = gate.visible(found)
    if gate.scope() != scope and not (exhausted and queries is None):
        return rank(view, needs, queries, gate, listed=listed, width=width, weights=weights)
    if not pool:
        return None if exhausted else rank(view, needs, queries, gate, listed=listed, width=width * 4, weights=weights)
    keys, vectors = [one.key for one in pool], view.vectors
    scored = [
        score(
            need,
            pool,
            None if queries is None or vectors is None else vectors.similarities(queries[index], keys),
            weights,
        )
        for index, need in enumerate(needs)
    ]
    rows = _level(scored) if listed else _below_whole(scored, weights)
    return Ranking(
        pool=pool,
        needs=scored,
        listed=listed,
        merged=rows.max(axis=0),
        served=rows.argmax(axis=0).tolist(),
        exhausted=exhausted,
    )


def _gather(
    view: SearchView,
    needs: Sequence[ParsedNeed],
    queries: Floats | None,
    required: Mapping[str, Sequence[str]],
    width: int,
    *,
    padded: bool,
) -> tuple[list[IndexedOperation], bool]:
    """Within facets, the index also gives what matches nothing. That is kept if `padded`, or for vectors to score."""
    lexicon, found, exhausted = view.lexical, [], True
    for index, need in enumerate(needs):
        types = {name: 1.0 if route.direct else 0.4 for routes in need.topics for name, route in routes.items()}
        # Where constraints narrow the catalog, the vectors' nearest may all lie outside it.
        count = width * 4 if required else width
        lists = [lexicon.best(need.rarities, types, required, count)]
        if types:
            lists.append(lexicon.best((), types, required, width))
        if required and not padded and queries is None:
            lists = [[one for one in hits if _matches(one, need, types)] for hits in lists]
        exhausted &= len(lists[0]) < count
        if queries is not None and view.vectors is not None:
            lists.append(lexicon.by_keys(view.vectors.nearest(queries[index], width)))
            exhausted &= bool(required) or len(lists[-1]) < width // 2
        found += [one for hits in lists for one in hits]
    if any(need.has_name for need in needs):
        found += lexicon.with_facet("lookup", list({one.id.partition("/")[0] for one in found}), width)
    return sorted({one.key: one for one in found}.values(), key=lambda one: one.id), exhausted


def _matches(stored: IndexedOperation, need: ParsedNeed, types: Mapping[str, float]) -> bool:
    return not (stored.terms.keys().isdisjoint(need.rarities) and stored.types.keys().isdisjoint(types))


def _level(scored: Sequence[NeedScores]) -> Scores:
    """Needs that were listed are equal: each one's best comes first. Behind it, a weak need stays weak."""
    top = max(one.total.max() for one in scored)
    rows = np.array([one.total + (top - one.total.max()) / 2 for one in scored])
    for row, one in zip(rows, scored, strict=True):
        if one.similarity is not None or one.by_word.any() or one.by_concepts.any():
            row[row.argmax()] = top + 1e-4
    return rows


def _below_whole(scored: Sequence[NeedScores], weights: Weights) -> Scores:
    """A clause is only perhaps a need, so its best starts below the whole's, the more so the weaker it is."""
    whole, top = scored[0].total, scored[0].total.max()
    rows = [whole]
    for clause in scored[1:]:
        row = (clause.total + weights.whole * whole) / (1 + weights.whole)
        cost = weights.clause_cost + weights.one_word_cost * (len(clause.need.words) < 2)
        rows.append(row - row.max() + top - cost - weights.clause_gap * max(0, top - row.max()))
    return np.array(rows)


_JUDGED = 5
_WITH_VECTORS = 0.44
_BY_WORDS = 0.23


def is_confident(ranking: Ranking, eligible: Sequence[int], *, listed: bool) -> bool:
    """Each listed need must be served. A sentence is judged whole."""
    if not eligible:
        return False
    served = [not one.need.text or _margin(one, eligible) >= 0 for one in ranking.needs]
    return all(served) if listed else served[0]


def _margin(scored: NeedScores, eligible: Sequence[int]) -> float:
    """How far the evidence of the best few lies above what an unserved intent usually finds."""
    need = scored.need
    best = sorted(eligible, key=lambda one: -scored.total[one])[:_JUDGED]
    by_word = scored.by_word[:, best]
    concepts, words = float(scored.by_concepts[best].max()), float(by_word.sum(axis=0).max())
    if scored.similarity is not None:
        return float(scored.similarity[best].max()) + (concepts + words) / 2 - 0.18 * need.absent - _WITH_VECTORS
    rarities = list(need.rarities.values())
    known = len(rarities) / max(len(need.words), 1)
    covered = known * float((rarities @ (by_word > 0)).max()) / sum(rarities) if rarities else 0
    return concepts + words / 2 + 0.4 * covered - 0.15 * need.absent - 0.2 * (1 - known) - _BY_WORDS
