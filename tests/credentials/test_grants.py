import json

import pytest

from router.types import ApiDraft
from tests.support.bank import EVERYONE, QUOTE, Bank, refused, secured
from tests.support.provider import reply

SPEC = json.dumps(secured(QUOTE, {"type": "apiKey", "in": "header", "name": "X-Key"}))
LOCAL = '[[ingest.grantable]]\ncredential = "env:PROVIDER_{API}_*"\norigin = "http://127.0.0.1:*"\n'


def manifest(server, credential="env:PROVIDER_QUOTES_KEY", name="quotes", **more):
    return json.dumps({"name": name, "server": server, "credential": credential, "allow_http": True, **more})


def request(bank, text):
    return bank.router.submissions.submit(text, SPEC, actor="author", request_grants=True)


def test_a_second_person_grants_a_pair_and_a_new_host_needs_one_again(bank, monkeypatch):
    monkeypatch.setenv("PROVIDER_QUOTES_KEY", "a-secret")
    bank.prod(EVERYONE, settings=LOCAL)
    first, second = bank.provider("first").answers(reply({"c": 7})), bank.provider("second")
    with refused("invalid_spec", "ingest.allow"):
        bank.router.submissions.submit(manifest(first.origin), SPEC, actor="author")

    proposal = request(bank, manifest(first.origin)).proposal
    said = bank.router.review.show(proposal).items[0].changes[0].message
    assert f"`env:PROVIDER_QUOTES_KEY` is sent to `{first.origin}`" in said
    with refused("denied"):
        bank.router.review.approve(proposal, actor="author")
    bank.router.review.approve(proposal, actor="reviewer")
    grant = {"credential": "env:PROVIDER_QUOTES_KEY", "origin": first.origin}
    assert [r.actor for r in bank.records(kind="publish") if r.details.get("grants") == {"quotes": [grant]}] == [
        "reviewer"
    ]

    check = bank.router.submissions.check
    assert check(manifest(first.origin, owner="markets"), SPEC).ok
    assert not check(manifest(first.origin, name="another"), SPEC, request_grants=True).ok
    assert not check(manifest(second.origin), SPEC).ok
    assert request(bank, manifest(second.origin)).proposal
    assert bank.tools.call_api("quotes/quote", {"symbol": "A"}).data == {"c": 7}
    assert not second.requests


def test_the_bounds_are_checked_again_at_approval(bank):
    bank.prod(EVERYONE, settings=LOCAL)
    proposal = request(bank, manifest(bank.provider("quotes").origin)).proposal
    bank.configure('environment = "prod"\n')
    with refused("conflict", "can no longer be granted"):
        bank.router.review.approve(proposal, actor="reviewer")
    with refused("invalid_spec", "ingest.grantable"):
        request(bank, manifest(bank.provider("quotes").origin, "env:QUOTES_KEY"))


def test_an_edit_keeps_following_its_url_and_a_sync_requests_nothing(bank):
    host, first, second = (bank.provider(name) for name in ("specs", "first", "second"))
    bank.prod(EVERYONE, settings=f'[server]\nallowed_spec_urls = ["{host.origin}"]\n{LOCAL}')
    editing = bank.router.editing

    def publish(draft):
        bank.approved(editing.submit(draft, seen=editing.preview(draft).fingerprint, actor="author"))

    host.answers(reply(json.loads(SPEC) | {"servers": [{"url": first.origin}]}))
    publish(ApiDraft(name="quotes", manifest=manifest(None), url=f"{host.origin}/quotes.json"))
    draft = editing.edit("quotes")
    publish(ApiDraft(**vars(draft) | {"manifest": f"{draft.manifest}owner: markets\n"}))
    assert [one.status for one in bank.router.sync(actor="night").sources] == ["unchanged"]
    assert bank.router.manifest("quotes")["owner"] == "markets"

    host.answers(reply(json.loads(SPEC) | {"servers": [{"url": second.origin}]}))
    (synced,) = bank.router.sync(actor="night").sources
    assert synced.status == "failed" and second.origin in synced.message


@pytest.fixture(scope="module")
def bounded(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("grants"))
    bounds = (
        f'[[ingest.grantable]]\ncredential = "{credential}"\norigin = "https://*.bank.invalid"\n'
        for credential in ("env:*", "file:/secrets/{api}/*")
    )
    bank.configure('[agent]\ncredential = "env:MODEL_KEY"\n' + "".join(bounds))
    yield bank.router
    bank.close()


@pytest.mark.parametrize(
    ("credential", "server", "is_grantable"),
    [
        ("env:ANY", "https://api.bank.invalid/v1", True),
        ("file:/secrets/quotes/key", "https://API.bank.invalid:443", True),
        ("env:ANY", "http://api.bank.invalid", False),
        ("env:ANY", "https://api.bank.invalid:8443", False),
        ("env:ANY", "https://api.bank.invalid.other.invalid", False),
        ("env:ANY", "https://other.invalid/x.bank.invalid", False),
        ("file:/secrets/other/key", "https://api.bank.invalid", False),
        ("file:/secrets/quotes/../other/key", "https://api.bank.invalid", False),
        ("env:MODEL_KEY", "https://api.bank.invalid", False),
        ("env:MODEL_{caller.tenant}", "https://api.bank.invalid", False),
        ("env:ROUTER_DATABASE_URL", "https://api.bank.invalid", False),
    ],
)
def test_only_a_pair_within_the_bounds_can_be_requested(bounded, credential, server, is_grantable):
    checked = bounded.submissions.check(manifest(server, credential), SPEC, request_grants=True)
    assert [grant.credential for grant in checked.grants] == [credential] * is_grantable
    assert ["would use" in error.message for error in checked.errors] == [True] * (not is_grantable)
