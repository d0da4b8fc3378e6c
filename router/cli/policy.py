"""Commands that load, show, check and simulate the Cedar policy."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.audit import OfAgent, OfApi, OfUser, Since, Until, finding_text
from router.cli.common import Actor, Agent, At, Attributes, Json, Roles, User, json_object, make_caller, open_router
from router.cli.output import echo, echo_json, echo_table, echo_value, echo_warnings
from router.cli.review import echo_publication
from router.model.call_context import CallContext

app = typer.Typer()
Draft = Annotated[Path, typer.Argument(help="A .cedar file, or a folder of them.")]


@app.command()
def load(context: typer.Context, draft: Draft, actor: Actor = None, as_json: Json = False) -> None:
    """Validate these rules, and replace the policy with them."""
    report = open_router(context).policy.load(draft, actor=actor)
    if as_json:
        echo_json(report)
        return
    echo_warnings(report.warnings)
    echo(f"{len(report.rules)} rule(s): {', '.join(report.rules)}")
    echo_publication(report.revision, report.proposal)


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
        echo(f"No rules are loaded, so {router.environment} permits {allowed}. See `router policy load`.", err=True)


@app.command()
def check(
    context: typer.Context,
    operation: Annotated[str, typer.Argument(metavar="ID", help="An operation's id.")],
    args: Annotated[str, typer.Option(help="The call's arguments: a JSON object, or @FILE.")] = "{}",
    draft: Annotated[Path | None, typer.Option(help="Use these rules, and not those in force.")] = None,
    read_classification: Annotated[
        list[str] | None, typer.Option(help="A classification that the run has read.")
    ] = None,
    read_api: Annotated[list[str] | None, typer.Option(help="An API that the run has read from.")] = None,
    carries: Annotated[list[str] | None, typer.Option(help="A personal class that the request carries.")] = None,
    run: Annotated[str | None, typer.Option(help="Add what the audit log shows that this run has read.")] = None,
    agent: Agent = "cli",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Decide one call and name the deciding rule. Exits with 1 unless it is allowed outright."""
    who, arguments = make_caller(agent, user, roles, attributes), json_object(args, "--args")
    known = CallContext(
        classifications=set(read_classification or ()), apis=set(read_api or ()), carries=set(carries or ())
    )
    decision = open_router(context).policy.check(who, operation, arguments, draft=draft, context=known, run_id=run)
    echo_value(decision, f"{decision.verdict}: {decision.reason}", as_json)
    if decision.verdict != "allowed":
        raise typer.Exit(1)


@app.command()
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
    simulation = open_router(context).compliance.simulate(
        draft, limit=limit, actor=actor, since=since, until=until, agent=agent, user=user, api=api
    )
    if as_json:
        echo_json(simulation)
        return
    echo_warnings(simulation.warnings)
    if simulation.changes:
        echo_table(
            ["TIME (UTC)", "AGENT", "FOR", "OPERATION", "RECORDED", "IN FORCE", "DRAFT", "CALL"],
            (
                (
                    f"{change.at:%F %T}",
                    change.agent,
                    change.user,
                    change.operation,
                    change.recorded.result,
                    change.in_force.result,
                    finding_text(change.draft),
                    change.call_id,
                )
                for change in simulation.changes
            ),
        )
    listed = (
        f" The first {len(simulation.changes):,} are listed." if simulation.changed > len(simulation.changes) else ""
    )
    echo(f"{simulation.changed:,} of {simulation.decisions:,} decision(s) would change.{listed}")
    for cause, count in simulation.undecided.items():
        echo(f"{count:,} cannot be made again: {cause}.")
