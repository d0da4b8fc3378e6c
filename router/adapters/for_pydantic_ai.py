"""A Pydantic AI toolset. The caller comes from the run's `deps`."""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.messages import ModelResponse
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from router.adapters.dispatcher import Dispatcher, DispatcherFactory, approval_request, unbound_definitions
from router.exact import exactjson

_OBJECT = TypeAdapter(dict[str, Any]).validator


class _ExactArguments:
    """Parses tool arguments with exact numbers. Pydantic's own parser would round an amount to a float."""

    def validate_json(self, input: str | bytes | bytearray, **options: Any) -> Any:
        with suppress(ValueError):
            if isinstance(values := exactjson.loads(input if isinstance(input, str) else bytes(input)), dict):
                return values
        return _OBJECT.validate_json(input, **options)

    def validate_python(self, input: Any, **options: Any) -> Any:
        return _OBJECT.validate_python(input, **options)


class RouterToolset(AbstractToolset[Any]):
    def __init__(self, factory: DispatcherFactory, pauses: bool, dispatcher: Dispatcher | None = None) -> None:
        self._factory = factory
        self._pauses = pauses
        self._dispatcher = dispatcher

    @property
    def id(self) -> str:
        return "router"

    async def for_run(self, ctx: RunContext[Any]) -> "RouterToolset":
        return RouterToolset(self._factory, self._pauses, self._factory.open(ctx.deps))

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            definition.name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=definition.name,
                    description=definition.description,
                    parameters_json_schema=definition.schema,
                    strict=False,
                ),
                max_retries=ctx.max_retries,
                args_validator=_ExactArguments(),
            )
            for definition in unbound_definitions(catalog=self._factory.about_catalog)
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        dispatcher = self._dispatcher or self._factory.open(ctx.deps)
        thread_id = ctx.conversation_id if self._pauses else None
        reply = await dispatcher.acall(name, tool_args, call_id=_call_id(ctx), thread_id=thread_id)
        if reply.approval_ids:
            raise ApprovalRequired(approval_request(reply))
        if reply.failed:
            raise ToolFailed(reply.text)
        return reply.text


def _call_id(ctx: RunContext[Any]) -> str | None:
    """Return a unique id for the tool call. Some models restart ids at 0 in each turn, so the turn's time is added."""
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse) and any(c.tool_call_id == ctx.tool_call_id for c in message.tool_calls):
            return f"{message.timestamp.timestamp()}/{ctx.tool_call_id}"
    return None
