"""Why an operation is a candidate, in words."""

from collections.abc import Iterator, Mapping

from router.discovery.choosing import Choice
from router.model.cards import Profile


def why(choice: Choice, profile: Profile, required: Mapping[str, list[str]]) -> str:
    parts = [*_paths(choice, profile), *(f"meets {constraint} {names[0]}" for constraint, names in required.items())]
    if matched := [word for stem, word in choice.need.words.items() if stem in choice.stored.terms]:
        parts.append(f"words: {', '.join(matched[:8])}")
    return "; ".join(parts) or "ranked next, with no word or concept in common"


def _paths(choice: Choice, profile: Profile) -> Iterator[str]:
    need, stored, declared = choice.need, choice.stored, profile.declared
    if choice.feeds:
        consumer, argument, evidence = choice.feeds
        yield f"gives the {argument} that {consumer} requires ({evidence})"
    best = [
        max(((routes[name], name) for name in stored.types if name in routes), key=lambda pair: pair[0].weight)
        for routes in need.topics
        if not routes.keys().isdisjoint(stored.types)
    ]
    for route, name in sorted(best, key=lambda pair: -pair[0].weight)[:2]:
        yield f"{route.path} ← {'delivers' if name in declared.delivers else 'is about (inferred)'}"
    for value in need.values[:3]:
        if value.concept.name in declared.supports + profile.inferred.supports:
            mark = "" if value.concept.name in declared.supports else " (inferred)"
            yield f'"{value.text}" → {value.concept.name} ← supports{mark}'
    yield from (f'"{need.contexts[name]}" → {name} ← its API' for name in stored.contexts if name in need.contexts)
    if stored.provider in need.providers:
        yield f'"{need.providers[stored.provider]}" names its API'
