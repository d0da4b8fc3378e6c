"""The tool `run_code`: an MCP client's Python, in the built-in agent's sandbox and within its limits.

While the user confirms a write, no sandbox is kept. The next round runs the code from the top, and answers its
earlier calls from a journal. The code so reaches the same write, and no provider is called twice.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any, cast

from router.adapters.dispatcher import MAX_CHARS, Reply
from router.agent.definitions import ToolDefinition, define_tools, error_text
from router.agent.files import Files
from router.agent.limits import RunDeadline, Stopped
from router.agent.sandbox import CodeResult, Sandbox
from router.agent.values import as_data
from router.agent.writes import WatchedWrites
from router.audit import new_id
from router.exact import exactjson
from router.exact.exactjson import storable
from router.exact.trimming import trimmed
from router.facade.context import CallerContext
from router.facade.services import Services
from router.model.caller import Caller
from router.model.clock import from_micros, to_micros
from router.model.errors import (
    AgentFailed,
    RouterError,
)
from router.model.results import Answer
from router.model.runs import CallCount, RunScope
from router.model.tools import Tools
from router.server.mcp_confirming import Waiting, take_verdict
from router.server.mcp_writes import NumberedWrites, WriteNumbers

_RECORDED_AS = {"model": None, "tool": "run_code"}


@dataclass(kw_only=True)
class _Progress:
    """How far the code has come. It is plain data, since it travels in a round's state."""

    ask_id: str
    run_id: str
    started_at: int
    calls_left: int
    spent_s: Any = 0
    journal: list[dict[str, Any]] = field(default_factory=list)
    """What each function was asked, with its result or error. The last one has neither while it waits."""
    numbers: dict[str, Any] = field(default_factory=dict)
    """The fields of `WriteNumbers`."""
    writes: list[dict[str, Any]] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)


