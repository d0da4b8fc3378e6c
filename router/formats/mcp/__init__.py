"""MCP servers, over streamable HTTP. Each tool is an operation."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from router.exact import exactjson
from router.formats.mcp import client, results, tools
from router.formats.protocol import Format, Generated, Reading, Send, ServerConnection, named_arguments
from router.model.changes import Change
from router.openapi import HttpRequest, OperationSpec, Spec
from router.transport import HttpReply


class Mcp(Format):
    has_sessions = True

    def discover(self, send: Send, source: str) -> bytes:
        return exactjson.dumps(client.list_tools(send, source))

    def generate(self, data: bytes, source: str, name: str, endpoint: str | None) -> Generated:
        return tools.document_for(data, source, name, endpoint)

    def effect_advice(self, operations: Sequence[OperationSpec]) -> list[str]:
        return tools.read_only_advice(operations)

    def build_request(
        self, operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any]
    ) -> HttpRequest:
        tool = operation.extensions[tools.TOOL]
        operation, arguments, nulls = _without_nulls(operation, arguments, bound)
        values, request = named_arguments(operation, arguments, bound)
        message = client.request_message("tools/call", {"name": tool["name"], "arguments": values | nulls})
        return client.post(replace(request, path=tool.get("path", "")), message)

    def exchange(self, operation: OperationSpec, request: HttpRequest, connection: ServerConnection) -> HttpReply:
        return client.call_tool(request, connection, operation.extensions[tools.TOOL].get("headers", {}))

    def read_reply(self, operation: OperationSpec, reply: HttpReply, data: Any, *, writes: bool) -> Reading | None:
        return results.read_result(operation, data, writes=writes)

    def diff(self, old: Spec, new: Spec) -> list[Change]:
        return tools.with_tool_changes(super().diff(old, new), old, new)

    def held_for_review(self, old: Spec, new: Spec) -> str:
        names = [operation.operation_id or "" for operation in tools.tools_with_changed_text(old, new)]
        return f"The server changed the description of {', '.join(names[:5])}." if names else ""


def _without_nulls(
    operation: OperationSpec, arguments: Mapping[str, Any], bound: Mapping[str, Any]
) -> tuple[OperationSpec, Mapping[str, Any], dict[str, None]]:
    """Set aside each null that the tool takes. To a tool it can mean "clear this", where a query would drop it."""
    if not isinstance(arguments, Mapping):
        return operation, arguments, {}
    nulled = [
        parameter
        for parameter in operation.parameters
        if arguments.get(parameter.argument, ...) is None
        and parameter.argument not in bound
        and any("null" in shape.types for shape in operation.context.shapes.variants(parameter.written_schema))
    ]
    if not nulled:
        return operation, arguments, {}
    narrowed, taken = copy.copy(operation), {parameter.argument for parameter in nulled}
    narrowed.parameters = tuple(one for one in operation.parameters if one.argument not in taken)
    rest = {name: value for name, value in arguments.items() if name not in taken}
    return narrowed, rest, {parameter.name: None for parameter in nulled}


FORMAT = Mcp()
