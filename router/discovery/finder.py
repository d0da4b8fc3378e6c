"""`find`: ranking proposes an order, and the SPARQL filter decides what is eligible."""

import re
from collections.abc import Sequence

import numpy as np

from router.discovery.filtering import EligibilityFilter
from router.discovery.intent import clauses, parse_need
from router.discovery.ranking import Ranking, is_confident, rank
from router.discovery.shortlist import shortlist, why
from router.discovery.weights import WEIGHTS, Weights
from router.model.cards import OperationProfile
from router.model.errors import InvalidArguments
from router.model.results import Candidate, Selection
from router.model.vocabulary import Vocabulary
from router.search.index import SearchView, ranker_name

_LONGEST_INTENT = 4000
_MOST_NEEDS = 20
_MOST_CANDIDATES = 200
_WIDTH = 40
_BEST_FEW = 3
_SURROGATE = re.compile("[\ud800-\udfff]")


def find(
    view: SearchView,
    intent: str | Sequence[str],
    gate: EligibilityFilter,
    *,
    limit: int,
    explain: bool,
    weights: Weights = WEIGHTS,
) -> Selection:
    texts = _checked(intent, limit, constrained=bool(gate.required))
    listed = len(texts) > 1
    needs = [parse_need(text, view, weights) for text in (texts if listed else [*texts, *clauses(texts[0])])]
    queries = None
    if view.semantic and view.vectors and texts[0] and weights.vectors:
        queries = view.semantic.embed_intents([need.gist for need in needs])

    width, wanted = max(_WIDTH, limit * 2), max(limit, len(needs)) * 3
    while True:
        ranking = rank(view, needs, queries, gate, listed=listed, width=width, weights=weights)
        eligible = _eligible(ranking, gate, wanted) if ranking else []
        if ranking is None or ranking.exhausted or len({ranking.pool[one].kin for one in eligible}) >= limit:
            break
        width, wanted = width * 4, wanted * 4

    if explain and gate.required and texts[0]:
        # The word index leaves out what misses a constraint before the filter can say so.
        gate.filter([one for need in needs for one in view.lexical.best(need.rarities, {}, {}, limit)])
    candidates, profiles = [], []
    for choice in (
        shortlist(ranking, eligible, gate.among, limit=limit, weights=weights) if ranking and eligible else ()
    ):
        profile = choice.stored.profile
        profiles.append(profile)
        candidates.append(
            Candidate(
                operation=profile.operation,
                score=round(choice.score, 3),
                why=why(choice, profile, gate.required),
                need=choice.need.text if listed or choice.need is not needs[0] else None,
                prerequisite_of=choice.feeds[0] if choice.feeds else None,
                alternatives=tuple(choice.alternatives),
            )
        )
    return Selection(
        candidates=tuple(candidates),
        confident=ranking is not None and is_confident(ranking, eligible, listed=listed),
        concepts=tuple({name: None for need in needs for name in need.concepts}),
        ranker=ranker_name(None if queries is None else view.semantic),
        revision=view.revision.number,
        processes=_processes(profiles[:_BEST_FEW], view.revision.vocabulary),
        explanation=gate.explanation() if explain else None,
    )


def check_limit(limit: int) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= _MOST_CANDIDATES:
        raise InvalidArguments(f"`limit` must be from 1 to {_MOST_CANDIDATES}.", hint="Ask for 10, say.")


def _processes(profiles: Sequence[OperationProfile], vocabulary: Vocabulary) -> tuple[str, ...]:
    types = {name for one in profiles for name in one.declared.delivers or one.inferred.delivers}
    return tuple(
        str(process)
        for process in vocabulary.processes.values()
        if any(not types.isdisjoint(vocabulary.family(stage)) for stage in process.steps)
    )


def _eligible(ranking: Ranking, gate: EligibilityFilter, wanted: int) -> list[int]:
    """The best positions in the pool that pass the filter, which sees no more of them than it must."""
    order = np.argsort(-ranking.merged, kind="stable").tolist()
    passed: list[int] = []
    for start in range(0, len(order), wanted):
        batch = order[start : start + wanted]
        allowed = {one.id for one in gate.filter([ranking.pool[position] for position in batch])}
        passed += [position for position in batch if ranking.pool[position].id in allowed]
        if len({ranking.pool[position].kin for position in passed}) * 2 >= wanted:
            break
    return passed


def _checked(intent: str | Sequence[str], limit: int, *, constrained: bool) -> list[str]:
    texts = list(intent) if isinstance(intent, list | tuple) else [intent]
    needs = [" ".join(text.split()) for text in texts if isinstance(text, str) and not _SURROGATE.search(text)]
    if not needs or len(needs) < len(texts) or not (all(needs) or (constrained and len(needs) == 1)):
        raise InvalidArguments("The intent is empty, or not text.", hint="Say in a few words what is needed.")
    if sum(map(len, needs)) > _LONGEST_INTENT or len(needs) > _MOST_NEEDS:
        message = f"An intent has at most {_LONGEST_INTENT:,} characters and {_MOST_NEEDS} needs."
        raise InvalidArguments(message, hint="Say it in fewer words.")
    check_limit(limit)
    return needs
