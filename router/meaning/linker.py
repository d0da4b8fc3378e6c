"""Finds the vocabulary's labels in a text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress, count
from typing import TYPE_CHECKING

from msgspec import Struct

from router.catalog import Revision
from router.meaning import words
from router.model.vocabulary import Concept, Vocabulary

if TYPE_CHECKING:
    from router.meaning.phrases import Phrasebook

_INFLECTED = 0.6
"""The strength of a match by stem alone, or of an abbreviation out of its capitals."""
_SCATTER_WINDOW = 5
"""The words of a label count in any order if they lie within this many words."""


class Mention(Struct, frozen=True):
    """A concept, and the words that name it."""

    concept: Concept
    text: str
    strength: float
    start: int = 0
    end: int = 0


@dataclass(frozen=True, slots=True)
class _Label:
    concept: Concept
    forms: tuple[str, ...]
    abbreviation: bool


@dataclass(slots=True)
class _Node:
    """A node of the trie of labels: the labels that end here, and the stems that may come next."""

    labels: list[_Label] = field(default_factory=list)
    following: dict[str, "_Node"] = field(default_factory=dict)

    def at(self, stems: Iterable[str]) -> "_Node":
        node = self
        for stem in stems:
            node = node.following.get(stem) or node.following.setdefault(stem, _Node())
        return node


class Linker:
    """Links the words of a text to concepts. The longest label wins, and articles may stand inside a label."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._tree = _Node()
        self._parameters: dict[str, list[str]] = defaultdict(list)
        self._actions = _typical_actions(vocabulary)
        self._patterns: list[tuple[re.Pattern[str], Concept]] = []
        self._spellings: dict[str, set[str]] = defaultdict(set)
        self._unordered_labels: dict[str, list[tuple[frozenset[str], Concept]]] = defaultdict(list)
        self._stems: set[str] = set()
        self._related: dict[str, set[str]] = defaultdict(set)
        self._fitting = lru_cache(maxsize=50_000)(self._fit)
        self.spec_mentions = lru_cache(maxsize=20_000)(self.mentions)
        """`mentions` for the text of specs, whose tags, paths and titles recur. The list must not be changed."""
        for concept in vocabulary.concepts.values():
            for other in concept.related:
                self._related[other].add(concept.name)
                self._related[concept.name].add(other)
            for label in concept.labels:
                self._add(concept, label)
            for name in concept.parameter_names:
                self._parameters[_parameter_key(name)].append(concept.name)
            if concept.pattern:
                self._patterns.append((re.compile(concept.pattern), concept))

    @cached_property
    def phrasebook(self) -> "Phrasebook":
        """The example phrases. Only search reads them, so tagging does not pay for importing numpy."""
        from router.meaning.phrases import Phrasebook

        return Phrasebook(self.vocabulary)

    def mentions(self, text: str) -> list[Mention]:
        """Find every label in the text, except one that lies within a longer label of the same kind."""
        found: list[Mention] = []
        stems, written = words.significant_stems(text), tuple(words.significant(text))
        reached: dict[str, int] = {}
        for start in compress(count(), map(self._tree.following.__contains__, stems)):
            node, ends = self._tree, []
            for end in range(start + 1, len(stems) + 1):
                if (following := node.following.get(stems[end - 1])) is None:
                    break
                if (node := following).labels:
                    ends.append(end)
            for end in reversed(ends):
                label, fitting = self._fitting(written[start:end])
                for concept, strength in [fit for fit in fitting if reached.get(fit[0].kind, 0) < end]:
                    found.append(Mention(concept, label, strength, start, end))
                    reached[concept.kind] = end
        return found

    def scattered(self, text: str) -> list[Mention]:
        """Find the data types whose label's words stand near one another in the text, in any order."""
        meant = [
            (place, word) for place, word in enumerate(words.significant(text)) if word.lower() not in words.STOP_WORDS
        ]
        stems = [words.stem(word) for _, word in meant]
        found = {}
        for first, stem in enumerate(stems):
            window = stems[first : first + _SCATTER_WINDOW]
            for wanted, concept in self._unordered_labels.get(stem, ()):
                if wanted.issubset(window) and concept.name not in found:
                    last = first + max(map(window.index, wanted))
                    text = " … ".join(word for _, word in meant[first : last + 1] if words.stem(word) in wanted)
                    found[concept.name] = Mention(concept, text, 1.0, meant[first][0], meant[last][0] + 1)
        return list(found.values())

    def related(self, name: str) -> list[str]:
        """Return the concepts that are related to this one, in either direction."""
        return sorted(self._related.get(name, ()))

    def action_of(self, method: str) -> str | None:
        """Return a method's typical action: of those that list it earliest, the one with the most labels."""
        return self._actions.get(method)

    def knows(self, stem: str) -> bool:
        return stem in self._stems

    def respelt(self, word: str) -> str | None:
        """Return the word of a label that is one typing error away from this word."""
        return min(
            (known for known in self._spellings.get(word[0], ()) if words.one_typo_apart(word, known)), default=None
        )

    def input_types(self, parameter: str) -> Sequence[str]:
        """Return the input types that a parameter of this name usually has."""
        return self._parameters.get(_parameter_key(parameter), ())

    def values(self, text: str) -> list[Mention]:
        """Find the tokens whose shape shows their type, such as an account number."""
        found = []
        for token in dict.fromkeys(re.sub(r"['\u2019]s$", "", piece.strip("\"'()[],;:?!.")) for piece in text.split()):
            fitting = [concept for pattern, concept in self._patterns if pattern.fullmatch(token[:100])]
            if fitting and token.lower() not in words.STOP_WORDS:
                # The longer pattern is taken to be the more specific: a list of codes before "any capitals".
                concept = max(fitting, key=lambda fit: len(fit.pattern or ""))
                found.append(Mention(concept, token, 1.0))
        return found

    def _add(self, concept: Concept, label: str) -> None:
        written = words.significant(label)
        if not written:
            return
        stems = tuple(map(words.stem, written))
        self._stems.update(stems)
        bag = frozenset(stem for stem, word in zip(stems, written, strict=True) if word.lower() not in words.STOP_WORDS)
        if len(bag) > 1 and concept.kind == "type":
            for stem in bag:
                self._unordered_labels[stem].append((bag, concept))
        for word in written:
            self._spellings[word[0].lower()].add(word.lower())
        abbreviation = len(written) == 1 and written[0].isupper() and len(written[0]) <= 3
        self._tree.at(stems).labels.append(_Label(concept, tuple(map(words.singular, written)), abbreviation))

    def _fit(self, written: tuple[str, ...]) -> tuple[str, list[tuple[Concept, float]]]:
        return " ".join(written), _best(self._tree.at(map(words.stem, written)).labels, written)


