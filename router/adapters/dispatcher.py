"""Runs a model's function calls and returns text for the model. Every adapter goes through `Dispatcher`."""

import asyncio
import inspect
import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from router.adapters.replaying import Paused, ReplayableTools, tool_call
from router.agent.definitions import ToolDefinition, define_tools, error_text
from router.agent.files import Files
from router.agent.graph_definitions import define_graph_tools
from router.agent.values import as_data
from router.exact import exactjson
from router.exact.trimming import trimmed
from router.model.errors import ApprovalRequired, InvalidArguments, RouterError
from router.model.graph import CatalogTools
from router.model.runs import directed_by_a_model
from router.model.tools import Tools
from router.runtime.workers import Work

_EXECUTION_FIELDS = ("complete", "questions", "problems", "results")


def _stateful_execute(execute: ToolDefinition) -> ToolDefinition:
    """Wrap the `execute` tool so that it keeps unfinished executions here, and the model passes only plans.

    A model reads trimmed text, so an execution that it copied back would feed truncated values to later steps.
    """
    stopped: dict[str, dict[str, Any]] = {}

    def function(plan: dict[str, Any], answers: dict[str, Any] | None = None) -> dict[str, Any]:
        if "results" in plan:
            raise InvalidArguments("This is a result, not a plan.", hint="Pass the same plan again to carry on.")
        key = exactjson.content_hash(plan)
        execution = execute(stopped.get(key, plan), answers)
        if execution["complete"]:
            stopped.pop(key, None)
        else:
            stopped[key] = execution
        return {name: execution[name] for name in _EXECUTION_FIELDS}

    return replace(
        execute,
        description=(
            'Runs a plan. Returns {"complete", "questions", "problems", "results": {step: [{"inputs", "data"}]}}. '
            "To carry on after a question or an approval, pass the same plan again, with "
            "answers={argument: option}. Ask the user if you cannot tell which option is meant."
        ),
        properties={**execute.properties, "plan": {"type": "object", "description": "What plan returned, unchanged."}},
        function=function,
    )


MAX_CHARS = 8000
_MIN_CHARS = 1000

Arguments = Mapping[str, Any] | str | bytes | None


@dataclass(frozen=True)
class Reply:
    """What goes back to the model. If `failed`, the text is JSON with a code, a message and a hint."""

    text: str
    failed: bool = False
    approval_ids: tuple[str, ...] = ()
    """Set if the call is paused. Run it again, with the same ids, once people have decided these approvals."""


def function_definitions(*, catalog: bool = False) -> list[dict[str, Any]]:
    """Return each tool's `name`, `description` and `parameters` (a JSON Schema). All callers get the same.

    With `catalog`, they are the tools for questions about the catalog, which a `CatalogFile` has.
    """
    return [
        {"name": definition.name, "description": definition.description, "parameters": definition.schema}
        for definition in unbound_definitions(catalog=catalog)
    ]


def unbound_definitions(*, catalog: bool = False) -> tuple[ToolDefinition, ...]:
    """Return the tool definitions without a toolbox. They can be read, but not called."""
    return define_graph_tools(cast(CatalogTools, None)) if catalog else _bind_definitions(cast(Tools, None))


def is_about_catalog(source: object) -> bool:
    """Return whether a source has the graph's tools in place of a toolbox's."""
    return source._about_catalog if isinstance(source, Dispatcher) else hasattr(source, "sparql_query")


def _bind_definitions(tools: Tools, files: Files | None = None) -> tuple[ToolDefinition, ...]:
    return tuple(
        _stateful_execute(definition) if definition.name == "execute" else definition
        for definition in define_tools(tools, files=files)
    )


def _check_max_chars(max_chars: int) -> None:
    if not isinstance(max_chars, int) or max_chars < _MIN_CHARS:
        message = f"max_chars must be a whole number, {_MIN_CHARS:,} or more."
        raise InvalidArguments(message, hint=f"The default is {MAX_CHARS:,}.")


