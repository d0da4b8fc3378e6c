"""Postman collections are onboarded and called like specs, and none of their secrets is kept."""

import copy
import json
import random
from contextlib import suppress

import pytest

from router.errors import InvalidSpec
from router.formats.postman import convert
from tests.support.bank import refused
from tests.support.provider import reply


def collection(*items, version="2.1", **more):
    schema = f"https://schema.getpostman.com/json/collection/v{version}.0/collection.json"
    return {"info": {"name": "Cards", "schema": schema}, "item": list(items), **more}


def item(name, url, method="GET", *, replies=(), **request):
    saved = [{"code": 200, "body": json.dumps(body)} for body in replies]
    return {"name": name, "request": {"method": method, "url": url, **request}, "response": saved}


def raw(text):
    return {"mode": "raw", "raw": text, "options": {"raw": {"language": "json"}}}


CARD_URL = {"host": ["{{base}}"], "path": ["cards", ":card"], "query": [{"key": "limit", "value": "5"}]}
SCRIPT = [{"listen": "prerequest", "script": {"exec": ["pm.variables.set('token', 'hidden1script')"]}}]
AUTH = {
    "2.0": {"type": "apikey", "apikey": {"key": "X-Card-Key", "value": "hiddenkey"}},
    "2.1": {
        "type": "apikey",
        "apikey": [{"key": "key", "value": "X-Card-Key"}, {"key": "value", "value": "hiddenkey"}],
    },
}


def cards(base, version="2.1", card=None):
    card = card or {"balance": 10, "opened": "2031-01-02"}
    return collection(
        {"name": "Reading", "item": [item("Get a card", CARD_URL, replies=[card])]},
        item("Top up", "{{base}}/cards/{{card}}/loads", "POST", body=raw('{"amount": 5, // pounds\n"ref": {{ref}}}')),
        item("Top up later", "{{base}}/cards/12345678/loads", "POST", body=raw('{"on": "2031-01-02"}')),
        version=version,
        auth=AUTH[version],
        event=SCRIPT,
        variable=[{"key": "base", "value": "{{host}}/v1"}, {"key": "host", "value": base}],
    )


@pytest.mark.parametrize("version", ["2.0", "2.1"])
def test_a_collection_is_found_described_and_called_with_the_manifests_key(bank, monkeypatch, version):
    monkeypatch.setenv("CARD_KEY", "the-real-key")
    provider = bank.provider("cards")
    provider.answers(reply({"balance": 3}))
    bank.write("cards.json", cards(provider.origin, version))

    report = bank.router.onboard(bank.write("m.yaml", "name: cards\nspec: cards.json\ncredential: env:CARD_KEY"))
    result = bank.tools.call_api("cards/getACard", {"card": "c1", "limit": 2})
    [load] = [one.id for one in bank.router.operations("cards") if one.effect == "write"]
    bank.tools.call_api(load, {"card": "c1", "body": {"amount": 2.5, "ref": "r"}})

    assert report.apis[0].operations == 2
    assert any("scripts (1) are ignored" in warning for warning in report.apis[0].warnings)
    assert result.data == {"balance": 3}
    read, write = provider.requests
    assert (read.path, read.query, read.headers["x-card-key"]) == ("/v1/cards/c1", {"limit": "2"}, "the-real-key")
    assert (write.path, write.json) == ("/v1/cards/c1/loads", {"amount": 2.5, "ref": "r"})
    assert "opened" in bank.tools.describe("cards/getACard").text
    assert all(field in bank.tools.describe(load).text for field in ("amount", "ref", "on"))
    with refused("invalid_arguments", "amount"):
        bank.tools.call_api(load, {"card": "c1", "body": {"amount": "five"}})


def with_secrets():
    return collection(
        item(
            "Log in as hiddenpass",
            "https://user:hiddenurl@cards.example/login/hiddenpass?api_key=hiddenquery&note=hiddenvalue",
            "POST",
            auth={"type": "basic", "basic": [{"key": "password", "value": "{{plain}}"}]},
            header=[{"key": "X-Odd", "value": "hiddenheader"}, {"key": "Cookie", "value": "s=hiddencookie"}],
            body={"mode": "urlencoded", "urlencoded": [{"key": "pin", "value": "hiddenform"}]},
            description="Use hiddenkey, or password: hiddenprose, or `Bearer hidden.7jwt`.",
            replies=[{"access_token": "hiddenreply", "hidden4Fa9Qz81LmN27xYt0": 1}],
        ),
        item("Hook", "https://cards.example/hooks/hidden4Fa9Qz81LmN27xYt0", "POST", body=raw('{"a": "hiddenbody"}')),
        item("Bot", "{{bot}}/send", header="Authorization: Bearer hiddentext\n"),
        item("Old", "https://cards.example/old/{{other}}", description="It was hiddenvariable."),
        auth=AUTH["2.1"],
        event=SCRIPT,
        variable=[
            {"key": "plain", "value": "hiddenpass"},
            {"key": "bot", "value": "https://bots.example/{{other}}"},
            {"key": "other", "value": "hiddenvariable", "type": "secret"},
        ],
    )


