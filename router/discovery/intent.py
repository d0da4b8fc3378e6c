"""Reading an intent: its words, the concepts that it names, and their neighbours in the graph."""

from collections.abc import Iterator
from dataclasses import dataclass

from router.meaning import words
from router.meaning.linker import Linker, Mention
from router.model.vocabulary import Vocabulary


@dataclass(frozen=True)
class Route:
    """A way through the graph from words of the intent to a data type."""

    path: str
    weight: float


@dataclass(frozen=True, kw_only=True)
class Need:
    words: dict[str, str]
    """As the caller wrote them, by stem."""
    routes: dict[str, Route]
    """The best way to each data type."""
    values: list[Mention]
    concepts: tuple[str, ...]


def read_need(text: str, linker: Linker) -> Need:
    mentions = linker.mentions(text)
    labelled = {word for mention in mentions for word in mention.text.split()}
    values = [value for value in linker.values(text) if value.text not in labelled]
    routes: dict[str, Route] = {}
    for mention in mentions:
        if mention.concept.kind == "type":
            for name, route in _routes(mention, linker.vocabulary):
                if name not in routes or route.weight > routes[name].weight:
                    routes[name] = route
    named = [mention for mention in [*mentions, *values] if mention.concept.kind != "action"]
    return Need(
        words={words.stem(word): word for word in words.split(text) if word.lower() not in words.STOP_WORDS},
        routes=routes,
        values=values,
        concepts=tuple(dict.fromkeys(mention.concept.name for mention in named)),
    )


def _routes(mention: Mention, vocabulary: Vocabulary) -> Iterator[tuple[str, Route]]:
    concept = mention.concept
    start = f'"{mention.text}" → {concept.name}'
    yield concept.name, Route(start, mention.strength)
    for relation, names, weight in (
        ("narrower", vocabulary.children(concept.name), 0.3),
        ("broader", vocabulary.ancestors(concept.name)[:1], 0.3),
        ("related", concept.related, 0.25),
    ):
        yield from ((name, Route(f"{start} → {relation} {name}", mention.strength * weight)) for name in names)
