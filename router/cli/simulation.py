"""`router policy simulate`."""

from typing import Annotated

import typer

from router.cli.audit import OfAgent, OfApi, OfUser, Since, Until, brief
from router.cli.common import Actor, Json, open_router
from router.cli.output import say, say_json, say_table
from router.cli.policy import Draft


def simulate(
    context: typer.Context,
    draft: Draft,
    since: Since = None,
    until: Until = None,
    agent: OfAgent = None,
    user: OfUser = None,
    api: OfApi = None,
    limit: Annotated[int, typer.Option(min=0, help="The most changes to list. All are counted.")] = 1000,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Rerun past calls and refusals against a draft, and list those that it would decide otherwise."""
    found = open_router(context).compliance.simulate(
        draft, limit=limit, actor=actor, since=since, until=until, agent=agent, user=user, api=api
    )
    if as_json:
        say_json(found)
        return
    for warning in found.warnings:
        say(f"warning: {warning}", aside=True)
    if found.changes:
        say_table(
            ["TIME (UTC)", "AGENT", "FOR", "OPERATION", "RECORDED", "IN FORCE", "DRAFT", "CALL"],
            (
                (
                    f"{one.at:%F %T}",
                    one.agent,
                    one.user,
                    one.operation,
                    one.recorded.result,
                    one.in_force.result,
                    brief(one.draft),
                    one.call_id,
                )
                for one in found.changes
            ),
        )
    listed = f" The first {len(found.changes):,} are listed." if found.changed > len(found.changes) else ""
    say(f"{found.changed:,} of {found.decisions:,} decision(s) would change.{listed}")
    for cause, count in found.undecided.items():
        say(f"{count:,} cannot be made again: {cause}.")
