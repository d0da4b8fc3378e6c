"""A run is one task of an agent. Its id joins the task's audit records, and its limits bound the calls."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Self

from router.model.errors import InvalidArguments, OverBudget
from router.model.results import WriteMode
from router.model.units import Money
from router.runtime import tracing

_CONVERSATION: ContextVar[str | None] = ContextVar("conversation", default=None)


@contextmanager
def directed_by_a_model(conversation_id: str) -> Iterator[None]:
    """Tell every toolbox that a model chooses the calls in this block, even one that a host has wrapped."""
    token = _CONVERSATION.set(conversation_id)
    try:
        yield
    finally:
        _CONVERSATION.reset(token)


def stricter(one: WriteMode, other: WriteMode) -> WriteMode:
    return max(one, other, key=("allow", "confirm", "never").index)


class CallCount:
    """The calls that a run may still make. The threads of a plan share it."""

    def __init__(self, most: int, *, left: int | None = None) -> None:
        self._most = most
        self._lock = threading.Lock()
        self.left = most if left is None else left

    def take(self) -> None:
        """Count one call, or raise OverBudget."""
        with self._lock:
            if self.left <= 0:
                raise OverBudget(
                    f"This run has reached its limit of {self._most:,} calls.",
                    hint="Answer with what you have, and say what is missing. The limit is `max_calls` under [agent].",
                )
            self.left -= 1


@dataclass(frozen=True)
class RunScope:
    """The ids and limits that every call of one run shares."""

    id: str | None = None
    given_trace_id: str | None = None
    calls: CallCount | None = None
    max_cost: Money | None = None
    ends: float | None = None
    """On the monotonic clock. No call outlasts it."""
    model_run: str | None = None
    """Set if a model chooses the calls. Once one of its writes is held or denied, the next ones wait too."""
    ask_id: str | None = None
    """Set within one `ask`. A later `ask` of the same run does not repeat its writes, unless it answered."""
    is_vouched: bool = False
    """Whether the host that embeds the router gave the id. Otherwise policy remembers by agent and user too."""
    is_stateless: bool = False
    """Whether a model's requests share no id, so that its held writes are tracked by agent and user."""
    is_unnamed: bool = False
    """True if the router made up the id for a plan or for code. Such ids never repeat, so run totals ignore them."""
    token_scope: str | None = None
    """Set if its tokens belong to something else than the run's id, such as a conversation of several runs."""
    writes: WriteMode = "allow"
    """`never` hides and refuses writes. `confirm` stores each for the host to confirm, and sends none."""

    def __post_init__(self) -> None:
        for text in (self.id, self.given_trace_id, self.model_run, self.ask_id):
            if text is not None and not (isinstance(text, str) and text.isprintable() and 0 < len(text) <= 200):
                message = "The id of a run or a trace must be printable text of 1 to 200 characters."
                raise InvalidArguments(message, hint="Pass a UUID, for example.")

    def current(self) -> Self:
        """Return this run as it stands for a call that is made now, which a model may be directing."""
        conversation_id = _CONVERSATION.get()
        return self if self.model_run or not conversation_id else replace(self, model_run=self.id or conversation_id)

    @property
    def scope_of_tokens(self) -> str:
        """What its tokens are stable within. A caller's calls outside any run share one scope, which is not an id."""
        return self.token_scope or self.id or "\n"

    @property
    def trace_id(self) -> str | None:
        """The host's trace id, or else OpenTelemetry's current one, since a toolbox may outlive many traces."""
        return self.given_trace_id or tracing.trace_id()


def check_report(run: RunScope, model: object, question: object = "") -> None:
    """Refuse a host's report of its own agent's run, unless the audit log could join it to the run's calls."""
    if run.id is None:
        hint = "Make the toolbox with `run_id=`, and give your agent's tools the same one."
        raise InvalidArguments("A question or an answer is recorded under the id of its run.", hint=hint)
    if model is not None and not (isinstance(model, str) and model.isprintable() and 0 < len(model) <= 200):
        raise InvalidArguments("`model` is not a model's name.", hint="Give printable text of 1 to 200 characters.")
    if not isinstance(question, str):
        raise InvalidArguments("The question is not text.", hint="Pass the user's words.")
