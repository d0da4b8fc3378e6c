"""Running a model on one question, from its first step to an answer or a failure."""

from collections.abc import Callable
from typing import Any

from router.agent.definitions import define_tools
from router.agent.finding import CODE_AGENT_FOUND_TOKENS
from router.agent.limits import RunDeadline, Stopped
from router.agent.prompt import Toolset, system_prompt
from router.config.settings import AgentSettings
from router.model.errors import AgentFailed, InvalidArguments
from router.model.results import Answer, Step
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
    check_answer: Callable[[Any], object] = lambda _: None,
    answer_schema: str | None = None,
    on_step: Callable[[Step], object] | None = None,
) -> Answer:
    """Let a smolagents model answer the question with these tools.

    `context` ends the system prompt. `history` is what earlier turns said, and comes before the question.
    Raises AgentFailed, with `run_id` and the `steps` so far, if the model fails or a limit is reached.
    """
    if not isinstance(question, str) or not question.strip():
        raise InvalidArguments("The question is empty.", hint='Ask in words: "How did Apple close?"')
    if not callable(getattr(model, "generate", None)):
        raise InvalidArguments(
            f"A {type(model).__name__} is not a model.",
            hint="Pass a smolagents model, or name one under [agent] in router.toml and pass none.",
        )
    # smolagents takes about a second to import.
    from router.agent.code_agent import take_steps

    deadline = RunDeadline(settings.timeout_s)
    toolset = toolset or Toolset(
        tools=define_tools(
            tools, remaining_s=deadline.remaining_s, question=question, found_tokens=CODE_AGENT_FOUND_TOKENS
        )
    )
    prompt = system_prompt(toolset.tools, max_steps=settings.max_steps, guidance=toolset.guidance, summary=summary)
    if context:
        prompt += f"\n{context}\n"
    if history:
        question = f"{history}\n\nThe user now says:\n{question}"
    if answer_schema:
        question += f"\n\nGive final_answer a value that fits this JSON Schema: {answer_schema}"
    steps: list[Step] = []
    answer = None
    try:
        for step, result in take_steps(
            question,
            tools=toolset.tools,
            prompt=prompt,
            check_answer=check_answer,
            model=model,
            deadline=deadline,
            max_steps=settings.max_steps,
        ):
            steps.append(step)
            if on_step:
                on_step(step)
            answer = result.answer if result else None
    except Stopped as stop:
        raise AgentFailed(stop.message, hint=stop.hint, run_id=run_id, steps=tuple(steps)) from stop.__cause__
    return Answer(answer=answer, run_id=run_id, steps=tuple(steps))
