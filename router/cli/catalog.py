"""Commands that add to the catalog, inspect sources, and list, query or export what is published."""

import shlex
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.audit import echo_archived
from router.cli.catalog_file import Timeout, open_file
from router.cli.changes import echo_changes
from router.cli.common import Actor, At, Json, home_of, open_router, text_or_file
from router.cli.notes import echo_enriched
from router.cli.output import echo, echo_error, echo_json, echo_list, echo_table, echo_value, progress_line
from router.cli.review import echo_passed_over, echo_publication
from router.model.errors import RouterError, plural
from router.model.results import OnboardReport
from router.store.files import replacing

if TYPE_CHECKING:
    from router.facade.router import Router

_DIFF_SIDE_HELP = "A spec or manifest (file or URL), an API's name, or API@N."


def open_to_read(context: typer.Context, *, needs_catalog: bool = False) -> "Router":
    """Open the router's home if it exists; otherwise a temporary one, so that reading creates no home."""
    from router.config.settings import load_settings
    from router.facade.router import Router

    home = home_of(context)
    if any(home.glob("*")):
        return open_router(context)
    shared = bool(load_settings(home).database_url)
    if shared and needs_catalog:
        return open_router(context)
    scratch = context.with_resource(TemporaryDirectory(prefix="router-"))
    return context.with_resource(Router.open(scratch, variables=not shared))


def diff(
    context: typer.Context,
    old: Annotated[str, typer.Argument(help=_DIFF_SIDE_HELP)],
    new: Annotated[str, typer.Argument(help=_DIFF_SIDE_HELP)],
    as_json: Json = False,
) -> None:
    """Compare two versions of an API, and show what each change breaks. Exits with 1 if any is breaking."""
    from router.ingest.publish.diffs import is_source

    difference = open_to_read(context, needs_catalog=not (is_source(old) and is_source(new))).diff(old, new)
    if as_json:
        echo_json(difference)
    else:
        echo_changes(difference.changes, difference.impact)
    if difference.level == "breaking":
        raise typer.Exit(1)


def lint(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A spec or manifest (file or URL), or a folder of them.")],
    as_json: Json = False,
) -> None:
    """Suggest improvements to a spec or manifest. Fails only if the source cannot be read."""
    with progress_line("Reading") as progress:
        report = open_to_read(context).lint(source, progress=progress)
    if as_json:
        echo_json(report)
    else:
        for api in report.apis:
            echo(f"{api.name}: {plural(len(api.findings), 'finding') if api.findings else 'no findings'}")
            for finding in api.findings:
                echo(f"  {finding.by:<8}{finding.message}")
    for source_error in report.unreadable:
        echo_error(source_error)
    if report.unreadable:
        raise typer.Exit(1)


_WARNINGS_SHOWN = 5


def onboard(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A spec or manifest (file or URL), or a folder of them.")],
    name: Annotated[str | None, typer.Option(help="The API's name. By default, the manifest's or the file's.")] = None,
    infer: Annotated[
        bool, typer.Option("--infer", help="Work out paging, prerequisites, amounts and mappings from the spec.")
    ] = False,
    enrich: Annotated[
        bool,
        typer.Option(
            "--enrich", help="Then run `router enrich` on these APIs. With --draft, have the model suggest mappings."
        ),
    ] = False,
    draft: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write a draft manifest for this spec, to a new file.")
    ] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Add or update APIs. In a folder, a bad file is reported and the rest go in."""
    if draft is not None:
        _write_draft(context, source, name, draft, as_json, enrich=enrich)
        return
    router = open_router(context)
    with progress_line("Reading") as progress:
        report = router.onboard(source, name=name, infer=infer, actor=actor, progress=progress)
    output, failed = asdict(report), bool(report.rejected)
    if not as_json:
        _echo_onboarded(report)
    for rejected in report.rejected:
        echo_error(rejected)
    if enrich and report.apis:
        try:
            with progress_line("Enriching") as progress:
                enriched = router.enrich([api.name for api in report.apis], actor=actor, progress=progress)
        except RouterError as error:
            # The APIs are published all the same, so their report must not be lost.
            echo_error(error)
            output["error"], failed = error.to_dict(), True
        else:
            output["enrichment"], failed = enriched, failed or bool(enriched.skipped)
            if not as_json:
                echo_enriched(enriched)
    if as_json:
        echo_json(output)
    if failed:
        raise typer.Exit(1)


def _write_draft(
    context: typer.Context, source: str, name: str | None, file: Path, as_json: bool, *, enrich: bool
) -> None:
    text = open_to_read(context).draft(source, name=name, file=file, enrich=enrich)
    message = f"Wrote {file}. Confirm its suggestions, then run `router onboard {shlex.quote(str(file))}`."
    echo_value({"file": str(file), "text": text}, message, as_json)


def _echo_onboarded(report: OnboardReport) -> None:
    for api in report.apis:
        echo(f"{api.name}@{api.version}: {plural(api.operations, 'operation')}{'' if api.changed else ', unchanged'}")
        if api.missing:
            echo(f"  missing: {', '.join(api.missing)}")
        if api.would_infer:
            echo(f"  --infer would add: {', '.join(f'{key} ({count})' for key, count in api.would_infer.items())}")
        for warning in api.warnings[:_WARNINGS_SHOWN]:
            echo(f"  warning: {warning}")
        if len(api.warnings) > _WARNINGS_SHOWN:
            echo(f"  and {len(api.warnings) - _WARNINGS_SHOWN} more warnings; --json lists all")
    echo_passed_over(report.passed_over)
    if any(api.missing for api in report.apis):
        echo("Give what is missing in a manifest, and onboard that. `router onboard SPEC --draft FILE` writes one.")
    echo_publication(report.revision, report.proposal)


def import_inventory(
    context: typer.Context,
    inventory: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV file, or Backstage `API` entities.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of manifests to write or update.")],
    as_json: Json = False,
) -> None:
    """Write or update a manifest for each API of an inventory. A bad row is reported and the rest go in."""
    report = open_to_read(context).import_inventory(inventory, folder)
    if as_json:
        echo_json(report)
    else:
        for one in report.manifests:
            keys = f": {', '.join(one.keys)}" if one.status == "updated" else ""
            echo(f"{one.status:<10}{one.file}{keys}")
        if report.unused_columns:
            echo(f"These columns were not used: {', '.join(report.unused_columns)}.")
        if report.unlisted:
            echo(f"These APIs are not in the inventory, and keep their manifests: {', '.join(report.unlisted)}.")
        if report.manifests:
            echo(f"To serve them, run `router onboard {shlex.quote(str(folder))}`.")
    for rejected in report.rejected:
        echo_error(rejected)
    if report.rejected:
        raise typer.Exit(1)


def embed(context: typer.Context, as_json: Json = False) -> None:
    """Download the embedding model if needed, and compute the missing vectors."""
    with progress_line("Embedding") as progress:
        report = open_router(context).embed(progress)
    if as_json:
        echo_json(report)
        return
    echo(f"Embedded {plural(report.embedded, 'text')}. Ranker: {report.ranker}.")
    if report.missing:
        echo(f"Vectors are still missing for {plural(report.missing, 'API')}; run `router embed` again.")


def apis(context: typer.Context, as_json: Json = False) -> None:
    """List the APIs."""
    found = open_router(context).apis()
    rows = ((api.name, api.version, api.operations, api.owner, api.title) for api in found)
    echo_list(found, ["API", "VERSION", "OPERATIONS", "OWNER", "TITLE"], rows, as_json)


def manifest(
    context: typer.Context,
    api: Annotated[str, typer.Argument(help="An API's name, or API@N.")],
    as_json: Json = False,
) -> None:
    """Print an API's manifest in force, with the evidence for each inferred entry."""
    router = open_router(context)
    if as_json:
        echo_json(router.manifest(api))
    else:
        echo(router.manifest_text(api).removesuffix("\n"))


