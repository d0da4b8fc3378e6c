"""Links a text to situations and data types by its similarity to their example phrases."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from router.meaning import words
from router.model.vocabulary import Answer, Situation, Vocabulary

_LOW_SIMILARITY = 0.32
_HIGH_SIMILARITY = 0.62
"""A link's strength rises from nothing to full between these two similarities."""
_FALLOFF = 0.08
"""A meaning that is this much less similar than the best keeps about a third of its strength."""
_WEAKEST = 0.1
_MOST_MEANINGS = 3
_PHRASES_JUDGED = 12
_FEWEST_SHARED = 2


@dataclass(frozen=True, slots=True)
class Meaning:
    """What a text seems to be about, with the example phrase that shows it and a strength from 0 to 1."""

    situation: Situation
    phrase: str
    strength: float


class Phrasebook:
    """The vocabulary's example phrases. A data type's own phrases count as a situation that the type answers."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        described = [
            Situation(name=concept.name, phrases=concept.phrases, answers=(Answer(types=(concept.name,)),))
            for concept in vocabulary.concepts.values()
            if concept.phrases
        ]
        situations = [*vocabulary.situations, *described]
        self.phrases: list[str] = []
        self._owners: list[tuple[Situation, range]] = []
        """For each phrase, its situation and the rows of all that situation's phrases."""
        for situation in situations:
            own = range(len(self.phrases), len(self.phrases) + len(situation.phrases))
            self.phrases += situation.phrases
            self._owners += [(situation, own)] * len(own)
        self.remedies = sorted({situation.remedy for situation in situations if situation.remedy})
        self.types = {name for situation in situations for answer in situation.answers for name in answer.types}
        stems = [set(words.terms(phrase)) for phrase in self.phrases]
        rows: dict[str, list[int]] = defaultdict(list)
        for row, phrase in enumerate(stems):
            for stem in phrase:
                rows[stem].append(row)
        self._rows = dict(rows)
        self._rarities = {stem: float(np.log(1 + len(stems) / len(found))) for stem, found in rows.items()}
        self._totals = np.array([sum(map(self._rarities.__getitem__, phrase)) or 1 for phrase in stems])

    def by_similarity(self, similarities: NDArray[np.float32]) -> list[Meaning]:
        """Link a text, given the cosine of its embedding with each phrase's.

        Models differ in how near they put unrelated texts, so similarity is measured from the median phrase.
        """
        usual = float(np.median(similarities))
        return self._best((similarities.astype(np.float64) - usual) / max(1 - usual, 1e-3), nearest=3)

    def by_words(self, text: str) -> list[Meaning]:
        """Link a text with no model, by the share of its words and a phrase's that they have in common."""
        stems, shared, counts = set(words.terms(text)), np.zeros(len(self.phrases)), np.zeros(len(self.phrases))
        for stem in stems & self._rows.keys():
            shared[self._rows[stem]] += self._rarities[stem]
            counts[self._rows[stem]] += 1
        rarest = max(self._rarities.values(), default=1)
        total = sum(self._rarities.get(stem, rarest) for stem in stems)
        return self._best(np.where(counts >= _FEWEST_SHARED, 2 * shared / (self._totals + total), 0), nearest=1)

    def _best(self, similarity: NDArray[np.float64], *, nearest: int) -> list[Meaning]:
        """Judge each situation half by its best phrase, and half by the mean of its `nearest` best."""
        judged = {}
        for row in np.argsort(-similarity, kind="stable")[:_PHRASES_JUDGED]:
            situation, rows = self._owners[row]
            if rows not in judged:
                degree = (similarity[row] + np.sort(similarity[rows.start : rows.stop])[-nearest:].mean()) / 2
                judged[rows] = float(degree), situation, self.phrases[row]
        best = sorted(judged.values(), key=lambda entry: -entry[0])[:_MOST_MEANINGS]
        found = []
        for degree, situation, phrase in best:
            own = min(1, (degree - _LOW_SIMILARITY) / (_HIGH_SIMILARITY - _LOW_SIMILARITY))
            strength = own * math.exp((degree - best[0][0]) / _FALLOFF)
            if strength >= _WEAKEST:
                found.append(Meaning(situation, phrase, strength))
        return found
