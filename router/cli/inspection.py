"""Commands that read sources and change nothing."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.common import Json, open_router
from router.cli.output import say, say_json
from router.cli.progress import counting
from router.cli.review import say_changes
from router.model.changes import LEVELS

if TYPE_CHECKING:
    from router.facade.router import Router

_SIDE = "A spec or manifest (file or URL), an API's name, or API@N."


def open_to_read(context: typer.Context, *, needs_catalog: bool = False) -> "Router":
    """The home if there is one; otherwise an empty one that goes when the command ends."""
    from router.config.settings import default_home, load_settings
    from router.facade.router import Router

    home = Path(context.obj or default_home()).expanduser()
    if any(home.glob("*")):
        return open_router(context)
    shared = bool(load_settings(home).database_url)
    if shared and needs_catalog:
        return open_router(context)
    scratch = context.with_resource(TemporaryDirectory(prefix="router-"))
    return context.with_resource(Router.open(scratch, variables=not shared))


def diff(
    context: typer.Context,
    old: Annotated[str, typer.Argument(help=_SIDE)],
    new: Annotated[str, typer.Argument(help=_SIDE)],
    as_json: Json = False,
) -> None:
    """Classify each change, and say what it breaks. Exits with 1 if any is breaking."""
    from router.facade.diffs import is_source

    found = open_to_read(context, needs_catalog=not (is_source(old) and is_source(new))).diff(old, new)
    if as_json:
        say_json(found)
    else:
        say_changes(found.changes, found.impact)
        counts = (f"{sum(one.level == level for one in found.changes)} {level}" for level in LEVELS)
        say(f"{', '.join(counts)}." if found.changes else "No changes.")
    if found.level == "breaking":
        raise typer.Exit(1)


def lint(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A spec or manifest (file or URL), or a folder of them.")],
    as_json: Json = False,
) -> None:
    """Advise on a source. Changes nothing, and fails only if it cannot be read."""
    with counting("Reading") as progress:
        report = open_to_read(context).lint(source, progress=progress)
    if as_json:
        say_json(report)
    else:
        for api in report.apis:
            say(f"{api.name}: {len(api.findings) or 'no'} finding{'' if len(api.findings) == 1 else 's'}")
            for finding in api.findings:
                say(f"  {finding.by:<8}{finding.message}")
    for one in report.unreadable:
        say(f"error [{one.code}]: {one.message}\nhint: {one.hint}", aside=True)
    if report.unreadable:
        raise typer.Exit(1)