def pack_workflows(
    context: typer.Context,
    api: Annotated[str, typer.Argument(help="An onboarded API that follows an open standard.")],
    name: Annotated[str | None, typer.Option(help="Their name in the catalog. By default, API-workflows.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Only print them, as an Arazzo file.")] = False,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Onboard the consent and payment workflows of the standard that an API follows."""
    router = open_router(context)
    if only_print:
        text = router.pack_workflows(api)
        echo_value({"text": text}, text.removesuffix("\n"), as_json)
    elif as_json:
        echo_json(asdict(router.onboard_pack_workflows(api, name=name, actor=actor)))
    else:
        _echo_onboarded(router.onboard_pack_workflows(api, name=name, actor=actor))


def operations(
    context: typer.Context,
    api: Annotated[str | None, typer.Argument(help="List only this API's operations.")] = None,
    as_json: Json = False,
) -> None:
    """List the operations."""
    found = open_router(context).operations(api)
    rows = ((operation.id, operation.method, operation.path, operation.summary) for operation in found)
    empty = "There are no operations. `router apis` lists the APIs, and `router onboard SPEC` adds one."
    if api:
        empty = f"The catalog has no operations of an API named {api!r}. `router apis` lists the APIs."
    echo_list(found, ["ID", "METHOD", "PATH", "SUMMARY"], rows, as_json, empty=empty)


def sparql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="The query, @FILE, or - for standard input.")],
    limit: Annotated[int, typer.Option(min=1, help="The most rows to print.")] = 10_000,
    reasoning: Annotated[bool, typer.Option("--reasoning", help="Let a class match its subclasses too.")] = False,
    at: At = None,
    audit_since: Annotated[str | None, typer.Option(help="Add the audit records from this date or time on.")] = None,
    audit_until: Annotated[str | None, typer.Option(help="Add only the records before this date or time.")] = None,
    file: Annotated[
        str | None, typer.Option(metavar="PATH|URL", help="Query this .rete file instead, and open no home.")
    ] = None,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Query the graph. The prefixes r:, fin:, api:, rdfs:, skos: and others are predefined."""
    if audit_until is not None and audit_since is None:
        raise typer.BadParameter("give --audit-since too", param_hint="--audit-until")
    if file is not None and (at, audit_since) != (None, None):
        raise typer.BadParameter("a file holds one revision and no audit records", param_hint="--file")
    if file is None and timeout is not None:
        raise typer.BadParameter("give --file too, or set graph.timeout_s", param_hint="--timeout")
    text = text_or_file(query)
    if file is not None:
        table = open_file(context, file, timeout).sparql(text, limit=limit, reasoning=reasoning)
    elif audit_since is None:
        table = open_router(context).sparql(text, limit=limit, at=at, reasoning=reasoning)
    else:
        router = open_router(context)
        table = router.compliance.sparql(
            text, since=audit_since, until=audit_until, limit=limit, at=at, reasoning=reasoning
        )
        echo_archived(router, audit_since)
    if as_json:
        echo_json(table)
    else:
        echo_table(table.columns, (list(row.values()) for row in table.rows))
    if table.truncated:
        echo(f"There are more than {limit} rows; raise --limit to see them.", err=True)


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
    with replacing(output) as file:
        router.export(file, format=format or output.suffix or "turtle")
