"""Making the shortlist: duplicates are folded, prerequisites are added, and each entry gets its reason."""

import re
from bisect import insort
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from router.discovery.answers import best_answer
from router.discovery.intent import ParsedNeed
from router.discovery.ranking import Ranking
from router.search.documents import IndexedOperation

_WORTH_SHOWING = 0.15
_PREREQUISITE_COST = 0.1
"""How far a prerequisite ranks below the operation that needs it, at least."""
_VERSION = re.compile(r"\bv([0-9]{1,4})\b", re.IGNORECASE)


@dataclass
class ShortlistEntry:
    """An operation on the shortlist, with the need that it serves and the equivalents folded into it."""

    hit: IndexedOperation
    score: float
    need: ParsedNeed
    alternatives: list[str] = field(default_factory=list)
    feeds: tuple[str, str, str] | None = None
    """For a prerequisite: the operation that needs it, the argument, and the evidence."""


def shortlist(
    ranking: Ranking,
    eligible: Sequence[int],
    producers: Callable[[Sequence[str]], list[IndexedOperation]],
    *,
    limit: int,
) -> list[ShortlistEntry]:
    """Pick up to `limit` entries, best first. The prerequisites of those picked compete for the places left.

    `eligible` holds positions in the pool, best first. `producers` returns the eligible operations among some ids.
    """
    whole = ranking.needs[0]
    waiting = _folded(ranking, eligible, fold=bool(whole.need.text))
    scores = {hit.id: total for hit, total in zip(ranking.pool, whole.total, strict=True)}
    top = float(ranking.merged.max())
    chosen: dict[str, ShortlistEntry] = {}
    while waiting and len(chosen) < limit:
        entry = waiting.pop(0)
        chosen.setdefault(entry.hit.id, entry)
        if entry.feeds or not whole.need.text or whole.need.has_identifier:
            continue
        for need in entry.hit.needs:
            if chosen.keys().isdisjoint(need.producers) and (found := producers(need.producers)):
                producer = max(found, key=lambda hit: scores.get(hit.id, 0))
                lag = (_PREREQUISITE_COST + (top - entry.score) / 2) * (1 - producer.lookup)
                feeds = (entry.hit.id, need.argument, need.evidence)
                prerequisite = ShortlistEntry(producer, entry.score - lag, entry.need, feeds=feeds)
                insort(waiting, prerequisite, key=lambda other: -other.score)
    return list(chosen.values())


def why(entry: ShortlistEntry, required: Mapping[str, list[str]]) -> str:
    """Say in words why the entry is a candidate."""
    parts = [*_evidence(entry), *(f"meets {constraint} {names[0]}" for constraint, names in required.items())]
    if matched := [word for stem, word in entry.need.words.items() if stem in entry.hit.terms]:
        parts.append(f"words: {', '.join(matched[:8])}")
    return "; ".join(parts) or "ranked next, with no word or concept in common"


def _folded(ranking: Ranking, eligible: Sequence[int], *, fold: bool) -> list[ShortlistEntry]:
    """Fold each family into one entry at its best member's position, led by the member that `_precedence` prefers."""
    families: dict[str, list[int]] = {}
    for position in eligible:
        hit = ranking.pool[position]
        families.setdefault(hit.family if fold else hit.id, []).append(position)
    entries = []
    for members in families.values():
        need = ranking.needs[ranking.served[members[0]]].need
        family = [ranking.pool[position] for position in members]
        if len(family) > 1:
            asking = [need] if ranking.listed else [need, ranking.needs[0].need]
            family.sort(key=lambda member: _precedence(member, asking))
        entries.append(
            ShortlistEntry(family[0], float(ranking.merged[members[0]]), need, [member.id for member in family[1:]])
        )
    return entries


def _precedence(hit: IndexedOperation, asking: Sequence[ParsedNeed]) -> tuple[object, ...]:
    """Return a sort key: the provider and the version named, then the customer's, the cheapest, the newest."""
    operation, own = hit.profile.operation, asking[0].customer_apis
    versions = _VERSION.findall(f"{operation.api} {operation.path}")
    return (
        [hit.provider not in need.providers for need in asking],
        set(versions).isdisjoint(_VERSION.findall(asking[-1].text)),
        bool(own) and all(need.contexts.keys().isdisjoint(hit.contexts) for need in asking),
        operation.api not in own,
        hit.preference,
        -max(map(int, versions), default=0),
    )


def _evidence(entry: ShortlistEntry) -> Iterator[str]:
    need, hit, profile = entry.need, entry.hit, entry.hit.profile
    declared = profile.declared
    if entry.feeds:
        consumer, argument, evidence = entry.feeds
        yield f"gives the {argument} that {consumer} requires ({evidence})"
    if hit.uses:
        yield f"a workflow that calls {', '.join(hit.uses[:5])}{' and more' * (len(hit.uses) > 5)}"
    fit, answer = best_answer(need.answers, hit)
    if fit >= _WORTH_SHOWING:
        yield answer
    best = [
        max(((paths[name], name) for name in hit.types if name in paths), key=lambda pair: pair[0].weight)
        for paths in need.topics
        if not paths.keys().isdisjoint(hit.types)
    ]
    for path, name in sorted(best, key=lambda pair: -pair[0].weight)[:2]:
        yield f"{path.text} ← {'delivers' if name in declared.delivers else 'is about (inferred)'}"
    for value in need.values[:3]:
        if value.concept.name in declared.supports + profile.inferred.supports:
            mark = "" if value.concept.name in declared.supports else " (inferred)"
            yield f'"{value.text}" → {value.concept.name} ← supports{mark}'
    yield from (f'"{need.contexts[name]}" → {name} ← its API' for name in hit.contexts if name in need.contexts)
    if hit.provider in need.providers:
        yield f'"{need.providers[hit.provider]}" names its API'
    if profile.operation.api in need.customer_apis:
        yield "its API holds this customer"
