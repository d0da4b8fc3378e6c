"""The tour: find a price, meet a throttled provider, fall back, read the record, meet policy, and run a plan."""

import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from router.demo.commands import next_commands
from router.demo.oversight import Ruling, govern
from router.demo.providers import SimulatedProviders
from router.facade.router import Router
from router.model.caller import Caller
from router.model.errors import InvalidSettings
from router.model.plans import Execution
from router.model.results import CallResult, Candidate

INTENT = "latest price for AAPL"
CAPABILITY = "PriceTick"
ARGUMENTS = {"ticker": "AAPL"}
THROTTLED = "finnhub"
WANT = ("PriceTick", "Headlines")
HAVE = {"company_name": "Apple"}

_SETTINGS = """\
# Made by `router demo`. Its providers are simulated, and the folder is safe to delete.
environment = "dev"

[search]
model = "none"
"""


@dataclass(frozen=True, kw_only=True)
class AuditLine:
    """The part of an audit record that the tour shows."""

    at: datetime
    kind: str
    agent: str | None
    operation: str | None
    outcome: str | None
    status: int | None
    latency_ms: float | None


@dataclass(frozen=True, kw_only=True)
class Tour:
    """What happened. `router demo --json` prints these fields."""

    simulated: bool = True
    serving: bool
    home: str
    apis: tuple[str, ...]
    operations: int
    intent: str
    candidates: tuple[Candidate, ...]
    capability: str
    arguments: dict[str, Any]
    throttled: str
    result: CallResult
    audit: tuple[AuditLine, ...]
    rulings: tuple[Ruling, ...]
    execution: Execution
    next_commands: tuple[str, ...]
    console_url: str | None = None
    console_key: str | None = None


def take_tour(providers: SimulatedProviders, *, serving: bool) -> Tour:
    """Take the tour in a new home, which is left for the commands that it suggests."""
    home = _new_home()
    with Router.open(home, variables=False) as router:
        router.onboard(providers.write_sources(home / "sources"))
        tools = router.toolbox(Caller(agent="demo"))
        selection = tools.find(INTENT, limit=2)

        providers.throttle(THROTTLED)
        result = tools.call_api(CAPABILITY, ARGUMENTS)
        providers.throttle(THROTTLED, 0)

        rulings = govern(router, tools, home)
        execution = tools.execute(tools.plan(WANT, HAVE))

        operations = list(router.operations())
        audit = tuple(
            AuditLine(
                at=record.at,
                kind=record.kind,
                agent=record.agent,
                operation=record.operation,
                outcome=record.outcome,
                status=record.status,
                latency_ms=record.latency_ms,
            )
            for record in router.audit.records(call_id=result.audit_id)
        )
    return Tour(
        serving=serving,
        home=str(home),
        apis=tuple(sorted({operation.api for operation in operations})),
        operations=len(operations),
        intent=INTENT,
        candidates=selection.candidates,
        capability=CAPABILITY,
        arguments=dict(ARGUMENTS),
        throttled=THROTTLED,
        result=result,
        audit=audit,
        rulings=rulings,
        execution=execution,
        next_commands=next_commands(home, serving=serving),
    )


def _new_home() -> Path:
    """One for each run, since its manifests hold that run's ports."""
    try:
        home = Path(tempfile.mkdtemp(prefix="router-demo-"))
        (home / "router.toml").write_text(_SETTINGS, encoding="utf-8")
    except OSError as error:
        raise InvalidSettings(
            f"The demo's home cannot be made: {error.strerror}.",
            hint="Set TMPDIR to a folder that you can write to.",
        ) from None
    return home
