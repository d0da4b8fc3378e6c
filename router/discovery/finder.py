"""`find`: ranking proposes an order, and the SPARQL filter decides what is eligible."""

from collections.abc import Mapping
from datetime import date

from router.discovery import constraints
from router.discovery.intent import Need, read_need
from router.graph import eligibility
from router.model.errors import InvalidArguments
from router.model.results import Candidate, Selection
from router.search import lexical
from router.search.documents import Stored
from router.search.index import View

_LONGEST_INTENT = 4000
_MOST_CANDIDATES = 200


def find(
    view: View,
    intent: str,
    *,
    environment: str,
    today: date,
    limit: int,
    stated: Mapping[str, constraints.Names],
    include_deprecated: bool,
) -> Selection:
    required = constraints.expand(stated, view.revision)
    _check(intent, limit, constrained=bool(required))
    need = read_need(intent, view.linker)
    rules = eligibility.Constraints(
        environment=environment, today=today, required=required, include_deprecated=include_deprecated
    )
    stems, concepts = (
        dict.fromkeys(need.words, 1.0),
        {name: route.weight for name, route in need.routes.items()},
    )

    kept: list[lexical.Hit] = []
    offset, count = 0, limit * 2
    while len(kept) < limit:
        hits = lexical.search(view, stems, concepts, required, offset=offset, count=count)
        left_out = eligibility.ineligible([hit.stored.profile for hit in hits], rules, view.revision.vocabulary)
        kept += [hit for hit in hits if hit.stored.profile.operation.id not in left_out]
        if len(hits) < count:
            break
        offset, count = offset + count, count * 4

    candidates = [
        Candidate(
            operation=hit.stored.profile.operation,
            score=round(hit.score, 3),
            why=_why(hit.stored, need, required),
        )
        for hit in kept[:limit]
    ]
    return Selection(
        candidates=tuple(candidates),
        confident=any(_fits(hit.stored, need) for hit in kept[:3]),
        concepts=need.concepts,
        revision=view.revision.number,
    )


def _check(intent: str, limit: int, *, constrained: bool) -> None:
    if not isinstance(intent, str) or not (intent.strip() or constrained):
        raise InvalidArguments("The intent is empty, or not text.", hint="Say in a few words what is needed.")
    if len(intent) > _LONGEST_INTENT:
        raise InvalidArguments(f"An intent has at most {_LONGEST_INTENT:,} characters.", hint="Say it in fewer words.")
    if not isinstance(limit, int) or not 1 <= limit <= _MOST_CANDIDATES:
        raise InvalidArguments(f"`limit` must be from 1 to {_MOST_CANDIDATES}.", hint="Ask for 10, say.")


def _matched(stored: Stored, need: Need) -> list[str]:
    stems = set(stored.stems.split())
    return [word for stem, word in need.words.items() if stem in stems]


def _fits(stored: Stored, need: Need) -> bool:
    named = any(need.routes[name].weight >= 1 for name in stored.types.keys() & need.routes.keys())
    return named or len(_matched(stored, need)) * 2 >= len(need.words)


def _why(stored: Stored, need: Need, required: Mapping[str, list[str]]) -> str:
    declared, inferred = stored.profile.declared, stored.profile.inferred
    shared = sorted(stored.types.keys() & need.routes.keys(), key=lambda name: (-need.routes[name].weight, name))
    parts = [
        f"{need.routes[name].path} ← {'delivers' if name in declared.delivers else 'is about (inferred)'}"
        for name in shared[:2]
    ]
    for value in need.values:
        if value.concept.name in declared.supports + inferred.supports:
            mark = "" if value.concept.name in declared.supports else " (inferred)"
            parts.append(f'"{value.text}" → {value.concept.name} ← supports{mark}')
    parts += [f"meets {constraint} {names[0]}" for constraint, names in required.items()]
    if matched := _matched(stored, need):
        parts.append(f"words: {', '.join(matched[:8])}")
    return "; ".join(parts)
