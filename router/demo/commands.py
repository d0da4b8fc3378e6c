"""Commands to try after the tour, written so that they work when pasted into the same shell."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

_OVERRIDES = ("ROUTER_DATABASE_URL", "ROUTER_ENVIRONMENT")
_QUERY = "SELECT ?api {?api a r:Api; r:delivers fin:PriceTick}"


def next_commands(home: Path, *, serving: bool) -> tuple[str, ...]:
    """A call needs the providers, so without `serving` the last command is the one that starts them."""
    # These variables outrank a home's router.toml, and would send the commands to the user's own database.
    unset = [word for name in _OVERRIDES if os.environ.get(name) for word in ("-u", name)]
    router = [*(["env", *unset] if unset else []), *_program(), "--home", str(home)]
    commands = [
        [*router, "find", "news about Microsoft"],
        [*router, "describe", "finnhub/quote"],
        [*router, "sparql", _QUERY],
        [*router, "audit", "list"],
        [*router, "call", "Holdings", "--args", '{"customer_id": "c42"}']
        if serving
        else [*_program(), "demo", "--serve"],
    ]
    return tuple(shlex.join(command) for command in commands)


def _program() -> list[str]:
    """The shortest name for this installation's command. After `make demo` it is not on the path."""
    script = shutil.which("router", path=sysconfig.get_path("scripts"))
    if script is None:
        return [sys.executable, "-m", "router"]
    if (on_path := shutil.which("router")) and Path(on_path).samefile(script):
        return ["router"]
    if Path.cwd() in Path(script).parent.parents:
        return [str(Path(script).relative_to(Path.cwd()))]
    return [script]
