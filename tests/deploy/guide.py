"""The guides to promotion and backup work as they are written, on PostgreSQL. Run them with .ci/with-postgres."""

import os
import re
import shlex
import subprocess
import uuid
from pathlib import Path

import pytest

from router import Router
from tests.support.bank import PAY, QUOTE, secured
from tests.support.provider import reply
from tests.support.reader import DOCS, Reader
from tests.support.server import serving

KEY = {"type": "apiKey", "in": "header", "name": "X-Key"}
PAYMENT = {"name": "payments/pay", "arguments": {"body": {"amount": 1}}}


def new_database():
    server = os.environ["ROUTER_TEST_POSTGRES"].replace("+psycopg", "")
    name = f"deploy_{uuid.uuid4().hex}"
    subprocess.run(["psql", "--quiet", server, "--command", f"CREATE DATABASE {name}"], check=True)
    return f"{server.rpartition('/')[0]}/{name}"


class Operator(Reader):
    """Also runs programs other than the router, and has a loopback server for each of the vendor's hosts."""

    def __init__(self, bank, monkeypatch, capsys):
        super().__init__(monkeypatch, capsys, None)
        self.bank, self.terminal = bank, monkeypatch

    def read(self, section):
        for language, text in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
            text = re.sub(r"https://(\w+)\.vendor\.example", lambda host: self.bank.provider(host[1]).origin, text)
            text = re.sub(r"(SPEC|NEW)_HASH", lambda _: re.findall(r"\b[0-9a-f]{64}\b", self.hashes)[-1], text)
            if language == "sh":
                for line in text.splitlines():
                    self.run(os.path.expandvars(line))
            elif language == "text":
                self.compare(text)
            else:
                Path(text.split()[1]).write_text(text + ("allow_http: true\n" if language == "yaml" else ""))

    @property
    def hashes(self):
        return " ".join(re.findall(r"has the hash \w+|\w+  tested.json", self.said))

    def run(self, line):
        if line.startswith(("router ", "export ")):
            super().run(line)
        else:
            self.said += subprocess.run(shlex.split(line), check=True, stdout=subprocess.PIPE, text=True).stdout


def pay(token):
    with Router.open() as router, serving(router) as served:
        return served.http.post("/v1/call", json=PAYMENT, headers={"Authorization": f"Bearer {token}"}).status_code


@pytest.fixture
def operator(bank, monkeypatch, capsys):
    monkeypatch.chdir(bank.folder)
    for name in ("STAGING_DB", "PROD_DB", "RESTORED_DB"):
        monkeypatch.setenv(name, new_database())
    return Operator(bank, monkeypatch, capsys)


def test_a_catalog_goes_to_prod_through_a_vendors_change_and_a_restore(bank, operator):
    promotion, rest = (DOCS / "guides/operator/promote.md").read_text().split("## When the vendor")
    sandbox, live = (bank.provider(name).answers(reply({"id": "p1"})) for name in ("sandbox", "api"))
    bank.provider("specs").answers(reply(secured(PAY, KEY)))

    operator.read(promotion)
    token = re.search(r"rk_\S+", operator.said)[0]

    assert pay(token) == 200

    bank.provider("specs").answers(reply(secured(PAY | QUOTE, KEY)))
    operator.read(rest)
    backup = (DOCS / "guides/operator/backup.md").read_text()
    operator.read(re.sub(r"On SQLite.*?```\n\n", "", backup, flags=re.DOTALL))

    assert pay(token) == 200
    with Router.open("restored") as router:
        assert {operation.id for operation in router.operations()} == {"payments/pay", "payments/quote"}
        assert router.review.list() == []
    assert [request.headers["X-Key"] for request in sandbox.requests] == ["sandbox-secret"] * 3
    assert [request.headers["X-Key"] for request in live.requests] == ["live-secret"] * 2
