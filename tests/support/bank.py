"""A router with APIs of the test's choosing, each served by its own loopback provider."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from router import Caller, Router, RouterError
from router.model.clock import Clock
from tests.support.provider import Provider


class FakeClock(Clock):
    """Moves only when it is told to, or slept on."""

    def __init__(self):
        self.moment = datetime(2031, 3, 4, 12, 0, tzinfo=UTC)
        self.slept = []

    def now(self):
        return self.moment

    def sleep(self, seconds):
        self.slept.append(seconds)
        self.advance(seconds=seconds)

    def advance(self, **units):
        self.moment += timedelta(**units)


def parameter(name, location="query", kind="string", required=False):
    return {"name": name, "in": location, "required": required or location == "path", "schema": {"type": kind}}


def operation(name, *parameters, body=False, **more):
    content = {"requestBody": {"content": {"application/json": {"schema": {"type": "object"}}}}} if body else {}
    responses = {"200": {"description": "OK"}}
    return {"operationId": name, "parameters": list(parameters), "responses": responses, **content, **more}


def spec(paths, **more):
    return {"openapi": "3.0.3", "info": {"title": "Test", "version": "1"}, "paths": paths, **more}


def secured(paths, scheme):
    return spec(paths, security=[{"key": []}], components={"securitySchemes": {"key": scheme}})


QUOTE = {"/quote": {"get": operation("quote", parameter("symbol", required=True), summary="Latest price")}}
PAY = {"/payments": {"post": operation("pay", body=True, summary="Make a payment")}}
PRICE_TICK = {"PriceTick": {"arguments": {"symbol": "{ticker}"}, "result": {"price": "c", "as_of": "t"}}}

EXAMPLES = Path(__file__).parents[2] / "examples" / "policies"
EVERYONE = '@id("everyone") permit (principal, action, resource);'


@contextmanager
def refused(code, *mentions):
    """Expect a RouterError with this code, a hint, and these words in its message or hint."""
    with pytest.raises(RouterError) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert caught.value.hint
    for words in mentions:
        assert words in f"{caught.value} {caught.value.hint}"


class Bank:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.clock = FakeClock()
        self.providers = {}
        self._routers = []

    @property
    def router(self):
        return self._routers[0] if self._routers else self.open()

    @property
    def tools(self):
        return self.toolbox()

    def toolbox(self, agent="advisor", **more):
        return self.router.toolbox(Caller(agent=agent, **more))

    def open(self):
        """Another router on the same home, as a second process would have."""
        self._routers.append(Router.open(self.home, clock=self.clock))
        return self._routers[-1]

    def configure(self, text):
        """Write router.toml. The router is opened again at its next use."""
        self.restart()
        self.write("home/router.toml", text)

    def restart(self):
        while self._routers:
            self._routers.pop().close()

    def write(self, name, content):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def provider(self, name, tls=None):
        if name not in self.providers:
            self.providers[name] = Provider(tls)
        return self.providers[name]

    def source(self, name, document, **manifest):
        """Write a spec, or one made of these paths, with a manifest that points at its provider."""
        self.write(f"apis/{name}/spec.json", document if "info" in document else spec(document))
        server = {} if "origin" in manifest else {"server": self.provider(name).origin}
        return self.write(f"apis/{name}/manifest.yaml", {"name": name, "spec": "spec.json", **server, **manifest})

    def add(self, name, document, **manifest):
        """Onboard it, and return its provider."""
        self.router.onboard(self.source(name, document, **manifest))
        return self.provider(name)

    def prod(self, *policies, settings="", **apis):
        """Serve these Cedar texts or files, and these APIs, in prod. Call it again to replace the rules or add APIs.

        An API is a document, or a pair of a document and its manifest. With no policies, the rules stay as they are.
        """
        if not self.home.exists() or settings:
            self.configure(f'environment = "prod"\n{settings}')
        for name, api in apis.items():
            document, manifest = api if isinstance(api, tuple) else (api, {})
            self.approved(
                self.router.onboard(self.source(name, document, **{"allow_http": True, **manifest}), actor="admin")
            )
        if policies:
            text = "\n".join(one if isinstance(one, str) else one.read_text() for one in policies)
            self.approved(self.router.policy.load(self.write("rules.cedar", text), actor="admin"))

    def approved(self, report):
        if report.proposal:
            self.router.review.approve(report.proposal, actor="reviewer")

    def add_quotes(self, name, document=QUOTE, **manifest):
        """A provider of PriceTick, which reads the price from `c`."""
        return self.add(name, document, operations={"quote": {"provides": PRICE_TICK}}, **manifest)

    def records(self, **filters):
        return list(self.router.audit.records(**filters))

    def close(self):
        self.restart()
        for provider in self.providers.values():
            provider.close()
