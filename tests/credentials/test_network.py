"""The deployment's own authority and proxy, over real TLS and a real proxy on loopback."""

import json
import shutil
import subprocess
from base64 import b64encode

import huggingface_hub
import pytest
from huggingface_hub.utils._http import default_client_factory

from router.client.connection import ServerConnection
from router.config.access import NetworkSettings
from router.transport import Channel, Network
from tests.agent.test_stop import saying
from tests.credentials.test_channels import TlsTunnel
from tests.search.test_embedders import serving, tiny
from tests.support.bank import QUOTE, refused, spec
from tests.support.embeddings import knowing
from tests.support.keys import Authority
from tests.support.models import turn
from tests.support.provider import reply
from tests.support.secrecy import Tunnel, everything_said, tokens

pytestmark = pytest.mark.slow

LOGIN = f"Proxy-Authorization: Basic {b64encode(b'router:proxy-secret').decode()}"


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Without the machine's authorities, and with Hugging Face's process-wide client put back afterwards."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    yield
    huggingface_hub.set_client_factory(default_client_factory)


@pytest.fixture
def server(bank, authority):
    """A server whose certificate is from the bank's own authority."""
    bank.write("home/ca.pem", authority.certificate)
    return bank.provider("quotes", authority.server(mutual=False))


@pytest.fixture
def proxy(request, server, authority, monkeypatch):
    monkeypatch.setenv("PROXY_PASSWORD", "proxy-secret")
    over_tls = getattr(request, "param", "http") == "https"
    with TlsTunnel(server, authority.server()) if over_tls else Tunnel(server) as tunnel:
        yield tunnel


