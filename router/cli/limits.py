"""Commands that load and show the limits of the reviewed catalog."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Actor, At, Json, open_router
from router.cli.output import echo, echo_json
from router.cli.review import echo_submission

app = typer.Typer()


@app.command()
def load(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A TOML file of limits.")],
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Validate these limits, and replace the catalog's with them."""
    echo_submission(open_router(context).limits.load(file, actor=actor), as_json)


@app.command()
def show(context: typer.Context, at: At = None, as_json: Json = False) -> None:
    """Print the catalog's limits. Those in router.toml apply as well."""
    files = open_router(context).limits.files(at=at)
    if as_json:
        echo_json(files)
    elif files:
        echo("\n".join(files.values()))
    else:
        echo("The catalog has no limits, so only those in router.toml apply. See `router limits load`.", err=True)
