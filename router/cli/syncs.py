"""Commands that keep the catalog current."""

import signal
import sys
import threading
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Actor, Json, open_router
from router.cli.output import say, say_json, say_table
from router.cli.progress import counting
from router.cli.review import say_items, say_submission
from router.model.changes import SyncReport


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
    with counting("Syncing") as progress:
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
    with counting("Reading") as progress:
        done = open_router(context).apply(folder, check=check, actor=actor, progress=progress)
    if check and not as_json:
        say_items(done.items)
        for warning in done.warnings:
            say(f"warning: {warning}", aside=True)
        say("Nothing was changed." if done.items else "The catalog matches the folder.")
    else:
        say_submission(done, as_json)
    if check and any(item.level == "breaking" for item in done.items):
        raise typer.Exit(1)


def versions(context: typer.Context, api: str, as_json: Json = False) -> None:
    """List an API's versions."""
    found = open_router(context).review.versions(api)
    if as_json:
        say_json(found)
    else:
        rows = ((one.number, one.state, f"{one.created_at:%F %T}", one.proposed_by, one.spec_hash) for one in found)
        say_table(["VERSION", "STATE", "STORED (UTC)", "BY", "SPEC HASH"], rows)


def _say_report(report: SyncReport, as_json: bool) -> None:
    if as_json:
        say_json(report)
        return
    for one in report.sources:
        if one.status != "unchanged":
            name = f"{one.api}@{one.version}" if one.version else one.api or one.source
            review = f"See `router review show {one.proposal}`." if one.proposal else ""
            say(" ".join(filter(None, [f"{one.status:<9} {name}", one.message, review])))
    say(f"{_counted(report)}. The catalog is at revision {report.revision}.")


def _say_history(reports: list[SyncReport], as_json: bool) -> None:
    if as_json:
        say_json(reports)
        return
    rows = ((f"{one.started_at:%F %T}", "ok" if one.ok else "failed", one.revision, _counted(one)) for one in reports)
    say_table(["STARTED (UTC)", "RESULT", "REVISION", "SOURCES"], rows)


def _counted(report: SyncReport) -> str:
    counts = Counter(one.status for one in report.sources)
    return ", ".join(f"{count} {status}" for status, count in counts.items()) or "No API"
