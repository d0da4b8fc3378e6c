"""A language model that says what a test tells it to."""

from collections import deque
from collections.abc import Callable
from typing import Any

from smolagents.models import ChatMessage, MessageRole, Model


class ScriptEnded(Exception):
    """The agent asked for more turns than the script has."""


def turn(code: str) -> str:
    """Return a model's reply that asks for this code to be run."""
    return f"Thought: next step.\n<code>\n{code}\n</code>"


def text_of(message: Any) -> str:
    """Return the text of a smolagents message, whose content is a string or a list of parts."""
    content = message.content or ""
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


class ScriptedModel(Model):
    """Takes one entry a turn: code to run, an exception to raise, or a function that gives the whole reply."""

    def __init__(self, *script: str | Exception | Callable[[], Any]) -> None:
        super().__init__(model_id="scripted")
        self._script = deque(script)
        self.prompts: list[str] = []
        """The text of all the messages, once for each turn."""

    def generate(self, messages: list[Any], *args: Any, **options: Any) -> ChatMessage:
        self.prompts.append("\n".join(map(text_of, messages)))
        if not self._script:
            raise ScriptEnded(f"The script has no entry for turn {len(self.prompts)}.")
        entry = self._script.popleft()
        if isinstance(entry, Exception):
            raise entry
        return ChatMessage(role=MessageRole.ASSISTANT, content=entry() if callable(entry) else turn(entry))
