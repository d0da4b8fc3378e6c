"""Commands over policy."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.audit import OfAgent, OfApi, OfUser, Since, Until, finding_text
from router.cli.common import Actor, Agent, At, Attributes, Json, Roles, User, json_object, make_caller, open_router
from router.cli.output import echo, echo_json, echo_table
from router.cli.review import say_standing

app = typer.Typer(help="Load and try out the Cedar rules.", no_args_is_help=True)
Draft = Annotated[Path, typer.Argument(help="A .cedar file, or a folder of them.")]


@app.command()
def load(context: typer.Context, draft: Draft, actor: Actor = None, as_json: Json = False) -> None:
    """Validate these rules and put them in the place of all others."""
    report = open_router(context).policy.load(draft, actor=actor)
    if as_json:
        echo_json(report)
        return
    for warning in report.warnings:
        echo(f"warning: {warning}", aside=True)
    echo(f"{len(report.rules)} rule(s): {', '.join(report.rules)}")
    say_standing(report.revision, report.proposal)


@app.command()
def show(context: typer.Context, at: At = None, as_json: Json = False) -> None:
    """Print the rules in force."""
    router = open_router(context)
    files = router.policy.files(at=at)
    if as_json:
        echo_json(files)
    elif files:
        echo("\n".join(f"// {name}\n{text}" for name, text in files.items()))
    else:
        allowed = "everything" if router.environment == "dev" else "nothing"
        echo(f"No rules are loaded, so {router.environment} permits {allowed}. See `router policy load`.", aside=True)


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
    who, arguments = make_caller(agent, user, roles, attributes), json_object(args, "--args")
    decision = open_router(context).policy.check(who, operation, arguments, draft=draft)
    if as_json:
        echo_json(decision)
    else:
        echo(f"{decision.verdict}: {decision.reason}")
    if decision.verdict != "allowed":
        raise typer.Exit(1)


def simulate(
    context: typer.Context,
    draft: Draft,
    since: Since = None,
    until: Until = None,
    agent: OfAgent = None,
    user: OfUser = None,
    api: OfApi = None,
    limit: Annotated[int, typer.Option(min=0, help="The most changes to list. All are counted.")] = 1000,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Rerun past calls and refusals against a draft, and list those that it would decide otherwise."""
    found = open_router(context).compliance.simulate(
        draft, limit=limit, actor=actor, since=since, until=until, agent=agent, user=user, api=api
    )
    if as_json:
        echo_json(found)
        return
    for warning in found.warnings:
        echo(f"warning: {warning}", aside=True)
    if found.changes:
        echo_table(
            ["TIME (UTC)", "AGENT", "FOR", "OPERATION", "RECORDED", "IN FORCE", "DRAFT", "CALL"],
            (
                (
                    f"{one.at:%F %T}",
                    one.agent,
                    one.user,
                    one.operation,
                    one.recorded.result,
                    one.in_force.result,
                    finding_text(one.draft),
                    one.call_id,
                )
                for one in found.changes
            ),
        )
    listed = f" The first {len(found.changes):,} are listed." if found.changed > len(found.changes) else ""
    echo(f"{found.changed:,} of {found.decisions:,} decision(s) would change.{listed}")
    for cause, count in found.undecided.items():
        echo(f"{count:,} cannot be made again: {cause}.")
