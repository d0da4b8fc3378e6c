"""Commands that improve search with notes on operations, and measure how well it does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Actor, Agent, Attributes, Json, Roles, User, make_caller, open_router
from router.cli.output import echo, echo_json, echo_table, progress_line
from router.model.errors import plural
from router.model.evaluation import Evaluation, Miss
from router.model.notes import EnrichReport, Note, NoteChange

app = typer.Typer()

_SHOWN = 10
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Ids of notes or suggestions.")]
OnlyApi = Annotated[str | None, typer.Argument(help="Only this API.")]
OnlyOrigin = Annotated[str | None, typer.Option(help="Only notes of this origin: model, person or usage.")]


def enrich(context: typer.Context, api: OnlyApi = None, actor: Actor = None, as_json: Json = False) -> None:
    """Have the language model write a gloss and suggest concepts for each operation that lacks them."""
    with progress_line("Enriching") as progress:
        report = open_router(context).enrich(api, actor=actor, progress=progress)
    if as_json:
        echo_json(report)
    else:
        echo_enriched(report)
    if report.skipped:
        raise typer.Exit(1)


def echo_enriched(report: EnrichReport) -> None:
    echo(f"{report.model}: {report.enriched} enriched, {report.unchanged} unchanged, {len(report.skipped)} skipped.")
    if report.enriched and report.in_force:
        echo(f"The notes are in force at revision {report.revision}; `router notes list` shows them.")
    elif report.enriched:
        echo(
            "The notes wait for review: read `router notes list --state pending`, then `router notes accept --api API`."
        )
    if report.unknown_concepts:
        echo(f"Not in the vocabulary, so left out: {', '.join(report.unknown_concepts[:_SHOWN])}", err=True)
    for skipped in report.skipped[:_SHOWN]:
        echo(f"skipped {skipped.operation}: {skipped.reason}", err=True)
    if report.skipped:
        echo("hint: `router enrich` asks again for those skipped; --json lists them all.", err=True)


@app.command()
def add(
    context: typer.Context,
    operation: Annotated[str, typer.Argument(metavar="ID", help="An operation's id.")],
    gloss: Annotated[list[str] | None, typer.Option(help="What the operation does, in plain words.")] = None,
    example: Annotated[list[str] | None, typer.Option(help="An intent that it serves; may be repeated.")] = None,
    concept: Annotated[list[str] | None, typer.Option(help="A data type, such as PriceTick; may be repeated.")] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Put your own notes on an operation."""
    if not (gloss or example or concept):
        raise typer.BadParameter("give --gloss, --example or --concept")
    change = open_router(context).notes.add(operation, gloss=gloss, example=example, concept=concept, actor=actor)
    _echo_change(change, "added", as_json)


@app.command("list")
def list_notes(
    context: typer.Context,
    of: Annotated[str | None, typer.Argument(metavar="[API|ID]", help="Only this API's or operation's.")] = None,
    state: Annotated[str | None, typer.Option(help="Only those pending, accepted, rejected or superseded.")] = None,
    origin: OnlyOrigin = None,
    as_json: Json = False,
) -> None:
    """List notes, oldest first."""
    found = open_router(context).notes.list(of, state=state, origin=origin)
    if as_json:
        echo_json(found)
    elif found:
        _echo_notes(found)
    elif state or origin:
        echo("No note matches. Leave out --state and --origin to list the others.", err=True)
    else:
        echo("There are no notes. `router enrich` and `router notes add` write them.", err=True)


