"""Commands that list and rotate the audit's keys."""

from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.common import Actor, Json, OptionalReason, open_router
from router.cli.output import echo, echo_json, echo_list

if TYPE_CHECKING:
    from router.audit.rotation import Rotation

app = typer.Typer()
"""Its commands join those of `router audit`."""


@app.command()
def rotate_key(
    context: typer.Context,
    retire: Annotated[
        bool, typer.Option("--retire", help="Also replace the root key, re-encrypt, and stop trusting earlier keys.")
    ] = False,
    copied: Annotated[
        bool, typer.Option("--copied", help="Every replica has the new root key's file, or shares the folder.")
    ] = False,
    reason: OptionalReason = None,
    actor: Actor = None,
    as_json: Json = False,
) -> None:
    """Start using new keys, or finish an interrupted rotation.

    Exits with 1 if the new root key waits to be copied, or if a stored value is damaged.
    """
    rotation = open_router(context).audit.rotate_key(retire=retire, copied=copied, reason=reason, actor=actor)
    if as_json:
        echo_json(rotation)
    else:
        for sentence in _sentences(rotation):
            echo(sentence)
    raise typer.Exit(1 if rotation.state == "waiting" or rotation.unreadable else 0)


@app.command("keys")
def list_keys(context: typer.Context, as_json: Json = False) -> None:
    """List the keys that encrypt, authenticate and sign, without their secrets."""
    found = open_router(context).audit.list_keys()
    cells = ((key.purpose, key.id, key.state, f"{key.created_at:%F %T}" if key.created_at else "") for key in found)
    echo_list(found, ["PURPOSE", "ID", "STATE", "CREATED"], cells, as_json)


def _sentences(rotation: "Rotation") -> list[str]:
    hand_over = "Give those who check bundles the output of `router audit public-key` again."
    if rotation.state == "waiting":
        return [
            f"No key has changed yet. Copy {rotation.root_key} to every replica's folder of keys, and back it up.",
            "Then run this again with --retire --copied.",
        ]
    if rotation.state == "rotated":
        return ["New keys are in use, under the same root key. After a leak, add --retire.", hand_over]
    damaged = f"{rotation.unreadable:,} damaged values were left as they are. Run `router audit verify`."
    return [
        *(["An interrupted rotation was resumed."] if rotation.resumed else []),
        f"The earlier keys are retired, and {rotation.reencrypted:,} values were encrypted again.",
        *([damaged] if rotation.unreadable else []),
        f"Back up the new root key now: {rotation.root_key}",
        f"Move the former one out of the router's reach. Only older backups need it: {rotation.former_root_key}",
        hand_over,
    ]
