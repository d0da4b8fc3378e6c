"""`ask` on a remote toolbox: by the server, or by a model in the client's process, which reports its run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from router.client import RemoteToolbox
from router.client.connection import error_kinds
from router.config.settings import AgentSettings
from router.exact.exactjson import storable
from router.facade.toolbox import Toolbox
from router.model.errors import AgentFailed, AuditUnavailable, InvalidArguments, RouterError
from router.model.results import Answer, Step
from router.model.tools import Tools

Report = Callable[[str, Mapping[str, Any]], object]
"""Sends the server an `ask` or an `answer` to record."""


def ask(
    tools: RemoteToolbox,
    question: str,
    *,
    ask_server: Callable[[], Answer],
    report: Report,
    run_id: str,
    settings: AgentSettings,
    model: Any,
    catalog: bool,
    answer_type: Any,
    on_step: Callable[[Step], object] | None,
) -> Answer:
    from router.agent.asking import AnswerType, ask_model
    from router.agent.models import model_name
    from router.agent.writes import WatchedWrites

    expected = AnswerType(answer_type)

    def typed(answer: Answer) -> Answer:
        try:
            return replace(answer, answer=expected.validate(answer.answer))
        except InvalidArguments as error:
            hint = "The server is not told of `answer_type`: pass a `model`, or give no `answer_type`."
            raise AgentFailed(error.message, hint=hint, run_id=answer.run_id, steps=answer.steps) from None

    if model is None:
        answer = ask_server()
        if on_step:
            for step in answer.steps:
                on_step(step)
        return typed(answer)
    name = model_name(model)[:200]
    report("ask", {"model": name, "question": storable(question) if isinstance(question, str) else None})
    watched = WatchedWrites(tools)
    with watched.listed_on_failure(run_id):
        try:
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
            result = typed(answer)
        except Exception as error:
            known = error if isinstance(error, RouterError) else RouterError("The host's own code failed.")
            with suppress(RouterError):
                _report_end(report, name, known.code, known.details.get("steps", ()), None)
            raise
        try:
            _report_end(report, name, "ok", answer.steps, answer.answer)
        except RouterError as error:
            # Its own code would say that nothing was done, and invite a repeat.
            message = f"The run ended, but its answer could not be recorded. {error.message}"
            hint = "Its calls were made: read `steps` or the run's records before you ask again."
            raise AuditUnavailable(message, hint=hint, run_id=run_id, steps=answer.steps) from error
    return result


def record_question(tools: Toolbox, model: str, question: str | None) -> str:
    """On the server: what a client says that it is about to ask."""
    tools._admit("ask")
    return _record(tools, "ask", {"model": model}, {"question": question})


def record_answer(tools: Toolbox, model: str, outcome: str, steps: Sequence[str | None] | None, answer: Any) -> str:
    """On the server: how a client says that its run ended. An agent that was suspended meanwhile may still say so."""
    if outcome != "ok" and all(outcome != kind.code for kind in error_kinds()):
        raise InvalidArguments("The outcome is not one that a run can have.", hint="Give `ok`, or an error's code.")
    if steps is None:
        return _record(tools, "answer", {"model": model, "left_out": True}, {}, outcome=outcome)
    personal = {"steps": steps, "answer": storable(answer)} if outcome == "ok" else {"steps": steps}
    return _record(tools, "answer", {"model": model}, personal, outcome=outcome)


def _report_end(report: Report, model: str, outcome: str, steps: Sequence[Step], answer: Any) -> None:
    ending = {"model": model, "outcome": outcome}
    try:
        report("answer", ending | {"steps": [storable(step.code) for step in steps], "answer": storable(answer)})
    except InvalidArguments:
        # More than a request may hold. The run's calls are made, so its answer must not be lost over that.
        report("answer", ending)


def _record(tools: Toolbox, kind: str, details: dict[str, Any], personal: dict[str, Any], **more: Any) -> str:
    if tools._run.id is None:
        raise InvalidArguments("A report needs the id of its run.", hint="Send `Router-Run-Id`, as with its calls.")
    return tools._record(kind, details | {"reported_by": "client"}, personal, **more)
