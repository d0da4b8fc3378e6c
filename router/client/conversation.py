"""`RemoteConversation`: a conversation that a router elsewhere keeps. `Conversation` documents each method."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from router.agent.asking import AskRequest
from router.agent.turns import TurnMemory, check_question, take_turn
from router.client.toolbox import UNTYPED_ANSWER_HINT, RemoteToolbox
from router.model.conversations import Briefing, ConversationState, Pending, Turn, TurnReport
from router.model.errors import InvalidArguments, NotFound
from router.model.identity import is_name
from router.model.results import Answer, Step, WriteMode


class RemoteConversation:
    """A conversation of one token's caller. The server stores it, whichever side runs the model."""

    def __init__(self, tools: RemoteToolbox, conversation_id: str | None) -> None:
        if conversation_id is not None and not is_name(conversation_id):
            raise NotFound("This caller has no conversation of that id.", hint="Pass the `id` of a conversation.")
        ids = tools._request("conversations", dict, {"id": conversation_id})
        self._id: str = ids["id"]
        self._run_id: str = ids["run_id"]
        self._tools = tools

    @property
    def id(self) -> str:
        return self._id

    @property
    def run_id(self) -> str:
        return self._run_id

    def ask(
        self,
        question: str,
        *,
        model: Any = None,
        answer_type: Any = None,
        on_step: Callable[[Step], object] | None = None,
        instructions: str | None = None,
        writes: WriteMode = "confirm",
    ) -> Answer:
        """With a model, the agent runs in this process over the remote tools. Without one, the server answers."""
        check_question(question)
        options: dict[str, Any] = {"instructions": instructions, "writes": writes}
        request = AskRequest(question, about_catalog=False, answer_type=answer_type, on_step=on_step, **options)
        if model is None:
            answer = self._tools._request(self._route("ask"), Answer, {"question": question, **options}, on_step)
            return request.typed(answer, hint=UNTYPED_ANSWER_HINT)

        def ask(memory: TurnMemory) -> Answer:
            run = replace(self._tools._run, id=self._run_id)
            tools = RemoteToolbox(self._tools._connection, run, self._tools._settings, memory=memory)
            return tools.ask(question, model=model, answer_type=answer_type, on_step=on_step, **options)

        return take_turn(question, self._tools._request(self._route("begin-turn"), Briefing, {}), ask, self._end)

    def confirm(self, confirmation_id: str | None = None) -> Answer:
        return self._tools._request(self._route("confirm"), Answer, {"confirmation_id": confirmation_id})

    def reject(self, confirmation_id: str | None = None) -> Answer:
        return self._tools._request(self._route("reject"), Answer, {"confirmation_id": confirmation_id})

    def history(self) -> tuple[Turn, ...]:
        return self._state().turns

    def pending(self) -> Pending:
        return self._state().pending

    def _state(self) -> ConversationState:
        return self._tools._request(f"conversations/{self._id}", ConversationState)

    def _end(self, lease: str, report: TurnReport | None) -> None:
        route = self._route("end-turn")
        # A conversation that was erased during the turn stays erased.
        with suppress(NotFound):
            try:
                self._tools._request(route, dict, {"lease": lease, "report": report})
            except InvalidArguments:
                # The replies are more than a request may hold. The turn must not be lost over that.
                bare = report and replace(report, calls=(), described={})
                self._tools._request(route, dict, {"lease": lease, "report": bare})

    def _route(self, action: str) -> str:
        return f"conversations/{self._id}/{action}"
