"""`router demo` from start to finish: the tour, its screen, and then the console with sample activity in it."""

import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from router.demo.bare_spec import TOTAL, WORKFLOW, Payment
from router.demo.providers import SimulatedProviders
from router.demo.tour import ARGUMENTS, CAPABILITY, THROTTLED, AuditLine, PolicyOutcome, Tour, ask_to_pay, take_tour
from router.exact import exactjson
from router.facade.router import Router
from router.model.caller import Caller
from router.model.errors import ApprovalRequired, Denied
from router.model.plans import Execution, PlanStep
from router.model.results import Attempt, Candidate


def show(tour: Tour, console: Console) -> None:
    """Print the tour in about 60 lines. All of it is `Text`, so that nothing from a provider is read as markup."""

    def section(title: str, detail: str, rows: Iterable[tuple[Text, ...]] = ()) -> None:
        console.print()
        console.print(Text.assemble((f"{title}  ", "bold"), _text(detail)))
        if rows := list(rows):
            console.print(Padding(_grid(rows), (0, 0, 0, 3), expand=False))

    console.print(
        Text.assemble(
            ("Simulated providers", "bold yellow"),
            f" on loopback, with invented data: {len(tour.apis)} APIs, {tour.operations} operations.",
        )
    )
    section("1. Find", f'"{tour.intent}"', map(_candidate, tour.candidates))
    section(
        "2. Call",
        f"{tour.capability} {exactjson.text(tour.arguments)}: the cheapest provider goes first,"
        f" but {tour.throttled} is throttled",
        map(_attempt, tour.result.attempts),
    )
    section(
        "3. Result",
        f"from the fallback, {tour.result.operation}, in the shape that all providers share",
        [(_text(exactjson.text(tour.result.data), "green"),)],
    )
    section("4. Audit trail", f"call {tour.result.audit_id}", map(_record, tour.audit))
    section("5. Policy", "a denial, and a payment that needs approval", map(_ruling, tour.rulings))
    plan = tour.execution.plan
    section(
        "6. Plan",
        f"{' and '.join(plan.want)} from {exactjson.text(plan.have)}: the last two steps run in parallel",
        (_step(step, tour.execution) for step in plan.steps),
    )
    bare = tour.bare_spec
    section("7. Inference", "the bank again, from its spec alone, with no mapping written", _inferred(bare.manifest))
    section(
        "8. Masking",
        "a model reads a customer, whose name was inferred to be personal",
        [
            (_text("the model sees"), _text(exactjson.text(bare.masked), "yellow")),
            (_text("the user sees"), _text(exactjson.text(bare.unmasked), "green")),
        ],
    )
    section("9. Totals", f"a total of {TOTAL} stops a payment that is split up", map(_payment, bare.split_payments))
    section("10. Workflow", f"{WORKFLOW} pays only if the balance is enough", map(_payment, bare.workflow_runs))
    section(
        "Try next",
        "in another terminal; the providers are up until Ctrl-C"
        if tour.serving
        else "the last keeps the providers up, so that you can make calls",
    )
    for command in tour.next_commands:
        console.print(Text(f"   {command}"), soft_wrap=True)  # A break inside would spoil a paste.
    if tour.console_url:
        section("Console", "sign in with this key, which has every role")
        for line in (tour.console_url, tour.console_key):
            console.print(Text(f"   {line}"), soft_wrap=True)


def _candidate(candidate: Candidate) -> tuple[Text, ...]:
    detail = _text(candidate.why)
    if candidate.alternatives:
        detail = Text.assemble(detail, "\nalternatives: ", _text(", ".join(candidate.alternatives), "cyan"))
    return _text(candidate.operation.id, "cyan"), detail


def _attempt(attempt: Attempt) -> tuple[Text, ...]:
    return (
        _text(attempt.operation, "cyan"),
        _outcome(attempt.outcome),
        _text(attempt.status if attempt.sent else "not sent"),
        _text(attempt.reason),
    )


def _record(line: AuditLine) -> tuple[Text, ...]:
    return (
        _text(line.at.strftime("%H:%M:%S.%f")[:-3] + "Z", "dim"),
        _text(line.kind),
        _text(line.agent and f"agent {line.agent}"),
        _text(line.operation, "cyan"),
        _outcome(line.outcome),
        _text(line.status),
        _text(None if line.latency_ms is None else f"{line.latency_ms:.1f} ms"),
    )


def _ruling(ruling: PolicyOutcome) -> tuple[Text, ...]:
    return _text(ruling.operation, "cyan"), _outcome(ruling.outcome), _text(ruling.detail)


