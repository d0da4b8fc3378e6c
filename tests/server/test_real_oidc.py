"""Signing in, and bearer tokens, from a real OpenID provider."""

import hashlib
import os
import re
import secrets
import subprocess
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote_plus

import httpx
import pytest

from router import Router
from tests.support.bank import EVERYONE, PAY, refused
from tests.support.server import form_token, serving

INSTALLED = os.environ.get("ROUTER_TEST_OIDC_PROVIDER")
pytestmark = pytest.mark.skipif(not INSTALLED, reason="needs oidc-provider; see .ci/install-oidc-provider")

ATTENDED = '@id("ask-first") forbid (principal, action == Action::"call_unattended", resource);'
AUDIENCE = "api://router"
SECRET = "hush +/:"
PAYMENT = {"name": "payments/pay", "arguments": {"body": {"to": "GB00"}}}


@pytest.fixture
def served(bank):
    command = ["node", Path(__file__).with_name("oidc_provider.cjs")]
    environment = os.environ | {"NODE_PATH": f"{INSTALLED}/node_modules"}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        issuer = node.stdout.readline().strip()
        assert issuer, "The provider did not start."
        bank.clock.moment = datetime.now(UTC)
        settings = f"""[server.oidc]
issuer = "{issuer}"
audience = "{AUDIENCE}"
scopes = ["tools"]
client_id = "console"
client_secret = "file:{bank.write("secret", SECRET)}"
"""
        bank.prod(EVERYONE, ATTENDED, settings=settings, payments=PAY)
        with serving(bank.router) as served:
            print(served.url, file=node.stdin, flush=True)
            assert node.stdout.readline() == "ready\n"
            yield served


@contextmanager
def browser(served):
    with httpx.Client(base_url=served.url, trust_env=False, follow_redirects=True) as client:
        yield client


def log_in(client, page, name):
    """Fill in the provider's login and consent pages, and return the page to which it sends the browser back."""
    for fields in ({"prompt": "login", "login": name, "password": "any"}, {"prompt": "consent"}):
        page = client.post(re.search(r'<form[^>]* action="([^"]+)"', page.raise_for_status().text)[1], data=fields)
    return page


def access_token(served, name, resource=None):
    """Get a token as an MCP client does, knowing only the router's address."""
    challenge = served.http.post("/mcp").headers["WWW-Authenticate"]
    told = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    metadata = served.http.get(told["resource_metadata"]).json()
    verifier = secrets.token_urlsafe(32)
    common = {"client_id": "chat", "redirect_uri": f"{served.url}/chat", "resource": resource or metadata["resource"]}
    query = {
        "response_type": "code",
        "scope": told["scope"],
        "code_challenge": urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    with browser(served) as client:
        issuer = client.get(f"{metadata['authorization_servers'][0]}/.well-known/openid-configuration").json()
        back = log_in(client, client.get(issuer["authorization_endpoint"], params=common | query), name)
        grant = {"grant_type": "authorization_code", "code": back.url.params["code"], "code_verifier": verifier}
        tokens = client.post(issuer["token_endpoint"], data=common | grant, auth=("chat", quote_plus(SECRET)))
    return tokens.json()["access_token"]


def pay_over_mcp(served, token):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "call_api", "arguments": PAYMENT}}
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    return served.http.post("/mcp", json=message, headers=headers)


def approve_in_console(served, name, approval):
    with browser(served) as client:
        page = log_in(client, client.get("/console/sign-in/oidc", params={"next": "/console/review"}), name)
        assert (page.status_code, page.url.path) == (200, "/console/review")
        return client.post(f"/console/review/calls/{approval}", data={"csrf": form_token(page), "verdict": "approve"})


def test_a_payment_asked_for_with_a_token_is_approved_in_the_console_only_by_someone_else(bank, served):
    with Router.connect(served.url, access_token(served, "ann", AUDIENCE)) as remote:
        assert (remote.caller.agent, remote.caller.user) == ("chat", "ann-in-chat")
        with refused("approval_required") as caught:
            remote.toolbox().call_api(**PAYMENT)
        approval = caught.value.approval_id

        own = approve_in_console(served, "ann", approval)
        assert own.status_code == 403 and "Nobody may approve" in own.text
        assert approve_in_console(served, "bob", approval).status_code == 200
        remote.toolbox().resume(approval)

    assert [record.actor for record in bank.records(kind="approval")] == ["ann-in-console", "bob-in-console"]
    assert len(bank.provider("payments").requests) == 1


def test_an_mcp_client_gets_a_token_from_what_the_challenge_says(bank, served):
    assert "approval_required" in pay_over_mcp(served, access_token(served, "ann")).text
    assert [(one.agent, one.user) for one in bank.router.approvals.list()] == [("chat", "ann-in-chat")]
    assert pay_over_mcp(served, access_token(served, "ann", "api://other")).status_code == 401
