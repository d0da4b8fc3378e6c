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
    chat,
    controls,
    estate,
    events,
    evidence,
    limits,
    mock,
    notes,
    plans,
    policy,
    review,
    rotation,
    serve,
    tools,
    workflows,
)
from router.cli.output import echo, echo_error, logging_to_stderr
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


_add("Try it", serve.demo, mock.mock)
_add("Use the catalog", tools.find, tools.browse, tools.describe, tools.call, controls.resume, plans.plan, tools.ask)
_add("Use the catalog", chat.chat, controls.confirm)
_add(
    "Keep the catalog",
    catalog.onboard,
    catalog.import_inventory,
    catalog.lint,
    catalog.diff,
    review.apply,
    review.sync,
    review.schedule,
    catalog.apis,
    estate.estate,
    catalog.manifest,
    catalog.pack_workflows,
    review.versions,
    catalog.operations,
    catalog.sparql,
    catalog.export,
)
app.add_typer(review.app, name="review", rich_help_panel="Keep the catalog")
_add("Improve search", catalog.embed, notes.enrich)
app.command("eval", rich_help_panel="Improve search")(notes.evaluate)
app.add_typer(notes.app, name="notes", rich_help_panel="Improve search")
app.add_typer(policy.app, name="policy", rich_help_panel="Govern")
app.add_typer(limits.app, name="limits", rich_help_panel="Govern")
app.add_typer(controls.approvals, name="approvals", rich_help_panel="Govern")
app.add_typer(controls.suspensions, name="suspensions", rich_help_panel="Govern")
app.add_typer(workflows.app, name="workflows", rich_help_panel="Govern")
app.add_typer(events.app, name="events", rich_help_panel="Govern")
audit.app.add_typer(evidence.app)
audit.app.add_typer(rotation.app)
app.add_typer(audit.app, name="audit", rich_help_panel="Govern")
_add("Serve", serve.serve, serve.mcp)
app.add_typer(serve.keys, name="keys", rich_help_panel="Serve")
_add("Serve", serve.doctor)
app.add_typer(serve.db, name="db", rich_help_panel="Serve")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(version("kg-api-router"))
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
    """Run the command line, and print a RouterError as a message instead of a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with logging_to_stderr():
            app(prog_name="router")
    except RouterError as error:
        echo_error(error, as_json="--json" in sys.argv)
        sys.exit(1)