def _step(step: PlanStep, execution: Execution) -> tuple[Text, ...]:
    name = _text(f"└─ {step.name}" if step.after else step.name)
    if not (results := execution.results.get(step.name)):
        return name, _text(step.provider, "cyan"), _outcome("no result")
    data = results[0].data
    record = data[0] if isinstance(data, list) else data
    field, value = next(iter(record.items()))
    shown = _text(f"{field}: {value}", "green")
    shown.truncate(54, overflow="ellipsis")
    return name, _text(results[0].operation, "cyan"), shown


def _inferred(manifest: dict[str, Any]) -> Iterator[tuple[Text, ...]]:
    operations = manifest["operations"]
    found = {
        "capabilities": [name for entry in operations.values() for name in entry.get("provides", ())],
        "paged lists": [address for address, entry in operations.items() if "pagination" in entry],
        "amounts": [address for address, entry in operations.items() if "amount" in entry.get("facts", ())],
        "personal": [path.removeprefix("**.") for path in manifest["personal"]],
    }
    for kind, names in found.items():
        yield _text(kind), _text(", ".join(names), "cyan")


def _payment(payment: Payment) -> tuple[Text, ...]:
    sent = f"sent {', then '.join(payment.sent)}" if payment.sent else "nothing was sent"
    return _text(f"{payment.amount} GBP"), _outcome(payment.outcome), _text(sent)


def _outcome(outcome: str | None) -> Text:
    return _text(outcome, "green" if outcome == "ok" else "yellow")


def _text(value: object, style: str = "") -> Text:
    text = "" if value is None else str(value)
    return Text("".join(letter if letter.isprintable() else " " for letter in text), style)


def _grid(rows: list[tuple[Text, ...]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for _ in rows[0]:
        grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


RUN = "portfolio-review"
_SCHEDULER = "nightly-sync"


@contextmanager
def with_console(tour: Tour, providers: SimulatedProviders) -> Iterator[Tour]:
    """Serve the console, and yield the tour with its address and a key. Needs the server extra."""
    from router.server.running import running

    with Router.open(tour.home, variables=False) as router:
        _review_a_portfolio(router, providers)
        _sync_a_breaking_version(router, Path(tour.home) / "sources" / THROTTLED / "manifest.yaml")
        _, key = router.keys.create("visitor", roles=("agent", "admin", "approver", "auditor"), actor="operator")
        with running(router) as url:
            yield replace(tour, console_url=f"{url}/console/catalog", console_key=key)


def _review_a_portfolio(router: Router, providers: SimulatedProviders) -> None:
    """Make one run with spend, a fallback, a denial and a payment that is left waiting."""
    tools = router.toolbox(Caller(agent="advisor", user="u17"), run_id=RUN)
    tools.find("a customer's holdings")
    for holding in tools.call_api("Holdings", {"customer_id": "c42"}).data:
        tools.call_api("Headlines", {"ticker": holding["ticker"]})
    providers.throttle(THROTTLED)
    tools.call_api(CAPABILITY, ARGUMENTS)
    providers.throttle(THROTTLED, 0)
    with suppress(Denied):
        tools.call_api("corebank/listAllAccounts")
    with suppress(ApprovalRequired):
        ask_to_pay(tools, "4800.00")


def _sync_a_breaking_version(router: Router, manifest_file: Path) -> None:
    """Even in dev, a sync holds a version that loses most of its operations."""
    router.sync(actor=_SCHEDULER)
    manifest = yaml.safe_load(manifest_file.read_bytes())
    spec_file = manifest_file.with_name(manifest["spec"])
    spec = yaml.safe_load(spec_file.read_bytes())
    spec["paths"] = {"/quote": spec["paths"]["/quote"]}
    manifest["operations"] = {"quote": manifest["operations"]["quote"]}
    for file, content in ((spec_file, spec), (manifest_file, manifest)):
        file.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
    router.sync(actor=_SCHEDULER)


def run(*, serve: bool, console: bool, as_json: bool) -> None:
    """Print the tour. With `serve`, return only after Ctrl-C or SIGTERM; that needs the main thread."""
    with SimulatedProviders() as providers, ExitStack() as stack:
        tour = take_tour(providers, serving=serve)
        if console:
            tour = stack.enter_context(with_console(tour, providers))
        stack.enter_context(suppress(KeyboardInterrupt))
        if serve:
            # Before printing: whoever reads the output may send the signal at once.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        if as_json:
            print(exactjson.text(tour, indent=2), flush=True)
        else:
            show(tour, Console())
        while serve:
            time.sleep(0.5)  # Short, as a signal that lands on a server's thread does not end the sleep.
