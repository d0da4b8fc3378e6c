"""`find`: ranking proposes an order, and the SPARQL filter decides what is eligible."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from router.discovery.answers import link_by_meaning
from router.discovery.confidence import is_confident
from router.discovery.filtering import Eligibility
from router.discovery.intent import ParsedNeed, clauses, parse_need
from router.discovery.long_tasks import extract_request
from router.discovery.ranking import Ranking, rank
from router.discovery.shortlist import shortlist, why
from router.discovery.weights import WEIGHTS, Weights
from router.discovery.workflows import with_workflows_placed
from router.model.cards import OperationProfile
from router.model.errors import InvalidArguments
from router.model.results import Candidate, Selection
from router.model.vocabulary import Vocabulary
from router.runtime.batches import batches
from router.search.index import SearchView, ranker_name
from router.search.vectors import Floats

_LONGEST_INTENT = 100_000
_MANY_CLAUSES = 3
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
    given = _checked(intent, limit, constrained=bool(eligibility.required))
    texts = [extract_request(text, view.linker) for text in given]
    listed = len(texts) > 1
    needs = [parse_need(text, view) for text in (texts if listed else [*texts, *clauses(texts[0])])]
    query_vectors = _embedded(view, needs, listed=listed)
    answers, query_vectors = link_by_meaning([need.gist for need in needs], query_vectors, view)
    needs = [
        replace(need, answers=found, customer_apis=eligibility.customer_apis)
        for need, found in zip(needs, answers, strict=True)
    ]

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
        entries = shortlist(ranking, eligible, eligibility.among, limit=limit)
    # A caller tells its listed needs apart by their text, so one that was cut down is named in full.
    in_full = {text: " ".join(one.split()) for text, one in zip(texts, given, strict=True)}
    candidates = [
        Candidate(
            operation=entry.hit.profile.operation,
            score=round(entry.score, 3),
            why=why(entry, eligibility.required),
            need=in_full[entry.need.text] if listed else None if entry.need is needs[0] else entry.need.text,
            prerequisite_of=entry.feeds[0] if entry.feeds else None,
            alternatives=tuple(entry.alternatives),
        )
        for entry in entries
    ]
    return Selection(
        candidates=tuple(candidates),
        confident=ranking is not None and is_confident(ranking, eligible),
        concepts=tuple({name: None for need in needs for name in need.concepts}),
        ranker=ranker_name(None if query_vectors is None else view.semantic),
        revision=view.revision.number,
        processes=_processes([entry.hit.profile for entry in entries[:_BEST_FEW]], view.revision.vocabulary),
        explanation=eligibility.explanation() if explain else None,
    )


def check_limit(limit: int) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= _MOST_CANDIDATES:
        raise InvalidArguments(f"`limit` must be from 1 to {_MOST_CANDIDATES}.", hint="Pass a number such as 10.")


def _embedded(view: SearchView, needs: Sequence[ParsedNeed], *, listed: bool) -> Floats | None:
    """Return a vector for each need, from one call of the model, or None if there are no vectors to compare with.

    Embedding takes time for each word. So a sentence of many clauses is not embedded a second time as a whole: its
    vector is the sum of theirs, each weighed by its words.
    """
    if not (view.semantic and view.vectors and needs[0].text):
        return None
    if listed or len(needs) <= _MANY_CLAUSES:
        return view.semantic.embed_intents([need.gist for need in needs])
    parts = view.semantic.embed_intents([need.gist for need in needs[1:]])
    if parts is None:
        return None
    whole = np.average(parts, axis=0, weights=[len(need.words) or 1 for need in needs[1:]])
    return np.vstack([whole / (np.linalg.norm(whole) or 1), parts], dtype=np.float32)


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
    for batch in batches(order, wanted):
        allowed = {hit.id for hit in eligibility.filter([ranking.pool[position] for position in batch])}
        passed += [position for position in batch if ranking.pool[position].id in allowed]
        if len({ranking.pool[position].family for position in passed}) * 2 >= wanted:
            break
    return passed


def _checked(intent: str | Sequence[str], limit: int, *, constrained: bool) -> list[str]:
    """Return the intent's needs. One empty need is allowed if there are constraints."""
    texts = list(intent) if isinstance(intent, list | tuple) else [intent]
    needs = [text.strip() for text in texts if isinstance(text, str) and not _SURROGATE.search(text)]
    if not needs or len(needs) < len(texts) or not (all(needs) or (constrained and len(needs) == 1)):
        raise InvalidArguments("The intent is empty, or not text.", hint="Say in a few words what is needed.")
    if sum(map(len, needs)) > _LONGEST_INTENT or len(needs) > _MOST_NEEDS:
        message = f"An intent has at most {_LONGEST_INTENT:,} characters and {_MOST_NEEDS} needs."
        raise InvalidArguments(message, hint="Send the request without its documents, or split it into several finds.")
    check_limit(limit)
    return needs
