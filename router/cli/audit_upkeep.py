"""Commands that verify and archive the audit log, remove personal values from it, and reconcile its calls."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.audit import echo_not_covered
from router.cli.common import Actor, Json, OptionalReason, Reason, open_router, text_or_file
from router.cli.output import echo, echo_json, echo_list, echo_value
from router.model.errors import InvalidArguments
from router.model.moments import start_of

if TYPE_CHECKING:
    from router.audit import Bundle, Erasure, Hold

app = typer.Typer()
"""Its commands join those of `router audit`."""
holds = typer.Typer(help="Legal holds, which stop expiry and erasure.", no_args_is_help=True)
app.add_typer(holds, name="holds")


def _time(text: str) -> datetime:
    try:
        return start_of(text, "time")
    except InvalidArguments as error:
        raise typer.BadParameter(error.hint) from None


Since = Annotated[datetime | None, typer.Option(parser=_time, metavar="TIME", help="From this time; UTC by default.")]
Until = Annotated[datetime | None, typer.Option(parser=_time, metavar="TIME", help="Up to, but not at, this time.")]


@app.command()
def verify(
    context: typer.Context,
    checkpoint: Annotated[Path | None, typer.Option(help="A checkpoint that was kept elsewhere.")] = None,
    from_checkpoint: Annotated[
        bool, typer.Option("--from-checkpoint", help="Read only the records after that checkpoint.")
    ] = False,
    archives: Annotated[bool, typer.Option("--archives", help="Read the archived records too.")] = False,
    fail_if_behind: Annotated[
        bool, typer.Option("--fail-if-behind", help="Exit with 1 also if the sealer is behind.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the whole log, and name the first fault."""
    checkpoint_text = text_or_file(f"@{checkpoint}") if checkpoint else None
    verification = open_router(context).audit.verify(
        checkpoint_text, from_checkpoint=from_checkpoint, archives=archives
    )
    if as_json:
        echo_json(verification)
    elif verification.fault:
        echo(f"FAULT [{verification.fault.kind}]: {verification.fault.message}")
    else:
        echo(f"The log verifies: {verification.sealed:,} sealed records, and {verification.unsealed:,} not yet sealed.")
        if verification.skipped:
            how = "" if from_checkpoint else " They are archived, and --archives reads them."
            echo(f"The first {verification.skipped:,} records were not read.{how}", err=True)
        if checkpoint_text is None:
            echo("Only --checkpoint can show that its newest records were not cut off.", err=True)
    if verification.behind and not as_json:
        echo(
            f"WARNING: The sealer is behind: records have waited since {verification.unsealed_since:%F %T} UTC. "
            "Run `router audit checkpoint`, which seals them or says why it cannot."
        )
    raise typer.Exit(1 if not verification.ok or (verification.behind and fail_if_behind) else 0)


@app.command()
def checkpoint(context: typer.Context, _: Json = False) -> None:
    """Print a signed checkpoint, always as JSON, to keep elsewhere."""
    echo_json(open_router(context).audit.checkpoint())


@app.command()
def public_key(
    context: typer.Context,
    retired: Annotated[bool, typer.Option("--retired", help="Add the keys that may have leaked.")] = False,
    as_json: Json = False,
) -> None:
    """Print the keys that verify checkpoints and bundles, newest first."""
    pem = open_router(context).audit.public_key(retired=retired)
    echo_value({"public_key": pem}, pem.rstrip(), as_json)


