"""LangChain tools. The caller comes from LangGraph's runtime context, which no tool argument can reach."""

import threading
from collections import OrderedDict
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, ToolException
from langgraph.runtime import get_runtime
from langgraph.types import interrupt

from router.adapters.dispatcher import Dispatcher, DispatcherFactory, Reply, approval_request, unbound_definitions
from router.model.errors import InvalidArguments

_RUNS_KEPT = 1024


class _DispatcherCache:
    """One dispatcher for each recent run. A tool is not told when its run ends, hence the bound."""

    def __init__(self, factory: DispatcherFactory) -> None:
        self._factory = factory
        self._recent: OrderedDict[tuple[int, int], tuple[Dispatcher, object]] = OrderedDict()
        self._lock = threading.Lock()

    def current(self) -> Dispatcher:
        try:
            runtime: Any = get_runtime()
        except (RuntimeError, KeyError):
            runtime = None
        if runtime is None or runtime.control is None:
            return self._factory.open(runtime.context if runtime else None)
        key = (id(runtime.control), id(runtime.context))
        with self._lock:
            if key not in self._recent:
                # Holding both objects keeps their ids from passing to another user's run.
                self._recent[key] = (self._factory.open(runtime.context), (runtime.control, runtime.context))
            self._recent.move_to_end(key)
            if len(self._recent) > _RUNS_KEPT:
                self._recent.popitem(last=False)
            return self._recent[key][0]


class _LangChainTool(BaseTool):
    _runs: _DispatcherCache
    _pauses: bool

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # Some models number their calls from 0 in every turn. The graph's task is unique, and the same on resuming.
        task = ensure_config().get("configurable", {}).get("checkpoint_ns")
        return (tool_input, f"{task}/{tool_call_id}" if task and tool_call_id else None), {}

    def _run(self, arguments: Any, call_id: str | None) -> str:
        return _text(self._runs.current().call(self.name, arguments, call_id=call_id, thread_id=self._thread_id()))

    async def _arun(self, arguments: Any, call_id: str | None) -> str:
        return _text(
            await self._runs.current().acall(self.name, arguments, call_id=call_id, thread_id=self._thread_id())
        )

    def _thread_id(self) -> str | None:
        if not self._pauses:
            return None
        thread_id = ensure_config().get("configurable", {}).get("thread_id")
        if thread_id is None:
            raise InvalidArguments(
                "This run has no thread, so it could not carry on after an approval.",
                hint='Give the graph a checkpointer, and the run {"configurable": {"thread_id": ...}}.',
            )
        return str(thread_id)


def build(factory: DispatcherFactory, pause_for_approval: bool) -> list[BaseTool]:
    runs = _DispatcherCache(factory)
    tools = [
        _LangChainTool(name=tool.name, description=tool.description, args_schema=tool.schema, handle_tool_error=True)
        for tool in unbound_definitions(catalog=factory.about_catalog)
    ]
    for tool in tools:
        tool._runs = runs
        tool._pauses = pause_for_approval
    return list(tools)


def _text(reply: Reply) -> str:
    # `interrupt` returns once for each earlier resume, and then raises. What it returns approves nothing.
    while reply.approval_ids:
        interrupt(approval_request(reply))
    if reply.failed:
        raise ToolException(reply.text)
    return reply.text
