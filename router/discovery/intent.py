"""Parsing an intent: its clauses, its words, the concepts that it names, and their neighbours in the ontology."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from router.discovery.answers import Answers
from router.meaning import words
from router.meaning.linker import Linker, Mention
from router.meaning.tagging import requested_actions
from router.search.index import SearchView

_MOST_CLAUSES = 12
_PHRASE_BOOST = 1.7
"""A label of several words is surer than one word."""
_INDIRECT = 0.4
"""The strength of a neighbour in the ontology, or of a label whose words stand apart."""
_READS_BY_DEFAULT = 0.5
"""How surely a need that names no action, such as "invoice by number", asks to read."""
_QUOTED_OR_BRACKETED = re.compile(r'"[^"]*"|\([^)]*\)')
_BREAK = re.compile(
    r"(?<=[a-z\"')\d][.?!;])\s+|[;:]\s+|,\s+(?:and\s+|then\s+)*"
    r"|\s+(?:and then|and also|as well as|and|then|also|plus|while)\s+"
)
_IDENTIFIER = re.compile(r"\b(?=\S{0,40}\d)(?=\S{0,40}[A-Za-z])\S{6,}|\b\d{6,}")
_PROPER_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+){2,4}")
_CAPITALISED = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")


@dataclass(frozen=True, slots=True)
class TypePath:
    """A path through the ontology from words of the intent to a data type."""

    text: str
    weight: float
    """The strength of the path, times the rarity of the type."""
    direct: bool


@dataclass(frozen=True, kw_only=True)
class ParsedNeed:
    """One need of an intent, parsed into the signals that ranking scores."""

    text: str
    gist: str
    """The text without identifiers and figures, which would only blur its embedding."""
    words: dict[str, str]
    """The words as the caller wrote them, by stem."""
    rarities: dict[str, float]
    """The inverse document frequency of each stem that the catalog has."""
    topics: list[dict[str, TypePath]]
    """For each phrase that names data types, the paths to those that the catalog has."""
    absent: bool
    """True if it names a type that no operation is about."""
    values: list[Mention]
    contexts: dict[str, str]
    """The context concepts that it names, each with the words that name it."""
    providers: dict[str, str]
    """By stem, the words that may name an API, since the vocabulary lacks them."""
    action: str | None
    reads: float
    """From 1 if it asks only to read, to -1 if only to change something."""
    has_name: bool
    has_identifier: bool
    concepts: tuple[str, ...]
    customer_apis: frozenset[str] = frozenset()
    """The APIs that hold the caller's customer."""
    answers: Answers = field(default_factory=dict)
    """What answers the situations and data types that it resembles in meaning."""


def clauses(text: str) -> list[str]:
    """Split a sentence into the parts that may be needs of their own. Return none if it has only one part."""
    whole = _QUOTED_OR_BRACKETED.sub(lambda found: re.sub(r"[.,;:?!]| and ", " ", found[0]), text)
    parts = [part.strip(" .?!,") for part in _BREAK.split(whole)]
    sizes = {part: sum(not term.isdigit() for term in words.terms(_without_figures(part, set()))) for part in parts}
    # A long intent loses its shortest fragments, and not its end.
    kept = sorted(filter(sizes.get, sizes), key=lambda part: -sizes[part])[:_MOST_CLAUSES]
    return [part for part in sizes if part in kept] if len(kept) > 1 else []