class Dispatcher:
    """Runs function calls for one caller, and remembers that conversation's executions and unsettled writes."""

    def __init__(self, tools: Tools | CatalogTools, *, max_chars: int = MAX_CHARS, _files: Files | None = None) -> None:
        self._about_catalog: bool = is_about_catalog(tools)
        if not (self._about_catalog or hasattr(tools, "call_api")):
            message = f"Expected a toolbox, not a {type(tools).__name__}."
            raise InvalidArguments(message, hint="Pass router.toolbox(caller).")
        _check_max_chars(max_chars)
        if self._about_catalog:
            definitions = define_graph_tools(cast(CatalogTools, tools))
        else:
            toolbox = cast(Any, tools)
            toolbox = toolbox.sync if inspect.iscoroutinefunction(toolbox.call_api) else toolbox
            definitions = _bind_definitions(cast(Tools, ReplayableTools(toolbox)), _files)
        self._definitions = {definition.name: definition for definition in definitions}
        self._id = uuid.uuid4().hex
        self._max_chars = max_chars
        self._undelivered: list[tuple[str, dict[str, Any], Work[Reply]]] = []
        """Calls that ran on after their task was cancelled, so that the model never saw the reply."""
        self._lock = threading.Lock()

    def call(
        self, name: str, arguments: Arguments = None, *, call_id: str | None = None, thread_id: str | None = None
    ) -> Reply:
        """Run one call, whose arguments are JSON text or a dict. A write is sent once for each `call_id`.

        With a `thread_id` too, which names the conversation, a write that needs approval is paused. Any dispatcher
        can carry it on, by running the same call with the same ids.
        """
        try:
            definition, values = self._parse(name, arguments)
        except RouterError as error:
            return self._failure(error)
        earlier = self._take_undelivered(name, values)
        return earlier.outcome.result() if earlier else self._run(definition, values, call_id, thread_id)

    async def acall(
        self, name: str, arguments: Arguments = None, *, call_id: str | None = None, thread_id: str | None = None
    ) -> Reply:
        """Run `call` on a worker thread. Cancellation waits for a call that has begun and may be a write."""
        try:
            definition, values = self._parse(name, arguments)
        except RouterError as error:
            return self._failure(error)
        work = self._take_undelivered(name, values) or Work(partial(self._run, definition, values, call_id, thread_id))
        try:
            await work.wait()
        except asyncio.CancelledError:
            if not work.cancel() and not definition.read_only:
                with self._lock:
                    self._undelivered.append((name, values, work))
                await work.outlast_cancellation()
            raise
        return work.outcome.result()

    def _take_undelivered(self, name: str, values: dict[str, Any]) -> Work[Reply] | None:
        with self._lock:
            for index, (earlier_name, earlier_values, _) in enumerate(self._undelivered):
                if (earlier_name, earlier_values) == (name, values):
                    return self._undelivered.pop(index)[2]
        return None

    def _parse(self, name: str, arguments: Arguments) -> tuple[ToolDefinition, dict[str, Any]]:
        if not isinstance(name, str) or name not in self._definitions:
            hint = f"Use one of: {', '.join(self._definitions)}."
            raise InvalidArguments(f"There is no tool named {name!r:.80}.", hint=hint)
        hint = "Give one JSON object, with the tool's parameters as keys."
        if isinstance(arguments, str | bytes):
            try:
                arguments = exactjson.loads(arguments.strip() or "{}")
            except ValueError as error:
                raise InvalidArguments(f"{name}: the arguments are not JSON: {error}.", hint=hint) from None
        if not isinstance(arguments, Mapping | None):
            raise InvalidArguments(f"{name}: the arguments are not an object.", hint=hint)
        return self._definitions[name], as_data(arguments or {})

    def _run(
        self, definition: ToolDefinition, values: dict[str, Any], call_id: str | None, thread_id: str | None
    ) -> Reply:
        # The router holds a model's further writes under this id, so a thread's must outlast the dispatcher.
        conversation_id = self._id if thread_id is None else exactjson.content_hash(["thread", str(thread_id)])
        try:
            with tool_call(call_id, may_pause=thread_id is not None), directed_by_a_model(conversation_id):
                result = definition(**values)
        except Paused as pause:
            waiting = ApprovalRequired(str(pause), approval_id=pause.approval_ids[0])
            return replace(self._failure(waiting), approval_ids=pause.approval_ids)
        except RouterError as error:
            return self._failure(error)
        if definition.name == "plan":
            # A plan is never trimmed, since the model must pass it back unchanged.
            return Reply(exactjson.text(result))
        # A description is prose, and has a bound of its own.
        return Reply(result if isinstance(result, str) else self._text(result))

    def _failure(self, error: RouterError) -> Reply:
        return Reply(self._text(exactjson.loads(error_text(error))), failed=True)

    def _text(self, data: Any) -> str:
        return exactjson.text(trimmed(data, self._max_chars))


def approval_request(reply: Reply) -> dict[str, Any]:
    """Return what a framework hands its host for a paused call, as plain data that a checkpoint can hold."""
    return {"approval_ids": list(reply.approval_ids), "message": exactjson.loads(reply.text)["message"]}


ToolSource = Tools | CatalogTools | Dispatcher | Callable[[Any], Tools | Dispatcher]


class DispatcherFactory:
    """Makes the dispatcher for each run of a framework's agent, from the context that the host gave that run.

    Its errors are the host's mistakes, so they are raised to the host instead of being told to the model.
    """

    def __init__(self, source: ToolSource, max_chars: int, parameter: str) -> None:
        _check_max_chars(max_chars)
        self.about_catalog = is_about_catalog(source)
        is_tools = self.about_catalog or hasattr(source, "call_api")
        if not (is_tools or callable(source) or isinstance(source, Dispatcher)):
            message = f"Expected a toolbox or a function that gives one, not a {type(source).__name__}."
            raise InvalidArguments(message, hint=f"Pass router.toolbox, and each run's Caller as `{parameter}`.")
        self._source = source
        self._max_chars = max_chars
        self._parameter = parameter

    def open(self, context: Any) -> Dispatcher:
        """Return the dispatcher for one run."""
        if callable(self._source) and context is None:
            raise InvalidArguments("This run has no caller.", hint=f"Start it with {self._parameter}=Caller(...).")
        tools = self._source(context) if callable(self._source) else self._source
        return tools if isinstance(tools, Dispatcher) else Dispatcher(tools, max_chars=self._max_chars)
