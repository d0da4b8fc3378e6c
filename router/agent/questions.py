"""Putting a question to a model, the same way for a local toolbox and a remote one."""

from collections.abc import Callable
from typing import Any

from router.agent.answers import AnswerType
from router.agent.graph_definitions import PROMPT, define_graph_tools
from router.agent.prompt import Brief
from router.agent.run import run_agent
from router.agent.summary import summarise
from router.config.settings import AgentSettings
from router.model.graph import CatalogTools
from router.model.results import Answer, Step
from router.model.tools import Tools


def ask_model(
    tools: Tools,
    question: str,
    *,
    graph: CatalogTools | None,
    model: Any,
    run_id: str,
    settings: AgentSettings,
    expected: AnswerType,
    on_step: Callable[[Step], object] | None,
) -> Answer:
    """With `graph`, the question is about the catalog itself, and the model gets those tools alone."""
    return run_agent(
        tools,
        question,
        model=model,
        run_id=run_id,
        settings=settings,
        brief=None if graph is None else Brief(tools=define_graph_tools(graph), guidance=PROMPT),
        summary=summarise(tools) if graph is None else "",
        check_answer=expected.validate,
        answer_schema=expected.schema,
        on_step=on_step,
    )
