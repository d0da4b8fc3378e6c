"""Gathering a pool of operations for an intent, and ordering it over all of the intent's needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from router.discovery.gate import EligibilityFilter
from router.discovery.intent import Reading
from router.discovery.scoring import Scored, Scores, score
from router.discovery.weights import Weights
from router.search.documents import Stored
from router.search.index import View
from router.search.vectors import Floats


@dataclass(frozen=True, kw_only=True)
class Ranking:
    pool: list[Stored]
    needs: list[Scored]
    """For one sentence: the whole, then its clauses. For a list: its items."""
    listed: bool
    merged: Scores
    served: list[int]
    """For each operation, the need that it scores best for."""
    exhausted: bool
    """True if a wider search would bring nothing more."""


def rank(
    view: View,
    needs: Sequence[Reading],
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
    view: View,
    needs: Sequence[Reading],
    queries: Floats | None,
    required: Mapping[str, Sequence[str]],
    width: int,
    *,
    padded: bool,
) -> tuple[list[Stored], bool]:
    """Within facets, the index also gives what matches nothing. That is kept if `padded`, or for vectors to score."""
    lexicon, found, exhausted = view.lexicon, [], True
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


def _matches(stored: Stored, need: Reading, types: Mapping[str, float]) -> bool:
    return not (stored.terms.keys().isdisjoint(need.rarities) and stored.types.keys().isdisjoint(types))


def _level(scored: Sequence[Scored]) -> Scores:
    """Needs that were listed are equal: each one's best comes first. Behind it, a weak need stays weak."""
    top = max(one.total.max() for one in scored)
    rows = np.array([one.total + (top - one.total.max()) / 2 for one in scored])
    for row, one in zip(rows, scored, strict=True):
        if one.similarity is not None or one.by_word.any() or one.by_concepts.any():
            row[row.argmax()] = top + 1e-4
    return rows


def _below_whole(scored: Sequence[Scored], weights: Weights) -> Scores:
    """A clause is only perhaps a need, so its best starts below the whole's, the more so the weaker it is."""
    whole, top = scored[0].total, scored[0].total.max()
    rows = [whole]
    for clause in scored[1:]:
        row = (clause.total + weights.whole * whole) / (1 + weights.whole)
        cost = weights.clause_cost + weights.one_word_cost * (len(clause.need.words) < 2)
        rows.append(row - row.max() + top - cost - weights.clause_gap * max(0, top - row.max()))
    return np.array(rows)
