"""Commands over the audit log."""

from typing import Annotated

import typer

from router.cli.common import Json, open_router
from router.cli.output import say_json, say_table

app = typer.Typer(help="Read the audit log.", no_args_is_help=True)


@app.command("list")
def list_records(
    context: typer.Context,
    call: Annotated[str | None, typer.Option(help="Only this call's, by its audit id.")] = None,
    run: Annotated[str | None, typer.Option(help="Only this run's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    user: Annotated[str | None, typer.Option(help="Only those made for this user.")] = None,
    api: Annotated[str | None, typer.Option(help="Only this API's.")] = None,
    last: Annotated[int | None, typer.Option(min=1, help="Only the newest few.")] = None,
    as_json: Json = False,
) -> None:
    """List records, oldest first."""
    records = open_router(context).audit.records(call_id=call, run_id=run, agent=agent, user=user, api=api, last=last)
    if as_json:
        say_json(list(records))
        return
    say_table(
        ["TIME (UTC)", "KIND", "WHO", "FOR", "OPERATION", "OUTCOME", "STATUS", "CALL"],
        (
            (
                f"{one.at:%F %T}",
                one.kind,
                one.agent or one.actor,
                one.user,
                one.operation,
                one.outcome,
                one.status,
                one.call_id,
            )
            for one in records
        ),
    )
