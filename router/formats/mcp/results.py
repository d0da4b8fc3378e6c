"""Takes a tool's result out of its JSON-RPC answer, and tells success from failure."""

from contextlib import suppress
from typing import Any

from router.exact import exactjson
from router.formats.mcp.messages import is_answer
from router.formats.protocol import Reading
from router.openapi import OperationSpec
from router.openapi.lenient import as_mapping

_NEVER_RAN = (-32700, -32600, -32601, -32602)
"""JSON-RPC's codes for a request that is unreadable, malformed, for no known method, or has the wrong parameters."""


def read_result(operation: OperationSpec, answer: Any, *, writes: bool) -> Reading | None:
    """Return what an answer holds, or None for another body, such as a proxy's error page."""
    if not is_answer(answer):
        return None
    if isinstance(error := answer.get("error"), dict):
        code = error.get("code")
        reason = f"the MCP error {code}" if isinstance(code, int) and -32768 <= code <= -32000 else "an MCP error"
        return Reading(data=error, failure="invalid" if code in _NEVER_RAN else "unavailable", reason=reason)
    result = answer["result"]
    structured, content = result.get("structuredContent"), result.get("content")
    is_whole = result.get("resultType", "complete") == "complete"
    if not is_whole:
        reason = "a request for further input, which the router does not give"
        return Reading(data=None, failure="unavailable" if writes else "invalid", reason=reason)
    data = _from_content(content) if structured is None else structured
    if result.get("isError"):
        # The tool has run, and nothing says how far a write had come when it failed.
        return Reading(data=data, failure="unavailable" if writes else "invalid", reason="an error from the tool")
    if structured is None and not isinstance(content, list):
        return Reading(data=None, failure="unavailable", reason="an answer that is not a tool's result")
    return Reading(data=data, notes=operation.drift(200, "application/json", data))


def _from_content(content: Any) -> Any:
    """Return the value of the only block, or a list of the values of several."""
    values = [_value_of(block) for block in content] if isinstance(content, list) else []
    return values if len(values) > 1 else next(iter(values), None)


def _value_of(block: Any) -> Any:
    """Return a block's text, parsed if it is JSON so that `personal` paths reach into it. Other blocks stay whole."""
    kind = as_mapping(block).get("type")
    text = as_mapping(block.get("resource") if kind == "resource" else block).get("text")
    if kind not in ("text", "resource") or not isinstance(text, str):
        return block
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return exactjson.loads_shallow(text.encode())
    return text
