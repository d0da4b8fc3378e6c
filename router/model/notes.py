"""Annotations: what a model, a person or usage adds to a spec's own words."""

import json
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

NoteKind = Literal["gloss", "example", "concept"]
Origin = Literal["model", "person", "usage"]
State = Literal["pending", "accepted", "rejected", "superseded"]

LONGEST_NOTE = 500


@dataclass(frozen=True, kw_only=True, slots=True)
class Note:
    """One annotation of one operation. It follows the operation's id through new versions."""

    id: int
    operation: str
    kind: NoteKind
    text: str
    """For a concept, its name in the vocabulary."""
    origin: Origin
    model: str | None
    """The name of the model that wrote it."""
    author: str | None
    """Who wrote it, or had it written."""
    created_at: datetime
    state: State
    """Only `accepted` notes are in force."""
    accepted_by: str | None
    closed_by: str | None
    """Who rejected or superseded it."""
    from_revision: int | None
    to_revision: int | None
    """The first revision without it."""


@dataclass(frozen=True, kw_only=True)
class NoteChange:
    """The notes that a request changed, and the revision that then stands."""

    revision: int
    notes: tuple[Note, ...]


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    """An intent that led to a successful call, with its values masked. It is stored only when accepted."""

    id: str
    operation: str
    text: str
    uses: int
    """How many finds with this wording led to the operation."""
    rank: int
    """The lowest place that it had among their candidates, from 1."""


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """An operation for which the model wrote nothing usable. The next run asks again."""

    operation: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class EnrichReport:
    revision: int
    model: str
    enriched: int
    unchanged: int
    """Operations that were enriched before, and whose text is the same."""
    in_force: bool
    """False if the new notes wait for acceptance."""
    skipped: tuple[Skipped, ...]
    unknown_concepts: tuple[str, ...]
    """Names that the model suggested and the vocabulary lacks. They were not kept."""


def one_line(text: str) -> str:
    """Remove line breaks, control characters and invisible ones, so that a reviewer sees all that is stored."""
    visible = (char for char in text if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf", "Cs"))
    return " ".join("".join(visible).split())


def visible(text: str) -> str:
    """Spell out, as JSON escapes, the characters that are invisible or that reorder the text around them."""
    return "".join(char if char.isprintable() or char in "\n\r\t" else json.dumps(char)[1:-1] for char in text)
