"""A LangChain chat model that says what a test tells it to."""

from collections.abc import Mapping
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from router.testing.model import ScriptEnded


class ScriptedChatModel(BaseChatModel):
    """Takes one entry a turn: a tool's name with its arguments, or text to answer with."""

    script: list[str | tuple[str, Mapping[str, Any]]]
    prompts: list[str] = Field(default_factory=list)
    """The text of all the messages, once for each turn."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        self.prompts.append("\n".join(message.text for message in messages))
        if not self.script:
            raise ScriptEnded(f"The script has no entry for turn {len(self.prompts)}.")
        entry = self.script.pop(0)
        if isinstance(entry, str):
            reply = AIMessage(entry)
        else:
            reply = AIMessage("", tool_calls=[{"name": entry[0], "args": dict(entry[1]), "id": uuid4().hex}])
        return ChatResult(generations=[ChatGeneration(message=reply)])