@app.command()
def accept(
    context: typer.Context,
    ids: Ids = None,
    api: Annotated[str | None, typer.Option(help="All of this API's pending notes.")] = None,
    text: Annotated[str | None, typer.Option(help="Your own wording of one suggestion.")] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Put pending notes or suggestions in force."""
    _check_choice(ids, api)
    _echo_change(open_router(context).notes.accept(*ids or (), api=api, text=text, actor=actor), "accepted", as_json)


@app.command()
def reject(
    context: typer.Context,
    ids: Ids = None,
    api: Annotated[str | None, typer.Option(help="All of this API's notes, pending or in force.")] = None,
    origin: OnlyOrigin = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Withdraw notes, or dismiss suggestions."""
    _check_choice(ids, api)
    _echo_change(
        open_router(context).notes.reject(*ids or (), api=api, origin=origin, actor=actor), "rejected", as_json
    )


@app.command()
def suggest(context: typer.Context, api: OnlyApi = None, actor: Actor = None, as_json: Json = False) -> None:
    """Offer example intents from finds that led to a successful call. Reading them is audited."""
    found = open_router(context).notes.suggest(api, actor=actor)
    if as_json:
        echo_json(found)
    elif found:
        rows = (
            (suggestion.id, suggestion.operation, suggestion.uses, suggestion.rank, suggestion.text)
            for suggestion in found
        )
        echo_table(["ID", "OPERATION", "USES", "RANK", "INTENT"], rows)
        echo("Names are not masked: read each, then `router notes accept ID [--text WORDING]`.", err=True)
    else:
        echo("There are no suggestions. They come from finds that are followed by a successful call.", err=True)


def _check_choice(ids: list[str] | None, api: str | None) -> None:
    if bool(ids) == (api is not None):
        raise typer.BadParameter("give either ids or --api")


def _echo_change(change: NoteChange, verb: str, as_json: bool) -> None:
    if as_json:
        echo_json(change)
        return
    count = len(change.notes)
    if 0 < count <= _SHOWN:
        _echo_notes(change.notes)
    done = f"{plural(count, 'note')} {verb}" if count else "Nothing changed"
    echo(f"{done}. The catalog is at revision {change.revision}.")


def _echo_notes(notes: Sequence[Note]) -> None:
    echo_table(
        ["ID", "OPERATION", "KIND", "STATE", "ORIGIN", "BY", "TEXT"],
        (
            (note.id, note.operation, note.kind, note.state, note.origin, note.model or note.author, note.text)
            for note in notes
        ),
    )


def evaluate(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help='JSON Lines: {"intent": "...", "relevant": [["api/operation"]]}')],
    limit: Annotated[int, typer.Option(min=1, help="How many of the best candidates to score.")] = 10,
    floor: Annotated[float | None, typer.Option(min=0, max=1, help="Exit with 1 if recall is below this.")] = None,
    agent: Agent = "eval",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
    as_json: Json = False,
) -> None:
    """Score find on your own labelled intents, and list the misses."""
    scores = open_router(context).evaluate(file, limit=limit, caller=make_caller(agent, user, roles, attributes))
    if as_json:
        echo_json(scores)
    else:
        for miss in scores.misses:
            _echo_miss(miss)
        _echo_scores(scores)
    if floor is not None and scores.recall is None:
        echo("No intent in the file is served, so there is no recall to compare with the floor.", err=True)
        raise typer.Exit(1)
    if floor is not None and scores.recall is not None and not scores.recall >= floor:
        echo(f"Recall@{limit} is {scores.recall:.3f}, below the floor of {floor:g}.", err=True)
        raise typer.Exit(1)


def _echo_miss(miss: Miss) -> None:
    intent = miss.intent if isinstance(miss.intent, str) else "; ".join(miss.intent)
    echo(f"line {miss.line}{f' ({miss.id})' if miss.id else ''}: {' '.join(intent.split())}")
    for need in miss.missing:
        echo(f"  missed: {' or '.join(need)}")
    if not miss.missing:
        echo("  nothing serves it, yet find was confident")
    echo(f"  first found: {', '.join(miss.found[:3]) or 'nothing'}\n")


def _echo_scores(scores: Evaluation) -> None:
    echo(f"Intents: {scores.served} served, {scores.unserved} unserved. Revision {scores.revision}.")
    rates = {
        "Recall@5": scores.recall_at_5,
        f"Recall@{scores.limit}": scores.recall,
        f"Complete@{scores.limit}": scores.complete,
        "Not confident, served": scores.doubted_served,
        "Not confident, unserved": scores.doubted_unserved,
    }
    for name, rate in rates.items():
        if rate is not None:
            echo(f"{name:<25}{rate:.3f}")
