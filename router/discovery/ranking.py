"""Gathering a pool of operations for an intent, scoring it for each need, and merging the needs into one order.

Scores are fused, not ranks, because a rank hides how good a match is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from router.discovery.filtering import Eligibility
from router.discovery.intent import ParsedNeed
from router.discovery.signals import NeedScores, Scores, score
from router.discovery.weights import Weights
from router.search.documents import IndexedOperation
from router.search.index import SearchView
from router.search.vectors import Floats

_CLAUSE_SHARE = 4
"""A clause gathers this many times fewer hits than the whole, since only its best few can win a place."""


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
    widths = [width if listed or not index else width // _CLAUSE_SHARE for index in range(len(needs))]
    found, exhausted = _gather(view, needs, queries, scope, widths, padded=bool(eligibility.required))
    # What is hidden is not scored, so that it cannot change the scores or the order of the rest.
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
    if listed:
        rows = _merge_listed(scored)
    else:
        totals = np.array([scores.total for scores in scored])
        rows = np.concatenate([totals[:1], scale_clauses(totals[1:], totals[:1], weights)])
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
    widths: Sequence[int],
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
    for index, (need, width) in enumerate(zip(needs, widths, strict=True)):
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
        found += lexical.with_facet("lookup", list({hit.id.partition("/")[0] for hit in found}), widths[0])
    return sorted({hit.key: hit for hit in found}.values(), key=lambda hit: hit.id), exhausted


def _matches(hit: IndexedOperation, need: ParsedNeed, types: Mapping[str, float]) -> bool:
    return not (hit.terms.keys().isdisjoint(need.rarities) and hit.types.keys().isdisjoint(types))


def _merge_listed(scored: Sequence[NeedScores]) -> Scores:
    """Merge listed needs as equals, so that the best match of each comes first. Behind it, a weak need stays weak."""
    top = max(scores.total.max() for scores in scored)
    rows = np.array([scores.total + (top - scores.total.max()) / 2 for scores in scored])
    for row, scores in zip(rows, scored, strict=True):
        if scores.similarity is not None or any(
            scores.signals[name].any() for name in ("words", "concepts", "meaning")
        ):
            row[row.argmax()] = top + 1e-4
    return rows


def scale_clauses(clauses: Scores, whole: Scores, weights: Weights) -> Scores:
    """Put each clause's row of scores on the scale of the whole sentence's.

    A clause may not be a need at all. So a weak one starts lower, and so does one that many operations match equally.
    """
    rows = (clauses + weights.whole * whole) / (1 + weights.whole)
    lag = np.maximum(0, whole.max(axis=1, keepdims=True) - rows.max(axis=1, keepdims=True))
    level = _soft_maximum(whole, weights.rivalry) - _soft_maximum(rows, weights.rivalry)
    return np.asarray(rows + level - weights.clause_gap * lag)


def _soft_maximum(rows: Scores, softness: float) -> Scores:
    """Return each row's maximum, raised by the number of scores that lie within about `softness` of it."""
    top = rows.max(axis=1, keepdims=True)
    near_top = np.exp((rows - top) / max(softness, 1e-9)).sum(axis=1, keepdims=True)
    return np.asarray(top + softness * np.log(near_top))
