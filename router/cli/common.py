"""The options that commands share, and opening the router."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from router.exact import exactjson
from router.exact.text import decode_text
from router.model.caller import Caller
from router.model.errors import InvalidArguments
from router.runtime.gc_tuning import reduced_gc

if TYPE_CHECKING:
    from router.facade.router import Router

_CALLER_PANEL = "Caller"
_REASON_HELP = "The reason, for the audit log. Leave personal values out."
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Actor = Annotated[
    str | None, typer.Option(envvar="ROUTER_ACTOR", help="Your name, for the audit log. Required outside dev.")
]
Reason = Annotated[str, typer.Option(help=_REASON_HELP)]
OptionalReason = Annotated[str | None, typer.Option(help=_REASON_HELP)]
At = Annotated[str | None, typer.Option(help="Use the catalog as it was at this revision, date or time.")]
Agent = Annotated[str, typer.Option(help="The agent to act as.", rich_help_panel=_CALLER_PANEL)]
User = Annotated[str | None, typer.Option(help="The user that the agent acts for.", rich_help_panel=_CALLER_PANEL)]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", help="A caller role, which policy reads; may be repeated.", rich_help_panel=_CALLER_PANEL),
]
Attributes = Annotated[
    list[str] | None,
    typer.Option(
        "--attribute", metavar="NAME=VALUE", help="A caller attribute; may be repeated.", rich_help_panel=_CALLER_PANEL
    ),
]


def open_router(context: typer.Context) -> "Router":
    """Open the home that `--home` names, until the command ends."""
    with reduced_gc():
        from router.facade.router import Router

        return context.with_resource(Router.open(context.obj))


def home_of(context: typer.Context) -> Path:
    """Return the home that `--home` names, or the default, without opening it."""
    from router.config.settings import default_home

    return Path(context.obj or default_home()).expanduser().absolute()


def make_caller(agent: str, user: str | None, roles: list[str] | None, attributes: list[str] | None) -> Caller:
    """Build the caller that --agent, --user, --role and --attribute describe."""
    return Caller(agent=agent, user=user, roles=set(roles or ()), attributes=parse_pairs(attributes, "--attribute"))


def parse_pairs(given: list[str] | None, option: str) -> dict[str, str]:
    if any("=" not in pair for pair in given or ()):
        raise typer.BadParameter("write NAME=VALUE", param_hint=option)
    return dict(pair.split("=", 1) for pair in given or ())


def text_or_file(value: str) -> str:
    """Return an option's text: the contents of the file for `@FILE`, standard input for `-`, or else the value."""
    if value != "-" and not value.startswith("@"):
        return value
    try:
        data = typer.get_binary_stream("stdin").read() if value == "-" else Path(value[1:]).read_bytes()
        return decode_text(data)
    except (OSError, ValueError) as error:
        raise InvalidArguments(f"{value} cannot be read: {error}", hint="Name a text file.") from None


def json_object(value: str, option: str) -> dict[str, Any]:
    try:
        parsed = exactjson.loads(text_or_file(value))
    except ValueError as error:
        raise typer.BadParameter(f'{error}. Write JSON such as \'{{"symbol": "AAPL"}}\'.', param_hint=option) from None
    if not isinstance(parsed, dict):
        raise typer.BadParameter('write a JSON object, such as \'{"symbol": "AAPL"}\'.', param_hint=option)
    return parsed
