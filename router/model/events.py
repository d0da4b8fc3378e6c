"""The kinds of events, and the state of the places that they go to."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

EventKind = Literal[
    "approval_required",
    "approval_decided",
    "change_held",
    "change_decided",
    "sync",
    "source_failed",
    "limit_nearly_reached",
    "circuit_opened",
    "write_unsettled",
    "sunset",
    "verification_failed",
]


@dataclass(frozen=True, kw_only=True)
class DestinationStatus:
    """How far delivery to one destination has come. It leaves out the URL, which may be a secret."""

    name: str
    state: Literal["current", "behind", "failing"]
    position: int
    """It has had every event up to this position in the audit log's chain."""
    behind: int
    """How many sealed records come after that. Most records give no event."""
    lag_s: float
    """The age of the oldest of them."""
    delivered_at: datetime | None
    failures: int
    """How many tries in a row have failed."""
    error: str | None
    retry_at: datetime | None
    unmatched: tuple[str, ...] = ()
    """The names in its filters that match nothing in the catalog."""
