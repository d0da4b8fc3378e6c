"""What bounds a run, and how one is ended early."""

import time

from router.model.results import AnswerStatus
from router.runtime.cancellation import is_cancelled


class Stopped(BaseException):
    """The run cannot go on.

    Not an `Exception`: smolagents would show that to the model and let it try again.
    """

    def __init__(self, message: str, *, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class RunDeadline:
    """The deadline of a run. The model, its code and its calls all count against it."""

    def __init__(self, timeout_s: float, *, spent_s: float = 0) -> None:
        self._timeout_s = timeout_s
        self._ends = time.monotonic() + timeout_s - spent_s

    def remaining_s(self) -> float:
        """The time left, always positive. Raises Stopped when there is none, or the task was cancelled."""
        if is_cancelled():
            raise Stopped("The run was cancelled.", hint="See `writes` for what it had changed by then.")
        remaining_s = self._ends - time.monotonic()
        if remaining_s <= 0:
            raise Stopped(
                f"The agent had no answer within {self._timeout_s:g} seconds.",
                hint="Ask a narrower question, or raise `timeout_s` under [agent] in router.toml.",
            )
        return remaining_s

    def check(self) -> None:
        """Raises Stopped if the time is up."""
        self.remaining_s()


class Ended(Exception):
    """Ends a run without a failure, for example with a question. The model's code cannot catch it."""

    def __init__(self, status: AnswerStatus, text: str = "") -> None:
        super().__init__(status)
        self.status = status
        self.text = text
