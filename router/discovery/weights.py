"""The weight of each ranking signal, in units of cosine similarity. docs/benchmarks.md shows what each adds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Weights:
    vectors: float = 1.0

    words: float = 0.42
    words_floor: float = 6.0
    """Added to the best match before scores are divided by it, so that a poor best match stays poor."""

    concepts: float = 0.48
    concepts_floor: float = 3.0
    phrase: float = 1.7
    """A label of several words is surer than one word."""
    scattered: float = 0.5
    """A label whose words are all there, but apart or in another order."""
    narrower: float = 0.4
    broader: float = 0.3
    related: float = 0.4

    meaning: float = 0.4
    """The most that an operation gains for answering what the need seems to mean."""

    provider: float = 0.15
    customer: float = 0.3
    """The most that an API gains for holding the caller's customer. A weaker match gains less."""
    context: float = 0.1
    action: float = 0.04
    effect: float = 0.09
    lookup: float = 0.15
    """The bonus for an operation that searches by name, when the intent holds a name."""
    placeholder: float = 0.02
    """The penalty for each identifier in an operation's path."""

    whole: float = 0.33
    """The share of the whole intent in a clause's score."""
    clause_cost: float = 0.05
    one_word_cost: float = 0.15
    clause_gap: float = 0.38
    """How much of a clause's lag behind the whole intent's best score stays. Zero would give each a turn."""

    turn: float = 0.02
    """The penalty on a need's other matches each time that one of them is chosen."""
    covered: float = 0.3
    """How far a word stops counting once a chosen operation has matched it."""
    prerequisite_cost: float = 0.1
    """How far a prerequisite ranks below the operation that needs it. Infinity adds no prerequisites."""


WEIGHTS = Weights()
