"""Runs model-written code in Monty: another process, which can reach only the functions given to it."""

import hashlib
import os
import re
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count
from typing import Any, Self

from pydantic_monty import (
    ExternalResult,
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    OSPolicy,
)

from router.agent.definitions import error_text
from router.agent.dialect import IMPORTS, adapted, advice, in_zone
from router.agent.limits import Ended, RunDeadline, Stopped
from router.agent.stand_ins import UUID_FUNCTION
from router.agent.step_output import HOST_FUNCTION, PRELUDE, StepOutput, clipped, shortened
from router.agent.values import as_data
from router.model.errors import InvalidArguments, RouterError

_FINAL_ANSWER = "final_answer"
_DESCRIBING = ("describe_tool", "find_tools")
_UNDERLINE = re.compile(r"\n +[~^]{40,}$", re.MULTILINE)
"""A long underline in a traceback points at nothing in particular, and costs tokens in every later step."""
_RESTARTED = "The sandbox was restarted and its variables are gone. Calls already made are not undone."
_monty_pid: int | None = None
"""The process that started Monty's threads. A forked child inherits none of them, and Monty starts no others."""


@dataclass(frozen=True, kw_only=True)
class SandboxLimits:
    """Bounds on the code itself. Time spent waiting for a tool counts only against the run's deadline."""

    step_s: float = 10
    memory_bytes: int = 512 * 1024 * 1024
    host_requests: int = 1000
    """How many functions of the host a run's code may call. It ends a loop that calls an API for ever."""


@dataclass(frozen=True)
class HostCall:
    name: str
    result: Any = None
    error: str | None = None
    """The code of its failure."""


@dataclass(frozen=True, kw_only=True)
class CodeResult:
    """What one block of code did."""

    output: str
    """What it printed, then the value of its last expression; trimmed."""
    error: str | None = None
    answered: bool = False
    answer: Any = None
    """What `final_answer` was given, or the `Ended` that a function raised."""
    last_call: HostCall | None = None
    """The last call that the code made to one of the functions given to `run`."""


