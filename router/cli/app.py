"""The list of commands, and the exit status: 0 done, 1 refused or failed, 2 wrong usage."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from router.cli import (
    audit,
    catalog,
    demo,
    evaluation,
    evidence,
    graph,
    inspection,
    keys,
    mcp,
    notes,
    oversight,
    plans,
    policy,
    review,
    serve,
    simulation,
    syncs,
    tools,
    upkeep,
)
from router.cli.output import say, say_error
from router.cli.progress import showing_notices
from router.model.errors import RouterError

app = typer.Typer(
    help="Find the right API for an intent, govern the call, and record why. Start with `router demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(command)


_add("Try it", demo.demo)
_add("Use the catalog", tools.find, tools.browse, tools.describe, tools.call, oversight.resume, plans.plan, tools.ask)
_add(
    "Keep the catalog",
    catalog.onboard,
    inspection.lint,
    inspection.diff,
    syncs.apply,
    syncs.sync,
    syncs.schedule,
    catalog.apis,
    syncs.versions,
    catalog.operations,
    graph.sparql,
    graph.export,
)
app.add_typer(review.app, name="review", rich_help_panel="Keep the catalog")
_add("Improve search", catalog.embed, notes.enrich)
app.command("eval", rich_help_panel="Improve search")(evaluation.evaluate)
app.add_typer(notes.app, name="notes", rich_help_panel="Improve search")
policy.app.command()(simulation.simulate)
app.add_typer(policy.app, name="policy", rich_help_panel="Govern")
app.add_typer(oversight.approvals, name="approvals", rich_help_panel="Govern")
app.add_typer(oversight.suspensions, name="suspensions", rich_help_panel="Govern")
audit.app.add_typer(evidence.app)
app.add_typer(audit.app, name="audit", rich_help_panel="Govern")
_add("Serve", serve.serve)
_add("Serve", mcp.mcp)
app.add_typer(keys.app, name="keys", rich_help_panel="Serve")
_add("Serve", upkeep.doctor)
app.add_typer(upkeep.db, name="db", rich_help_panel="Serve")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(version("kg-api-router"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    home: Annotated[
        Path | None, typer.Option(help="The router's folder. By default ROUTER_HOME, or .router here.")
    ] = None,
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    context.obj = home


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with showing_notices():
            app(prog_name="router")
    except RouterError as error:
        say_error(error, as_json="--json" in sys.argv)
        sys.exit(1)
