"""A refused secret is not sent again until it changes or a pause has passed."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bank import QUOTE, refused
from tests.support.provider import reply
from tests.support.secrecy import everything_said, tokens


def quote(bank, **caller):
    return bank.toolbox(**caller).call_api("quotes/quote", {"symbol": "A"})


def fails(bank, *mentions, **caller):
    with refused("credential_unavailable", *mentions) as caught:
        quote(bank, **caller)
    return caught.value


@pytest.fixture
def vault(bank, monkeypatch):
    monkeypatch.setenv("SECRET_ID", "stale-secret")
    server = bank.provider("vault").answers(reply(status=400))
    bank.configure(f'vault = {{address="{server.origin}", login="approle", role_id="r", secret_id="env:SECRET_ID"}}')
    bank.add("quotes", QUOTE, credential="vault:secret/quotes#key", auth="bearer")
    return server


@pytest.mark.parametrize(("status", "pause_s"), [(400, 3600), (403, 60)])
def test_refused_vault_login_is_sent_once_for_each_pause(bank, vault, status, pause_s):
    vault.answers(reply(status=status))
    fails(bank)
    bank.clock.advance(seconds=pause_s - 1)
    fails(bank, f"HTTP {status}", "not sent again")
    assert len(vault.requests) == 1

    bank.clock.advance(seconds=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fails, [bank] * 8))

    assert len(vault.requests) == 2


def test_refusal_outlives_the_process_and_ends_with_a_new_secret(bank, vault, cli, caplog, monkeypatch):
    assert "stale-secret" not in everything_said(bank, caplog, fails(bank))
    fails(bank)
    assert cli("doctor")[0] == 1
    assert len(vault.requests) == 1

    monkeypatch.setenv("SECRET_ID", "another-secret")
    fails(bank)

    assert [request.json["secret_id"] for request in vault.requests] == ["stale-secret", "another-secret"]


def test_doctor_logs_in_once_however_often_it_runs(vault, cli):
    assert [cli("doctor")[0] for _ in range(3)] == [1, 1, 1]
    assert len(vault.requests) == 1


def test_operator_can_end_the_pause_and_a_damaged_note_is_passed_over(bank, vault):
    fails(bank, "cache/refused-logins")
    shutil.rmtree(bank.home / "cache/refused-logins")
    bank.restart()
    fails(bank)
    [note] = (bank.home / "cache/refused-logins").iterdir()
    note.write_text("damaged")
    bank.restart()
    fails(bank)

    assert len(vault.requests) == 3


def test_sealed_vault_is_asked_again_at_once(bank, vault):
    vault.answers(reply(status=503))
    fails(bank)
    fails(bank)

    assert len(vault.requests) == 2


def test_given_token_that_has_expired_is_not_offered_for_renewal_again_and_again(bank, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "given-token")
    alive = reply({"data": {"ttl": 800, "renewable": True, "data": {"key": "api-secret"}}})
    vault = bank.provider("vault").answers(alive, alive, reply(status=403))
    bank.configure(f'vault.address = "{vault.origin}"')
    bank.add("quotes", QUOTE, credential="vault:secret/quotes#key", auth="bearer")
    quote(bank)

    for _ in range(4):
        bank.clock.advance(seconds=801)
        fails(bank)

    assert sum("renew" in request.path for request in vault.requests) == 1


def add_client(bank, monkeypatch, *answers, **more):
    monkeypatch.setenv("CLIENT_SECRET", "stale-secret")
    issuer = bank.provider("issuer").answers(*answers)
    client = {"client_id": "c", "client_secret": "env:CLIENT_SECRET", "token_url": issuer.origin}
    bank.add("quotes", QUOTE, oauth=client | more)
    return issuer


@pytest.mark.parametrize("refusal", [reply({"error": "invalid_client"}, 400), reply(status=401)])
def test_refused_client_secret_waits_for_a_pause_or_a_change(bank, monkeypatch, refusal):
    issuer = add_client(bank, monkeypatch, refusal, refusal, tokens())
    fails(bank)
    fails(bank, "not sent again")
    assert len(issuer.requests) == 1

    bank.clock.advance(minutes=6)
    fails(bank)
    monkeypatch.setenv("CLIENT_SECRET", "new-secret")

    assert quote(bank).status == 200
    assert len(issuer.requests) == 3


@pytest.mark.parametrize("refusal", [reply({"error": "invalid_grant"}, 400), reply(status=401)])
def test_one_users_refused_token_does_not_stop_another(bank, monkeypatch, refusal):
    add_client(bank, monkeypatch, refusal, tokens(), grant="token_exchange")
    fails(bank, user="ann", subject_token="expired-token")

    assert quote(bank, user="bo", subject_token="good-token").status == 200
