"""Stand-ins for the language model and the providers, for the tests of a program that embeds the router."""

from typing import Any

from router.testing.model import ScriptedModel
from router.testing.provider import FakeProvider, FakeRequest

__all__ = ["FakeProvider", "FakeRequest", "ScriptedModel", "scripted_chat_model"]


def scripted_chat_model(*script: str | tuple[str, dict[str, Any]]) -> Any:
    """Return a LangChain chat model that takes one entry a turn: a tool's name with its arguments, or its answer."""
    from router.testing.for_langchain import ScriptedChatModel

    return ScriptedChatModel(script=list(script))
