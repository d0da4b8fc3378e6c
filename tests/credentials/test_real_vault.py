"""Secrets from a real Vault."""

import json
import time
import uuid
from base64 import urlsafe_b64encode

import httpx
import pytest

from router.config.settings import load_settings
from tests.support.bank import QUOTE, refused
from tests.support.keys import Authority, common_name
from tests.support.provider import reply
from tests.support.secrecy import everything_said, form, tokens
from tests.support.vault import PROGRAM, ROOT_TOKEN, running_vault

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs Vault; see .ci/with-vault")


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with running_vault(tmp_path_factory.mktemp("vault")) as running:
        running.post("sys/policies/acl/router", policy='path "secret/data/apis/*" { capabilities = ["read"] }')
        yield running


@pytest.fixture
def configure(bank, vault, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", ROOT_TOKEN)
    vault.put("apis/quotes", key="first-secret")

    def run(credential="vault:secret/apis/quotes#key", **settings):
        lines = [f"{name} = {json.dumps(value)}" for name, value in {"address": vault.address, **settings}.items()]
        bank.configure("\n".join(["[vault]", *lines]))
        return credential and bank.add("quotes", QUOTE, credential=credential, auth="header:X-Key")

    return run


@pytest.fixture
def approle(bank, vault, configure):
    """Log in by an AppRole of the test's own. Returns a function that lists its live tokens."""

    def run(credential="vault:secret/apis/quotes#key", **role):
        mount = f"role-{uuid.uuid4().hex}"
        vault.post(f"sys/auth/{mount}", type="approle")
        vault.post(f"auth/{mount}/role/router", token_policies="router", token_ttl=3600, **role)
        bank.write("secret-id", vault.post(f"auth/{mount}/role/router/secret-id")["data"]["secret_id"])
        role_id = vault.get(f"auth/{mount}/role/router/role-id")["data"]["role_id"]
        configure(credential, login="approle", login_mount=mount, role_id=role_id, secret_id="file:../secret-id")

        def live():
            accessors = vault.get("auth/token/accessors?list=true")["data"]["keys"]
            found = [vault.post("auth/token/lookup-accessor", accessor=one)["data"] for one in accessors]
            return [one for one in found if mount in one["path"]]

        return live

    return run


def key_sent(bank, **caller):
    bank.toolbox(**caller).call_api("quotes/quote", {"symbol": "A"})
    return bank.provider("quotes").requests[-1].headers["X-Key"]


def test_rotated_secret_is_picked_up_when_the_cache_expires(bank, vault, configure):
    configure()
    assert key_sent(bank) == "first-secret"

    vault.put("apis/quotes", key="second-secret")
    assert key_sent(bank) == "first-secret"
    bank.clock.advance(seconds=61)
    assert key_sent(bank) == "second-secret"


def test_rotated_secret_is_picked_up_at_once_after_a_401(bank, vault, configure, caplog):
    configure().answers(reply(), reply({"bad": "first-secret"}, 401), reply())
    key_sent(bank)
    vault.put("apis/quotes", key="second-secret")

    assert key_sent(bank) == "second-secret"
    said = everything_said(bank, caplog)
    assert [one for one in ("first-secret", "second-secret", ROOT_TOKEN) if one in said] == []


def test_each_customer_has_a_token_of_their_own(bank, vault, configure):
    configure("vault:secret/consents/{caller.customer}#token")
    vault.put("consents/auth0|ann", token="anns-token")
    vault.put("consents/42", token="other-token")

    assert key_sent(bank, attributes={"customer": "auth0|ann"}) == "anns-token"
    assert key_sent(bank, attributes={"customer": 42}) == "other-token"
    with refused("credential_unavailable", "HTTP 404", "{caller.customer}") as caught:
        key_sent(bank, attributes={"customer": "no-consent"})
    assert "no-consent" not in str(caught.value.to_dict())


def test_missing_key_and_deleted_secret_are_refused(bank, vault, configure):
    provider = configure("vault:secret/apis/gone#key")
    vault.put("apis/gone", other="value")
    with refused("credential_unavailable", "no text under that key"):
        key_sent(bank)

    vault.put("apis/gone", key="value")
    vault.post("secret/delete/apis/gone", versions=[2])
    with refused("credential_unavailable", "HTTP 404"):
        key_sent(bank)
    assert provider.requests == []


def test_mount_may_hold_slashes(bank, vault, configure):
    vault.post("sys/mounts/teams/markets", type="kv", options={"version": "2"})
    while True:
        try:
            vault.post("teams/markets/data/quotes", data={"key": "team-secret"})
            break
        except httpx.HTTPStatusError as error:
            assert "pgrad" in error.response.text
    configure("vault:teams/markets//quotes#key")

    assert key_sent(bank) == "team-secret"


def test_approle_token_is_renewed_and_replaced_once_revoked(bank, vault, approle):
    live = approle()
    key_sent(bank)
    [first] = live()

    bank.clock.advance(minutes=31)
    key_sent(bank)
    [renewed] = live()
    assert renewed["accessor"] == first["accessor"]
    assert ("last_renewal" in first, "last_renewal" in renewed) == (False, True)

    vault.post("auth/token/revoke-accessor", accessor=first["accessor"])
    bank.clock.advance(minutes=2)
    assert key_sent(bank) == "first-secret"
    assert [one["accessor"] == first["accessor"] for one in live()] == [False]


def test_token_near_its_greatest_age_gives_way_to_a_fresh_login(bank, vault, approle):
    live = approle()
    key_sent(bank)
    role = live()[0]["path"].replace("login", "role/router")
    vault.post(role, token_ttl=600, token_max_ttl=600)

    bank.clock.advance(minutes=31)
    key_sent(bank)

    assert len(live()) == 2


def test_path_outside_the_policy_causes_no_further_login(bank, approle):
    live = approle("vault:secret/elsewhere#key")

    for _ in range(2):
        with refused("credential_unavailable", "HTTP 403", "policy"):
            key_sent(bank)

    assert len(live()) == 1


def test_refused_login_names_the_settings_and_not_the_secret(bank, approle, caplog):
    approle()
    bank.write("secret-id", "wrong-secret-id")

    with refused("credential_unavailable", "approle login", "[vault]") as caught:
        key_sent(bank)

    assert "wrong-secret-id" not in everything_said(bank, caplog, caught.value)


def test_given_token_is_kept_alive_between_calls(bank, vault, configure, monkeypatch):
    given = vault.post("auth/token/create", policies=["router"], period="8s")["auth"]
    configure()
    monkeypatch.setenv("VAULT_TOKEN", given["client_token"])
    key_sent(bank)

    bank.clock.advance(seconds=5)

    # Vault answers 403, which ends the wait, once the token has lapsed.
    while "last_renewal" not in (now := vault.post("auth/token/lookup-accessor", accessor=given["accessor"])["data"]):
        time.sleep(0.1)
    assert now["ttl"] > 0


def test_kubernetes_login(bank, vault, configure):
    account = {"namespace": "bank", "serviceaccount": {"name": "router", "uid": "u1"}}
    user = {"username": "system:serviceaccount:bank:router", "uid": "u1"}
    parts = ({"alg": "RS256"}, {"kubernetes.io": account, "sub": user["username"], "aud": ["vault"]}, "signature")
    jwt = ".".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    review = {"status": {"authenticated": True, "user": user, "audiences": ["vault"]}}
    cluster = bank.provider("cluster").answers(reply(review))
    vault.post("sys/auth/kubernetes", type="kubernetes")
    ca = Authority(bank.folder).certificate
    vault.post(
        "auth/kubernetes/config", kubernetes_host=cluster.origin, kubernetes_ca_cert=ca, disable_local_ca_jwt=True
    )
    bound = {"bound_service_account_names": "router", "bound_service_account_namespaces": "bank"}
    vault.post("auth/kubernetes/role/router", token_policies="router", audience="vault", **bound)
    configure(login="kubernetes", role="router", jwt=f"file:{bank.write('jwt', jwt)}")

    assert key_sent(bank) == "first-secret"
    assert cluster.requests[0].json["spec"]["token"] == jwt


def test_client_secret_and_certificate_come_from_vault_and_may_be_rotated(bank, vault, configure, authority):
    def store(name):
        certificate, key = authority.issue(name)
        vault.put("apis/client", certificate=certificate, key=key, ca=authority.certificate, secret=f"{name}-secret")

    configure(None)
    store("first")
    issuer = bank.provider("issuer", authority.server())
    provider = bank.provider("quotes", authority.server())
    tls = {name: f"vault:secret/apis/client#{name}" for name in ("certificate", "key", "ca")}
    client = {"client_id": "c", "client_secret": "vault:secret/apis/client#secret", "client_auth": "post"}
    bank.add("quotes", QUOTE, tls=tls, oauth=client | {"token_url": issuer.origin})
    refuse = reply({"error": "invalid_client"}, 401)
    issuer.answers(lambda handler: (store("second"), refuse(handler)), tokens())

    key_sent(bank)

    assert [form(one)["client_secret"] for one in issuer.requests] == ["first-secret", "second-secret"]
    assert common_name(provider.requests[0]) == "second"


def test_stale_replica_and_its_doctor_do_not_lock_the_role(bank, approle, cli):
    approle()
    good = (bank.folder / "secret-id").read_text()
    bank.write("secret-id", "stale-secret-id")

    for _ in range(6):
        with refused("credential_unavailable", "HTTP 400", "not sent again"):
            key_sent(bank)
        bank.clock.advance(minutes=2)
        bank.restart()
        assert "not sent again" in cli("doctor")[1]
    bank.write("secret-id", good)

    assert key_sent(bank) == "first-secret"


def test_good_secret_is_tried_again_soon_after_others_locked_the_role(bank, vault, approle):
    approle()
    settings = load_settings(bank.home).vault
    for _ in range(5):
        with pytest.raises(httpx.HTTPStatusError, match="400"):
            vault.post(f"auth/{settings.login_mount}/login", role_id=settings.role_id, secret_id="stale")
    with refused("credential_unavailable", "HTTP 403", "locked"):
        key_sent(bank)

    accessor = vault.get("sys/auth")["data"][f"{settings.login_mount}/"]["accessor"]
    vault.post(f"sys/locked-users/{accessor}/unlock/{settings.role_id}")
    bank.clock.advance(seconds=61)

    assert key_sent(bank) == "first-secret"


def keep_keys_in(bank, vault, monkeypatch, *capabilities):
    path = f"keys-{uuid.uuid4().hex}"
    policy = f'path "secret/data/{path}/*" {{ capabilities = {json.dumps(capabilities)} }}'
    vault.post(f"sys/policies/acl/{path}", policy=policy)
    monkeypatch.setenv("VAULT_TOKEN", vault.post("auth/token/create", policies=[path])["auth"]["client_token"])
    bank.configure(f'keys_vault = "secret/{path}"\nvault.address = "{vault.address}"')


def test_root_keys_are_made_and_rotated_in_vault(bank, vault, cli, monkeypatch):
    keep_keys_in(bank, vault, monkeypatch, "create", "read")
    provider = bank.add("quotes", QUOTE)
    bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})

    rotation = bank.open().audit.rotate_key(retire=True)
    vault.post(rotation.former_root_key.replace("vault:secret", "secret/destroy").removesuffix("#key"), versions=[1])
    bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})
    bank.restart()

    assert len(bank.records(kind="intent", value="AAPL")) == 2 and bank.router.audit.verify().ok
    assert not (bank.home / "keys").exists() and rotation.root_key in cli("doctor", "--json")[1]
    vault.post(rotation.root_key.replace("vault:secret", "secret/destroy").removesuffix("#key"), versions=[1])
    bank.restart()
    with refused("audit_unavailable", "root key", "404"):
        bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})
    assert len(provider.requests) == 2


def test_a_root_key_moves_from_its_file_to_vault(bank, vault, monkeypatch):
    bank.add("quotes", QUOTE)
    bank.tools.call_api("quotes/quote", {"symbol": "AAPL"})
    [file] = (bank.home / "keys").iterdir()
    for capability, words in (("read", "may create"), ("create", "may read")):
        keep_keys_in(bank, vault, monkeypatch, capability)
        with refused("audit_unavailable", words):
            bank.router.audit.rotate_key(retire=True)
    assert bank.records(kind="rotation") == []

    keep_keys_in(bank, vault, monkeypatch, "create", "read")
    assert bank.router.audit.rotate_key(retire=True).former_root_key == str(file)
    bank.restart()
    file.unlink()

    assert bank.records(value="AAPL") and bank.router.audit.verify().ok
