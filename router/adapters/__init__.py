"""The agent's tools for other frameworks, one line each. Importing this package loads none of them."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from router.adapters.dispatcher import MAX_CHARS, Dispatcher, DispatcherFactory, Reply, ToolSource, function_definitions
from router.adapters.prompt import system_prompt
from router.model.errors import InvalidSettings
from router.model.graph import CatalogTools
from router.model.tools import Tools

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool
    from pydantic_ai.toolsets import AbstractToolset
    from smolagents import Tool

__all__ = [
    "Dispatcher",
    "Reply",
    "function_definitions",
    "langchain_tools",
    "pydantic_ai_toolset",
    "smolagents_tools",
    "system_prompt",
]


def langchain_tools(
    tools: ToolSource, *, max_chars: int = MAX_CHARS, pause_for_approval: bool = False
) -> "list[BaseTool]":
    """Tools for `create_agent`. A function is given each run's `context`, and returns that caller's toolbox.

    With `pause_for_approval`, a write that needs approval interrupts the graph, which needs a checkpointer.
    """
    _require("langchain", "langchain_core", "langgraph")
    from router.adapters.for_langchain import build

    return build(DispatcherFactory(tools, max_chars, "context"), pause_for_approval)


def pydantic_ai_toolset(
    tools: ToolSource, *, max_chars: int = MAX_CHARS, pause_for_approval: bool = False
) -> "AbstractToolset[Any]":
    """A toolset for `Agent`. A function is given each run's `deps`, and returns that caller's toolbox.

    With `pause_for_approval`, a write that needs approval ends the run with `DeferredToolRequests`.
    """
    _require("pydantic-ai", "pydantic_ai")
    from router.adapters.for_pydantic_ai import RouterToolset

    return RouterToolset(DispatcherFactory(tools, max_chars, "deps"), pause_for_approval)


def smolagents_tools(tools: Tools | CatalogTools | Dispatcher, *, max_chars: int = MAX_CHARS) -> "list[Tool]":
    """Tools for a `ToolCallingAgent`. Such an agent holds its conversation, so make one for each request."""
    from router.adapters.for_smolagents import build

    return build(tools if isinstance(tools, Dispatcher) else Dispatcher(tools, max_chars=max_chars))


def _require(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise InvalidSettings(
                f"These tools need the `{extra}` extra: {module} is not installed.",
                hint=f'Run pip install "kg-api-router[{extra}]".',
            )
