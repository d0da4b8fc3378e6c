"""`router demo`."""

from typing import Annotated

import typer


def demo(
    serve: Annotated[
        bool,
        typer.Option("--serve", help="Keep the simulated providers up until Ctrl-C, for calls of your own."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the tour's facts as JSON.")] = False,
) -> None:
    """See the router work against simulated providers. Needs no key, model or network."""
    from router.demo.run import run

    run(serve=serve, as_json=as_json)
