"""`ask`: one question under one run id, answered by a model or without one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from router.agent.asking import AnswerType, ask_model
from router.agent.models import model_name
from router.agent.writes import WatchedWrites
from router.exact.exactjson import storable
from router.facade.services import Services
from router.model.errors import AgentFailed, InvalidArguments, RouterError
from router.model.results import Answer, Step
from router.model.tools import Tools

if TYPE_CHECKING:
    from router.facade.toolbox import Toolbox


def ask(
    tools: "Toolbox",
    services: Services,
    question: str,
    *,
    run_id: str,
    record: Callable[..., str],
    model: Any,
    catalog: bool,
    answer_type: Any,
    on_step: Callable[[Step], object] | None,
) -> Answer:
    """Record the question, answer it with `tools`, which carry the run's id, and record how that ended."""
    if on_step is not None and not callable(on_step):
        raise InvalidArguments("`on_step` is not a function.", hint="Pass a function that takes a Step.")
    settings, expected = services.settings.agent, AnswerType(answer_type)
    if model is None and (settings.model or catalog):
        model = services.language_model()
    details = {"model": None if model is None else model_name(model)}
    record("ask", details, {"question": storable(question)})
    watched = WatchedWrites(tools)
    with watched.listed_on_failure(run_id):
        try:
            if model is None:
                answer = _unaided(tools, question, run_id, on_step)
            else:
                answer = ask_model(
                    cast(Tools, watched),
                    question,
                    graph=tools.graph if catalog else None,
                    model=model,
                    run_id=run_id,
                    settings=settings,
                    expected=expected,
                    on_step=on_step,
                )
            value = _typed(answer, expected)
        except Exception as error:
            known = error if isinstance(error, RouterError) else RouterError("The host's own code failed.")
            record("answer", details, {"steps": _code(known.details.get("steps", ()))}, outcome=known.code)
            raise
        record("answer", details, {"steps": _code(answer.steps), "answer": storable(answer.answer)}, outcome="ok")
    return replace(answer, answer=value)


def _typed(answer: Answer, expected: AnswerType) -> Any:
    try:
        return expected.validate(answer.answer)
    except InvalidArguments as error:
        hint = "Only a model can shape an answer: name one under [agent] in router.toml, or give no `answer_type`."
        raise AgentFailed(error.message, hint=hint, run_id=answer.run_id, steps=answer.steps) from None


def _unaided(tools: "Toolbox", question: str, run_id: str, on_step: Callable[[Step], object] | None) -> Answer:
    from router.agent import without_model

    answer = without_model.answer(tools, question, run_id)
    if on_step:
        for step in answer.steps:
            on_step(step)
    return answer


def _code(steps: Sequence[Step]) -> list[str | None]:
    """What a step printed is left out: it may hold whole replies, which are kept only as digests."""
    return [storable(step.code) for step in steps]