@pytest.mark.slow
def test_no_secret_of_a_collection_is_stored_or_drafted(bank):
    file, router = bank.write("Card API.postman_collection.json", with_secrets()), bank.router

    said = [router.onboard(file), router.draft(file), router.lint(file), router.sync()]
    said += [router.submissions.draft(file.read_text(), name="sent")]
    said += [router.submissions.submit(spec_text=file.read_text(), name="sent")]
    said += [bank.tools.describe(one.id).text for one in router.operations()]
    versions = router._services.catalog.versions
    said += [versions.spec(router._services.catalog.current().version("sent").spec_hash).context.document]
    bank.restart()

    assert (said[0].apis[0].name, said[0].apis[0].operations) == ("Card-API", 4)
    assert "access_token" in str(said[-1])
    assert "hidden" not in str(said).replace("hidden from agents", "")
    stored = b"".join(path.read_bytes() for path in bank.home.rglob("*") if path.is_file())
    assert [word for word in (b"hiddenpass", b"hiddenkey", b"hiddenbody", b"hiddenvariable") if word in stored] == []


def test_a_share_link_is_refused_since_its_key_would_be_stored(bank):
    host = bank.provider("postman")
    host.answers(reply({"collection": cards("https://cards.example")}))

    with refused("invalid_spec", "holds a key"):
        bank.router.onboard(f"{host.origin}/collections/1?access_key=PMAT-1")
    assert bank.router.onboard(f"{host.origin}/collections/1", name="cards").apis[0].operations == 2


def test_a_changed_example_is_a_breaking_change_and_a_changed_value_is_none(bank):
    file = bank.write("cards.json", cards("https://cards.example"))
    bank.router.onboard(file)

    bank.write("cards.json", cards("https://cards.example", card={"balance": 99, "opened": "2020-01-01"}))
    assert not bank.router.onboard(file).apis[0].changed
    bank.write("cards.json", cards("https://cards.example", card={"opened": "2020-01-01"}))
    assert bank.router.diff("cards", file).level == "breaking"
    assert [source.status for source in bank.router.sync().sources] == ["published"]


@pytest.mark.parametrize(
    ("document", "words"),
    [({"name": "Old", "order": [], "requests": []}, "2.0 or 2.1"), (collection({"request": {}}), "without a request")],
)
def test_a_collection_that_cannot_be_used_says_why(bank, document, words):
    with refused("invalid_spec", words):
        bank.router.onboard(bank.write("old.json", document))


@pytest.mark.slow
def test_a_value_of_the_wrong_kind_anywhere_gives_no_crash():
    chance = random.Random(19)

    for _ in range(300):
        node = document = copy.deepcopy(chance.choice([with_secrets(), cards("https://cards.example", "2.0")]))
        key = chance.choice(["item", "item", "auth", "variable", "event"])
        while isinstance(node[key], dict | list) and node[key] and chance.random() < 0.85:
            node = node[key]
            key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        node[key] = chance.choice([None, 7, True, "", "{{", "http://[", [], [[]], {}, {"type": []}])
        with suppress(InvalidSpec):
            assert convert(document, "cards.json")[0]["paths"]


def test_forms_are_sent_as_forms_and_a_version_keeps_its_value(bank):
    provider = bank.provider("forms")
    form = {"mode": "urlencoded", "urlencoded": [{"key": "amount", "value": "1"}]}
    header = [{"key": "Api-Version", "value": "{{version}}"}]
    charge = item("Charge", f"{provider.origin}/charges", "POST", body=form, header=header)
    document = collection(charge, auth={"type": "noauth"}, variable=[{"key": "version", "value": "2031-01-02"}])
    bank.router.onboard(bank.write("forms.json", document))

    bank.tools.call_api("forms/charge", {"Api-Version": "2031-01-02", "body": {"amount": 5}})

    assert (provider.requests[0].body, provider.requests[0].headers["api-version"]) == (b"amount=5", "2031-01-02")


def test_a_customers_address_card_number_and_session_are_not_copied():
    saved = {"ann@bank.example": 1, "4111111111111111": 2, "cards@odata.count": 3}
    url = "https://cards.example/users/ann@bank.example/cards;jsessionid=abc"

    paths = convert(collection(item("Cards", url, replies=[saved])), "cards.json")[0]["paths"]

    content = paths["/users/{id}/cards"]["get"]["responses"]["2XX"]["content"]
    assert list(content["application/json"]["schema"]["properties"]) == ["cards@odata.count"]
