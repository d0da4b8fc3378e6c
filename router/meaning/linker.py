"""Finds the vocabulary's labels in a text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from router.meaning import words
from router.model.vocabulary import Concept, Vocabulary

_INFLECTED = 0.6
"""The strength of a match by stem alone, or of an abbreviation out of its capitals."""


@dataclass(frozen=True, slots=True)
class Mention:
    """A concept, and the words that name it."""

    concept: Concept
    text: str
    strength: float
    start: int = 0
    end: int = 0


@dataclass(frozen=True, slots=True)
class _Label:
    concept: Concept
    stems: tuple[str, ...]
    forms: tuple[str, ...]
    abbreviation: bool


class Linker:
    """Matches the longest label first. Articles and possessives may stand inside one."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._labels: dict[tuple[str, ...], list[_Label]] = defaultdict(list)
        self._longest: dict[str, int] = {}
        self._parameters: dict[str, list[str]] = defaultdict(list)
        self._patterns: list[tuple[re.Pattern[str], Concept]] = []
        for concept in vocabulary.concepts.values():
            for label in concept.labels:
                self._add(concept, label)
            for name in concept.parameter_names:
                self._parameters[_parameter_key(name)].append(concept.name)
            if concept.pattern:
                self._patterns.append((re.compile(concept.pattern), concept))

    def mentions(self, text: str) -> list[Mention]:
        """Every label in the text. One that lies within a longer label of its own kind is left out."""
        found: list[Mention] = []
        written = _significant(words.split(text))
        stems = tuple(map(words.stem, written))
        reached: dict[str, int] = {}
        for start, first in enumerate(stems):
            for end in range(min(len(stems), start + self._longest.get(first, 0)), start, -1):
                if labels := self._labels.get(stems[start:end]):
                    fresh = [label for label in labels if reached.get(label.concept.kind, 0) < end]
                    for mention in _best(fresh, written[start:end], start):
                        found.append(mention)
                        reached[mention.concept.kind] = end
        return found

    def input_types(self, parameter: str) -> Sequence[str]:
        """The input types that a parameter of this name usually has."""
        return self._parameters.get(_parameter_key(parameter), ())

    def values(self, text: str) -> list[Mention]:
        """The tokens whose shape shows their type, such as an account number."""
        found = []
        for token in dict.fromkeys(re.sub(r"['\u2019]s$", "", one.strip("\"'()[],;:?!.")) for one in text.split()):
            fitting = [concept for pattern, concept in self._patterns if pattern.fullmatch(token[:100])]
            if fitting and token.lower() not in words.STOP_WORDS:
                # The longer pattern is taken to be the more specific: a list of codes before "any capitals".
                concept = max(fitting, key=lambda one: len(one.pattern or ""))
                found.append(Mention(concept, token, 1.0))
        return found

    def _add(self, concept: Concept, label: str) -> None:
        written = _significant(words.split(label))
        if not written:
            return
        stems = tuple(map(words.stem, written))
        abbreviation = len(written) == 1 and written[0].isupper() and len(written[0]) <= 3
        self._labels[stems].append(_Label(concept, stems, tuple(map(words.singular, written)), abbreviation))
        self._longest[stems[0]] = max(self._longest.get(stems[0], 0), len(stems))


def _significant(written: list[str]) -> list[str]:
    return [word for word in written if word.lower() not in words.DETERMINERS]


def _best(labels: list[_Label], written: list[str], start: int) -> list[Mention]:
    """Of the labels that share these stems, those that fit the words best, for each kind of concept."""
    forms, lower = tuple(map(words.singular, written)), written[0].lower()
    strengths: dict[str, tuple[Concept, float]] = {}
    for label in labels:
        strength = 1.0 if label.forms == forms or len(forms) > 1 else _INFLECTED
        if label.abbreviation and not written[0].removesuffix("s").isupper():
            strength = 0 if lower in words.STOP_WORDS or label.forms != forms else _INFLECTED
        if strength > strengths.get(label.concept.name, (None, 0))[1]:
            strengths[label.concept.name] = label.concept, strength
    exact = {concept.kind for concept, strength in strengths.values() if strength == 1}
    return [
        Mention(concept, " ".join(written), strength, start, start + len(written))
        for concept, strength in strengths.values()
        if strength == 1 or concept.kind not in exact
    ]


def _parameter_key(name: str) -> str:
    return words.singular(re.sub(r"[\W_]+", "", name))
