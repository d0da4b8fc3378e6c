"""Commands over proposals."""

from collections.abc import Iterable
from typing import Annotated

import typer

from router.cli.common import Actor, Json, Reason, open_router
from router.cli.output import say, say_json, say_table
from router.model.changes import Change, Impact, Item, ProposalState, Submission

app = typer.Typer(help="Decide changes to the catalog, roll back, and retire.", no_args_is_help=True)
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="One proposal's id, or several.")]


@app.command("list")
def list_proposals(
    context: typer.Context,
    state: Annotated[ProposalState, typer.Option(help="Only those in this state.")] = "pending",
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 200,
    as_json: Json = False,
) -> None:
    """List proposals, breaking ones first."""
    found = open_router(context).review.list(state, limit=limit)
    if as_json:
        say_json(found)
    elif found:
        rows = ((one.id, one.level, f"{one.created_at:%F %T}", one.proposed_by, one.note) for one in found)
        say_table(["ID", "LEVEL", "PROPOSED (UTC)", "BY", "WHAT"], rows)
    else:
        say(f"None is {state}.", aside=True)


@app.command()
def show(
    context: typer.Context, proposal_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Show a proposal's changes, and whom they touch."""
    proposal = open_router(context).review.show(proposal_id)
    if as_json:
        say_json(proposal)
        return
    say(f"{proposal.id} is {proposal.state}: {proposal.note}, by {proposal.proposed_by or 'nobody named'}.")
    for label, text in (("Commit", proposal.commit), ("Decided by", proposal.decided_by), ("Reason", proposal.reason)):
        if text:
            say(f"{label}: {text}")
    say_items(proposal.items)


@app.command()
def approve(context: typer.Context, ids: Ids, actor: Actor = None, as_json: Json = False) -> None:
    """Publish them, in one revision."""
    say_submission(open_router(context).review.approve(*ids, actor=actor), as_json)


@app.command()
def reject(context: typer.Context, ids: Ids, reason: Reason, actor: Actor = None) -> None:
    """Turn them down."""
    open_router(context).review.reject(*ids, reason=reason, actor=actor)
    say("Rejected.", aside=True)


@app.command()
def rollback(
    context: typer.Context,
    api: Annotated[str | None, typer.Argument(help="Without one, the whole catalog.")] = None,
    to: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="The API's version, or the catalog's revision.")
    ] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Serve an earlier version again. By default, the one before."""
    say_submission(open_router(context).review.rollback(api, to=to, actor=actor), as_json)


@app.command()
def retire(context: typer.Context, api: str, actor: Actor = None, as_json: Json = False) -> None:
    """Stop serving an API."""
    say_submission(open_router(context).review.retire(api, actor=actor), as_json)


@app.command()
def history(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 50,
    as_json: Json = False,
) -> None:
    """List the catalog's revisions, newest first."""
    found = open_router(context).review.history(limit=limit)
    if as_json:
        say_json(found)
    else:
        rows = ((one.number, f"{one.created_at:%F %T}", one.actor, one.commit, one.note) for one in found)
        say_table(["REVISION", "PUBLISHED (UTC)", "BY", "COMMIT", "WHAT"], rows)


def say_submission(done: Submission, as_json: bool) -> None:
    if as_json:
        say_json(done)
        return
    say_items(done.items)
    for warning in done.warnings:
        say(f"warning: {warning}", aside=True)
    if done.commit:
        say(f"Commit: {done.commit}")
    say_standing(done.revision, done.proposal)


def say_standing(revision: int, proposal: str | None) -> None:
    if proposal:
        say(f"This waits for someone else: `router review show {proposal}`, then `router review approve {proposal}`.")
    else:
        say(f"The catalog is at revision {revision}.")


def say_items(items: Iterable[Item]) -> None:
    for item in items:
        versions = f" ({item.before or 'none'} → {item.after})" if item.after else ""
        say(f"{item.name}{versions}: {item.level}")
        say_changes(item.changes, item.impact, indent="  ")


def say_changes(changes: Iterable[Change], impact: Impact | None, *, indent: str = "") -> None:
    for change in changes:
        where = f"{change.operation}: " if change.operation else ""
        say(f"{indent}{change.level:<9}{where}{change.message}".replace("\n", f"\n{indent}{' ' * 9}"))
    for broken in impact.broken if impact else ():
        say(f"{indent}breaks   {broken}")
    for operation, agents in impact.agents.items() if impact else ():
        say(f"{indent}touches  {operation}: {', '.join(agents)}")
