"""`ask` on a remote toolbox: by a model in this process, or by the server."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from router.client import RemoteToolbox
from router.model.errors import AgentFailed, InvalidArguments
from router.model.results import Answer, Step
from router.model.settings import AgentSettings


def ask(
    tools: RemoteToolbox,
    question: str,
    *,
    ask_server: Callable[[], Answer],
    run_id: str,
    settings: AgentSettings,
    model: Any,
    catalog: bool,
    answer_type: Any,
    on_step: Callable[[Step], object] | None,
) -> Answer:
    from router.agent.answers import AnswerType
    from router.agent.questions import ask_model

    expected = AnswerType(answer_type)
    if model is None:
        answer = ask_server()
        if on_step:
            for step in answer.steps:
                on_step(step)
    else:
        answer = ask_model(
            tools,
            question,
            graph=tools.graph if catalog else None,
            model=model,
            run_id=run_id,
            settings=settings,
            expected=expected,
            on_step=on_step,
        )
    try:
        return replace(answer, answer=expected.validate(answer.answer))
    except InvalidArguments as error:
        hint = "The server is not told of `answer_type`: pass a `model`, or give no `answer_type`."
        raise AgentFailed(error.message, hint=hint, run_id=answer.run_id, steps=answer.steps) from None
