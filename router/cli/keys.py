"""Commands over the server's keys."""

from typing import Annotated, Any

import typer

from router.cli.common import Actor, Attributes, Json, User, open_router, pairs
from router.cli.output import say, say_json, say_table

app = typer.Typer(help="Issue and revoke the keys that open the server.", no_args_is_help=True)


@app.command()
def create(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The agent's name, or the person's.")],
    roles: Annotated[list[str], typer.Option("--role", help="agent, admin, approver or auditor; may be repeated.")],
    expires_in: Annotated[str, typer.Option(help="Such as `30 days`.")] = "90 days",
    user: User = None,
    caller_roles: Annotated[
        list[str] | None, typer.Option("--caller-role", help="A role for policy to read.", rich_help_panel="Caller")
    ] = None,
    attributes: Attributes = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Print a new key. It is shown this once."""
    granted: Any = roles
    key, token = open_router(context).keys.create(
        name,
        roles=granted,
        user=user,
        caller_roles=caller_roles or (),
        attributes=pairs(attributes, "--attribute"),
        expires_in=expires_in,
        actor=actor,
    )
    if as_json:
        say_json({"key": key, "token": token})
    else:
        say(f"The key {key.id} lasts until {key.expires_at:%F %T} UTC, and is not shown again.", aside=True)
        say(token)


@app.command("list")
def list_keys(context: typer.Context, as_json: Json = False) -> None:
    """List the keys."""
    found = open_router(context).keys.list()
    if as_json:
        say_json(found)
    else:
        rows = ((x.id, x.name, " ".join(x.roles), "revoked" if x.revoked else f"{x.expires_at:%F %T}") for x in found)
        say_table(["ID", "NAME", "ROLES", "EXPIRES (UTC)"], rows)


@app.command()
def revoke(context: typer.Context, key_id: Annotated[str, typer.Argument(metavar="ID")], actor: Actor = None) -> None:
    """End a key at once."""
    open_router(context).keys.revoke(key_id, actor=actor)
    say("Revoked.", aside=True)
