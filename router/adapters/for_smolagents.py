"""smolagents tools that answer in text."""

from typing import Any

from smolagents import Tool

from router.adapters.dispatcher import Dispatcher, is_about_catalog, unbound_definitions
from router.agent.definitions import ToolDefinition


class _SmolagentsTool(Tool):  # type: ignore[no-untyped-call]
    output_type = "string"
    skip_forward_signature_validation = True

    def __init__(self, definition: ToolDefinition, dispatcher: Dispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher
        self.name = definition.name
        self.description = definition.description
        self.inputs = {
            name: schema if name in definition.required else {**schema, "nullable": True}
            for name, schema in definition.schema["properties"].items()
        }

    def forward(self, /, *args: Any, **kwargs: Any) -> str:
        return self._dispatcher.call(self.name, dict(zip(self.inputs, args, strict=False)) | kwargs).text


def build(dispatcher: Dispatcher) -> list[Tool]:
    definitions = unbound_definitions(catalog=is_about_catalog(dispatcher))
    return [_SmolagentsTool(definition, dispatcher) for definition in definitions]
