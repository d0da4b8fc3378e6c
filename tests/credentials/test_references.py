"""References, the requests that go to Vault, and what a manifest from the network may name."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bank import QUOTE, refused, spec
from tests.support.models import ChatEndpoint
from tests.support.provider import hang, reply
from tests.support.secrecy import everything_said

IN_VAULT = "vault:secret/apis/quotes#key"


def as_vault(handler):
    reply({"data": {"data": {"key": "stored-secret"}, "ttl": 0}})(handler)


@pytest.fixture
def vault(bank, authority, monkeypatch):
    """A stand-in, since the open edition has no namespaces, and a real one does not misbehave on request."""
    monkeypatch.setenv("VAULT_TOKEN", "vault-token-1")
    server, ca = bank.provider("vault", authority.server(mutual=False)), bank.write("ca.pem", authority.certificate)
    bank.configure(f'[vault]\naddress = "{server.origin}"\nnamespace = "bank/markets"\nca = "file:{ca}"\n')
    return server.answers(as_vault)


def call(bank, timeout_s=None, **attributes):
    return bank.toolbox(attributes=attributes).call_api("quotes/quote", {"symbol": "A"}, timeout_s=timeout_s)


def test_many_calls_read_a_secret_once_in_its_namespace(bank, vault):
    provider = bank.add("quotes", QUOTE, credential=IN_VAULT, auth="bearer")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: call(bank), range(16)))

    assert {one.headers["Authorization"] for one in provider.requests} == {"Bearer stored-secret"}
    assert [one.path for one in vault.requests] == ["/v1/auth/token/lookup-self", "/v1/secret/data/apis/quotes"]
    assert {one.headers["X-Vault-Namespace"] for one in vault.requests} == {"bank/markets"}


def test_token_in_the_users_home_is_not_used(bank, vault, monkeypatch):
    monkeypatch.delenv("VAULT_TOKEN")
    monkeypatch.setenv("HOME", str(bank.write(".vault-token", "personal-token").parent))
    bank.add("quotes", QUOTE, credential=IN_VAULT, auth="bearer")

    with refused("credential_unavailable", "VAULT_TOKEN"):
        call(bank)

    assert vault.requests == []


@pytest.mark.parametrize("status", [200, 307, 500, 503])
def test_vault_is_neither_followed_nor_quoted(bank, vault, caplog, status):
    other = bank.provider("other")
    vault.answers(reply({"errors": ["vault-token-1"]}, status, {"Location": f"{other.origin}/vault-token-1"}))
    bank.add("quotes", QUOTE, credential=IN_VAULT, auth="bearer")

    with refused("credential_unavailable", "Vault") as caught:
        call(bank)

    assert other.requests == []
    assert "vault-token-1" not in everything_said(bank, caplog, caught.value)


@pytest.mark.slow
def test_silent_vault_is_held_to_the_calls_deadline(bank, vault):
    vault.answers(hang)
    bank.add("quotes", QUOTE, credential=IN_VAULT, auth="bearer")

    with refused("credential_unavailable", "Vault"):
        call(bank, timeout_s=0.5)


def test_models_key_may_be_in_vault(bank, vault):
    with ChatEndpoint("final_answer(1)") as endpoint:
        agent = f'[agent]\nmodel = "m"\nbase_url = "{endpoint.base_url}"\ncredential = "{IN_VAULT}"'
        bank.configure((bank.home / "router.toml").read_text() + agent)
        bank.tools.ask("A question?")

    assert endpoint.requests[0]["authorization"] == "Bearer stored-secret"


def test_vault_must_be_set(bank):
    bank.add("quotes", QUOTE, credential=IN_VAULT, auth="bearer")

    with refused("credential_unavailable", "[vault]"):
        call(bank)


def test_callers_value_stays_in_its_segment(bank, vault):
    bank.add("quotes", QUOTE, credential="vault:secret/consents/{caller.customer}#key", auth="bearer")

    for value in ("..", ".", "a/b", "a\\b", "%2e%2e", "a#key", "a?version=1", "", " ", "a\n", True, ["a"], None):
        with refused("credential_unavailable", "customer"):
            call(bank, customer=value)

    assert vault.requests == []


def test_one_customers_exhausted_token_does_not_stop_another(bank):
    for name in ("ann", "bo"):
        bank.write(f"apis/quotes/tokens/{name}", f"token-of-{name}")
    provider = bank.add("quotes", QUOTE, credential="file:tokens/{caller.customer}", auth="bearer")
    provider.answers(reply({}, 429, {"Retry-After": "600"}), reply())

    for _ in range(2):
        with refused("rate_limited"):
            call(bank, customer="ann")
    call(bank, customer="bo")

    assert [one.headers["Authorization"] for one in provider.requests] == ["Bearer token-of-ann", "Bearer token-of-bo"]


@pytest.mark.parametrize(
    "manifest",
    [
        {"credential": "vault:secret/a"},
        {"credential": "vault:secret/../sys/x#key"},
        {"credential": "vault:secret/{customer}#key"},
        {"credential": "vault:secret/{caller.a}-{caller.b}#key"},
        {"oauth": {"client_id": "c", "client_secret": "pasted-secret"}},
        {"oauth": {"client_id": "c", "client_auth": "private_key_jwt"}},
        {"tls": {"certificate": "env:A", "key": "pasted-secret"}},
        {"tls": {"certificate": "env:A"}},
        {"proxy": "http://user:pasted-secret@127.0.0.1:1"},
        {"signature": {"signer": "os:system"}},
        {"signature": {"key": "env:A", "crit": ["unsent"]}},
    ],
    ids=json.dumps,
)
def test_faulty_manifest_is_refused_by_key(bank, manifest):
    with refused("invalid_spec", next(iter(manifest))) as caught:
        bank.add("quotes", QUOTE, **manifest)

    assert "pasted-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "pairs"),
    [
        ({"tls": {"certificate": "env:C", "key": "env:K"}}, [("env:C", "api"), ("env:K", "api")]),
        ({"tls": {"ca": "file:/ca.pem"}}, [("file:/ca.pem", "api")]),
        ({"signature": {"key": IN_VAULT}}, [(IN_VAULT, "api")]),
        ({"signature": {"signer": "hsm"}}, [("signer:hsm", "api")]),
        ({"proxy": {"url": "OTHER", "user": "u", "password": "env:P"}}, [("proxy", "other"), ("env:P", "other")]),
        ({"oauth": {"client_id": "c", "client_secret": "env:S"}}, [("env:S", "other"), ("env:S", "api")]),
        (
            {"oauth": {"client_id": "c", "token_url": "OTHER", "grant": "token_exchange"}},
            [("subject_token", "other"), ("subject_token", "api")],
        ),
    ],
)
def test_remote_manifest_needs_leave_for_each_thing_and_origin(bank, keys, pairs):
    origins = {name: bank.provider(name).origin for name in ("api", "other")}
    scheme = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": origins["other"], "scopes": {}}}}
    document = spec(QUOTE, components={"securitySchemes": {"client": scheme}})
    manifest = {"name": "quotes", "spec": "spec", "server": origins["api"], "operations": {"quote": keys}}
    files = {"/manifest": json.dumps(manifest).replace("OTHER", origins["other"]), "/spec": document}
    url = bank.provider("site").answers(lambda handler: reply(files[handler.path])(handler)).origin + "/manifest"

    allowed = ""
    for what, where in pairs:
        with refused("invalid_spec", f"{what} with {origins[where]}"):
            bank.router.onboard(url)
        allowed += f'[[ingest.allow]]\ncredential = "{what}"\norigin = "{origins[where]}"\n'
        bank.configure(allowed)

    assert bank.router.onboard(url).apis[0].operations == 1
