"""Links a text to situations and data types by its likeness to their example phrases."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from router.meaning import words
from router.model.vocabulary import Answer, Situation, Vocabulary

_UNLIKE = 0.35
_ALIKE = 0.65
"""A link's strength rises from nothing to full between these two degrees of likeness."""
_RIVALRY = 0.08
"""A meaning that is this much less alike than the best keeps about a third of its strength."""
_WEAKEST = 0.1
_MOST_MEANINGS = 3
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
        self._owners = [situation for situation in situations for _ in situation.phrases]
        self.phrases = [phrase for situation in situations for phrase in situation.phrases]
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

        Models differ in how near they put unrelated texts, so likeness is measured from the median phrase.
        """
        usual = float(np.median(similarities))
        return self._best((similarities.astype(np.float64) - usual) / max(1 - usual, 1e-3))

    def by_words(self, text: str) -> list[Meaning]:
        """Link a text with no model, by the share of its words and a phrase's that they have in common."""
        stems, shared, counts = set(words.terms(text)), np.zeros(len(self.phrases)), np.zeros(len(self.phrases))
        for stem in stems & self._rows.keys():
            shared[self._rows[stem]] += self._rarities[stem]
            counts[self._rows[stem]] += 1
        rarest = max(self._rarities.values(), default=1)
        total = sum(self._rarities.get(stem, rarest) for stem in stems)
        return self._best(np.where(counts >= _FEWEST_SHARED, 2 * shared / (self._totals + total), 0))

    def _best(self, likeness: NDArray[np.float64]) -> list[Meaning]:
        strengths = np.clip((likeness - _UNLIKE) / (_ALIKE - _UNLIKE), 0, 1)
        strengths *= np.exp((likeness - likeness.max(initial=0)) / _RIVALRY)
        found: dict[int, Meaning] = {}
        for row in np.argsort(-strengths, kind="stable"):
            if strengths[row] < _WEAKEST or len(found) == _MOST_MEANINGS:
                break
            situation = self._owners[row]
            found.setdefault(id(situation), Meaning(situation, self.phrases[row], float(strengths[row])))
        return list(found.values())
