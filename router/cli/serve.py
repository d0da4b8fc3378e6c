"""Commands that run a deployment: the servers, API keys, the database, the doctor and the demo.

`doctor` and `db upgrade` open no router, since they are needed when it will not open.
"""

import logging
import os
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from router.cli.common import (
    Actor,
    Agent,
    Attributes,
    Json,
    Roles,
    User,
    home_of,
    make_caller,
    open_router,
    parse_pairs,
)
from router.cli.output import echo, echo_json, echo_list
from router.model.errors import InvalidArguments, InvalidSettings
from router.model.identity import Role

_SERVER_MODULES = (
    "fastapi",
    "jinja2",
    "python_multipart",
    "uvicorn",
    "mcp",
    "prometheus_client",
    "opentelemetry",
    "opentelemetry.sdk",
)


def _require_server() -> None:
    if missing := next((name for name in _SERVER_MODULES if find_spec(name) is None), None):
        hint = "Install the extra: pip install 'kg-api-router[server]'."
        raise InvalidSettings(f"The server needs {missing}, which is not installed.", hint=hint)


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    tls_certificate: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key, if in another file.")] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes that serve; at most one for each core.")] = 1,
) -> None:
    """Serve REST, MCP, SPARQL and the console until SIGTERM or Ctrl-C."""
    _require_server()
    from router.facade.router import Router
    from router.server import telemetry
    from router.server.running import allow_many_connections, first_key, running, stop_signal

    def announce(router: Router, url: str) -> None:
        echo(f"Serving {router.environment} at {url}")
        if token := first_key(router):
            echo(f"A key with every role, shown this once: {token}")
        sys.stdout.flush()

    allow_many_connections()
    context.with_resource(telemetry.json_logs())
    # Opened before any worker, so that only one process makes a new home or explains a broken one.
    router = open_router(context)
    where: dict[str, Any] = {"host": host, "port": port, "certificate": tls_certificate, "key": tls_key}
    if workers == 1:
        with telemetry.spans(), stop_signal() as wait, running(router, **where) as url:
            announce(router, url)
            wait()
        return
    from router.server.supervisor import supervising

    with stop_signal() as wait, supervising(context.obj, workers, **where) as supervisor:
        if not wait(supervisor.all_serve):
            announce(router, supervisor.url)
            router.close()
            wait(supervisor.replace_ended)


def mcp(
    context: typer.Context,
    url: Annotated[
        str | None,
        typer.Option(help="Use the router that is served at this address, with the key in ROUTER_API_KEY."),
    ] = None,
    agent: Agent = "mcp",
    user: User = None,
    roles: Roles = None,
    attributes: Attributes = None,
) -> None:
    """Serve the agent's tools to an MCP client, on standard input and output."""
    if url is not None:
        if context.obj or agent != "mcp" or user or roles or attributes:
            raise typer.BadParameter("the key names the caller, so give no caller and no --home", param_hint="--url")
        _bridge(url)
        return
    if find_spec("mcp") is None:
        raise InvalidSettings("MCP needs the `server` extra.", hint='Run pip install "kg-api-router[server]".')
    with redirect_stdout(sys.stderr):
        from router.server.mcp_stdio import serve

        router = open_router(context)
    serve(router, make_caller(agent, user, roles, attributes))


def _bridge(url: str) -> None:
    from router.client.mcp_bridge import bridge

    if not (key := os.environ.get("ROUTER_API_KEY", "").strip()):
        raise InvalidSettings(
            "A served router needs a key, and ROUTER_API_KEY is not set.",
            hint="Enter a key in the MCP client's settings. `router keys create NAME --access agent` makes one.",
        )
    bridge(url, key, sys.stdin.buffer, sys.stdout.buffer)


keys = typer.Typer()


