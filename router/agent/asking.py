"""Putting a question to a model, the same way for a local toolbox and a remote one."""

from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from router.agent.graph_definitions import GRAPH_GUIDANCE, define_graph_tools
from router.agent.prompt import Toolset, summarise
from router.agent.run import run_agent
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.model.errors import InvalidArguments
from router.model.graph import CatalogTools
from router.model.results import Answer, Step
from router.model.tools import Tools

_MISFITS_TOLD = 10


class AnswerType:
    """Anything that pydantic can validate; None takes every answer as it is."""

    def __init__(self, wanted: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] | None = None if wanted is None else TypeAdapter(wanted)
            self.schema = exactjson.text(self._adapter.json_schema()) if self._adapter else None
        except (PydanticUserError, TypeError, NameError, SyntaxError):
            raise InvalidArguments(
                "`answer_type` is not a type that has a JSON Schema.",
                hint="Pass a pydantic model, a dataclass, a TypedDict, or a type such as list[str].",
            ) from None

    def validate(self, answer: Any) -> Any:
        """The answer as the wanted type. Raises InvalidArguments, naming each misfit."""
        try:
            return self._adapter.validate_python(answer) if self._adapter else answer
        except ValidationError as error:
            misfits = [f"{'.'.join(map(str, one['loc'])) or 'answer'}: {one['msg']}" for one in error.errors()]
            raise InvalidArguments(
                f"The answer does not fit its type. {'; '.join(misfits[:_MISFITS_TOLD])}.",
                hint="Correct the value and call final_answer again. Do not repeat the calls that gave it.",
            ) from None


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
        brief=None if graph is None else Toolset(tools=define_graph_tools(graph), guidance=GRAPH_GUIDANCE),
        summary=summarise(tools) if graph is None else "",
        check_answer=expected.validate,
        answer_schema=expected.schema,
        on_step=on_step,
    )
