"""`router doctor` over what a deployment has: PostgreSQL and a real Vault."""

import json

import pytest

from tests.support.bank import EVERYONE, QUOTE
from tests.support.vault import PROGRAM, running_vault

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs Vault; see .ci/with-vault")


def test_doctor_tells_each_fault_of_a_real_vault_from_the_others(bank, cli, monkeypatch, tmp_path_factory):
    def doctor():
        status, output, _ = cli("doctor", "--json")
        assert "api-secret" not in output
        found = {one["check"]: one for one in json.loads(output)["findings"]}
        failed = {check: f"{one['message']} {one['hint']}" for check, one in found.items() if one["status"] == "failed"}
        assert status == bool(failed) and found["vault"]["status"] != "skipped"
        return failed

    def log_in(*policies):
        auth = vault.post("auth/token/create", policies=policies)["auth"]
        monkeypatch.setenv("VAULT_TOKEN", auth["client_token"])
        return auth["accessor"]

    with running_vault(tmp_path_factory.mktemp("vault")) as vault:
        vault.post("sys/policies/acl/router", policy='path "secret/data/apis/*" { capabilities = ["read"] }')
        config = {"credential": "vault:secret/apis/quotes#key", "auth": "header:X-Key"}
        accessor = log_in("router")
        settings = f'vault = {{address = "{vault.address}", allow_http = true}}'
        bank.prod(EVERYONE, settings=settings, quotes=(QUOTE, config))
        absent = doctor()
        vault.put("apis/quotes", key="api-secret")
        sound = doctor()
        vault.post("auth/token/revoke-accessor", accessor=accessor)
        revoked = doctor()
        log_in("default")
        forbidden = doctor()
        vault.post("sys/seal")
        sealed = doctor()

    assert sound == {}
    for failed in (absent, forbidden):
        assert list(failed) == ["credentials"] and "It is for quotes" in failed["credentials"]
    assert absent != forbidden
    assert "live token" in revoked["vault"] and "unsealed" in sealed["vault"]
    assert bank.provider("quotes").requests == []