def configure(bank, proxy, more="", **changes):
    login = {"proxy_user": "router", "proxy_password": "env:PROXY_PASSWORD"}
    keys = {"ca": "file:ca.pem", "proxy": proxy.url, "no_proxy": [], **login, **changes}
    bank.configure("\n".join([more, "[network]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]))


def quote(bank):
    return bank.tools.call_api("quotes/quote", {"symbol": "A"})


def assert_proxied(proxy, server):
    assert proxy.heads and all(LOGIN in head for head in proxy.heads)
    assert server.requests and not any(request.headers["Proxy-Authorization"] for request in server.requests)


@pytest.mark.parametrize("proxy", ["http", "https"], indirect=True)
def test_provider_token_endpoint_and_vault_use_it(bank, server, proxy, monkeypatch, caplog):
    monkeypatch.setenv("VAULT_TOKEN", "vault-token")
    secret = reply({"data": {"data": {"key": "client-secret"}}})
    server.answers(secret, secret, tokens(), reply({"echo": "proxy-secret"}))
    configure(bank, proxy, f'vault.address = "{server.origin}"')
    bank.add("quotes", QUOTE, oauth={"client_id": "c", "client_secret": "vault:kv/q#key", "token_url": server.origin})

    result = quote(bank)

    assert_proxied(proxy, server)
    assert len(proxy.heads) == 3
    assert "proxy-secret" not in everything_said(bank, caplog, result)


def test_spec_fetching_uses_it(bank, server, proxy):
    configure(bank, proxy)
    server.answers(reply(spec(QUOTE)))

    bank.router.onboard(f"{server.origin}/spec.json", name="quotes")

    assert_proxied(proxy, server)


def test_webhook_uses_it(bank, server, proxy):
    configure(bank, proxy, f'webhook.url = "{server.origin}/events"')

    bank.add("quotes", QUOTE)
    bank.router.sync()
    bank.restart()

    assert_proxied(proxy, server)


def test_doctor_reaches_the_identity_provider_with_it(bank, server, proxy, cli):
    server.answers(reply({"issuer": server.origin, "jwks_uri": f"{server.origin}/keys", "keys": [{"kty": "RSA"}]}))
    configure(bank, proxy, f'server.oidc = {{issuer = "{server.origin}", audience = "router"}}')

    assert "publishes 1 key(s)" in cli("doctor", "--json")[1]
    assert_proxied(proxy, server)


def test_embeddings_endpoint_uses_it(bank, server, proxy, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    configure(bank, proxy, f'search = {{model = "tiny", base_url = "{server.answers(knowing()).origin}"}}')

    bank.add("quotes", QUOTE)

    assert_proxied(proxy, server)


def test_model_download_uses_it(bank, server, proxy, monkeypatch):
    monkeypatch.setenv("ROUTER_SEARCH_MODEL", "acme/tiny")
    monkeypatch.setenv("HF_ENDPOINT", server.answers(serving(tiny())).origin)
    monkeypatch.setenv("HF_HUB_CACHE", str(bank.folder / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    configure(bank, proxy)

    bank.add("quotes", QUOTE)

    assert bank.tools.find("price").ranker == "hybrid (acme/tiny)"
    assert len(proxy.heads) == len(server.requests)


@pytest.mark.parametrize(("library", "proxy"), [("openai", "https"), ("huggingface", "http")], indirect=["proxy"])
def test_language_model_uses_it(bank, server, proxy, library):
    server.answers(saying(turn("final_answer(42)")))
    configure(bank, proxy, f'agent = {{provider = "{library}", model = "m", base_url = "{server.origin}/v1"}}')

    assert [bank.tools.ask("Six times seven?").answer for _ in range(2)] == [42, 42]
    assert_proxied(proxy, server)

    proxy.answer = b"HTTP/1.1 407 No\r\n\r\n"
    with refused("agent_failed"):
        bank.tools.ask("Six times seven?")
    with refused("agent_failed", "proxy refused its password"):
        bank.tools.ask("Six times seven?")
    assert len(proxy.heads) == 3


@pytest.mark.parametrize(
    ("settings", "manifest", "is_proxied"),
    [
        ({"no_proxy": ["127.0.0.0/8"]}, {}, False),
        ({}, {"proxy": "none"}, False),
        ({}, {"operations": {"quote": {"proxy": "none"}}}, False),
        ({}, {"proxy": {"url": {"prod": "http://127.0.0.1:1"}}}, True),
    ],
)
def test_host_or_manifest_may_bypass_the_proxy(bank, proxy, settings, manifest, is_proxied):
    configure(bank, proxy, **settings)
    bank.add("quotes", QUOTE, **manifest)
    bank.restart()

    assert (quote(bank).status, bool(proxy.heads)) == (200, is_proxied)


def test_manifests_own_proxy_is_not_given_the_deployments_login(bank, server, proxy):
    configure(bank, proxy)
    with Tunnel(server) as own:
        bank.add("quotes", QUOTE, proxy=own.url)
        quote(bank)

    assert proxy.heads == []
    assert ["Proxy-Authorization" in head for head in own.heads] == [False]


@pytest.mark.parametrize(
    ("url", "is_proxied"),
    [
        ("https://Vault.Bank.example.:8200/v1", False),
        ("https://bank.example", False),
        ("https://notbank.example", True),
        ("https://bank.example.other.example", True),
        ("https://192.0.2.7", False),
        ("https://198.51.100.7", True),
        ("http://localhost:8200", False),
    ],
)
def test_which_hosts_bypass_the_proxy(url, is_proxied):
    """Only the route is chosen here. Nothing is sent."""
    network = Network(NetworkSettings(proxy="http://proxy.example", no_proxy=["*.bank.example", "192.0.2.0/24"]))

    assert bool(network.complete(Channel(), url).proxy) == is_proxied


def test_refused_proxy_password_is_sent_once_until_it_changes(bank, proxy, monkeypatch):
    configure(bank, proxy)
    bank.add("quotes", QUOTE)
    accept, proxy.answer = proxy.answer, b"HTTP/1.1 407 No\r\n\r\n"

    with refused("upstream_failed", "407"):
        quote(bank)
    for _ in range(2):
        with refused("credential_unavailable", "407", "not sent again"):
            quote(bank)
    assert len(proxy.heads) == 1

    proxy.answer = accept
    monkeypatch.setenv("PROXY_PASSWORD", "new-secret")
    assert quote(bank).status == 200


def test_manifests_own_ca_is_not_widened_unless_it_says_so(bank, server):
    bank.configure('network.ca = "file:ca.pem"')
    bank.write("apis/quotes/pinned.pem", Authority(bank.folder, "Other CA").certificate)
    bank.add("quotes", QUOTE, tls={"ca": "file:pinned.pem"})
    with refused("upstream_failed", "CERTIFICATE_VERIFY_FAILED"):
        quote(bank)

    bank.add("quotes", QUOTE, tls={"ca": "file:pinned.pem", "public_roots": True})

    assert quote(bank).status == 200


def test_unusable_ca_is_named_and_a_mended_one_needs_no_restart(bank, server, authority, cli):
    bank.configure('network.ca = "file:ca.pem"')
    bank.add("quotes", QUOTE)
    bank.write("home/ca.pem", "not a certificate")
    with refused("upstream_failed", "`ca` under [network]"):
        quote(bank)
    assert cli("doctor")[0] == 1
    (bank.home / "ca.pem").unlink()
    with refused("credential_unavailable", "ca.pem"):
        quote(bank)

    bank.write("home/ca.pem", authority.certificate)

    assert quote(bank).status == 200


def test_ssl_cert_file_is_honoured_by_the_router_and_the_remote_client(bank, server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(bank.home / "ca.pem"))
    bank.add("quotes", QUOTE)
    client = ServerConnection(server.origin, "token", None, 10)

    assert quote(bank).status == 200
    assert client.request("me", dict, None, {}) == {}
    client.close()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs `openssl rehash`")
def test_ssl_cert_dir_is_honoured(bank, server, authority, monkeypatch):
    folder = bank.write("authorities/bank.pem", authority.certificate).parent
    subprocess.run(["openssl", "rehash", folder], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    bank.add("quotes", QUOTE)

    assert quote(bank).status == 200


def test_stale_ssl_cert_file_is_only_a_warning(bank, server, monkeypatch, cli):
    monkeypatch.setenv("SSL_CERT_FILE", str(bank.folder / "gone.pem"))
    bank.configure('network.ca = "file:ca.pem"')
    bank.add("quotes", QUOTE)

    assert quote(bank).status == 200
    status, output, _ = cli("doctor", "--json")
    assert status == 0 and "SSL_CERT_FILE is ignored" in output


@pytest.mark.parametrize(
    ("line", "mentions"),
    [
        ('proxy = "http://me:hunter2@proxy.example"', "no user, password"),
        ('proxy_password = "hunter2"', "never the secret"),
        ('proxy_user = "me"', "go together"),
        ('no_proxy = ["a.example,b.example"]', "one host name"),
    ],
)
def test_mistaken_setting_is_named_and_not_quoted(bank, line, mentions):
    bank.configure(f"[network]\n{line}")

    with refused("invalid_settings", mentions) as caught:
        bank.open()

    assert "hunter2" not in str(caught.value)
