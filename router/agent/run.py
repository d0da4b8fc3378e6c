"""Running a model on one question, from its first step to an answer or a failure."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

from router.agent.definitions import define_tools
from router.agent.endings import define_endings
from router.agent.evidence import Evidence
from router.agent.finding import CODE_AGENT_FOUND_TOKENS
from router.agent.limits import Ended, RunDeadline, Stopped
from router.agent.prompt import Toolset, system_prompt
from router.config.settings import AgentSettings
from router.model.errors import AgentFailed, InvalidArguments
from router.model.results import Answer, AnswerStatus, Step
from router.model.tools import Tools


def run_agent(
    tools: Tools,
    question: str,
    *,
    model: Any,
    run_id: str,
    settings: AgentSettings,
    toolset: Toolset | None = None,
    summary: str = "",
    context: str = "",
    history: str = "",
    earlier_questions: Sequence[str] = (),
    known: Sequence[Any] = (),
    check_answer: Callable[[Any], object] = lambda _: None,
    answer_schema: str | None = None,
    on_step: Callable[[Step], object] | None = None,
    uuid_seed: str | None = None,
) -> Answer:
    """Let a smolagents model answer the question with these tools.

    `context` ends the system prompt. `history` is what earlier turns said, and comes before the question.
    The figures in `known`, like those of the question and the context, need no reply to support them.
    The same `uuid_seed` gives the model's code the same UUIDs.
    Raises AgentFailed, with `run_id` and the `steps` so far, if the model fails or a limit is reached.
    """
    require_question(question)
    _require_model(model)
    # smolagents takes about a second to import.
    from router.agent.code_agent import take_steps

    deadline = RunDeadline(settings.timeout_s)
    users_words = "\n".join([*earlier_questions, question])
    toolset = toolset or Toolset(
        tools=define_tools(
            tools, remaining_s=deadline.remaining_s, question=users_words, found_tokens=CODE_AGENT_FOUND_TOKENS
        )
    )
    evidence = Evidence(toolset.tools, [question, context, known])
    check_figures = evidence.require_support if settings.refuse_unsupported else lambda _: None
    functions = [*evidence.tools, *define_endings(check_figures)]
    prompt = system_prompt(functions, max_steps=settings.max_steps, guidance=toolset.guidance, summary=summary)
    turns = take_steps(
        _first_message(question, history, answer_schema),
        tools=functions,
        prompt=f"{prompt}\n{context}\n" if context else prompt,
        check_answer=lambda value: (check_answer(value), check_figures(value)),
        on_code=evidence.note_code,
        uuid_seed=uuid_seed,
        model=model,
        deadline=deadline,
        max_steps=settings.max_steps,
    )
    with closing(turns):
        return _answer_of(turns, run_id, evidence, on_step)


def require_question(question: object) -> None:
    """Raise InvalidArguments unless the question is text with something in it."""
    if not isinstance(question, str) or not question.strip():
        raise InvalidArguments("The question is empty.", hint='Ask in words: "What is my balance?"')


def _require_model(model: object) -> None:
    if not callable(getattr(model, "generate", None)):
        raise InvalidArguments(
            f"A {type(model).__name__} is not a model.",
            hint="Pass a smolagents model, or name one under [agent] in router.toml and pass none.",
        )


def _first_message(question: str, history: str, answer_schema: str | None) -> str:
    message = f"{history}\n\nThe user now says:\n{question}" if history else question
    if answer_schema:
        message += f"\n\nGive final_answer a value that fits this JSON Schema: {answer_schema}"
    return message


def _answer_of(
    turns: Iterable[tuple[Step, Any]], run_id: str, evidence: Evidence, on_step: Callable[[Step], object] | None
) -> Answer:
    """Take the steps to their end. `turns` gives each step with the answer that its code gave, if any."""
    steps: list[Step] = []
    answer: Any = None
    try:
        for step, given_answer in turns:
            steps.append(step)
            evidence.note_output(step.output)
            if on_step:
                on_step(step)
            answer = given_answer
    except Stopped as stop:
        raise AgentFailed(stop.message, hint=stop.hint, run_id=run_id, steps=tuple(steps)) from stop.__cause__
    status: AnswerStatus = "answered"
    if isinstance(answer, Ended):
        status, answer = answer.status, answer.text
    unsupported = evidence.unsupported(answer)
    return Answer(answer=answer, run_id=run_id, steps=tuple(steps), status=status, unsupported=unsupported)
