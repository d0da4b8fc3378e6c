"""`router estate`: where the catalog and its use need attention."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any

import typer

from router.cli.common import Actor, Json, open_router
from router.cli.output import echo, echo_json, echo_table
from router.model.estate import Estate

_Section = tuple[str, str, Sequence[Sequence[Any]]]
"""A title, the names of the columns with commas between them, and the rows."""


def estate(
    context: typer.Context,
    since: Annotated[str | None, typer.Option(help="Count use from this date or time. By default, 90 days.")] = None,
    until: Annotated[str | None, typer.Option(help="Count use before this date or time.")] = None,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the words of unserved requests. Recorded.")] = False,
    reason: Annotated[str | None, typer.Option(help="Why you reveal them, for the audit log.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most rows to print in each part. JSON has them all.")] = 20,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Report duplicate, unused, ownerless and deprecated APIs, personal data, sole providers and unserved requests."""
    inventory = open_router(context).inventory
    found = inventory.estate(since=since, until=until, reveal=reveal, reason=reason, actor=actor)
    if as_json:
        echo_json(found)
        return
    echo(
        f"APIs at revision {found.revision}: {found.apis}. Use from {_day(found.since)} to {_day(found.until, 'now')}."
    )
    for title, columns, rows in _sections(found):
        echo(f"\n{title}: {len(rows) or 'none'}")
        if rows:
            echo_table(columns.split(","), rows[:limit])
        if len(rows) > limit:
            echo(f"{len(rows) - limit} more; raise --limit to see them.")
    if found.unserved and not reveal:
        echo("What was wanted is a personal value. To read it, add --reveal and --reason.")
    for caveat in found.caveats:
        echo(f"note: {caveat}", err=True)


def _sections(found: Estate) -> Iterator[_Section]:
    yield (
        "Duplicates",
        "API,REPEATS,MATCHING OPERATIONS",
        [(one.api, one.other, f"{one.shared} of {one.operations}") for one in found.duplicates],
    )
    yield (
        "Unused",
        "API,OWNER,ADDED,LAST CALLED",
        [(one.api, one.owner, _day(one.added), _day(one.last_called, "no record")) for one in found.unused],
    )
    yield "Without an owner", "API", [(api,) for api in found.ownerless]
    yield (
        "Deprecated but still called",
        "OPERATION,REQUESTS,LAST CALLED,SUNSET,SUCCESSOR,AGENTS",
        [
            (one.operation, one.requests, _day(one.last_called), one.sunset, one.successor, ", ".join(one.agents))
            for one in found.deprecated
        ],
    )
    yield (
        "Holding personal data",
        "API,OWNER,CLASSIFICATION,CLASSES",
        [(one.api, one.owner, one.classification, ", ".join(one.classes)) for one in found.personal],
    )
    yield (
        "Only provider of a capability",
        "CAPABILITY,API,OWNER,ENDING",
        [(one.capability, one.api, one.owner, "yes" if one.is_ending else "") for one in found.sole_providers],
    )
    yield (
        "Requests that nothing served",
        "KIND,AGENT,COUNT,LAST,LATEST RECORD,WANTED",
        [(one.kind, one.agent, one.count, _day(one.last), one.record, one.wanted) for one in found.unserved],
    )


def _day(moment: datetime | None, otherwise: str = "") -> str:
    return f"{moment:%F}" if moment else otherwise
