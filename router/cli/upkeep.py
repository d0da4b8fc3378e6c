"""Commands that work on a router which cannot be opened."""

from pathlib import Path

import typer

from router.cli.common import Json
from router.cli.output import say, say_json
from router.config.settings import default_home

db = typer.Typer(help="Keep the database.", no_args_is_help=True)


@db.command()
def upgrade(context: typer.Context, as_json: Json = False) -> None:
    """Bring the database to this release's schema. Back it up first."""
    from router.admin import upgrading

    done = upgrading.upgrade(_home(context))
    if as_json:
        say_json(done)
    elif done.before == done.after:
        say(f"The database has schema {done.after} already.")
    else:
        say(f"The database had {f'schema {done.before}' if done.before else 'no tables'}, and has schema {done.after}.")


def doctor(context: typer.Context, as_json: Json = False) -> None:
    """Check the database, keys, Vault, models, credentials, identity provider and sources, and say how to mend each."""
    from router.admin.doctor import examine

    findings = examine(_home(context))
    ok = all(one.status != "failed" for one in findings)
    if as_json:
        say_json({"ok": ok, "findings": findings})
    else:
        for one in findings:
            say(f"{one.status:8} {one.check:16} {one.message}")
            if one.hint:
                say(f"{'':25} hint: {one.hint}")
    raise typer.Exit(0 if ok else 1)


def _home(context: typer.Context) -> Path:
    return Path(context.obj or default_home()).expanduser().absolute()
