"""`router chat`: a conversation with the agent in the terminal."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.common import Agent, Attributes, Roles, User, make_caller, open_router
from router.cli.output import echo, echo_error
from router.cli.tools import echo_answer_notes, echo_step
from router.exact import exactjson
from router.model.errors import NotFound, RouterError
from router.model.results import Answer, WriteMode

if TYPE_CHECKING:
    from router.facade.conversation import Conversation

_COMMANDS = "/confirm sends a waiting request, /reject drops it, /history lists the turns, and /quit ends."


def chat(
    context: typer.Context,
    conversation_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A conversation to carry on.")] = None,
    instructions: Annotated[str | None, typer.Option(help="House rules for the model.")] = None,
    writes: Annotated[WriteMode, typer.Option(help="Stop for confirmation, send writes, or hide them.")] = "confirm",
    steps: Annotated[bool, typer.Option("--steps", help="Show the model's code and its output.")] = False,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
) -> None:
    """Hold a conversation with the agent, one line to a turn. It uses the model that the settings name."""
    conversation = (
        open_router(context).toolbox(make_caller(agent, user, roles, attributes)).conversation(conversation_id)
    )
    echo(f"conversation: {conversation.id}\n{_COMMANDS}", err=True)
    if waiting := conversation.pending().confirmation:
        echo(f"{waiting.text}\nType /confirm or /reject.")
    has_failed = False
    while (line := _next_line()) not in (None, "/quit"):
        try:
            if line and line.startswith("/"):
                _run_command(conversation, line)
            elif line:
                on_step = echo_step if steps else None
                _echo_answer(conversation.ask(line, instructions=instructions, writes=writes, on_step=on_step))
        except RouterError as error:
            echo_error(error)
            has_failed = True
    raise typer.Exit(int(has_failed and not sys.stdin.isatty()))


def _next_line() -> str | None:
    if sys.stdin.isatty():
        typer.echo("> ", nl=False, err=True)
    line = typer.get_binary_stream("stdin").readline()
    return line.decode("utf-8-sig", errors="replace").strip() if line else None


def _run_command(conversation: "Conversation", command: str) -> None:
    if command == "/confirm":
        _echo_answer(conversation.confirm())
    elif command == "/reject":
        _echo_answer(conversation.reject())
    elif command == "/history":
        for turn in conversation.history():
            echo(f"> {turn.question or '/' + turn.kind}\n{turn.error or _text(turn.answer)}")
    else:
        raise NotFound(f"There is no command {command[:40]!r}.", hint=_COMMANDS)


def _echo_answer(answer: Answer) -> None:
    echo(_text(answer.answer))
    if answer.confirmation:
        echo("Type /confirm or /reject.")
    echo_answer_notes(answer)


def _text(answer: object) -> str:
    return answer if isinstance(answer, str) else exactjson.text(answer)
