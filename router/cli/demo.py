"""`router demo`."""

import logging
from typing import Annotated

import typer

from router.cli.serve import require_server
from router.model.errors import InvalidSettings


def demo(
    serve: Annotated[
        bool,
        typer.Option("--serve", help="Keep the simulated providers and the console up until Ctrl-C."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the tour's facts as JSON.")] = False,
) -> None:
    """See the router work against simulated providers. Needs no key, model or network."""
    from router.demo.run import run

    if console := serve and _has_server():
        # A line for each request would scroll the key off the screen.
        logging.getLogger("router.server.requests").setLevel(logging.WARNING)
    run(serve=serve, console=console, as_json=as_json)


def _has_server() -> bool:
    try:
        require_server()
    except InvalidSettings as error:
        typer.echo(f"The console is not served. {error.message} {error.hint}", err=True)
        return False
    return True
