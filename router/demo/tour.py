"""The tour: find a price, fall back from a throttled provider, read the record, apply a policy, and run a plan."""

import os
import shlex
import shutil
import sys
import sysconfig
import tempfile
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from router.demo.bare_spec import PAYMENT, BareSpecTour, tour_a_bare_spec
from router.demo.providers import SimulatedProviders
from router.facade.router import Router
from router.facade.toolbox import Toolbox
from router.model.caller import Caller
from router.model.errors import ApprovalRequired, Denied, InvalidSettings
from router.model.plans import Execution
from router.model.results import CallResult, Candidate

_RULES = """\
@id("everyone")
permit (principal, action, resource);

@id("no-restricted-data")
forbid (principal, action == Action::"call", resource)
when { resource has classification && resource.classification == "restricted" };

@id("over-1000-GBP")
forbid (principal, action == Action::"call_unattended", resource)
when { resource.effect == "write" }
unless {
    context.facts has amount &&
    context.facts.amount.currency == "GBP" &&
    context.facts.amount.value.greaterThan(decimal("0.0")) &&
    context.facts.amount.value.lessThanOrEqual(decimal("1000.0"))
};
"""
_BULK, _PAY, _SUPERVISOR = "corebank/listAllAccounts", "corebank/createPayment", "supervisor"
_LARGE_AMOUNT = "2500.00"


@dataclass(frozen=True, kw_only=True)
class PolicyOutcome:
    """What the policy did with one of the tour's calls."""

    operation: str
    outcome: str
    detail: str


def ask_to_pay(tools: Toolbox, amount: str) -> None:
    tools.call_api(_PAY, {"body": PAYMENT | {"amount": amount}})


def _demonstrate_policy(router: Router, tools: Toolbox, home: Path) -> tuple[PolicyOutcome, ...]:
    """Load the rules, which stay in the home to be read and changed, and make calls that they stop."""
    file = home / "demo.cedar"
    file.write_text(_RULES, encoding="utf-8")
    router.policy.load(file)
    rulings = []
    try:
        tools.call_api(_BULK)
    except Denied as error:
        rulings.append(
            PolicyOutcome(operation=_BULK, outcome=error.code, detail=f"by the rule {', '.join(error.rules)}")
        )
    try:
        ask_to_pay(tools, _LARGE_AMOUNT)
    except ApprovalRequired as error:
        asked = f"{_LARGE_AMOUNT} {PAYMENT['currency']} waits for a person; nothing was sent"
        rulings.append(PolicyOutcome(operation=_PAY, outcome=error.code, detail=asked))
        router.approve(error.approval_id, actor=_SUPERVISOR)
        paid = tools.resume(error.approval_id).data
        detail = f"approved by {_SUPERVISOR} and resumed: {paid['paymentId']} is {paid['status']}"
        rulings.append(PolicyOutcome(operation=_PAY, outcome="ok", detail=detail))
    return tuple(rulings)


_OVERRIDES = ("ROUTER_DATABASE_URL", "ROUTER_ENVIRONMENT")
_QUERY = "SELECT ?api {?api a r:Api; r:delivers fin:PriceTick}"


def next_commands(home: Path, *, serving: bool) -> tuple[str, ...]:
    """Return commands to paste after the tour. Calls need the providers, so without `serving` the last starts them."""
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
    rulings: tuple[PolicyOutcome, ...]
    execution: Execution
    bare_spec: BareSpecTour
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

        rulings = _demonstrate_policy(router, tools, home)
        execution = tools.execute(tools.plan(WANT, HAVE))

        operations = list(router.operations())
        audit = tuple(
            AuditLine(**{field.name: getattr(record, field.name) for field in fields(AuditLine)})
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
        bare_spec=tour_a_bare_spec(_new_home(within=home), home / "sources" / "corebank"),
        next_commands=next_commands(home, serving=serving),
    )


def _new_home(within: Path | None = None) -> Path:
    """Create a home for this run alone, since its manifests hold this run's ports."""
    try:
        home = Path(tempfile.mkdtemp(prefix="router-demo-", dir=within))
        (home / "router.toml").write_text(_SETTINGS, encoding="utf-8")
    except OSError as error:
        raise InvalidSettings(
            f"The demo's home cannot be made: {error.strerror}.", hint="Set TMPDIR to a folder that you can write to."
        ) from None
    return home
