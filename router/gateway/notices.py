"""What a provider's headers say of an operation's end."""

from collections.abc import Mapping
from datetime import datetime


def lifecycle(headers: Mapping[str, str], now: datetime) -> list[str]:
    return []
