"""From what the host gave a framework for one run, to that caller's dispatcher."""

from collections.abc import Callable
from typing import Any

from router.adapters.dispatcher import Dispatcher, check_budget
from router.model.errors import InvalidArguments
from router.model.tools import Tools

Source = Tools | Dispatcher | Callable[[Any], Tools | Dispatcher]


class Sources:
    """Its failures are the host's mistakes, so they are raised to the host and not told to the model."""

    def __init__(self, source: Source, max_chars: int, parameter: str) -> None:
        check_budget(max_chars)
        if not (callable(source) or isinstance(source, Dispatcher) or hasattr(source, "call_api")):
            message = f"Expected a toolbox or a function that gives one, not a {type(source).__name__}."
            raise InvalidArguments(message, hint=f"Pass router.toolbox, and each run's Caller as `{parameter}`.")
        self._source = source
        self._max_chars = max_chars
        self._parameter = parameter

    def open(self, context: Any) -> Dispatcher:
        """The dispatcher for one run."""
        if callable(self._source) and context is None:
            raise InvalidArguments("This run has no caller.", hint=f"Start it with {self._parameter}=Caller(...).")
        tools = self._source(context) if callable(self._source) else self._source
        return tools if isinstance(tools, Dispatcher) else Dispatcher(tools, max_chars=self._max_chars)
