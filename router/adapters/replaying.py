"""Making a model's tool call safe to run again, as frameworks do after a cancellation or a pause."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Unpack

from router.exact import exactjson
from router.model.errors import ApprovalRequired, RouterError
from router.model.options import CallOptions
from router.model.plans import Execution, Plan
from router.model.results import CallResult
from router.model.tools import Tools

_CALL_ID: ContextVar[str | None] = ContextVar("call_id", default=None)
_MAY_PAUSE: ContextVar[bool] = ContextVar("may_pause", default=False)


@contextmanager
def tool_call(call_id: str | None, *, may_pause: bool) -> Iterator[None]:
    """Say which tool call the block runs, and whether its host will run it again after an approval."""
    id_token, pause_token = _CALL_ID.set(call_id), _MAY_PAUSE.set(may_pause)
    try:
        yield
    finally:
        _MAY_PAUSE.reset(pause_token)
        _CALL_ID.reset(id_token)


class Paused(Exception):
    """The tool call waits for approvals. It is no `RouterError`, so the tools do not remember it as a refusal."""

    def __init__(self, approval_ids: Sequence[str], message: str) -> None:
        super().__init__(message)
        self.approval_ids = tuple(approval_ids)


class ReplayableTools:
    """A toolbox that derives each write's idempotency key from the id of the tool call.

    The router finds a write's result or its approval by that key, so a pause needs no state here.
    Reads get no key, since a key makes the router keep the whole reply.
    """

    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tools, name)

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        if not (call_id := _CALL_ID.get()) or self._only_reads(name):
            return self._tools.call_api(name, arguments, **options)
        options["idempotency_key"] = exactjson.content_hash([call_id, name, arguments])
        try:
            return self._tools.call_api(name, arguments, **options)
        except ApprovalRequired as error:
            if not _MAY_PAUSE.get():
                raise
            if not error.details.get("approved"):
                raise Paused([error.approval_id], error.message) from None
            return self.resume(error.approval_id, timeout_s=options.get("timeout_s"))

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        try:
            return self._tools.resume(approval_id, timeout_s=timeout_s)
        except ApprovalRequired as error:
            if _MAY_PAUSE.get():
                raise Paused([error.approval_id], error.message) from None
            raise

    def execute(self, plan: Plan | Execution, **options: Any) -> Execution:
        execution = self._tools.execute(plan, **options)
        writes = {step.name for step in execution.plan.steps if step.effect == "write"}
        held = {
            problem.approval_id: problem.message
            for problem in execution.problems
            if problem.code == ApprovalRequired.code and problem.approval_id and problem.step in writes
        }
        if held and _MAY_PAUSE.get():
            raise Paused(list(held), " ".join(dict.fromkeys(held.values())))
        return execution

    def _only_reads(self, name: str) -> bool:
        """Return False when in doubt: a needless key is harmless, and a missing one is not."""
        try:
            return self._tools.describe(name).effect == "read"
        except RouterError:
            return False
