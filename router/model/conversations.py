"""A conversation's turns, and what passes between its store and whoever runs a turn."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from router.model.results import AnswerStatus, CallResult, Confirmation, Write

TurnKind = Literal["ask", "confirm", "reject"]


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One exchange of a conversation, as the user saw it."""

    kind: TurnKind
    at: datetime
    question: str | None
    """None if the host confirmed or rejected a request."""
    answer: Any
    status: AnswerStatus | Literal["failed"]
    error: str | None = None
    """The code of the failure."""
    writes: tuple[Write, ...] = ()
    approvals: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Pending:
    """What a conversation waits for."""

    question: Any = None
    """What the agent asked the user, if its last turn did."""
    confirmation: Confirmation | None = None
    approvals: tuple[str, ...] = ()
    """The ids of the approvals that are undecided, or approved and not yet used."""


@dataclass(frozen=True, kw_only=True)
class ConversationState:
    """A conversation as its owner may read it."""

    id: str
    run_id: str
    expires_at: datetime
    turns: tuple[Turn, ...]
    pending: Pending


@dataclass(frozen=True, kw_only=True)
class KeptCall:
    """A call that a model made, with its arguments and its result as the model saw them."""

    name: str
    arguments: str
    result: CallResult | None
    """None if it was too large to keep, or may be out of date."""


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """What a new turn is told of the earlier ones. Only the user's own words in it are unmasked."""

    lease: str
    """The id of this turn's lock on the conversation."""
    history: str
    questions: tuple[str, ...]
    known: tuple[str, ...]
    """The earlier answers whose figures were all supported."""
    replies: dict[str, CallResult]
    """By the name under which `history` offers each."""


@dataclass(frozen=True, kw_only=True)
class TurnReport:
    """How a turn ended, and what it learnt."""

    lease: str
    question: str | None = None
    answer: Any = None
    said: str | None = None
    """The answer as a model may see it. None if there is no such form of it."""
    is_supported: bool = False
    status: AnswerStatus | Literal["failed"] = "failed"
    error: str | None = None
    writes: tuple[Write, ...] = ()
    approvals: tuple[str, ...] = ()
    confirmation: Confirmation | None = None
    found: dict[str, str] = field(default_factory=dict)
    """The summary of each operation that a search gave, the best last."""
    described: dict[str, str] = field(default_factory=dict)
    calls: tuple[KeptCall, ...] = ()
