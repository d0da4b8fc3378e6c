"""`router demo` from start to finish: the tour, and then the console with sample activity in it."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import yaml
from rich.console import Console

from router.demo.providers import SimulatedProviders
from router.demo.screen import show
from router.demo.tour import ARGUMENTS, CAPABILITY, THROTTLED, Tour, ask_to_pay, take_tour
from router.exact import exactjson
from router.facade.router import Router
from router.model.caller import Caller
from router.model.errors import ApprovalRequired, Denied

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
