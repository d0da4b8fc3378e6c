"""Conversations. Each belongs to the token's caller, and is `not_found` for any other."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Response
from pydantic import PlainValidator

from router.client.connection import convert
from router.facade.conversation import turn_keeper
from router.model.conversations import Briefing, ConversationState, TurnReport
from router.model.results import Answer, WriteMode
from router.server.access import TheTools
from router.server.rest import common, streaming
from router.server.rest.tool_bodies import TypedBody

routes = common.routes("conversations")


@dataclass(frozen=True)
class ConversationIds:
    id: str
    run_id: str


@dataclass(frozen=True)
class TurnEnded:
    lease: str


class ConversationBody(common.Body):
    id: str | None = None
    """Given to carry a conversation on."""


class QuestionBody(common.Body):
    question: str
    instructions: str | None = None
    writes: WriteMode = "confirm"


class DecisionBody(common.Body):
    confirmation_id: str | None = None


def _report(given: Any) -> TurnReport | None:
    return convert(given, TurnReport | None)  # type: ignore[no-any-return]


class TurnEndBody(TypedBody):
    lease: str
    report: Annotated[Any, PlainValidator(_report, json_schema_input_type=TurnReport | None)] = None


@routes.post("/conversations", response_model=ConversationIds)
def open_conversation(tools: TheTools, body: ConversationBody | None = None) -> Response:
    """Begin a conversation; or, given its `id`, check that one can be carried on."""
    chat = tools.conversation(body.id if body else None)
    return common.json_response(ConversationIds(chat.id, chat.run_id))


@routes.get("/conversations/{id}", response_model=common.typed_model(ConversationState))
def read_conversation(tools: TheTools, id: str) -> Response:
    """Its turns with real values, and what it waits for. It is for the host: never offer it to a model."""
    return common.typed_response(turn_keeper(tools, id).state())


@routes.post("/conversations/{id}/ask", response_model=common.typed_model(Answer), responses=streaming.RESPONSES)
def ask_in_conversation(tools: TheTools, id: str, body: QuestionBody, accept: streaming.Accept = "") -> Response:
    """Take one turn with the server's model."""
    chat = tools.conversation(id)
    return streaming.answer(lambda on_step: chat.ask(**dict(body), on_step=on_step), accept)


@routes.post("/conversations/{id}/confirm", response_model=common.typed_model(Answer))
def confirm_in_conversation(tools: TheTools, id: str, body: DecisionBody | None = None) -> Response:
    """Send the request that waits for the user. With `confirmation_id`, only if it is that one."""
    return common.typed_response(tools.conversation(id).confirm(body.confirmation_id if body else None))


@routes.post("/conversations/{id}/reject", response_model=common.typed_model(Answer))
def reject_in_conversation(tools: TheTools, id: str, body: DecisionBody | None = None) -> Response:
    """Drop the request that waits for the user."""
    return common.typed_response(tools.conversation(id).reject(body.confirmation_id if body else None))


@routes.post("/conversations/{id}/begin-turn", response_model=common.typed_model(Briefing))
def begin_turn(tools: TheTools, id: str) -> Response:
    """For a client with its own model: lease the conversation for one turn, and get what the model is to be told."""
    return common.typed_response(turn_keeper(tools, id).begin())


@routes.post("/conversations/{id}/end-turn", response_model=TurnEnded)
def end_turn(tools: TheTools, id: str, body: TurnEndBody) -> Response:
    """Add that turn as the client reports it. Without a report, only give up the lease."""
    turn_keeper(tools, id).end(body.lease, body.report)
    return common.json_response(TurnEnded(body.lease))