class Sandbox:
    """One run's interpreter. Variables last from one `run` to the next, until the code has answered."""

    def __init__(
        self,
        deadline: RunDeadline,
        limits: SandboxLimits | None = None,
        *,
        check_answer: Callable[[Any], object] = lambda _: None,
        uuid_seed: str | None = None,
        frozen_at: datetime | None = None,
    ) -> None:
        """With `frozen_at`, the code's clock stands still at that time, and `uuid_seed` seeds `random` too."""
        self._os_policy: OSPolicy = {"sleep": "call_host"}
        if frozen_at:
            self._os_policy |= {"datetime": frozen_at, "random_start": {"seed": uuid_seed or ""}}
        self._uuids = _uuids_from(uuid_seed or uuid.uuid4().hex)
        self._check_answer = check_answer
        self._deadline = deadline
        self._limits = limits or SandboxLimits()
        self._resources = ExitStack()
        self._session: MontySession | None = None
        self._host_requests = 0
        self._last_call: HostCall | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._discard()

    def run(self, code: str, functions: Mapping[str, Callable[..., Any]]) -> CodeResult:
        """Run a block. A fault of the code is in the result; raises Stopped if the run must end."""
        session = self._session or self._start()
        output, self._last_call = StepOutput(), None
        try:
            with _killed_after(self._deadline.remaining_s(), session.worker_pid):
                return self._drive(session, code, functions, output)
        except Ended as ending:
            self._discard()
            return CodeResult(output=str(output), answered=True, answer=ending)
        except (MontyError, ValueError) as error:
            self._deadline.check()
            return CodeResult(output=str(output), error=self._recover(error), last_call=self._last_call)

    def _start(self) -> MontySession:
        _refuse_inherited_monty()
        try:
            pool = self._resources.enter_context(Monty(min_processes=0, max_processes=1))
            self._session = self._resources.enter_context(
                pool.checkout(
                    limits={
                        "max_feed_duration_secs": self._limits.step_s,
                        "max_memory": self._limits.memory_bytes,
                        # Our own limit must be reached first. After Monty's, even `final_answer` would fail.
                        "max_suspensions": 2 * self._limits.host_requests,
                    },
                    os_policy=self._os_policy,
                )
            )
            self._session.feed_run(IMPORTS + PRELUDE)
        except (MontyError, OSError, RuntimeError) as error:
            raise Stopped(
                f"The sandbox could not be started: {error}",
                hint="Reinstall it with `pip install --force-reinstall pydantic-monty`.",
            ) from None
        return self._session

    def _discard(self) -> None:
        self._session = None
        self._resources.close()

    def _drive(
        self, session: MontySession, code: str, functions: Mapping[str, Callable[..., Any]], output: StepOutput
    ) -> CodeResult:
        # We resume the code after each call, so that no `except` in it can catch an answer or the deadline.
        callable_here: dict[str, Callable[..., Any]] = {
            **{name: partial(self._noted, name, function) for name, function in functions.items()},
            _FINAL_ANSWER: partial(_final_answer, self._check_answer),
            HOST_FUNCTION: partial(shortened, output),
            UUID_FUNCTION: lambda *_, **__: next(self._uuids),
            "in_zone": in_zone,
        }
        definitions, code = adapted(code)
        if definitions:
            session.feed_run(definitions)
        state = session.feed_start(
            code,
            external_lookup={name: _placeholder(name) for name in callable_here},
            print_callback=lambda _stream, text: output.write(text),
        )
        while not isinstance(state, MontyComplete):
            self._admit_request()
            if not isinstance(state, FunctionSnapshot):
                state = state.resume_auto()
            elif state.is_os_function and state.function_name == "time.sleep":
                time.sleep(min(state.args[0], self._deadline.remaining_s()))
                self._deadline.check()
                state = state.resume({"return_value": None})
            elif state.is_os_function or state.function_name not in callable_here:
                state = state.resume_auto()
            else:
                result = _call(callable_here[state.function_name], state)
                if state.function_name == _FINAL_ANSWER and "return_value" in result:
                    self._discard()
                    return CodeResult(output=str(output), answered=True, answer=result.get("return_value"))
                if state.function_name in _DESCRIBING:
                    output.make_room_for(result.get("return_value"))
                state = state.resume(result)
        output.write(_shown(state.output, output))
        return CodeResult(output=str(output), last_call=self._last_call)

    def _noted(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            self._last_call = HostCall(name, function(*args, **kwargs))
        except RouterError as error:
            self._last_call = HostCall(name, error=error.code)
            raise
        return self._last_call.result

    def _admit_request(self) -> None:
        self._deadline.check()
        self._host_requests += 1
        if self._host_requests > self._limits.host_requests:
            raise Stopped(
                f"The agent's code made more than {self._limits.host_requests:,} calls.",
                hint="Ask a narrower question.",
            )

    def _recover(self, error: Exception) -> str:
        if isinstance(error, MontyRuntimeError | MontySyntaxError):
            text = clipped(_UNDERLINE.sub("", error.display()))
            if not isinstance(error.exception(), TimeoutError | MemoryError):
                remedy = advice(text.rpartition("\n")[2])
                return f"{text}\n{remedy}" if remedy else text
        else:
            text = clipped(f"The code could not be run to its end: {error}")
        # Monty promises nothing about a heap that a limit has interrupted.
        self._discard()
        return f"{text}\n{_RESTARTED}"


def _uuids_from(seed: str) -> Iterator[str]:
    for number in count():
        yield uuid.UUID(bytes=hashlib.sha256(f"{seed} {number}".encode()).digest()[:16], version=4).hex


def _refuse_inherited_monty() -> None:
    """Raise Stopped where starting a session would wait for ever, past the run's deadline."""
    global _monty_pid
    _monty_pid = _monty_pid or os.getpid()
    if _monty_pid != os.getpid():
        raise Stopped(
            "The sandbox cannot start in a process that was forked after its parent had run a model's code.",
            hint="Ask no question before forking, or use the `spawn` start method.",
        )


def _call(function: Callable[..., Any], request: FunctionSnapshot) -> ExternalResult:
    try:
        return {"return_value": function(*request.args, **request.kwargs)}
    except RouterError as error:
        # Raised, not returned: code that ignores a result must not go on as if a payment had been made.
        return {"exception": RuntimeError(error_text(error))}
    except Ended:
        raise
    except Exception as error:
        # Its text was not written for a model to see, and what the tool did before it is unknown.
        raise Stopped(
            f"{request.function_name} failed unexpectedly, with {type(error).__name__}.",
            hint="Read this run's audit records for what was called, and report the fault.",
        ) from error


def _final_answer(check: Callable[[Any], object], /, *args: Any, **kwargs: Any) -> Any:
    values = [*args, *kwargs.values()]
    if len(values) != 1:
        raise InvalidArguments("final_answer takes one value.", hint="Write final_answer(answer).")
    answer = as_data(values[0])
    check(answer)
    return answer


def _placeholder(name: str) -> Callable[..., None]:
    """Lets code read a tool's name as a value, as in `call = call_api`. `_drive` takes the call."""

    def placeholder() -> None: ...

    placeholder.__name__ = name
    return placeholder


def _shown(value: Any, output: StepOutput) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return shortened(output, value)
    except RouterError:
        return "[The last value cannot be shown. Print a part of it.]"


@contextmanager
def _killed_after(delay_s: float, pid: int | None) -> Iterator[None]:
    """Monty's own clock stops while a tool runs and restarts with each step, so it cannot keep a deadline."""

    def kill() -> None:
        if pid is not None:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)

    timer = threading.Timer(min(delay_s, threading.TIMEOUT_MAX), kill)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
