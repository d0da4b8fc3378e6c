"""Commands over the knowledge graph."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import At, Json, open_router, text_or_file
from router.cli.output import say, say_json, say_table
from router.model.errors import InvalidArguments


def sparql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="The query, @FILE, or - for standard input.")],
    limit: Annotated[int, typer.Option(min=1, help="The most rows to print.")] = 10_000,
    reasoning: Annotated[bool, typer.Option("--reasoning", help="Let a class match its subclasses too.")] = False,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Query the graph. The prefixes r:, fin:, api:, rdfs:, skos: and others are predefined."""
    table = open_router(context).sparql(text_or_file(query), limit=limit, at=at, reasoning=reasoning)
    if as_json:
        say_json(table)
    else:
        say_table(table.columns, (list(row.values()) for row in table.rows))
    if table.truncated:
        say(f"There are more than {limit} rows; raise --limit to see them.", aside=True)


def export(
    context: typer.Context,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file. By default, standard output.")] = None,
    format: Annotated[
        str | None,
        typer.Option(help="turtle, ntriples, jsonld or rete. By default, by the file's extension, or turtle."),
    ] = None,
) -> None:
    """Write the whole graph."""
    router = open_router(context)
    if output is None:
        router.export(typer.get_binary_stream("stdout"), format=format or "turtle")
        return
    try:
        # Written beside the target and renamed, so that a failure leaves an earlier export whole.
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            with (draft := Path(scratch, "export")).open("wb") as file:
                router.export(file, format=format or output.suffix or "turtle")
            draft.replace(output)
    except OSError as error:
        raise InvalidArguments(f"{output} cannot be written: {error.strerror}.", hint="Name another file.") from None
