"""The console over the demo's home, with a day's work in it so that no page is empty."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import yaml

from router.demo.oversight import ask_to_pay
from router.demo.providers import SimulatedProviders
from router.demo.tour import ARGUMENTS, CAPABILITY, THROTTLED, Tour
from router.facade.router import Router
from router.model.caller import Caller
from router.model.errors import ApprovalRequired, Denied

RUN = "portfolio-review"
_SCHEDULER = "nightly-sync"


@contextmanager
def with_console(tour: Tour, providers: SimulatedProviders) -> Iterator[Tour]:
    """The tour, with the console's address and a key. Needs the server extra."""
    from router.server.running import running

    with Router.open(tour.home, variables=False) as router:
        _review_a_portfolio(router, providers)
        _sync_a_breaking_version(router, Path(tour.home) / "sources" / THROTTLED / "manifest.yaml")
        _, key = router.keys.create("visitor", roles=("agent", "admin", "approver", "auditor"), actor="operator")
        with running(router) as url:
            yield replace(tour, console_url=f"{url}/console/catalog", console_key=key)


def _review_a_portfolio(router: Router, providers: SimulatedProviders) -> None:
    """One run, with spend, a fallback, a denial and a payment that is left waiting."""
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
