"""The ask loop: record a question, have it answered, and record how that ended. Both toolboxes use it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, cast, get_args

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from router.agent.context import with_instructions
from router.agent.graph_definitions import GRAPH_GUIDANCE, define_graph_tools
from router.agent.models import model_name
from router.agent.prompt import Toolset, summarise
from router.agent.run import run_agent
from router.agent.turns import RememberingTools, TurnMemory
from router.agent.writes import WatchedWrites
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.model.errors import AgentFailed, InvalidArguments, RouterError
from router.model.graph import CatalogTools
from router.model.results import Answer, Confirmation, Step, WriteMode
from router.model.tools import Tools

_MISMATCHES_SHOWN = 10
_NEEDS_MODEL = "Only a model can shape an answer: name one under [agent] in router.toml, or give no `answer_type`."
_READ_ONLY = "You can only read. If the user asks for a change, decline."


class AskTools(Tools, Protocol):
    """A toolbox, embedded or remote, whose calls carry the id of the question's run."""

    @property
    def graph(self) -> CatalogTools: ...

    def prompt_context(self) -> str: ...


class AskRecorder(Protocol):
    """Writes the start and the end of a run to the audit log. `model` is the model's name, or None without one."""

    def asked(self, model: str | None, question: str) -> str | None:
        """Returns the seed of the UUIDs that the model's code makes."""

    def answered(self, model: str | None, answer: Answer) -> None: ...

    def failed(self, model: str | None, code: str, steps: Sequence[Step]) -> None: ...


class AskRequest:
    """The checked arguments of one `ask`. `answer_type` is anything that pydantic can validate, or None.

    `instructions` are the host's. `memory` is set for a turn of a conversation.
    """

    def __init__(
        self,
        question: str,
        *,
        about_catalog: bool,
        answer_type: Any,
        on_step: Callable[[Step], object] | None,
        instructions: str | None = None,
        writes: WriteMode = "allow",
        memory: TurnMemory | None = None,
    ) -> None:
        if not isinstance(instructions, str | None):
            raise InvalidArguments("`instructions` is not text.", hint="Pass the house rules as one string.")
        if writes not in get_args(WriteMode):
            raise InvalidArguments("`writes` is not a known mode.", hint='Pass "allow", "confirm" or "never".')
        if on_step is not None and not callable(on_step):
            raise InvalidArguments("`on_step` is not a function.", hint="Pass a function that takes a Step.")
        self.question = question
        self.about_catalog = about_catalog
        self.on_step = on_step
        self.instructions = instructions
        self.writes = writes
        self.memory = memory
        self.history = memory.briefing.history if memory else ""
        self.earlier_questions = memory.briefing.questions if memory else ()
        self.known = [instructions, self.earlier_questions, memory.briefing.known if memory else ()]
        try:
            self._adapter: TypeAdapter[Any] | None = None if answer_type is None else TypeAdapter(answer_type)
            self.answer_schema = exactjson.text(self._adapter.json_schema()) if self._adapter else None
        except (PydanticUserError, TypeError, NameError, SyntaxError):
            raise InvalidArguments(
                "`answer_type` is not a type that has a JSON Schema.",
                hint="Pass a pydantic model, a dataclass, a TypedDict, or a type such as list[str].",
            ) from None

    def validate(self, value: Any) -> Any:
        """Convert a value to the answer's type. Raises InvalidArguments, with a hint for the model."""
        try:
            return self._adapter.validate_python(value) if self._adapter else value
        except ValidationError as error:
            raise _type_mismatch((item["loc"], item["msg"]) for item in error.errors()) from None

    def check_masked(self, value: Any, unmask: Callable[[Any], Any]) -> None:
        """Validate a model's answer with its real values. What the model is told of a mismatch quotes none of them."""
        if self._adapter is None:
            return
        real = unmask(value)
        if real == value:
            self.validate(value)
            return
        try:
            self._adapter.validate_python(real)
        except ValidationError as error:
            # A message may quote the value, and its path may have a key that was a token.
            written = exactjson.text(value) + (self.answer_schema or "")
            raise _type_mismatch(
                ([part if str(part) in written or isinstance(part, int) else "?" for part in item["loc"]], item["type"])
                for item in error.errors()
            ) from None

    def typed(self, answer: Answer, *, hint: str = _NEEDS_MODEL) -> Answer:
        """Return the final answer with its value in the answer's type. Raises AgentFailed if it does not fit.

        A question, a refusal or a request that waits is left as it is if it does not fit.
        """
        try:
            return replace(answer, answer=self.validate(answer.answer))
        except InvalidArguments as error:
            if answer.status != "answered":
                return answer
            raise AgentFailed(error.message, hint=hint, run_id=answer.run_id, steps=answer.steps) from None

    def replay_steps(self, answer: Answer) -> None:
        """Give `on_step` the steps of a run that could not report them as they ended."""
        if self.on_step:
            for step in answer.steps:
                self.on_step(step)


