"""The command that builds the desktop bundle, and what an installed bundle runs."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from router.admin.desktop_bundle import QUESTIONS, build, variable_for
from router.cli.app import main
from router.cli.output import echo, echo_error
from router.model.errors import InvalidSettings
from router.store.files import replacing


def mcp_bundle(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("router.mcpb"),
    url: Annotated[str | None, typer.Option(help="Offer this as the router's address at install time.")] = None,
) -> None:
    """Build a bundle (.mcpb) that a desktop MCP client installs. It holds no key and nothing from a home."""
    from router.client.connection import checked_url

    if output.suffix != ".mcpb":
        raise typer.BadParameter("clients recognise a bundle by a name that ends in .mcpb", param_hint="--output")
    bundle = build(checked_url(url) if url else "")
    with replacing(output) as file:
        file.write(bundle)
    echo(f"Wrote {output} ({len(bundle) / 1e6:.1f} MB). Open it with a desktop MCP client to install it.")


def start() -> None:
    """Run `router mcp` as the answers that the user gave at install time describe."""
    answers = {name: _answer(name) for name in QUESTIONS}
    try:
        sys.argv[1:] = _arguments(answers["url"], answers["home"])
    except InvalidSettings as error:
        echo_error(error)
        sys.exit(1)
    os.environ["ROUTER_API_KEY"] = answers["key"]
    if answers["ca"]:
        os.environ["SSL_CERT_FILE"] = answers["ca"]
    main()


def _answer(question: str) -> str:
    answer = os.environ.pop(variable_for(question), "").strip()
    # For a field that was left empty, some clients pass the manifest's placeholder itself.
    return "" if answer == f"${{user_config.{question}}}" else answer


def _arguments(url: str, home: str) -> list[str]:
    if bool(url) == bool(home):
        raise InvalidSettings(
            f"The bundle's settings have {'both an address and' if url else 'neither an address nor'} a local home.",
            hint="In the client's settings for this extension, give either an address and a key, or a home.",
        )
    if url:
        return ["mcp", "--url", url]
    # Opening any other folder would make an empty router in it.
    if not (Path(home).expanduser() / "router.toml").is_file():
        raise InvalidSettings(
            f"{home} is not a router's home, since it has no router.toml.",
            hint="Choose the folder that `router onboard` made. By default its name is .router.",
        )
    return ["--home", home, "mcp", "--agent", "desktop"]
