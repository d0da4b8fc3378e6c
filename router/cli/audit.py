"""Commands that query the audit log."""

import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from router.cli.common import Actor, Json, Reason, open_router
from router.cli.output import echo, echo_json, echo_table, echo_value
from router.exact import exactjson
from router.model.compliance import (
    Denial,
    DeprecatedUsage,
    Finding,
    Format,
    MoneyMoved,
    Period,
    Reach,
    RepeatedSequence,
    ReportName,
    Run,
    Spend,
    Story,
    Usage,
)
from router.model.errors import InvalidArguments, NotFound
from router.model.moments import start_of
from router.store.files import replacing

if TYPE_CHECKING:
    from router.facade.compliance import Compliance
    from router.facade.router import Router

app = typer.Typer()


def _filter(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Filters", **more)


Since = Annotated[str | None, _filter("From this date or time; UTC unless it names a zone.")]
Until = Annotated[str | None, _filter("Up to, but not at, this date or time.")]
OfAgent = Annotated[str | None, _filter("Only records of this agent.")]
OfUser = Annotated[str | None, _filter("Only records made for this user.")]
OfApi = Annotated[str | None, _filter("Only records of this API.")]
Reveal = Annotated[bool, typer.Option("--reveal", help="Show personal values. It needs --reason, and is recorded.")]
RevealReason = Annotated[str | None, typer.Option(help="Why personal values are needed, for the record.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The id of a call, a record or an approval.")]
_REPORTS = {
    "callers": Usage,
    "spend": Spend,
    "payments": MoneyMoved,
    "denials": Denial,
    "deprecated": DeprecatedUsage,
    "reach": Reach,
    "sequences": RepeatedSequence,
}


@app.command("list")
def list_records(
    context: typer.Context,
    agent: OfAgent = None,
    user: OfUser = None,
    by: Annotated[str | None, _filter("Only what this person did, such as approvals and reveals.")] = None,
    api: OfApi = None,
    version: Annotated[
        int | None, _filter("Only records of this API version, as `router versions` numbers it.", min=1)
    ] = None,
    operation: Annotated[str | None, _filter("Only records of this operation.")] = None,
    kind: Annotated[list[str] | None, _filter("Only this kind, such as intent; may be repeated.")] = None,
    outcome: Annotated[str | None, _filter("Only this outcome, such as ok or denied.")] = None,
    since: Since = None,
    until: Until = None,
    value: Annotated[
        str | None,
        _filter("Only those with this number, word or phrase in their personal values, and how those calls ended."),
    ] = None,
    customer: Annotated[str | None, _filter("Only records of calls about the customer with this id.")] = None,
    call: Annotated[str | None, _filter("Only records of the call with this audit id.")] = None,
    run: Annotated[str | None, _filter("Only records of this run.")] = None,
    trace: Annotated[str | None, _filter("Only records of this trace.")] = None,
    last: Annotated[int | None, _filter("Only this many of the newest records.", min=1)] = None,
    after: Annotated[
        str | None, typer.Option(help="List in the chain's order, with no gap, after this position or record id.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new records, as JSON lines.")] = False,
    format: Annotated[Format, typer.Option(help="The output format; turtle uses PROV-O.")] = "table",
    reveal: Reveal = False,
    reason: RevealReason = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """List records, oldest first."""
    router = open_router(context)
    equal: dict[str, Any] = {"agent": agent, "user": user, "api": api, "version": version, "operation": operation}
    equal |= {"kind": kind or None, "outcome": outcome, "call_id": call, "run_id": run, "trace_id": trace}
    others: dict[str, Any] = {"since": since, "until": until, "value": value, "customer": customer, "last": last}
    others["by"] = by
    if after is not None or follow:
        if given := [name for name, one in (others | {"reveal": reveal or None}).items() if one is not None]:
            raise typer.BadParameter("it cannot be given with --after or --follow", param_hint=f"--{given[0]}")
        if after is None:
            echo_archived(router, None)
        _echo_feed(router, after, follow, equal, _format(format, as_json))
        return
    sys.stdout.writelines(
        router.compliance.export(_format(format, as_json), reveal=reveal, reason=reason, actor=actor, **equal, **others)
    )
    is_partial = echo_archived(router, since)
    if customer is not None:
        echo_not_covered(router)
    # A misspelt word must not pass for proof that nothing happened.
    for name, word in [*(("kind", word) for word in kind or ()), ("outcome", outcome)]:
        filters: dict[str, Any] = {name: word}
        if word is not None and not is_partial and next(router.audit.records(**filters), None) is None:
            echo(
                f"No record in the whole log has the {name} {word!r}. If you expected some, check its spelling.",
                err=True,
            )


def _echo_feed(router: "Router", after: str | None, follow: bool, equal: dict[str, Any], format: Format) -> None:
    from router.audit.feed import SealedRecord

    wanted = {name: one if isinstance(one, list) else [one] for name, one in equal.items() if one is not None}
    records = router.audit.feed(after, until=threading.Event() if follow else None)
    chosen = (record for record in records if all(getattr(record, name) in wanted[name] for name in wanted))
    # A table and an array cannot be read until they end.
    format = "jsonl" if follow and format in ("table", "json") else format
    for piece in router.compliance.render(chosen, SealedRecord, format):
        print(piece, end="", flush=follow)


@app.command()
def report(
    context: typer.Context,
    name: Annotated[ReportName, typer.Argument(help="The report.")],
    agent: OfAgent = None,
    user: OfUser = None,
    api: OfApi = None,
    since: Since = None,
    until: Until = None,
    classification: Annotated[
        str, typer.Option(help="The data classification that the reach report is about.")
    ] = "restricted",
    moves_money: Annotated[
        bool, typer.Option("--moves-money", help="Make the reach report about who can move money.")
    ] = False,
    period: Annotated[Period, typer.Option(help="The period that each row of the payments report covers.")] = "day",
    format: Annotated[Literal["table", "json", "jsonl", "csv"], typer.Option(help="The output format.")] = "table",
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Report on callers, spend, money moved, denials, deprecated versions, who may reach what, or sequences."""
    output_format, router = _format(format, as_json), open_router(context)
    options = {"classification": classification, "moves_money": moves_money, "actor": actor} if name == "reach" else {}
    if name == "payments":
        options = {"period": period, "actor": actor}
    rows = getattr(router.compliance, name)(agent=agent, user=user, api=api, since=since, until=until, **options)
    sys.stdout.writelines(router.compliance.render(rows, _REPORTS[name], output_format))
    echo_archived(router, since)
    if name == "reach" and output_format == "table":
        echo("An empty AGENT stands for any agent with those roles.", err=True)
    if name == "reach" and moves_money:
        echo("A write counts as moving money only if its manifest gives or infers a fact of money.", err=True)


@app.command()
def subject_access(
    context: typer.Context,
    customer: Annotated[str, typer.Option(help="The customer's id.")],
    reason: Reason,
    actor: Actor = None,
    _: Json = False,
) -> None:
    """Export what the log holds about one customer, always as JSON, without other customers' values."""
    echo_json(open_router(context).compliance.subject_access(customer, reason=reason, actor=actor))


def echo_archived(router: "Router", since: str | None) -> bool:
    """Say on standard error if some of the period is archived, and return whether it is."""
    notice = router.audit.archives.notice(None if since is None else start_of(since, "since"))
    if notice:
        echo(notice, err=True)
    return notice is not None


def echo_not_covered(router: "Router") -> None:
    """Say, on standard error, what a command's `--customer` cannot have reached."""
    echo("--customer does not cover:", err=True)
    for sentence in router.compliance.not_covered():
        echo(f"  {sentence}", err=True)


@app.command()
def explain(
    context: typer.Context,
    id: Annotated[
        str,
        typer.Argument(
            metavar="ID",
            help="The id of a call, a record, an approval or a run; with --html, also of a conversation.",
        ),
    ],
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a signed page of evidence that can be handed over.")
    ] = None,
    run: Annotated[bool, typer.Option("--run", help="With --html, cover the whole run that ID is part of.")] = False,
    reveal: Reveal = False,
    reason: RevealReason = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Tell the story of one call, from the find that led to it to its result, or of a whole run."""
    if html:
        page = open_router(context).compliance.evidence(id, run=run, reveal=reveal, reason=reason, actor=actor)
        with replacing(html, private=True) as file:
            file.write(page)
        echo_value({"file": str(html)}, f"Wrote {html}.{' It shows personal values.' if reveal else ''}", as_json)
        return
    if run:
        raise typer.BadParameter("give --html FILE too", param_hint="--run")
    story = _call_or_run(open_router(context).compliance, id, reveal=reveal, reason=reason, actor=actor)
    if as_json:
        echo_json(story)
        return
    for chapter in story.chapters:
        echo(f"{chapter.at:%F %T} UTC  {chapter.kind}  {chapter.record_id}")
        lines = [
            *chapter.sentences,
            *(f"{name}: {exactjson.text(value)}" for name, value in (chapter.personal or {}).items() if value),
        ]
        for line in [*lines, *(["Its personal values were erased."] if chapter.erased else [])]:
            echo(f"    {' '.join(line.splitlines())}")
    if isinstance(story, Story):
        echo(f"Result: {story.result}")


def _call_or_run(compliance: "Compliance", id: str, **revealing: Any) -> Story | Run:
    """Return the story of the call with this id, or else all pages of the run with it."""
    try:
        return compliance.explain(id, **revealing)
    except NotFound as no_call:
        try:
            run = compliance.run(id, **revealing)
        except (NotFound, InvalidArguments):
            raise no_call from None
    while run.more:
        page = compliance.run(id, after=run.more, **revealing)
        run = replace(page, chapters=run.chapters + page.chapters)
    return run


@app.command()
def replay(context: typer.Context, id: Id, actor: Actor = None, as_json: Json = False) -> None:
    """Decide a call again, under its own revision and today's. Exits with 1 unless the record is reproduced."""
    result = open_router(context).compliance.replay(id, actor=actor)
    if as_json:
        echo_json(result)
    else:
        if result.checks:
            echo_table(
                ["STAGE", "SUBJECT", "REVISION", "RECORDED", "REPLAYED", "TODAY"],
                (
                    (
                        check.stage,
                        check.subject,
                        check.revision,
                        *map(finding_text, (check.recorded, check.replayed, check.today)),
                    )
                    for check in result.checks
                ),
            )
            echo(f"Replayed: {result.verdict}. Today, at revision {result.today_revision}: {result.today}.")
        for note in result.notes:
            echo(note)
    if result.verdict != "same":
        raise typer.Exit(1)


def finding_text(finding: Finding) -> str:
    """Return a finding's result for a table cell, with the deciding rules or the reason in brackets."""
    why = ", ".join(finding.rules) or (finding.why if finding.result in ("ineligible", "unknown") else "")
    return f"{finding.result} ({why})" if why else finding.result


def _format(format: Format, as_json: bool) -> Format:
    if as_json and format not in ("table", "json"):
        raise typer.BadParameter("give either --format or --json, not both", param_hint="--format")
    return "json" if as_json else format