_LINKERS: dict[str, Linker] = {}


def linker_for(revision: Revision) -> Linker:
    """Return the revision's linker, cached by the vocabulary's hash since thousands of labels are slow to read."""
    linker = _LINKERS.get(revision.vocabulary_hash)
    if linker is None:
        if len(_LINKERS) >= 4:
            _LINKERS.clear()
        linker = _LINKERS[revision.vocabulary_hash] = Linker(revision.vocabulary)
    return linker


def _typical_actions(vocabulary: Vocabulary) -> dict[str, str]:
    actions = [concept for concept in vocabulary.concepts.values() if concept.kind == "action"]
    listed = [(place, concept, method) for concept in actions for place, method in enumerate(concept.methods)]
    typical: dict[str, str] = {}
    for _, action, method in sorted(listed, key=lambda entry: (entry[0], -len(entry[1].labels))):
        typical.setdefault(method, action.name)
    return typical


def _best(labels: list[_Label], written: Sequence[str]) -> list[tuple[Concept, float]]:
    """Of the labels that share these stems, return those that fit the words best, for each kind of concept."""
    forms, lower = tuple(map(words.singular, written)), written[0].lower()
    strengths: dict[str, tuple[Concept, float]] = {}
    for label in labels:
        strength = 1.0
        if len(forms) == 1 and label.forms != forms:
            # A stem alone also joins `custom` to `customer`, so only a verb's endings are overlooked.
            inflected = lower.endswith(("ed", "ing", "ize", "ization")) and not label.forms[0].endswith(("er", "or"))
            strength = _INFLECTED if inflected else 0
        if label.abbreviation and not written[0].removesuffix("s").isupper():
            strength = 0 if lower in words.STOP_WORDS or label.forms != forms else _INFLECTED
        if strength > strengths.get(label.concept.name, (None, 0))[1]:
            strengths[label.concept.name] = label.concept, strength
    exact = {concept.kind for concept, strength in strengths.values() if strength == 1}
    return [
        (concept, strength) for concept, strength in strengths.values() if strength == 1 or concept.kind not in exact
    ]


@lru_cache(maxsize=50_000)
def _parameter_key(name: str) -> str:
    return words.singular(re.sub(r"[\W_]+", "", name))