@keys.command()
def create(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The agent's name, or the person's.")],
    access: Annotated[
        list[str],
        typer.Option(
            "--access",
            "--role",
            help="The part of the server that the key opens: agent, admin, approver or auditor; may be repeated. "
            "Policy never sees it.",
        ),
    ],
    expires_in: Annotated[str, typer.Option(help="How long the key lasts, such as `30 days`.")] = "90 days",
    user: User = None,
    caller_roles: Annotated[
        list[str] | None,
        typer.Option(
            "--caller-role",
            help="A role that policy reads, as `router call --role` gives one; may be repeated.",
            rich_help_panel="Caller",
        ),
    ] = None,
    attributes: Attributes = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Create an API key and print it. It cannot be shown again."""
    if unknown := [part for part in access if part not in get_args(Role)]:
        raise InvalidArguments(
            f"{unknown[0]!r} is not among a key's roles on the server, which are {', '.join(get_args(Role))}.",
            hint=f"For a role that policy reads, write `--access agent --caller-role {unknown[0]}`.",
        )
    granted: Any = access
    key, token = open_router(context).keys.create(
        name,
        roles=granted,
        user=user,
        caller_roles=caller_roles or (),
        attributes=parse_pairs(attributes, "--attribute"),
        expires_in=expires_in,
        actor=actor,
    )
    if as_json:
        echo_json({"key": key, "token": token})
    else:
        echo(f"The key {key.id} lasts until {key.expires_at:%F %T} UTC, and is not shown again.", err=True)
        echo(f"Access to the server: {', '.join(key.roles)}.", err=True)
        none = "none, so no rule for a `Role` applies. Give them with --caller-role"
        echo(f"Caller roles, which policy reads: {', '.join(key.caller_roles) or none}.", err=True)
        echo(token)


@keys.command("list")
def list_keys(context: typer.Context, as_json: Json = False) -> None:
    """List the keys, with what each opens on the server and the roles that policy sees."""
    found = open_router(context).keys.list()
    rows = (
        (
            key.id,
            key.name,
            key.user,
            " ".join(key.roles),
            " ".join(key.caller_roles) or "-",
            "revoked" if key.revoked else f"{key.expires_at:%F %T}",
        )
        for key in found
    )
    echo_list(found, ["ID", "NAME", "USER", "ACCESS", "CALLER ROLES", "EXPIRES (UTC)"], rows, as_json)


@keys.command()
def revoke(
    context: typer.Context,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="A key's id, as `router keys list` shows it.")],
    actor: Actor = None,
) -> None:
    """Revoke a key, with immediate effect."""
    open_router(context).keys.revoke(key_id, actor=actor)
    echo("Revoked.", err=True)


db = typer.Typer()


@db.command()
def upgrade(context: typer.Context, as_json: Json = False) -> None:
    """Bring the database to this release's schema. Back it up first."""
    from router.admin import database

    done = database.upgrade(home_of(context))
    if as_json:
        echo_json(done)
    elif done.before == done.after:
        echo(f"The database has schema {done.after} already.")
    else:
        echo(
            f"The database had {f'schema {done.before}' if done.before else 'no tables'}, and has schema {done.after}."
        )


def doctor(context: typer.Context, as_json: Json = False) -> None:
    """Check the deployment, and say how to mend each fault.

    It checks the database, keys, policy, limits, network, Vault, models, credentials, identity provider and sources.
    """
    from router.admin.doctor import examine

    findings = examine(home_of(context))
    ok = all(finding.status != "failed" for finding in findings)
    if as_json:
        echo_json({"ok": ok, "findings": findings})
    else:
        for finding in findings:
            echo(f"{finding.status:8} {finding.check:16} {finding.message}")
            if finding.hint:
                echo(f"{'':25} hint: {finding.hint}")
    raise typer.Exit(0 if ok else 1)


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep the simulated providers and the console up until Ctrl-C.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the tour's facts as JSON.")] = False,
) -> None:
    """See the router work against simulated providers. Needs no key, model or network."""
    from router.demo.run import run

    console = serve and _has_server()
    if console:
        # A line for each request would scroll the key off the screen.
        logging.getLogger("router.server.requests").setLevel(logging.WARNING)
    run(serve=serve, console=console, as_json=as_json)


def _has_server() -> bool:
    try:
        _require_server()
    except InvalidSettings as error:
        echo(f"The console is not served. {error.message} {error.hint}", err=True)
        return False
    return True
