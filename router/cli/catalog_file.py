"""Commands that read an exported `.rete` file. They open no home, and print JSON."""

from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.output import echo, echo_json

if TYPE_CHECKING:
    from router.facade.catalog_file import CatalogFile

app = typer.Typer()

Source = Annotated[
    str, typer.Argument(metavar="PATH|URL", help="A .rete file. A URL is sent ROUTER_CATALOG_TOKEN, if that is set.")
]
Timeout = Annotated[float | None, typer.Option(help="The seconds to allow for reading the file. By default, 60.")]
Of = Annotated[str | None, typer.Option(help="Keep to one class, such as r:Operation.")]
Limit = Annotated[int, typer.Option(min=1, help="The most entries to print in each list.")]


def open_file(context: typer.Context, source: str, timeout_s: float | None) -> "CatalogFile":
    """Open a file until the command ends, and then say on standard error how much of it was read."""
    from router.facade.catalog_file import CatalogFile

    catalog = context.with_resource(CatalogFile(source, timeout_s=60 if timeout_s is None else timeout_s))

    def report() -> None:
        read = catalog.fetched
        share = read.bytes / read.file_bytes
        echo(f"Fetched {read.bytes:,} of {read.file_bytes:,} bytes ({share:.1%}) in {read.requests} reads.", err=True)

    context.call_on_close(report)
    return catalog


@app.command()
def card(context: typer.Context, source: Source, timeout: Timeout = None) -> None:
    """Print the catalog's revision, counts, largest domains and prefixes."""
    echo_json(open_file(context, source, timeout).dataset_card())


@app.command()
def schema(context: typer.Context, source: Source, of: Of = None, limit: Limit = 60, timeout: Timeout = None) -> None:
    """Print the classes and relations that are present, with counts."""
    echo_json(open_file(context, source, timeout).dataset_schema(of, limit=limit))


@app.command()
def examples(context: typer.Context, source: Source, timeout: Timeout = None) -> None:
    """Print the example queries, each with the question that it answers."""
    echo_json(open_file(context, source, timeout).example_queries())


@app.command()
def find(
    context: typer.Context,
    source: Source,
    text: Annotated[str, typer.Argument(help="Words that must all occur in a name or label.")],
    of: Of = None,
    limit: Limit = 10,
    timeout: Timeout = None,
) -> None:
    """Find nodes by the words of their name or label."""
    echo_json(open_file(context, source, timeout).find_entities(text, of=of, limit=limit))


@app.command()
def describe(
    context: typer.Context,
    source: Source,
    name: Annotated[str, typer.Argument(help="An IRI, an operation's id or an API's name.")],
    limit: Limit = 20,
    timeout: Timeout = None,
) -> None:
    """Print a node's properties and what points to it."""
    echo_json(open_file(context, source, timeout).describe_entity(name, limit=limit))


@app.command()
def validate(
    context: typer.Context,
    source: Source,
    api: Annotated[str | None, typer.Option(help="Check only this API.")] = None,
    limit: Limit = 20,
    timeout: Timeout = None,
) -> None:
    """Check the catalog against the SHACL shapes in the file. Exits with 1 if there is a violation."""
    report = open_file(context, source, timeout).validate_shacl(api, limit=limit)
    echo_json(report)
    if not report.conforms:
        raise typer.Exit(1)