def _type_mismatch(problems: Iterable[tuple[Sequence[Any], str]]) -> InvalidArguments:
    mismatches = [f"{'.'.join(map(str, place)) or 'answer'}: {problem}" for place, problem in problems]
    return InvalidArguments(
        f"The answer does not fit its type. {'; '.join(mismatches[:_MISMATCHES_SHOWN])}.",
        hint="Correct the value and call final_answer again. Do not repeat the calls that gave it.",
    )


def ask(
    request: AskRequest,
    tools: AskTools,
    *,
    model: Any,
    run_id: str,
    settings: AgentSettings,
    recorder: AskRecorder,
    unmask: Callable[[Any], Any],
    confirmation: Callable[[str], Confirmation],
    without_model: Callable[[], Answer] | None = None,
) -> Answer:
    """Answer one question with `model`, or by `without_model` if that is None.

    The answer has real values, from `unmask`, and its steps keep their tokens.
    `confirmation` reads a waiting write as the host may see it.
    Any failure lists the writes that the run had made by then.
    """
    name = None if model is None else model_name(model)
    uuid_seed = recorder.asked(name, request.question)
    memory = request.memory
    if memory:
        memory.has_begun = True
    # Without a model nothing is masked, so nothing of such a turn is kept for a later model.
    remembers = memory and model is not None
    watched = WatchedWrites(cast(AskTools, RememberingTools(tools, memory)) if memory and remembers else tools)
    with watched.listed_on_failure(run_id):
        try:
            if model is None and without_model:
                answer = without_model()
                request.replay_steps(answer)
            else:
                answer = _ask_model(request, cast(AskTools, watched), model, run_id, settings, unmask, uuid_seed)
                answer = watched.completed(answer)
            masked, answer = answer.answer, replace(answer, answer=unmask(answer.answer))
            if watched.confirmation_id:
                waiting = confirmation(watched.confirmation_id)
                answer = replace(answer, answer=waiting.text, confirmation=waiting)
            if memory:
                memory.masked_answer, memory.real_answer = masked if remembers else None, answer.answer
            typed_answer = request.typed(answer)
        except RouterError as error:
            recorder.failed(name, error.code, error.details.get("steps", ()))
            raise
        except Exception:
            recorder.failed(name, RouterError.code, ())
            raise
        recorder.answered(name, answer)
    return typed_answer


def _ask_model(
    request: AskRequest,
    tools: AskTools,
    model: Any,
    run_id: str,
    settings: AgentSettings,
    unmask: Callable[[Any], Any],
    uuid_seed: str | None,
) -> Answer:
    """Run the model. For a question about the catalog itself, it gets the graph tools alone."""
    context = with_instructions(tools.prompt_context(), request.instructions)
    toolset, summary = None, ""
    if request.about_catalog:
        toolset = Toolset(tools=define_graph_tools(tools.graph), guidance=GRAPH_GUIDANCE)
    else:
        summary = summarise(tools)
    return run_agent(
        tools,
        request.question,
        model=model,
        run_id=run_id,
        settings=settings,
        toolset=toolset,
        summary=summary,
        context=f"{context}\n{_READ_ONLY}".strip() if request.writes == "never" else context,
        history=request.history,
        earlier_questions=request.earlier_questions,
        known=request.known,
        check_answer=partial(request.check_masked, unmask=unmask),
        answer_schema=request.answer_schema,
        on_step=request.on_step,
        uuid_seed=uuid_seed,
    )
