"""What a provider's headers say of its rate limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Announcement:
    retry_after_s: float | None = None
    remaining: int | None = None
    quota: int | None = None
    reset_s: float | None = None


def read(headers: Mapping[str, str], now: datetime, *, reset: str | None, refused: bool) -> Announcement | None:
    """None if they say nothing. `Retry-After` counts only if the request was `refused`."""
    return None
