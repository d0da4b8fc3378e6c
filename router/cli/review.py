"""Commands over proposals."""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Actor, Json, Reason, open_router
from router.cli.output import echo, echo_json, echo_table, progress_line
from router.model.changes import Change, Impact, Item, ProposalState, Submission, SyncReport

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
        echo_json(found)
    elif found:
        rows = ((one.id, one.level, f"{one.created_at:%F %T}", one.proposed_by, one.note) for one in found)
        echo_table(["ID", "LEVEL", "PROPOSED (UTC)", "BY", "WHAT"], rows)
    else:
        echo(f"None is {state}.", aside=True)


@app.command()
def show(
    context: typer.Context, proposal_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False
) -> None:
    """Show a proposal's changes, and whom they touch."""
    proposal = open_router(context).review.show(proposal_id)
    if as_json:
        echo_json(proposal)
        return
    echo(f"{proposal.id} is {proposal.state}: {proposal.note}, by {proposal.proposed_by or 'nobody named'}.")
    for label, text in (("Commit", proposal.commit), ("Decided by", proposal.decided_by), ("Reason", proposal.reason)):
        if text:
            echo(f"{label}: {text}")
    say_items(proposal.items)


@app.command()
def approve(context: typer.Context, ids: Ids, actor: Actor = None, as_json: Json = False) -> None:
    """Publish them, in one revision."""
    say_submission(open_router(context).review.approve(*ids, actor=actor), as_json)


@app.command()
def reject(context: typer.Context, ids: Ids, reason: Reason, actor: Actor = None) -> None:
    """Turn them down."""
    open_router(context).review.reject(*ids, reason=reason, actor=actor)
    echo("Rejected.", aside=True)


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
        echo_json(found)
    else:
        rows = ((one.number, f"{one.created_at:%F %T}", one.actor, one.commit, one.note) for one in found)
        echo_table(["REVISION", "PUBLISHED (UTC)", "BY", "COMMIT", "WHAT"], rows)


def say_submission(done: Submission, as_json: bool) -> None:
    if as_json:
        echo_json(done)
        return
    say_items(done.items)
    for warning in done.warnings:
        echo(f"warning: {warning}", aside=True)
    if done.commit:
        echo(f"Commit: {done.commit}")
    say_standing(done.revision, done.proposal)


def say_standing(revision: int, proposal: str | None) -> None:
    if proposal:
        echo(f"This waits for someone else: `router review show {proposal}`, then `router review approve {proposal}`.")
    else:
        echo(f"The catalog is at revision {revision}.")


def say_items(items: Iterable[Item]) -> None:
    for item in items:
        versions = f" ({item.before or 'none'} → {item.after})" if item.after else ""
        echo(f"{item.name}{versions}: {item.level}")
        say_changes(item.changes, item.impact, indent="  ")


def say_changes(changes: Iterable[Change], impact: Impact | None, *, indent: str = "") -> None:
    for change in changes:
        where = f"{change.operation}: " if change.operation else ""
        echo(f"{indent}{change.level:<9}{where}{change.message}".replace("\n", f"\n{indent}{' ' * 9}"))
    for broken in impact.broken if impact else ():
        echo(f"{indent}breaks   {broken}")
    for operation, agents in impact.agents.items() if impact else ():
        echo(f"{indent}touches  {operation}: {', '.join(agents)}")


def sync(
    context: typer.Context,
    apis: Annotated[list[str] | None, typer.Argument(metavar="[API]...", help="Only these.")] = None,
    history: Annotated[bool, typer.Option("--history", help="List the last reports, and sync nothing.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Read every source again. Exits with 1 if one failed or was held."""
    router = open_router(context)
    if history:
        _say_history(router.sync_reports(), as_json)
        return
    with progress_line("Syncing") as progress:
        report = router.sync(*apis or (), actor=actor, progress=progress)
    _say_report(report, as_json)
    if not report.ok:
        raise typer.Exit(1)


def schedule(context: typer.Context, actor: Actor = None, as_json: Json = False) -> None:
    """Sync each source at its times, until stopped. A run that was missed is made at once."""
    router, stop = open_router(context), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def show(report: SyncReport) -> None:
        _say_report(report, as_json)
        # A service's output is a pipe, which would keep this until the process ends.
        sys.stdout.flush()

    router.schedule(stop, actor=actor, on_report=show)


def apply(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Manifests, .cedar policies and .ttl ontology.")],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing. Exits with 1 if a change is breaking.")
    ] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Make the catalog match a folder, in one revision. An API that is not there is retired."""
    with progress_line("Reading") as progress:
        done = open_router(context).apply(folder, check=check, actor=actor, progress=progress)
    if check and not as_json:
        say_items(done.items)
        for warning in done.warnings:
            echo(f"warning: {warning}", aside=True)
        echo("Nothing was changed." if done.items else "The catalog matches the folder.")
    else:
        say_submission(done, as_json)
    if check and any(item.level == "breaking" for item in done.items):
        raise typer.Exit(1)


def versions(context: typer.Context, api: str, as_json: Json = False) -> None:
    """List an API's versions."""
    found = open_router(context).review.versions(api)
    if as_json:
        echo_json(found)
    else:
        rows = ((one.number, one.state, f"{one.created_at:%F %T}", one.proposed_by, one.spec_hash) for one in found)
        echo_table(["VERSION", "STATE", "STORED (UTC)", "BY", "SPEC HASH"], rows)


def _say_report(report: SyncReport, as_json: bool) -> None:
    if as_json:
        echo_json(report)
        return
    for one in report.sources:
        if one.status != "unchanged":
            name = f"{one.api}@{one.version}" if one.version else one.api or one.source
            review = f"See `router review show {one.proposal}`." if one.proposal else ""
            echo(" ".join(filter(None, [f"{one.status:<9} {name}", one.message, review])))
    echo(f"{_status_counts(report)}. The catalog is at revision {report.revision}.")


def _say_history(reports: list[SyncReport], as_json: bool) -> None:
    if as_json:
        echo_json(reports)
        return
    rows = (
        (f"{one.started_at:%F %T}", "ok" if one.ok else "failed", one.revision, _status_counts(one)) for one in reports
    )
    echo_table(["STARTED (UTC)", "RESULT", "REVISION", "SOURCES"], rows)


def _status_counts(report: SyncReport) -> str:
    counts = Counter(one.status for one in report.sources)
    return ", ".join(f"{count} {status}" for status, count in counts.items()) or "No API"
