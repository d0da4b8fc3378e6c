"""How well `find` serves a set of labelled intents."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Miss:
    """An intent with a need that no candidate met, or one that nothing serves but that got a confident answer."""

    line: int
    id: str | None
    intent: str | tuple[str, ...]
    missing: tuple[tuple[str, ...], ...]
    """Each unmet need, as the operations that would have met it. Empty for an unserved intent."""
    found: tuple[str, ...]
    confident: bool


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Rates run from 0 to 1, and are None where no intent counts towards them."""

    revision: int
    limit: int
    served: int
    unserved: int
    recall_at_5: float | None
    recall: float | None
    """The share of an intent's needs met within `limit` candidates, averaged over served intents."""
    complete: float | None
    """The share of served intents with every need met."""
    doubted_served: float | None
    doubted_unserved: float | None
    misses: tuple[Miss, ...]
