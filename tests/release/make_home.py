"""Make a release's fixture from the demo: `python -m tests.release.make_home`. An existing one is never replaced.

Sources are loopback URLs and credentials are `env:` references, so the home names no folder and no provider's key.
"""

import io
import json
import os
import sqlite3
import tarfile
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import yaml

from router import Caller, Router, RouterError
from router.demo.providers import SimulatedProviders
from tests.release import later_state

APIS = ("alphavantage", "corebank", "finnhub")
CALLER = Caller(agent="advisor", user="u17")
PAYMENT = {
    "customerId": "c42",
    "accountId": "a1001",
    "creditorIban": "GB00DEMO00000000001003",
    "amount": "2500.00",
    "currency": "GBP",
}
RULES = """\
@id("everyone") permit (principal, action, resource);

@id("no-restricted-data") forbid (principal, action == Action::"call", resource)
when { resource has classification && resource.classification == "restricted" };

@id("writes-need-a-person") forbid (principal, action == Action::"call_unattended", resource)
when { resource.effect == "write" };
"""
LABEL = "A test fixture. The audit key in keys/ is public and protects nothing: never use this home for real work.\n"


@contextmanager
def published(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def amend(sources, api, **keys):
    file = sources / api / "manifest.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | keys, sort_keys=False))


def set_up(home, sources, providers):
    settings = f'# {LABEL}environment = "prod"\n\n[search]\nmodel = "none"\n'
    for api in APIS:
        variable = f"FIXTURE_{api.upper()}_KEY"
        os.environ[variable] = providers.key(api)
        amend(sources, api, credential=f"env:{variable}", allow_http=True)
        settings += f'\n[[ingest.allow]]\ncredential = "env:{variable}"\norigin = "{providers.origin(api)}"\n'
    home.mkdir()
    (home / "router.toml").write_text(settings + later_state.SETTINGS)
    (home / "FIXTURE.txt").write_text(LABEL)


def fill_catalog(router, sources, url):
    for api in APIS:
        router.review.approve(router.onboard(f"{url}/{api}/manifest.yaml", actor="admin").proposal, actor="reviewer")
    (sources / "rules.cedar").write_text(RULES)
    router.review.approve(router.policy.load(sources / "rules.cedar", actor="admin").proposal, actor="reviewer")
    router.notes.add("finnhub/quote", gloss="What the ticker tape says.", actor="admin")


def make_calls(router, providers):
    tools = router.toolbox(CALLER)
    tools.find("latest price for AAPL")
    quote = tools.call_api("finnhub/quote", {"symbol": "AAPL"})
    providers.throttle("finnhub")
    fallback = tools.call_api("PriceTick", {"ticker": "AAPL"})
    with suppress(RouterError):
        tools.call_api("corebank/listAllAccounts")
    with suppress(RouterError):
        tools.call_api("corebank/createPayment", {"body": PAYMENT})
    (approval,) = router.approvals.list()
    router.approve(approval.id, actor="supervisor", reason="Confirmed by telephone")
    payment = tools.resume(approval.id)
    return {"quote": quote.audit_id, "fallback": fallback.audit_id, "payment": payment.audit_id}


def sync_twice(router, sources):
    """The first change is approved, and the second is left waiting."""
    amend(sources, "finnhub", owner="markets")
    router.sync(actor="scheduler")
    router.review.approve(*(one.id for one in router.review.list()), actor="reviewer")
    amend(sources, "corebank", owner="payments")
    router.sync(actor="scheduler")


def pack(home, archive):
    with closing(sqlite3.connect(home / "router.db")) as database:
        database.execute("VACUUM")
    names = ["FIXTURE.txt", "expected.json", "router.toml", "router.db"]
    for folder in ("keys", "packs", "archive"):
        names += [f"{folder}/{file.name}" for file in sorted((home / folder).iterdir())]
    with tarfile.open(archive, "x:xz") as packed:
        for name in names:
            member, content = tarfile.TarInfo(name), (home / name).read_bytes()
            member.size, member.mode = len(content), 0o600
            packed.addfile(member, io.BytesIO(content))


def unpack(release, folder):
    with tarfile.open(Path(__file__).with_name(f"fixture-home-{release}.tar.xz")) as packed:
        for member in packed:
            file = folder / member.name
            file.parent.mkdir(mode=0o700, exist_ok=True)
            file.touch(mode=member.mode)
            file.write_bytes(packed.extractfile(member).read())
    return folder


def main():
    with tempfile.TemporaryDirectory() as folder, SimulatedProviders() as providers:
        home, sources = Path(folder, "home"), providers.write_sources(Path(folder, "sources"))
        set_up(home, sources, providers)
        later = later_state.archive_and_rotate(home)
        with published(sources) as url, Router.open(home, variables=False) as router:
            fill_catalog(router, sources, url)
            calls = make_calls(router, providers)
            sync_twice(router, sources)
            later |= later_state.add(router, sources, url, providers)
            checkpoint = router.audit.checkpoint()
            expected = later | {
                "made_at": checkpoint.at.isoformat(),
                "calls": calls,
                "operations": sorted(one.id for one in router.operations()),
                "records": [one.id for one in router.audit.records()],
                "public_key": router.audit.public_key(),
            }
        (home / "expected.json").write_text(json.dumps(expected))
        pack(home, Path(__file__).with_name(f"fixture-home-{version('kg-api-router')}.tar.xz"))


if __name__ == "__main__":
    main()
