"""Commands that change the published catalog: sync, apply, and the review of the proposals that they make."""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from router.cli.changes import echo_changes
from router.cli.common import Actor, Json, OptionalReason, Reason, open_router, parse_pairs
from router.cli.output import echo, echo_json, echo_list, echo_warnings, progress_line
from router.model.changes import Item, Proposal, ProposalState, Submission, SyncReport
from router.model.governance import Approval
from router.model.results import PassedOver

app = typer.Typer()
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="One proposal's id, or several.")]
ApproverRoles = Annotated[
    list[str] | None, typer.Option("--role", help="A caller role of yours, which policy reads; may be repeated.")
]
ApproverAttributes = Annotated[
    list[str] | None,
    typer.Option("--attribute", metavar="NAME=VALUE", help="An attribute of yours, for policy; may be repeated."),
]


@app.command("list")
def list_proposals(
    context: typer.Context,
    state: Annotated[ProposalState, typer.Option(help="Only those in this state.")] = "pending",
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most rows to list.")] = 200,
    as_json: Json = False,
) -> None:
    """List proposals, breaking ones first."""
    found = open_router(context).review.list(state, limit=limit)
    rows = (
        (proposal.id, proposal.level, f"{proposal.created_at:%F %T}", proposal.proposed_by, proposal.note)
        for proposal in found
    )
    echo_list(found, ["ID", "LEVEL", "PROPOSED (UTC)", "BY", "WHAT"], rows, as_json, empty=f"No proposals are {state}.")


@app.command()
def show(
    context: typer.Context,
    proposal_id: Annotated[str, typer.Argument(metavar="ID", help="A proposal's id.")],
    as_json: Json = False,
) -> None:
    """Show a proposal's changes, and who is affected."""
    proposal = open_router(context).review.show(proposal_id)
    if as_json:
        echo_json(proposal)
        return
    echo(f"{proposal.id} is {proposal.state}: {proposal.note}, by {proposal.proposed_by or 'someone unnamed'}.")
    for label, text in (("Commit", proposal.commit), ("Decided by", proposal.decided_by), ("Reason", proposal.reason)):
        if text:
            echo(f"{label}: {text}")
    echo_consents(proposal)
    echo_items(proposal.items)


