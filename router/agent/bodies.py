"""Runs a workflow whose body is Python: in the sandbox, where it can call only `call_api` and `matches`.

A body always runs from its first line, with a clock that stands still and seeded random numbers.
So a run that waited or crashed carries on by running it again, with the stored replies for the calls already made.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from router.agent.limits import Ended, RunDeadline, Stopped
from router.agent.sandbox import Sandbox
from router.agent.transcripts import REPLY_OPTIONS
from router.agent.values import as_data
from router.model.errors import Cancelled, InternalError, InvalidArguments, RouterError
from router.model.results import CallResult
from router.runtime.cancellation import is_cancelled

_OPTIONS = (*REPLY_OPTIONS, "intent")
_KIND = re.compile(r"^(?:decimal\.\w+|[\w.]*(?:Error|Exception|StopIteration))\b", re.MULTILINE)
_LINE = re.compile(r'^  File "[^"]*", line (\d+)', re.MULTILINE)
_ENTRY = "\nfinal_answer(run(**_workflow_inputs()))"


class BodyFailed(Exception):
    """The code itself failed. Its text is a traceback, which may quote a reply."""

    @property
    def summary(self) -> str:
        """The kind of failure and its line, without anything that the code has read."""
        kind = _KIND.search(str(self))
        lines = _LINE.findall(str(self)[: kind.start()]) if kind else []
        return (kind[0] if kind else "an error") + (f" on line {lines[-1]}" if lines else "")


@dataclass(frozen=True, kw_only=True)
class Host:
    """What a body's functions do. An exception from any of them ends the body, which cannot catch it."""

    call: Callable[[str, dict[str, Any], dict[str, Any]], CallResult]
    """Makes the next call, given its name, arguments and options."""
    matches: Callable[[Sequence[Any], str], list[Any]]


def run_body(
    code: str,
    inputs: Mapping[str, Any],
    host: Host,
    *,
    now: datetime,
    seed: str,
    timeout_s: float,
) -> dict[str, Any]:
    """Call the code's function `run` with the inputs, and return its outputs.

    Raises BodyFailed for a fault of the code, InternalError if the sandbox was stopped, or whatever the host raised.
    """
    functions = _Functions(host)
    given = {"call_api": functions.call_api, "matches": functions.matches}
    guarded = {name: functions.guarded(function) for name, function in given.items()}
    try:
        with Sandbox(RunDeadline(timeout_s), uuid_seed=seed, frozen_at=now.astimezone(UTC)) as sandbox:
            result = sandbox.run(code + _ENTRY, guarded | {"_workflow_inputs": lambda: dict(inputs)})
    except Stopped as stop:
        if is_cancelled():
            raise Cancelled("The task was cancelled while the workflow's code ran.") from None
        message = stop.message.replace("The agent", "The workflow")
        raise InternalError(message, hint="Run `router doctor`, and see that the code's loops end.") from None
    if functions.ending:
        raise functions.ending
    if not result.answered:
        raise BodyFailed(result.error)
    return as_outputs(result.answer)


def as_outputs(value: Any) -> dict[str, Any]:
    """Return what `run` returned as a workflow's outputs: a dict as it is, and anything else under `answer`."""
    return value if isinstance(value, dict) else {"answer": value}


class _Functions:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.ending: BaseException | None = None

    def guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Make a failure end the code, so that it never goes on as if a refused or waiting call had been made."""

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*as_data(args), **as_data(kwargs))
            except Exception as error:
                self.ending = error
                raise Ended("declined") from None

        return call

    def call_api(self, name: Any = None, arguments: Any = None, *extra: Any, **options: Any) -> dict[str, Any]:
        if extra or not (
            isinstance(name, str) and isinstance(arguments, dict | None) and options.keys() <= {*_OPTIONS}
        ):
            raise _wrong_arguments(f"call_api(name, arguments), with any of the keywords {', '.join(_OPTIONS)}")
        stated = {option: value for option, value in options.items() if value is not None}
        result = self._host.call(name, arguments or {}, stated)
        reply = {"data": result.data, "status": result.status, "headers": dict(result.headers)}
        return reply | {"complete": result.complete} | ({"next": result.next} if result.next else {})

    def matches(self, values: Any = None, words: Any = None, *extra: Any, **unknown: Any) -> list[Any]:
        if extra or unknown or not (isinstance(values, list) and isinstance(words, str)):
            raise _wrong_arguments("matches(values, words), with a list and a text")
        return self._host.matches(values, words)


def _wrong_arguments(usage: str) -> RouterError:
    return InvalidArguments("The workflow's code gave a function the wrong arguments.", hint=f"Write {usage}.")
