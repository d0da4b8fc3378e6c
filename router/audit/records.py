"""Events, and the records that the log makes of them."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

FORMAT = 1
DAMAGED = "damaged"
"""The kind that a listing gives to a row that the router did not write as it stands. No record is stored with it."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened. It says who acted. All other personal data is passed and stored separately."""

    kind: str
    call_id: str | None = None
    attempt: int | None = None
    """Counts a call's requests from 1, and pairs each outcome with its intent."""
    run_id: str | None = None
    trace_id: str | None = None
    agent: str | None = None
    user: str | None = None
    actor: str | None = None
    """The administrator, for a change to the router itself."""
    revision: int | None = None
    api: str | None = None
    version: int | None = None
    operation: str | None = None
    outcome: str | None = None
    status: int | None = None
    latency_ms: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Record(Event):
    """An event as the log holds it."""

    format: int
    id: str
    at: datetime
    commitment: str | None = None
    """A salted hash of the record's personal values, which are stored apart and can be erased."""


def new_id() -> str:
    """Return a version 7 UUID. Its order in time keeps the newest part of each index small and in memory."""
    bits = time.time_ns() // 1_000_000 << 80 | int.from_bytes(os.urandom(10))
    text = f"{bits & ~(0xF << 76 | 0x3 << 62) | 0x7 << 76 | 0x2 << 62:032x}"
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"
