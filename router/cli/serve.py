"""The command that runs the server."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from router.cli.common import open_router
from router.cli.output import say
from router.model.errors import InvalidSettings

_EXTRA = (
    "fastapi",
    "jinja2",
    "python_multipart",
    "uvicorn",
    "mcp",
    "prometheus_client",
    "opentelemetry",
    "opentelemetry.sdk",
)


def require_server() -> None:
    if missing := next((name for name in _EXTRA if find_spec(name) is None), None):
        hint = "Install the extra: pip install 'kg-api-router[server]'."
        raise InvalidSettings(f"The server needs {missing}, which is not installed.", hint=hint)


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    tls_certificate: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key, unless that file holds it.")] = None,
) -> None:
    """Serve REST, MCP, SPARQL and the console until SIGTERM or Ctrl-C."""
    require_server()
    from router.server import telemetry
    from router.server.running import first_key, running, stop_signal

    context.with_resource(telemetry.json_logs())
    context.with_resource(telemetry.spans())
    router = open_router(context)
    with stop_signal() as wait, running(router, host=host, port=port, certificate=tls_certificate, key=tls_key) as url:
        say(f"Serving {router.environment} at {url}")
        if token := first_key(router):
            say(f"A key with every role, shown this once: {token}")
        sys.stdout.flush()
        wait()
