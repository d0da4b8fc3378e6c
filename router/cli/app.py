"""The command line, and its exit status: 0 done, 1 refused or failed, 2 wrong usage."""

import atexit
import gc
import io
import sys
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from router.cli.commands import PANELS, Command
from router.cli.output import echo, echo_error, echo_json, logging_to_stderr
from router.model.errors import RouterError
from router.runtime.gc_tuning import reduced_gc


def build_app(words: Collection[str] | None = None) -> typer.Typer:
    """Build the command line. Given the words that were typed, it loads only the commands that they name."""
    app = typer.Typer(
        help="Find the right API for an intent, govern the call, and record why. Start with `router demo`.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for panel, commands in PANELS.items():
        for command in commands:
            code = _load(command) if words is None or command.name in words else _listed_only
            if isinstance(code, typer.Typer):
                app.add_typer(code, name=command.name, short_help=command.summary, rich_help_panel=panel)
            else:
                app.command(command.name, short_help=command.summary, rich_help_panel=panel)(code)
    return app


def _load(command: Command) -> Any:
    places = (place.split(".") for place in command.code.split())
    parts = [getattr(import_module(f"router.cli.{module}"), name) for module, name in places]
    if not isinstance(parts[0], typer.Typer):
        return parts[0]
    group = typer.Typer(help=command.summary, no_args_is_help=True)
    for part in parts:
        group.add_typer(part)
    return group


def _listed_only() -> None:
    """Stand for a command that was not typed, in the help and in the suggestions for a misspelt name."""
    raise typer.BadParameter("write the command's name in full")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(version("kg-api-router"))
        raise typer.Exit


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
    # On its way out Python walks every object in search of cycles, which takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with reduced_gc():
            app = build_app(sys.argv[1:])
        with logging_to_stderr():
            app(prog_name="router")
    except RouterError as error:
        if "--json" in sys.argv:
            echo_json({"error": error.to_dict()})
        echo_error(error)
        sys.exit(1)
