"""The weight of each ranking term, in units of cosine similarity. `benchmarks/ranker.py` tunes them."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Weights:
    """All but the last three multiply the signal of the same name in `signals.py`."""

    words: float = 0.4
    coverage: float = 0.04
    title: float = 0.03
    concepts: float = 0.4
    meaning: float = 0.6
    inputs: float = 0.14
    context: float = 0.4
    action: float = 0.05
    effect: float = 0.05
    lookup: float = 0.4

    whole: float = 0.56
    """The weight of the whole sentence in a clause's score."""
    clause_gap: float = 0.1
    """How much of a clause's lag behind the whole sentence's best score stays. Zero would give each a turn."""
    rivalry: float = 0.07
    """Matches that score within about this much of one another share their clause's claim to a place."""


WEIGHTS = Weights()