@app.command()
def bundle(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Write a period's records as evidence that verifies offline."""
    _echo_bundle(open_router(context).audit.bundle(since, until, output), f"Wrote {output}", as_json)


@app.command()
def verify_bundle(
    file: Annotated[Path, typer.Argument(help="A file that `router audit bundle` wrote.")],
    key: Annotated[Path, typer.Option(help="The public key, from a source that you trust.")],
    as_json: Json = False,
) -> None:
    """Check a bundle or an evidence page with the public key alone."""
    from router import audit

    found = audit.verify_bundle(file, text_or_file(f"@{key}"))
    _echo_bundle(found, f"The {'page' if found.subject else 'bundle'} verifies", as_json)


@app.command()
def archive(
    context: typer.Context,
    until: Annotated[datetime, typer.Option(parser=_time, metavar="TIME", help="Up to, but not at, this time.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would be moved, and move nothing.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Move old sealed records out of the database, to files that verify."""
    archives = open_router(context).audit.archives
    done = archives.add(until, actor=actor, dry_run=dry_run)
    lines = [f"{'Would archive' if dry_run else 'Archived'} {done.records:,} records."]
    lines += [f"Wrote {archives.folder / one.file}" for one in done.files]
    lines += [f"It stops short of {until:%F %T} UTC. {done.stopped}"] if done.stopped else []
    echo_value(done, "\n".join(lines), as_json)


@app.command("archives")
def list_archives(context: typer.Context, as_json: Json = False) -> None:
    """List the files of archived records."""
    found = open_router(context).audit.archives.list()
    rows = ((one.file, f"{one.since:%F %T}", f"{one.until:%F %T}", one.records) for one in found)
    echo_list(found, ["FILE", "FROM (UTC)", "TO (UTC)", "RECORDS"], rows, as_json)


@app.command()
def expire(context: typer.Context, actor: Actor = None, as_json: Json = False) -> None:
    """Remove the personal values that are older than `audit.retention`."""
    erasure = open_router(context).audit.expire(actor=actor)
    echo_value(erasure, _erasure_text(erasure, dry_run=False), as_json)


@app.command()
def erase(
    context: typer.Context,
    reason: OptionalReason = None,
    user: Annotated[str | None, typer.Option(help="Erase from all records made for this user.")] = None,
    value: Annotated[str | None, typer.Option(help="Erase from records with this number, word or phrase.")] = None,
    customer: Annotated[str | None, typer.Option(help="Erase from the calls about this customer.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count what would be removed. Needs no reason.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation on a terminal.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Permanently remove personal values from the audit log. On a terminal it shows the counts and asks first."""
    if [user, value, customer].count(None) != 2:
        raise typer.BadParameter("give either --user or --value or --customer")
    if reason is None and not dry_run:
        raise typer.BadParameter("give --reason, or --dry-run to only count")
    router = open_router(context)
    erase = partial(router.audit.erase, user=user, value=value, customer=customer, reason=reason, actor=actor)
    if not (dry_run or yes) and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        _confirm_erasure(erase(dry_run=True))
    erasure = erase(dry_run=dry_run)
    echo_value(erasure, _erasure_text(erasure, dry_run=dry_run), as_json)
    if customer is not None:
        echo_not_covered(router)


def _confirm_erasure(planned: "Erasure") -> None:
    if not typer.confirm(f"{_erasure_text(planned, dry_run=True)} This cannot be undone. Erase them?", err=True):
        echo("Nothing was erased.", err=True)
        raise typer.Exit(1)


@holds.command("add")
def add_hold(
    context: typer.Context,
    reason: Reason,
    user: Annotated[str | None, typer.Option(help="Only this user's values.")] = None,
    customer: Annotated[str | None, typer.Option(help="Only those of the calls about this customer.")] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Place a legal hold, which stops the expiry and erasure of personal values. By default it holds everything."""
    router = open_router(context)
    hold = router.audit.holds.add(user=user, customer=customer, reason=reason, actor=actor)
    echo_value(hold, f"Placed hold {hold.id} on {_subject(hold) or 'everything'}.", as_json)
    if customer is not None:
        echo_not_covered(router)


@holds.command("release")
def release_hold(
    context: typer.Context,
    hold_id: Annotated[str, typer.Argument(help="A hold's id.")],
    reason: Reason,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Release a hold."""
    hold = open_router(context).audit.holds.release(hold_id, reason=reason, actor=actor)
    echo_value(hold, f"Released hold {hold.id}.", as_json)


@holds.command("list")
def list_holds(
    context: typer.Context,
    customer: Annotated[str | None, typer.Option(help="Only the holds placed on this customer.")] = None,
    as_json: Json = False,
) -> None:
    """List the holds in force."""
    found = open_router(context).audit.holds.list(customer=customer)
    rows = (
        (hold.id, _subject(hold) or "(everything)", f"{hold.since:%F %T}", hold.actor, hold.reason) for hold in found
    )
    echo_list(found, ["ID", "ON", "SINCE (UTC)", "BY", "REASON"], rows, as_json)


@app.command()
def unsettled(context: typer.Context, since: Since = None, as_json: Json = False) -> None:
    """List the calls whose outcome is not known."""
    found = open_router(context).audit.unsettled(since=since)
    rows = (
        (
            record.call_id,
            f"{record.at:%F %T}",
            record.agent,
            record.user,
            record.operation,
            record.outcome or "not recorded",
        )
        for record in found
    )
    echo_list(found, ["CALL", "TIME (UTC)", "AGENT", "FOR", "OPERATION", "OUTCOME"], rows, as_json)


@app.command()
def reconcile(
    context: typer.Context,
    call_id: Annotated[str, typer.Argument(help="The call's id, as `router audit unsettled` lists it.")],
    applied: Annotated[bool, typer.Option("--applied/--not-applied", help="Whether the provider applied the call.")],
    reason: Reason,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Record how an unsettled call ended."""
    record = open_router(context).audit.reconcile(call_id, applied=applied, reason=reason, actor=actor)
    echo_value(record, f"Recorded call {call_id} as {'applied' if applied else 'not applied'}.", as_json)


def _subject(hold: "Hold") -> str | None:
    return f"customer #{hold.customer[:12]}" if hold.customer else hold.user


def _echo_bundle(bundle: "Bundle", lead: str, as_json: bool) -> None:
    period = f"from {bundle.since or 'the start'} until {bundle.until or bundle.made_at}"
    if bundle.subject:
        period = f"about the {bundle.subject}, signed at {bundle.made_at:%F %T} UTC"
    echo_value(
        bundle, f"{lead}: {bundle.records:,} records, {period}." if bundle.ok else f"FAULT: {bundle.fault}", as_json
    )
    raise typer.Exit(0 if bundle.ok else 1)


def _erasure_text(erasure: "Erasure", *, dry_run: bool) -> str:
    verb = "Would remove" if dry_run else "Removed"
    text = f"{verb} the personal values of {erasure.records:,} records and {erasure.stored_calls:,} stored calls."
    return text + (f" A legal hold keeps those of {erasure.held:,} records." if erasure.held else "")
