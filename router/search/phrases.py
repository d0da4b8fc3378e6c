"""The embeddings of the vocabulary's example phrases, held in memory for one vocabulary."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from router.meaning.phrases import Meaning, Phrasebook
from router.search.vectors import Floats


def texts_of(book: Phrasebook) -> list[str]:
    """Return every text of the phrasebook that needs a vector."""
    return list(dict.fromkeys([*book.phrases, *book.remedies]))


class PhraseVectors:
    """A phrasebook with a vector for each of its texts."""

    def __init__(self, book: Phrasebook, known: Mapping[str, NDArray[np.float16]]) -> None:
        self.book = book
        self._phrases = np.array([known[phrase] for phrase in book.phrases], dtype=np.float32)
        self._remedies = {remedy: known[remedy].astype(np.float32) for remedy in book.remedies}

    def meanings(self, query: Floats) -> list[Meaning]:
        return self.book.by_similarity(np.einsum("ij,j->i", self._phrases, query))

    def toward_remedies(self, query: Floats, meanings: list[Meaning], pull: float) -> Floats:
        """Move an intent's vector toward what answers it, since a spec describes the remedy and not the problem."""
        moved = query.copy()
        total = max(1.0, sum(meaning.strength for meaning in meanings))
        for meaning in meanings:
            if meaning.situation.remedy:
                moved += pull * meaning.strength / total * self._remedies[meaning.situation.remedy]
        return np.asarray(moved / np.linalg.norm(moved), dtype=np.float32)
