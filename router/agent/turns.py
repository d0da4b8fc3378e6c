"""Running one turn of a conversation: giving the model what earlier turns found, and noting what this one does."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from router.agent.history import MOST_QUESTION_CHARS, calls_to_keep, outdated, shortened_answer
from router.agent.run import require_question
from router.agent.transcripts import reply_options
from router.exact import exactjson, typed
from router.model.conversations import Briefing, KeptCall, TurnReport
from router.model.errors import ApprovalRequired, ConfirmationRequired, InvalidArguments, RouterError, StoreUnavailable
from router.model.options import CallOptions
from router.model.plans import Execution, Plan
from router.model.results import Answer, CallResult, Description, Selection, Write
from router.model.tools import Tools

_FOUND_KEPT = 4
"""How many candidates of one search are remembered."""


class TurnMemory:
    """What one turn was told, and what it has learnt. All that it notes for a model is as a model saw it."""

    def __init__(self, briefing: Briefing) -> None:
        self.briefing = briefing
        self.has_begun = False
        """False if the turn was refused before anything was asked, and so is no part of the history."""
        self.found: dict[str, str] = {}
        self.described: dict[str, str] = {}
        self.calls: list[KeptCall] = []
        self.approvals: list[str] = []
        """For a turn that fails, since an error does not list them."""
        self.unconfirmed: str | None = None
        """The call that waits for confirmation, as the model wrote it."""
        self.masked_answer: Any = None
        self.real_answer: Any = None

    def note_call(self, name: str, arguments: str, result: CallResult) -> None:
        earlier = map(outdated, self.calls) if result.effect == "write" else self.calls
        self.calls = [*earlier, KeptCall(name=name, arguments=arguments, result=replace(result, attempts=()))]

    def report(self, question: str, ending: Answer | BaseException) -> TurnReport:
        report = TurnReport(
            lease=self.briefing.lease,
            question=question,
            approvals=tuple(self.approvals),
            found=self.found,
            described=self.described,
            calls=calls_to_keep(self.calls),
        )
        if not isinstance(ending, Answer):
            return failed(report, ending)
        said = self.masked_answer
        if ending.confirmation:
            said = self.unconfirmed or ending.confirmation.operation
        return replace(
            report,
            answer=shortened_answer(self.real_answer),
            said=said if isinstance(said, str | None) else exactjson.text(shortened_answer(said)),
            is_supported=ending.status == "answered" and not ending.unsupported,
            status=ending.status,
            writes=ending.writes,
            approvals=ending.approvals,
            confirmation=ending.confirmation,
        )


class RememberingTools:
    """A model's toolbox within a turn. It notes what comes back, and returns earlier replies by their names."""

    def __init__(self, tools: Tools, memory: TurnMemory) -> None:
        self._tools = tools
        self._memory = memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tools, name)

    def find(self, intent: str | Sequence[str], **options: Any) -> Selection:
        selection = self._tools.find(intent, **options)
        for candidate in reversed(selection.candidates[:_FOUND_KEPT] if selection.confident else ()):
            self._memory.found[candidate.operation.id] = candidate.operation.summary or ""
        return selection

    def describe(self, name: str, path: str | None = None) -> Description:
        description = self._tools.describe(name, path)
        if path is None:
            self._memory.described[name] = str(description)
        elif path == "signature":
            self._memory.described.setdefault(name, str(description))
        return description

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult:
        if name.startswith("#"):
            return self._recall(name, bool(arguments or options.get("select") or options.get("continue_from")))
        chosen = reply_options(options)
        written = ", ".join([_text(arguments or {}), *(f"{key}={_text(value)}" for key, value in chosen.items())])
        try:
            result = self._tools.call_api(name, arguments, **options)
        except ApprovalRequired as error:
            self._memory.approvals.append(error.approval_id)
            raise
        except ConfirmationRequired:
            self._memory.unconfirmed = f"call_api({_text(name)}, {written})"
            raise
        self._memory.note_call(name, written, result)
        return result

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult:
        result = self._tools.resume(approval_id, timeout_s=timeout_s)
        self._memory.note_call(result.operation, f"the arguments of approval {approval_id}", result)
        return result

    def execute(self, plan: Plan | Execution, **options: Any) -> Execution:
        execution = self._tools.execute(plan, **options)
        for step in execution.plan.steps:
            for done in execution.results.get(step.name, ()):
                result = CallResult(
                    status=200,
                    data=done.data,
                    operation=done.operation,
                    attempts=(),
                    audit_id=done.audit_id,
                    media_type=None,
                    headers={},
                    complete=done.complete,
                    effect=step.effect,
                )
                self._memory.note_call(step.name, _text(dict(done.inputs)), result)
        return execution

    def _recall(self, name: str, has_arguments: bool) -> CallResult:
        if (result := self._memory.briefing.replies.get(name)) is None:
            raise InvalidArguments(f"No reply is kept as {name[:20]!r}.", hint="Make the call again.")
        if has_arguments:
            hint = f'Write call_api("{name}") and filter its data in code, or call the operation itself.'
            raise InvalidArguments("A kept reply takes no arguments or options.", hint=hint)
        # This fails if the caller has lost the operation since.
        self._tools.describe(result.operation)
        return replace(result, effect="read", repeated=True)


def check_question(question: Any) -> None:
    require_question(question)
    if len(question) > MOST_QUESTION_CHARS:
        message = f"A question in a conversation may have at most {MOST_QUESTION_CHARS:,} characters."
        raise InvalidArguments(message, hint="Ask a shorter one.")
    if exactjson.storable(question) is None:
        raise InvalidArguments("The question is not valid Unicode.", hint="Decode it as UTF-8.")


def take_turn(
    question: str,
    briefing: Briefing,
    ask: Callable[[TurnMemory], Answer],
    end: Callable[[str, TurnReport | None], None],
) -> Answer:
    """Have `ask` answer, and give `end` the lease and the report, however that went."""
    memory = TurnMemory(briefing)
    try:
        answer = ask(memory)
    except BaseException as error:
        with suppress(RouterError):
            end(briefing.lease, memory.report(question, error) if memory.has_begun else None)
        raise
    try:
        end(briefing.lease, memory.report(question, answer))
    except RouterError as error:
        raise not_stored(error, answer) from error
    return answer


def failed(report: TurnReport, error: BaseException) -> TurnReport:
    """Return the report of a turn that ended in an error. Only its code is kept, since its words may be unmasked."""
    if isinstance(error, RouterError):
        return replace(report, error=error.code, writes=tuple(error.details.get("writes") or ()))
    made = [call.result for call in report.calls if call.result and call.result.effect == "write"]
    writes = tuple(Write(operation=result.operation, outcome="applied", audit_id=result.audit_id) for result in made)
    return replace(report, error="interrupted", writes=writes)


def not_stored(error: RouterError, answer: Answer) -> RouterError:
    """The store's own error would say that nothing was done, and invite a repeat."""
    return StoreUnavailable(
        f"The turn ended, but it could not be added to the conversation. {error.message}",
        hint="Its calls were made: read `writes` and `steps` before you ask again.",
        run_id=answer.run_id,
        steps=answer.steps,
        writes=answer.writes,
    )


def _text(value: Any) -> str:
    return exactjson.text(exactjson.storable(typed.without_files(value)))
