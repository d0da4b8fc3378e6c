"""The ways in which a run ends without an answer: a question, a refusal, or a write that waits for the user."""

from collections.abc import Callable
from typing import NoReturn

from router.agent.definitions import ToolDefinition
from router.agent.limits import Ended
from router.model.errors import InvalidArguments
from router.model.results import AnswerStatus


def define_endings(check: Callable[[str], object]) -> list[ToolDefinition]:
    """Define `ask_user` and `decline`. `check` may refuse their text, which fails the step."""

    def end(status: AnswerStatus, text: str) -> NoReturn:
        if not text.strip():
            raise InvalidArguments("The text is empty.", hint="Write a sentence for the user.")
        check(text)
        raise Ended(status, text)

    return [
        ToolDefinition(
            name="ask_user",
            description="Ends the run with a question, if only the user can say what is meant.",
            properties={"question": {"type": "string", "description": "For the user."}},
            function=lambda question: end("needs_input", question),
        ),
        ToolDefinition(
            name="decline",
            description="Ends the run, if you cannot or may not do what is asked.",
            properties={"reason": {"type": "string", "description": "For the user."}},
            function=lambda reason: end("declined", reason),
        ),
    ]
