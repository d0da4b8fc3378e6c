"""The agent's tools, from the terminal."""

from typing import Annotated, Any

import typer

from router.cli.common import Agent, Attributes, Json, Roles, User, caller, json_object, open_router
from router.cli.output import say, say_json

_ONLY = "Constraints"
Target = Annotated[str, typer.Argument(metavar="ID", help="An operation's id, or a capability's name.")]


def find(
    context: typer.Context,
    intent: Annotated[str, typer.Argument(help="What is needed, in plain words.")] = "",
    limit: Annotated[int, typer.Option(min=1, help="The most candidates to list.")] = 10,
    api: Annotated[list[str] | None, typer.Option(help="Only this API.", rich_help_panel=_ONLY)] = None,
    domain: Annotated[list[str] | None, typer.Option(help="Such as News.", rich_help_panel=_ONLY)] = None,
    delivers: Annotated[list[str] | None, typer.Option(help="Such as PriceTick.", rich_help_panel=_ONLY)] = None,
    supports: Annotated[list[str] | None, typer.Option(help="Such as Ticker.", rich_help_panel=_ONLY)] = None,
    include_deprecated: Annotated[
        bool,
        typer.Option("--include-deprecated", help="List deprecated operations too.", rich_help_panel=_ONLY),
    ] = False,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """List the operations that fit an intent, and why."""
    if not (intent or api or domain or delivers or supports):
        raise typer.BadParameter("say what is needed, or give a constraint", param_hint="INTENT")
    tools = open_router(context).toolbox(caller(agent, user, roles, attributes))
    selection = tools.find(
        intent,
        limit=limit,
        api=api,
        domain=domain,
        delivers=delivers,
        supports=supports,
        include_deprecated=include_deprecated,
    )
    if as_json:
        say_json(selection)
        return
    for rank, candidate in enumerate(selection.candidates, 1):
        operation = candidate.operation
        say(f"{rank:>2}. {operation.id}  {operation.method} {operation.path}  {operation.summary}")
        say(f"    why: {candidate.why}")
    if not selection.revision:
        say("The catalog is empty. Add an API with `router onboard SPEC`.", aside=True)
    elif not selection.confident:
        say("Nothing seems to serve this intent. Try other words, or list `router apis`.", aside=True)


def describe(
    context: typer.Context,
    name: Target,
    path: Annotated[str | None, typer.Option(help="One part of a schema, such as body.Data.")] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Show how to call an operation or capability."""
    description = open_router(context).toolbox(caller(agent, user, roles, attributes)).describe(name, path)
    if as_json:
        say_json(description)
    else:
        say(description.text)


def call(
    context: typer.Context,
    name: Target,
    args: Annotated[str, typer.Option(help="A JSON object, @FILE, or - for standard input.")] = "{}",
    timeout: Annotated[float | None, typer.Option(min=0, help="The deadline, in seconds.")] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Call an operation, or a capability with fallback."""
    arguments = json_object(args, "--args")
    tools = open_router(context).toolbox(caller(agent, user, roles, attributes))
    result = tools.call_api(name, arguments, timeout_s=timeout)
    if as_json:
        say_json(result)
        return
    for attempt in result.attempts:
        say(f"{attempt.operation}: {attempt.outcome} ({attempt.reason})", aside=True)
    say(f"audit id: {result.audit_id}", aside=True)
    _say_data(result.data)


def ask(
    context: typer.Context,
    question: str,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Have the agent answer a question, with the model that the settings name."""
    answer = open_router(context).toolbox(caller(agent, user, roles, attributes)).ask(question)
    if as_json:
        say_json(answer)
    else:
        say(f"run id: {answer.run_id}", aside=True)
        _say_data(answer.answer)


def _say_data(data: Any) -> None:
    stdout = typer.get_binary_stream("stdout")
    if isinstance(data, bytes) and stdout.isatty():
        say(f"{len(data):,} bytes. Redirect the output to save them.", aside=True)
    elif isinstance(data, bytes):
        stdout.write(data)
    elif isinstance(data, str):
        say(data)
    elif data is not None:
        say_json(data)