@app.command()
def approve(
    context: typer.Context,
    ids: Ids,
    reason: OptionalReason = None,
    actor: Actor = None,
    roles: ApproverRoles = None,
    attributes: ApproverAttributes = None,
    emergency: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="Bypass the approval rules, for a change to the policies alone."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Approve proposals, and publish them in one revision once policy needs nobody else."""
    review = open_router(context).review
    echo_submission(
        review.approve(*ids, actor=actor, reason=reason, emergency=emergency, **approver_options(roles, attributes)),
        as_json,
    )


@app.command()
def withdraw(context: typer.Context, ids: Ids, reason: OptionalReason = None, actor: Actor = None) -> None:
    """Take back your own proposals."""
    open_router(context).review.withdraw(*ids, reason=reason, actor=actor)
    echo(f"Withdrew {', '.join(ids)}.")


@app.command()
def reject(
    context: typer.Context,
    ids: Ids,
    reason: Reason,
    actor: Actor = None,
    roles: ApproverRoles = None,
    attributes: ApproverAttributes = None,
) -> None:
    """Reject proposals."""
    open_router(context).review.reject(*ids, reason=reason, actor=actor, **approver_options(roles, attributes))
    echo("Rejected.", err=True)


@app.command()
def rollback(
    context: typer.Context,
    api: Annotated[str | None, typer.Argument(help="The API to roll back. The default is the whole catalog.")] = None,
    to: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="The API's version, or the catalog's revision.")
    ] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Serve an earlier version again. By default, the one before."""
    echo_submission(open_router(context).review.rollback(api, to=to, actor=actor), as_json)


@app.command()
def retire(
    context: typer.Context,
    api: Annotated[str, typer.Argument(help="An API's name.")],
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Stop serving an API."""
    echo_submission(open_router(context).review.retire(api, actor=actor), as_json)


@app.command()
def history(
    context: typer.Context,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most rows to list.")] = 50,
    as_json: Json = False,
) -> None:
    """List the catalog's revisions, newest first."""
    found = open_router(context).review.history(limit=limit)
    rows = (
        (revision.number, f"{revision.created_at:%F %T}", revision.actor, revision.commit, revision.note)
        for revision in found
    )
    echo_list(found, ["REVISION", "PUBLISHED (UTC)", "BY", "COMMIT", "WHAT"], rows, as_json)


def approver_options(roles: list[str] | None, attributes: list[str] | None) -> dict[str, Any]:
    """Return what --role and --attribute say of an approver, as keyword arguments."""
    return {"roles": set(roles or ()), "attributes": parse_pairs(attributes, "--attribute")}


def echo_consents(request: Approval | Proposal) -> None:
    for consent in request.approved_by:
        unseen = ", without being shown the arguments" if consent.shown is False else ""
        echo(f"{consent.name} approved it at {consent.at:%F %T} UTC{unseen}.")
    if request.state == "pending" and request.still_needed:
        echo(f"It needs {request.still_needed} more.")


def echo_submission(submission: Submission, as_json: bool) -> None:
    if as_json:
        echo_json(submission)
        return
    echo_items(submission.items)
    echo_warnings(submission.warnings)
    echo_passed_over(submission.passed_over)
    if submission.commit:
        echo(f"Commit: {submission.commit}")
    if submission.still_needed:
        echo(f"Your approval is counted. It needs {submission.still_needed} more.")
    echo_publication(submission.revision, submission.proposal)


def echo_passed_over(files: Sequence[PassedOver]) -> None:
    """Print each file that describes an API, and the first few of the others."""
    limit = sum(file.kind != "unrelated" for file in files) + 10
    for file in files[:limit]:
        echo(f"passed over {file.source}: {file.reason}")
    if len(files) > limit:
        echo(f"passed over {len(files) - limit} more unrelated files; --json lists all")


def echo_publication(revision: int, proposal: str | None) -> None:
    """Print the catalog's revision, or how to approve the change if it waits for review."""
    if proposal:
        approve = f"router review approve {proposal} --actor NAME"
        echo(f"This waits for someone else: `router review show {proposal}`, then `{approve}`.")
    else:
        echo(f"The catalog is at revision {revision}.")


def echo_items(items: Iterable[Item]) -> None:
    for item in items:
        versions = f" ({item.before or 'none'} → {item.after})" if item.after else ""
        echo(f"{item.name}{versions}: {item.level}")
        echo_changes(item.changes, item.impact, indent="  ")


def sync(
    context: typer.Context,
    apis: Annotated[
        list[str] | None, typer.Argument(metavar="[API]...", help="The APIs to sync. The default is all.")
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="List the last reports, and sync nothing.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Read every source again. Exits with 1 if one failed or was held."""
    router = open_router(context)
    if history:
        _echo_history(router.sync_reports(), as_json)
        return
    with progress_line("Syncing") as progress:
        report = router.sync(*apis or (), actor=actor, progress=progress)
    _echo_report(report, as_json)
    if not report.ok:
        raise typer.Exit(1)


def schedule(context: typer.Context, actor: Actor = None, as_json: Json = False) -> None:
    """Sync each source on its schedule, until stopped. A run that was missed is made at once."""
    router, stop = open_router(context), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def show(report: SyncReport) -> None:
        _echo_report(report, as_json)
        # A service's output is a pipe, which would keep this until the process ends.
        sys.stdout.flush()

    router.schedule(stop, actor=actor, on_report=show)


def apply(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Manifests, .cedar policies, limits.toml and .ttl ontology.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing. Exits with 1 if a change is breaking.")
    ] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Make the catalog match a folder, in one revision. An API that is not there is retired."""
    with progress_line("Reading") as progress:
        submission = open_router(context).apply(folder, check=check, actor=actor, progress=progress)
    if check and not as_json:
        echo_items(submission.items)
        echo_warnings(submission.warnings)
        echo_passed_over(submission.passed_over)
        left_out = any(file.kind != "unrelated" for file in submission.passed_over)
        matches = "The catalog matches the rest of the folder." if left_out else "The catalog matches the folder."
        echo("Nothing was changed." if submission.items else matches)
    else:
        echo_submission(submission, as_json)
    if check and any(item.level == "breaking" for item in submission.items):
        raise typer.Exit(1)


def versions(
    context: typer.Context, api: Annotated[str, typer.Argument(help="An API's name.")], as_json: Json = False
) -> None:
    """List an API's versions."""
    found = open_router(context).review.versions(api)
    rows = (
        (version.number, version.state, f"{version.created_at:%F %T}", version.proposed_by, version.spec_hash)
        for version in found
    )
    echo_list(found, ["VERSION", "STATE", "STORED (UTC)", "BY", "SPEC HASH"], rows, as_json)


def _echo_report(report: SyncReport, as_json: bool) -> None:
    if as_json:
        echo_json(report)
        return
    for source in report.sources:
        if source.status != "unchanged" or source.message:
            name = f"{source.api}@{source.version}" if source.version else source.api or source.source
            review = f"See `router review show {source.proposal}`." if source.proposal else ""
            echo(" ".join(filter(None, [f"{source.status:<9} {name}", source.message, review])))
    echo(f"{_status_counts(report)}. The catalog is at revision {report.revision}.")


def _echo_history(reports: list[SyncReport], as_json: bool) -> None:
    rows = (
        (f"{report.started_at:%F %T}", "ok" if report.ok else "failed", report.revision, _status_counts(report))
        for report in reports
    )
    echo_list(reports, ["STARTED (UTC)", "RESULT", "REVISION", "SOURCES"], rows, as_json)


def _status_counts(report: SyncReport) -> str:
    counts = Counter(source.status for source in report.sources)
    return ", ".join(f"{count} {status}" for status, count in counts.items()) or "No API"
