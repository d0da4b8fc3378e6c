"""`find`: ranking proposes an order, and the SPARQL filter decides what is eligible."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from router.discovery.answers import link_by_meaning
from router.discovery.filtering import Eligibility
from router.discovery.intent import clauses, parse_need
from router.discovery.ranking import Ranking, is_confident, rank
from router.discovery.shortlist import shortlist, why
from router.discovery.weights import WEIGHTS, Weights
from router.discovery.workflows import with_workflows_placed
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
    eligibility: Eligibility,
    *,
    limit: int,
    explain: bool,
    weights: Weights = WEIGHTS,
) -> Selection:
    """Return the operations that best fit an intent: parse it, rank, filter, and make the shortlist."""
    texts = _checked(intent, limit, constrained=bool(eligibility.required))
    listed = len(texts) > 1
    needs = [parse_need(text, view, weights) for text in (texts if listed else [*texts, *clauses(texts[0])])]
    if eligibility.customer_apis:
        needs = [replace(need, customer_apis=eligibility.customer_apis) for need in needs]
    query_vectors = None
    if view.semantic and view.vectors and texts[0] and weights.vectors:
        query_vectors = view.semantic.embed_intents([need.gist for need in needs])
    if weights.meaning:
        answers, query_vectors = link_by_meaning([need.gist for need in needs], query_vectors, view)
        needs = [replace(need, answers=found) for need, found in zip(needs, answers, strict=True)]

    # Search ever more widely, until enough distinct operations pass the filter or there are no more.
    width = max(_WIDTH, limit * 2)
    wanted = max(limit, len(needs)) * 3
    while True:
        ranking = rank(view, needs, query_vectors, eligibility, listed=listed, width=width, weights=weights)
        ranking = ranking and with_workflows_placed(ranking)
        eligible = _eligible(ranking, eligibility, wanted) if ranking else []
        if ranking is None or ranking.exhausted or len({ranking.pool[at].family for at in eligible}) >= limit:
            break
        width, wanted = width * 4, wanted * 4

    if explain and eligibility.required and texts[0]:
        # The word index leaves out what misses a constraint before the filter can say so.
        eligibility.filter([hit for need in needs for hit in view.lexical.best(need.rarities, {}, {}, limit)])
    entries = []
    if ranking and eligible:
        entries = shortlist(ranking, eligible, eligibility.among, limit=limit, weights=weights)
    candidates = [
        Candidate(
            operation=entry.hit.profile.operation,
            score=round(entry.score, 3),
            why=why(entry, eligibility.required),
            need=entry.need.text if listed or entry.need is not needs[0] else None,
            prerequisite_of=entry.feeds[0] if entry.feeds else None,
            alternatives=tuple(entry.alternatives),
        )
        for entry in entries
    ]
    return Selection(
        candidates=tuple(candidates),
        confident=ranking is not None and is_confident(ranking, eligible, listed=listed),
        concepts=tuple({name: None for need in needs for name in need.concepts}),
        ranker=ranker_name(None if query_vectors is None else view.semantic),
        revision=view.revision.number,
        processes=_processes([entry.hit.profile for entry in entries[:_BEST_FEW]], view.revision.vocabulary),
        explanation=eligibility.explanation() if explain else None,
    )


def check_limit(limit: int) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= _MOST_CANDIDATES:
        raise InvalidArguments(f"`limit` must be from 1 to {_MOST_CANDIDATES}.", hint="Pass a number such as 10.")


def _processes(profiles: Sequence[OperationProfile], vocabulary: Vocabulary) -> tuple[str, ...]:
    """Name the ontology's business processes in which these operations deliver a step."""
    types = {name for profile in profiles for name in profile.declared.delivers or profile.inferred.delivers}
    return tuple(
        str(process)
        for process in vocabulary.processes.values()
        if any(not types.isdisjoint(vocabulary.family(stage)) for stage in process.steps)
    )


def _eligible(ranking: Ranking, eligibility: Eligibility, wanted: int) -> list[int]:
    """Return the best positions in the pool that pass the filter, filtering in batches until there are enough."""
    order = np.argsort(-ranking.merged, kind="stable").tolist()
    passed: list[int] = []
    for start in range(0, len(order), wanted):
        batch = order[start : start + wanted]
        allowed = {hit.id for hit in eligibility.filter([ranking.pool[position] for position in batch])}
        passed += [position for position in batch if ranking.pool[position].id in allowed]
        if len({ranking.pool[position].family for position in passed}) * 2 >= wanted:
            break
    return passed


def _checked(intent: str | Sequence[str], limit: int, *, constrained: bool) -> list[str]:
    """Return the intent's needs with their spacing tidied. One empty need is allowed if there are constraints."""
    texts = list(intent) if isinstance(intent, list | tuple) else [intent]
    needs = [" ".join(text.split()) for text in texts if isinstance(text, str) and not _SURROGATE.search(text)]
    if not needs or len(needs) < len(texts) or not (all(needs) or (constrained and len(needs) == 1)):
        raise InvalidArguments("The intent is empty, or not text.", hint="Say in a few words what is needed.")
    if sum(map(len, needs)) > _LONGEST_INTENT or len(needs) > _MOST_NEEDS:
        message = f"An intent has at most {_LONGEST_INTENT:,} characters and {_MOST_NEEDS} needs."
        raise InvalidArguments(message, hint="Say it in fewer words.")
    check_limit(limit)
    return needs
