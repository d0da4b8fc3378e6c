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
    """The penalty on a clause, as a share of how far its best score lies below the whole sentence's."""
    rivalry: float = 0.07
    """The softness of a clause's maximum: many matches within about this much of its best lower them all."""


WEIGHTS = Weights()
