"""Commands that show and mend the delivery of events."""

from collections.abc import Sequence
from typing import Annotated

import typer

from router.cli.common import Actor, Json, Reason, open_router
from router.cli.output import echo, echo_list
from router.model.events import DestinationStatus

app = typer.Typer()


@app.command()
def status(context: typer.Context, as_json: Json = False) -> None:
    """Show how far delivery to each destination has come. Exits with 1 if one is failing."""
    _report(open_router(context).events.status(), as_json)


@app.command()
def deliver(context: typer.Context, as_json: Json = False) -> None:
    """Deliver what waits, once. `router serve` and `router schedule` keep doing so. Exits with 1 if one is failing."""
    _report(open_router(context).events.deliver(), as_json)


@app.command()
def skip(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The destination.")],
    reason: Reason,
    everything: Annotated[bool, typer.Option("--all", help="Give up on everything that waits for it.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Give up on the event that a destination keeps refusing, so that later ones can follow."""
    _report([open_router(context).events.skip(name, reason=reason, everything=everything, actor=actor)], as_json)


def _report(found: Sequence[DestinationStatus], as_json: bool) -> None:
    rows = (
        (one.name, one.state, one.behind, f"{one.lag_s:,.0f} s", one.delivered_at and f"{one.delivered_at:%F %T}")
        for one in found
    )
    columns = ["NAME", "STATE", "RECORDS BEHIND", "LAG", "LAST DELIVERY (UTC)"]
    echo_list(found, columns, rows, as_json, empty="router.toml has no [[destinations]] and no [webhook].")
    for one in found:
        if one.unmatched:
            echo(f"warning: {one.name} filters by {', '.join(one.unmatched)}, which the catalog lacks.", err=True)
        if one.error:
            skip = f"router events skip {one.name} --reason TEXT"
            hint = f"Mend it and run `router events deliver`, or give up with `{skip}`."
            echo(f"{one.name}: {one.error} {hint}", err=True)
    if any(one.failures for one in found):
        raise typer.Exit(1)