class CodeRun:
    """One round of one `run_code` call. `progress` is what the last round left, if there was one."""

    def __init__(
        self,
        services: Services,
        caller: Caller,
        outer: RunScope,
        key: str | None,
        progress: Mapping[str, Any] | None,
    ) -> None:
        settings = services.settings.agent
        self._services = services
        self._is_first_round = progress is None
        self._key = key and services.audit.pseudonym(exactjson.content_hash(["code", caller.agent, caller.user, key]))
        if progress is None:
            # A repeat under the same key belongs to the same run, and shares its budget.
            run_id = outer.id or (self._key[:32] if self._key else new_id())
            now = to_micros(services.clock.now())
            self._progress = _Progress(ask_id=new_id(), run_id=run_id, started_at=now, calls_left=settings.max_calls)
        else:
            self._progress = _Progress(**progress)
        self._calls = CallCount(settings.max_calls, left=self._progress.calls_left)
        run = replace(
            outer,
            id=self._progress.run_id,
            is_unnamed=outer.id is None,
            token_scope=outer.scope_of_tokens,
            ask_id=self._progress.ask_id,
            calls=self._calls,
            max_cost=settings.max_cost,
        )
        self._context = CallerContext(services, caller, run)
        self._numbers = WriteNumbers(**self._progress.numbers)
        self._tools = WatchedWrites(cast(Tools, NumberedWrites(services, caller, run, self._key, self._numbers)))
        self._journal_position = 0

    def run(self, code: str, files: Files, *, may_wait: bool) -> Reply:
        """Run the code and record it. With `may_wait`, it raises `Waiting` at a write that needs confirmation."""
        self._context.admit("run_code")
        if self._is_first_round:
            self._context.record("ask", _RECORDED_AS, {"steps": [storable(code)]})
        started = monotonic()
        try:
            result = self._in_sandbox(code, files, may_wait)
        except Stopped as stop:
            return self.failure(code, AgentFailed(stop.message, hint=stop.hint))
        if isinstance(result.answer, Waiting):
            self._note_effects()
            self._progress.calls_left = self._calls.left
            self._progress.numbers = vars(self._numbers)
            self._progress.spent_s = float(self._progress.spent_s) + monotonic() - started
            raise Waiting(replace(result.answer.state, progress=vars(self._progress)))
        if result.error is not None:
            hint = "If a call failed, follow its hint in the message. Otherwise correct the code."
            if self._key:
                hint += " Keep the idempotency_key, and leave the writes that were made as they are, in the same order."
            return self.failure(code, AgentFailed(result.error, hint=hint), result.output)
        effects = self._note_effects()
        status = {"status": "needs_approval"} if self._progress.approvals else {}
        personal = {"steps": [storable(code)], "answer": storable(result.answer)}
        self._context.record("answer", _RECORDED_AS | status, personal, outcome="ok")
        answer = trimmed({"answer": result.answer}, MAX_CHARS) if result.answered else {}
        return Reply(exactjson.text({"output": result.output, **answer, **effects}))

    def failure(self, code: str, error: RouterError, output: str = "") -> Reply:
        """Record that the run failed, and return the error with what the code had printed and changed."""
        self._context.record("answer", _RECORDED_AS, {"steps": [storable(code)]}, outcome=error.code)
        return Reply(exactjson.text({**error.to_dict(), "output": output, **self._note_effects()}), failed=True)

    def _in_sandbox(self, code: str, files: Files, may_wait: bool) -> CodeResult:
        progress = self._progress
        deadline = RunDeadline(self._services.settings.agent.timeout_s, spent_s=float(progress.spent_s))
        definitions = define_tools(cast(Tools, self._tools), remaining_s=deadline.remaining_s, files=files)
        functions: dict[str, Callable[..., Any]] = {
            one.name: partial(self._journalled, one) if may_wait else one for one in definitions
        }
        # Every round must take the same course, and a repeat under the same key must make the same UUIDs.
        frozen_at = from_micros(progress.started_at)
        with Sandbox(deadline, uuid_seed=self._key or progress.ask_id, frozen_at=frozen_at) as sandbox:
            return sandbox.run(code, functions)

    def _journalled(self, function: ToolDefinition, /, *args: Any, **kwargs: Any) -> Any:
        """Answer a call from the journal, or make it and add it there."""
        journal, asked = self._progress.journal, exactjson.content_hash([function.name, as_data([args, kwargs])])
        if self._journal_position == len(journal):
            journal.append({"asked": asked})
        entry = journal[self._journal_position]
        self._journal_position += 1
        if entry["asked"] != asked:
            raise Stopped(
                "Given the same replies, the code made another call than before the user was asked.",
                hint="The write that waited was not sent. Let the code depend only on its replies.",
            )
        if "error" in entry:
            raise _ReplayedError(entry["error"])
        if "result" not in entry:
            try:
                entry["result"] = function(*args, **kwargs)
            except RouterError as error:
                entry["error"] = error_text(error)
                raise
            finally:
                # The call that waited may fail before it takes its verdict, which must not pass to the next call.
                take_verdict()
        return entry["result"]

    def _note_effects(self) -> dict[str, Any]:
        """Add this round's writes and approvals to the progress, and return what a reply says of them all."""
        progress = self._progress
        seen = self._tools.completed(Answer(answer=None, run_id=progress.run_id, steps=()))
        progress.writes += [write for write in map(asdict, seen.writes) if write not in progress.writes]
        progress.approvals += [approval for approval in seen.approvals if approval not in progress.approvals]
        effects = {"run_id": progress.run_id, "writes": progress.writes, "approvals": progress.approvals}
        return {name: value for name, value in effects.items() if value}


class _ReplayedError(RouterError):
    """A failure of an earlier round, which reads exactly as it did then."""

    def __init__(self, text: str) -> None:
        fields = exactjson.loads(text)
        vars(self)["code"] = fields.pop("code")
        super().__init__(fields.pop("message"), **fields)
