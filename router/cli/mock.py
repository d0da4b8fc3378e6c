"""The command that stands in for a provider."""

import shlex
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from router.cli.output import echo


def mock(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A spec or a manifest: a file or a URL.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")] = 8010,
    manifest: Annotated[
        Path | None, typer.Option(help="Where to write the manifest that calls it. By default NAME-mock.yaml.")
    ] = None,
) -> None:
    """Answer as a spec's provider would, from its examples and schemas, until Ctrl-C. Needs no credentials."""
    from router.testing.mock import serve_mock

    with suppress(KeyboardInterrupt), serve_mock(spec, port) as served:
        file = manifest or Path(f"{served.manifest['name']}.yaml")
        served.write_manifest(file)
        echo(f"Mocking {spec} at {served.origin} until Ctrl-C. In another terminal:")
        echo(f"  router onboard {shlex.quote(str(file))}")
        echo(f"  router operations {served.manifest['name']}")
        sys.stdout.flush()
        threading.Event().wait()
