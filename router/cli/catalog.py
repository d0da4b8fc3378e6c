"""Commands that add to the catalog and list it."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import Actor, Json, open_router
from router.cli.inspection import open_to_read
from router.cli.notes import say_enriched
from router.cli.output import say, say_error, say_json, say_table
from router.cli.progress import counting
from router.cli.review import say_standing
from router.model.errors import RouterError
from router.model.results import OnboardReport

_WARNINGS_SHOWN = 5


def onboard(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A spec or manifest (file or URL), or a folder of them.")],
    name: Annotated[str | None, typer.Option(help="The API's name. By default, the manifest's or the file's.")] = None,
    enrich: Annotated[bool, typer.Option("--enrich", help="Then have the language model gloss what is new.")] = False,
    draft: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write a draft manifest for this spec, to a new file.")
    ] = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Add or update APIs. In a folder, a bad file is reported and the rest go in."""
    if draft is not None:
        if enrich:
            raise typer.BadParameter("a draft onboards nothing, so there is nothing to enrich", param_hint="--enrich")
        _write_draft(context, source, name, draft, as_json)
        return
    router = open_router(context)
    with counting("Reading") as progress:
        report = router.onboard(source, name=name, actor=actor, progress=progress)
    shown, failed = asdict(report), bool(report.rejected)
    if not as_json:
        _say_onboarded(report)
    for rejected in report.rejected:
        say(f"error [{rejected.code}]: {rejected.message}\nhint: {rejected.hint}", aside=True)
    if enrich and report.apis:
        try:
            with counting("Enriching") as progress:
                enriched = router.enrich([api.name for api in report.apis], actor=actor, progress=progress)
        except RouterError as error:
            # The APIs are published all the same, so their report must not be lost.
            say_error(error, as_json=False)
            shown["error"], failed = error.to_dict(), True
        else:
            shown["enrichment"], failed = enriched, failed or bool(enriched.skipped)
            if not as_json:
                say_enriched(enriched)
    if as_json:
        say_json(shown)
    if failed:
        raise typer.Exit(1)


def _write_draft(context: typer.Context, source: str, name: str | None, file: Path, as_json: bool) -> None:
    text = open_to_read(context).draft(source, name=name, file=file)
    if as_json:
        say_json({"file": str(file), "text": text})
    else:
        say(f"Wrote {file}. Confirm its suggestions, then run `router onboard {shlex.quote(str(file))}`.")


def _say_onboarded(report: OnboardReport) -> None:
    for api in report.apis:
        count = f"{api.operations} operation{'' if api.operations == 1 else 's'}"
        say(f"{api.name}@{api.version}: {count}{'' if api.changed else ', unchanged'}")
        if api.missing:
            say(f"  missing: {', '.join(api.missing)}")
        for warning in api.warnings[:_WARNINGS_SHOWN]:
            say(f"  warning: {warning}")
        if len(api.warnings) > _WARNINGS_SHOWN:
            say(f"  and {len(api.warnings) - _WARNINGS_SHOWN} more warnings; --json lists all")
    if any(api.missing for api in report.apis):
        say("Give what is missing in a manifest, and onboard that. `router onboard SPEC --draft FILE` writes one.")
    say_standing(report.revision, report.proposal)


def embed(context: typer.Context, as_json: Json = False) -> None:
    """Download the model if needed and make the missing vectors."""
    with counting("Embedding") as progress:
        report = open_router(context).embed(progress)
    if as_json:
        say_json(report)
        return
    say(f"Embedded {_counted(report.embedded, 'text')}. Ranker: {report.ranker}.")
    if report.missing:
        say(f"Vectors are still missing for {_counted(report.missing, 'API')}; run `router embed` again.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def apis(context: typer.Context, as_json: Json = False) -> None:
    """List the APIs."""
    found = open_router(context).apis()
    if as_json:
        say_json(found)
    else:
        rows = ((api.name, api.version, api.operations, api.owner, api.title) for api in found)
        say_table(["API", "VERSION", "OPERATIONS", "OWNER", "TITLE"], rows)


def operations(
    context: typer.Context,
    api: Annotated[str | None, typer.Argument(help="Only this API's.")] = None,
    as_json: Json = False,
) -> None:
    """List the operations."""
    found = open_router(context).operations(api)
    if as_json:
        say_json(found)
    elif found:
        say_table(
            ["ID", "METHOD", "PATH", "SUMMARY"],
            ((one.id, one.method, one.path, one.summary) for one in found),
        )
    else:
        say("There are none. `router apis` lists the APIs, and `router onboard SPEC` adds one.", aside=True)
