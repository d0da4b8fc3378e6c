"""Commands over policy."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Actor, Agent, At, Attributes, Json, Roles, User, caller, json_object, open_router
from router.cli.output import say, say_json
from router.cli.review import say_standing

app = typer.Typer(help="Load and try out the Cedar rules.", no_args_is_help=True)
Draft = Annotated[Path, typer.Argument(help="A .cedar file, or a folder of them.")]


@app.command()
def load(context: typer.Context, draft: Draft, actor: Actor = None, as_json: Json = False) -> None:
    """Validate these rules and put them in the place of all others."""
    report = open_router(context).policy.load(draft, actor=actor)
    if as_json:
        say_json(report)
        return
    for warning in report.warnings:
        say(f"warning: {warning}", aside=True)
    say(f"{len(report.rules)} rule(s): {', '.join(report.rules)}")
    say_standing(report.revision, report.proposal)


@app.command()
def show(context: typer.Context, at: At = None, as_json: Json = False) -> None:
    """Print the rules in force."""
    router = open_router(context)
    files = router.policy.files(at=at)
    if as_json:
        say_json(files)
    elif files:
        say("\n".join(f"// {name}\n{text}" for name, text in files.items()))
    else:
        allowed = "everything" if router.environment == "dev" else "nothing"
        say(f"No rules are loaded, so {router.environment} permits {allowed}. See `router policy load`.", aside=True)


@app.command()
def check(
    context: typer.Context,
    operation: Annotated[str, typer.Argument(metavar="ID", help="An operation's id.")],
    args: Annotated[str, typer.Option(help="The call's arguments: a JSON object, or @FILE.")] = "{}",
    draft: Annotated[Path | None, typer.Option(help="Use these rules, and not those in force.")] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Decide one call and name the deciding rule. Exits with 1 unless it is allowed outright."""
    who, arguments = caller(agent, user, roles, attributes), json_object(args, "--args")
    decision = open_router(context).policy.check(who, operation, arguments, draft=draft)
    if as_json:
        say_json(decision)
    else:
        say(f"{decision.verdict}: {decision.reason}")
    if decision.verdict != "allowed":
        raise typer.Exit(1)