def parse_need(text: str, view: SearchView) -> ParsedNeed:
    """Correct the text's spelling, link it to concepts, and look up how rare its words are in the catalog."""
    linker, lexical = view.linker, view.lexical

    def unknown(word: str) -> bool:
        return not linker.knows(words.stem(word)) and not lexical.word_count(words.stem(word))

    spelt = re.sub(r"\b[a-z]{6,30}\b", lambda word: (unknown(word[0]) and linker.respelt(word[0])) or word[0], text)
    mentions = linker.mentions(spelt)
    labelled = {word for mention in mentions for word in mention.text.split()}
    values = [value for value in linker.values(spelt) if value.text not in labelled]
    gist = _without_figures(spelt, labelled) or spelt
    meant = [word for word in words.split(gist) if word.lower() not in words.STOP_WORDS]
    stems = {words.stem(word): word for word in [word for word in meant if not word.isdigit()] or meant}
    scattered = [replace(mention, strength=_INDIRECT) for mention in linker.scattered(spelt)]
    actions = requested_actions(mentions)
    effects = {action.effect for action in actions}
    reads = 1.0 if text.endswith("?") else _READS_BY_DEFAULT
    if actions:
        reads = (1 if actions[0].effect == "read" else -1) / len(effects)
    return ParsedNeed(
        text=text,
        gist=gist,
        words=stems,
        rarities={stem: lexical.rarity(count) for stem in stems if (count := lexical.word_count(stem))},
        topics=list(_topics(mentions + scattered, view)),
        absent=any(map(_is_absent, _topics(mentions, view))),
        values=values,
        contexts={mention.concept.name: mention.text for mention in mentions if mention.concept.kind == "context"},
        providers={stem: word for stem, word in (_joined(text) | stems).items() if not linker.knows(stem)},
        action=actions[0].name if actions and actions[0].effect != "read" else None,
        reads=reads,
        has_name=any(map(unknown, _CAPITALISED.findall(text))),
        has_identifier=bool(_IDENTIFIER.search(text)),
        concepts=tuple(
            {mention.concept.name: None for mention in [*mentions, *values] if mention.concept.kind != "action"}
        ),
    )


def _joined(text: str) -> dict[str, str]:
    """Return the pairs of words run together and the initials of names, since APIs are often named that way."""
    found = {words.stem(first + second): f"{first} {second}" for first, second in pairwise(words.split(text))}
    return found | {"".join(word[0] for word in name.lower().split()): name for name in _PROPER_NAME.findall(text)}


def _is_absent(paths: dict[str, TypePath]) -> bool:
    return not any(path.direct for path in paths.values())


def _without_figures(text: str, labelled: set[str]) -> str:
    def is_figure(token: str) -> bool:
        return (
            len(token.strip("\"'()[],;:?!.")) >= 5
            and any(map(str.isdigit, token))
            and not set(words.split(token)) <= labelled
        )

    return " ".join(token for token in text.split() if not is_figure(token))


def _topics(mentions: list[Mention], view: SearchView) -> Iterator[dict[str, TypePath]]:
    """An ambiguous phrase is one topic, so that an operation gains from only one of its meanings."""
    by_span: dict[tuple[int, int], dict[str, TypePath]] = {}
    seen = set()
    for mention in mentions:
        if mention.concept.kind == "type" and mention.concept.name not in seen:
            seen.add(mention.concept.name)
            paths = by_span.setdefault((mention.start, mention.end), {})
            own = view.lexical.type_count(mention.concept.name)
            strength = mention.strength * (_PHRASE_BOOST if mention.end - mention.start > 1 else 1)
            for name, path_text, share in _neighbours(mention, view.linker):
                if count := view.lexical.type_count(name):
                    weight = strength * share * view.lexical.rarity(max(count, own))
                    if name not in paths or weight > paths[name].weight:
                        paths[name] = TypePath(path_text, weight, name == mention.concept.name)
    return iter(by_span.values())


def _neighbours(mention: Mention, linker: Linker) -> Iterator[tuple[str, str, float]]:
    name, vocabulary = mention.concept.name, linker.vocabulary
    start = f'"{mention.text}" → {name}'
    yield name, start, 1.0
    for relation, others in (
        ("narrower", vocabulary.family(name)[1:]),
        ("broader", vocabulary.ancestors(name)[:1]),
        ("related", linker.related(name)),
    ):
        yield from ((other, f"{start} → {relation} {other}", _INDIRECT) for other in others)
