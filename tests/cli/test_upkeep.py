"""`router doctor`, and restoring an SQLite backup."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.bank import QUOTE, secured, spec
from tests.support.embeddings import knowing
from tests.support.provider import reply

KEYED = secured(QUOTE, {"type": "apiKey", "in": "header", "name": "X-Key"})


@pytest.fixture
def doctor(cli):
    def run():
        status, output, _ = cli("doctor", "--json")
        report = json.loads(output)
        failed = [one for one in report["findings"] if one["status"] == "failed"]
        assert (status, report["ok"]) == (int(bool(failed)), not failed)
        assert all(one["hint"] for one in failed)
        return {one["check"]: f"{one['status']}: {one['message']} {one['hint']}" for one in report["findings"]}

    return run


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.slow
def test_doctor_finds_each_fault_of_a_router_that_was_sound(bank, doctor, cli, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    monkeypatch.setenv("VAULT_TOKEN", "vault-secret")
    vault = bank.provider("vault").answers(reply({"data": {"data": {"key": "api-secret"}}}))
    model, issuer = bank.provider("model").answers(knowing(["price"])), bank.provider("issuer")
    issuer.answers(reply({"issuer": issuer.origin, "jwks_uri": f"{issuer.origin}/keys", "keys": [{"kty": "RSA"}]}))
    bank.configure(f"""
        vault.address = "{vault.origin}"
        search = {{model = "tiny", base_url = "{model.origin}/v1"}}
        server.oidc = {{issuer = "{issuer.origin}", audience = "router"}}
    """)
    provider = bank.add("quotes", KEYED, credential="vault:secret/quotes#key")
    site = bank.provider("site").answers(reply(spec(QUOTE)))
    bank.router.onboard(f"{site.origin}/spec.json", name="remote")
    bank.restart()
    before = files(bank.home)

    sound = doctor()

    assert [check for check, said in sound.items() if not said.startswith("ok")] == ["language model"]
    assert "api-secret" not in str(sound)
    assert files(bank.home) == before

    shutil.rmtree(bank.home / "keys")
    monkeypatch.setenv("ROUTER_AGENT_MODEL", "any")
    monkeypatch.setenv("ROUTER_AGENT_CREDENTIAL", "env:UNSET_MODEL_KEY")
    for server, status in ((vault, 403), (model, 404), (site, 401)):
        server.answers(reply(status=status))
    issuer.answers(reply({"issuer": "another"}))
    wanted = {
        "keys": "Restore",
        "vault": "live token",
        "embedding model": "search.base_url",
        "language model": "UNSET_MODEL_KEY",
        "credentials": "It is for quotes",
        "oidc": "'another'",
        "sources": "HTTP 401",
    }

    broken = doctor()

    for check, words in wanted.items():
        assert broken[check].startswith("failed") and words in broken[check]
    assert "hint: Restore" in cli("doctor")[1]
    assert not (bank.home / "keys").exists()
    assert provider.requests == []


def test_what_only_narrows_the_service_is_a_warning(bank, doctor, monkeypatch):
    bank.add("quotes", KEYED)
    monkeypatch.setenv("ROUTER_SEARCH_MODEL", "nobody/absent")

    found = doctor()

    assert found["embedding model"].startswith("warning") and "router embed" in found["embedding model"]
    assert "failed:" not in str(found)


def test_neither_command_makes_a_home(bank, doctor, cli):
    assert doctor()["database"].startswith("failed: There is no database")
    assert cli("db", "upgrade")[0] == 1
    assert not bank.home.exists()


@pytest.mark.parametrize(("file", "check"), [("router.toml", "settings"), ("router.db", "database")])
def test_doctor_reports_a_ruined_file(bank, doctor, file, check):
    bank.write(f"home/{file}", "this is not what it should be " * 9)

    assert doctor()[check].startswith("failed")


def test_sqlite_backup_of_a_running_router_is_restored(bank, cli):
    bank.add("quotes", QUOTE)
    kept = bank.tools.call_api("quotes/quote", {"symbol": "AAPL"}).audit_id
    checkpoint = bank.router.audit.checkpoint()
    backup = bank.folder / "backup"
    shutil.copytree(bank.home / "keys", backup / "keys")
    shutil.copy(bank.home / "router.toml", backup)
    with (
        closing(sqlite3.connect(bank.home / "router.db")) as live,
        closing(sqlite3.connect(backup / "router.db")) as to,
    ):
        live.backup(to)
    bank.tools.call_api("quotes/quote", {"symbol": "MSFT"})
    later = bank.router.audit.checkpoint()
    bank.restart()

    shutil.rmtree(bank.home)
    shutil.copytree(backup, bank.home)

    assert cli("doctor")[0] == 0
    assert bank.router.audit.verify(checkpoint).ok
    assert not bank.router.audit.verify(later).ok
    assert {record.call_id for record in bank.records(value="AAPL")} == {kept}
    assert (
        bank.tools.call_api(bank.tools.find("latest price").candidates[0].operation.id, {"symbol": "A"}).status == 200
    )
